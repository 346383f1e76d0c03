"""What the explorer that looks ahead remembers between its searches."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field

import numpy as np

from mapper.teams import team_of
from policies.goals.lookahead.value import ValueField
from policies.goals.state import GlobalPolicyState, GrowingLayer


@dataclass(frozen=True)
class Plan:
    """The best sequence of moves of a search.

    Attributes:
        moves: The index of each move.
        repeats: How many times in a row each is made.
        poses: The pose [move, (x, y, yaw)] after each, in the episode frame.
        end_steps: The step of the episode at which each is complete.
        gains_m2: The area that each is expected to cover.
    """

    moves: np.ndarray
    repeats: np.ndarray
    poses: np.ndarray
    end_steps: np.ndarray
    gains_m2: np.ndarray

    def moves_made(self, step: int) -> int:
        """Return how many moves are complete at a step of the episode."""
        return int(np.searchsorted(self.end_steps, step, side="right"))


@dataclass
class RobotMemory:
    """What one robot remembers.

    Attributes:
        plan: The plan that it is carrying out, or None while it follows the planner.
        value_field: The latest value past the horizon, or None if there is none that can be trusted.
        value_step: The step at which that was worked out.
        given_up: The destinations (x, y) at which it found nothing to cover, or to which it found no way.
    """

    plan: Plan | None = None
    value_field: ValueField | None = None
    value_step: int = 0
    given_up: list[np.ndarray] = field(default_factory=list)


class LookaheadState(GlobalPolicyState):
    """The state of `LookaheadGoals`.

    Args:
        num_robots: The size of the batch.
        sharing: How many consecutive rows share one map, and so `viewed`.

    Attributes:
        viewed: True at the samples that have been in view. They are not wanted again, even if they are not covered.
        robots: What each robot remembers.
    """

    def __init__(self, num_robots: int, sharing: int) -> None:
        self._sharing = sharing
        self.viewed = GrowingLayer(num_robots, np.bool_, sharing)
        self.robots = [RobotMemory() for _ in range(num_robots)]

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`."""
        self.viewed.reset(rows)
        for row in rows:
            self.robots[row] = RobotMemory()

    def forget_views(self, row: int) -> None:
        """Forget all that refers to places on a robot's map, which may have been redrawn."""
        self.reset(np.arange(len(self.robots))[team_of(row, self._sharing)])

    def copy(self, rows: np.ndarray) -> LookaheadState:
        """Return an independent copy that is valid for `rows` only. Plans and value fields are never changed."""
        copied = copy.copy(self)
        copied.viewed = self.viewed.copy(rows)
        copied.robots = [copy.copy(memory) for memory in self.robots]
        for memory in copied.robots:
            memory.given_up = list(memory.given_up)
        return copied
