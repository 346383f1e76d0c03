"""The features of the trip to a viewpoint: what the robot would see on the way, and what would be left around it.

The trip is played out on the map. So that nothing is counted twice, a coarse grid of patches around the robot holds the
probability that the trip has already seen each patch.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import OCCUPIED, UNKNOWN
from mapper.kernels import inner_kernel, kernel
from policies.goals.viewpoints import columns
from policies.goals.viewpoints.candidates import END, FIRST_BEND, NUM_CORNERS, START
from policies.goals.viewpoints.rays import Rays, cast_rays
from policies.goals.viewpoints.utility import TO_THE_LEFT, TO_THE_RIGHT
from policies.planning.layers import COVERED, PREDICTED, SEEN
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

    layers: np.ndarray
    unobservable: np.ndarray
    dy: np.ndarray
    dx: np.ndarray
    transmittance: np.ndarray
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
    for index, viewpoint in enumerate(viewpoints):
        start_y, start_x = divmod(viewpoint["corners"][START], layers.shape[2])
        patches[:] = 0
        trip_map = _TripMap(
            layers=layers,
            unobservable=unobservable,
            dy=rays.dy,
            dx=rays.dx,
            transmittance=rays.transmittance,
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
        _fill_surroundings(out, viewpoint, trip_map, rays, yaw)


@kernel
def _play_first_turn(
    out: np.ndarray, viewpoint: np.void, trip_map: _TripMap, view_lengths: np.ndarray, yaw: float, params: TripParams
) -> float:
    """Credit what the first turn shows, as the view's leading corner sweeps ray after ray, and return its steps."""
    y, x = divmod(viewpoint["corners"][START], trip_map.layers.shape[2])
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


@kernel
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
    width = trip_map.layers.shape[2]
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


@kernel
def _fill_surroundings(out: np.ndarray, viewpoint: np.void, trip_map: _TripMap, rays: Rays, yaw: float) -> None:
    """Fill the columns of what is left to see around the trip's end, and around its start."""
    _, _, radii_m, area_m2, lengths, _ = rays
    width = trip_map.layers.shape[2]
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
            unseen_m2, wall_m = _unseen_along(trip_map, end_y, end_x, ray, lengths[ray], area_m2, radii_m)
            out[columns.UNKNOWN_AROUND_END + sector] += 3 * unseen_m2
            out[columns.WALL_DISTANCE_AROUND_END + sector] += (wall_m - 2) / _RAYS_PER_SECTOR
            if travels:
                ray = (round(start_yaw / _RAY_RAD) + offset) % _NUM_RAYS
                unseen_m2, wall_m = _unseen_along(trip_map, start_y, start_x, ray, lengths[ray], area_m2, radii_m)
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
    layers, unobservable, dy, dx, transmittance, patches, bottom, left = trip_map
    height, width = np.uint64(unobservable.shape[0]), np.uint64(unobservable.shape[1])
    total_rise = 0.0
    visibility = 1.0
    for step in range(np.uint64(length)):
        ray_y, ray_x = y + dy[ray, step], x + dx[ray, step]
        # As unsigned numbers, indices below zero are too large, so one comparison checks both ends.
        at_y, at_x = np.uint64(ray_y), np.uint64(ray_x)
        on_map = (at_y < height) & (at_x < width)
        seen = layers[SEEN, at_y, at_x] if on_map else UNKNOWN
        if seen == OCCUPIED:
            break
        is_uncovered = seen == UNKNOWN or not layers[COVERED, at_y, at_x]
        if is_uncovered and not (on_map and unobservable[at_y, at_x]):
            patch_y, patch_x = _patch_of(ray_y - bottom), _patch_of(ray_x - left)
            before = patches[patch_y, patch_x]
            total_rise += max(visibility - before, 0.0)
            patches[patch_y, patch_x] = max(visibility, before)
        if seen == UNKNOWN:
            visibility *= transmittance[layers[PREDICTED, at_y, at_x] if on_map else UNKNOWN]
    return total_rise


@inner_kernel
def _unseen_along(
    trip_map: _TripMap, y: int, x: int, ray: int, length: int, area_m2: np.ndarray, radii_m: np.ndarray
) -> tuple[float, float]:
    """Return the uncovered area along a ray that the trip has not seen, and the distance to a wall or the ray's end."""
    layers, unobservable, dy, dx, transmittance, patches, bottom, left = trip_map
    height, width = np.uint64(unobservable.shape[0]), np.uint64(unobservable.shape[1])
    unseen_m2 = 0.0
    visibility = 1.0
    for step in range(np.uint64(length)):
        ray_y, ray_x = y + dy[ray, step], x + dx[ray, step]
        at_y, at_x = np.uint64(ray_y), np.uint64(ray_x)
        on_map = (at_y < height) & (at_x < width)
        seen = layers[SEEN, at_y, at_x] if on_map else UNKNOWN
        if seen == OCCUPIED:
            return unseen_m2, radii_m[ray, step]
        if seen == UNKNOWN or not layers[COVERED, at_y, at_x]:
            patch_y, patch_x = _patch_of(ray_y - bottom), _patch_of(ray_x - left)
            seen_on_trip = max(patch_y, patch_x) < np.uint64(len(patches)) and patches[patch_y, patch_x] > 0
            if not (seen_on_trip or (on_map and unobservable[at_y, at_x])):
                unseen_m2 += visibility * area_m2[ray, step]
        if seen == UNKNOWN:
            visibility *= transmittance[layers[PREDICTED, at_y, at_x] if on_map else UNKNOWN]
    return unseen_m2, radii_m[ray, length - 1]
