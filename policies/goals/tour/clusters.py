"""Grouping what is left to explore into a few clusters, which are small near the robot and larger far from it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from policies.goals.tour.regions import Regions

NO_CLUSTER = -1
_RADIUS_PER_DISTANCE = 0.25  # far off, only the rough order matters


class Clusters(NamedTuple):
    """Groups of regions in which something is left, and to which the robot can drive.

    Attributes:
        seeds: The region of each cluster in which most is left. It stands for the cluster.
        areas_m2: The area that is expected to be left in each cluster.
        distances_m: The geodesic distances [cluster, region] from each seed.
        of_region: The cluster of each region, or `NO_CLUSTER`.
    """

    seeds: np.ndarray
    areas_m2: np.ndarray
    distances_m: np.ndarray
    of_region: np.ndarray

    def subset(self, indices: np.ndarray) -> Clusters:
        """Return some of the clusters, numbered in the order of `indices`."""
        new_indices = np.full(len(self.seeds) + 1, NO_CLUSTER)  # `NO_CLUSTER` indexes the last
        new_indices[indices] = np.arange(len(indices))
        return Clusters(
            seeds=self.seeds[indices],
            areas_m2=self.areas_m2[indices],
            distances_m=self.distances_m[indices],
            of_region=new_indices[self.of_region],
        )


def find_clusters(
    regions: Regions, left_m2: np.ndarray, from_robot_m: np.ndarray, radius_m: float, max_clusters: int
) -> Clusters:
    """Let the region in which most is left take all those within a geodesic radius, and repeat that with the rest.

    Args:
        regions: The graph.
        left_m2: The area that is left in each region.
        from_robot_m: Each region's distance from the robot.
        radius_m: The radius of a cluster near the robot.
        max_clusters: What is left after this many clusters stays without one.
    """
    waiting = np.flatnonzero((left_m2 > 0) & np.isfinite(from_robot_m))
    waiting = waiting[np.argsort(-left_m2[waiting], kind="stable")]
    of_region = np.full(len(left_m2), NO_CLUSTER)
    distances_m = np.empty((max_clusters, len(left_m2)), np.float32)
    seeds: list[int] = []
    areas_m2 = []
    while len(waiting) and len(seeds) < max_clusters:
        cluster = len(seeds)
        seed = int(waiting[0])
        distances_m[cluster] = regions.distances_from(seed)
        is_member = distances_m[cluster, waiting] <= max(radius_m, _RADIUS_PER_DISTANCE * from_robot_m[seed])
        members = waiting[is_member]
        waiting = waiting[~is_member]
        of_region[members] = cluster
        seeds.append(seed)
        areas_m2.append(left_m2[members].sum())
    return Clusters(np.array(seeds, np.int64), np.array(areas_m2), distances_m[: len(seeds)], of_region)
