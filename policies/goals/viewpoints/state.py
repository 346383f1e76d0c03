"""What the search for viewpoints remembers about each cell of the costmap."""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np

from policies.goals.state import GlobalPolicyState, GrowingLayer
from policies.planning.costmap import Costmap

#: In the gain cache, this marks a viewpoint that has never been scored.
NOT_SCORED = 0.0
#: In the gain cache, this marks a viewpoint that will not be scored again.
RETIRED = -1.0


class SearchMemory(NamedTuple):
    """One robot's layers [y, x] of a `ViewpointState`, as the kernels take them."""

    unobservable: np.ndarray
    gain_cache: np.ndarray
    exhausted_rays: np.ndarray
    unreachable: np.ndarray


class ViewpointState(GlobalPolicyState):
    """The state of every policy that chooses among viewpoints.

    Args:
        num_robots: The size of the batch.
        sharing: How many consecutive rows share one map. They share all layers but `unreachable`.

    Attributes:
        unobservable: True where a cell has been in full view. If it is still unknown, it is not looked for again.
        gain_cache: The unknown area, in m², that a viewpoint here last offered, or `NOT_SCORED` or `RETIRED`.
        exhausted_rays: A bit for each pair of rays from a viewpoint here, set once the pair has shown nothing unknown.
        unreachable: True on the mapped floor that the robot could not reach when it last searched the whole map.
        goals_chosen: How many goals have been chosen by a robot that stood here.
    """

    def __init__(self, num_robots: int, sharing: int) -> None:
        self.unobservable = GrowingLayer(num_robots, np.bool_, sharing)
        self.gain_cache = GrowingLayer(num_robots, np.float32, sharing)
        self.exhausted_rays = GrowingLayer(num_robots, np.int32, sharing)
        self.unreachable = GrowingLayer(num_robots, np.bool_)
        self.goals_chosen = GrowingLayer(num_robots, np.int32, sharing)

    def search_memory(self, costmap: Costmap, row: int) -> SearchMemory:
        """Return the layers that one robot's search reads and writes in place."""
        return SearchMemory(
            unobservable=self.unobservable.over(costmap, row),
            gain_cache=self.gain_cache.over(costmap, row),
            exhausted_rays=self.exhausted_rays.over(costmap, row),
            unreachable=self.unreachable.over(costmap, row),
        )

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`."""
        for layer in vars(self).values():
            layer.reset(rows)

    def forget_views(self, row: int) -> None:
        """Have all that is still unknown count again, including what was given up as impossible to see."""
        for layer in (self.unobservable, self.gain_cache, self.exhausted_rays):
            layer.reset(np.array([row]))

    def copy(self, rows: np.ndarray) -> ViewpointState:
        """Return an independent copy that is valid for `rows` only, since each layer is as large as a map."""
        copied = copy.copy(self)
        for name, layer in vars(self).items():
            setattr(copied, name, layer.copy(rows))
        return copied
