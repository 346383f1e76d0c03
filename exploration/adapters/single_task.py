"""One environment that runs an episode at a time, which is what the Gymnasium and PettingZoo interfaces share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import error, spaces
from yacs.config import CfgNode

from exploration.adapters.episode_sampler import EpisodeSampler
from exploration.builders.environments import (
    BACKENDS,
    backend_offers,
    build_environments,
    build_range_sensor,
    build_second_lidar,
    evaluation_steps,
)
from exploration.builders.episodes import build_scenes, scene_filter
from exploration.config import load_config
from exploration.config.combinations import check_combinations
from exploration.config.tasks import TASKS, task_needs
from exploration.envs.records import Step
from mapper.errors import InputError
from mapper.frames import range_and_bearing
from mapper.robot import FORWARD, LEFT, RIGHT, STOP
from policies.networks.teammates import relative_poses

#: In a task with a goal, speeds that are both below this share of the top speeds are the stop action.
_STOP_BELOW = 0.1
#: The bound of positions in the observation space, which is beyond any scene.
_MAX_DISTANCE_M = 1e4
#: In a picture of depth, a surface this far away is half as bright as one at the lens.
_HALF_BRIGHTNESS_M = 3


class Outcome(NamedTuple):
    """What one step gave one robot, in the order of Gymnasium's `step`.

    Attributes:
        observation: An element of the observation space.
        reward: The robot's reward.
        terminated: Whether the episode came to its own end.
        truncated: Whether the step budget cut it short.
        info: The episode's metrics if it has ended, and otherwise nothing.
    """

    observation: dict[str, Any]
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class SingleTask:
    """One robot or one team in a task, with Gymnasium's spaces.

    Args:
        task: A value of ENV.TASK.
        overrides: Config keys and their values in turn, as on the command line.
        continuous: Whether an action is the (forward, left) speed, as shares of the robot's step and turn. In a task
            with a goal, a robot that all but stands still has then stopped.

    Attributes:
        num_robots: The number of robots that act at each step.
    """

    def __init__(self, task: str, overrides: Sequence[object], continuous: bool) -> None:
        config = _load_checked_config(task, overrides, continuous)
        self.num_robots: int = config.ENV.NUM_AGENTS
        self._continuous = continuous
        self._can_stop = task_needs(config).has_goal
        self._moves = [STOP, FORWARD, LEFT, RIGHT] if self._can_stop else [FORWARD, LEFT, RIGHT]
        self._spaces = _observation_spaces(config)
        scenes = build_scenes(config)
        self._episodes = EpisodeSampler(scenes, config.TRAIN.EPISODES_PER_SCENE, scene_filter(config, len(scenes)))
        self._envs = build_environments(config, self._episodes, evaluation_steps(config))
        self._last_step: Step | None = None

    def observation_space(self) -> spaces.Dict:
        """Return a new space of one robot's observations."""
        return spaces.Dict(dict(self._spaces))

    def action_space(self) -> spaces.Space:
        """Return a new space of one robot's actions."""
        if self._continuous:
            return spaces.Box(-1, 1, (2,), np.float32)
        return spaces.Discrete(len(self._moves))

    def reset(self, rng: np.random.Generator, reseeded: bool) -> None:
        """Start an episode that is drawn from `rng`. If that has been `reseeded`, earlier episodes have no effect."""
        if reseeded:
            self._episodes.restart()
        with self._episodes.drawing_from(rng):
            self._last_step = self._envs.reset()

    def step(self, actions: Sequence[Any]) -> None:
        """Take one step, given an action for each robot."""
        if len(self._step.rows) == 0:
            raise error.ResetNeeded("No episode is running.")
        if self._continuous:
            self._envs.send(self._continuous_actions(actions))
        else:
            self._envs.send(self._discrete_actions(actions))
        self._last_step = self._envs.receive()

    def observation(self, robot: int) -> dict[str, Any]:
        """Return what a robot observed last. A point goal is given as its range in metres and bearing in radians."""
        arrays = dict(self._step.final_observation)
        if "goal" in arrays:
            arrays["goal"] = np.column_stack(range_and_bearing(arrays["odometry"], arrays["goal"]))
        if self.num_robots > 1:
            arrays["teammates"] = relative_poses(arrays["odometry"], self.num_robots)

        observation = {}
        for name, space in self._spaces.items():
            value = arrays[name][robot]
            if isinstance(space, spaces.Box):
                value = value.astype(space.dtype, order="C").clip(space.low, space.high)
            observation[name] = value
        return observation

    def outcome(self, robot: int) -> Outcome:
        """Return what the last step gave a robot."""
        step = self._step
        metrics = step.results[0].metrics if step.results else {}
        info: dict[str, Any] = {name: value for name, value in metrics.items() if not np.isnan(value)}
        if "success" in info:
            info["is_success"] = bool(info["success"])
        return Outcome(
            observation=self.observation(robot),
            reward=float(step.reward[robot]),
            terminated=bool(step.terminated[robot]),
            truncated=bool(step.truncated[robot]),
            info=info,
        )

    def picture(self) -> np.ndarray:
        """Return the robots' images side by side, as uint8 [height, width, 3]: RGB if there is any, or else depth."""
        observation = self._step.final_observation
        if "rgb" in observation:
            return np.hstack(list(observation["rgb"]))
        depth_m = np.hstack(list(observation["depth"]))
        brightness = np.where(depth_m > 0, 255 / (1 + depth_m / _HALF_BRIGHTNESS_M), 0).astype(np.uint8)
        return brightness[..., None].repeat(3, axis=2)

    def close(self) -> None:
        """Release the simulator."""
        self._envs.close()

    @property
    def _step(self) -> Step:
        if self._last_step is None:
            raise error.ResetNeeded("No episode is running.")
        return self._last_step

    def _continuous_actions(self, actions: Sequence[Any]) -> np.ndarray:
        """Return checked speeds as [robot, (forward share, turn share, stop flag)]."""
        for action in actions:
            numbers = np.asarray(action)
            if numbers.shape != (2,) or numbers.dtype.kind not in "fiu" or not np.isfinite(numbers).all():
                raise InputError(f"An action is two finite speeds, not {action!r}.")
        speeds = np.array(actions, float).clip(-1, 1)
        stands_still = np.abs(speeds).max(axis=1) < _STOP_BELOW
        return np.column_stack([speeds, stands_still & self._can_stop])

    def _discrete_actions(self, actions: Sequence[Any]) -> np.ndarray:
        """Return checked elements of the action space as [robot] actions of `mapper.robot`."""
        moves = []
        for action in actions:
            number = np.asarray(action)
            if number.size != 1 or number.item() not in range(len(self._moves)):
                raise InputError(f"An action is a number from 0 to {len(self._moves) - 1}, not {action!r}.")
            moves.append(self._moves[int(number.item())])
        return np.array(moves)


