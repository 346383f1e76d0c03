"""The features of the trip to a viewpoint: what the robot would see on the way, and what would be left around it.

The trip is played out on the map. So that nothing is counted twice, a coarse grid of patches around the robot holds the
probability that the trip has already seen each patch.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.kernels import inner_kernel, kernel
from policies.goals.viewpoints import columns
from policies.goals.viewpoints.candidates import END, FIRST_BEND, NUM_CORNERS, START
from policies.goals.viewpoints.rays import Rays, SightMap, cast_rays, sight_map, steps_on_map, steps_over_covered_floor
from policies.goals.viewpoints.utility import TO_THE_LEFT, TO_THE_RIGHT
from policies.planning.lines import shortest_turn

_NUM_RAYS = 108  # no patch falls between two of them
_RAY_RAD = 2 * np.pi / _NUM_RAYS
_RAYS_PER_SECTOR = 3
_PATCH_CELLS = 2
_LOOK_EVERY_M = 0.75
_MAX_LOOKS = 6


class TripParams(NamedTuple):
    """The side of a costmap cell, and the robot's step and turn."""

    cell_m: float
    forward_m: float
    turn_rad: float


class _TripMap(NamedTuple):
    """What a ray needs. `patches` [y, x] begins at the costmap cell (`patches_left`, `patches_bottom`)."""

    sight: SightMap
    rays: Rays
    patches: np.ndarray
    patches_bottom: int
    patches_left: int


def cast_trip_rays(
    range_m: float, half_angle_rad: float, cell_m: float, transmittance: np.ndarray
) -> tuple[Rays, np.ndarray]:
    """Trace the rays with which trips are played out.

    What the robot maps is a wedge, cut to a square of side `range_m` ahead of it. The rays reach the square's far
    corners, which a turn sweeps round.

    Args:
        range_m: How far ahead the robot maps.
        half_angle_rad: Half of its field of view.
        cell_m: The side of a costmap cell.
        transmittance: The probability of seeing past an unknown cell, by what is predicted for it.

    Returns:
        The rays, and how many steps of each are in view when it is so many rays off the heading, [ray, rays off].
    """
    rays = cast_rays(_NUM_RAYS, range_m * 5**0.5 / 2, cell_m, transmittance)
    angles_rad = np.arange(int(half_angle_rad / _RAY_RAD) + 1) * _RAY_RAD
    reach_m = range_m / np.maximum(np.cos(angles_rad), 2 * np.sin(angles_rad))
    view_lengths = (rays.radii_m[:, None] < reach_m[:, None]).sum(-1).clip(max=rays.lengths[:, None])
    return rays, view_lengths


@kernel
def first_turn_of(viewpoint: np.void, yaw: float) -> tuple[float, int]:
    """Return the first turn, in radians, that a viewpoint asks of a robot with this heading, and its direction."""
    if viewpoint["travel_steps"] > 0:
        turn_rad = shortest_turn(yaw, viewpoint["departure_yaw"])
    else:
        turn_rad = viewpoint["sweep_rad"]
    return turn_rad, TO_THE_LEFT if turn_rad >= 0 else TO_THE_RIGHT


