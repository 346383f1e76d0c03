"""Hierarchical active exploration."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from exploration.single_agent import SingleAgent
    from mapper.camera import Camera


def load_agent(name: str | Path, camera: Camera | None = None, overrides: Sequence[object] = ()) -> SingleAgent:
    """An agent for one robot, from a run folder, a checkpoint, or a config with shipped weights or none.

    `camera` replaces the config's camera. `overrides` are KEY, VALUE pairs, as on the command line.
    """
    # Imported here so that the command line starts without torch.
    from exploration.single_agent import SingleAgent
    from exploration.stored_agents import open_agent

    config, agent = open_agent(str(name), overrides, camera, real_robot=True)
    return SingleAgent(agent, config.SEED)
