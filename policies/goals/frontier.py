"""Frontier exploration: go where the most unknown area comes into view per step of travel and turning."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from policies.goals import GlobalSituation, Goals
from policies.goals.viewpoints.finder import ViewpointFinder


@dataclass(frozen=True)
class FrontierGoals:
    """Always goes to the viewpoint of the highest utility.

    Attributes:
        finder: Finds and scores the viewpoints.
        network: None, because the policy has nothing to learn.
    """

    explores = True  # so the agent's stop rule applies

    finder: ViewpointFinder
    network: None = None

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        """Return the best viewpoint for each of `rows`."""
        viewpoints, trees = self.finder.find(situation, rows)
        best = viewpoints[:, 0]
        return self.finder.goals(best, trees, situation, rows)
