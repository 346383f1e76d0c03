"""Telling floor, obstacles and drops apart in a depth image, by walking up each column from the robot's feet.

Neighbouring rays that end at one range form a *run*, and a run is judged by its height above the floor. The floor's
level is carried along the column, so that a gentle ramp, or a camera that is tilted a little more than it should be,
makes neither an obstacle nor a drop.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mapper.kernels import inner_kernel, kernel, prefetch
from mapper.sensors.columns import MAX_STRETCHES, Columns
from mapper.sensors.fans import Fan
from mapper.sensors.rays import DARK, DROP, FLOOR, MAX_PER_COLUMN

# A depth camera's error in range: a constant, and a part that grows with the square of the range.
_NOISE_M = 0.02
_NOISE_PER_M2 = 0.004

# The floor may rise or fall by this much a metre where it is seen, and fall by the second figure where it is not.
_MAX_FLOOR_SLOPE = 0.1
_MAX_UNSEEN_SLOPE = 0.035
#: A drop is deeper than this, or than the lowest obstacle is high, or than half the camera's height.
DROP_DEPTH_M = 0.08
# Fewer rays below the floor are false readings.
_MIN_DROP_RAYS = 3
# If a drop is the first thing in view, its edge may be anywhere from here on.
_NEAREST_EDGE_M = 0.25

# Rays without a reading may have met something dark. They did not, if the floor goes on this soon after them.
_MAX_HOLE_M = 0.15
# Nor did they if they are as few as this, and cover no more than this much floor.
_STRAY_RAYS = 2
_MAX_STRAY_HOLE_M = 1.0
# A camera has a least range, so the floor that is nearer than this may give no reading.
_LEAST_RANGE_M = 0.75

# Two runs lie on one level top if they differ by less than this in height and in range.
_MAX_TOP_RISE_M = 0.03
_MAX_TOP_GAP_M = 0.3

_PIXELS_PER_CACHE_LINE = 16
_PREFETCH_COLUMNS_AHEAD = 4

# These are float32, since plain numbers would turn the vectorised loops into double precision.
_ZERO = np.float32(0)
_NO_HEIGHT = np.float32(np.inf)
_PLAIN_FLOOR_M = np.float32(0.015)

# How far the walk along one column has come.
_WALK = np.dtype(
    [
        ("floor_m", "f8"),  # the floor's level
        ("floor_range_m", "f8"),  # where the floor was last seen
        ("range_m", "f8"),  # where the last run ended, leaving out those below the floor
        ("height_m", "f8"),  # the height of the last run's top
        ("slope", "f8"),  # the slope of its highest ray
        ("missing_rays", "i8"),  # how many rays since then had no reading
        ("drop_rays", "i8"),  # how many rays have gone below the floor since it was last seen
        ("drop_near_m", "f8"),
        ("drop_far_m", "f8"),
        ("is_on_floor", "?"),  # whether the last stretch is floor that goes on up to the next run
        ("was_obstacle", "?"),  # whether the last run was an obstacle
    ],
    align=True,
)


class WalkParams(NamedTuple):
    """What a column's points are measured against.

    Attributes:
        max_depth_m: The camera's range.
        lowest_obstacle_m: Lower points are floor.
        highest_obstacle_m: Higher points are ignored.
        cell_m: The side of a map cell.
    """

    max_depth_m: float
    lowest_obstacle_m: float
    highest_obstacle_m: float
    cell_m: float


class Workspace(NamedTuple):
    """The arrays that the walk works in, so that it allocates none.

    Attributes:
        ranges_m: The range [ray] at which each ray of a column ends.
        heights_m: The height [ray] at which it ends.
        ray_indices: 0, 1, 2 and so on. In a vectorised loop, loading these is quicker than counting.
        walks: One record of how far the walk has come.
    """

    ranges_m: np.ndarray
    heights_m: np.ndarray
    ray_indices: np.ndarray
    walks: np.ndarray


@kernel
def new_workspace(max_rays: int) -> Workspace:
    """Return room for walking along columns of up to `max_rays` rays."""
    ray_indices = np.empty(max_rays, np.int32)
    for ray in range(max_rays):
        ray_indices[ray] = ray
    return Workspace(np.empty(max_rays, np.float32), np.empty(max_rays, np.float32), ray_indices, np.empty(1, _WALK))


class _Run(NamedTuple):
    """Neighbouring rays that end at one range, with the heights and slopes of the lowest and the highest of them."""

    range_m: float
    bottom_m: float
    top_m: float
    low_slope: float
    high_slope: float
    num_rays: int


class _Kind(NamedTuple):
    """What a run shows, and how many of its rays went below the floor."""

    is_floor: bool
    is_obstacle: bool
    is_too_high: bool
    rays_below: int


@inner_kernel
def walk_columns(
    depths_m: np.ndarray,
    camera_m: float,
    fan: Fan,
    params: WalkParams,
    workspace: Workspace,
    columns: Columns,
    views: np.ndarray,
    blockers: np.ndarray,
) -> int:
    """Find what each column of one image shows.

    Args:
        depths_m: Depth in metres, float32, flattened from [image column, image row].
        camera_m: The camera's height above the floor.
        fan: The camera's columns.
        params: The camera's range, and the heights of obstacles.
        workspace: Arrays to work in.
        columns: Receives each column's stretches and surfaces.
        views: Receives a VIEW for each column.
        blockers: Receives their BLOCKER records.

    Returns:
        The number of blockers.
    """
    summaries, stretches, surfaces = columns
    _, spacing_rad, _, is_level, num_rays, pixels, out_slopes, up_slopes = fan
    ranges_m, heights_m, ray_indices, walks = workspace
    num_blockers = 0

    for column in range(len(summaries)):
        walk, summary, view = walks[0], summaries[column], views[column]
        _begin_walk(walk, summary, stretches[column, 0])
        view.first_blocker = view.end_blocker = num_blockers
        count = num_rays[column]
        if not count:
            view.low_slope, view.high_slope = np.inf, -np.inf
            continue
        if is_level:
            _level_points(depths_m, column, out_slopes, up_slopes, camera_m, params, ranges_m, heights_m)
            view.high_slope = up_slopes[0, 0] / out_slopes[column, 0]
            view.low_slope = up_slopes[0, count - 1] / out_slopes[column, 0]
        else:
            _tilted_points(
                depths_m, column, count, pixels, out_slopes, up_slopes, camera_m, params, ranges_m, heights_m
            )
            view.high_slope = up_slopes[column, 0] / out_slopes[column, 0]
            view.low_slope = up_slopes[column, count - 1] / out_slopes[column, count - 1]

        top_ray, floor_ray = _find_relevant_rays(heights_m, count, ray_indices, params)
        if floor_ray < count:  # Most columns begin with plain floor, which is taken in one step.
            summary.blind_m = ranges_m[count - 1]
            summary.reach_m = stretches[column, 0].far_m = walk.range_m = walk.floor_range_m = ranges_m[floor_ray]
            walk.slope = -camera_m / walk.range_m

        ray = floor_ray - 1
        while ray >= top_ray:
            if ranges_m[np.uint64(ray)] == 0:
                walk.missing_rays += 1
                ray -= 1
                continue
            run = _run_from(ranges_m, heights_m, ray, top_ray, camera_m, spacing_rad)
            ray -= run.num_rays
            kind = _classify(walk, run, camera_m, spacing_rad, params)
            if walk.missing_rays and not _is_hole_harmless(walk, run, kind):
                _add_blocker(view, blockers, walk.slope, run.low_slope, walk.range_m - params.cell_m)
                if not walk.drop_rays:
                    _add_stretch(summary, stretches[column], DARK, walk.range_m, run.range_m)
                walk.is_on_floor = walk.was_obstacle = False
            _follow_ground(walk, run, kind, summary, stretches[column], camera_m)
            if kind.is_obstacle:
                _add_surface(walk, run, summary, surfaces[column], params)
            if kind.is_obstacle or kind.is_too_high or run.top_m >= camera_m:
                range_m = _blocked_from_m(run, spacing_rad, params)
                _add_blocker(view, blockers, run.low_slope - spacing_rad, run.high_slope + spacing_rad, range_m)
            _step_past(walk, run, kind, summary)

        _end_drop(walk, summary, stretches[column], np.inf)
        if walk.missing_rays:
            _add_blocker(view, blockers, walk.slope, np.inf, walk.range_m - params.cell_m)
        num_blockers = view.end_blocker
    return num_blockers


@inner_kernel
def _level_points(
    depths_m: np.ndarray,
    column: int,
    out_slopes: np.ndarray,
    up_slopes: np.ndarray,
    camera_m: float,
    params: WalkParams,
    ranges_m: np.ndarray,
    heights_m: np.ndarray,
) -> None:
    """Fill in where each ray of a level camera's column ends. Without a reading, its range is 0."""
    out_slope = out_slopes[column, 0]
    max_depth_m, origin_m = np.float32(params.max_depth_m), np.float32(camera_m)
    first_pixel = np.uint64(column * len(ranges_m))
    for ray in range(0, len(ranges_m), _PIXELS_PER_CACHE_LINE):
        prefetch(depths_m, (column + _PREFETCH_COLUMNS_AHEAD) * len(ranges_m) + ray)
    for ray in range(np.uint64(len(ranges_m))):
        depth_m = depths_m[first_pixel + ray]
        height_m = origin_m + depth_m * up_slopes[0, ray]
        has_reading = (depth_m > _ZERO) & (depth_m < max_depth_m)
        ranges_m[ray] = depth_m * out_slope if has_reading else _ZERO
        heights_m[ray] = height_m if has_reading else _NO_HEIGHT


