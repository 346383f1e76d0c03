"""Finding the agent that a name on the command line stands for, with its config and its weights.

A name is a run folder, a checkpoint, a config (ours or one of the Habitat era), or `module:Class`.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable

from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.external import ExternalAgent, is_class_name
from exploration.builders.agents import build_agent, check_registered_names
from exploration.builders.environments import backend_offers
from exploration.builders.flat import num_encoded_teammates
from exploration.builders.transfer import check_shipped_agent, fit_to_robot
from exploration.config import config_from_text, load_config, with_overrides
from exploration.config.defaults import OBJECTNAV_BENCHMARK_ROBOT, defaults_for_height, is_objectnav_benchmark
from exploration.config.habitat.translation import Translation
from exploration.config.hydra_tasks import is_hydra_task, with_hydra_task
from exploration.config.keys import KEYS
from exploration.config.loader import own_overrides, shipped_configs, translation_of, value_of
from exploration.config.overrides import as_overrides
from exploration.config.tasks import task_needs
from exploration.envs.datasets.generated_specs import ALL_SPLITS
from exploration.runtime.checkpoints import Checkpoint, is_checkpoint, load_checkpoint
from exploration.runtime.user_modules import NotRegistered, missing_plugin_error
from mapper.errors import InputError
from mapper.io.paths import user_path
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar

logger = logging.getLogger(__name__)

#: The folder of the checkpoints that come with the package. Each has the name of its config.
SHIPPED_WEIGHTS = Path(__file__).parents[1] / "weights"
#: Shipped configs that use the weights of another, which has the same networks.
_BORROWED_WEIGHTS = {"visibility_lidar": "mapper_layout"}

#: These keys say where a run was trained, and not what it is. Resetting them lets every agent meet the same episodes.
_NOT_INHERITED = {"DEVICE": "auto", "THREADS": 0, "SEED": 0, "HABITAT.GPUS": "[]", "ENV.DECORATED_SHARE": 0}
#: A Habitat config that evaluates a checkpoint decides the keys with these prefixes, but not the networks.
_TASK_KEY_PREFIXES = ("SEED", "ENV.", "NOISE.", "ROBOT.", "CAMERA.", "POINTNAV.", "OBJECTNAV.", "HABITAT.", "EVAL.")
#: It may also change these keys of the agent, since the checkpoint's networks do not depend on them.
_SWAPPABLE_KEYS = (
    "THREADS",
    "LOCAL.POLICY",
    "GLOBAL.GOAL_STEPS",
    "PLANNER.WAYPOINT_M",
    "MAPPER.POSE",
    "MAPPER.OBSTACLE_BAND_M",
    "MAPPER.FUSION",
    "MAPPER.ANTICIPATION_FUSION",
    "MAPPER.MOMENTUM",
    "MAPPER.MAX_ENTROPY",
    "MAPPER.THRESHOLD",
)


@dataclass(frozen=True)
class StoredAgent:
    """All that it takes to build an agent, in this process or in another.

    Attributes:
        name: The name that the user gave.
        config: The config under which the agent is evaluated.
        checkpoint: Its weights, if it has any.
    """

    name: str
    config: CfgNode
    checkpoint: Checkpoint | None = None

    def build(self, camera: Camera | Lidar | None = None, real_robot: bool = False) -> Actor:
        """Build the agent and load its weights.

        Args:
            camera: A depth camera or lidar to use in place of the config's.
            real_robot: Whether to expect slipping wheels and drifting odometry, whatever ENV.NOISE says.

        Returns:
            The agent, ready to be evaluated.

        Raises:
            InputError: If the agent lacks weights that it needs, or cannot work on this robot.
        """
        if is_class_name(self.name):
            return self._build_external_agent()
        try:
            agent = build_agent(self.config, camera, real_robot)
        except NotRegistered as error:
            if self.checkpoint is None or not self.checkpoint.plugins:
                raise
            raise missing_plugin_error(self.name, self.checkpoint.plugins, error) from None
        agent.sample_actions = self.config.EVAL.SAMPLE_ACTIONS
        if self.checkpoint is not None:
            if self.checkpoint.path == _shipped_weights_path(self.name):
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

    def _build_external_agent(self) -> ExternalAgent:
        if not backend_offers(self.config).has_scenes:
            raise InputError(f"{self.name}: a class of your own drives our robot, and cannot run in Gymnasium.")
        if self.config.ENV.NUM_AGENTS > 1:
            raise InputError(f"{self.name}: a class of your own drives one robot. For a team, see docs/teams.md.")
        return ExternalAgent(self.name)


def find_agent(name: str, overrides: Sequence[object] = ()) -> StoredAgent:
    """Find an agent's config and weights, without building it.

    Args:
        name: A run folder, a checkpoint, a config that has shipped weights or needs none, or `module:Class`.
        overrides: Config keys and their values in turn, as on the command line.

    Returns:
        The agent as it is stored. Its config has test scenes in place of those that it was trained on.
    """
    if is_class_name(name):
        config = _on_test_scenes(partial(config_from_text, "{ENV: {NUM_ENVS: 1}}", name), overrides)
        check_registered_names(config)
        return StoredAgent(name, config)
    return _find_config_and_weights(name, overrides)


def open_agent(
    name: str, overrides: Sequence[object] = (), camera: Camera | Lidar | None = None, real_robot: bool = False
) -> tuple[CfgNode, Actor]:
    """Find an agent and build it.

    Args:
        name: A run folder, a checkpoint, a config that has shipped weights or needs none, or `module:Class`.
        overrides: Config keys and their values in turn, as on the command line.
        camera: A depth camera or lidar to use in place of the config's.
        real_robot: Whether to expect slipping wheels and drifting odometry, whatever ENV.NOISE says.

    Returns:
        The config under which the agent is evaluated, and the agent.
    """
    stored = find_agent(name, overrides)
    return stored.config, stored.build(camera, real_robot)


def evaluation_config(name: str, overrides: Sequence[object] = ()) -> CfgNode:
    """Return the config that `open_agent` would, but also for a Habitat config whose checkpoint does not exist yet."""
    if not is_checkpoint(Path(name)):
        translation = translation_of(name, overrides, evaluating=True)
        if translation is not None:
            return config_from_text("{}", name, [*as_overrides(translation.values), *own_overrides(overrides)])
    return _find_config_and_weights(name, overrides).config


def _find_config_and_weights(name: str, overrides: Sequence[object]) -> StoredAgent:
    """Resolve any name but `module:Class`."""
    checkpoint_path = _checkpoint_path(name)
    if checkpoint_path is not None:
        checkpoint = load_checkpoint(checkpoint_path)
        config = _on_test_scenes(partial(_checkpoint_config, checkpoint, name), overrides)
        return StoredAgent(name, config, checkpoint)
    if name in _BORROWED_WEIGHTS:
        checkpoint = load_checkpoint(SHIPPED_WEIGHTS / f"{_BORROWED_WEIGHTS[name]}.pt")
        return StoredAgent(name, _on_test_scenes(partial(load_config, name), overrides), checkpoint)
    if is_hydra_task(name):
        return StoredAgent(name, config_from_text("{}", name, with_hydra_task(name, overrides, evaluating=True)))
    if _is_meant_as_run_folder(name):
        raise InputError(f"{name}: not a run folder, since it has no checkpoints/latest.pt.")
    translation = translation_of(name, overrides, evaluating=True)
    if translation is not None:
        return _find_habitat_config_agent(name, translation, overrides)
    if _has_generated_training_scenes(load_config(name)):
        return StoredAgent(name, _on_test_scenes(partial(load_config, name), overrides))
    return StoredAgent(name, load_config(name, overrides))


def _checkpoint_path(name: str) -> Path | None:
    """Return the run folder or the checkpoint that a name stands for, or None if it has no weights."""
    path = Path(name)
    if is_checkpoint(path):
        return path
    is_shipped_config = name in shipped_configs() and not path.is_file()  # a user's file of the same name wins
    if is_shipped_config and _shipped_weights_path(name).is_file():
        return _shipped_weights_path(name)
    return None


def _shipped_weights_path(name: str) -> Path:
    return SHIPPED_WEIGHTS / f"{name}.pt"


def _is_meant_as_run_folder(name: str) -> bool:
    """Return whether a name is a folder, or a path without a suffix, and names no config."""
    path = Path(name)
    if name in shipped_configs() or path.is_file():
        return False
    return path.is_dir() or (len(path.parts) > 1 and not path.suffix)


def _has_generated_training_scenes(config: CfgNode) -> bool:
    """Return whether the config's scenes are nothing but whole training splits of the generator."""
    training_splits = {f"generated:{split}" for split in ALL_SPLITS if split.startswith("train")}
    return training_splits.issuperset(config.ENV.SCENES)


