"""Config to flat networks."""

from __future__ import annotations

from yacs.config import CfgNode

from exploration.agents.joint import joint_observation_specs
from exploration.builders.environments import training_steps
from exploration.builders.gym import build_distribution, gym_spaces
from exploration.config.tasks import task_needs
from exploration.envs.gym.spaces import observed_in
from mapper.errors import InputError
from mapper.robot import FORWARD, LEFT, RIGHT, STOP
from policies.flat import FlatNetwork, FlatSettings
from policies.flat.arrays import ArrayNetwork
from policies.networks.distributions import Categorical

_FOR_GYMNASIUM = ("MLP", "CRITIC_ONLY", "NORMALISE_OBSERVATIONS", "HINT_WEIGHT")
_FOR_ROBOTS = ("FROZEN_ENCODER", "ENCODER_WEIGHTS")


def build_robot_network(config: CfgNode) -> FlatNetwork:
    _refuse(
        config, _FOR_GYMNASIUM, "needs ENV.BACKEND gymnasium, which also has our tasks (GYM.ID exploration/PointNav-v0)"
    )
    return FlatNetwork(_settings(config), config.FLAT.ACTIONS.TEMPERATURE)


def build_joint_network(config: CfgNode) -> ArrayNetwork:
    _refuse(config, (*_FOR_ROBOTS, "HINT_WEIGHT"), "does not work with TEAM.JOINT")
    settings, robots = _settings(config), config.ENV.NUM_AGENTS
    actions = Categorical(len(settings.actions) ** robots, config.FLAT.ACTIONS.TEMPERATURE)
    return ArrayNetwork(joint_observation_specs(settings, robots), settings, actions)


def teammates_read(config: CfgNode) -> int | None:
    """How many teammates a network is told of; None if it has no encoder for them."""
    mates = config.ENV.NUM_AGENTS - 1
    return {"always": mates, "never": None, "auto": mates or None}[config.TEAM.ENCODER]


def build_array_network(config: CfgNode) -> ArrayNetwork:
    _refuse(config, _FOR_ROBOTS, "does not work with ENV.BACKEND gymnasium")
    observations, actions = gym_spaces(config)
    return ArrayNetwork(observed_in(observations), _settings(config), build_distribution(config, actions))


def _refuse(config: CfgNode, keys: tuple[str, ...], reason: str) -> None:
    for key in keys:
        if config.FLAT[key]:
            raise InputError(f"FLAT.{key} {reason}.")


def _settings(config: CfgNode) -> FlatSettings:
    section = config.FLAT
    needs = task_needs(config)
    if section.AUX.TASKS and section.RECURRENCE == "none":
        raise InputError("FLAT.AUX.TASKS teach a belief, so they need FLAT.RECURRENCE gru or lstm.")
    if section.VALUE_BINS and section.PPO.CLIP_VALUES:
        raise InputError("FLAT.PPO.CLIP_VALUES is for a plain value. Set it to false, or FLAT.VALUE_BINS to 0.")
    if section.FROZEN_ENCODER and section.STACKED_FRAMES > 1:
        raise InputError("A frozen encoder's features stand for one frame. Set FLAT.STACKED_FRAMES to 1.")
    return FlatSettings(
        actions=(STOP, FORWARD, LEFT, RIGHT) if needs.has_goal else (FORWARD, LEFT, RIGHT),
        sensors=tuple(sorted(set(section.SENSORS))),
        image_shape=(section.IMAGE_SIZE or config.CAMERA.HEIGHT, section.IMAGE_SIZE or config.CAMERA.WIDTH),
        frozen_encoder=section.FROZEN_ENCODER,
        has_goal=needs.has_point_goal,
        num_classes=len(config.SEMANTIC.CLASSES) if needs.has_object_goal else 0,
        num_teammates=teammates_read(config),
        max_image_side=section.IMAGE_SIZE,
        mlp=tuple(section.MLP),
        critic_only=tuple(section.CRITIC_ONLY),
        normalised_limit=section.NORMALISED_LIMIT * section.NORMALISE_OBSERVATIONS,
        encoder=section.ENCODER,
        coordinates=section.COORDINATES,
        stacked_frames=section.STACKED_FRAMES,
        time_budget=training_steps(config) * section.ELAPSED_TIME,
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
