"""A backend for our tasks: the embedded simulator, in a fog that swallows depth beyond 2 m.

explore eval frontier --import examples/own_backend.py --out runs/fog ENV.BACKEND fog
"""

import numpy as np

from exploration.builders.environments import BACKENDS, batch_rows, build_noise, build_robot, build_sensors
from exploration.envs.embedded import EmbeddedBackend


class Fog(EmbeddedBackend):
    """Another simulator would also replace `begin`, `move` and `truth`: see `exploration.envs.records.Backend`."""

    def observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        observation = super().observe(rows)
        observation["depth"][observation["depth"] > 2] = 0
        return observation


BACKENDS["fog"] = lambda config, sensors: Fog(
    batch_rows(config), build_robot(config), build_sensors(config, sensors), build_noise(config)
)
