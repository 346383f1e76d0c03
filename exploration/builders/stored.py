"""The agent that a name on the command line stands for."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable

from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.external import ExternalAgent, is_class_name
from exploration.builders.agents import build_agent, check_registered_names
from exploration.builders.environments import backend_offers
from exploration.builders.flat import teammates_read
from exploration.builders.transfer import check_shipped_agent, fit_to_robot
from exploration.config import config_from_text, load_config, with_overrides
from exploration.config.defaults import OBJECTNAV_BENCHMARK_ROBOT, is_objectnav_benchmark
from exploration.config.keys import KEYS
from exploration.config.loader import own_overrides, shipped_configs, translation_of, value_of
from exploration.config.tasks import task_needs
from exploration.runtime.checkpoints import Checkpoint, is_checkpoint, load_checkpoint
from exploration.sim.generation.generator import SPLITS
from mapper.errors import InputError
from mapper.io.paths import user_path
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar

logger = logging.getLogger(__name__)

SHIPPED_WEIGHTS = Path(__file__).parents[1] / "weights"
# These say where a run was trained, not what it is: every trained agent meets the same episodes.
_NOT_INHERITED = ("DEVICE", "auto", "THREADS", 0, "SEED", 0, "HABITAT.GPUS", "[]")
# What a Habitat config decides when it evaluates a checkpoint; the networks are the checkpoint's affair.
_OF_THE_TASK = ("SEED", "ENV.", "NOISE.", "ROBOT.", "CAMERA.", "POINTNAV.", "OBJECTNAV.", "HABITAT.", "EVAL.")
_SWAPPABLE = (
    *("THREADS", "LOCAL.POLICY", "GLOBAL.GOAL_STEPS", "PLANNER.WAYPOINT_M", "MAPPER.POSE", "MAPPER.OBSTACLE_BAND_M"),
    *("MAPPER.FUSION", "MAPPER.ANTICIPATION_FUSION", "MAPPER.MOMENTUM", "MAPPER.MAX_ENTROPY", "MAPPER.THRESHOLD"),
)


@dataclass(frozen=True)
class StoredAgent:
    """All that it takes to build an agent, here or in another process."""

    name: str
    config: CfgNode
    checkpoint: Checkpoint | None = None

    def build(self, camera: Camera | Lidar | None = None, real_robot: bool = False) -> Actor:
        if is_class_name(self.name):
            if not backend_offers(self.config).scenes:
                raise InputError(f"{self.name}: a class of your own drives our robot, and cannot run in Gymnasium.")
            if self.config.ENV.NUM_AGENTS > 1:
                raise InputError(f"{self.name}: a class of your own drives one robot. For a team, see docs/teams.md.")
            return ExternalAgent(self.name)
        agent = build_agent(self.config, camera, real_robot)
        agent.sample_actions = self.config.EVAL.SAMPLE_ACTIONS
        if self.checkpoint is not None:
            if self.checkpoint.path == SHIPPED_WEIGHTS / f"{self.name}.pt":
                check_shipped_agent(self.name, self.checkpoint.path, self.config, camera)
            self.checkpoint.restore_weights(agent.networks)
            trained_with = config_from_text(self.checkpoint.config_text, self.name)
            fit_to_robot(agent, self.name, trained_with, self.config)
        elif agent.networks:
            raise InputError(
                f"{self.name} is a config without weights for its learned parts ({', '.join(agent.networks)}). "
                f"Train it with `explore train {self.name} --out RUN`, then name RUN instead."
            )
        return agent


def find_agent(name: str, overrides: Sequence[object] = ()) -> StoredAgent:
    """From a run folder, a checkpoint, a config with shipped weights or none, or `module:Class`."""
    if is_class_name(name):
        config = _on_test_scenes(lambda more: config_from_text("{}", name, ["ENV.NUM_ENVS", 1, *more]), overrides)
        check_registered_names(config)
        return StoredAgent(name, config)
    return StoredAgent(name, *_config_and_checkpoint(name, overrides))


def open_agent(
    name: str, overrides: Sequence[object] = (), camera: Camera | Lidar | None = None, real_robot: bool = False
) -> tuple[CfgNode, Actor]:
    """An agent ready to be evaluated, and its config."""
    stored = find_agent(name, overrides)
    return stored.config, stored.build(camera, real_robot)


def evaluation_config(name: str, overrides: Sequence[object] = ()) -> CfgNode:
    """The config that `open_agent` would give, whether or not there are weights."""
    translation = None if is_checkpoint(Path(name)) else translation_of(name, overrides, evaluating=True)
    if translation is not None:
        return config_from_text("{}", name, [*_words(translation.values), *own_overrides(overrides)])
    return _config_and_checkpoint(name, overrides)[0]


def _config_and_checkpoint(name: str, overrides: Sequence[object]) -> tuple[CfgNode, Checkpoint | None]:
    shipped = name in shipped_configs() and not Path(name).is_file() and (SHIPPED_WEIGHTS / f"{name}.pt").is_file()
    if is_checkpoint(Path(name)) or shipped:
        checkpoint = load_checkpoint(Path(name) if is_checkpoint(Path(name)) else SHIPPED_WEIGHTS / f"{name}.pt")
        return _on_test_scenes(partial(_checkpoint_config, checkpoint, name), overrides), checkpoint
    meant_as_folder = Path(name).is_dir() or (len(Path(name).parts) > 1 and not Path(name).suffix)
    if meant_as_folder and name not in shipped_configs() and not Path(name).is_file():
        raise InputError(f"{name}: not a run folder, since it has no checkpoints/latest.pt.")
    if translation := translation_of(name, overrides, evaluating=True):
        stored = user_path(str(translation.experiment.settings["EVAL_CKPT_PATH_DIR"]))
        if not is_checkpoint(stored):
            raise InputError(f"{name}: EVAL_CKPT_PATH_DIR must be a run folder or a checkpoint of ours, not {stored}.")
        logger.info("%s", translation.report)
        task = {key: translation.values.get(key, KEYS[key].default) for key in KEYS if key.startswith(_OF_THE_TASK)}
        chosen = {key: translation.values[key] for key in _SWAPPABLE if key in translation.values}
        config, found = _config_and_checkpoint(str(stored), [*_words({**task, **chosen}), *own_overrides(overrides)])
        unheeded = [
            f"{key} {value_of(config, key)}"
            for key, value in translation.values.items()
            if value != value_of(config, key) and key not in task and not key.startswith("TRAIN.")
        ]
        if unheeded:
            logger.warning(
                "The networks and their training are the checkpoint's, so these hold: %s.", ", ".join(unheeded)
            )
        return config, found
    if load_config(name).ENV.SCENES in ([f"generated:{split}"] for split in SPLITS if split.startswith("train")):
        return _on_test_scenes(lambda more: load_config(name, more), overrides), None
    return load_config(name, overrides), None


def _checkpoint_config(checkpoint: Checkpoint, name: str, overrides: Sequence[object]) -> CfgNode:
    """Return the config under which a trained agent is evaluated."""
    trained_with = config_from_text(checkpoint.config_text, name)
    # A policy that was trained in teams of one size runs in those of any.
    alone = teammates_read(trained_with) is None
    changes = [*_NOT_INHERITED, "TEAM.ENCODER", "never" if alone else "always"]
    config = with_overrides(trained_with, [*changes, *overrides])
    # One that was trained on a benchmark's episodes already has the robot that its user wanted for them.
    new_to_benchmark = not is_objectnav_benchmark(trained_with)
    if new_to_benchmark and is_objectnav_benchmark(config):
        return with_overrides(config, [*_words(OBJECTNAV_BENCHMARK_ROBOT), *overrides])
    return config


def _on_test_scenes(load: Callable[[Sequence[object]], CfgNode], overrides: Sequence[object]) -> CfgNode:
    """Unless the overrides name others."""
    homes = task_needs(load(overrides)).has_object_goal
    return load(["ENV.SCENES", "generated:test_homes" if homes else "generated:test", *overrides])


def _words(values: Mapping[str, object]) -> list[object]:
    return [word for pair in values.items() for word in pair]
