"""One environment of one of our tasks, an episode at a time: what Gymnasium's and PettingZoo's interfaces share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import error, spaces

from exploration.builders.environments import (
    build_environments,
    build_range_sensor,
    build_scenes,
    evaluation_steps,
    scene_filter,
)
from exploration.config import load_config
from exploration.config.combinations import check_combinations
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.scenes import SceneSource
from mapper.errors import InputError
from mapper.frames import range_and_bearing
from mapper.robot import FORWARD, LEFT, RIGHT, STOP
from policies.networks.teammates import relative_poses

_STOP_BELOW = 0.1  # of the top speeds
_FAR_M = 1e4


class SingleTask:
    """With `continuous`, an action is the (forward, left) speed of a step, as a share of the robot's step and turn. In
    navigation, a robot that all but stands still has stopped.
    """

    def __init__(self, task: str, overrides: Sequence[object], continuous: bool) -> None:
        base = "objectnav_frontier" if task == "objectnav" else "frontier"
        config = load_config(base, ["ENV.TASK", task, *overrides, "ENV.NUM_ENVS", 1])
        if config.ENV.BACKEND not in (("embedded",) if continuous else ("embedded", "habitat")):
            raise InputError(f"ENV.BACKEND {config.ENV.BACKEND} cannot run this task{' by velocities' * continuous}.")
        check_combinations(config)
        self.robots, self._continuous, self._navigates = config.ENV.NUM_AGENTS, continuous, task != "explore"
        self._scenes, self._per_scene = build_scenes(config), config.TRAIN.EPISODES_PER_SCENE
        self._suits = scene_filter(config, len(self._scenes))
        #: The stream that episodes are drawn from. It is set only during `reset`.
        self._episode_rng: np.random.Generator | None = None
        #: For each scene, the numbers of the listed episodes that are still to come in this pass over them.
        self._unplayed: dict[SceneSource, list[int]] = {}
        self._episodes_run, self._scene = 0, self._scenes[0]
        self._envs = build_environments(config, self, evaluation_steps(config))
        self._moves = [*[STOP] * self._navigates, FORWARD, LEFT, RIGHT]
        sensor, far = build_range_sensor(config), np.array([_FAR_M, _FAR_M, np.pi], np.float32)
        image, classes, mates = (
            (sensor.height, sensor.width),
            len(config.SEMANTIC.CLASSES),
            np.tile(far, (self.robots - 1, 1)),
        )
        self._parts: dict[str, Any] = {
            "depth": spaces.Box(0, sensor.max_depth_m, image, np.float32),
            "odometry": spaces.Box(-far, far),
            **({"rgb": spaces.Box(0, 255, (*image, 3), np.uint8)} if "rgb" in config.ENV.SENSORS else {}),
            **({"semantic": spaces.Box(0, 255, image, np.uint8)} if "semantic" in config.ENV.SENSORS else {}),
            **({"goal": spaces.Box(-far[1:], far[1:])} if task == "pointnav" else {}),
            **({"target": spaces.Discrete(classes + 1)} if task == "objectnav" else {}),
            **({"teammates": spaces.Box(-mates, mates)} if self.robots > 1 else {}),
        }

    def observation_space(self) -> spaces.Dict:
        return spaces.Dict(dict(self._parts))

    def action_space(self) -> spaces.Space:
        return spaces.Box(-1, 1, (2,), np.float32) if self._continuous else spaces.Discrete(len(self._moves))

    def next_for(self, row: int) -> Episode | None:
        """Draw the next episode. As the task's source of episodes, it has one only during `reset`."""
        rng = self._episode_rng
        if rng is None:
            return None
        if self._episodes_run % self._per_scene == 0:
            while not self._suits(scene := self._scenes[rng.integers(len(self._scenes))]):
                pass
            self._scene = scene
        self._episodes_run += 1
        number = 0
        if self._scene.listed:
            if not self._unplayed.get(self._scene):
                self._unplayed[self._scene] = rng.permutation(len(self._scene.listed)).tolist()
            number = self._unplayed[self._scene].pop()
        return Episode(self._scene, number, int(rng.integers(2**62)))

    def reset(self, rng: np.random.Generator, reseeded: bool) -> None:
        """Start an episode that is drawn from `rng`. If that has been `reseeded`, earlier episodes have no effect."""
        if reseeded:
            self._episodes_run = 0
            self._unplayed.clear()
        self._episode_rng = rng
        try:
            self._step = self._envs.reset()
        finally:
            self._episode_rng = None

    def step(self, actions: Sequence[Any]) -> None:
        if not (self._episodes_run and len(self._step.rows)):
            raise error.ResetNeeded("No episode is running.")
        for action in actions:
            self._check(action)
        if self._continuous:
            speeds = np.array(actions, float).clip(-1, 1)
            self._envs.send(np.column_stack([speeds, self._navigates & (np.abs(speeds).max(axis=1) < _STOP_BELOW)]))
        else:
            self._envs.send(np.array([self._moves[int(np.asarray(action).item())] for action in actions]))
        self._step = self._envs.receive()

    def _check(self, action: Any) -> None:
        numbers = np.asarray(action)
        if self._continuous:
            if numbers.shape != (2,) or numbers.dtype.kind not in "fiu" or not np.isfinite(numbers).all():
                raise InputError(f"An action is two finite speeds, not {action!r}.")
        elif numbers.size != 1 or numbers.item() not in range(len(self._moves)):
            raise InputError(f"An action is a number from 0 to {len(self._moves) - 1}, not {action!r}.")

    def observation(self, robot: int) -> dict[str, Any]:
        seen = dict(self._step.final_observation)
        if "goal" in seen:
            seen["goal"] = np.column_stack(range_and_bearing(seen["odometry"], seen["goal"]))
        if self.robots > 1:
            seen["teammates"] = relative_poses(seen["odometry"], self.robots)
        return {
            name: seen[name][robot]
            if name == "target"
            else seen[name][robot].astype(box.dtype, "C").clip(box.low, box.high)
            for name, box in self._parts.items()
        }

    def outcome(self, robot: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Of the last step. At an episode's end, the info holds its metrics."""
        step = self._step
        metrics = step.results[0].metrics if step.results else {}
        info: dict[str, Any] = {name: value for name, value in metrics.items() if not np.isnan(value)}
        info.update({"is_success": bool(info["success"])} if "success" in info else {})
        return (
            self.observation(robot),
            float(step.reward[robot]),
            bool(step.terminated[0]),
            bool(step.truncated[0]),
            info,
        )

    def picture(self) -> np.ndarray:
        """The robots' images side by side: RGB if there is any, or else depth, brighter where nearer."""
        seen = self._step.final_observation
        if "rgb" in seen:
            return np.hstack(list(seen["rgb"]))
        depth_m = np.hstack(list(seen["depth"]))
        return np.where(depth_m > 0, 255 / (1 + depth_m / 3), 0).astype(np.uint8)[..., None].repeat(3, axis=2)

    def close(self) -> None:
        self._envs.close()
