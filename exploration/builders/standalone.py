"""Building the module that `explore export` writes: a trained flat policy with its preprocessing and its state."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gymnasium import spaces
from yacs.config import CfgNode

from exploration.agents.flat import FlatAgent
from exploration.agents.gym import GymAgent
from exploration.builders.environments import build_range_sensor
from exploration.builders.flat import observation_specs
from exploration.builders.gym import gym_spaces
from exploration.builders.stored import find_agent, open_agent
from exploration.envs.gym.spaces import leaf_spaces
from mapper.errors import InputError
from mapper.sensors.lidar import Lidar
from policies.flat.standalone import ActionFormat, StandaloneGymPolicy, StandalonePolicy, StandaloneRobotPolicy


def build_standalone_policy(name: str, overrides: Sequence[object] = ()) -> StandalonePolicy:
    """Return the policy of a flat agent, for one robot or one environment.

    Args:
        name: A run folder, a checkpoint, or a config that has shipped weights.
        overrides: Config keys and their values in turn, such as the size of the camera's images.

    Raises:
        InputError: If the agent is not a flat one, or has one network for a whole team.
    """
    config = find_agent(name, overrides).config
    if config.TEAM.JOINT:
        raise InputError(f"{name} has one network for a whole team (TEAM.JOINT), and an export drives one robot.")
    config, agent = open_agent(name, [*overrides, "DEVICE", "cpu", "ENV.NUM_AGENTS", 1])
    if isinstance(agent, GymAgent):
        return _build_gym_policy(config, agent).eval()
    if not isinstance(agent, FlatAgent):
        raise InputError(
            f"Only a flat policy (MODE flat) can be exported, and {name} is not one. A mapper and a planner are no "
            "networks. Run such an agent with `exploration.load_agent`."
        )
    sensor = build_range_sensor(config)
    max_reading_m = sensor.max_depth_m if isinstance(sensor, Lidar) else math.inf
    return StandaloneRobotPolicy(agent.network, (sensor.height, sensor.width), max_reading_m).eval()


def _build_gym_policy(config: CfgNode, agent: GymAgent) -> StandaloneGymPolicy:
    observation_space, action_space = gym_spaces(config)
    first_choices = {
        name: int(leaf.start) for name, leaf, _ in leaf_spaces(observation_space) if isinstance(leaf, spaces.Discrete)
    }
    first_action = int(action_space.start) if isinstance(action_space, spaces.Discrete) else 0
    action_format = ActionFormat(shape=action_space.shape or (), first=first_action)
    return StandaloneGymPolicy(agent.network, observation_specs(observation_space), first_choices, action_format)