@kernel
def fill_trip_features(
    features: np.ndarray,
    viewpoints: np.ndarray,
    layers: np.ndarray,
    unobservable: np.ndarray,
    yaw: float,
    rays: Rays,
    view_lengths: np.ndarray,
    params: TripParams,
) -> None:
    """Fill the columns from `FIRST_TURN_GAIN` up to the frontier's.

    Args:
        features: The array [viewpoint, column] to fill, in which these columns are zero.
        viewpoints: One robot's `VIEWPOINT` records, none of them empty.
        layers: The robot's costmap, [layer, y, x].
        unobservable: A mask [y, x] of the cells that do not count.
        yaw: The robot's heading, in radians.
        rays: The rays from `cast_trip_rays`.
        view_lengths: Its second result.
        params: The lengths and angles to work with.
    """
    reach = int(_MAX_LOOKS * _LOOK_EVERY_M / params.cell_m) + rays.dy.shape[1] + 1
    num_patches = 2 * reach // _PATCH_CELLS + 1
    patches = np.empty((num_patches, num_patches), np.float32)
    sight = sight_map(layers, unobservable, rays)
    for index, viewpoint in enumerate(viewpoints):
        start_y, start_x = divmod(viewpoint["corners"][START], layers.shape[2])
        patches[:] = 0
        trip_map = _TripMap(
            sight=sight,
            rays=rays,
            patches=patches,
            patches_bottom=start_y - reach,
            patches_left=start_x - reach,
        )
        out = features[index]
        steps = _play_first_turn(out, viewpoint, trip_map, view_lengths, yaw, params)
        steps = _play_drive(out, viewpoint, trip_map, view_lengths, yaw, steps, params)

        total_m2 = out[columns.FIRST_TURN_GAIN] + out[columns.FIRST_LOOK_GAIN] + out[columns.LATER_LOOKS_GAIN]
        out[columns.GAIN_PER_STEP] = 6 * total_m2 / (steps + 3)
        out[columns.TRIP_STEPS] = steps / 8
        for column in range(columns.FIRST_TURN_GAIN, columns.TRIP_STEPS + 1):
            out[column] = np.sqrt(out[column]) - 0.7
        _fill_surroundings(out, viewpoint, trip_map, yaw)


@inner_kernel
def _play_first_turn(
    out: np.ndarray, viewpoint: np.void, trip_map: _TripMap, view_lengths: np.ndarray, yaw: float, params: TripParams
) -> float:
    """Credit what the first turn shows, as the view's leading corner sweeps ray after ray, and return its steps."""
    y, x = divmod(viewpoint["corners"][START], trip_map.sight.width)
    turn_rad, side = first_turn_of(viewpoint, yaw)
    turn_rays = round(abs(turn_rad) / _RAY_RAD)
    half_view_rays = view_lengths.shape[1] - 1
    corner_rays = min(round(np.arctan(0.5) / _RAY_RAD), half_view_rays)
    patch_m2 = (_PATCH_CELLS * params.cell_m) ** 2
    steps = 0.0
    for swept_rays in range(turn_rays + half_view_rays - corner_rays):
        offset = corner_rays + swept_rays + 1
        ray = (round(yaw / _RAY_RAD) + side * offset) % _NUM_RAYS
        # The corner never gets to the last rays, which are only seen at the edge of the final view.
        rays_off_heading = max(offset - turn_rays, corner_rays)
        gain_m2 = patch_m2 * _reveal(trip_map, y, x, ray, view_lengths[ray, rays_off_heading])
        steps = min(swept_rays * _RAY_RAD, abs(turn_rad)) / params.turn_rad
        _credit(out, columns.FIRST_TURN_GAIN, gain_m2, steps)
    return steps


