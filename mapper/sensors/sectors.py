"""The kernels that project a depth image into an egocentric map.

The view is cut into narrow sectors. Each sector is free up to its nearest obstacle, which includes the floor that is
too near to be in the image. Beyond that obstacle, only the floor and the tops of furniture that are really seen are
marked. Where the floor falls away, as at the top of a staircase, its edge is an obstacle.

    robot >  free  free  free | table top | shadow: unknown | floor that is seen | wall
"""

from __future__ import annotations

import numpy as np

from mapper.frames import EXPLORED_CHANNEL, OCCUPIED_CHANNEL
from mapper.kernels import inner_kernel, kernel, prefetch
from mapper.sensors.ground import DROP_DEPTH_M
from mapper.sensors.sector_geometry import (
    END_COLUMN,
    FIRST_COLUMN,
    FLOOR_BEYOND,
    MAYBE_DROP_BEYOND,
    NO_SECTOR,
    NOT_FLOOR_WITHIN,
    TOO_HIGH_BEYOND,
    SectorGeometry,
)

# What a pixel shows. Where two kinds fall into one cell, the higher number wins.
_NOTHING, _FLOOR, _OBSTACLE = range(3)
# Two neighbouring obstacle pixels lie on one top if they differ by less than this in height and in distance.
_MAX_TOP_RISE_M = 0.02
_MAX_TOP_GAP_M = 0.3
# A hole without readings that is taller than this share of the image may hide an obstacle.
_MAX_HOLE_SHARE = 0.1
# A drop must be deeper by this much for each metre of depth, since a noisy pixel may show its neighbour's point.
_DROP_PER_M = 0.035
# The first floor in a column may be this far below its declared level.
_MAX_HEIGHT_ERROR_M = 0.3
# These are float32, since plain numbers would turn the kernel's arithmetic into double precision.
_ZERO = np.float32(0)
_ONE = np.float32(1)
# A vectorised loop takes this many pixels at a time.
_PIXELS_PER_PASS = 32
_PIXELS_PER_CACHE_LINE = 16
_PREFETCH_COLUMNS_AHEAD = 4


@kernel
def project_depth(rows: np.ndarray, depth_columns: np.ndarray, geometry: SectorGeometry, maps: np.ndarray) -> None:
    """Project the depth images of `rows`.

    Args:
        rows: The rows of the batch to work on.
        depth_columns: Depth in metres, float32 [batch, column, row].
        geometry: The tables for the camera and the map.
        maps: Zeros, float32 [batch, (occupied, explored), cells, cells], in which cells are set to 1.
    """
    cells = maps.shape[2]
    sector_of_cell = geometry.sector_of_cell
    view_spans = geometry.view_spans
    for row in rows:
        occupied = maps[row, OCCUPIED_CHANNEL]
        explored = maps[row, EXPLORED_CHANNEL]
        free_range_m = np.zeros(geometry.num_sectors)
        surfaces = np.zeros((geometry.num_sectors, cells), np.uint8)
        _trace_columns(depth_columns[row], geometry, free_range_m, surfaces, occupied)

        for y in range(np.uint64(cells)):
            ahead_cells = np.uint64(cells - 1) - y
            ahead_m = (ahead_cells + 0.5) * geometry.cell_m
            for x in range(view_spans[y, FIRST_COLUMN], view_spans[y, END_COLUMN]):
                sector = np.uint32(sector_of_cell[y, x])
                surface = surfaces[sector, ahead_cells]
                is_explored = (surface != _NOTHING) | (ahead_m < free_range_m[sector])
                explored[y, x] = _ONE if is_explored else _ZERO
                if surface == _OBSTACLE:
                    occupied[y, x] = 1
            # Every occupied cell is explored too.
            for x in range(np.uint64(cells)):
                explored[y, x] = _ONE if explored[y, x] + occupied[y, x] > 0 else _ZERO


