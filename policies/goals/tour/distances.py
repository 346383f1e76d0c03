"""Distances over the region graph, corrected for the few directions that its edges have."""

from __future__ import annotations

import numpy as np

from policies.goals.tour.regions import Regions
from policies.planning.costmap import Costmap

_MAX_STRETCH = 1.08  # a path in eight directions is up to this many times as long as the straight line


class Distances:
    """The distances from a robot, and from any region, to all regions. In open space they are those of straight lines.

    Without that, a whole parallelogram of paths would be equally short, and a route would zigzag.

    Args:
        regions: The graph, which must have a region.
        costmap: The agent's costmap.
        row: The robot's batch row.
        pose: Its pose (x, y, ...), in metres in the episode frame.

    Attributes:
        points: The regions' centres [region, (x, y)], in metres in the episode frame.
        straight_from_robot_m: The distance of each from the robot, through any walls.
        from_robot_m: The length of the way there, which is infinite if there is none.
    """

    def __init__(self, regions: Regions, costmap: Costmap, row: int, pose: np.ndarray) -> None:
        self._regions = regions
        self._by_region: dict[int, np.ndarray] = {}
        self.points = costmap.centres_of(row, regions.centres)
        self._complex_points = self.points.astype(np.float32).view(np.complex64)[:, 0]
        self.straight_from_robot_m = self._straight_from(pose)
        start = regions.nearest_region(costmap.index_of(row, pose))
        by_graph_m = regions.distances_from(start) / _MAX_STRETCH - self.straight_from_robot_m[start]
        self.from_robot_m = np.maximum(by_graph_m, self.straight_from_robot_m)

    def from_region_m(self, region: int) -> np.ndarray:
        """Return the length of the way from one region to each."""
        if region not in self._by_region:
            by_graph_m = self._regions.distances_from(region) / _MAX_STRETCH
            self._by_region[region] = np.maximum(by_graph_m, self._straight_from(self.points[region]))
        return self._by_region[region]

    def legs_m(self, stops: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the lengths of the ways from the robot to some regions, [stop], and between those, [stop, stop]."""
        between_m = np.array([self.from_region_m(stop)[stops] for stop in stops], float)
        return self.from_robot_m[stops].astype(float), between_m

    def region_near(self, point: np.ndarray) -> int:
        """Return the region whose centre is nearest to a point (x, y), among those that the robot can reach."""
        return int(np.where(np.isfinite(self.from_robot_m), self._straight_from(point), np.inf).argmin())

    def _straight_from(self, point: np.ndarray) -> np.ndarray:
        return np.abs(self._complex_points - np.complex64(complex(point[0], point[1])))
