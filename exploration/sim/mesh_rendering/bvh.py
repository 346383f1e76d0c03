"""A bounding volume hierarchy (BVH): a tree of boxes, with which a view or a ray skips most of a mesh.

A node has up to sixteen children and a leaf is a *packet* of up to sixteen triangles, so that either is tested at once,
with a lane for each. The tree is built from the top down with the binned surface area heuristic (SAH).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.kernels import as_signed, inner_kernel, kernel
from mapper.lanes import LANES, Lanes, lane, load, minimum, store

#: The fields of `Bvh.boxes`.
CENTRE, HALF_SIZE = range(2)
#: No path from the root to a leaf has more nodes than this.
MAX_LEVELS = 48
#: Stands in for a triangle where there is none.
NO_TRIANGLE = -1

# Below this level, triangles are simply halved, which keeps even a contrived mesh within `MAX_LEVELS`.
_MAX_SAH_LEVEL = 16
_BINS = 16
# Triangles are split by one of four keys: the x, y or z of their centre, or their size. The last lets a wall's two
# triangles part from the thousands of a vase before it, whose box would otherwise be as large as the wall.
_KEYS = 4
# A triangle's *extent* is a vector with these first lanes. Upper limits are negated, so that the lane-wise minimum of
# two extents is their union.
_LOW, _NEGATED_HIGH, _KEY, _NEGATED_KEY = 0, 3, 6, 10
# Boxes grow by this share of their distance from the origin, plus a metre, so that rounding loses no triangle.
_BOX_SLACK = 1e-6


class Bvh(NamedTuple):
    """The triangles of a mesh in a tree of boxes. Node 0 is the root, and unused lanes hold NaN.

    A triangle's *slot* is `packet * LANES + lane`.

    Attributes:
        boxes: The box of each child of each node, float32 [node, (CENTRE, HALF_SIZE), (x, y, z), lane].
        children: Each child's node, or `~packet` for a leaf, which is negative, int32 [node, lane].
        corners: The triangles, float32 [packet, corner, (x, y, z), lane].
    """

    boxes: np.ndarray
    children: np.ndarray
    corners: np.ndarray


class _Nodes(NamedTuple):
    """The tree while it is built. A node's child holds the triangles `order[start:end]`. All are [node, lane, ...]."""

    starts: np.ndarray
    ends: np.ndarray
    extents: np.ndarray
    children: np.ndarray


class _Bins(NamedTuple):
    """Work space of a split: each bin's extent and count [key, bin, ...], and the cost of all the bins from one on."""

    extents: np.ndarray
    counts: np.ndarray
    upper_costs: np.ndarray


