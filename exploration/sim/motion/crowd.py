"""People who walk about a floor plan.

Each person walks the shortest way to a random place nearby, stands there for a while, and sets off again. People keep
their distance from robots. One whose way a robot blocks chooses another place, on their own side of it, so that a door
or a corridor never stays shut. People do not get in each other's way.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from exploration.sim.layout import Layout, find_layout
from exploration.sim.motion.fast_marching import fast_march
from exploration.sim.scene import CELL_M, PERSON_RADIUS_M, WALL_CM, Scene
from mapper.errors import InputError
from mapper.grid.occupancy import FREE
from mapper.kernels import kernel

# People come no closer than this to a robot's rim, and start at least this far from it.
_PERSONAL_SPACE_M = 0.15
_START_GAP_M = 0.5
# A walk is at most this long, and at least this share of the longest that is possible.
_MAX_WALK_CELLS = 160
_MIN_WALK_SHARE = 0.5
_MAX_PAUSE_STEPS = 8


@dataclass
class _Person:
    """One person's state.

    Attributes:
        cell: The flat index of the cell at whose centre the person stands.
        rng: The person's own random stream, so that one who is held up does not change the others' walks.
        route: The cells at which the person means to stand after each of the next steps.
    """

    cell: int
    rng: np.random.Generator
    route: deque[int] = field(default_factory=deque)


class Crowd:
    """The people of one episode. Positions are (x, y) in metres, in the grid frame.

    Args:
        layout: The region that the robots can reach. People walk in the largest part of it that they fit into.
        num_people: How many people there are.
        step_m: How far a person walks while a robot takes one action.
        robots: Where the robots start, [robot, (x, y)].
        rng: Decides where the people start, and where they go.

    Attributes:
        layout: The floor on which the people stay.

    Raises:
        InputError: If there is no room for a person.
    """

    def __init__(
        self, layout: Layout, num_people: int, step_m: float, robots: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.layout = layout
        self._step_cells = step_m / CELL_M
        touching_m = PERSON_RADIUS_M + layout.radius_m
        self._keep_away_m = touching_m + _PERSONAL_SPACE_M
        robots_floor_cm = np.where(layout.map.cells == FREE, np.uint8(0), np.uint8(WALL_CM))
        self._walkable = find_layout(Scene(robots_floor_cm, layout.scene.things), PERSON_RADIUS_M)

        cells = self._walkable.standable
        gaps_m = _distances_m(self._walkable.centres_of(cells), robots).min(axis=1) - touching_m
        start_cells = cells[gaps_m >= _START_GAP_M]
        if not len(start_cells):
            raise InputError("there is no room for a person beside the robot. Set ENV.PEOPLE 0.")
        self._people = [_Person(int(stream.choice(start_cells)), stream) for stream in rng.spawn(num_people)]

    @property
    def positions(self) -> np.ndarray:
        """Where the people stand, [person, (x, y)]."""
        return self._walkable.centres_of(np.array([person.cell for person in self._people]))

    def walk(self, robots: np.ndarray) -> None:
        """Let everybody take one step, given where the robots stand, [robot, (x, y)]."""
        for person, distances_m in zip(self._people, _distances_m(self.positions, robots)):
            # A robot may have driven closer than people like. They then stay at least as far from it as they are.
            min_distances_m = np.minimum(distances_m, self._keep_away_m)
            if not person.route:
                person.route = self._plan_route(person, robots, min_distances_m)
            next_cell = person.route.popleft()
            next_distances_m = _distances_m(self._walkable.centres_of(np.array([next_cell])), robots)
            if (next_distances_m >= min_distances_m).all():
                person.cell = next_cell
            else:
                person.route.clear()

    def _plan_route(self, person: _Person, robots: np.ndarray, min_distances_m: np.ndarray) -> deque[int]:
        """Return a walk to a random place that keeps these distances [robot] from the robots, and a pause there."""
        fits = self._walkable.fits
        y, x = divmod(person.cell, fits.shape[1])
        x0, y0 = max(x - _MAX_WALK_CELLS, 0), max(y - _MAX_WALK_CELLS, 0)
        is_open = fits[y0 : y + _MAX_WALK_CELLS + 1, x0 : x + _MAX_WALK_CELLS + 1].copy()
        is_open[[0, -1]] = False
        is_open[:, [0, -1]] = False
        height, width = is_open.shape
        xs_m = (x0 + np.arange(width) + 0.5) * CELL_M
        ys_m = (y0 + np.arange(height)[:, None] + 0.5) * CELL_M
        for (robot_x, robot_y), min_distance_m in zip(robots, min_distances_m):
            is_open &= (xs_m - robot_x) ** 2 + (ys_m - robot_y) ** 2 >= min_distance_m**2

        start = (y - y0) * width + x - x0
        distances, _ = fast_march(is_open, np.array([start]), np.zeros(1), float(_MAX_WALK_CELLS), 0)
        reached = np.flatnonzero(np.isfinite(distances))
        lengths = distances.flat[reached]
        destination = person.rng.choice(reached[lengths >= _MIN_WALK_SHARE * lengths.max()])
        path = _descend(distances, destination)[::-1]

        path_lengths = distances.flat[path]
        walked = np.arange(self._step_cells, path_lengths[-1] + self._step_cells, self._step_cells)
        stops = path[path_lengths.searchsorted(walked, side="right") - 1]
        pause = np.full(person.rng.integers(1, _MAX_PAUSE_STEPS, endpoint=True), destination)
        route_ys, route_xs = np.divmod(np.append(stops, pause), width)
        return deque(((y0 + route_ys) * fits.shape[1] + x0 + route_xs).tolist())


def _distances_m(points: np.ndarray, robots: np.ndarray) -> np.ndarray:
    """Return the distance [point, robot] from each of some points to each robot's centre."""
    offsets = points[:, None] - robots
    return np.hypot(offsets[..., 0], offsets[..., 1])


@kernel
def _descend(distances: np.ndarray, cell: int) -> np.ndarray:
    """Return the flat indices of the steepest way down a distance field [y, x], from a cell to the seed."""
    width = distances.shape[1]
    flat_distances = distances.ravel()
    path = [cell]
    while flat_distances[path[-1]] > 0:
        here = path[-1]
        next_cell = here
        steepest = 0.0
        for step_y in range(-1, 2):
            for step_x in range(-1, 2):
                neighbour = here + step_y * width + step_x
                slope = (flat_distances[here] - flat_distances[neighbour]) / max(np.hypot(step_x, step_y), 1.0)
                if slope > steepest:
                    next_cell = neighbour
                    steepest = slope
        assert next_cell != here, "Only the seed has no neighbour that is nearer."
        path.append(next_cell)
    return np.array(path)
