"""What lies in each of the directions that a robot can turn to: room to drive, and the unknown, in sight and beyond.

Rays tell what is in sight. A flood over a coarse lattice finds the rest, each under the heading that leads there.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from mapper.kernels import inline_kernel, kernel, spread
from mapper.occupancy import OCCUPIED, UNKNOWN
from policies.goals.sight import cast_rays
from policies.terrain import PENALTY, SEEN, SQUEEZE

HEADINGS = 36
HEADING_RAD = 2 * np.pi / HEADINGS
# Distances: over known floor, to what is in the way, to a wall, and to the unknown. Then the unknown area: in bands of
# sight and of travel, the heading's share of all that the flood found, in view on facing it, and swept on the way.
CLEAR, OPEN, WALL, DARK, SIGHTED, FLOODED, PULL, IN_VIEW, SWEPT, FEATURES = 0, 1, 2, 3, 4, 9, 13, 14, 15, 16

_RANGE_M = 6.0
_SIGHT_EDGES_M, _TRAVEL_EDGES_M = np.array([1.2, 2.3, 3.25, 4.25]), np.array([3.0, 6.0, 10.0])
_SIGHT_BANDS, _TRAVEL_BANDS, _VIEWED_BANDS, _VIEW_HEADINGS = 5, 4, 3, 3
_RAYS = 4 * HEADINGS  # each heading takes the two nearest to its own
_SEE_THROUGH_M = 3.0
_UNDERFOOT_M = 0.2  # the robot may start too near to a wall, or beside a cell that it has never faced
_LATTICE_M, _LATTICE_REACH, _FLOOD_DEPTH = 0.3, 100, 5
# The flood goes past its usual number of nodes only while it has found too few unknown ones.
_USUAL_NODES, _MOST_NODES, _ENOUGH_UNKNOWN = 800, 4000, 100
_PULL_M = 5.0


class Outlook(NamedTuple):
    """One entry per robot."""

    #: uint8 [heading, feature], where 255 is a feature's greatest value.
    features: np.ndarray
    #: [heading]: how far the robot fits over known floor.
    clear_m: np.ndarray
    #: The unknown area that the flood found, and the way to the nearest of it.
    unknown_m2: np.ndarray
    nearest_m: np.ndarray


def look_around(
    terrains: Sequence[np.ndarray], cell_m: float, rows: np.ndarray, poses: np.ndarray, sides: np.ndarray
) -> Outlook:
    """`poses` count cells from each terrain's corner. Headings count from the yaw: leftwards where `sides` is 1."""
    count = len(rows)
    outlook = Outlook(
        np.empty((count, HEADINGS, FEATURES), np.uint8), np.empty((count, HEADINGS)), *np.empty((2, count))
    )
    spread(_look_around, np.arange(count), rows, terrains, cell_m, poses, sides, *_tables(cell_m), *outlook)
    return outlook


@cache
def _tables(cell_m: float) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The rays, with areas as shares of their band; and each lattice node's distance and direction from the middle."""
    rays = cast_rays(_RAYS, _RANGE_M, cell_m)
    bands = np.searchsorted(_SIGHT_EDGES_M, rays.radii_m)
    shares = rays.area_m2 * _RAYS / (2 * np.pi * np.diff(np.r_[0, _SIGHT_EDGES_M, _RANGE_M] ** 2))[bands]
    y, x = np.mgrid[-_LATTICE_REACH : _LATTICE_REACH + 1, -_LATTICE_REACH : _LATTICE_REACH + 1].reshape(2, -1)
    polar = np.column_stack([np.hypot(y, x), np.arctan2(y, x) / HEADING_RAD]).astype(np.float32)
    steps = np.stack([rays.dy, rays.dx, bands], axis=-1).astype(np.int16)
    return (steps, np.stack([rays.radii_m, shares], axis=-1).astype(np.float32), rays.lengths), polar


