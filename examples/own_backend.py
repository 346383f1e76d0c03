"""A backend for our tasks: the embedded simulator, in a fog that hides everything beyond 2 m.

explore eval frontier --import examples/own_backend.py --out runs/fog ENV.BACKEND fog
"""

import numpy as np
from yacs.config import CfgNode

from exploration.builders.environments import (
    BACKENDS,
    DeclaredBackend,
    batch_rows,
    build_noise,
    build_robot,
    build_sensors,
)
from exploration.envs.embedded import EMBEDDED_OFFERS, EmbeddedBackend

VISIBILITY_M = 2.0


class Fog(EmbeddedBackend):
    """The embedded simulator with a shorter sight.

    Another simulator would also replace `begin`, `move` and `truth`: see `exploration.envs.records.Backend`.
    """

    def observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the usual observation, with the distant depths set to 0, which means "no reading"."""
        observation = super().observe(rows)
        depth_m = observation["depth"]
        depth_m[depth_m > VISIBILITY_M] = 0
        return observation


def build_fog(config: CfgNode, sensors: frozenset[str]) -> Fog:
    """Build the backend. `sensors` names what the agent and the task want beside depth and odometry."""
    return Fog(
        rows=batch_rows(config),
        robot=build_robot(config),
        sensors=build_sensors(config, sensors),
        noise=build_noise(config),
        sliding=config.ROBOT.SLIDING,
        team_size=config.ENV.NUM_AGENTS,
    )


# The fog can do all that the embedded simulator can. Another backend would fill in its own `BackendOffers`.
BACKENDS["fog"] = DeclaredBackend(build_fog, EMBEDDED_OFFERS)