@kernel
def _trace_columns(
    depth_columns: np.ndarray,
    geometry: SectorGeometry,
    free_range_m: np.ndarray,
    surfaces: np.ndarray,
    occupied: np.ndarray,
) -> None:
    """Walk up each column of one image, from the floor near the robot to the things further away.

    Args:
        depth_columns: Depth in metres [column, row].
        geometry: The tables for the camera and the map.
        free_range_m: Receives how far ahead [sector] each sector is free.
        surfaces: Receives the level surfaces [sector, cells ahead] that are seen beyond that: _FLOOR, or _OBSTACLE for
            the top of a piece of furniture.
        occupied: The occupied channel [cells, cells], in which the cell of each obstacle pixel is set to 1.
    """
    cells = len(occupied)
    cells_per_m = 1 / geometry.cell_m
    num_sectors = geometry.num_sectors
    ahead_slopes = geometry.ahead_slopes
    up_slopes = geometry.up_slopes
    depth_limits_m = geometry.depth_limits_m
    inverse_ahead_slopes = 1 / ahead_slopes
    is_camera_level = ahead_slopes[0] == ahead_slopes[-1]
    height = depth_columns.shape[1]
    max_depth_m = np.nextafter(np.float32(geometry.max_depth_m), np.float32(0))
    # In a vectorised loop, loading these is quicker than counting.
    pixel_indices = np.arange(height).astype(np.int32)
    obstacle_range_m = np.full(num_sectors, np.inf)

    for column in range(len(depth_columns)):
        for pixel in range(0, height, _PIXELS_PER_CACHE_LINE):
            prefetch(depth_columns, (column + _PREFETCH_COLUMNS_AHEAD) * height + pixel)
        left_slope = geometry.left_slopes[column]
        sectors_left = num_sectors * left_slope / (2 * geometry.half_width_slope)

        # Most columns begin with plain floor, which is taken in one step.
        top_pixel, floor_top_pixel = _find_relevant_pixels(
            depth_columns, column, pixel_indices, depth_limits_m, max_depth_m
        )
        pixel = height
        floor_m = -_MAX_HEIGHT_ERROR_M
        edge_m = 0.0  # where the floor was last seen at its declared level
        floor_sector = num_sectors / 2 - sectors_left * inverse_ahead_slopes[0]
        if floor_top_pixel < height - 1 and 0 <= floor_sector < num_sectors:
            floor_index = np.uint64(floor_sector)
            if obstacle_range_m[floor_index] == np.inf:
                floor_range_m = depth_columns[column, np.uint64(floor_top_pixel)] * ahead_slopes[0]
                free_range_m[floor_index] = max(free_range_m[floor_index], floor_range_m)
                pixel = floor_top_pixel + 1

        last_kind = _NOTHING
        last_ahead_m = 0.0
        last_up_m = 0.0
        last_sector = NO_SECTOR
        hole_pixels = 0
        while pixel > top_pixel:
            pixel -= 1
            index = np.uint64(pixel)
            depth_m = depth_columns[column, index]
            if not 0 < depth_m < geometry.max_depth_m:
                last_kind = _NOTHING
                hole_pixels += 1
                if hole_pixels > _MAX_HOLE_SHARE * height and last_sector >= 0:
                    obstacle_range_m[last_sector] = min(obstacle_range_m[last_sector], last_ahead_m)
                continue
            hole_pixels = 0

            ahead_m = depth_m * ahead_slopes[index]
            up_m = geometry.mount_height_m + depth_m * up_slopes[index]
            if up_m > geometry.highest_obstacle_m or ahead_m <= 0:
                last_kind = _NOTHING
                continue
            sector_position = num_sectors / 2 - sectors_left * inverse_ahead_slopes[index]
            sector = int(sector_position) if 0 <= sector_position < num_sectors else NO_SECTOR

            drop_m = DROP_DEPTH_M + _DROP_PER_M * depth_m
            if up_m < floor_m - drop_m:
                last_kind = _NOTHING
                if sector >= 0 and edge_m < obstacle_range_m[sector]:
                    obstacle_range_m[sector] = edge_m
                    if edge_m > 0:
                        _mark_obstacle(occupied, edge_m * cells_per_m, left_slope * inverse_ahead_slopes[index])
                continue

            # `continues_surface` says whether the ground between this pixel and the one below it should be filled in.
            if up_m < geometry.lowest_obstacle_m:
                kind = _FLOOR
                floor_m = min(up_m, 0.0)
                edge_m = ahead_m if up_m > -drop_m else edge_m
                continues_surface = sector >= 0 and ahead_m > obstacle_range_m[np.uint64(sector)]
                if sector >= 0:
                    free_range_m[np.uint64(sector)] = max(free_range_m[np.uint64(sector)], ahead_m)
            else:
                kind = _OBSTACLE
                continues_surface = (
                    sector >= 0 and abs(up_m - last_up_m) < _MAX_TOP_RISE_M and ahead_m - last_ahead_m < _MAX_TOP_GAP_M
                )
                if sector >= 0:
                    obstacle_range_m[sector] = min(obstacle_range_m[sector], ahead_m)
                _mark_obstacle(occupied, ahead_m * cells_per_m, left_slope * inverse_ahead_slopes[index])
                # To a level camera, the pixels further up the same wall have the same depth, and add nothing.
                while is_camera_level and pixel > top_pixel and depth_columns[column, np.uint64(pixel - 1)] == depth_m:
                    pixel -= 1
                up_m = geometry.mount_height_m + depth_m * up_slopes[pixel]

            if continues_surface and kind == last_kind:
                first_cell = int(last_ahead_m * cells_per_m + 0.5)
                end_cell = min(int(ahead_m * cells_per_m + 0.5), cells)
                for cell in range(first_cell, end_cell):
                    surfaces[sector, cell] = max(surfaces[sector, cell], kind)
            last_kind = kind
            last_ahead_m = ahead_m
            last_up_m = up_m
            last_sector = sector

    # A sector with an obstacle is free up to it. One without is free as far as its floor was seen.
    for sector in range(num_sectors):
        if obstacle_range_m[sector] < np.inf:
            free_range_m[sector] = obstacle_range_m[sector]


