"""Confusion matrices of an agent's map: the scene's cells, counted by mapped class and by true kind.

The agent's map may have another resolution and orientation than the scene's grid, so each cell of the scene takes the
class of the map cell that holds its centre. Everything outside the scene counts as solid.

A matrix has the shape [3, 4]. Its rows are the mapped classes UNKNOWN, FREE and OCCUPIED, where a predicted cell counts
like an observed one. Its columns are the true kinds; see `true_kinds`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from exploration.agents.floors.agent import MultiFloorState
from exploration.agents.floors.storeys import Storey
from exploration.envs.records import Truth
from exploration.metrics.floors import layout_at
from exploration.rollout.loop import StepContext
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from mapper.frames import X0, Y0, X, Y
from mapper.grid.grids import BUMPED, OBSERVED, VISITED, Grids, padded_to_extent, prefetch_piece, rows_that_differ
from mapper.grid.occupancy import FREE, OCCUPIED, PREDICTED_FREE, PREDICTED_OCCUPIED, UNKNOWN, OccupancyMap
from mapper.grid.pieces import PIECE_CELLS, PREFETCH_PIECES_AHEAD, changes_in_piece, marked_pieces, take_lowest_bit
from mapper.kernels import Ragged, as_signed, inner_kernel, kernel, parallel_for
from mapper.teams import team_of

#: The true kind of an obstacle cell that is not part of the true layout, such as the inside of a thick wall.
SOLID = 3
NUM_TRUE_KINDS = 4
_MATRIX_SHAPE = (3, NUM_TRUE_KINDS)

#: The columns of a list of changed cells: a cell of the scene's grid, and its new class on the agent's map.
CHANGE_X, CHANGE_Y, CHANGE_CLASS = range(3)
CHANGE_COLUMNS = 3
_MAX_CHANGE_COORDINATE = 2**15 - 1  # Changes are stored as int16.

# Centres are moved by this many cells, so that rounding does not decide which side of a border they are on.
_BORDER_EPSILON = 1e-6


def true_kinds(layout: Layout) -> np.ndarray:
    """Return what each cell of the scene's grid really is, as uint8 [y, x].

    Cells of the true layout are FREE or OCCUPIED. Beyond it, floor is UNKNOWN and everything else is SOLID.
    """
    is_solid = (layout.map.cells == UNKNOWN) & (layout.scene.height_cm > 0)
    return layout.map.cells + is_solid.view(np.uint8) * np.uint8(SOLID)  # A sum is far faster than a masked assignment.


def no_changes() -> np.ndarray:
    """Return an empty list of changed cells."""
    return np.zeros((0, CHANGE_COLUMNS), np.int16)


def confusion_matrix(occupancy_map: OccupancyMap, layout: Layout) -> np.ndarray:
    """Return the counts [mapped class, true kind] of a whole map, which must be in the frame of the scene's grid."""
    matrix = _matrix_of_blank_map(layout)
    _count_map(occupancy_map.cells, true_kinds(layout), occupancy_map.origin, occupancy_map.cell_m, matrix)
    return matrix


def correct_area_m2(matrices: np.ndarray) -> np.ndarray:
    """Return the area of the true layout that is mapped correctly, given matrices [..., mapped class, true kind]."""
    return (matrices[..., FREE, FREE] + matrices[..., OCCUPIED, OCCUPIED]) * CELL_M**2


def _matrix_of_blank_map(layout: Layout) -> np.ndarray:
    """Return the confusion matrix of a map on which every cell is unknown."""
    matrix = np.zeros(_MATRIX_SHAPE, np.int64)
    matrix[UNKNOWN, FREE] = layout.explorable_cells
    matrix[UNKNOWN, OCCUPIED] = np.count_nonzero(layout.map.cells == OCCUPIED)
    return matrix


class _MapBatch(NamedTuple):
    """Where a batch of maps lies, and how its layers are read. Windows are (x0, y0, x1, y1), in map cells."""

    extents: np.ndarray  # [row, 4]: the window that each grid holds
    windows: np.ndarray  # [row, 4]: the window that the last step may have changed
    changed_pieces: np.ndarray  # the piece masks that say where in those windows
    origins: np.ndarray  # [row, (x, y, yaw)]: the pose of each map's frame in the scene's grid
    cell_m: float
    level: int  # a layer's value counts as true from this level on
    prediction_layer: int