@kernel
def _look_around(
    places: np.ndarray,
    rows: np.ndarray,
    terrains: Sequence[np.ndarray],
    cell_m: float,
    poses: np.ndarray,
    sides: np.ndarray,
    rays: tuple[np.ndarray, np.ndarray, np.ndarray],
    polar: np.ndarray,
    features: np.ndarray,
    clear_m: np.ndarray,
    unknown_m2: np.ndarray,
    nearest_m: np.ndarray,
) -> None:
    found, flooded = np.empty((HEADINGS, FEATURES), np.float32), np.zeros(len(polar), np.bool_)
    nodes, ways_m = np.empty((_MOST_NODES + 4, 5), np.int32), np.empty(_MOST_NODES + 4, np.float32)
    for place in places:
        layers, side = terrains[rows[place]], sides[place]
        seen, penalty, x, y, yaw = layers[SEEN], layers[PENALTY], poses[place, 0], poses[place, 1], poses[place, 2]
        found[:] = 0
        for heading in range(HEADINGS):
            angle = yaw + side * heading * HEADING_RAD
            clear_m[place, heading], found[heading, OPEN] = _room(seen, penalty, cell_m, x, y, angle)
            found[heading, CLEAR] = clear_m[place, heading]
            middle = round(angle / (2 * np.pi) * _RAYS)
            for ray in ((middle - 1) % _RAYS, (middle + 1) % _RAYS):
                _sight(found, heading, seen, int(x), int(y), rays, ray)
        scratch = flooded, nodes, ways_m
        unknown_m2[place], nearest_m[place] = _flood(found, seen, penalty, cell_m, x, y, yaw, side, polar, *scratch)
        _scale(found)
        for heading in range(HEADINGS):
            for feature in range(FEATURES):
                features[place, heading, feature] = 255 * np.sqrt(min(found[heading, feature], np.float32(1)))


@inline_kernel
def _room(
    seen: np.ndarray, penalty: np.ndarray, cell_m: float, x: float, y: float, angle: float
) -> tuple[float, float]:
    """How far the robot fits: over known floor, and on into the unknown."""
    height, width = seen.shape
    stride_m = 0.625 * cell_m
    dx, dy, clear_m = 0.625 * np.cos(angle), 0.625 * np.sin(angle), _RANGE_M
    for step in range(1, int(_RANGE_M / stride_m)):
        at_x, at_y, way_m = x + step * dx, y + step * dy, step * stride_m
        if not (0 <= at_x < width and 0 <= at_y < height):
            return min(clear_m, way_m - stride_m), way_m
        v, u = np.uint32(at_y), np.uint32(at_x)
        if penalty[v, u] >= SQUEEZE and (way_m > _UNDERFOOT_M or seen[v, u] == OCCUPIED):
            return min(clear_m, way_m - stride_m), way_m
        if seen[v, u] == UNKNOWN and way_m > _UNDERFOOT_M:
            clear_m = min(clear_m, way_m - stride_m)
            if way_m > clear_m + _FLOOD_DEPTH * _LATTICE_M:
                return clear_m, way_m
    return clear_m, _RANGE_M


@inline_kernel
def _sight(
    found: np.ndarray,
    heading: int,
    seen: np.ndarray,
    x: int,
    y: int,
    rays: tuple[np.ndarray, np.ndarray, np.ndarray],
    ray: int,
) -> None:
    """Add one of a heading's two rays. The unknown counts less the deeper it lies, since a wall may come first."""
    steps, measures, lengths = rays
    height, width = np.uint64(seen.shape[0]), np.uint64(seen.shape[1])
    chance, keeps = np.float32(1), np.float32(1 - _RANGE_M / lengths[ray] / _SEE_THROUGH_M)
    wall_m = dark_m = np.float32(_RANGE_M)
    for step in range(np.uint64(lengths[ray])):
        v, u = np.uint64(y + steps[ray, step, 0]), np.uint64(x + steps[ray, step, 1])
        cell = seen[v, u] if v < height and u < width else np.uint8(UNKNOWN)
        if cell == OCCUPIED:
            wall_m = measures[ray, step, 0]
            break
        if cell == UNKNOWN:
            found[heading, np.uint64(SIGHTED + steps[ray, step, 2])] += chance * measures[ray, step, 1]
            dark_m, chance = min(dark_m, measures[ray, step, 0]), chance * keeps
            if chance < 1 / np.e:
                break
    found[heading, WALL] += wall_m / 2
    found[heading, DARK] += dark_m / 2


