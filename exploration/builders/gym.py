"""Build Gymnasium environments from a config, and the action distribution that fits their action space."""

from __future__ import annotations

import functools
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from yacs.config import CfgNode

from exploration.config.arguments import keyword_arguments
from exploration.distributed.placement import Placement, find_placement
from exploration.envs.datasets.episodes import EpisodeSource
from exploration.envs.datasets.scenes import SceneSource
from exploration.envs.gym.backend import GymEnvironments
from exploration.envs.gym.making import EnvFactory, find_spec
from mapper.errors import InputError
from policies.networks.distributions import Beta, Categorical, Distribution, Normal

#: The step budget in an environment that is registered without a limit.
_DEFAULT_STEPS = 1000


def gym_episode_origin(config: CfgNode) -> SceneSource:
    """Return the name after which the episodes of GYM.ID are called and seeded. There is no scene to load from it."""
    env_id = find_spec(config.GYM.ID).id
    return SceneSource(name=env_id, path=f"gymnasium:{env_id}")


def gym_steps(config: CfgNode) -> int:
    """Return the step budget of an episode of GYM.ID, for a config that sets none."""
    return find_spec(config.GYM.ID).max_episode_steps or _DEFAULT_STEPS


def build_gym_environments(
    config: CfgNode, episodes: EpisodeSource, max_steps: int, rows: np.ndarray | None = None
) -> GymEnvironments:
    """Return a batch of ENV.NUM_ENVS environments of GYM.ID.

    Args:
        config: Its GYM section describes the environments.
        episodes: Gives the episodes to run.
        max_steps: Episodes are truncated after this many steps.
        rows: The indices of the rows that get an environment, or None for all.
    """
    section = config.GYM
    used = np.arange(config.ENV.NUM_ENVS) if rows is None else rows
    factories = []
    for row in used.tolist():
        texts = _argument_texts(config, row)
        # This is checked here, because an environment in another process could only crash.
        if _spaces(section.ID, texts) != gym_spaces(config):
            raise InputError(f"With {texts[-1]}, {section.ID} has other spaces than the first one has.")
        factory = EnvFactory(
            spec=find_spec(section.ID),
            arguments=_parse_arguments(texts),
            max_steps=max_steps,
            records_video=section.VIDEO_EVERY > 0,
            in_subprocess=section.PROCESSES,
        )
        factories.append(factory)
    return GymEnvironments(factories, episodes, config.ENV.NUM_ENVS, used, section.VIDEO_EVERY)


def gym_spaces(config: CfgNode) -> tuple[Space, Space]:
    """Return the observation space and the action space. An environment is made to find them, and closed again."""
    return _spaces(config.GYM.ID, _argument_texts(config, row=0))


def build_distribution(config: CfgNode, space: Space) -> Distribution:
    """Return the policy's distribution over the actions of `space`, as FLAT.ACTIONS describes it."""
    section = config.FLAT.ACTIONS
    if isinstance(space, spaces.Discrete):
        return Categorical(int(space.n), section.TEMPERATURE)
    if not (isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)):
        raise InputError(f"The actions of {config.GYM.ID} are {space}; they must be Discrete, or a Box of floats.")

    is_beta = section.DISTRIBUTION == "beta"
    if (is_beta or section.SCALED) and not space.is_bounded():
        setting = "DISTRIBUTION beta" if is_beta else "SCALED true"
        raise InputError(f"FLAT.ACTIONS.{setting} needs bounded actions, and those of {config.GYM.ID} are {space}.")
    low, high = space.low.ravel(), space.high.ravel()
    if is_beta:
        return Beta(low, high, section.BETA_FLOOR, section.UNIFORM_SHARE, section.TEMPERATURE)
    return Normal(low, high, section.INITIAL_STD, section.SCALED, section.PERTURBATION, section.TEMPERATURE)


@functools.cache
def _spaces(env_id: str, argument_texts: tuple[str, ...]) -> tuple[Space, Space]:
    """Return the observation and action spaces. They are cached, because an environment can be slow to make."""
    make_env = EnvFactory(find_spec(env_id), _parse_arguments(argument_texts))
    with closing(make_env()) as env:
        return env.observation_space, env.action_space


def _argument_texts(config: CfgNode, row: int) -> tuple[str, ...]:
    """Return, as YAML, the arguments that all environments share, then any that this worker's `row` has to itself."""
    per_environment = config.GYM.ARGUMENTS_EACH
    if not per_environment:
        return (config.GYM.ARGUMENTS,)
    placement = find_placement() or Placement()
    if len(per_environment) < placement.size * config.ENV.NUM_ENVS:
        raise InputError(
            f"GYM.ARGUMENTS_EACH has {len(per_environment)} entries, for {placement.size} workers of "
            f"{config.ENV.NUM_ENVS} environments (ENV.NUM_ENVS). It needs one for each."
        )
    entries_per_worker = len(per_environment) // placement.size
    return config.GYM.ARGUMENTS, per_environment[placement.rank * entries_per_worker + row]


def _parse_arguments(texts: tuple[str, ...]) -> dict[str, Any]:
    """Return the keyword arguments of all the texts. Where two give the same, the later one wins."""
    arguments: dict[str, Any] = {}
    for text in texts:
        arguments.update(keyword_arguments(text))
    return arguments
