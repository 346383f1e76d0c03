"""Coverage: which cells the robots have seen. It is decided by casting rays in the true scene, not from any map."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M, WALL_CM
from exploration.sim.sensors.rays import skippable_depths
from mapper.grid.occupancy import FREE
from mapper.kernels import Ragged, inline_kernel, kernel, parallel_for
from mapper.teams import team_sums

# The first index of `Coverage.counts`.
OWN_SEEN = 0  # cells of any kind that the robot has seen
OWN_EXPLORED = 1  # the explorable ones among those
FIRST_SEEN = 2  # cells of any kind that it saw before any teammate
FIRST_EXPLORED = 3  # the explorable ones among those
_NUM_COUNTS = 4

# The bits of a cell's flags. _SEEN is the highest, so that a comparison can test it.
_BLOCKS_SIGHT = 1
_EXPLORABLE = 2
_SEEN = 4

#: The density of rays at the far edge of the view. It is above 1, so that no cell falls between two rays.
_RAYS_PER_CELL = 1.25
#: A wider view is cut into four, because rays that are evenly spaced in slope cannot span half a circle.
_MAX_SINGLE_FOV_DEG = 170
#: Stands in for 0 in a divisor.
_TINY = 1e-12


@dataclass(frozen=True)
class View:
    """The region that counts as seen from a pose.

    A cell is seen when its centre is in this region and a ray reaches it.

    Attributes:
        fov_deg: The horizontal field of view. One of more than 170° is a quarter of that in each of four directions.
        ahead_m: How far the region reaches along the heading.
        side_m: How far it reaches to each side.
        eye_height_m: Obstacles that are at least this tall stop a ray.
        is_round: Whether the region also ends at a distance of `ahead_m` from the robot, as a lidar's does.
    """

    fov_deg: float = 90.0
    ahead_m: float = 3.25
    side_m: float = 1.625
    eye_height_m: float = 1.25
    is_round: bool = False


class Coverage:
    """The cells of the scene's grid that each robot of a batch, and each team, has seen in its episode.

    In a building of several floors, a robot sees the cells of the floor that it is on, and the counts are sums.

    Args:
        rows: The number of robots.
        view: What counts as seen.
        team_size: The number of consecutive rows that share an episode.

    Attributes:
        counts: [4, batch] numbers of cells, indexed by `OWN_SEEN`, `OWN_EXPLORED`, `FIRST_SEEN` and `FIRST_EXPLORED`.
    """

    def __init__(self, rows: int, view: View, team_size: int = 1) -> None:
        self._view = view
        self._team_size = team_size
        self._flags = Ragged(rows, np.zeros((0, 0), np.uint8))
        self._team_flags = Ragged(rows, np.zeros((0, 0), np.uint8))
        self._flags_by_floor: dict[int, list[np.ndarray]] = {}
        self._team_flags_by_floor: dict[int, list[np.ndarray]] = {}  # by the first row of each team
        self._floor_numbers = [0] * rows
        self.counts = np.zeros((_NUM_COUNTS, rows), np.int64)
        self._last_places = np.full((rows, 2), np.nan)

        num_directions = 4 if view.fov_deg > _MAX_SINGLE_FOV_DEG else 1
        # A full circle begins straight ahead. Any other view is centred on the heading.
        first_direction = 0 if view.fov_deg == 360 else -(num_directions - 1) / 2
        directions = first_direction + np.arange(num_directions)
        #: [direction, 3] turns that are added to a pose to face each direction.
        self._turns = directions[:, None] * [0, 0, math.radians(view.fov_deg / num_directions)]
        self._max_ahead_cells = view.ahead_m / CELL_M
        self._max_side_cells = view.side_m / CELL_M
        self._max_range_cells = self._max_ahead_cells if view.is_round else math.inf

        # A ray's slope is how far it goes to the left for each cell ahead. Its depth is measured along the heading.
        max_slope = math.tan(math.radians(view.fov_deg / num_directions) / 2)
        num_gaps = math.ceil(_RAYS_PER_CELL * 2 * max_slope * view.ahead_m / CELL_M)
        self._slopes = np.linspace(-max_slope, max_slope, num_gaps + 1)
        # Each ray ends one cell past the far edge or the side of the view, whichever it meets first.
        depths_at_side = (self._max_side_cells + 1) / np.maximum(np.abs(self._slopes), _TINY)
        depths_at_range = (self._max_range_cells + 1) / np.hypot(1, self._slopes)
        self._end_depths = np.minimum(depths_at_side, depths_at_range).clip(max=self._max_ahead_cells + 1)

    def begin(self, row: int, layout: Layout) -> None:
        """Start a row's episode on a floor of this scene, with nothing seen on any floor."""
        self._flags_by_floor[row] = [self._blank_flags(floor) for floor in layout.floors]
        self.counts[:, row] = 0
        if row % self._team_size == 0:
            # A robot that is alone is its own team, and needs no second grid.
            is_alone = self._team_size == 1
            self._team_flags_by_floor[row] = [
                flags if is_alone else flags.copy() for flags in self._flags_by_floor[row]
            ]
        self._enter(row, layout.floor_number)

    def follow_floors(self, layouts: Mapping[int, Layout], rows: np.ndarray) -> None:
        """Let each of these rows look at the floor of its layout from here on."""
        for row in rows.tolist():
            if layouts[row].floor_number != self._floor_numbers[row]:
                self._enter(row, layouts[row].floor_number)

    def look(self, poses: np.ndarray, rows: np.ndarray) -> None:
        """Mark and count what these rows see, given the true poses [batch, 3] in the grid frame."""
        if self._view.is_round and self._view.fov_deg == 360:  # A turn on the spot shows nothing new.
            has_moved = (poses[:, :2] != self._last_places).any(axis=1)
            self._last_places[rows] = poses[rows, :2]
            rows = rows[team_sums(has_moved, self._team_size)[rows] > 0]
        for turned_poses in poses + self._turns[:, None]:
            # A ray has nothing to mark for as long as it crosses floor that was seen before, so it skips that part.
            start_depths = skippable_depths(
                self._flags, _EXPLORABLE | _SEEN, turned_poses, rows, self._slopes, self._end_depths
            )
            parallel_for(
                _mark_seen_cells,
                rows,
                self._flags.packed,
                self._team_flags.packed,
                self._team_size > 1,
                turned_poses,
                self._slopes,
                start_depths,
                self._end_depths,
                (self._max_ahead_cells, self._max_side_cells, self._max_range_cells),
                self.counts,
                together=self._team_size,
            )

    def seen(self, row: int, part: tuple[slice, ...] = ()) -> np.ndarray:
        """Return a mask [y, x] of what the row's team has seen on its floor, over the grid or some slices of it."""
        return (self._team_flags[row][part] & _SEEN) > 0

    def _blank_flags(self, layout: Layout) -> np.ndarray:
        blocks_sight = layout.scene.opaque_height_cm >= min(round(100 * self._view.eye_height_m), WALL_CM)
        is_explorable = layout.map.cells == FREE
        return blocks_sight * np.uint8(_BLOCKS_SIGHT) | is_explorable * np.uint8(_EXPLORABLE)

    def _enter(self, row: int, floor_number: int) -> None:
        self._floor_numbers[row] = floor_number
        self._flags[row] = self._flags_by_floor[row][floor_number]
        self._team_flags[row] = self._team_flags_by_floor[row - row % self._team_size][floor_number]
        self._last_places[row] = np.nan


