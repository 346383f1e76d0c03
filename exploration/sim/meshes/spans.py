"""A mesh as a solid heightfield, as in Recast: for each cell of a grid, the spans of height at which there is matter.

Each triangle is clipped to every cell that it touches (Sutherland and Hodgman), so even a wall without thickness leaves
no gap. A polygon is a buffer [corner, (x, y, z)] together with the number of its corners that are in use.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exploration.sim.meshes.mesh import NO_CLASS
from exploration.sim.meshes.triangles import X, Y, Z, area_vectors
from exploration.sim.scene import CELL_M
from exploration.sim.surface import ColumnIndex
from mapper.errors import InputError
from mapper.kernels import inner_kernel, kernel

#: The most that a mesh's surfaces may cover, as seen from above and with every layer counted.
MAX_SURFACES_M2 = 100_000
_MAX_SPANS = round(MAX_SURFACES_M2 / CELL_M**2)

# A face that reaches less than about this far into a cell only shares an edge with it, and is not in it.
_EDGE_TOLERANCE_CELLS = 0.01
# Spans with less of a gap between them are one.
_MERGING_GAP_M = 0.02
# A face is level if the z of its unit normal is at least this, either way up. That is a slope of 45 degrees.
_LEVEL_COSINE = 0.707
_MIN_NORMAL_LENGTH = 1e-20

# The columns of the table in which spans are gathered. A height that is not known is -inf.
_BOTTOM = 0
_TOP = 1
_LEVEL_TOP = 2  # the highest point of any level face
_UPWARD_TOP = 3  # the same for one that looks up
_OBJECT_TOP = 4  # the highest point of any face that has a class
_CLASS = 5  # the class of that face
_NUM_COLUMNS = 6
_NO_SPAN = -1
_FIRST_SPANS_PER_CELL = 3

# A triangle that is clipped by four planes has seven corners at most. The rest is spare, for rounding.
_MAX_CORNERS = 10
_KEEP_ABOVE = 1.0
_KEEP_BELOW = -1.0
_EPSILON = 1e-9


@dataclass(frozen=True)
class Spans:
    """The spans of a grid, in the order of their cells, and from the lowest up within a cell.

    Attributes:
        shape: The grid's (rows, columns).
        cells: The flat index of each span's cell.
        bottoms_m: The z of each span's lower end.
        tops_m: The z of its upper end.
        is_level: Whether a face that slopes by 45 degrees at most lies at its upper end.
        faces_up: Whether that face looks up, as it does on a floor that is wound the right way.
        class_ids: The class of the highest object in it, or `NO_CLASS`.
        object_tops_m: The z of that object's highest point in the cell.
    """

    shape: tuple[int, int]
    cells: np.ndarray
    bottoms_m: np.ndarray
    tops_m: np.ndarray
    is_level: np.ndarray
    faces_up: np.ndarray
    class_ids: np.ndarray
    object_tops_m: np.ndarray

    @cached_property
    def ceilings_m(self) -> np.ndarray:
        """The z of the next span above each, or infinity under the open sky."""
        ceilings_m = np.full(len(self.cells), np.inf, np.float32)
        np.copyto(ceilings_m[:-1], self.bottoms_m[1:], where=self.cells[1:] == self.cells[:-1])
        return ceilings_m

    @cached_property
    def index(self) -> ColumnIndex:
        """Finds spans by their cells and their tops."""
        return ColumnIndex(self.cells, self.tops_m)

    def is_solid(self, cells: np.ndarray, low_m: np.ndarray, high_m: np.ndarray) -> np.ndarray:
        """Return whether each of some cells has matter between its own two heights."""
        spans = self.index.lowest_from(cells, low_m)
        return (spans >= 0) & (self.bottoms_m[spans] <= high_m)

    def solid_between(self, low_m: float | np.ndarray, high_m: float | np.ndarray) -> np.ndarray:
        """Return the cells, bool [y, x], that have matter between two heights: one pair, or one for each span."""
        mask = np.zeros(self.shape, bool)
        mask.put(self.cells[(self.tops_m >= low_m) & (self.bottoms_m <= high_m)], True)
        return mask

    def with_floor(self, cells: np.ndarray, heights_m: np.ndarray) -> Spans:
        """Return these spans and some more that have no thickness, at places where there is no matter yet."""
        order = np.lexsort([heights_m, cells])
        cells, heights_m = cells[order], heights_m[order]
        places = self.index.places_of(cells, heights_m)
        return Spans(
            shape=self.shape,
            cells=np.insert(self.cells, places, cells),
            bottoms_m=np.insert(self.bottoms_m, places, heights_m),
            tops_m=np.insert(self.tops_m, places, heights_m),
            is_level=np.insert(self.is_level, places, True),
            faces_up=np.insert(self.faces_up, places, True),
            class_ids=np.insert(self.class_ids, places, NO_CLASS),
            object_tops_m=np.insert(self.object_tops_m, places, -np.inf),
        )


def rasterise(triangles: np.ndarray, class_ids: np.ndarray, corner_m: np.ndarray, shape: tuple[int, int]) -> Spans:
    """Return the spans of a mesh.

    Args:
        triangles: The z-up mesh, [triangle, corner, (x, y, z)], in metres.
        class_ids: The class of each triangle that is part of an object, and `NO_CLASS` for any other.
        corner_m: The (x, y) of the grid's outer corner.
        shape: The grid's (rows, columns).

    Raises:
        InputError: If the mesh has more than `MAX_SURFACES_M2`.
    """
    normals = area_vectors(triangles)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), _MIN_NORMAL_LENGTH)
    # A wall's face that lies on the edge between two cells belongs to the cell behind it, so each face is moved back.
    setback_cells = normals * [_EDGE_TOLERANCE_CELLS, _EDGE_TOLERANCE_CELLS, 0]
    in_cells = triangles - np.append(corner_m, 0)
    in_cells /= [CELL_M, CELL_M, 1]
    in_cells -= setback_cells[:, None]
    normals_z = normals[:, Z].astype(np.float64)

    first_spans = np.full(shape, _NO_SPAN, np.int32)
    table = np.empty((min(_FIRST_SPANS_PER_CELL * first_spans.size, _MAX_SPANS), _NUM_COLUMNS), np.float32)
    next_spans = np.empty(len(table), np.int32)
    buffers = np.empty((3, _MAX_CORNERS, 3))
    class_ids = class_ids.astype(np.int32)
    num_done = num_spans = 0
    while True:
        num_done, num_spans = _add_triangles(
            in_cells, normals_z, class_ids, num_done, first_spans, next_spans, table, num_spans, buffers
        )
        if num_done == len(triangles):
            break
        if len(table) == _MAX_SPANS:
            raise InputError(
                f"its floors, ceilings and roofs cover more than the {MAX_SURFACES_M2:,} m² that they may."
            )
        table = np.resize(table, (min(2 * len(table), _MAX_SPANS), _NUM_COLUMNS))
        next_spans = np.resize(next_spans, len(table))

    cells, spans = _in_order(first_spans.ravel(), next_spans)
    tops_m = table[spans, _TOP]
    return Spans(
        shape=shape,
        cells=cells,
        bottoms_m=table[spans, _BOTTOM],
        tops_m=tops_m,
        is_level=table[spans, _LEVEL_TOP] >= tops_m - _MERGING_GAP_M,
        faces_up=table[spans, _UPWARD_TOP] >= tops_m - _MERGING_GAP_M,
        class_ids=table[spans, _CLASS].astype(np.int32),
        object_tops_m=table[spans, _OBJECT_TOP],
    )


def _in_order(first_spans: np.ndarray, next_spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cell and the table's row of every span, given each cell's linked list of them from the lowest up."""
    cells = np.flatnonzero(first_spans != _NO_SPAN)
    spans = first_spans[cells]
    cells_by_layer, spans_by_layer = [cells], [spans]
    while len(cells):
        spans = next_spans[spans]
        cells, spans = cells[spans != _NO_SPAN], spans[spans != _NO_SPAN]
        cells_by_layer.append(cells)
        spans_by_layer.append(spans)
    cells = np.concatenate(cells_by_layer)
    order = cells.argsort(kind="stable")
    return cells[order].astype(np.int32), np.concatenate(spans_by_layer)[order]


