"""The baseline of a two-level tour planner, after the description of TARE (Cao et al., 2021).

A coarse tour visits every cluster of what is left beyond a local horizon around the robot. Within the horizon, a set of
viewpoints that sees all that is left is chosen greedily, and visited by a short path that ends where the coarse tour
begins. Unlike TARE, this plans in two dimensions, samples no viewpoints at random, and does not return to its start.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from policies.goals import GlobalSituation
from policies.goals.tour.clusters import Cluster, find_clusters
from policies.goals.tour.following import Course
from policies.goals.tour.ordering import short_order
from policies.goals.tour.survey import MUST_SEE_M, Survey


@dataclass(frozen=True)
class TwoLevelPlanner:
    """Plans a coarse tour far from the robot, and a fine one near it.

    Attributes:
        horizon_m: The geodesic radius of the local horizon.
        cluster_radius_m: The geodesic radius of a cluster beyond it.
        switch_saving_m: A new order must save this much, or the robot would waver between two.
    """

    horizon_m: float
    cluster_radius_m: float
    switch_saving_m: float

    def plan(self, situation: GlobalSituation, row: int, survey: Survey, last_stops: list[int]) -> Course | None:
        """Return a robot's course, given the stops of its last one, or None if nothing is worth the trip."""
        must_see = survey.prices_m == MUST_SEE_M
        if not must_see.any():
            return None
        is_local = must_see & (survey.distances.from_robot_m[survey.regions] <= self.horizon_m)
        clusters = self._coarse_tour(survey, must_see & ~is_local, last_stops)
        wanted = is_local if is_local.any() else clusters.pop(0).members
        seeds = [cluster.seed for cluster in clusters]
        stops = self._fine_tour(survey, _greedy_cover(survey, wanted, last_stops[:1]), exits=seeds[:1])
        return Course([*stops, *seeds], np.flatnonzero(wanted & survey.views[:, stops[0]]), heading_for=stops[0])

    def _coarse_tour(self, survey: Survey, wanted: np.ndarray, last_stops: list[int]) -> list[Cluster]:
        """Return the clusters of a mask of probes, in the order of a short tour. It starts from the last tour's."""
        distances = survey.distances
        clusters = find_clusters(survey, wanted, self.cluster_radius_m)
        if len(clusters) < 2:
            return clusters
        if last_stops:
            clusters.sort(key=lambda cluster: int(distances.from_region_m(cluster.seed)[last_stops].argmin()))
        legs = distances.legs_m([cluster.seed for cluster in clusters])
        return [clusters[index] for index in short_order(*legs, np.zeros(len(clusters)), self.switch_saving_m)]

    def _fine_tour(self, survey: Survey, stops: list[int], exits: list[int]) -> list[int]:
        """Return stops in the order of a short path from the robot. If `exits` holds a region, the path ends there."""
        last_legs_m = survey.distances.from_region_m(exits[0])[stops] if exits else np.zeros(len(stops))
        return [
            stops[index] for index in short_order(*survey.distances.legs_m(stops), last_legs_m, self.switch_saving_m)
        ]


def _greedy_cover(survey: Survey, wanted: np.ndarray, last_stops: list[int]) -> list[int]:
    """Return regions from which a mask of probes is seen. Those of `last_stops` that still see any come first."""
    stops = [stop for stop in last_stops if survey.views[wanted, stop].any()]
    unseen = wanted & ~survey.views[:, stops].any(axis=1)
    while unseen.any():
        stops.append(survey.best_view(unseen))
        unseen &= ~survey.views[:, stops[-1]]
    return stops
