"""Building an agent that a user's own program drives, one observation at a time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from exploration.agents.gym import GymAgent
from exploration.agents.single import SingleAgent
from exploration.agents.single_gym import SingleGymAgent
from exploration.builders.environments import build_second_lidar
from exploration.builders.gym import gym_spaces
from exploration.builders.stored import open_agent
from exploration.builders.transfer import lidar_overrides
from exploration.envs.gym.spaces import named_arrays, native_actions
from mapper.errors import InputError
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar


def build_single_agent(
    name: str, camera: Camera | Lidar | None, overrides: Sequence[object], lidar: Lidar | None = None
) -> SingleAgent | SingleGymAgent:
    """Return the agent for `exploration.load_agent`, which describes the arguments."""
    if lidar is not None:
        if not isinstance(lidar, Lidar) or isinstance(camera, Lidar):
            raise InputError("lidar must be a mapper.Lidar, beside a depth camera. Give a lidar alone as the camera.")
        overrides = [*overrides, "ENV.RANGE_SENSOR=camera_and_lidar", *lidar_overrides(lidar)]
    config, agent = open_agent(name, [*overrides, "ENV.NUM_AGENTS", 1], camera, real_robot=True)
    if not isinstance(agent, GymAgent):
        return SingleAgent(agent, config.SEED, config.SEMANTIC.CLASSES, build_second_lidar(config))
    observation_space, action_space = gym_spaces(config)
    return SingleGymAgent(
        agent,
        to_named_arrays=partial(named_arrays, observation_space),
        to_native_actions=partial(native_actions, action_space),
        seed=config.SEED,
    )