@inner_kernel
def _mark_obstacle(occupied: np.ndarray, surface_cells: float, left_per_ahead: float) -> None:
    """Mark the cell of a surface that is `surface_cells` ahead, if it is on the map."""
    cells = len(occupied)
    # The surface is the near edge of what stands there, so its cell lies half a cell further on.
    ahead_cells = surface_cells + 0.5 / np.sqrt(1 + left_per_ahead * left_per_ahead)
    right_cells = cells / 2 - ahead_cells * left_per_ahead
    if ahead_cells < cells and 0 <= right_cells < cells:
        occupied[cells - 1 - int(ahead_cells), int(right_cells)] = 1


@inner_kernel
def _find_relevant_pixels(
    depth_columns: np.ndarray,
    column: int,
    pixel_indices: np.ndarray,
    depth_limits_m: np.ndarray,
    max_depth_m: np.float32,
) -> tuple[int, int]:
    """Return the two image rows between which a column must be looked at pixel by pixel.

    Above the first there is only more of the same wall, and what is too high to be an obstacle. From the second down
    there is only plain floor, which leads ever further away from the robot.
    """
    bottom = np.uint64(depth_columns.shape[1] - 1)
    top_pixel = np.int32(bottom)
    floor_top_pixel = np.int32(0)
    # The conditions use `&` and `|`, so that the loop has no branches and is vectorised.
    # The last pixels get a pass of their own, which overlaps the first, since a remainder would not be vectorised.
    pass_pixels = min(np.uint64(_PIXELS_PER_PASS), bottom)
    for first, end in ((np.uint64(0), bottom - bottom % np.uint64(_PIXELS_PER_PASS)), (bottom - pass_pixels, bottom)):
        for pixel in range(first, end):
            below = pixel + np.uint64(1)
            depth_m = depth_columns[column, pixel]
            depth_below_m = depth_columns[column, below]
            has_reading = (depth_m > 0) & (depth_m < max_depth_m)

            is_floor = (depth_m > depth_limits_m[FLOOR_BEYOND, pixel]) & (
                depth_m < depth_limits_m[MAYBE_DROP_BEYOND, pixel]
            )
            is_floor_below = depth_below_m > depth_limits_m[FLOOR_BEYOND, below]
            is_plain_floor = has_reading & is_floor & (depth_m >= depth_below_m) & is_floor_below

            is_too_high = depth_m > depth_limits_m[TOO_HIGH_BEYOND, pixel]
            is_same_wall = (depth_m == depth_below_m) & (depth_below_m < depth_limits_m[NOT_FLOOR_WITHIN, below])
            adds_nothing = has_reading & (is_too_high | is_same_wall)

            index = pixel_indices[pixel]
            top_pixel = np.int32(min(top_pixel, np.int32(bottom) if adds_nothing else index))
            floor_top_pixel = np.int32(max(floor_top_pixel, np.int32(0) if is_plain_floor else np.int32(index + 1)))
    return int(top_pixel), int(floor_top_pixel)