class _TrackerOutput(NamedTuple):
    """The arrays that the tracker's kernel writes to."""

    matrices: np.ndarray  # [row, mapped class, true kind]
    changes: np.ndarray  # [row, change, CHANGE_COLUMNS]
    change_counts: np.ndarray  # [row]


class _MapPlacement(NamedTuple):
    """Where a map lies in the scene's grid. Lengths are in the scene's cells."""

    corner_x: float
    corner_y: float
    cell_side: float
    cos_yaw: float
    sin_yaw: float


class MapTracker:
    """Keeps the confusion matrix of each robot's map up to date, looking only at the cells that a step changed.

    Args:
        rows: the number of robots in the batch.

    Attributes:
        confusion_matrices: the counts [row, mapped class, true kind], summed over the floors of a building. A team's
            matrix is the sum over its rows.
        layouts: the true floor with which each row's present map is compared.
    """

    def __init__(self, rows: int) -> None:
        self.confusion_matrices = np.zeros((rows, *_MATRIX_SHAPE), np.int64)
        self.layouts: dict[int, Layout] = {}
        self._storeys: dict[int, Storey] = {}
        # The counts [floor, mapped class, true kind] of each row's other floors. Those of its present floor are zero.
        self._other_floors: dict[int, np.ndarray] = {}
        self._true_kinds = Ragged(rows, np.zeros((0, 0), np.uint8))
        # The class that each cell of a map had when it was last counted, and the window of the map that this covers.
        self._counted_classes = Ragged(rows, np.zeros((0, 0), np.uint8))
        self._extents = np.zeros((rows, 4), np.int64)
        self._changes = np.zeros((rows, 0, CHANGE_COLUMNS), np.int16)
        self._change_counts = np.zeros(rows, np.int64)

    def begin(self, truth: Truth, rows: np.ndarray) -> None:
        """Start new episodes in `rows`, with blank maps."""
        for row in rows:
            layout = truth.layouts[row]
            self._storeys.pop(row, None)
            self._other_floors[row] = np.array([_matrix_of_blank_map(floor) for floor in layout.floors])
            self._begin_floor(row, layout)
            if row % truth.team_size:  # A team's rows are summed, so only its first row starts with the scene's cells.
                self.confusion_matrices[row] = 0

    def follow(self, context: StepContext) -> None:
        """Count what the robots' latest observations have changed on their maps. Call this after every step."""
        assert context.state.maps is not None
        assert context.perceived is not None
        grids = context.state.maps.merged
        windows = context.perceived.windows
        if isinstance(context.state, MultiFloorState):
            self._follow_floors(context, context.state)
        self._grow_with(grids, context)
        self._make_room_for_changes(windows[context.rows], grids.cell_m)
        maps = _MapBatch(
            extents=grids.extents,
            windows=windows,
            changed_pieces=context.perceived.changed_pieces,
            origins=context.truth.starts,
            cell_m=grids.cell_m,
            level=grids.level,
            prediction_layer=grids.prediction_layer,
        )
        output = _TrackerOutput(
            matrices=self.confusion_matrices, changes=self._changes, change_counts=self._change_counts
        )
        # The lists stay outside the named tuples, since numba is slow to find the type of a tuple that holds one.
        parallel_for(
            _count_changes,
            context.rows,
            grids.layers.packed,
            self._counted_classes.packed,
            self._true_kinds.packed,
            maps,
            output,
            together=grids.sharing,
        )

    def changes(self, row: int) -> np.ndarray:
        """Return the scene's cells whose class changed in the last `follow`, as int16 [cell, (x, y, class)]."""
        return self._changes[row, : self._change_counts[row]].copy()

    def _begin_floor(self, row: int, layout: Layout) -> None:
        """Count a row's map against a floor from here on, starting from a blank map."""
        self.layouts[row] = layout
        self._true_kinds[row] = true_kinds(layout)
        self._counted_classes[row] = np.zeros((0, 0), np.uint8)
        self._extents[row] = 0
        self._other_floors[row][layout.floor_number] = 0
        self.confusion_matrices[row] = self._other_floors[row].sum(axis=0) + _matrix_of_blank_map(layout)

    def _follow_floors(self, context: StepContext, state: MultiFloorState) -> None:
        """Change floors with the robots whose agents have changed maps. Those report their whole map as changed."""
        for row in context.rows.tolist():
            storey = state.journeys[row].storeys.current
            if storey is not self._storeys.setdefault(row, storey):
                self._storeys[row] = storey
                other_floors = self._other_floors[row]
                other_floors[self.layouts[row].floor_number] = self.confusion_matrices[row] - other_floors.sum(axis=0)
                self._begin_floor(row, layout_at(context.truth, row, storey.elevation_m))

    def _grow_with(self, grids: Grids, context: StepContext) -> None:
        """Enlarge the counted classes of the maps that have grown since the last step."""
        for row in context.truth.leaders(rows_that_differ(self._extents, grids.extents, context.rows)):
            team = team_of(row, grids.sharing)
            enlarged = padded_to_extent(self._counted_classes[row], self._extents[row], grids.extents[row])
            self._counted_classes.share(team, enlarged)
            self._extents[team] = grids.extents[row]

    def _make_room_for_changes(self, windows: np.ndarray, cell_m: float) -> None:
        """Let the lists of changes hold every cell of the scene under the largest of these windows."""
        longest_side_cells = (windows[:, 2:] - windows[:, :2]).max()
        max_changes = int((longest_side_cells * cell_m / CELL_M + 2) ** 2)  # with a cell to spare at each edge
        if max_changes > self._changes.shape[1]:
            self._changes = np.empty((len(self._changes), max_changes, CHANGE_COLUMNS), np.int16)


