"""Building a flat policy's network from the config's FLAT section."""

from __future__ import annotations

import numpy as np
from gymnasium import spaces
from yacs.config import CfgNode

from exploration.agents.joint import joint_observation_specs
from exploration.builders.environments import training_steps
from exploration.builders.gym import build_distribution, gym_spaces
from exploration.config.tasks import task_needs
from exploration.envs.gym.spaces import leaf_spaces
from mapper.errors import InputError
from mapper.robot import FORWARD, LEFT, RIGHT, STOP
from policies.flat import FlatNetwork, FlatSettings
from policies.flat.arrays import ArrayNetwork, ObservationSpec
from policies.networks.distributions import Categorical

_GYMNASIUM_ONLY_KEYS = ("MLP", "CRITIC_ONLY", "NORMALISE_OBSERVATIONS", "HINT_WEIGHT")
_ROBOT_ONLY_KEYS = ("FROZEN_ENCODER", "ENCODER_WEIGHTS")


def build_robot_network(config: CfgNode) -> FlatNetwork:
    """Return the network that drives one robot."""
    reason = "needs ENV.BACKEND gymnasium, which also has our tasks (GYM.ID exploration/PointNav-v0)"
    _refuse_keys(config, _GYMNASIUM_ONLY_KEYS, reason)
    return FlatNetwork(_build_settings(config), tempered=config.FLAT.ACTIONS.TEMPERATURE)


def build_joint_network(config: CfgNode) -> ArrayNetwork:
    """Return the network that drives a whole team, with one output for each combination of its robots' actions."""
    _refuse_keys(config, (*_ROBOT_ONLY_KEYS, "HINT_WEIGHT"), "does not work with TEAM.JOINT")
    settings = _build_settings(config)
    team_size = config.ENV.NUM_AGENTS
    distribution = Categorical(len(settings.actions) ** team_size, tempered=config.FLAT.ACTIONS.TEMPERATURE)
    return ArrayNetwork(joint_observation_specs(settings, team_size), settings, distribution)


def build_array_network(config: CfgNode) -> ArrayNetwork:
    """Return a network that fits the observation space and the action space of the config's Gymnasium environment."""
    _refuse_keys(config, _ROBOT_ONLY_KEYS, "does not work with ENV.BACKEND gymnasium")
    observation_space, action_space = gym_spaces(config)
    specs = observation_specs(observation_space)
    return ArrayNetwork(specs, _build_settings(config), build_distribution(config, action_space))


def num_encoded_teammates(config: CfgNode) -> int | None:
    """Return how many teammates a network is told of, or None if TEAM.ENCODER gives it no encoder for them."""
    num_teammates = config.ENV.NUM_AGENTS - 1
    has_encoder = config.TEAM.ENCODER == "always" or (config.TEAM.ENCODER == "auto" and num_teammates > 0)
    return num_teammates if has_encoder else None


def _refuse_keys(config: CfgNode, keys: tuple[str, ...], reason: str) -> None:
    """Raise an InputError if any of these keys of the FLAT section is set."""
    for key in keys:
        if config.FLAT[key]:
            raise InputError(f"FLAT.{key} {reason}.")


def _check_options(section: CfgNode) -> None:
    """Raise an InputError if keys of the FLAT section do not go together."""
    if section.AUX.TASKS and section.RECURRENCE == "none":
        raise InputError("FLAT.AUX.TASKS teach a belief, so they need FLAT.RECURRENCE gru or lstm.")
    if section.VALUE_BINS and section.PPO.CLIP_VALUES:
        raise InputError("FLAT.PPO.CLIP_VALUES is for a plain value. Set it to false, or FLAT.VALUE_BINS to 0.")
    if section.FROZEN_ENCODER and section.STACKED_FRAMES > 1:
        raise InputError("A frozen encoder's features stand for one frame. Set FLAT.STACKED_FRAMES to 1.")


def _build_settings(config: CfgNode) -> FlatSettings:
    section = config.FLAT
    _check_options(section)
    needs = task_needs(config)
    return FlatSettings(
        # Stopping can only lose an explorer reward, so it is an action only where there is a goal to stop at.
        actions=(STOP, FORWARD, LEFT, RIGHT) if needs.has_goal else (FORWARD, LEFT, RIGHT),
        sensors=tuple(sorted(set(section.SENSORS))),
        image_shape=(section.IMAGE_SIZE or config.CAMERA.HEIGHT, section.IMAGE_SIZE or config.CAMERA.WIDTH),
        frozen_encoder=section.FROZEN_ENCODER,
        has_goal=needs.has_point_goal,
        num_classes=len(config.SEMANTIC.CLASSES) if needs.has_object_goal else 0,
        num_teammates=num_encoded_teammates(config),
        max_image_side=section.IMAGE_SIZE,
        mlp=tuple(section.MLP),
        critic_only=tuple(section.CRITIC_ONLY),
        normalised_limit=section.NORMALISED_LIMIT if section.NORMALISE_OBSERVATIONS else 0.0,
        encoder=section.ENCODER,
        coordinates=section.COORDINATES,
        stacked_frames=section.STACKED_FRAMES,
        time_budget=training_steps(config) if section.ELAPSED_TIME else 0,
        hidden=section.HIDDEN,
        recurrence=section.RECURRENCE,
        layers=section.LAYERS,
        head_layers=tuple(section.HEAD_LAYERS),
        activation=section.ACTIVATION,
        layer_norm=section.LAYER_NORM,
        value_bins=section.VALUE_BINS,
        value_range=tuple(section.VALUE_RANGE),
        normalise_returns=section.NORMALISE_RETURNS,
        auxiliary_tasks=tuple(section.AUX.TASKS),
        fusion=section.AUX.FUSION,
    )


def observation_specs(space: spaces.Space) -> dict[str, ObservationSpec]:
    """Return the shape and type of each array of an observation space.

    Arrays in nested Dicts and Tuples are named by their path, with dots.
    """
    specs = {}
    for name, leaf, _ in leaf_spaces(space):
        if isinstance(leaf, spaces.Discrete):
            specs[name] = ObservationSpec((), np.int64, int(leaf.n))
        elif isinstance(leaf, spaces.Box):
            specs[name] = ObservationSpec(leaf.shape, leaf.dtype.type)
        elif isinstance(leaf, (spaces.MultiBinary, spaces.MultiDiscrete)):
            specs[name] = ObservationSpec(leaf.shape, np.float32)
        else:
            raise InputError(f"The observation {name} is a {type(leaf).__name__}; it must be a Box, Discrete or Dict.")
    return specs