@kernel
def _add_triangles(
    triangles: np.ndarray,
    normals_z: np.ndarray,
    class_ids: np.ndarray,
    first_triangle: int,
    first_spans: np.ndarray,
    next_spans: np.ndarray,
    table: np.ndarray,
    num_spans: int,
    buffers: np.ndarray,
) -> tuple[int, int]:
    """Add triangles, each clipped to rows and then to cells, until all are done or the table is full.

    Returns:
        The number of triangles that are done, and of rows of the table that are used. To add a triangle a second time
        changes nothing, so the one that did not fit is simply begun again.
    """
    height, width = first_spans.shape
    scratch, in_row, in_cell = buffers[0], buffers[1], buffers[2]
    margin = _EDGE_TOLERANCE_CELLS / 2
    for number in range(first_triangle, len(triangles)):
        triangle = triangles[number]
        first_y, end_y = _cell_range(triangle, len(triangle), Y, height)
        for y in range(first_y, end_y):
            row_corners = _clip_between(triangle, len(triangle), Y, y - margin, y + 1 + margin, scratch, in_row)
            first_x, end_x = _cell_range(in_row, row_corners, X, width)
            bottom, top = _extent(in_row, row_corners, Z)
            is_flat = bottom == top
            for x in range(first_x, end_x):
                if not is_flat:
                    cell_corners = _clip_between(in_row, row_corners, X, x - margin, x + 1 + margin, scratch, in_cell)
                    bottom, top = _extent(in_cell, cell_corners, Z)
                if bottom > top:  # rounding has clipped all of it away
                    continue
                if num_spans == len(table):
                    return number, num_spans
                table[num_spans, _BOTTOM] = bottom
                table[num_spans, _TOP] = top
                table[num_spans, _LEVEL_TOP] = top if abs(normals_z[number]) >= _LEVEL_COSINE else -np.inf
                table[num_spans, _UPWARD_TOP] = top if normals_z[number] >= _LEVEL_COSINE else -np.inf
                table[num_spans, _OBJECT_TOP] = top if class_ids[number] != NO_CLASS else -np.inf
                table[num_spans, _CLASS] = class_ids[number]
                num_spans += _insert(num_spans, first_spans, y, x, next_spans, table)
    return len(triangles), num_spans