@inner_kernel
def _play_drive(
    out: np.ndarray,
    viewpoint: np.void,
    trip_map: _TripMap,
    view_lengths: np.ndarray,
    yaw: float,
    steps: float,
    params: TripParams,
) -> float:
    """Credit what the drive shows, with a look every so often and one at its end, and return `steps` plus its own."""
    cell_m, forward_m, turn_rad = params
    corners = viewpoint["corners"]
    width = trip_map.sight.width
    half_view_rays = view_lengths.shape[1] - 1
    patch_m2 = (_PATCH_CELLS * cell_m) ** 2
    start_y, start_x = divmod(corners[START], width)
    y, x = float(start_y), float(start_x)
    first_turn_rad, _ = first_turn_of(viewpoint, yaw)
    heading = yaw + first_turn_rad
    num_looks = 0
    to_next_look_m = _LOOK_EVERY_M
    for corner in range(FIRST_BEND, NUM_CORNERS):
        to_y, to_x = divmod(corners[corner], width)
        remaining_m = np.hypot(to_y - y, to_x - x) * cell_m
        if remaining_m < cell_m / 2:
            continue
        new_heading = np.arctan2(to_y - y, to_x - x)
        steps += abs(shortest_turn(heading, new_heading)) / turn_rad
        heading = new_heading
        while remaining_m > 0 and num_looks < _MAX_LOOKS:
            moved_m = min(to_next_look_m, remaining_m)
            y += np.sin(heading) * moved_m / cell_m
            x += np.cos(heading) * moved_m / cell_m
            remaining_m -= moved_m
            to_next_look_m -= moved_m
            steps += moved_m / forward_m
            at_end = remaining_m <= 0 and corners[corner] == corners[END]
            if to_next_look_m <= 0 or at_end:
                gain_m2 = 0.0
                for offset in range(-half_view_rays, half_view_rays + 1):
                    ray = (round(heading / _RAY_RAD) + offset) % _NUM_RAYS
                    gain_m2 += patch_m2 * _reveal(trip_map, round(y), round(x), ray, view_lengths[ray, abs(offset)])
                column = columns.FIRST_LOOK_GAIN if num_looks == 0 else columns.LATER_LOOKS_GAIN
                _credit(out, column, gain_m2, steps)
                num_looks += 1
                to_next_look_m = _LOOK_EVERY_M
    return steps


