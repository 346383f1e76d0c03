"""The frontier explorer that is told the layout, and so knows what each viewpoint would really show."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mapper.grid.occupancy import OCCUPIED
from policies.goals import GlobalSituation, Goals
from policies.goals.frontier import FrontierGoals
from policies.goals.state import GlobalPolicyState, GrowingLayer
from policies.planning.costmap import PREDICTED

#: For `ViewpointSettings`: floor hides nothing, and a wall all.
CERTAIN_PREDICTIONS_M = (1e3, 1e-3)


class OracleState(GlobalPolicyState):
    def __init__(self, num_robots: int, sharing: int) -> None:
        self.told = GrowingLayer(num_robots, np.bool_, sharing)

    def reset(self, rows: np.ndarray) -> None:
        self.told.reset(rows)


@dataclass(frozen=True)
class OracleGoals(FrontierGoals):
    """It still drives on mapped floor alone, and looks only one viewpoint ahead."""

    sensors: frozenset[str] = frozenset(["true_floor"])

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        costmap = situation.costmap
        for row in rows:
            told = situation.states.get(OracleState).told.over(costmap, row)
            if not (told[0, 0] and told[-1, -1]):  # the costmap has grown
                halves = situation.observation["true_floor"][row].resampled(
                    2 * costmap.extents[row], costmap.cell_m / 2
                )
                floor = halves.cells.reshape(len(told), 2, -1, 2).all(axis=(1, 3))
                costmap.layers[row][PREDICTED], told[:] = OCCUPIED - floor, True
        return super().choose(situation, rows)
