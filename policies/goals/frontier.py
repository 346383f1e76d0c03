"""Frontier exploration: go where the most unknown area comes into view per step of travel and turning."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from policies.goals import GlobalSituation, Goals
from policies.goals.viewpoints.finder import ViewpointFinder


@dataclass(frozen=True)
class FrontierGoals:
    finder: ViewpointFinder
    network: None = None

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        found, trees = self.finder.find(situation, rows)
        return self.finder.goals(found[:, 0], trees, situation, rows)
