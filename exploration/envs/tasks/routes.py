"""Drawing the start and the goal of a PointNav episode."""

from __future__ import annotations

import logging
from typing import NamedTuple

import numpy as np

from exploration.envs.datasets.episodes import Episode
from exploration.envs.records import Start
from exploration.sim.layout import Layout
from exploration.sim.motion.geodesic import DistanceField
from exploration.sim.motion.surface_geodesic import SurfaceField
from exploration.sim.scene import CELL_M
from mapper.errors import InputError

logger = logging.getLogger(__name__)

#: The geodesic distance from the start to a goal that is drawn at random lies between these.
MIN_GOAL_DISTANCE_M = 1.0
MAX_GOAL_DISTANCE_M = 10.0
#: It is also at least this many times the straight distance, so that driving straight at the goal does not do.
MIN_DETOUR_RATIO = 1.1
_STARTS_TRIED = 30
#: A goal on another floor is at most this far away, as in Habitat's episodes, or else a little beyond the stairs.
MAX_DISTANCE_BETWEEN_FLOORS_M = 30.0


class Route(NamedTuple):
    """A start with its goal, and the geodesic distance between them."""

    start: Start
    length_m: float


def draw_route(episode: Episode, layout: Layout) -> Route:
    """Draw a start, and a goal that needs a detour or, if the robot can reach several floors, is on another one."""
    if len(layout.floors) > 1:
        return _draw_route_between_floors(episode, layout)
    return _draw_route_on_one_floor(episode, layout)


def _draw_route_between_floors(episode: Episode, layout: Layout) -> Route:
    region = layout.region
    assert region is not None
    rng = episode.rng("start")
    floor = layout.random_floor(rng)
    pose = floor.random_pose(rng)
    height_m = floor.height_at(pose)
    others = [other for other in layout.floors if other.floor_number != floor.floor_number]
    patches = np.concatenate([region.patches[other.floor_number].take(other.standable) for other in others])
    distances_m = SurfaceField(region, np.append(pose[:2], height_m)).metres[patches]
    max_distance_m = max(MAX_DISTANCE_BETWEEN_FLOORS_M, distances_m.min() + MAX_GOAL_DISTANCE_M)
    choice = rng.choice(np.flatnonzero(distances_m <= max_distance_m))
    goal = region.surface.points_of(patches[choice])
    return Route(Start(pose, goal[:2], height_m=height_m, goal_height_m=goal[2]), length_m=distances_m[choice])


def _draw_route_on_one_floor(episode: Episode, layout: Layout) -> Route:
    """Draw a start and a goal that needs a detour. In a scene that has no such pair, the goal is in plain view."""
    rng = episode.rng("start")
    straight_route = None
    for _ in range(_STARTS_TRIED):
        start = layout.random_pose(rng)
        field = DistanceField(layout, start, MAX_GOAL_DISTANCE_M)
        x_m, y_m = _cell_centres_m(field)
        is_in_range = (field.metres >= MIN_GOAL_DISTANCE_M) & (field.metres <= MAX_GOAL_DISTANCE_M)
        if layout.region is not None:
            is_in_range &= _standable_cells(layout, field)
        straight_squared = ((x_m - start[0]) ** 2) + ((y_m - start[1]) ** 2)[:, None]
        needs_detour = is_in_range & (field.metres**2 >= MIN_DETOUR_RATIO**2 * straight_squared)
        if needs_detour.any():
            return _draw_goal(start, field, needs_detour, rng)
        if straight_route is None and is_in_range.any():
            straight_route = _draw_goal(start, field, is_in_range, rng)

    if straight_route is None:
        raise InputError(
            f"{episode.scene.path}: too small for PointNav, whose goals are {MIN_GOAL_DISTANCE_M} m away or more."
        )
    logger.warning("%s: found no goal that needs a detour, so one in plain view is used.", episode.scene.path)
    return straight_route


def _draw_goal(start: np.ndarray, field: DistanceField, allowed: np.ndarray, rng: np.random.Generator) -> Route:
    """Return the route to a random cell out of `allowed`, a mask [y, x] over the start's distance field."""
    x_m, y_m = _cell_centres_m(field)
    row, column = divmod(rng.choice(np.flatnonzero(allowed)), len(x_m))
    return Route(Start(start, np.array([x_m[column], y_m[row]])), length_m=field.metres[row, column])


def _standable_cells(layout: Layout, field: DistanceField) -> np.ndarray:
    """Return the cells of a distance field, bool [y, x], on which episodes may start, and so also end."""
    is_standable = np.zeros(layout.fits.shape, bool)
    is_standable.put(layout.standable, True)
    x0, y0 = field.corner
    height, width = field.metres.shape
    return is_standable[y0 : y0 + height, x0 : x0 + width]


def _cell_centres_m(field: DistanceField) -> tuple[np.ndarray, np.ndarray]:
    """Return the x of each column of a distance field and the y of each row, in the grid frame."""
    first_x, first_y = field.corner
    height, width = field.metres.shape
    return (first_x + 0.5 + np.arange(width)) * CELL_M, (first_y + 0.5 + np.arange(height)) * CELL_M
