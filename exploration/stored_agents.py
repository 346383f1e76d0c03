"""The agent that a name on the command line stands for."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from yacs.config import CfgNode

from exploration.agent import Agent
from exploration.builders import build_agent
from exploration.config import config_from_text, load_config
from exploration.config.loader import shipped_configs
from exploration.training.checkpoints import is_checkpoint, load_checkpoint
from mapper.camera import Camera
from mapper.errors import InputError

# These say where a run was trained, not what it is.
_THIS_MACHINE = ("DEVICE", "auto", "THREADS", "0")


def open_agent(
    name: str, overrides: Sequence[object] = (), camera: Camera | None = None, real_robot: bool = False
) -> tuple[CfgNode, Agent]:
    """An agent ready to be evaluated, from a run folder, a checkpoint, or a config that needs no weights."""
    checkpoint = load_checkpoint(Path(name)) if is_checkpoint(Path(name)) else None
    if checkpoint is None and Path(name).is_dir() and name not in shipped_configs():
        raise InputError(f"{name}: not a run folder, since it has no checkpoints/latest.pt.")
    if checkpoint is None:
        config = load_config(name, overrides)
    else:
        config = config_from_text(checkpoint.config_text, name, [*_THIS_MACHINE, *overrides])
    agent = build_agent(config, camera, real_robot)
    agent.sample_actions = config.EVAL.SAMPLE_ACTIONS
    if checkpoint is not None:
        checkpoint.restore_weights(agent.networks)
    elif agent.networks:
        raise InputError(
            f"{name} is a config without weights for its learned parts ({', '.join(agent.networks)}). "
            f"Train it with `explore train {name} --out RUN`, then name RUN instead."
        )
    return config, agent
