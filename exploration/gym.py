"""Our tasks in Gymnasium. Importing this registers `exploration/Explore-v0` and `exploration/PointNav-v0`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

from exploration.config import load_config
from exploration.envs.episodes import Episode
from exploration.envs.records import Step
from exploration.envs.task import Task
from mapper.errors import InputError
from mapper.frames import range_and_bearing
from policies.robot import FORWARD, LEFT, RIGHT, STOP

_STOP_BELOW = 0.1  # of the top speeds
_FAR_M = 1e4


class TaskEnv(gymnasium.Env):
    """`overrides` are KEY, VALUE pairs. With `continuous`, an action is the (forward, left) speed of a step, as a share
    of the robot's step and turn; in PointNav, a robot that all but stands still has stopped.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 10}  # type: ignore[misc]

    def __init__(
        self, task: str, overrides: Sequence[object] = (), continuous: bool = False, render_mode: str | None = None
    ) -> None:
        # Late, since the builders import this module.
        from exploration.environment_builders import build_environments, build_scenes, evaluation_steps

        config = load_config("frontier", ["ENV.TASK", task, *overrides, "ENV.NUM_ENVS", 1])
        if config.ENV.BACKEND not in (("embedded",) if continuous else ("embedded", "habitat")):
            raise InputError(f"ENV.BACKEND {config.ENV.BACKEND} cannot run this task{' by velocities' * continuous}.")
        self.render_mode, self._navigates = render_mode, task == "pointnav"
        self._scenes, self._per_scene = build_scenes(config), config.TRAIN.EPISODES_PER_SCENE
        self._waiting: Episode | None = None
        self._episodes_run, self._scene = 0, self._scenes[0]
        envs = build_environments(config, self, evaluation_steps(config))
        assert isinstance(envs, Task)
        self._task, self._moves = envs, [*[STOP] * self._navigates, FORWARD, LEFT, RIGHT]
        self.action_space = spaces.Box(-1, 1, (2,), np.float32) if continuous else spaces.Discrete(len(self._moves))
        image, far = (config.CAMERA.HEIGHT, config.CAMERA.WIDTH), np.array([_FAR_M, _FAR_M, np.pi], np.float32)
        self._parts: dict[str, Any] = {
            "depth": spaces.Box(0, config.CAMERA.MAX_DEPTH_M, image, np.float32),
            "odometry": spaces.Box(-far, far),
            **({"rgb": spaces.Box(0, 255, (*image, 3), np.uint8)} if "rgb" in config.ENV.SENSORS else {}),
            **({"semantic": spaces.Box(0, 255, image, np.uint8)} if "semantic" in config.ENV.SENSORS else {}),
            **({"goal": spaces.Box(-far[1:], far[1:])} if self._navigates else {}),
        }
        self.observation_space = spaces.Dict(dict(self._parts))

    def next_for(self, row: int) -> Episode | None:
        """As the task's source of episodes, it has one only during `reset`."""
        episode, self._waiting = self._waiting, None
        return episode

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._episodes_run = self._episodes_run + 1 if seed is None and self._episodes_run else 1
        if (self._episodes_run - 1) % self._per_scene == 0:
            self._scene = self._scenes[self.np_random.integers(len(self._scenes))]
        self._waiting = Episode(self._scene, 0, int(self.np_random.integers(2**62)))
        return self._observe(self._task.reset()), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not len(self._step.rows):
            raise gymnasium.error.ResetNeeded("The episode has ended.")
        if isinstance(self.action_space, spaces.Discrete):
            self._task.send(np.array([self._moves[int(action)]]))
        else:
            speeds = np.asarray(action, float).clip(-1, 1)
            self._task.send(np.array([[*speeds, self._navigates and np.abs(speeds).max() < _STOP_BELOW]]))
        step = self._task.receive()
        metrics = step.results[0].metrics if step.results else {}
        info: dict[str, Any] = {name: value for name, value in metrics.items() if not np.isnan(value)}
        info.update({"is_success": bool(info["success"])} if "success" in info else {})
        return self._observe(step), float(step.reward[0]), bool(step.terminated[0]), bool(step.truncated[0]), info

    def render(self) -> Any:
        """The camera's image: RGB if there is any, or else depth, brighter where nearer."""
        seen = self._step.final_observation
        if "rgb" in seen:
            return seen["rgb"][0].copy()
        return (
            np.where(seen["depth"][0] > 0, 255 / (1 + seen["depth"][0] / 3), 0).astype(np.uint8)[..., None].repeat(3, 2)
        )

    def close(self) -> None:
        self._task.close()

    def _observe(self, step: Step) -> dict[str, np.ndarray]:
        self._step, seen = step, dict(step.final_observation)
        if self._navigates:
            seen["goal"] = np.column_stack(range_and_bearing(seen["odometry"], seen["goal"]))
        return {name: seen[name][0].astype(box.dtype, "C").clip(box.low, box.high) for name, box in self._parts.items()}


for _name, _task in (("Explore", "explore"), ("PointNav", "pointnav")):
    gymnasium.register(f"exploration/{_name}-v0", f"{__name__}:TaskEnv", kwargs={"task": _task})