@inner_kernel
def _fill_surroundings(out: np.ndarray, viewpoint: np.void, trip_map: _TripMap, yaw: float) -> None:
    """Fill the columns of what is left to see around the trip's end, and around its start."""
    width = trip_map.sight.width
    start_y, start_x = divmod(viewpoint["corners"][START], width)
    end_y, end_x = divmod(viewpoint["corners"][END], width)
    travels = viewpoint["travel_steps"] > 0
    first_turn_rad, side = first_turn_of(viewpoint, yaw)
    start_yaw = yaw + first_turn_rad
    end_yaw = viewpoint["arrival_yaw"] if travels else start_yaw
    for sector in range(columns.NUM_SECTORS):
        for ray_in_sector in range(_RAYS_PER_SECTOR):
            sample = sector * _RAYS_PER_SECTOR + ray_in_sector - 1  # the first sector is centred on the heading
            offset = side * (sample * _NUM_RAYS // (columns.NUM_SECTORS * _RAYS_PER_SECTOR))
            ray = (round(end_yaw / _RAY_RAD) + offset) % _NUM_RAYS
            unseen_m2, wall_m = _unseen_along(trip_map, end_y, end_x, ray)
            out[columns.UNKNOWN_AROUND_END + sector] += 3 * unseen_m2
            out[columns.WALL_DISTANCE_AROUND_END + sector] += (wall_m - 2) / _RAYS_PER_SECTOR
            if travels:
                ray = (round(start_yaw / _RAY_RAD) + offset) % _NUM_RAYS
                unseen_m2, wall_m = _unseen_along(trip_map, start_y, start_x, ray)
            out[columns.UNKNOWN_AROUND_START + sector] += 3 * unseen_m2
        for column in (columns.UNKNOWN_AROUND_END + sector, columns.UNKNOWN_AROUND_START + sector):
            out[column] = 1.5 * np.sqrt(out[column]) - 0.5


@inner_kernel
def _credit(out: np.ndarray, column: int, gain_m2: float, steps: float) -> None:
    """Add a gain that comes after `steps` to the column of its part of the trip and, discounted, to each horizon's."""
    out[column] += gain_m2
    if gain_m2 != 0:
        for horizon in range(len(columns.HORIZONS_STEPS)):
            out[columns.DISCOUNTED_GAINS + horizon] += gain_m2 * np.exp(-steps / columns.HORIZONS_STEPS[horizon])


@inner_kernel
def _patch_of(cells_from_edge: int) -> np.uint64:
    return np.uint64(cells_from_edge) // np.uint64(_PATCH_CELLS)


@inner_kernel
def _reveal(trip_map: _TripMap, y: int, x: int, ray: int, length: int) -> float:
    """Raise the patches along a ray to its probability of seeing them, and return by how much they rose in all."""
    sight, rays = trip_map.sight, trip_map.rays
    seen, covered, predicted, _, unobservable, _, _, width = sight
    total_rise = 0.0
    visibility = 1.0
    on_map = steps_on_map(sight, rays, ray, length, y, x)
    for step in range(steps_over_covered_floor(sight, ray, on_map, y * width + x), on_map):
        ray_y, ray_x = y + rays.dy[ray, step], x + rays.dx[ray, step]
        cell = np.uint64(ray_y * width + ray_x)
        if seen[cell] == FREE:
            if not (covered[cell] or unobservable[cell]):
                total_rise += _raise_patch(trip_map, ray_y, ray_x, visibility)
        elif seen[cell] == OCCUPIED:
            return total_rise
        else:
            if not unobservable[cell]:
                total_rise += _raise_patch(trip_map, ray_y, ray_x, visibility)
            visibility *= rays.transmittance[predicted[cell]]
    for step in range(on_map, np.uint64(length)):
        total_rise += _raise_patch(trip_map, y + rays.dy[ray, step], x + rays.dx[ray, step], visibility)
        visibility *= rays.transmittance[UNKNOWN]
    return total_rise


@inner_kernel
def _raise_patch(trip_map: _TripMap, y: int, x: int, visibility: float) -> float:
    """Raise the patch that holds a cell to at least `visibility`, and return by how much it rose."""
    patch = _patch_of(y - trip_map.patches_bottom), _patch_of(x - trip_map.patches_left)
    before = trip_map.patches[patch]
    trip_map.patches[patch] = max(np.float32(visibility), before)
    return max(visibility - before, 0.0)


@inner_kernel
def _unseen_along(trip_map: _TripMap, y: int, x: int, ray: int) -> tuple[float, float]:
    """Return the uncovered area along a ray that the trip has not seen, and the distance to a wall or the ray's end."""
    sight, rays = trip_map.sight, trip_map.rays
    seen, covered, predicted, _, unobservable, _, _, width = sight
    dy, dx, radii_m, area_m2, lengths, transmittance = rays
    unseen_m2 = 0.0
    visibility = 1.0
    on_map = steps_on_map(sight, rays, ray, lengths[ray], y, x)
    for step in range(steps_over_covered_floor(sight, ray, on_map, y * width + x), on_map):
        ray_y, ray_x = y + dy[ray, step], x + dx[ray, step]
        cell = np.uint64(ray_y * width + ray_x)
        if seen[cell] == FREE:
            if not (covered[cell] or unobservable[cell] or _is_seen_on_trip(trip_map, ray_y, ray_x)):
                unseen_m2 += visibility * area_m2[ray, step]
        elif seen[cell] == OCCUPIED:
            return unseen_m2, radii_m[ray, step]
        else:
            if not (unobservable[cell] or _is_seen_on_trip(trip_map, ray_y, ray_x)):
                unseen_m2 += visibility * area_m2[ray, step]
            visibility *= transmittance[predicted[cell]]
    for step in range(on_map, np.uint64(lengths[ray])):
        if not _is_seen_on_trip(trip_map, y + dy[ray, step], x + dx[ray, step]):
            unseen_m2 += visibility * area_m2[ray, step]
        visibility *= transmittance[UNKNOWN]
    return unseen_m2, radii_m[ray, lengths[ray] - 1]


@inner_kernel
def _is_seen_on_trip(trip_map: _TripMap, y: int, x: int) -> bool:
    patch_y, patch_x = _patch_of(y - trip_map.patches_bottom), _patch_of(x - trip_map.patches_left)
    if max(patch_y, patch_x) >= np.uint64(len(trip_map.patches)):
        return False
    return trip_map.patches[patch_y, patch_x] > 0
