"""Drawing the triangles of a `Bvh` into a depth buffer and a visibility buffer.

The tree is walked from near to far. A box is skipped if it covers no pixel centre, or if every pixel around it already
shows something nearer, so little more than the visible triangles is ever read.

Triangles are rasterised in homogeneous coordinates (Olano and Greer, 1997). Each edge and the eye span a plane, whose
equation is linear in a pixel's column and row, and a pixel shows the triangle if its ray is inside all three planes.
That holds for a triangle that reaches behind the camera too, so nothing is cut up, and the near plane is only a test of
each pixel's depth.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exploration.sim.mesh_rendering.bvh import CENTRE, HALF_SIZE, MAX_LEVELS, NO_TRIANGLE, Bvh
from exploration.sim.mesh_rendering.framebuffer import TILE, TILE_BITS, Framebuffer, lane_pixels
from exploration.sim.mesh_rendering.vectors import Vector, box_reach, cross, dot, load_vector, subtract
from exploration.sim.mesh_rendering.view import NEAR_M, View, project
from mapper.kernels import as_signed, inner_kernel, kernel
from mapper.lanes import (
    LANES,
    Lanes,
    absolute,
    aligned_empty,
    bits,
    ceil,
    first_lane,
    floor,
    lane_numbers,
    least,
    load,
    maximum,
    minimum,
    store,
    to_ints,
    where,
)

# Every edge is moved outwards by this much, which is far more than rounding moves it, so neighbours leave no crack.
_SLACK_PIXELS = 1 / 512
# The plane of a triangle that is seen edge-on is ill-defined. Its pixels may be only this much nearer than its corners.
_MAX_NEARER = 1.001

# The fields of a rectangle of tiles. The last tile is part of it.
_FIRST_COLUMN, _LAST_COLUMN, _FIRST_ROW, _LAST_ROW = range(4)
# A triangle has four linear functions of a pixel: its three edges, which are positive inside, and its inverse depth.
_INVERSE_DEPTH = 3
_PER_COLUMN, _PER_ROW, _CONSTANT = range(3)
# A triangle is small if its rectangle has at most this many tiles on a side.
_SMALL_TILES = 2


class _Path(NamedTuple):
    """The nodes from the root to the one that is being drawn, each with its projected children.

    Attributes:
        nodes: The node on each level, [level].
        nearest_m: The least depth of each child's box, or inf if it is done with or out of view, [level, lane].
        rectangles: The tiles around each child's box, [level, field, lane].
    """

    nodes: np.ndarray
    nearest_m: np.ndarray
    rectangles: np.ndarray


class _Packet(NamedTuple):
    """The projected triangles of the packet that is being drawn.

    Attributes:
        functions: Each triangle's linear functions, [function, coefficient, lane].
        max_inverse_depths: The greatest inverse depth that each may be drawn with, [1, lane].
        rectangles: The tiles around each, [1, field, lane].
    """

    functions: np.ndarray
    max_inverse_depths: np.ndarray
    rectangles: np.ndarray


class _Triangle(NamedTuple):
    """One lane of a `_Packet`. Its functions are the coefficients (per column, per row, constant)."""

    edges: tuple[Vector, Vector, Vector]
    inverse_depth: Vector
    max_inverse_depth: float


class Rasteriser:
    """Draws meshes into a framebuffer of its own, which only one thread may use at a time.

    Args:
        width: The image's width in pixels.
        height: The image's height in pixels.

    Attributes:
        frame: What has been drawn.
    """

    def __init__(self, width: int, height: int) -> None:
        self.frame = Framebuffer.empty(width, height)
        self._path = _Path(
            nodes=np.empty(MAX_LEVELS, np.int64),
            nearest_m=aligned_empty((MAX_LEVELS, LANES), np.float32),
            rectangles=aligned_empty((MAX_LEVELS, 4, LANES), np.int32),
        )
        self._packet = _Packet(
            functions=aligned_empty((4, 3, LANES), np.float32),
            max_inverse_depths=aligned_empty((1, LANES), np.float32),
            rectangles=aligned_empty((1, 4, LANES), np.int32),
        )

    def clear(self, far_m: float) -> None:
        """Begin an image, in which nothing from this depth on will be drawn."""
        self.frame.inverse_depths.fill(1 / far_m)

    def draw(self, tree: Bvh, view: View, with_slots: bool) -> bool:
        """Draw a mesh where it is nearer than what the image shows.

        Args:
            tree: The mesh.
            view: The camera, in the mesh's frame.
            with_slots: Whether to fill in `frame.slots`, with `NO_TRIANGLE` wherever this mesh does not show.

        Returns:
            False if the mesh is certainly hidden or out of view.
        """
        if with_slots:
            self.frame.slots.fill(NO_TRIANGLE)
        return _draw_tree(tree, view, self.frame, with_slots, self._path, self._packet)


@kernel
def _draw_tree(tree: Bvh, view: View, frame: Framebuffer, with_slots: bool, path: _Path, packet: _Packet) -> bool:
    """Draw the leaves that may be visible, nearest first, and return whether there were any."""
    has_drawn = False
    level = as_signed(-1)
    child = as_signed(0)
    while True:
        if child >= 0:
            level += 1
            path.nodes[level] = child
            _project_boxes(tree.boxes, child, view, frame.inverse_depths, path, level)
        else:
            has_drawn = True
            in_view = _project_triangles(tree.corners, ~child, view, frame.inverse_depths, packet)
            if in_view:
                _draw_packet(packet, in_view, ~child * LANES, frame, with_slots)

        while True:
            depths_m = load(path.nearest_m, (level,))
            nearest_m = least(depths_m)
            if nearest_m == np.inf:
                level -= 1
                if level < 0:
                    return has_drawn
                continue
            lane = first_lane(bits(depths_m == nearest_m))
            store(path.nearest_m, (level,), where(lane_numbers() == lane, np.inf, depths_m))
            if _may_be_visible(frame.inverse_depths, path.rectangles, level, lane, nearest_m):
                child = tree.children[path.nodes[level], lane]
                break


@inner_kernel
def _project_boxes(boxes: np.ndarray, node: int, view: View, image: np.ndarray, path: _Path, level: int) -> None:
    """Put the children of a node on a level of the path."""
    centre = project(view, load_vector(boxes, node, CENTRE))
    half_size = load_vector(boxes, node, HALF_SIZE)
    depth_reach = box_reach(half_size, view.to_depth)
    nearest_m = centre[2] - depth_reach
    columns = _box_span(centre[0], centre[2], nearest_m, half_size, view.to_column, view.to_depth, image.shape[0])
    rows = _box_span(centre[1], centre[2], nearest_m, half_size, view.to_row, view.to_depth, image.shape[1])
    is_in_view = _store_rectangles(path.rectangles, level, columns, rows, image) & (centre[2] + depth_reach > NEAR_M)
    store(path.nearest_m, (level,), where(is_in_view, nearest_m, np.inf))


@inner_kernel
def _box_span(
    centre: Lanes, depth_m: Lanes, nearest_m: Lanes, half_size: Vector, to_pixel: Vector, to_depth: Vector, tiles: int
) -> tuple[Lanes, Lanes]:
    """Return bounds on the pixel coordinates of boxes along one axis of the image, which has this many tiles.

    The points at a pixel coordinate p form a plane through the eye, whose normal is `to_pixel - p * to_depth`. A point
    lies from p by its distance along that normal, divided by its depth. That gives a bound for any p, and a close one
    for the p of the box's centre. `centre` is the homogeneous coordinate of that along this axis.
    """
    # For a box that reaches behind the camera, the image's nearest edge is the plane that may show it to be outside.
    pixel = minimum(maximum(centre / maximum(depth_m, NEAR_M), -1), tiles * TILE)
    normal = to_pixel[0] - pixel * to_depth[0], to_pixel[1] - pixel * to_depth[1], to_pixel[2] - pixel * to_depth[2]
    distance = centre - pixel * depth_m
    reach = box_reach(half_size, normal)
    scale = 1 / maximum(nearest_m, NEAR_M)
    return pixel + minimum(distance - reach, 0) * scale, pixel + maximum(distance + reach, 0) * scale


@inner_kernel
def _store_rectangles(
    rectangles: np.ndarray, index: int, columns: tuple[Lanes, Lanes], rows: tuple[Lanes, Lanes], image: np.ndarray
) -> Lanes:
    """Store the tiles of the pixel centres within bounds (low, high), and return the mask of the lanes with any."""
    first_column = maximum(ceil(columns[0] - _SLACK_PIXELS), 0)
    last_column = minimum(floor(columns[1] + _SLACK_PIXELS), image.shape[0] * TILE - 1)
    first_row = maximum(ceil(rows[0] - _SLACK_PIXELS), 0)
    last_row = minimum(floor(rows[1] + _SLACK_PIXELS), image.shape[1] * TILE - 1)
    store(rectangles, (index, _FIRST_COLUMN), to_ints(first_column) >> TILE_BITS)
    store(rectangles, (index, _LAST_COLUMN), to_ints(last_column) >> TILE_BITS)
    store(rectangles, (index, _FIRST_ROW), to_ints(first_row) >> TILE_BITS)
    store(rectangles, (index, _LAST_ROW), to_ints(last_row) >> TILE_BITS)
    return (first_column <= last_column) & (first_row <= last_row)


@inner_kernel
def _may_be_visible(image: np.ndarray, rectangles: np.ndarray, level: int, lane: int, nearest_m: float) -> bool:
    """Return whether any pixel in a box's rectangle shows something behind the box's nearest point."""
    if nearest_m <= NEAR_M:
        return True
    inverse_depth = np.float32(1) / nearest_m
    for column in range(rectangles[level, _FIRST_COLUMN, lane], rectangles[level, _LAST_COLUMN, lane] + 1):
        for row in range(rectangles[level, _FIRST_ROW, lane], rectangles[level, _LAST_ROW, lane] + 1):
            if bits(load(image, (column, row)) < inverse_depth):
                return True
    return False


@inner_kernel
def _project_triangles(corners: np.ndarray, index: int, view: View, image: np.ndarray, packet: _Packet) -> int:
    """Fill in `packet` with the triangles of a leaf, and return the `bits` of those that may cover a pixel centre."""
    a = project(view, load_vector(corners, index, as_signed(0)))
    b = project(view, load_vector(corners, index, as_signed(1)))
    c = project(view, load_vector(corners, index, as_signed(2)))
    # A corner behind the near plane is projected as if it lay on it, and `_triangle_span` allows for that.
    scales = 1 / maximum(a[2], NEAR_M), 1 / maximum(b[2], NEAR_M), 1 / maximum(c[2], NEAR_M)
    depths_m = a[2], b[2], c[2]
    columns = _triangle_span((a[0], b[0], c[0]), depths_m, scales, image.shape[0])
    rows = _triangle_span((a[1], b[1], c[1]), depths_m, scales, image.shape[1])
    is_in_view = _store_rectangles(packet.rectangles, as_signed(0), columns, rows, image)
    is_in_view = is_in_view & (_greatest(depths_m) > NEAR_M)
    if not bits(is_in_view):
        return 0

    ab, bc, ca = subtract(b, a), subtract(c, b), subtract(a, c)
    normal = cross(ab, bc)
    # The sign of this says which side faces the camera. Dividing by it makes both sides alike.
    volume = dot(normal, a)
    scale = 1 / volume
    _store_function(packet.functions, 0, cross(a, ab), scale, _SLACK_PIXELS)
    _store_function(packet.functions, 1, cross(b, bc), scale, _SLACK_PIXELS)
    _store_function(packet.functions, 2, cross(c, ca), scale, _SLACK_PIXELS)
    _store_function(packet.functions, _INVERSE_DEPTH, normal, scale, 0.0)
    store(packet.max_inverse_depths, (0,), minimum(_greatest(scales) * _MAX_NEARER, 1 / NEAR_M))
    return bits(is_in_view & (absolute(volume) > 0))


@inner_kernel
def _triangle_span(coordinates: Vector, depths_m: Vector, scales: Vector, tiles: int) -> tuple[Lanes, Lanes]:
    """Return bounds on the pixel coordinates of triangles along one axis of the image, which has this many tiles.

    The arguments hold each corner's homogeneous coordinate along this axis, its depth, and one over that.
    """
    pixels = coordinates[0] * scales[0], coordinates[1] * scales[1], coordinates[2] * scales[2]
    is_in_front = _least(depths_m) > NEAR_M
    if bits(_least(depths_m) <= NEAR_M) == 0:
        return _least(pixels), _greatest(pixels)

    # A triangle that crosses the near plane is given the whole image, unless all of it lies beyond one edge of that.
    size = tiles * TILE
    past_start = coordinates[0] + depths_m[0], coordinates[1] + depths_m[1], coordinates[2] + depths_m[2]
    past_end = (
        coordinates[0] - size * depths_m[0],
        coordinates[1] - size * depths_m[1],
        coordinates[2] - size * depths_m[2],
    )
    low = where(is_in_front | (_least(past_end) > 0), _least(pixels), 0)
    high = where(is_in_front, _greatest(pixels), size)
    is_outside = (_greatest(past_start) < 0) | (_least(past_end) > 0)
    return low, where(is_outside, -1, high)


@inner_kernel
def _least(values: Vector) -> Lanes:
    return minimum(minimum(values[0], values[1]), values[2])


@inner_kernel
def _greatest(values: Vector) -> Lanes:
    return maximum(maximum(values[0], values[1]), values[2])


@inner_kernel
def _store_function(functions: np.ndarray, index: int, normal: Vector, scale: Lanes, slack_pixels: float) -> None:
    """Store `scale * dot(normal, (column, row, 1))`, raised by as much as it changes within `slack_pixels`."""
    per_column, per_row = normal[0] * scale, normal[1] * scale
    store(functions, (index, _PER_COLUMN), per_column)
    store(functions, (index, _PER_ROW), per_row)
    store(functions, (index, _CONSTANT), normal[2] * scale + (absolute(per_column) + absolute(per_row)) * slack_pixels)


@inner_kernel
def _draw_packet(packet: _Packet, in_view: int, first_slot: int, frame: Framebuffer, with_slots: bool) -> None:
    """Draw those triangles of the packet whose lanes are among the bits `in_view`."""
    rectangles = packet.rectangles
    more_columns = load(rectangles, (0, _LAST_COLUMN)) - load(rectangles, (0, _FIRST_COLUMN))
    more_rows = load(rectangles, (0, _LAST_ROW)) - load(rectangles, (0, _FIRST_ROW))
    small = in_view & bits(maximum(more_columns, more_rows) < _SMALL_TILES)

    lanes_left = in_view & ~small
    while lanes_left:
        lane = first_lane(lanes_left)
        lanes_left &= lanes_left - 1
        _draw_large_triangle(packet, lane, first_slot + lane, frame, with_slots)

    # A loop over each small triangle's few tiles would end when the processor least expects it, which costs more than
    # drawing them. So the first tiles of all the triangles are drawn, then the second tiles, and so on.
    for right in range(_SMALL_TILES):
        for down in range(_SMALL_TILES):
            lanes_left = small & bits((more_columns >= right) & (more_rows >= down))
            while lanes_left:
                lane = first_lane(lanes_left)
                lanes_left &= lanes_left - 1
                tile = rectangles[0, _FIRST_COLUMN, lane] + right, rectangles[0, _FIRST_ROW, lane] + down
                _draw_tile(_triangle(packet, lane), first_slot + lane, tile, frame, with_slots)


@inner_kernel
def _draw_large_triangle(packet: _Packet, lane: int, slot: int, frame: Framebuffer, with_slots: bool) -> None:
    """Draw one triangle of the packet, into those tiles of its rectangle that no edge rules out."""
    triangle = _triangle(packet, lane)
    rectangles = packet.rectangles
    last_column, last_row = rectangles[0, _LAST_COLUMN, lane], rectangles[0, _LAST_ROW, lane]
    lane_columns, lane_rows = lane_pixels()
    # A block has a lane for each of its tiles, just as a tile has for its pixels.
    for block_column in range(rectangles[0, _FIRST_COLUMN, lane], last_column + 1, TILE):
        for block_row in range(rectangles[0, _FIRST_ROW, lane], last_row + 1, TILE):
            tile_columns, tile_rows = lane_columns + block_column, lane_rows + block_row
            is_touched = (tile_columns <= last_column) & (tile_rows <= last_row)
            for edge in triangle.edges:
                is_touched = is_touched & (_greatest_in_tiles(edge, tile_columns, tile_rows) >= 0)
            tiles_left = bits(is_touched)
            while tiles_left:
                in_block = first_lane(tiles_left)
                tiles_left &= tiles_left - 1
                tile = block_column + (in_block >> TILE_BITS), block_row + (in_block & (TILE - 1))
                _draw_tile(triangle, slot, tile, frame, with_slots)


@inner_kernel
def _draw_tile(triangle: _Triangle, slot: int, tile: tuple[int, int], frame: Framebuffer, with_slots: bool) -> None:
    """Draw a triangle into the tile at (tile column, tile row)."""
    lane_columns, lane_rows = lane_pixels()
    columns, rows = lane_columns + TILE * tile[0], lane_rows + TILE * tile[1]
    first, second, third = triangle.edges
    is_inside = _least((_at(first, columns, rows), _at(second, columns, rows), _at(third, columns, rows))) >= 0
    inverse_depths = _at(triangle.inverse_depth, columns, rows)
    drawn = load(frame.inverse_depths, tile)
    shows = is_inside & (inverse_depths <= triangle.max_inverse_depth) & (inverse_depths > drawn)
    store(frame.inverse_depths, tile, where(shows, inverse_depths, drawn))
    if with_slots:
        store(frame.slots, tile, where(shows, slot, load(frame.slots, tile)))


@inner_kernel
def _triangle(packet: _Packet, lane: int) -> _Triangle:
    """Return one triangle of the packet."""
    edges = _function(packet, 0, lane), _function(packet, 1, lane), _function(packet, 2, lane)
    return _Triangle(edges, _function(packet, _INVERSE_DEPTH, lane), packet.max_inverse_depths[0, lane])


@inner_kernel
def _function(packet: _Packet, index: int, lane: int) -> Vector:
    """Return the coefficients of one of a triangle's linear functions."""
    functions = packet.functions
    return functions[index, _PER_COLUMN, lane], functions[index, _PER_ROW, lane], functions[index, _CONSTANT, lane]


@inner_kernel
def _at(function: Vector, columns: Lanes, rows: Lanes) -> Lanes:
    """Return the values of a linear function at some pixels."""
    return function[_PER_COLUMN] * columns + (function[_PER_ROW] * rows + function[_CONSTANT])


@inner_kernel
def _greatest_in_tiles(function: Vector, tile_columns: Lanes, tile_rows: Lanes) -> Lanes:
    """Return the greatest value of a linear function in each of some tiles, which it has at a corner."""
    column = TILE - 1 if function[_PER_COLUMN] > 0 else 0
    row = TILE - 1 if function[_PER_ROW] > 0 else 0
    return _at(function, TILE * tile_columns + column, TILE * tile_rows + row)
