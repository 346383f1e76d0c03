"""Config to Gymnasium environments, and to the policy that fits their spaces."""

from __future__ import annotations

import functools
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from yacs.config import CfgNode

import exploration.gym  # noqa: F401  (registers our own tasks)
from exploration.config.arguments import keyword_arguments
from exploration.distributed.placement import Placement, find_placement
from exploration.envs.datasets.episodes import EpisodeSource
from exploration.envs.datasets.scenes import SceneSource
from exploration.envs.gym.backend import GymEnvironments
from exploration.envs.gym.making import Recipe, find_spec
from mapper.errors import InputError
from policies.networks.distributions import Beta, Categorical, Distribution, Normal

GYMNASIUM = "gymnasium"
_STEPS_WITHOUT_A_LIMIT, _TRAINING_STEPS = 1000, 500


def gym_scene(config: CfgNode) -> SceneSource:
    """What stands in for a scene in names and seeds."""
    name = find_spec(config.GYM.ID).id
    return SceneSource(name, f"gymnasium:{name}")


def training_steps(config: CfgNode) -> int:
    """The budget of a training episode, in any backend."""
    return config.TRAIN.EPISODE_STEPS or (gym_steps(config) if config.ENV.BACKEND == GYMNASIUM else _TRAINING_STEPS)


def gym_steps(config: CfgNode) -> int:
    return find_spec(config.GYM.ID).max_episode_steps or _STEPS_WITHOUT_A_LIMIT


def build_gym_environments(
    config: CfgNode, episodes: EpisodeSource, max_steps: int, rows: np.ndarray | None = None
) -> GymEnvironments:
    section, used = config.GYM, np.arange(config.ENV.NUM_ENVS) if rows is None else rows
    for row in used.tolist():  # here, since another process could only crash
        if _spaces(section.ID, *_texts(config, row)) != gym_spaces(config):
            raise InputError(f"With {_texts(config, row)[-1]}, {section.ID} has other spaces than the first one has.")
    options = (max_steps, section.VIDEO_EVERY > 0, section.PROCESSES)
    recipes = [Recipe(find_spec(section.ID), _arguments(*_texts(config, row)), *options) for row in used.tolist()]
    return GymEnvironments(recipes, episodes, config.ENV.NUM_ENVS, used, section.VIDEO_EVERY)


def gym_spaces(config: CfgNode) -> tuple[Space, Space]:
    """Of observations and of actions. An environment is made to find them, and closed again."""
    return _spaces(config.GYM.ID, *_texts(config, 0))


def build_distribution(config: CfgNode, space: Space) -> Distribution:
    section = config.FLAT.ACTIONS
    if isinstance(space, spaces.Discrete):
        return Categorical(int(space.n), section.TEMPERATURE)
    if not (isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)):
        raise InputError(f"The actions of {config.GYM.ID} are {space}; they must be Discrete, or a Box of floats.")
    low, high, is_beta = space.low.ravel(), space.high.ravel(), section.DISTRIBUTION == "beta"
    if (is_beta or section.SCALED) and not space.is_bounded():
        key = "DISTRIBUTION beta" if is_beta else "SCALED true"
        raise InputError(f"FLAT.ACTIONS.{key} needs bounded actions, and those of {config.GYM.ID} are {space}.")
    if is_beta:
        return Beta(low, high, section.BETA_FLOOR, section.UNIFORM_SHARE, section.TEMPERATURE)
    return Normal(low, high, section.INITIAL_STD, section.SCALED, section.PERTURBATION, section.TEMPERATURE)


@functools.cache
def _spaces(name: str, *texts: str) -> tuple[Space, Space]:
    with closing(Recipe(find_spec(name), _arguments(*texts))()) as env:
        return env.observation_space, env.action_space


def _texts(config: CfgNode, row: int) -> list[str]:
    """The arguments that all environments share, and those of this worker's `row`."""
    each, place = config.GYM.ARGUMENTS_EACH, find_placement() or Placement()
    if each and len(each) < place.size * config.ENV.NUM_ENVS:
        raise InputError(
            f"GYM.ARGUMENTS_EACH has {len(each)} entries, for {place.size} workers of {config.ENV.NUM_ENVS} "
            "environments (ENV.NUM_ENVS). It needs one for each."
        )
    return [config.GYM.ARGUMENTS, *([each[place.rank * (len(each) // place.size) + row]] if each else [])]


def _arguments(*texts: str) -> dict[str, Any]:
    return {name: value for text in texts for name, value in keyword_arguments(text).items()}