@kernel
def _count_map(classes: np.ndarray, kinds: np.ndarray, origin: np.ndarray, cell_m: float, matrix: np.ndarray) -> None:
    """Update the confusion matrix of a blank map with every known cell of `classes` [y, x]."""
    placement = _place_map(origin, cell_m)
    unlisted = np.zeros((0, CHANGE_COLUMNS), np.int16)
    for y in range(classes.shape[0]):
        for x in range(classes.shape[1]):
            if classes[y, x] != UNKNOWN:
                _recount_cell(x, y, UNKNOWN, classes[y, x], placement, kinds, matrix, unlisted, 0)


@kernel
def _count_changes(
    rows: np.ndarray,
    all_layers: Sequence[np.ndarray],
    all_counted_classes: Sequence[np.ndarray],
    all_kinds: Sequence[np.ndarray],
    maps: _MapBatch,
    output: _TrackerOutput,
) -> None:
    """Classify the pieces of each row's map that may have changed, and recount the cells that have.

    A piece is classified with vector instructions. Indices are unsigned, because numba's check for negative indices
    would prevent that.
    """
    extents, windows, changed_pieces, origins, cell_m, level, prediction_layer = maps
    matrices, all_changes, change_counts = output
    threshold = np.uint8(level)
    piece_cells = np.uint64(PIECE_CELLS)
    piece_classes = np.empty(PIECE_CELLS, np.uint8)
    for row in rows:
        layers = all_layers[row]
        counted_classes = all_counted_classes[row]
        kinds = all_kinds[row]
        matrix = matrices[row]
        changes = all_changes[row]
        placement = _place_map(origins[row], cell_m)
        pieces = marked_pieces(changed_pieces[row], windows[row], extents[row])
        num_changes = as_signed(0)
        for piece in range(len(pieces)):
            ahead = min(piece + PREFETCH_PIECES_AHEAD, len(pieces) - 1)
            prefetch_piece(layers, prediction_layer, counted_classes, pieces[ahead, X], pieces[ahead, Y])
            first_u, v = pieces[piece, X], pieces[piece, Y]

            # This is the rule of `Grids.snapshot`. Each line overrules the one before, and compiles to no branch.
            has_changed = False
            for offset in range(piece_cells):
                u = first_u + offset
                predicted = np.uint8(
                    PREDICTED_OCCUPIED if layers[prediction_layer, v, u] >= threshold else PREDICTED_FREE
                )
                observed = np.uint8(OCCUPIED if layers[OBSERVED, v, u] >= threshold else FREE)
                cell_class = predicted if layers[prediction_layer + 1, v, u] >= threshold else np.uint8(UNKNOWN)
                cell_class = observed if layers[OBSERVED + 1, v, u] >= threshold else cell_class
                cell_class = np.uint8(FREE) if layers[VISITED, v, u] >= threshold else cell_class
                cell_class = np.uint8(OCCUPIED) if layers[BUMPED, v, u] >= threshold else cell_class
                piece_classes[offset] = cell_class
                has_changed |= cell_class != counted_classes[v, u]
            if not has_changed:
                continue

            changed_cells = changes_in_piece(piece_classes, counted_classes, v, first_u)
            while changed_cells:
                changed_offset, changed_cells = take_lowest_bit(changed_cells)
                u = first_u + changed_offset
                old_class, new_class = counted_classes[v, u], piece_classes[changed_offset]
                counted_classes[v, u] = new_class
                x, y = as_signed(u) + extents[row, X0], as_signed(v) + extents[row, Y0]
                num_changes = _recount_cell(x, y, old_class, new_class, placement, kinds, matrix, changes, num_changes)
        change_counts[row] = num_changes