@inner_kernel
def _insert(new: int, first_spans: np.ndarray, y: int, x: int, next_spans: np.ndarray, table: np.ndarray) -> bool:
    """Put a span into its cell's list, or merge it with those that it touches. Return whether its row is still used."""
    below = _NO_SPAN
    span = first_spans[y, x]
    while span != _NO_SPAN and table[new, _BOTTOM] - _MERGING_GAP_M > table[span, _TOP]:
        below = span
        span = next_spans[span]
    if span == _NO_SPAN or table[span, _BOTTOM] - _MERGING_GAP_M > table[new, _TOP]:
        next_spans[new] = span
        if below == _NO_SPAN:
            first_spans[y, x] = new
        else:
            next_spans[below] = new
        return True

    other = new
    while other != _NO_SPAN and table[other, _BOTTOM] - _MERGING_GAP_M <= table[span, _TOP]:
        if table[other, _OBJECT_TOP] > table[span, _OBJECT_TOP]:
            table[span, _CLASS] = table[other, _CLASS]
        table[span, _BOTTOM] = min(table[span, _BOTTOM], table[other, _BOTTOM])
        for column in range(_TOP, _CLASS):
            table[span, column] = max(table[span, column], table[other, column])
        if other != new:
            next_spans[span] = next_spans[other]
        other = next_spans[span]
    return False


@inner_kernel
def _extent(polygon: np.ndarray, num_corners: int, axis: int) -> tuple[float, float]:
    """Return the least and the greatest coordinate of a polygon along an axis."""
    low, high = np.inf, -np.inf
    for corner in range(num_corners):
        low = min(low, polygon[corner, axis])
        high = max(high, polygon[corner, axis])
    return low, high


@inner_kernel
def _cell_range(polygon: np.ndarray, num_corners: int, axis: int, num_cells: int) -> tuple[int, int]:
    """Return the first and the end of the cells that a polygon reaches into along an axis.

    That is at least one cell, however thin the polygon is.
    """
    if not num_corners:
        return 0, 0
    low, high = _extent(polygon, num_corners, axis)
    trim = min(2 * _EDGE_TOLERANCE_CELLS, (high - low) / 2)
    first = int(np.floor(low + trim))
    last = int(np.floor(high - trim + _EPSILON))
    return max(first, 0), min(last + 1, num_cells)


@inner_kernel
def _clip_between(
    polygon: np.ndarray, num_corners: int, axis: int, low: float, high: float, scratch: np.ndarray, out: np.ndarray
) -> int:
    """Write to `out` the part of a convex polygon between two values of an axis, and return its number of corners."""
    num_corners_above = _clip(polygon, num_corners, axis, low, _KEEP_ABOVE, scratch)
    return _clip(scratch, num_corners_above, axis, high, _KEEP_BELOW, out)


@inner_kernel
def _clip(polygon: np.ndarray, num_corners: int, axis: int, limit: float, side: float, out: np.ndarray) -> int:
    """Write to `out` the part of a convex polygon on one side of a plane, and return its number of corners."""
    count = 0
    for corner in range(num_corners):
        next_corner = corner + 1 if corner + 1 < num_corners else 0
        # These signed distances from the plane are positive on the side that is kept.
        distance = side * (polygon[corner, axis] - limit)
        next_distance = side * (polygon[next_corner, axis] - limit)
        if distance >= 0 and count < len(out):
            for component in range(3):
                out[count, component] = polygon[corner, component]
            count += 1
        if distance * next_distance < 0 and count < len(out):  # the edge crosses the plane
            share = distance / (distance - next_distance)
            for component in range(3):
                start = polygon[corner, component]
                out[count, component] = start + share * (polygon[next_corner, component] - start)
            count += 1
    return count