@kernel
def _flood(
    found: np.ndarray,
    seen: np.ndarray,
    penalty: np.ndarray,
    cell_m: float,
    x: float,
    y: float,
    yaw: float,
    side: int,
    polar: np.ndarray,
    flooded: np.ndarray,
    nodes: np.ndarray,
    ways_m: np.ndarray,
) -> tuple[float, float]:
    """A node is (x, y, depth in the unknown, heading, whether it can be driven straight to). Returns the unknown area
    and the way to the nearest of it."""
    (height, width), stride, span = seen.shape, max(round(_LATTICE_M / cell_m), 1), 2 * _LATTICE_REACH + 1
    lattice_m, middle, facing = stride * cell_m, len(polar) // 2, yaw / HEADING_RAD
    first_x, first_y, costs, cells = int(x), int(y), penalty.ravel(), seen.ravel()
    nodes[0, :4], nodes[0, 4], ways_m[0], flooded[middle] = 0, 1, 0, True
    done, count, unknown, nearest_m = 0, 1, 0, _LATTICE_REACH * lattice_m
    while done < count < (_USUAL_NODES if unknown >= _ENOUGH_UNKNOWN else _MOST_NODES):
        u, v, depth, straight = nodes[done, 0], nodes[done, 1], nodes[done, 2], nodes[done, 4]
        at_x, at_y = first_x + u * stride, first_y + v * stride
        inside = stride <= at_x < width - stride and stride <= at_y < height - stride
        if inside and depth < _FLOOD_DEPTH and max(abs(u), abs(v)) < _LATTICE_REACH:
            for du, dv in ((1, 0), (0, 1), (-1, 0), (0, -1)):
                node = np.uint64(middle + (v + dv) * span + u + du)
                if flooded[node]:
                    continue
                cell, worst = at_y * width + at_x, 0
                for _ in range(stride):
                    cell += dv * width + du
                    worst = max(worst, costs[np.uint64(cell)])
                if worst >= SQUEEZE and done:
                    continue
                heading, way_m, direct = nodes[done, 3], ways_m[done] + 0.8 * lattice_m, False
                if straight:
                    own, straight_m = round(side * (polar[node, 1] - facing)) % HEADINGS, polar[node, 0] * lattice_m
                    direct = straight_m < found[own, OPEN]
                    if direct:
                        heading, way_m = own, straight_m
                    elif not done:
                        continue
                dark = cells[np.uint64(cell)] == UNKNOWN
                nodes[count, 0], nodes[count, 1], nodes[count, 2] = u + du, v + dv, (depth + 1) * dark
                nodes[count, 3], nodes[count, 4], ways_m[count], flooded[node] = heading, direct, way_m, True
                count += 1
                if dark:
                    band = (way_m > _TRAVEL_EDGES_M[0]) + (way_m > _TRAVEL_EDGES_M[1]) + (way_m > _TRAVEL_EDGES_M[2])
                    found[heading, FLOODED + band] += lattice_m**2
                    found[heading, PULL] += 1 / (1 + way_m / _PULL_M) ** 3
                    unknown, nearest_m = unknown + 1, min(nearest_m, way_m)
        done += 1
    for index in range(count):
        flooded[middle + nodes[index, 1] * span + nodes[index, 0]] = False
    return unknown * lattice_m**2, nearest_m


@kernel
def _scale(found: np.ndarray) -> None:
    """Add what follows from the bands of sight, and bring every feature to about 0 to 1."""
    near, pull = np.zeros(HEADINGS, np.float32), found[:, PULL].sum() + 1e-6
    for heading in range(HEADINGS):
        for band in range(_VIEWED_BANDS):
            inner_m = _SIGHT_EDGES_M[band - 1] if band else 0.0
            share = (_SIGHT_EDGES_M[band] ** 2 - inner_m**2) / _SIGHT_EDGES_M[_VIEWED_BANDS - 1] ** 2
            near[heading] += share * found[heading, SIGHTED + band]
    for heading in range(HEADINGS):
        for beside in range(-_VIEW_HEADINGS, _VIEW_HEADINGS + 1):
            found[heading, IN_VIEW] += near[(heading + beside) % HEADINGS] / (2 * _VIEW_HEADINGS + 1)
        for distance in (CLEAR, OPEN, WALL, DARK):
            found[heading, distance] /= _RANGE_M
        for band in range(_TRAVEL_BANDS):
            found[heading, FLOODED + band] /= 2 * (band + 1)
        found[heading, PULL] /= pull
    for turns in range(1, HEADINGS // 2 + 1):
        for sign in (-1, 1):  # half a circle is turned towards the side that headings count to
            swept = found[sign * (turns - 1), SWEPT] + near[sign * (turns + _VIEW_HEADINGS)] / (HEADINGS // 2)
            found[sign * turns, SWEPT] = swept
