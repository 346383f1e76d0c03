"""Exploring as a team, in PettingZoo. Needs the `pettingzoo` extra."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from exploration.adapters.single_task import SingleTask
from mapper.errors import InputError


class TeamEnv(ParallelEnv):
    """`overrides` are KEY, VALUE pairs. All robots' episodes end together."""

    metadata: ClassVar[dict[str, Any]] = {
        "name": "exploration_team_v0",
        "render_modes": ["rgb_array"],
        "render_fps": 10,
    }

    def __init__(
        self,
        robots: int = 2,
        overrides: Sequence[object] = (),
        continuous: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self.render_mode, self._rng = render_mode, np.random.default_rng()
        self._task = SingleTask("explore", ["ENV.NUM_AGENTS", robots, *overrides], continuous)
        self.possible_agents, self.agents = [f"robot_{robot}" for robot in range(self._task.robots)], list[str]()
        self.observation_spaces = {name: self._task.observation_space() for name in self.possible_agents}
        self.action_spaces = {name: self._task.action_space() for name in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict[str, Any], ...]:
        self._rng, self.agents = self._rng if seed is None else np.random.default_rng(seed), self.possible_agents.copy()
        self._task.reset(self._rng, seed is not None)
        observations = {name: self._task.observation(robot) for robot, name in enumerate(self.agents)}
        return observations, {name: {} for name in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        if missing := [name for name in self.agents if name not in actions]:
            raise InputError(f"Every robot acts at every step, and there is no action for {', '.join(missing)}.")
        self._task.step([actions[name] for name in self.agents])
        outcomes = [self._task.outcome(robot) for robot in range(len(self.agents))]
        self.agents = [] if any(outcomes[0][2:4]) else self.agents
        return tuple(dict(zip(self.possible_agents, column)) for column in zip(*outcomes))

    def render(self) -> np.ndarray:
        return self._task.picture()

    def close(self) -> None:
        self._task.close()
