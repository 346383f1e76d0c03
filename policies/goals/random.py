"""The baseline that does not look at the map."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from policies.goals import GlobalSituation, Goals


@dataclass(frozen=True)
class RandomGoals:
    """Goals drawn evenly from a square of side `span_m` around the robot."""

    span_m: float = 12.8
    max_steps: int = 25
    min_steps: int = 5
    network: None = None

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        offsets = np.array([situation.rngs[row].uniform(-0.5, 0.5, 2) for row in rows]) * self.span_m
        return Goals(rows, situation.poses[rows, :2] + offsets, self.max_steps, self.min_steps)
