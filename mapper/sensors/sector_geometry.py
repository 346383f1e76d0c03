"""Tables that are computed once for a camera, so that projecting each of its images is cheap."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.frames import X, Y, ego_cell_centres
from mapper.sensors.camera import Camera
from mapper.sensors.ground import DROP_DEPTH_M

#: The sector of a cell or pixel that is outside the camera's view.
NO_SECTOR = -1
#: The rows of `SectorGeometry.depth_limits_m`. Beyond the first depth, a pixel certainly shows floor. Short of the
#: second, it certainly does not. Beyond the third, it is certainly too high to be an obstacle. Beyond the fourth, it
#: may show a drop.
FLOOR_BEYOND, NOT_FLOOR_WITHIN, TOO_HIGH_BEYOND, MAYBE_DROP_BEYOND = range(4)
#: The columns of `SectorGeometry.view_spans`.
FIRST_COLUMN, END_COLUMN = range(2)

_MAX_SECTORS = 128
# These factors keep a depth limit on its safe side, in spite of rounding.
_JUST_ABOVE = 1.0001
_JUST_BELOW = 0.9999


class SectorGeometry(NamedTuple):
    """How a camera's pixels, the sectors of its view and the cells of the egocentric map relate.

    Attributes:
        ahead_slopes: Metres ahead per metre of depth, for each image row.
        up_slopes: Metres up per metre of depth, for each image row.
        left_slopes: Metres to the left per metre of depth, for each image column.
        depth_limits_m: Depths [limit, image row] that classify a pixel by a comparison alone.
        sector_of_cell: The sector [row, column] that each cell of the map lies in, counted from the left.
        view_spans: For each row of the map, the range of columns whose cells have a sector.
        num_sectors: The number of sectors that the view is cut into.
        half_width_slope: The tangent of half the horizontal field of view.
        mount_height_m: The camera's height above the floor.
        max_depth_m: The camera's range.
        lowest_obstacle_m: Lower points are floor.
        highest_obstacle_m: Higher points are ignored.
        cell_m: The side of a cell.
    """

    ahead_slopes: np.ndarray
    up_slopes: np.ndarray
    left_slopes: np.ndarray
    depth_limits_m: np.ndarray
    sector_of_cell: np.ndarray
    view_spans: np.ndarray
    num_sectors: int
    half_width_slope: float
    mount_height_m: float
    max_depth_m: float
    lowest_obstacle_m: float
    highest_obstacle_m: float
    cell_m: float


def sector_geometry(camera: Camera, cells: int, cell_m: float, obstacle_band_m: tuple[float, float]) -> SectorGeometry:
    """Return the tables for a camera and an egocentric map of `cells` cells a side."""
    num_sectors = min(camera.width, _MAX_SECTORS)
    centres_m = ego_cell_centres(cells, cell_m)
    # This runs from 0 at the view's left edge to 1 at its right edge.
    across_view = 0.5 - centres_m[..., Y] / centres_m[..., X] / (2 * camera.half_width_slope)
    is_in_view = (across_view >= 0) & (across_view < 1)
    first_columns = is_in_view.argmax(axis=1)
    end_columns = first_columns + is_in_view.sum(axis=1)

    ahead_slopes, up_slopes = camera.row_slopes()
    lowest_obstacle_m, highest_obstacle_m = obstacle_band_m
    return SectorGeometry(
        ahead_slopes=ahead_slopes,
        up_slopes=up_slopes,
        left_slopes=camera.column_slopes(),
        depth_limits_m=_depth_limits_m(camera, lowest_obstacle_m, highest_obstacle_m),
        sector_of_cell=np.where(is_in_view, across_view * num_sectors, NO_SECTOR).astype(np.int32),
        view_spans=np.column_stack([first_columns, end_columns]).astype(np.uint64),
        num_sectors=num_sectors,
        half_width_slope=camera.half_width_slope,
        mount_height_m=float(camera.mount_height_m),
        max_depth_m=float(camera.max_depth_m),
        lowest_obstacle_m=float(lowest_obstacle_m),
        highest_obstacle_m=float(highest_obstacle_m),
        cell_m=float(cell_m),
    )


def _depth_limits_m(camera: Camera, lowest_obstacle_m: float, highest_obstacle_m: float) -> np.ndarray:
    """Return the depth limits [limit, image row].

    They hold only for a level camera within the band of obstacles. Any other camera gets limits that no pixel meets.
    """
    limits_m = np.empty((4, camera.height), np.float32)
    if camera.pitch_down_deg or not lowest_obstacle_m < camera.mount_height_m < highest_obstacle_m:
        limits_m[FLOOR_BEYOND] = np.inf
        limits_m[NOT_FLOOR_WITHIN] = 0
        limits_m[TOO_HIGH_BEYOND] = np.inf
        limits_m[MAYBE_DROP_BEYOND] = 0
        return limits_m

    _, up_slopes = camera.row_slopes()
    # A row that never leaves the band gets an infinite depth. `abs` undoes a division by minus zero.
    with np.errstate(divide="ignore"):
        floor_depths_m = np.abs((camera.mount_height_m - lowest_obstacle_m) / np.maximum(-up_slopes, 0))
        limits_m[MAYBE_DROP_BEYOND] = np.abs((camera.mount_height_m + DROP_DEPTH_M) / np.maximum(-up_slopes, 0))
        too_high_depths_m = np.abs((highest_obstacle_m - camera.mount_height_m) / np.maximum(up_slopes, 0))
    limits_m[FLOOR_BEYOND] = floor_depths_m * _JUST_ABOVE
    limits_m[NOT_FLOOR_WITHIN] = floor_depths_m * _JUST_BELOW
    limits_m[TOO_HIGH_BEYOND] = too_high_depths_m * _JUST_ABOVE
    return limits_m
