"""Turning a planar lidar's scans into rays."""

from __future__ import annotations

import math

import numpy as np

from mapper.errors import InputError
from mapper.kernels import kernel, parallel_for
from mapper.sensors.columns import JoinParams, join_columns, new_columns
from mapper.sensors.rays import FLOOR, MAX_WEDGE_RAD, Rays, empty_rays

# Beams that are further apart than this many usual gaps say nothing of the ground between them.
_MAX_GAPS_PER_WEDGE = 2.5
# The spacing of beams that all have one bearing.
_DEFAULT_SPACING_RAD = math.radians(1)


class LidarTracer:
    """The `RayTracer` of a planar lidar, at any height.

    A range of 0 or NaN says nothing. One from `max_range_m` on says that the beam hit nothing, so that its way is free.

    Args:
        bearings: Each beam's angle [beam] to the left of the sensor's heading, in radians and in any order.
        max_range_m: The lidar's range.
        cell_m: The side of a map cell.
        range_m: How far readings are mapped. By default, as far as the lidar reaches.
    """

    def __init__(
        self, bearings: np.ndarray, max_range_m: float, cell_m: float = 0.05, range_m: float = math.inf
    ) -> None:
        self.range_m = float(min(range_m, max_range_m))
        self._max_range_m = np.float32(max_range_m)
        angles = np.asarray(bearings, float) % (2 * np.pi)
        order = np.argsort(angles)
        gaps = np.diff(angles[order], append=angles[order[0]] + 2 * np.pi)
        # The columns begin after the widest gap, so that only a full circle has a wedge between its two ends.
        first = int(gaps.argmax()) + 1
        self._beam_of_column = np.roll(order, -first)
        gaps = np.roll(gaps, -first)

        inner_gaps = gaps[:-1][gaps[:-1] > 0]
        self._spacing_rad = float(np.median(inner_gaps)) if len(inner_gaps) else _DEFAULT_SPACING_RAD
        sorted_angles = angles[self._beam_of_column]
        self._directions = np.column_stack([np.cos(sorted_angles), np.sin(sorted_angles)])
        self._join_params = JoinParams(
            has_wedge=gaps <= min(_MAX_GAPS_PER_WEDGE * self._spacing_rad, MAX_WEDGE_RAD),
            speck_rays=1,
            cell_m=float(cell_m),
            range_m=self.range_m,
        )

    def new_rays(self, rows: int) -> Rays:
        """Return room for the rays of `rows` scans."""
        return empty_rays(rows, self._directions, self._spacing_rad, is_planar=True)

    def trace(self, readings_m: np.ndarray, rows: np.ndarray, rays: Rays, heights_m: np.ndarray | None = None) -> None:
        """Turn scans [batch, beam] or [batch, 1, beam] into rays. The sensor's height makes no difference."""
        num_beams = len(self._beam_of_column)
        if readings_m.shape[1:] not in ((num_beams,), (1, num_beams)):
            raise InputError(f"The scan has shape {readings_m.shape[1:]}, but the lidar has {num_beams} beams.")
        ranges_m = np.ascontiguousarray(readings_m, np.float32).reshape(len(readings_m), num_beams)
        parallel_for(_trace, rows, ranges_m, self._beam_of_column, self._max_range_m, self._join_params, rays)


@kernel
def _trace(
    rows: np.ndarray,
    ranges_m: np.ndarray,
    beam_of_column: np.ndarray,
    max_range_m: np.float32,
    params: JoinParams,
    rays: Rays,
) -> None:
    """Give each beam one blocker, one free stretch and, if it has an echo, one surface."""
    columns = new_columns(len(beam_of_column))
    summaries, stretches, surfaces = columns
    views, blockers = rays.views, rays.blockers
    for row in rows:
        rays.readings[row].num_blockers = len(beam_of_column)
        for column, beam in enumerate(beam_of_column):
            has_reading = ranges_m[row, beam] > 0
            range_m = min(ranges_m[row, beam], max_range_m) if has_reading else np.float32(0)
            view = views[row, column]
            view.low_slope = view.high_slope = 0
            view.first_blocker = column
            view.end_blocker = column + 1
            blocker = blockers[row, column]
            blocker.low_slope = blocker.high_slope = 0
            blocker.range_m = range_m - params.cell_m

            summary = summaries[column]
            summary.num_stretches = has_reading
            summary.num_surfaces = has_reading and range_m < max_range_m
            summary.blind_m = 0
            summary.reach_m = range_m
            stretch = stretches[column, 0]
            stretch.kind = FLOOR  # It becomes CROSSED, since rays at a height of 0 never come down on it.
            stretch.near_m = 0
            stretch.far_m = range_m
            surface = surfaces[column, 0]
            surface.near_m = surface.far_m = range_m
            surface.bottom_m = surface.top_m = 0
        join_columns(columns, params, rays, row)
