"""The agent that a name on the command line stands for."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from yacs.config import CfgNode

from exploration.acting import Actor
from exploration.builders import build_agent
from exploration.config import config_from_text, load_config
from exploration.config.keys import KEYS
from exploration.config.loader import shipped_configs
from exploration.training.checkpoints import is_checkpoint, load_checkpoint
from mapper.camera import Camera
from mapper.errors import InputError

_TEST_SCENES = ("ENV.SCENES", "generated:test")
# These say where a run was trained, not what it is: every trained agent meets the same episodes.
_NOT_INHERITED = ("DEVICE", "auto", "THREADS", 0, "SEED", 0, *_TEST_SCENES)


def open_agent(
    name: str, overrides: Sequence[object] = (), camera: Camera | None = None, real_robot: bool = False
) -> tuple[CfgNode, Actor]:
    """An agent ready to be evaluated, from a run folder, a checkpoint, or a config that needs no weights."""
    checkpoint = load_checkpoint(Path(name)) if is_checkpoint(Path(name)) else None
    meant_as_folder = Path(name).is_dir() or (len(Path(name).parts) > 1 and not Path(name).suffix)
    if checkpoint is None and meant_as_folder and name not in shipped_configs() and not Path(name).is_file():
        raise InputError(f"{name}: not a run folder, since it has no checkpoints/latest.pt.")
    if checkpoint is None:
        names_scenes = KEYS["ENV.SCENES"].default != load_config(name).ENV.SCENES
        config = load_config(name, overrides if names_scenes else [*_TEST_SCENES, *overrides])
    else:
        config = config_from_text(checkpoint.config_text, name, [*_NOT_INHERITED, *overrides])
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
