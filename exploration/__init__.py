"""Hierarchical active exploration: agents, simulated environments, training and evaluation.

The `explore` command runs all of these. From Python, `load_agent` gives an agent that can drive a robot of your own.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from exploration.agents.single import SingleAgent
    from mapper.sensors.camera import Camera
    from mapper.sensors.lidar import Lidar


def load_agent(
    name: str | Path, camera: Camera | Lidar | None = None, overrides: Sequence[object] = (), lidar: Lidar | None = None
) -> SingleAgent | Any:
    """Load an agent that drives one robot.

    Args:
        name: A run folder, a checkpoint, or a config that either has shipped weights or needs none, such as "frontier".
        camera: The robot's depth camera or lidar, in place of the one that the config describes.
        overrides: Config keys and their values in turn, as on the command line: `["ROBOT.RADIUS_M", 0.17]`.
        lidar: A lidar that the robot has beside its depth camera. Each observation then needs its ranges, as "scan".

    Returns:
        A `SingleAgent`, with `reset()`, `act(observation)`, `map`, `pose`, `goal` and `path`. A policy that was trained
        in Gymnasium comes as a `SingleGymAgent`, whose `act` takes that environment's observations.

    Raises:
        InputError: If the agent cannot be found, or cannot work with this camera or these overrides.
    """
    # Imported here so that the command line, which imports this package, starts without torch.
    from exploration.builders.loaded import build_single_agent

    return build_single_agent(str(name), camera, overrides, lidar)