def _find_habitat_config_agent(name: str, translation: Translation, overrides: Sequence[object]) -> StoredAgent:
    """Return the checkpoint that a Habitat config names, set to the task that this config describes."""
    checkpoint_path = user_path(str(translation.experiment.settings["EVAL_CKPT_PATH_DIR"]))
    if not is_checkpoint(checkpoint_path):
        raise InputError(
            f"{name}: EVAL_CKPT_PATH_DIR must be a run folder or a checkpoint of ours, not {checkpoint_path}."
        )
    logger.info("%s", translation.report)
    values = translation.values
    task_values = {key: values.get(key, KEYS[key].default) for key in KEYS if key.startswith(_TASK_KEY_PREFIXES)}
    swapped_values = {key: values[key] for key in _SWAPPABLE_KEYS if key in values}
    all_overrides = [*as_overrides(task_values), *as_overrides(swapped_values), *own_overrides(overrides)]
    stored = _find_config_and_weights(str(checkpoint_path), all_overrides)

    overruled = [
        f"{key} {value_of(stored.config, key)}"
        for key, value in values.items()
        if value != value_of(stored.config, key) and key not in task_values and not key.startswith("TRAIN.")
    ]
    if overruled:
        logger.warning("The networks and their training are the checkpoint's, so these hold: %s.", ", ".join(overruled))
    return StoredAgent(name, stored.config, stored.checkpoint)


