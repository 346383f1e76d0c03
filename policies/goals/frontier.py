"""Frontier exploration: go where the most unknown area comes into view per step of travel and turning."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from policies.goals import GlobalSituation, Goals
from policies.goals.viewpoints.finder import Viewpoints


@dataclass(frozen=True)
class FrontierGoals:
    viewpoints: Viewpoints
    network: None = None

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        found, trees = self.viewpoints.find(situation, rows)
        return self.viewpoints.goals(found[:, 0], trees, situation, rows)
