"""Joining what the single columns of a reading show into the spans and hits of `Rays`.

Far from the sensor, columns are several cells apart. The ground between two of them is what both agree on, so free
space cannot leak through a wall that both of them hit. Their hits are joined if they lie on one surface, so that a far
wall has no gaps.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from mapper.frames import X, Y
from mapper.kernels import inner_kernel, kernel
from mapper.sensors.rays import BLIND, CROSSED, DARK, DOUBTFUL_DROP, DROP, FLOOR, MAX_PER_COLUMN, SHADOW, Rays

#: A stretch of a column that is FLOOR, a DROP or DARK.
STRETCH = np.dtype([("near_m", "f4"), ("far_m", "f4"), ("kind", "u1")], align=True)
#: An obstacle in a column: an upright face, whose two ranges are equal, or a level top.
SURFACE = np.dtype([("near_m", "f4"), ("far_m", "f4"), ("bottom_m", "f4"), ("top_m", "f4")], align=True)
#: A column's number of stretches and surfaces, the range from which its ground is in view, and its furthest range.
SUMMARY = np.dtype([("num_stretches", "i4"), ("num_surfaces", "i4"), ("blind_m", "f4"), ("reach_m", "f4")], align=True)
MAX_STRETCHES = 12

# Two hits lie on one surface if their ranges differ by no more than this many times the gap between their rays. That
# holds for a wall which the rays meet at 11° or more. The limit in metres is less than any door is wide.
_MAX_JOIN_SLOPE = 5.0
_MAX_JOIN_M = 0.45
# A wall at a still flatter angle is not joined, but its hits show which way it faces if they differ by this share.
_MAX_GRAZING_SHARE = 0.35
# Hits are merged while each bends the whole by less than this, up to this length.
_STRAIGHT_CELLS = 0.02
_MAX_HIT_M = 1.0
# Surfaces in neighbouring columns are at the same heights if less than this lies between them.
_SAME_HEIGHT_M = 0.1
# A neighbouring ray has passed a thing if it ends this much further away.
_PASSED_M = 0.12
# A thing is thin if rays pass it on both sides within this distance, and a speck if they do within the next one.
_THIN_CELLS = 0.6
_SPECK_M = 0.015
# A shiny floor mirrors the room when it is seen at a flat angle, which looks like a drop.
_SURE_DROP_M = 2.5
# Where rays come down further apart than this, the floor between them is only taken to be there.
_MAX_FLOOR_GAP_M = 0.25
# A pair of stretches gives a shadow, and up to three parts.
_SPANS_PER_STRETCH = 4


class Columns(NamedTuple):
    """What each column of one reading shows, from near to far.

    Attributes:
        summaries: A SUMMARY for each column.
        stretches: STRETCH records [column, MAX_STRETCHES].
        surfaces: SURFACE records [column, MAX_PER_COLUMN].
    """

    summaries: np.ndarray
    stretches: np.ndarray
    surfaces: np.ndarray


class JoinParams(NamedTuple):
    """How a sensor's columns are joined.

    Attributes:
        has_wedge: Whether each column [column] is next to the following one. The last is followed by the first.
        speck_rays: A thing that no more than this many rays hit, both across and upwards, may be a false reading.
        cell_m: The side of a map cell.
        range_m: Nothing further away is mapped.
    """

    has_wedge: np.ndarray
    speck_rays: int
    cell_m: float
    range_m: float


@kernel
def new_columns(num_columns: int) -> Columns:
    """Return room for the columns of one reading."""
    return Columns(
        np.empty(num_columns, SUMMARY),
        np.empty((num_columns, MAX_STRETCHES), STRETCH),
        np.empty((num_columns, MAX_PER_COLUMN), SURFACE),
    )


@inner_kernel
def join_columns(columns: Columns, params: JoinParams, rays: Rays, row: int) -> None:
    """Fill in the spans and hits of one row of `rays`, whose height must be there already."""
    reading = rays.readings[row]
    # Rays come down on the floor this far apart at a range r: r² × spacing / height.
    floor_range_m = math.sqrt(_MAX_FLOOR_GAP_M * max(reading.height_m, 0) / rays.spacing_rad)
    reading.num_spans = _join_stretches(columns, params, rays.spacing_rad, floor_range_m, rays.spans[row])
    reading.num_hits = _join_surfaces(columns, params, rays, rays.hits[row])


@inner_kernel
def _join_stretches(
    columns: Columns, params: JoinParams, spacing_rad: float, floor_range_m: float, spans: np.ndarray
) -> int:
    """Cut each wedge into spans, as far as any of its rays went, and return their number."""
    summaries, stretches, _ = columns
    has_wedge, _, _, range_m = params
    count = 0
    for column in range(len(summaries)):
        if not has_wedge[column]:
            continue
        following = column + 1 if column + 1 < len(summaries) else 0
        blind_m = max(summaries[column].blind_m, summaries[following].blind_m)
        reached_m = 0.0
        index = following_index = 0
        while index < summaries[column].num_stretches and following_index < summaries[following].num_stretches:
            stretch = stretches[column, index]
            other = stretches[following, following_index]
            if stretch.far_m < other.far_m:
                index += 1
            else:
                following_index += 1
            near_m = max(stretch.near_m, other.near_m, reached_m)
            end_m = min(stretch.far_m, other.far_m, range_m)
            if stretch.kind != other.kind or end_m <= near_m or count + _SPANS_PER_STRETCH >= len(spans):
                continue

            count = _add_span(spans, count, column, SHADOW, reached_m, near_m)
            seen_m = min(max(blind_m, near_m), end_m)
            if stretch.kind == DROP:
                sure_m = min(max(_SURE_DROP_M, seen_m), end_m)
                count = _add_span(spans, count, column, DOUBTFUL_DROP, near_m, seen_m)
                count = _add_span(spans, count, column, DROP, seen_m, sure_m)
                count = _add_span(spans, count, column, DOUBTFUL_DROP, sure_m, end_m)
            elif stretch.kind == DARK:
                count = _add_span(spans, count, column, DARK, near_m, end_m)
            else:
                count = _add_span(spans, count, column, BLIND, near_m, seen_m)
                sure_m = min(max(floor_range_m, seen_m), end_m)
                count = _add_span(spans, count, column, FLOOR, seen_m, sure_m)
                count = _add_span(spans, count, column, CROSSED, sure_m, end_m)
                if _are_joined(stretch.far_m, other.far_m, spacing_rad):
                    spans[count - 1].far_m = min(stretch.far_m, range_m)
                    spans[count - 1].next_far_m = min(other.far_m, range_m)
            reached_m = end_m

        reach_m = min(summaries[column].reach_m, summaries[following].reach_m, range_m)
        if count < len(spans):
            count = _add_span(spans, count, column, SHADOW, reached_m, reach_m)
    return count


@inner_kernel
def _add_span(spans: np.ndarray, count: int, column: int, kind: int, near_m: float, far_m: float) -> int:
    """Append a span unless it is empty, and return the new number of spans."""
    span = spans[count]
    span.column = column
    span.kind = kind
    span.near_m = near_m
    span.far_m = far_m
    span.next_far_m = far_m
    return count + (far_m > near_m)


@inner_kernel
def _are_joined(range_m: float, other_range_m: float, spacing_rad: float) -> bool:
    """Return whether neighbouring columns that end at these ranges end on one surface."""
    gap_m = min(range_m, other_range_m) * spacing_rad
    step_m = abs(range_m - other_range_m)
    return (step_m <= _MAX_JOIN_SLOPE * gap_m) & (step_m * step_m + gap_m * gap_m <= _MAX_JOIN_M**2)


@inner_kernel
def _join_surfaces(columns: Columns, params: JoinParams, rays: Rays, hits: np.ndarray) -> int:
    """Turn each surface within range into a hit, and return their number."""
    summaries, _, surfaces = columns
    has_wedge, speck_rays, cell_m, max_range_m = params
    directions, spacing_rad, is_planar = rays.directions, rays.spacing_rad, rays.is_planar
    num_columns = len(summaries)
    count = 0
    for column in range(num_columns):
        previous = column - 1 if column else num_columns - 1
        following = column + 1 if column + 1 < num_columns else 0
        along_x, along_y = directions[column, X], directions[column, Y]
        for index in range(summaries[column].num_surfaces):
            surface = surfaces[column, index]
            range_m = surface.near_m
            if range_m > max_range_m:
                continue
            gap_m = max(range_m, cell_m) * spacing_rad
            is_top = surface.far_m > range_m
            is_narrow = _is_passed(summaries, surfaces, has_wedge, column, surface, _THIN_CELLS * cell_m / gap_m)
            speck_columns = max(_SPECK_M / gap_m, speck_rays)
            height_m = surface.top_m - surface.bottom_m
            is_small = not is_top and height_m < speck_columns * gap_m

            hit = hits[count]
            hit.bottom_m = surface.bottom_m
            hit.top_m = surface.top_m
            hit.is_thin = is_narrow or is_top or (height_m <= gap_m and not is_planar)
            hit.is_speck = is_small and _is_passed(summaries, surfaces, has_wedge, column, surface, speck_columns)
            hit.size_m = (range_m + cell_m) * spacing_rad if hit.is_thin else np.inf if is_planar else height_m
            start_x, start_y = range_m * along_x, range_m * along_y
            end_m = min(surface.far_m, max_range_m)
            end_x, end_y = end_m * along_x, end_m * along_y

            # The surface is the near side of what stands there, so its cell lies half a cell further in.
            inward_x, inward_y = (0.0, 0.0) if is_narrow else (along_x, along_y)
            if not (is_top or is_narrow):
                before_m = _nearest_to(summaries, surfaces, previous, surface) if has_wedge[previous] else np.inf
                after_m = _nearest_to(summaries, surfaces, following, surface) if has_wedge[column] else np.inf
                is_joined = _are_joined(range_m, after_m, spacing_rad)
                uses_following = is_joined or abs(after_m - range_m) < abs(before_m - range_m)
                neighbour, neighbour_m = (following, after_m) if uses_following else (previous, before_m)
                if abs(neighbour_m - range_m) < _MAX_GRAZING_SHARE * range_m:
                    step_x = neighbour_m * directions[neighbour, X] - start_x
                    step_y = neighbour_m * directions[neighbour, Y] - start_y
                    side = math.copysign(1, step_y * along_x - step_x * along_y)
                    length_m = math.sqrt(step_x * step_x + step_y * step_y) + 1e-9
                    inward_x, inward_y = side * step_y / length_m, -side * step_x / length_m
                    if is_joined:
                        end_x, end_y = start_x + step_x, start_y + step_y
            hit.start_x_m = start_x + inward_x * cell_m / 2
            hit.start_y_m = start_y + inward_y * cell_m / 2
            hit.end_x_m = end_x if is_top else end_x + inward_x * cell_m / 2
            hit.end_y_m = end_y if is_top else end_y + inward_y * cell_m / 2
            if count and _continues(hits[count - 1], hit, cell_m):
                hits[count - 1].end_x_m, hits[count - 1].end_y_m = hit.end_x_m, hit.end_y_m
            else:
                count += 1
    return count


@inner_kernel
def _continues(first: Any, second: Any, cell_m: float) -> bool:
    """Return whether the second hit goes straight on from the first, so that one hit will do for both."""
    tolerance_m = _STRAIGHT_CELLS * cell_m
    gap_m = abs(second.start_x_m - first.end_x_m) + abs(second.start_y_m - first.end_y_m)
    rise_m = abs(second.top_m - first.top_m) + abs(second.bottom_m - first.bottom_m)
    # Moving the first one's end turns it. This is twice the area that it sweeps.
    whole_x, whole_y = second.end_x_m - first.start_x_m, second.end_y_m - first.start_y_m
    swept_m2 = (first.end_x_m - first.start_x_m) * whole_y - (first.end_y_m - first.start_y_m) * whole_x
    length_m2 = whole_x * whole_x + whole_y * whole_y
    is_straight = (swept_m2 * swept_m2 <= tolerance_m * tolerance_m * length_m2) & (length_m2 <= _MAX_HIT_M**2)
    is_solid = not (first.is_thin | first.is_speck | second.is_thin | second.is_speck)
    return is_solid & is_straight & (gap_m <= tolerance_m) & (rise_m <= _SAME_HEIGHT_M / 2)


@inner_kernel
def _share_heights(surface: Any, other: Any) -> bool:
    return max(surface.bottom_m, other.bottom_m) <= min(surface.top_m, other.top_m) + _SAME_HEIGHT_M


@inner_kernel
def _nearest_to(summaries: np.ndarray, surfaces: np.ndarray, column: int, surface: Any) -> float:
    """Return the range of the column's surface that is nearest to `surface` and at its heights, or infinity."""
    nearest_m = np.inf
    for index in range(summaries[column].num_surfaces):
        other = surfaces[column, index]
        if _share_heights(surface, other) and abs(other.near_m - surface.near_m) < abs(nearest_m - surface.near_m):
            nearest_m = other.near_m
    return nearest_m


@inner_kernel
def _is_passed(
    summaries: np.ndarray, surfaces: np.ndarray, has_wedge: np.ndarray, column: int, surface: Any, offset: float
) -> bool:
    """Return whether rays pass a surface on both sides, `offset` columns away. Beyond the view's edge, none does."""
    num_columns = len(summaries)
    steps = min(math.ceil(offset), num_columns - 1)
    is_passed = True
    for side in (column - steps, column + steps):
        if not (0 <= side < num_columns or has_wedge[num_columns - 1]):
            is_passed = False
        elif is_passed:
            other_column = side - num_columns if side >= num_columns else side
            for index in range(summaries[other_column].num_surfaces):
                other = surfaces[other_column, index]
                if _share_heights(surface, other) and other.near_m < surface.near_m + _PASSED_M:
                    is_passed = False
    return is_passed