def _checkpoint_config(checkpoint: Checkpoint, name: str, overrides: Sequence[object]) -> CfgNode:
    """Return the config under which a trained agent is evaluated."""
    trained_with = config_from_text(checkpoint.config_text, name)
    # The network keeps the teammate encoder that it was trained with, or its lack of one, in a team of any size.
    team_encoder = "never" if num_encoded_teammates(trained_with) is None else "always"
    config = with_overrides(trained_with, [*as_overrides(_NOT_INHERITED), "TEAM.ENCODER", team_encoder, *overrides])
    config = with_overrides(config, [*_following_height(trained_with, config.ROBOT.HEIGHT_M), *overrides])
    # An agent that was trained on a benchmark's episodes already has the robot that its user wanted for them.
    if is_objectnav_benchmark(config) and not is_objectnav_benchmark(trained_with):
        return with_overrides(config, [*as_overrides(OBJECTNAV_BENCHMARK_ROBOT), *overrides])
    return config


def _following_height(trained_with: CfgNode, robot_height_m: float) -> list[object]:
    """Return overrides that move the keys which were at their defaults in training to those of another robot height."""
    old_defaults = defaults_for_height(trained_with.ROBOT.HEIGHT_M)
    new_defaults = defaults_for_height(robot_height_m)
    return as_overrides(
        {key: new_defaults[key] for key, old in old_defaults.items() if value_of(trained_with, key) == old}
    )


def _on_test_scenes(load: Callable[[Sequence[object]], CfgNode], overrides: Sequence[object]) -> CfgNode:
    """Return `load(overrides)` with the generated test scenes that suit its task, unless the overrides name others."""
    needs_objects = task_needs(load(overrides)).has_object_goal
    test_scenes = "generated:test_homes" if needs_objects else "generated:test"
    return load(["ENV.SCENES", test_scenes, *overrides])