def _load_checked_config(task: str, overrides: Sequence[object], continuous: bool) -> CfgNode:
    """Return the config of one environment of the task, or raise an InputError if it cannot be run."""
    keys = ["ENV.TASK", task, *overrides, "ENV.NUM_ENVS", 1]
    config = load_config("frontier", keys)
    if config.ENV.TASK not in TASKS:
        raise InputError(f"ENV.TASK must be {' or '.join(TASKS)}, not {config.ENV.TASK!r}.")
    if task_needs(config).has_object_goal:
        config = load_config("objectnav_frontier", keys)  # Its scenes are furnished homes.

    offers = backend_offers(config)
    if config.ENV.BACKEND not in BACKENDS or not offers.has_scenes:
        raise InputError(f"ENV.BACKEND {config.ENV.BACKEND} cannot run this task.")
    if continuous and not offers.velocities:
        raise InputError(f"ENV.BACKEND {config.ENV.BACKEND} cannot run this task by velocities.")
    check_combinations(config, offers)
    return config


def _observation_spaces(config: CfgNode) -> dict[str, spaces.Space]:
    """Return the space of each part of one robot's observation."""
    needs = task_needs(config)
    sensor = build_range_sensor(config)
    sensor_names = needs.sensors.union(config.ENV.SENSORS)
    image_shape = (sensor.height, sensor.width)
    pose_limit = np.array([_MAX_DISTANCE_M, _MAX_DISTANCE_M, np.pi], np.float32)

    parts: dict[str, spaces.Space] = {
        "depth": spaces.Box(0, sensor.max_depth_m, image_shape, np.float32),
        "odometry": spaces.Box(-pose_limit, pose_limit),
    }
    lidar = build_second_lidar(config)
    if lidar:
        parts["scan"] = spaces.Box(0, lidar.max_depth_m, (lidar.width,), np.float32)
    if "rgb" in sensor_names:
        parts["rgb"] = spaces.Box(0, 255, (*image_shape, 3), np.uint8)
    if "semantic" in sensor_names:
        parts["semantic"] = spaces.Box(0, 255, image_shape, np.uint8)
    if needs.has_point_goal:
        range_and_bearing_limit = np.array([_MAX_DISTANCE_M, np.pi], np.float32)
        parts["goal"] = spaces.Box(-range_and_bearing_limit, range_and_bearing_limit)
    if needs.has_object_goal:
        parts["target"] = spaces.Discrete(len(config.SEMANTIC.CLASSES) + 1)  # Label 0 is no class.
    if config.ENV.NUM_AGENTS > 1:
        teammates_limit = np.tile(pose_limit, (config.ENV.NUM_AGENTS - 1, 1))
        parts["teammates"] = spaces.Box(-teammates_limit, teammates_limit)
    return parts
