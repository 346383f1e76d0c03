"""The frontier explorer that is told the layout, and so knows what each viewpoint would really show."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mapper.grid.occupancy import FREE, OCCUPIED
from policies.goals import GlobalSituation, Goals
from policies.goals.frontier import FrontierGoals
from policies.goals.state import GlobalPolicyState
from policies.planning.layers import PREDICTED

#: The oracle's `ViewpointSettings.see_through_predictions_m`: floor hides nothing, and a wall hides everything.
CERTAIN_PREDICTIONS_M = (1e3, 1e-3)
_SAMPLES_PER_SIDE = 2  # a costmap cell counts as floor only if the layout has floor at all of its samples


class OracleState(GlobalPolicyState):
    """How much of each costmap the oracle has filled with the layout.

    Args:
        num_robots: The size of the batch.
        sharing: How many consecutive rows share one map.

    Attributes:
        extents: The extent (x0, y0, x1, y1) that each map's costmap had when it was last filled.
    """

    def __init__(self, num_robots: int, sharing: int) -> None:
        self.sharing = sharing
        self.extents = np.zeros((num_robots // sharing, 4), np.int64)

    def reset(self, rows: np.ndarray) -> None:
        """Mark the costmaps of `rows` as empty."""
        self.extents[rows // self.sharing] = 0


@dataclass(frozen=True)
class OracleGoals(FrontierGoals):
    """Explores frontiers with perfect predictions. It drives on mapped floor alone, and looks one viewpoint ahead.

    It stands in for a perfect mapper, so unlike any other policy it writes to the costmap: the true layout goes into
    the layer of predictions, where the planner sees it too.

    Attributes:
        sensors: What it needs in the observation, which is the true layout.
    """

    sensors: frozenset[str] = frozenset(["true_floor"])

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        """Return the viewpoint that would really show the most per step, for each of `rows`."""
        state = situation.states.get(OracleState)
        for row in rows:
            extent = situation.costmap.extents[row]
            filled_extent = state.extents[row // state.sharing]
            if (extent != filled_extent).any():
                _predict_true_layout(situation, row)
                filled_extent[:] = extent
        return super().choose(situation, rows)


def _predict_true_layout(situation: GlobalSituation, row: int) -> None:
    """Fill the layer of predictions of one robot's costmap with the true layout."""
    costmap = situation.costmap
    predicted = costmap.layers[row][PREDICTED]
    height, width = predicted.shape
    true_floor = situation.observation["true_floor"][row]
    samples = true_floor.resampled(_SAMPLES_PER_SIDE * costmap.extents[row], costmap.cell_m / _SAMPLES_PER_SIDE).cells
    is_floor = samples.reshape(height, _SAMPLES_PER_SIDE, width, _SAMPLES_PER_SIDE).all(axis=(1, 3))
    predicted[:] = np.where(is_floor, FREE, OCCUPIED)
