"""The problem that a route has to solve: what there is to see, from where, and how far apart those places are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapper.teams import teammates
from policies.goals import GlobalSituation
from policies.goals.leftovers import Leftovers, find_leftovers
from policies.goals.state import GlobalPolicyState, GrowingLayer
from policies.goals.stopping import StopRule
from policies.goals.tour.distances import Distances
from policies.goals.tour.probes import Probes, find_views, place_probes
from policies.goals.tour.regions import NO_REGION, RegionGraph, Regions
from policies.planning.costmap import Costmap
from policies.planning.layers import PENALTY, SEEN, SQUEEZE

#: The price of missing a probe that must be seen. It is more than any trip.
MUST_SEE_M = 1e4
# A probe is to be seen from within these shares of the range, by how often it has failed to show. Then it is given up.
_RANGE_SHARES = np.array([1.0, 0.25, 0.05])
_MIN_PIECE_CELLS = 4  # a piece of less area is a gap between two rays
_ARRIVAL_STEPS = 1.2


class Survey(NamedTuple):
    """What one robot has yet to see. It has at least one probe, and each probe has a view.

    Attributes:
        probes: The points to be seen.
        regions: The region of each probe's origin.
        views: A mask [probe, region] of the regions from whose centres each would be seen.
        prices_m: The longest detour that each is worth, or `MUST_SEE_M`.
        distances: The distances between the regions.
        home: The region in which the robot began to explore.
    """

    probes: Probes
    regions: np.ndarray
    views: np.ndarray
    prices_m: np.ndarray
    distances: Distances
    home: int

    def best_view(self, wanted: np.ndarray) -> int:
        """Return the region that sees most of a mask of probes, and of several such the nearest to the robot."""
        counts = self.views[wanted].sum(axis=0)
        return int(np.where(counts == counts.max(), self.distances.from_robot_m, np.inf).argmin())


class SurveyState(GlobalPolicyState):
    """What a `Surveyor` keeps from one survey to the next.

    Args:
        num_robots: The size of the batch.
        sharing: How many consecutive rows share one map, and so their failures.

    Attributes:
        graphs: The graph of each robot that has made a survey.
        starts: Where (x, y) it made its first, in metres in the episode frame.
        failures: For each cell of floor, how often a robot has gone to see what is left there.
    """

    def __init__(self, num_robots: int, sharing: int) -> None:
        self.graphs: dict[int, RegionGraph] = {}
        self.starts = np.zeros((num_robots, 2))
        self.failures = GrowingLayer(num_robots, np.uint8, sharing)

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`."""
        self.failures.reset(rows)
        for row in rows.tolist():
            self.graphs.pop(row, None)

    def forget_views(self, row: int) -> None:
        """Have all probes count again, including those that were given up."""
        self.failures.reset(np.array([row]))