@inner_kernel
def _tilted_points(
    depths_m: np.ndarray,
    column: int,
    count: int,
    pixels: np.ndarray,
    out_slopes: np.ndarray,
    up_slopes: np.ndarray,
    camera_m: float,
    params: WalkParams,
    ranges_m: np.ndarray,
    heights_m: np.ndarray,
) -> None:
    """Do the same for any other camera."""
    max_depth_m, origin_m = np.float32(params.max_depth_m), np.float32(camera_m)
    for ray in range(np.uint64(count)):
        depth_m = depths_m[pixels[column, ray]]
        range_m = depth_m * out_slopes[column, ray]
        height_m = origin_m + depth_m * up_slopes[column, ray]
        has_reading = (depth_m > _ZERO) & (depth_m < max_depth_m)
        ranges_m[ray] = range_m if has_reading else _ZERO
        heights_m[ray] = height_m if has_reading else _NO_HEIGHT


@inner_kernel
def _find_relevant_rays(
    heights_m: np.ndarray, count: int, ray_indices: np.ndarray, params: WalkParams
) -> tuple[int, int]:
    """Return the two rays between which a column must be walked.

    The first is the lowest of those at the top that end too high or have no reading. From the second down there is only
    plain floor.
    """
    highest_m = np.float32(params.highest_obstacle_m)
    top_ray = np.int32(count)
    floor_ray = np.int32(0)
    for ray in range(np.uint64(count)):
        index = ray_indices[ray]
        height_m = heights_m[ray]
        top_ray = np.int32(min(top_ray, index if height_m <= highest_m else np.int32(count)))
        floor_ray = np.int32(max(floor_ray, np.int32(0) if abs(height_m) < _PLAIN_FLOOR_M else np.int32(index + 1)))
    return max(int(top_ray) - 1, 0), int(floor_ray)


