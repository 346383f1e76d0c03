"""Our tasks as Gymnasium environments, for use in other trainers.

Importing this module registers `exploration/Explore-v0`, `exploration/PointNav-v0` and `exploration/ObjectNav-v0`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium

from exploration.adapters.single_task import SingleTask
from exploration.envs.gym.registration import register_our_tasks
from mapper.errors import InputError


class TaskEnv(gymnasium.Env):
    """One robot in one of our tasks, or in a task that you have registered.

    Args:
        task: A value of ENV.TASK.
        overrides: Config keys and their values in turn, as on the command line.
        continuous: Whether an action is a forward and a turning speed from -1 to 1, and not one of a few moves.
        render_mode: "rgb_array" or None.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 10}  # type: ignore[misc]

    def __init__(
        self, task: str, overrides: Sequence[object] = (), continuous: bool = False, render_mode: str | None = None
    ) -> None:
        self.render_mode = render_mode
        self._task = SingleTask(task, overrides, continuous)
        if self._task.num_robots > 1:
            raise InputError("Gymnasium takes one robot. A team is exploration.parallel_env.TeamEnv, for PettingZoo.")
        self.observation_space = self._task.observation_space()
        self.action_space = self._task.action_space()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: If given, it fixes this episode and those that follow.
            options: Not used.

        Returns:
            The first observation, and an empty info.
        """
        super().reset(seed=seed)
        self._task.reset(self.np_random, reseeded=seed is not None)
        return self._task.observation(robot=0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Move the robot once.

        Args:
            action: An element of `action_space`.

        Returns:
            The observation, the reward, terminated, truncated, and an info that holds the metrics at an episode's end.
        """
        self._task.step([action])
        return tuple(self._task.outcome(robot=0))  # type: ignore[return-value]

    def render(self) -> Any:
        """Return what the robot sees, as a uint8 image [height, width, 3]."""
        return self._task.picture()

    def close(self) -> None:
        """Release the simulator."""
        self._task.close()


register_our_tasks()
