"""The baseline global policy, which does not look at the map."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from policies.goals import GlobalSituation, Goals


@dataclass(frozen=True)
class RandomGoals:
    """Draws goals uniformly from a square around the robot.

    Attributes:
        span_m: The side of the square.
        max_steps: A goal is replaced after this many steps.
        min_steps: A goal that has been reached is replaced after this many steps.
        network: None, because the policy has nothing to learn.
    """

    explores = True  # so the agent's stop rule applies

    span_m: float = 12.8
    max_steps: int = 25
    min_steps: int = 5
    network: None = None

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        """Return a random goal for each of `rows`, drawn from that robot's own stream."""
        offsets_m = np.array([situation.rngs[row].uniform(-0.5, 0.5, size=2) for row in rows]) * self.span_m
        points = situation.poses[rows, :2] + offsets_m
        return Goals(rows=rows, points=points, max_steps=self.max_steps, min_steps=self.min_steps)
