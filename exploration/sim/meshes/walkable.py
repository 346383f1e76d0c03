"""From the spans of a mesh to the surface that a given robot can drive on.

The top of a span is a patch if the robot has headroom there. Patches that it must not get to are then taken out: those
on slopes and stairs that are too steep, and those at the brink of a drop. So wherever two neighbouring patches do not
join, a cell without a patch lies in the robot's way, and a layer of the surface is like a floor plan.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from exploration.sim.meshes.spans import Spans
from exploration.sim.scene import CELL_M
from exploration.sim.surface import EAST, NORTH, NOWHERE, SOUTH, STEPS, TOLERANCE_M, WEST, ColumnIndex, Surface
from mapper.kernels import kernel

# A robot that does not take stairs takes ramps of up to this slope.
_GENTLE_RAMP_DEG = 10
# One that does is like Habitat's. It takes any slope of up to this, and level treads that rise more steeply, as those
# of a spiral staircase do, unless they are as steep as a ladder.
_SLOPE_DEG = 45
_LADDER_DEG = 65
# It gets over a riser that is this many times its step. Habitat rounds heights in the robot's favour, and flooring
# adds to the last riser of a flight.
_RISER_ALLOWANCE = 1.15

# Slopes are judged over distances of up to this many cells, along the axes and the diagonals.
_RUN_CELLS = 30
_STRAIGHT = -1
_RUNS = np.array(
    [(direction, _STRAIGHT) for direction in (EAST, NORTH, WEST, SOUTH)]
    + [(EAST, NORTH), (NORTH, WEST), (WEST, SOUTH), (SOUTH, EAST)]
)
# In a run that is too steep, the rises of at least this share of the greatest are the steps to blame.
_RISER_SHARE = 0.4

# Scans have holes in their floor, which are closed up to this width.
_HOLE_CELLS = 6
# The two sides of a hole differ in height by this at most. If there is a surface less far below it, it is no hole.
_HOLE_RIM_M = 0.2
_HOLE_DEPTH_M = 1.0


class Body(NamedTuple):
    """What decides where a robot can drive, apart from its radius.

    Attributes:
        height_m: It passes under whatever is higher than this.
        step_m: The highest single step that it gets over.
        stairs: Whether it also takes flights of such steps, and slopes that are as steep.
    """

    height_m: float
    step_m: float
    stairs: bool


def close_holes(spans: Spans) -> Spans:
    """Return the spans with floor in the narrow gaps between a surface and either another or an obstacle."""
    width = spans.shape[1]
    for offset in (1, width, -1, -width):
        spans = spans.with_floor(*_hole_fillings(spans, offset))
    return spans


def walkable_surface(spans: Spans, body: Body) -> tuple[Surface, np.ndarray]:
    """Return the surface on which a robot of no radius could drive, and the span under each of its patches."""
    under = np.flatnonzero(spans.ceilings_m - spans.tops_m >= body.height_m - TOLERANCE_M)
    step_m = body.step_m * (_RISER_ALLOWANCE if body.stairs else 1)
    surface = Surface.linking(spans.shape, spans.cells[under], spans.tops_m[under], step_m)
    is_unsafe = _is_brink(surface, spans.ceilings_m[under], body.height_m)
    if body.stairs:
        is_unsafe |= _is_steep(surface, step_m, _SLOPE_DEG) & ~spans.is_level[under]
        is_unsafe |= _is_steep(surface, step_m, _LADDER_DEG)
    else:
        is_unsafe |= _is_steep(surface, step_m, _GENTLE_RAMP_DEG)
    return surface.only(~is_unsafe), under[~is_unsafe]


def _hole_fillings(spans: Spans, offset: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells and the heights of the floor that closes the holes along one direction of the grid."""
    has_room = spans.ceilings_m - spans.tops_m > _HOLE_DEPTH_M + _HOLE_RIM_M
    cells, heights_m = spans.cells[has_room], spans.tops_m[has_room]
    filled_cells, filled_heights_m = [], []
    for distance in range(1, _HOLE_CELLS + 2):
        ahead = cells + distance * offset
        is_open = ~spans.is_solid(ahead, heights_m - _HOLE_DEPTH_M, heights_m + _HOLE_RIM_M)
        if distance > 1:
            is_far_side = spans.is_solid(ahead, heights_m - _HOLE_RIM_M, heights_m + _HOLE_RIM_M)
            filled_cells.append((cells[is_far_side, None] + offset * np.arange(1, distance)).ravel())
            filled_heights_m.append(heights_m[is_far_side].repeat(distance - 1))
        cells, heights_m = cells[is_open], heights_m[is_open]
    return np.concatenate(filled_cells), np.concatenate(filled_heights_m)


def _is_brink(surface: Surface, ceilings_m: np.ndarray, robot_height_m: float) -> np.ndarray:
    """Return whether each patch lies beside a lower one that it does not join, and that the robot could fall onto."""
    index = ColumnIndex(surface.cells, surface.heights_m)
    is_brink = np.zeros(len(surface.cells), bool)
    for direction, (step_x, step_y) in enumerate(STEPS):
        patches = np.flatnonzero(surface.links[direction, :-1] == NOWHERE)
        heights_m = surface.heights_m[patches]
        lower = index.highest_below(surface.cells[patches] + step_y * surface.shape[1] + step_x, heights_m)
        is_close = heights_m - surface.heights_m[lower] < robot_height_m
        is_open = ceilings_m[lower] - heights_m >= robot_height_m
        is_brink[patches] |= (lower != NOWHERE) & (is_close | is_open)
    return is_brink


def _is_steep(surface: Surface, step_m: float, max_slope_deg: float) -> np.ndarray:
    """Return whether each patch is at the top of a riser, in a flight or on a slope that is steeper than an angle."""
    is_steep = np.zeros(len(surface.cells), bool)
    max_slope = math.tan(math.radians(max_slope_deg))
    _mark_steep(
        surface.links, surface.heights_m, float(step_m), max_slope, np.empty(_RUN_CELLS + 1, np.int64), is_steep
    )
    return is_steep


@kernel
def _mark_steep(
    links: np.ndarray, heights_m: np.ndarray, step_m: float, max_slope: float, run: np.ndarray, is_steep: np.ndarray
) -> None:
    """Mark the upper patch of each riser in any straight run that rises by more than one step and the steepest slope.

    This needs no normals, so it treats a scan's rounded stairs like a model's, and a rough floor like a smooth one.
    """
    for first, second in _RUNS:
        max_rise_m = max_slope * CELL_M * (1.0 if second == _STRAIGHT else np.sqrt(2))
        for start in range(len(heights_m)):
            run[0] = start
            greatest_rise_m = 0.0
            for length in range(1, len(run)):
                patch = links[first, run[length - 1]]
                if second != _STRAIGHT:
                    patch = links[second, patch]
                if patch == NOWHERE:
                    break
                run[length] = patch
                greatest_rise_m = max(greatest_rise_m, heights_m[patch] - heights_m[run[length - 1]])
                if greatest_rise_m <= max_rise_m:  # the worst runs begin with a steep rise
                    break
                # A diagonal move crosses two cells' edges, so one step gets the slope's allowance as well.
                allowed_m = step_m + TOLERANCE_M + max_rise_m * (length - (second == _STRAIGHT))
                if heights_m[patch] - heights_m[start] > allowed_m:
                    for index in range(1, length + 1):
                        if heights_m[run[index]] - heights_m[run[index - 1]] >= _RISER_SHARE * greatest_rise_m:
                            is_steep[run[index]] = True
                    break
