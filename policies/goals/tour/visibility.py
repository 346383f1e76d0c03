"""The baseline that scores visibility on the predicted map, after the description of MapEx (Ho et al., 2025).

Rays are cast from the middle of each frontier. A ray adds up the predicted occupancy of the unknown cells that it
crosses, and ends at a threshold. A frontier's information gain is the variance of the prediction in the cells that its
rays reach, and the robot drives to the frontier with the most gain for each metre of the straight line there.

MapEx takes the variance from an ensemble of networks. We have one network, and take that of its Bernoulli distribution.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from mapper.completion.layout import LABELLED_WITHIN_CELLS, LAYOUT_TILE_CELLS
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from policies.goals import GlobalSituation
from policies.goals.tour.following import Course
from policies.goals.tour.survey import MUST_SEE_M, Survey
from policies.goals.viewpoints.rays import Rays, cast_rays
from policies.planning.layers import COVERED, SEEN
from policies.planning.planner import distances_between

_NUM_RAYS = 120
_MAX_OCCUPANCY = 0.8  # a ray ends when it has added up this much
_MAX_VARIANCE = 0.25
_MAX_TILE_CELLS = 5 * LAYOUT_TILE_CELLS
_TILE_MULTIPLE = 32
_SAME_FRONTIER_M = 1.5
_TINY = 1e-6


@dataclass(frozen=True)
class VisibilityPlanner:
    """Chooses one frontier at a time, and keeps it until it has gone.

    Attributes:
        range_m: How far the rays reach.
    """

    range_m: float

    def plan(self, situation: GlobalSituation, row: int, survey: Survey, last_stops: list[int]) -> Course | None:
        """Return a robot's course, given the stops of its last one, or None if nothing is worth the trip."""
        must_see = np.flatnonzero(survey.prices_m == MUST_SEE_M)
        if len(must_see) == 0:
            return None
        points = situation.costmap.centres_of(row, survey.probes.origins)
        if last_stops:
            offsets_m = distances_between(points[must_see], survey.distances.points[last_stops[0]])
            if offsets_m.min() < _SAME_FRONTIER_M:
                return _course_to(survey, must_see[offsets_m.argmin()])

        candidates = _middles(must_see, survey.probes.pieces, points)
        occupancy, variance = _predicted_map(situation, row, points[candidates])
        rays = _rays(self.range_m, situation.costmap.cell_m)
        gains = np.array(
            [information_gain(occupancy, variance, cell, rays) for cell in survey.probes.origins[candidates]]
        )
        distances_m = distances_between(points[candidates], situation.poses[row])
        return _course_to(survey, candidates[((gains + _TINY) / (distances_m + _TINY)).argmax()])


def information_gain(occupancy: np.ndarray, variance: np.ndarray, cell: int, rays: Rays) -> float:
    """Return the variance, integrated over the area in m² that is expected to be in view from a cell.

    Args:
        occupancy: What each cell [y, x] adds to a ray's sum. A known wall has 1, and known floor has 0.
        variance: The uncertainty of each cell [y, x].
        cell: The flat index of the cell to look from.
        rays: The rays to cast.
    """
    height, width = occupancy.shape
    y = (cell // width + rays.dy).clip(0, height - 1)
    x = (cell % width + rays.dx).clip(0, width - 1)
    is_reached = occupancy[y, x].cumsum(axis=1) < _MAX_OCCUPANCY
    return float((variance[y, x] * rays.area_m2)[is_reached].sum())


def _predicted_map(situation: GlobalSituation, row: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the occupancy and the variance [y, x] of a robot's costmap, predicted around points [point, (x, y)]."""
    predictor = situation.layout_predictor
    assert predictor is not None
    assert situation.grids is not None
    costmap = situation.costmap
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    predicted_depth_m = LABELLED_WITHIN_CELLS * predictor.cell_m
    side_cells = 2 * (distances_between(points, centre).max() + predicted_depth_m) / predictor.cell_m
    side_cells = min(_TILE_MULTIPLE * int(side_cells / _TILE_MULTIPLE + 1), _MAX_TILE_CELLS)
    layout = predictor.predict(situation.grids, row, centre, side_cells)
    free, wall = (
        layout.resample(chances, costmap.extents[row], costmap.cell_m, outside=0.5)
        for chances in (layout.free, layout.wall)
    )

    layers = costmap.layers[row]
    floor = layers[SEEN] == FREE
    depths_m = cv2.distanceTransform((~floor).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3) * costmap.cell_m
    is_predicted = (layers[SEEN] == UNKNOWN) & (depths_m <= predicted_depth_m)
    occupancy = np.where(is_predicted, wall * (costmap.cell_m / predictor.cell_m), layers[SEEN] == OCCUPIED)
    # Where the task counts less than the sensor sees, floor that it has yet to count is as good as unknown.
    variance = np.where(is_predicted, free * (1 - free), _MAX_VARIANCE * (floor & (layers[COVERED] == 0)))
    return occupancy, variance


def _middles(probes: np.ndarray, pieces: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return, of some probes, the one that is nearest to the middle of each piece. `points` holds all origins."""
    by_piece = [probes[pieces[probes] == piece] for piece in np.unique(pieces[probes])]
    return np.array([own[distances_between(points[own], points[own].mean(axis=0)).argmin()] for own in by_piece])


def _course_to(survey: Survey, probe: int) -> Course:
    region = int(survey.regions[probe])
    return Course([region], np.array([probe]), heading_for=region)


@cache
def _rays(range_m: float, cell_m: float) -> Rays:
    return cast_rays(_NUM_RAYS, range_m, cell_m, transmittance=np.ones(0))
