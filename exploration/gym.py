"""Our tasks in Gymnasium. Importing this registers `exploration/Explore-v0`, `PointNav-v0` and `ObjectNav-v0`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium

from mapper.errors import InputError


class TaskEnv(gymnasium.Env):
    """`overrides` are KEY, VALUE pairs."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 10}  # type: ignore[misc]

    def __init__(
        self, task: str, overrides: Sequence[object] = (), continuous: bool = False, render_mode: str | None = None
    ) -> None:
        from exploration.adapters.single_task import SingleTask  # late, since the builders import this module

        self.render_mode, self._task = render_mode, SingleTask(task, overrides, continuous)
        if self._task.robots > 1:
            raise InputError("Gymnasium takes one robot. A team is exploration.parallel_env.TeamEnv, for PettingZoo.")
        self.observation_space, self.action_space = self._task.observation_space(), self._task.action_space()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._task.reset(self.np_random, seed is not None)
        return self._task.observation(0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._task.step([action])
        return self._task.outcome(0)

    def render(self) -> Any:
        return self._task.picture()

    def close(self) -> None:
        self._task.close()


for _name in ("Explore", "PointNav", "ObjectNav"):
    gymnasium.register(f"exploration/{_name}-v0", f"{__name__}:TaskEnv", kwargs={"task": _name.lower()})
