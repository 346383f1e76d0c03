"""The interface through which global policies get a tour over all that is left to explore."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from policies.goals import GlobalSituation
from policies.goals.state import GlobalPolicyState
from policies.goals.tour.clusters import Clusters, find_clusters
from policies.goals.tour.ordering import improve_tour, nearest_neighbour_tour, tour_cost
from policies.goals.tour.regions import RegionGraph, Regions
from policies.planning.planner import distances_between

_SWITCH_SAVING = 0.03  # a new order must save this share of the last one's cost, or the robot would waver between them


class Tour(NamedTuple):
    """An open tour from a robot over the clusters of what is left. It is valid until the costmap's next update.

    Attributes:
        regions: The graph on which it was planned.
        clusters: The clusters, in the order of their visits. There are none if nothing is left within reach.
        from_robot_m: The geodesic distance of each region from the robot.
        urgencies: Each cluster's urgency, as `ordering` defines it.
    """

    regions: Regions
    clusters: Clusters
    from_robot_m: np.ndarray
    urgencies: np.ndarray

    def costs_after_m(self) -> np.ndarray:
        """Return, for each cluster, the cost of the rest of a tour that visits it first.

        That tour takes the clusters which it has skipped forwards or backwards, whichever is cheaper, and then goes on.
        """
        legs_m = _legs_m(self.clusters)
        stops = np.arange(len(legs_m))
        costs_m = np.empty(len(stops))
        for first in stops:
            orders = [np.concatenate([[first], stops[:first][::way], stops[first + 1 :]]) for way in (1, -1)]
            costs_m[first] = min(tour_cost(order, legs_m[first], legs_m, self.urgencies) for order in orders)
        return costs_m

    def costs_to_go_m(self) -> np.ndarray:
        """Return the cost of a tour that starts from each region. It is infinite where there is no way to a cluster."""
        return (self.clusters.distances_m + self.costs_after_m()[:, None]).min(axis=0, initial=np.inf)


class TourState(GlobalPolicyState):
    """What a `TourPlanner` keeps from one tour to the next.

    Args:
        num_robots: The size of the batch.
        sharing: Unused, since teammates may give up on different cells and so have a graph each.

    Attributes:
        graphs: The graph of each robot that has planned a tour.
        stops: The stops [stop, (x, y)] of its last tour, in metres in the episode frame.
    """

    def __init__(self, num_robots: int, sharing: int) -> None:
        self.graphs: dict[int, RegionGraph] = {}
        self.stops: dict[int, np.ndarray] = {}

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`."""
        for row in rows.tolist():
            self.graphs.pop(row, None)
            self.stops.pop(row, None)


@dataclass(frozen=True)
class TourPlanner:
    """Plans tours. What it remembers goes into a `TourState`.

    Attributes:
        block_m: The side of the blocks that are cut into regions.
        cluster_radius_m: The geodesic radius of a cluster near the robot.
        frontier_depth_m: The area that is expected behind each metre of frontier.
        min_area_m2: A cluster with less is left out of the tour.
        urgency: 0 asks for the shortest tour, and 1 for the one that covers area soonest. Values between blend them.
        max_clusters: The most clusters that are looked for. The places where most is left come first.
    """

    block_m: float = 1.2
    cluster_radius_m: float = 3.0
    frontier_depth_m: float = 1.0
    min_area_m2: float = 0.5
    urgency: float = 0.0
    max_clusters: int = 24

    def plan(self, situation: GlobalSituation, row: int, given_up: np.ndarray | None = None) -> Tour:
        """Return one robot's tour.

        Args:
            situation: What is known about the whole batch.
            row: The robot's batch row.
            given_up: A mask [y, x] of the costmap's cells that do not count as left. By default there are none.
        """
        costmap = situation.costmap
        layers = costmap.layers[row]
        state = situation.states.get(TourState)
        if row not in state.graphs:
            state.graphs[row] = RegionGraph(self.block_m)
        if given_up is None:
            given_up = np.zeros(layers.shape[1:], bool)
        regions = state.graphs[row].update(layers, costmap.cell_m, given_up)

        from_robot_m = np.zeros(0, np.float32)
        if len(regions.centres):
            from_robot_m = regions.distances_from(regions.nearest_region(costmap.index_of(row, situation.poses[row])))
        left_m2 = regions.uncovered_m2 + self.frontier_depth_m * regions.frontier_m
        clusters = find_clusters(regions, left_m2, from_robot_m, self.cluster_radius_m, self.max_clusters)
        clusters = clusters.subset(np.flatnonzero(clusters.areas_m2 >= self.min_area_m2))

        urgencies = self.urgency * clusters.areas_m2 / clusters.areas_m2.sum()
        stops = costmap.centres_of(row, regions.targets[clusters.seeds])
        first_legs_m = from_robot_m[clusters.seeds].astype(float)
        order = _best_order(first_legs_m, _legs_m(clusters), urgencies, _order_like(state.stops.get(row), stops))
        state.stops[row] = stops[order]
        return Tour(regions, clusters.subset(order), from_robot_m, urgencies[order])


def _legs_m(clusters: Clusters) -> np.ndarray:
    """Return the distances [cluster, cluster] between the seeds."""
    return np.ascontiguousarray(clusters.distances_m[:, clusters.seeds], float)


def _order_like(last_stops: np.ndarray | None, stops: np.ndarray) -> np.ndarray | None:
    """Return the order in which the last tour came nearest to each of `stops`, or None without such a tour."""
    if last_stops is None or len(last_stops) == 0:
        return None
    return np.argsort(distances_between(stops[:, None], last_stops).argmin(axis=1), kind="stable")


def _best_order(
    first_legs_m: np.ndarray, legs_m: np.ndarray, urgencies: np.ndarray, last_order: np.ndarray | None
) -> np.ndarray:
    """Improve the last order and a fresh one, and return the last unless the fresh one is clearly better."""
    order = nearest_neighbour_tour(first_legs_m, legs_m)
    cost_m = improve_tour(order, first_legs_m, legs_m, urgencies)
    if last_order is None:
        return order
    last_cost_m = improve_tour(last_order, first_legs_m, legs_m, urgencies)
    return order if cost_m < (1 - _SWITCH_SAVING) * last_cost_m else last_order
