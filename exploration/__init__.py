"""Hierarchical active exploration."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from exploration.agents.single import SingleAgent
    from mapper.sensors.camera import Camera
    from mapper.sensors.lidar import Lidar


def load_agent(
    name: str | Path, camera: Camera | Lidar | None = None, overrides: Sequence[object] = ()
) -> SingleAgent | Any:
    """An agent for one robot, from a run folder, a checkpoint, or a config with shipped weights or none.

    `camera` replaces the config's camera or lidar. `overrides` are KEY, VALUE pairs, as on the command line.
    A policy that was trained in Gymnasium comes as a `SingleGymAgent`.
    """
    # Imported here so that the command line starts without torch.
    from exploration.agents.gym import GymAgent
    from exploration.agents.single import SingleAgent
    from exploration.agents.single_gym import SingleGymAgent
    from exploration.builders.gym import gym_spaces
    from exploration.builders.stored import open_agent

    config, agent = open_agent(str(name), [*overrides, "ENV.NUM_AGENTS", 1], camera, real_robot=True)
    if isinstance(agent, GymAgent):
        return SingleGymAgent(agent, *gym_spaces(config), config.SEED)
    return SingleAgent(agent, config.SEED, config.SEMANTIC.CLASSES)
