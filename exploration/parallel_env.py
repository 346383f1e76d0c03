"""Exploration by a team, as a PettingZoo environment. This needs the `pettingzoo` extra."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from exploration.adapters.single_task import SingleTask
from mapper.errors import InputError


class TeamEnv(ParallelEnv):
    """A team of robots, called "robot_0", "robot_1" and so on, that all act at every step and finish together.

    Args:
        robots: The number of robots.
        overrides: Config keys and their values in turn, as on the command line. ENV.TASK may name a task of your own.
        continuous: Whether an action is a forward and a turning speed from -1 to 1, and not one of a few moves.
        render_mode: "rgb_array" or None.
    """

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
        self.render_mode = render_mode
        self._rng = np.random.default_rng()
        self._task = SingleTask("explore", ["ENV.NUM_AGENTS", robots, *overrides], continuous)
        self.possible_agents = [f"robot_{robot}" for robot in range(self._task.num_robots)]
        self.agents: list[str] = []
        self.observation_spaces = {name: self._task.observation_space() for name in self.possible_agents}
        self.action_spaces = {name: self._task.action_space() for name in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space:
        """Return the observation space of the robot with this name."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        """Return the action space of the robot with this name."""
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict[str, Any], ...]:
        """Start an episode.

        Args:
            seed: If given, it fixes this episode and those that follow.
            options: Not used.

        Returns:
            The first observations and empty infos, each by the robot's name.
        """
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self.agents = self.possible_agents.copy()
        self._task.reset(self._rng, reseeded=seed is not None)
        observations = {name: self._task.observation(robot) for robot, name in enumerate(self.agents)}
        return observations, {name: {} for name in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        """Move every robot once.

        Args:
            actions: An action for each robot, by its name.

        Returns:
            Observations, rewards, terminations, truncations and infos, each by the robot's name.
        """
        missing = [name for name in self.agents if name not in actions]
        if missing:
            raise InputError(f"Every robot acts at every step, and there is no action for {', '.join(missing)}.")
        self._task.step([actions[name] for name in self.agents])
        outcomes = {name: self._task.outcome(robot) for robot, name in enumerate(self.agents)}
        if any(outcome.terminated or outcome.truncated for outcome in outcomes.values()):
            self.agents = []
        return (
            {name: outcome.observation for name, outcome in outcomes.items()},
            {name: outcome.reward for name, outcome in outcomes.items()},
            {name: outcome.terminated for name, outcome in outcomes.items()},
            {name: outcome.truncated for name, outcome in outcomes.items()},
            {name: outcome.info for name, outcome in outcomes.items()},
        )

    def render(self) -> np.ndarray:
        """Return what the robots see, side by side, as a uint8 image [height, width, 3]."""
        return self._task.picture()

    def close(self) -> None:
        """Release the simulator."""
        self._task.close()