@dataclass(frozen=True)
class Surveyor:
    """Makes surveys. What it remembers goes into a `SurveyState`.

    Attributes:
        stop_rule: Says which pieces are scraps, and what detour those are worth.
        forward_m: The robot's step. A region that is about this near offers no new view.
        assign: Whether to leave to a teammate what is nearer to that teammate.
        range_m: The distance within which a probe counts as seen.
        block_m: The side of the blocks that are cut into regions, and so the spacing of the places to look from.
        spacing_m: The spacing of the probes.
        max_depth_m: How far behind a long frontier its probes lie.
        depth_per_length: The same for a short frontier, as a share of its length.
        max_unknown_m: How far a line of sight may run through the unknown.
    """

    stop_rule: StopRule
    forward_m: float
    assign: bool
    range_m: float
    block_m: float
    spacing_m: float
    max_depth_m: float
    depth_per_length: float
    max_unknown_m: float

    def survey(self, situation: GlobalSituation, row: int) -> Survey | None:
        """Return what a robot has yet to see, or None if there is nothing within its reach."""
        costmap = situation.costmap
        layers = costmap.layers[row]
        state = situation.states.get(SurveyState)
        if row not in state.graphs:
            state.graphs[row] = RegionGraph(self.block_m)
            state.starts[row] = situation.poses[row, :2]
        regions = state.graphs[row].update(layers, costmap.cell_m)
        leftovers = find_leftovers(layers, costmap.cell_m)
        if len(regions.centres) == 0 or len(leftovers.cells) == 0:
            return None
        distances = Distances(regions, costmap, row, situation.poses[row])
        failures = state.failures.over(costmap, row).ravel()
        probes = self._open_probes(leftovers, layers, costmap.cell_m, regions, distances, failures)
        if len(probes.cells) == 0:
            return None
        distances_m = distances.from_robot_m[regions.region_at(probes.origins)]
        prices_m = self._prices_m(costmap, row, leftovers, probes, distances_m)
        if self.assign and situation.team_size > 1:
            is_own = _own_share(situation, row, regions, distances, probes, prices_m)
            probes, prices_m = probes.subset(is_own), prices_m[is_own]

        ranges_cells = self.range_m / costmap.cell_m * _RANGE_SHARES[failures[probes.origins]]
        views = find_views(
            layers[SEEN],
            probes.origins,
            probes.cells,
            regions.centres,
            ranges_cells,
            self.max_unknown_m / costmap.cell_m,
        )
        views &= (
            np.isfinite(distances.from_robot_m)
            & (distances.straight_from_robot_m > _ARRIVAL_STEPS * self.forward_m)
            & (layers[PENALTY].ravel()[regions.centres] < SQUEEZE)
        )
        probe_regions = regions.region_at(probes.origins)
        hidden = np.flatnonzero(~views.any(axis=1))
        views[hidden, probe_regions[hidden]] = True
        return Survey(probes, probe_regions, views, prices_m, distances, home=distances.region_near(state.starts[row]))

    def note_visit(self, situation: GlobalSituation, row: int, origins_m: np.ndarray) -> None:
        """Note that a robot has been where it should have seen some probes, so that it does not go there for ever.

        Args:
            situation: What is known about the whole batch.
            row: The robot's batch row.
            origins_m: The probes' origins [probe, (x, y)], in metres in the episode frame.
        """
        costmap = situation.costmap
        failures = situation.states.get(SurveyState).failures.over(costmap, row)
        for origin_m in origins_m:
            y, x = divmod(costmap.index_of(row, origin_m), failures.shape[1])
            around = failures[y - 1 : y + 2, x - 1 : x + 2]  # an origin moves a little if its frontier does
            around[:] = np.maximum(around, min(failures[y, x] + 1, len(_RANGE_SHARES)))

    def _open_probes(
        self,
        leftovers: Leftovers,
        layers: np.ndarray,
        cell_m: float,
        regions: Regions,
        distances: Distances,
        failures: np.ndarray,
    ) -> Probes:
        """Return the probes that are within reach, and have not been given up."""
        depths_m = np.minimum(self.depth_per_length * leftovers.frontiers_m, self.max_depth_m)
        cell_regions = regions.region_at(leftovers.cells)
        is_reachable = (cell_regions != NO_REGION) & np.isfinite(distances.from_robot_m[cell_regions])
        spacing_cells = max(round(self.spacing_m / cell_m), 1)
        probes = place_probes(leftovers, is_reachable, layers, spacing_cells, depths_m / cell_m)
        return probes.subset(
            (failures[probes.origins] < len(_RANGE_SHARES))
            & (leftovers.piece_areas_m2[probes.pieces] >= _MIN_PIECE_CELLS * cell_m**2)
        )

    def _prices_m(
        self, costmap: Costmap, row: int, leftovers: Leftovers, probes: Probes, distances_m: np.ndarray
    ) -> np.ndarray:
        """Return the longest detour that each probe is worth, given how far each is from the robot."""
        piece_distances_m = np.full(len(leftovers.frontiers_m), np.inf)
        np.minimum.at(piece_distances_m, probes.pieces, distances_m)
        is_scrap = self.stop_rule.scraps(costmap, row, leftovers, piece_distances_m)[probes.pieces]
        scrap_prices_m = probes.areas_m2 / self.stop_rule.min_gain_m2_per_m(leftovers)
        return np.where(is_scrap, scrap_prices_m, MUST_SEE_M).astype(np.float32)


def _own_share(
    situation: GlobalSituation, row: int, regions: Regions, distances: Distances, probes: Probes, prices_m: np.ndarray
) -> np.ndarray:
    """Return a mask of the probes that no teammate is nearer to. If none of those must be seen, it selects all."""
    probe_regions = regions.region_at(probes.origins)
    is_own = np.ones(len(probe_regions), bool)
    for mate in teammates(len(situation.poses), situation.team_size)[row]:
        from_mate_m = Distances(regions, situation.costmap, row, situation.poses[mate]).from_robot_m
        is_own &= distances.from_robot_m[probe_regions] <= from_mate_m[probe_regions]
    return is_own if (prices_m[is_own] == MUST_SEE_M).any() else np.ones_like(is_own)