@inline_kernel
def _start_traversal(origin: float, direction: float, depth: float) -> tuple[int, int, float, float]:
    """Set up one axis of a ray's walk through the grid (the traversal of Amanatides and Woo), from a depth on.

    Returns:
        The cell's index on this axis, the step to the next index, the depth at which the ray crosses into that next
        cell, and the depth between two such crossings.
    """
    position = origin + depth * direction
    index = int(position)
    depth_per_cell = 1 / max(abs(direction), _TINY)
    if direction > 0:
        return index, 1, depth + (index + 1 - position) * depth_per_cell, depth_per_cell
    return index, -1, depth + (position - index) * depth_per_cell, depth_per_cell


@kernel
def _mark_seen_cells(
    rows: np.ndarray,
    flags_by_row: Sequence[np.ndarray],
    team_flags_by_row: Sequence[np.ndarray],
    has_teammates: bool,
    poses: np.ndarray,
    slopes: np.ndarray,
    start_depths: np.ndarray,
    end_depths: np.ndarray,
    view_cells: tuple[float, float, float],
    counts: np.ndarray,
) -> None:
    """Walk each robot's rays cell by cell, set the _SEEN flag of the cells in view, and count those that are new.

    The arguments are separate because this is called at every step, and numba is slow to take a named tuple.

    Args:
        rows: The indices of the robots that look.
        flags_by_row: Each robot's flags [y, x].
        team_flags_by_row: Its team's flags [y, x].
        has_teammates: Whether those two are different grids.
        poses: [batch, 3] poses in the grid frame, in metres and radians.
        slopes: [ray] leftward slopes, in rising order.
        start_depths: [batch, ray] depths in cells at which the walks start.
        end_depths: [ray] depths in cells at which they end.
        view_cells: How far the view reaches ahead, to the side and in any direction, in cells.
        counts: `Coverage.counts`, which is added to.
    """
    max_ahead, max_side, max_range = view_cells
    max_slope = slopes[-1]
    for row in rows:
        width = flags_by_row[row].shape[1]
        flags = flags_by_row[row].ravel()
        team_flags = team_flags_by_row[row].ravel()
        x, y = poses[row, 0] / CELL_M, poses[row, 1] / CELL_M
        cos, sin = np.cos(poses[row, 2]), np.sin(poses[row, 2])
        seen = 0
        explored = 0
        seen_by_teammate = 0
        explored_by_teammate = 0

        for ray, slope in enumerate(slopes):
            start_depth = start_depths[row, ray]
            end_depth = end_depths[ray]
            cell_x, step_x, crossing_x, depth_per_x = _start_traversal(x, cos - sin * slope, start_depth)
            cell_y, step_y, crossing_y, depth_per_y = _start_traversal(y, sin + cos * slope, start_depth)
            while min(crossing_x, crossing_y) < end_depth:
                if crossing_x < crossing_y:
                    cell_x += step_x
                    crossing_x += depth_per_x
                else:
                    cell_y += step_y
                    crossing_y += depth_per_y
                cell = np.uint64(cell_y * width + cell_x)  # An unsigned index saves the test for a negative one.
                flag = flags[cell]

                # Whether a cell is new is hard for the processor to predict, so this part has no branches.
                to_x, to_y = cell_x + 0.5 - x, cell_y + 0.5 - y
                ahead = cos * to_x + sin * to_y
                side = abs(cos * to_y - sin * to_x)
                is_in_view = (ahead <= max_ahead) & (side <= max_side) & (side <= ahead * max_slope)
                is_in_view &= to_x**2 + to_y**2 <= max_range**2
                is_new = (flag < _SEEN) & is_in_view
                is_explorable = (flag & _EXPLORABLE) > 0
                flags[cell] = flag + _SEEN * int(is_new)
                seen += int(is_new)
                explored += int(is_new & is_explorable)

                if has_teammates and is_new:
                    was_seen = team_flags[cell] >= _SEEN
                    team_flags[cell] = flag + _SEEN
                    seen_by_teammate += int(was_seen)
                    explored_by_teammate += int(was_seen & is_explorable)
                if flag & _BLOCKS_SIGHT:
                    break

        counts[OWN_SEEN, row] += seen
        counts[OWN_EXPLORED, row] += explored
        counts[FIRST_SEEN, row] += seen - seen_by_teammate
        counts[FIRST_EXPLORED, row] += explored - explored_by_teammate
