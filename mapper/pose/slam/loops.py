"""Closing loops: recognising a place after so much drift that it has to be searched for.

A false closure would fold the map, so a match must pass four guards:

1. It lies within the drift that the pose graph allows.
2. It fixes all three directions, and neither the new submap nor the old one has seen through the other's walls.
3. No other pose within that drift fits nearly as well.
4. A later submap finds a match of its own that reveals the same drift.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mapper.frames import YAW, compose, from_frame, relative
from mapper.pose.slam.alignment import AXIS_SCALES, Alignment, align
from mapper.pose.slam.neighbours import (
    BEND_M,
    DRIFT_SIGMAS,
    MAX_ALIGNED_SIGMA_M,
    MAX_DRIFT_M,
    RECENT_SUBMAPS,
    Neighbour,
    edge_from,
    is_within_drift,
    sample_walls,
)
from mapper.pose.slam.pose_graph import Edge, PoseGraph
from mapper.pose.slam.search import ScoreGrid, SearchWindow
from mapper.pose.slam.submaps import Submap
from mapper.pose.slam.surfels import SURFEL_M, SurfelMap

# A place that is searched consists of a submap, and this many before and after it.
_CONTEXT_SUBMAPS = 2
_MAX_PLACES = 3
_PEAKS_PER_PLACE = 5
_MAX_SEARCH_TURN = 0.8

# A match must put this share and this length of the new submap's walls on old ones.
_MIN_FIT_SHARE = 0.55
_MIN_FITTING_WALL_M = 4.0
# For each point that fits, this many may lie in free space, as people and doors that have moved do.
_MAX_CONFLICT_RATIO = 0.15
# In a match's score, a point in free space cancels this many that fit.
_CONFLICT_PENALTY = 2.0
# A rival with a larger share of the best score makes a match ambiguous.
_MAX_RIVAL_RATIO = 0.8
# Two matches are the same if they put the submap this close, with a turn counted as in `AXIS_SCALES`.
_SAME_POSE_M = 0.3
# A match waits for this many submaps to be confirmed.
_PATIENCE_SUBMAPS = 4


class _Match(NamedTuple):
    """A pose at which the newest submap fits a place. `alignment` is in the neighbour's frame, `pose` in the map's."""

    neighbour: Neighbour
    alignment: Alignment
    pose: np.ndarray
    conflict_share: float

    @property
    def score(self) -> float:
        return self.alignment.fit_share - _CONFLICT_PENALTY * self.conflict_share


class LoopCloser:
    """Searches for each new submap among older ones, and remembers the matches that wait to be confirmed.

    Args:
        graph: The pose graph, which is only read.
        submaps: The submap of each of its nodes. The caller appends to this list.
        scratch: A map that may be overwritten.
    """

    def __init__(self, graph: PoseGraph, submaps: Sequence[Submap], scratch: SurfelMap) -> None:
        self._graph = graph
        self._submaps = submaps
        self._scratch = scratch
        self._unconfirmed: list[Edge] = []

    def close(self, neighbours: Sequence[Neighbour]) -> list[Edge]:
        """Return the two edges of the loop that the newest submap closes, or no edges."""
        matches = [match for place in _places_to_search(neighbours) for match in self._search(place)]
        if not matches:
            return []
        best = max(matches, key=lambda match: match.score)
        rival_scores = [match.score for match in matches if not _is_same_pose(match.pose, best.pose)]
        is_ambiguous = max(rival_scores, default=0) > _MAX_RIVAL_RATIO * best.score
        if is_ambiguous or not self._is_convincing(best):
            return []
        return self._confirm(edge_from(best.alignment, best.neighbour.node, len(self._submaps) - 1))

    def _search(self, place: Neighbour) -> list[_Match]:
        """Return the best few matches of the newest submap with the submaps around `place`."""
        num_old_submaps = len(self._submaps) - RECENT_SUBMAPS
        nodes = range(max(place.node - _CONTEXT_SUBMAPS, 0), min(place.node + _CONTEXT_SUBMAPS + 1, num_old_submaps))
        place_pose = self._graph.poses[place.node]
        self._scratch.clear()
        rays = []
        for node, pose in zip(nodes, relative(place_pose, self._graph.poses[nodes])):
            self._scratch.insert(self._submaps[node].surfels, pose)
            rays.append(from_frame(pose, self._submaps[node].rays))

        window = SearchWindow(
            centre=place.guess,
            reach_m=min(DRIFT_SIGMAS * place.sigma_m + _SAME_POSE_M, MAX_DRIFT_M),
            turn=min(DRIFT_SIGMAS * np.sqrt(place.drift[YAW, YAW]), _MAX_SEARCH_TURN),
        )
        scan = sample_walls(self._submaps[-1])
        grid = ScoreGrid(self._scratch.surfels, np.concatenate(rays), scan, window)
        alignments = [align(self._scratch, scan, peak, slack_m=BEND_M) for peak in grid.best_poses(_PEAKS_PER_PLACE)]
        return [
            _Match(place, alignment, compose(place_pose, alignment.pose), grid.conflict_share(alignment.pose))
            for alignment in alignments
        ]

    def _is_convincing(self, match: _Match) -> bool:
        """Return whether a match passes the first two guards."""
        fit_share = match.alignment.fit_share
        return (
            is_within_drift(match.alignment.pose, match.neighbour, margin_m=_SAME_POSE_M)
            and not match.alignment.unobservable.any()
            and fit_share >= _MIN_FIT_SHARE
            and fit_share * len(self._submaps[-1].surfels) * SURFEL_M >= _MIN_FITTING_WALL_M
            and match.conflict_share <= _MAX_CONFLICT_RATIO * fit_share
            and self._share_seen_through(match) <= _MAX_CONFLICT_RATIO * fit_share
        )

    def _share_seen_through(self, match: _Match) -> float:
        """Return how many old surfels lie in the newest submap's free space, as a share of the number of its own."""
        new, old = self._submaps[-1], self._submaps[match.neighbour.node]
        old_pose = relative(match.alignment.pose, np.zeros(3))
        grid = ScoreGrid(new.surfels, new.rays, old.surfels, SearchWindow(old_pose, reach_m=0.0, turn=0.0))
        return grid.conflict_share(old_pose) * len(old.surfels) / len(new.surfels)

    def _confirm(self, edge: Edge) -> list[Edge]:
        """Return the edge together with a recent one that agrees with it. Without one, keep it and return none."""
        poses = self._graph.poses
        self._unconfirmed = [older for older in self._unconfirmed if edge.second - older.second <= _PATIENCE_SUBMAPS]
        for older in self._unconfirmed:
            older_pose = compose(poses[older.first], older.measured)
            implied_pose = compose(older_pose, relative(poses[older.second], poses[edge.second]))
            if _is_same_pose(implied_pose, compose(poses[edge.first], edge.measured)):
                self._unconfirmed = []
                return [older, edge]
        self._unconfirmed.append(edge)
        return []


def _places_to_search(neighbours: Sequence[Neighbour]) -> list[Neighbour]:
    """Return the nearest neighbours that need a search, one from each of the robot's earlier visits."""
    places: list[Neighbour] = []
    for neighbour in neighbours:
        is_new_place = all(abs(neighbour.node - place.node) > _CONTEXT_SUBMAPS for place in places)
        if neighbour.sigma_m > MAX_ALIGNED_SIGMA_M and is_new_place:
            places.append(neighbour)
    return places[:_MAX_PLACES]


def _is_same_pose(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.linalg.norm(relative(first, second) * AXIS_SCALES) < _SAME_POSE_M)