@inner_kernel
def _begin_walk(walk: Any, summary: Any, first_stretch: Any) -> None:
    """Start at the robot, with a free stretch: the ground that is too near to be in view is taken to be free."""
    walk.floor_m = walk.floor_range_m = walk.range_m = walk.height_m = 0
    walk.slope = -np.inf
    walk.missing_rays = walk.drop_rays = 0
    walk.is_on_floor = True
    walk.was_obstacle = False
    summary.num_stretches = 1
    summary.num_surfaces = 0
    summary.blind_m = np.inf
    summary.reach_m = 0
    first_stretch.kind = FLOOR
    first_stretch.near_m = first_stretch.far_m = 0


@inner_kernel
def _run_from(
    ranges_m: np.ndarray, heights_m: np.ndarray, first_ray: int, top_ray: int, camera_m: float, spacing_rad: float
) -> _Run:
    """Return the run that begins with `first_ray` and goes upwards, to `top_ray` at most, and over any holes in it."""
    first_m = ranges_m[np.uint64(first_ray)]
    tolerance_m = np.float32(_NOISE_M + first_m * max(spacing_rad, _NOISE_PER_M2 * first_m))
    total_m = first_m
    num_readings = 1
    last_ray = first_ray
    ray = first_ray - 1
    while ray >= top_ray:
        range_m = ranges_m[np.uint64(ray)]
        if range_m > _ZERO:
            if abs(range_m - first_m) >= tolerance_m:
                break
            total_m += range_m
            num_readings += 1
            last_ray = ray
        ray -= 1
    bottom_m, top_m = np.float64(heights_m[first_ray]), np.float64(heights_m[last_ray])
    low_slope, high_slope = (bottom_m - camera_m) / first_m, (top_m - camera_m) / ranges_m[last_ray]
    return _Run(total_m / num_readings, bottom_m, top_m, low_slope, high_slope, first_ray - last_ray + 1)