def build_bvh(vertices: np.ndarray, faces: np.ndarray) -> tuple[Bvh, np.ndarray]:
    """Sort a mesh into a tree.

    Args:
        vertices: The corners, finite float32 [vertex, (x, y, z)].
        faces: The vertices of each triangle, [triangle, corner]. There must be a triangle.

    Returns:
        The tree, and the triangle in each of its slots or `NO_TRIANGLE`, int32 [slot].
    """
    # Nodes that are full, and those that are not, each number less than a fifteenth of the triangles.
    shape = (2 * len(faces) // (LANES - 1) + 1, LANES)
    nodes = _Nodes(
        starts=np.zeros(shape, np.int32),
        ends=np.zeros(shape, np.int32),
        extents=np.zeros((*shape, LANES), np.float32),
        children=np.zeros(shape, np.int32),
    )
    bins = _Bins(
        extents=np.empty((_KEYS, _BINS, LANES), np.float32),
        counts=np.empty((_KEYS, _BINS), np.int64),
        upper_costs=np.empty(_BINS),
    )
    order = np.arange(len(faces), dtype=np.int32)
    num_nodes = _build(_triangle_extents(vertices, faces), order, nodes, np.zeros(shape[0], np.int64), bins)
    starts, ends, extents, children = (field[:num_nodes] for field in nodes)

    is_leaf = (ends > starts) & (ends - starts <= LANES)
    children[is_leaf] = ~np.arange(np.count_nonzero(is_leaf))
    places = starts[is_leaf][:, None] + np.arange(LANES, dtype=np.int32)
    triangles = np.where(places < ends[is_leaf][:, None], order.take(places, mode="clip"), np.int32(NO_TRIANGLE))
    tree = Bvh(_boxes(extents, is_used=ends > starts), children.copy(), _packets(vertices, faces, triangles))
    return tree, triangles.ravel()


def _triangle_extents(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the extent of each triangle, float32 [triangle, lane]."""
    a, b, c = (vertices.take(corner, axis=0) for corner in faces.T)
    low = np.minimum(np.minimum(a, b), c)
    high = np.maximum(np.maximum(a, b), c)
    keys = np.column_stack([(low + high) / 2, np.linalg.norm(high - low, axis=1)])
    extents = np.zeros((len(faces), LANES), np.float32)
    extents[:, _LOW:_NEGATED_HIGH] = low
    extents[:, _NEGATED_HIGH:_KEY] = -high
    extents[:, _KEY:_NEGATED_KEY] = keys
    extents[:, _NEGATED_KEY : _NEGATED_KEY + _KEYS] = -keys
    return extents


def _boxes(extents: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """Return `Bvh.boxes`, given the extent of each node's children."""
    low, high = extents[..., _LOW:_NEGATED_HIGH], -extents[..., _NEGATED_HIGH:_KEY]
    slack = _BOX_SLACK * (1 + np.maximum(abs(low), abs(high)))
    boxes = np.stack([(low + high) / 2, (high - low) / 2 + slack], axis=2)
    boxes[~is_used] = np.nan
    return np.ascontiguousarray(np.moveaxis(boxes, 1, -1), np.float32)


def _packets(vertices: np.ndarray, faces: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return `Bvh.corners`, given the triangles [packet, lane]."""
    corners = np.empty((len(triangles), 3, 3, LANES), np.float32)
    for corner in range(3):
        points = vertices.take(faces[triangles, corner], axis=0)
        points[triangles == NO_TRIANGLE] = np.nan
        corners[:, corner] = points.swapaxes(1, 2)
    return corners


@kernel
def _build(extents: np.ndarray, order: np.ndarray, nodes: _Nodes, levels: np.ndarray, bins: _Bins) -> int:
    """Fill in `nodes` and their `levels`, but for the leaves' packets. Sort `order`, and return the number of nodes."""
    starts, ends = nodes.starts, nodes.ends
    ends[0, 0] = len(order)
    _measure(extents, order, nodes, as_signed(0), as_signed(0))
    num_nodes = 1
    node = as_signed(0)
    while node < num_nodes:
        # A node starts with all its triangles in one child, and its largest child is split until the lanes are full.
        for new_child in range(1, LANES):
            largest = -1
            largest_area = -1.0
            for child in range(new_child):
                area = _half_area(load(nodes.extents, (node, child)))
                if ends[node, child] - starts[node, child] > LANES and not area <= largest_area:
                    largest, largest_area = child, area
            if largest < 0:
                break
            start, end = starts[node, largest], ends[node, largest]
            middle = _split(extents, order, start, end, load(nodes.extents, (node, largest)), bins)
            if middle == start or levels[node] >= _MAX_SAH_LEVEL:
                middle = (start + end) // 2
            ends[node, largest] = starts[node, new_child] = middle
            ends[node, new_child] = end
            _measure(extents, order, nodes, node, largest)
            _measure(extents, order, nodes, node, new_child)

        for child in range(LANES):
            if ends[node, child] - starts[node, child] > LANES:
                nodes.children[node, child] = num_nodes
                starts[num_nodes, 0], ends[num_nodes, 0] = starts[node, child], ends[node, child]
                store(nodes.extents, (num_nodes, 0), load(nodes.extents, (node, child)))
                levels[num_nodes] = levels[node] + 1
                num_nodes += 1
        node += 1
    return num_nodes


@inner_kernel
def _measure(extents: np.ndarray, order: np.ndarray, nodes: _Nodes, node: int, child: int) -> None:
    """Set the extent of a node's child to the union of its triangles'."""
    union = load(extents, (order[nodes.starts[node, child]],))
    for place in range(nodes.starts[node, child], nodes.ends[node, child]):
        union = minimum(union, load(extents, (order[place],)))
    store(nodes.extents, (node, child), union)


@inner_kernel
def _split(extents: np.ndarray, order: np.ndarray, start: int, end: int, union: Lanes, bins: _Bins) -> int:
    """Part `order[start:end]` where the SAH is least, and return the second part's start, or `start` if none differ."""
    for key in range(_KEYS):
        for index in range(_BINS):
            store(bins.extents, (key, index), np.inf)
            bins.counts[key, index] = 0
    for place in range(start, end):
        extent = load(extents, (order[place],))
        for key in range(_KEYS):
            index = _bin_of(extent, union, key)
            store(bins.extents, (key, index), minimum(load(bins.extents, (key, index)), extent))
            bins.counts[key, index] += 1

    best_cost = np.inf
    best_key = last_lower_bin = -1
    for key in range(_KEYS):
        part = load(bins.extents, (key, _BINS - 1))
        count = 0
        for index in range(_BINS - 1, 0, -1):
            part = minimum(part, load(bins.extents, (key, index)))
            count += bins.counts[key, index]
            bins.upper_costs[index] = _cost(part, count)
        part = load(bins.extents, (key, 0))
        count = 0
        for index in range(_BINS - 1):
            part = minimum(part, load(bins.extents, (key, index)))
            count += bins.counts[key, index]
            cost = _cost(part, count) + bins.upper_costs[index + 1]
            if cost < best_cost:
                best_cost, best_key, last_lower_bin = cost, key, index

    middle = as_signed(start)
    if best_key >= 0:
        for place in range(start, end):
            if _bin_of(load(extents, (order[place],)), union, best_key) <= last_lower_bin:
                order[place], order[middle] = order[middle], order[place]
                middle += 1
    return middle


@inner_kernel
def _bin_of(extent: Lanes, union: Lanes, key: int) -> int:
    """Return the bin of a triangle by one of its keys. The bins divide the range that the key has in `union`."""
    lowest, highest = lane(union, _KEY + key), -lane(union, _NEGATED_KEY + key)
    share = (lane(extent, _KEY + key) - lowest) / (highest - lowest)
    return int(share * _BINS) if share < 1 else _BINS - 1


@inner_kernel
def _cost(extent: Lanes, count: int) -> float:
    """Return the SAH's cost of some triangles: their packets, times the chance that a ray meets their box."""
    return _half_area(extent) * ((count + LANES - 1) // LANES) if count else np.inf


@inner_kernel
def _half_area(extent: Lanes) -> float:
    """Return half the surface area of an extent's box."""
    x = lane(extent, _LOW) + lane(extent, _NEGATED_HIGH)
    y = lane(extent, _LOW + 1) + lane(extent, _NEGATED_HIGH + 1)
    z = lane(extent, _LOW + 2) + lane(extent, _NEGATED_HIGH + 2)
    return x * y + y * z + z * x
