"""The floor plan of each storey of a region. Coverage, labels, map metrics and pictures are defined on those plans."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from exploration.sim.meshes.mesh import NO_CLASS
from exploration.sim.meshes.spans import Spans
from exploration.sim.meshes.walkable import Body
from exploration.sim.scene import CM_PER_M, EDGE_CM, WALL_CM
from exploration.sim.surface import NOWHERE, TOLERANCE_M

# What reaches this high is taken to reach the ceiling.
_WALL_HEIGHT_M = 2.0
# An object belongs to a storey if its top lies in this band above the floor.
_OBJECT_BAND_M = (0.02, 2.6)
_LOWEST_CEILING_M = 2.3
# A free part of a plan is the hollow of a solid if it holds no square of this side, or has fewer cells than this.
_WIDE_CELLS = 9
_MIN_ROOM_CELLS = 400


class Plan(NamedTuple):
    """One storey, seen from above.

    Attributes:
        height_cm: The `Scene.height_cm`. It is 0 where the robot has room on this storey, within its reach or not.
        class_ids: The class of the object on each cell, or `NO_CLASS`, int32 [y, x].
        ceiling_m: The usual height of the ceiling above the floor.
    """

    height_cm: np.ndarray
    class_ids: np.ndarray
    ceiling_m: float


def patch_grid(
    shape: tuple[int, int], patches: np.ndarray, cells: np.ndarray, heights_m: np.ndarray, level_m: float
) -> np.ndarray:
    """Return the patch in each cell of a storey, or `NOWHERE`, int32 [y, x]. Of two, the nearer to the level counts.

    Args:
        shape: The grid's (rows, columns).
        patches: The patches of the storey.
        cells: The flat index of the cell of every patch of the surface.
        heights_m: The height of every patch.
        level_m: The height of the storey.
    """
    furthest_first = patches[np.argsort(-np.abs(heights_m[patches] - level_m), kind="stable")]
    grid = np.full(shape, NOWHERE, np.int32)
    grid.put(cells[furthest_first], furthest_first)
    return grid


def floor_plan(spans: Spans, floor_m: np.ndarray, body: Body) -> Plan:
    """Return the plan of a storey, given the height [y, x] of its patches, which is NaN in a cell that has none."""
    from scipy.ndimage import distance_transform_edt

    has_patch = ~np.isnan(floor_m)
    # Heights are measured from the nearest patch, so that a sloping floor is not its own obstacle.
    nearest = distance_transform_edt(~has_patch, return_distances=False, return_indices=True)
    span_floors_m = floor_m[tuple(nearest)].take(spans.cells)
    bottoms_m = spans.bottoms_m - span_floors_m
    tops_m = spans.tops_m - span_floors_m
    step_m = body.step_m + TOLERANCE_M

    height_cm = np.full(spans.shape, WALL_CM, np.uint8)
    height_cm.put(spans.cells[bottoms_m <= step_m], EDGE_CM)
    is_floor = np.abs(tops_m) <= step_m
    is_own_floor = is_floor & has_patch.take(spans.cells)
    height_cm.put(spans.cells[is_floor], 0)
    if spans.faces_up[is_own_floor].mean() > 1 / 2:  # what faces down is then the inside of a solid
        height_cm.put(spans.cells[is_floor & spans.is_level & ~spans.faces_up], WALL_CM)

    is_blocked = spans.solid_between(span_floors_m + step_m, span_floors_m + body.height_m - TOLERANCE_M)
    in_sight = is_blocked.take(spans.cells) & (tops_m > step_m) & (bottoms_m <= max(_WALL_HEIGHT_M, body.height_m))
    obstacle_cm = np.where(tops_m[in_sight] >= _WALL_HEIGHT_M - TOLERANCE_M, WALL_CM, CM_PER_M * tops_m[in_sight])
    height_cm.put(spans.cells[in_sight], np.rint(obstacle_cm).astype(np.uint8))  # the highest is written last
    height_cm[has_patch] = 0

    lowest_m, highest_m = _OBJECT_BAND_M
    object_tops_m = spans.object_tops_m - span_floors_m
    is_object = (object_tops_m >= lowest_m) & (object_tops_m <= highest_m)
    class_ids = np.full(spans.shape, NO_CLASS, np.int32)
    class_ids.put(spans.cells[is_object], spans.class_ids[is_object])

    headroom_m = (spans.ceilings_m - spans.tops_m)[is_own_floor]
    headroom_m = headroom_m[np.isfinite(headroom_m)]
    ceiling_m = max(float(np.median(headroom_m)) if len(headroom_m) else 0.0, _LOWEST_CEILING_M)
    return Plan(height_cm=_fill_hollows(height_cm, has_patch), class_ids=class_ids, ceiling_m=ceiling_m)


def _fill_hollows(height_cm: np.ndarray, has_patch: np.ndarray) -> np.ndarray:
    """Return a grid of heights in which the free parts that are tiny or thin are wall, unless they have a patch.

    A mesh has only surfaces, so the insides of its walls and its furniture look free.
    """
    free = (height_cm <= EDGE_CM).view(np.uint8)
    num_parts, labels, statistics, _ = cv2.connectedComponentsWithStats(free, connectivity=4)
    parts = np.asarray(labels, np.int32)
    is_room = np.zeros(num_parts, bool)
    is_room[parts[cv2.erode(free, np.ones((_WIDE_CELLS, _WIDE_CELLS), np.uint8), borderValue=(0,)) > 0]] = True
    is_room &= statistics[:, cv2.CC_STAT_AREA] >= _MIN_ROOM_CELLS
    is_room[parts[has_patch]] = True
    return np.where((free > 0) & ~is_room[parts], np.uint8(WALL_CM), height_cm)