@inner_kernel
def _classify(walk: Any, run: _Run, camera_m: float, spacing_rad: float, params: WalkParams) -> _Kind:
    """Return what a run shows. The far wall of a stairwell is both below the floor and an obstacle."""
    gap_m = run.range_m * spacing_rad
    drop_depth_m = min(DROP_DEPTH_M, params.lowest_obstacle_m, camera_m / 2)
    drop_depth_m += _MAX_UNSEEN_SLOPE * _unseen_m(walk, run, camera_m) + gap_m / 2
    below_m = walk.floor_m - drop_depth_m - run.bottom_m
    rays_below = min(run.num_rays, 1 + int(below_m / gap_m)) if below_m > 0 else 0
    is_too_high = run.bottom_m > params.highest_obstacle_m
    is_obstacle = run.top_m - walk.floor_m >= params.lowest_obstacle_m and not is_too_high
    return _Kind(not (rays_below > 0 or is_obstacle or is_too_high), is_obstacle, is_too_high, rays_below)


@inner_kernel
def _landing_m(walk: Any, run: _Run, camera_m: float) -> float:
    """Return where the run's lowest ray came down to the floor's level, or else the run's own range."""
    return run.range_m * min((camera_m - walk.floor_m) / max(camera_m - run.bottom_m, 1e-6), 1)


@inner_kernel
def _unseen_m(walk: Any, run: _Run, camera_m: float) -> float:
    """Return the length of floor that lies between its last sighting and this run."""
    return max(_landing_m(walk, run, camera_m) - walk.floor_range_m, 0)


@inner_kernel
def _is_hole_harmless(walk: Any, run: _Run, kind: _Kind) -> bool:
    """Return whether the rays without a reading, between the last run and this one, cannot have met an obstacle."""
    hole_m = run.range_m - walk.range_m
    if walk.range_m == 0:
        return walk.missing_rays <= _STRAY_RAYS or (kind.is_floor and hole_m <= _LEAST_RANGE_M)
    return hole_m <= (_MAX_STRAY_HOLE_M if walk.missing_rays <= _STRAY_RAYS else _MAX_HOLE_M)


@inner_kernel
def _follow_ground(walk: Any, run: _Run, kind: _Kind, summary: Any, stretches: np.ndarray, camera_m: float) -> None:
    """Begin, lengthen or end the column's stretches of floor and of drop."""
    if kind.rays_below:
        if not walk.drop_rays:  # The edge is taken to be where the floor was last seen.
            landing_m = _landing_m(walk, run, camera_m)
            walk.drop_near_m = max(walk.range_m, _NEAREST_EDGE_M) if walk.is_on_floor else landing_m
            walk.drop_far_m = 0
            summary.blind_m = min(summary.blind_m, landing_m)
        walk.drop_rays += kind.rays_below
        walk.drop_far_m = max(walk.drop_far_m, run.range_m)
        if not kind.is_obstacle:
            return

    _end_drop(walk, summary, stretches, run.range_m)
    if kind.is_floor:
        max_change_m = _MAX_FLOOR_SLOPE * _unseen_m(walk, run, camera_m)
        change_m = run.bottom_m - walk.floor_m
        is_low_thing = abs(change_m) > max_change_m + _NOISE_M or run.top_m - run.bottom_m > _NOISE_M
        if not is_low_thing:
            walk.floor_m += min(max(change_m, -max_change_m), max_change_m)
        walk.floor_range_m = run.range_m
        summary.blind_m = min(summary.blind_m, run.range_m)
        if not walk.is_on_floor:
            walk.is_on_floor = _add_stretch(summary, stretches, FLOOR, run.range_m, run.range_m)
    # The floor goes on to the foot of an upright face. A lone ray may have come down anywhere on a top.
    if walk.is_on_floor and (kind.is_floor or (kind.is_obstacle and run.num_rays > 1)):
        stretch = stretches[summary.num_stretches - 1]
        stretch.far_m = max(stretch.far_m, run.range_m)
    walk.is_on_floor &= kind.is_floor