@kernel
def _place_map(origin: np.ndarray, cell_m: float) -> _MapPlacement:
    """Return the placement of a map whose corner has the pose `origin` in the frame of the scene's grid."""
    x_m, y_m, yaw = origin
    return _MapPlacement(
        corner_x=x_m / CELL_M,
        corner_y=y_m / CELL_M,
        cell_side=cell_m / CELL_M,
        cos_yaw=np.cos(yaw),
        sin_yaw=np.sin(yaw),
    )


@inner_kernel
def _matrix_row(cell_class: int) -> int:
    """Return the row of the confusion matrix for a class. A predicted cell counts like an observed one."""
    return cell_class - (PREDICTED_FREE - FREE) if cell_class >= PREDICTED_FREE else cell_class


@inner_kernel
def _recount_cell(
    x: int,
    y: int,
    old_class: int,
    new_class: int,
    placement: _MapPlacement,
    kinds: np.ndarray,
    matrix: np.ndarray,
    changes: np.ndarray,
    num_changes: int,
) -> int:
    """Move the scene's cells under the map cell (x, y) from one row of the confusion matrix to another.

    While there is room, they are also appended to the `num_changes` entries of `changes`. Returns the new number.
    """
    corner_x, corner_y, side, cos, sin = placement
    old_row = _matrix_row(old_class)
    new_row = _matrix_row(new_class)
    # The candidates are the scene's cells whose centres lie in the bounding box of the rotated map cell.
    centre_x = corner_x + side * (cos * (x + 0.5) - sin * (y + 0.5)) - 0.5
    centre_y = corner_y + side * (sin * (x + 0.5) + cos * (y + 0.5)) - 0.5
    half_box = side * ((abs(cos) + abs(sin)) / 2 + 2 * _BORDER_EPSILON)
    for scene_y in range(int(np.ceil(centre_y - half_box)), int(np.floor(centre_y + half_box)) + 1):
        for scene_x in range(int(np.ceil(centre_x - half_box)), int(np.floor(centre_x + half_box)) + 1):
            dx = scene_x + 0.5 - corner_x
            dy = scene_y + 0.5 - corner_y
            along_map_x = cos * dx + sin * dy + _BORDER_EPSILON
            along_map_y = cos * dy - sin * dx + _BORDER_EPSILON
            if x * side <= along_map_x < (x + 1) * side and y * side <= along_map_y < (y + 1) * side:
                is_in_scene = 0 <= scene_y < kinds.shape[0] and 0 <= scene_x < kinds.shape[1]
                kind = kinds[np.uint64(scene_y), np.uint64(scene_x)] if is_in_scene else SOLID
                matrix[old_row, kind] -= 1
                matrix[new_row, kind] += 1
                if num_changes < len(changes) and max(abs(scene_x), abs(scene_y)) <= _MAX_CHANGE_COORDINATE:
                    changes[num_changes, CHANGE_X] = scene_x
                    changes[num_changes, CHANGE_Y] = scene_y
                    changes[num_changes, CHANGE_CLASS] = new_class
                    num_changes += 1
    return num_changes