@inner_kernel
def _end_drop(walk: Any, summary: Any, stretches: np.ndarray, next_range_m: float) -> None:
    """Close the drop that the walk is in, if it is in one, before whatever stands at `next_range_m`."""
    if walk.drop_rays >= _MIN_DROP_RAYS:
        _add_stretch(summary, stretches, DROP, walk.drop_near_m, min(walk.drop_far_m, next_range_m))
        walk.is_on_floor = False
    elif walk.drop_rays and next_range_m - walk.range_m > _MAX_HOLE_M:
        walk.is_on_floor = False
    walk.drop_rays = 0


@inner_kernel
def _add_stretch(summary: Any, stretches: np.ndarray, kind: int, near_m: float, far_m: float) -> bool:
    """Append a stretch to a column's, and return whether there was room for it."""
    has_room = summary.num_stretches < MAX_STRETCHES
    if has_room:
        stretch = stretches[summary.num_stretches]
        stretch.kind = kind
        stretch.near_m = near_m
        stretch.far_m = far_m
        summary.num_stretches += 1
    return has_room


@inner_kernel
def _add_surface(walk: Any, run: _Run, summary: Any, surfaces: np.ndarray, params: WalkParams) -> None:
    """Append an obstacle's run to a column's surfaces, or lengthen the level top that it belongs to."""
    is_level = abs(run.top_m - walk.height_m) < _MAX_TOP_RISE_M and abs(run.range_m - walk.range_m) < _MAX_TOP_GAP_M
    is_top = walk.was_obstacle and is_level
    near_m = min(run.range_m, walk.range_m) if is_top else run.range_m
    far_m = max(run.range_m, walk.range_m) if is_top else run.range_m
    last = surfaces[max(summary.num_surfaces - 1, 0)]
    if is_top and last.far_m > last.near_m and abs(last.top_m - run.top_m) < _MAX_TOP_RISE_M:
        last.near_m = min(last.near_m, near_m)
        last.far_m = max(last.far_m, far_m)
    elif summary.num_surfaces < MAX_PER_COLUMN:
        surface = surfaces[summary.num_surfaces]
        surface.near_m = near_m
        surface.far_m = far_m
        surface.top_m = min(run.top_m, params.highest_obstacle_m)
        surface.bottom_m = min(max(run.bottom_m, params.lowest_obstacle_m), surface.top_m)
        summary.num_surfaces += 1


@inner_kernel
def _blocked_from_m(run: _Run, spacing_rad: float, params: WalkParams) -> float:
    """Return the range from which a run's rays no longer show that space is empty."""
    range_m = run.range_m - params.cell_m - _NOISE_PER_M2 * run.range_m**2
    if run.num_rays == 1 and run.low_slope < 0:
        # A level top may begin as soon as the ray below this one has come down to its height.
        range_m *= run.low_slope / (run.low_slope - spacing_rad)
    return range_m


@inner_kernel
def _add_blocker(view: Any, blockers: np.ndarray, low_slope: float, high_slope: float, range_m: float) -> None:
    """Append a blocker to a column's. Its last one takes in those that are at its range, or that find no room."""
    count = view.end_blocker - view.first_blocker
    last = blockers[max(view.end_blocker - 1, 0)]
    is_part_of_last = count > 0 and low_slope <= last.high_slope and abs(range_m - last.range_m) < _MAX_HOLE_M
    if is_part_of_last or count == MAX_PER_COLUMN:
        last.high_slope = max(last.high_slope, high_slope)
        last.range_m = min(last.range_m, range_m)
    else:
        blocker = blockers[view.end_blocker]
        blocker.low_slope = low_slope
        blocker.high_slope = high_slope
        blocker.range_m = range_m
        view.end_blocker += 1


@inner_kernel
def _step_past(walk: Any, run: _Run, kind: _Kind, summary: Any) -> None:
    """Make a run the last one."""
    if kind.is_obstacle or not kind.rays_below:
        walk.range_m = run.range_m
    walk.height_m = run.top_m
    walk.slope = run.high_slope
    walk.missing_rays = 0
    walk.was_obstacle = kind.is_obstacle
    summary.reach_m = max(summary.reach_m, run.range_m)
