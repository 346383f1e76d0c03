"""What a network is told of each viewpoint: the trip there, played out on the map, and what lies around its end.

Everything is mirrored so that the first turn is to the left, and what is learned for one side holds for both.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mapper.grid.occupancy import OCCUPIED, UNKNOWN
from mapper.kernels import inline_kernel, kernel
from policies.goals import GlobalSituation
from policies.goals.viewpoints.finder import ViewpointFinder
from policies.goals.viewpoints.frontier_features import PROSPECTS, frontier_features
from policies.goals.viewpoints.rays import cast_rays
from policies.goals.viewpoints.state import ViewpointState
from policies.planning.costmap import PREDICTED, SEEN
from policies.planning.search import SearchTree

_RAYS = 108  # no patch falls between two of them
_RAY_RAD = 2 * np.pi / _RAYS
_SECTORS, _RAYS_PER_SECTOR = 12, 3
_PATCH_CELLS = 2  # what a trip has seen is remembered in patches of this side
_LOOK_EVERY_M, _LOOKS = 0.75, 6
_HORIZON_STEPS = np.array([4.0, 10.0, 25.0])

# The columns. Areas are given as square roots.
PRESENT, LOG_WORTH = 0, 1
_TRIP, _GAINS, _AT_END, _AT_START = 2, 14, 22, 22 + 2 * _SECTORS
_PROSPECTS = _AT_START + _SECTORS
FEATURES = _PROSPECTS + PROSPECTS


class ViewpointFeatures:
    def __init__(self, finder: ViewpointFinder, view_range_m: float, view_half_angle: float) -> None:
        self._viewpoints, self._range_m, self._half_angle = finder, view_range_m, view_half_angle
        self._by_cell_size: dict[float, tuple[np.ndarray, ...]] = {}

    def describe(
        self,
        found: np.ndarray,
        trees: Sequence[SearchTree],
        situation: GlobalSituation,
        rows: np.ndarray,
    ) -> np.ndarray:
        """From VIEWPOINT [row, place] to float32 [row, place, FEATURES]. `last_goals` are (x, y, yaw to look)."""
        costmap, poses, last_goals = situation.costmap, situation.poses, situation.last_goals
        features, robot = np.zeros((*found.shape, FEATURES), np.float32), self._viewpoints.robot
        scales, sight = (costmap.cell_m, robot.forward_m, robot.turn_rad), self._sight(costmap.cell_m)
        last_cells = last_goals[:, :2] / costmap.cell_m - costmap.extents[:, :2] - 0.5
        for index, row in enumerate(rows.tolist()):
            maps = costmap.layers[row], situation.states.get(ViewpointState).unobservable.over(costmap, row)
            _describe(features[index], found[index], *maps, poses[row, 2], last_cells[row], scales, *sight)
            nodes = found["node"][index][found["worth"][index] > 0]
            frontier_features(
                features[index, :, _PROSPECTS:], nodes, *maps, *trees[index][:3], costmap.cell_m, self._range_m
            )
        return features

    def _sight(self, cell_m: float) -> tuple[np.ndarray, ...]:
        if cell_m not in self._by_cell_size:
            # The view is a wedge, cut to a square. Turning sweeps its corners round.
            rays = cast_rays(_RAYS, self._range_m * 5**0.5 / 2, cell_m)
            angles = np.arange(int(self._half_angle / _RAY_RAD) + 1) * _RAY_RAD
            reach_m = self._range_m / np.maximum(np.cos(angles), 2 * np.sin(angles))
            in_view = (rays.radii_m[:, None] < reach_m[:, None]).sum(-1).clip(max=rays.lengths[:, None])
            self._by_cell_size[cell_m] = (*rays, in_view, self._viewpoints.passes(cell_m))
        return self._by_cell_size[cell_m]


@kernel
def _describe(
    features: np.ndarray,
    found: np.ndarray,
    layers: np.ndarray,
    hidden: np.ndarray,
    yaw: float,
    last_cell: np.ndarray,
    scales: tuple[float, float, float],
    dy: np.ndarray,
    dx: np.ndarray,
    radii_m: np.ndarray,
    area_m2: np.ndarray,
    lengths: np.ndarray,
    in_view: np.ndarray,
    passes: np.ndarray,
) -> None:
    (cell_m, forward_m, turn_rad), width, half_view = scales, layers.shape[2], in_view.shape[1] - 1
    start_y, start_x = divmod(found[0]["corners"][0], width)
    reach = int(_LOOKS * _LOOK_EVERY_M / cell_m) + dy.shape[1] + 1
    patches = np.empty((2 * reach // _PATCH_CELLS + 1, 2 * reach // _PATCH_CELLS + 1), np.float32)
    world = (layers, hidden, dy, dx, passes, patches, start_y - reach, start_x - reach)
    patch_m2, corner_ray = (_PATCH_CELLS * cell_m) ** 2, min(round(np.arctan(0.5) / _RAY_RAD), half_view)
    for place, view in enumerate(found):
        if view["worth"] == 0:
            break
        out, corners, moves = features[place], view["corners"], view["travel_steps"] > 0
        first_turn = _turn(yaw, view["departure"]) if moves else view["sweep"]
        side, bend = 1 if first_turn >= 0 else -1, _turn(view["departure"], view["arrival"])
        end_y, end_x = divmod(corners[3], width)
        out[PRESENT], out[LOG_WORTH] = 1, np.log(view["worth"])
        out[_TRIP:_GAINS] = (
            4 * np.log(view["worth"] / found[0]["worth"]) + 2,
            1.0 * moves,
            np.sqrt(view["gain_m2"]) - 1.5,
            np.log(1 + view["travel_steps"] / 3) - 1,
            abs(first_turn) - 1,
            np.tanh(3 * abs(first_turn)),
            side * bend,
            abs(bend),
            side * view["sweep"],
            abs(view["sweep"]),
            2 * np.exp(-np.hypot(end_x - last_cell[0], end_y - last_cell[1]) * cell_m),
            2 * np.cos(np.arctan2(last_cell[1] - start_y, last_cell[0] - start_x) - view["departure"]) - 1,
        )

        # The first turn, in which the view's leading corner sweeps ray after ray.
        patches[:], steps, gains = 0, 0.0, out[_GAINS:_AT_END]
        for turned in range(round(abs(first_turn) / _RAY_RAD) + half_view - corner_ray):
            ray = (round(yaw / _RAY_RAD) + side * (corner_ray + turned + 1)) % _RAYS
            off_axis = max(corner_ray + turned + 1 - round(abs(first_turn) / _RAY_RAD), corner_ray)
            gain = patch_m2 * _reveal(world, start_y, start_x, ray, in_view[ray, off_axis])
            steps = min(turned * _RAY_RAD, abs(first_turn)) / turn_rad
            _credit(gains, 0, gain, steps)

        # The drive, with a look every so often and one at its end.
        y, x, heading, looks, to_look_m = float(start_y), float(start_x), yaw + first_turn, 0, _LOOK_EVERY_M
        for leg in range(1, 4):
            to_y, to_x = divmod(corners[leg], width)
            left_m = np.hypot(to_y - y, to_x - x) * cell_m
            if left_m < cell_m / 2:
                continue
            direction = np.arctan2(to_y - y, to_x - x)
            steps, heading = steps + abs(_turn(heading, direction)) / turn_rad, direction
            while left_m > 0 and looks < _LOOKS:
                moved_m = min(to_look_m, left_m)
                y, x = y + np.sin(heading) * moved_m / cell_m, x + np.cos(heading) * moved_m / cell_m
                left_m, to_look_m, steps = left_m - moved_m, to_look_m - moved_m, steps + moved_m / forward_m
                if to_look_m <= 0 or (left_m <= 0 and corners[leg] == corners[3]):
                    gain = 0.0
                    for offset in range(-half_view, half_view + 1):
                        ray = (round(heading / _RAY_RAD) + offset) % _RAYS
                        gain += patch_m2 * _reveal(world, round(y), round(x), ray, in_view[ray, abs(offset)])
                    _credit(gains, 1 + min(looks, 1), gain, steps)
                    looks, to_look_m = looks + 1, _LOOK_EVERY_M
        total = gains[0] + gains[1] + gains[2]
        gains[6], gains[7] = 6 * total / (steps + 3), steps / 8
        gains[:] = np.sqrt(gains) - 0.7

        # What is then left to see around the trip's end, and around its start.
        for sector in range(_SECTORS):
            for part in range(_RAYS_PER_SECTOR):
                offset = side * ((sector * _RAYS_PER_SECTOR + part - 1) * _RAYS // (_SECTORS * _RAYS_PER_SECTOR))
                ray = (round((view["arrival"] if moves else heading) / _RAY_RAD) + offset) % _RAYS
                gain, clear_m = _left_along(world, end_y, end_x, ray, lengths[ray], area_m2, radii_m)
                out[_AT_END + sector] += 3 * gain
                out[_AT_END + _SECTORS + sector] += (clear_m - 2) / _RAYS_PER_SECTOR
                ray = (round((yaw + first_turn) / _RAY_RAD) + offset) % _RAYS
                if moves:
                    gain = _left_along(world, start_y, start_x, ray, lengths[ray], area_m2, radii_m)[0]
                out[_AT_START + sector] += 3 * gain
            for column in (_AT_END + sector, _AT_START + sector):
                out[column] = 1.5 * np.sqrt(out[column]) - 0.5


@inline_kernel
def _credit(gains: np.ndarray, phase: int, gain_m2: float, steps: float) -> None:
    """To its phase of the trip, and discounted over each horizon."""
    gains[phase] += gain_m2
    if gain_m2:
        for index in range(len(_HORIZON_STEPS)):
            gains[3 + index] += gain_m2 * np.exp(-steps / _HORIZON_STEPS[index])


@inline_kernel
def _reveal(world: tuple, y: int, x: int, ray: int, length: int) -> float:
    """Raise the patches along a ray to its chance of seeing them. Returns by how much in all."""
    layers, hidden, dy, dx, passes, patches, bottom, left = world
    height, width, gain, chance = np.uint64(hidden.shape[0]), np.uint64(hidden.shape[1]), 0.0, 1.0
    for step in range(np.uint64(length)):
        at_y, at_x = y + dy[ray, step], x + dx[ray, step]
        v, u = np.uint64(at_y), np.uint64(at_x)
        inside = (v < height) & (u < width)
        kind = layers[SEEN, v, u] if inside else UNKNOWN
        if kind == OCCUPIED:
            break
        if kind == UNKNOWN:
            if not (inside and hidden[v, u]):
                patch = np.uint64(at_y - bottom) // np.uint64(2), np.uint64(at_x - left) // np.uint64(2)
                before = patches[patch]
                gain, patches[patch] = gain + max(chance - before, 0.0), max(chance, before)
            chance *= passes[layers[PREDICTED, v, u] if inside else UNKNOWN]
    return gain


@inline_kernel
def _left_along(
    world: tuple, y: int, x: int, ray: int, length: int, area_m2: np.ndarray, radii_m: np.ndarray
) -> tuple[float, float]:
    """The unknown area along a ray that the trip has not seen, and the distance to a wall."""
    layers, hidden, dy, dx, passes, patches, bottom, left = world
    height, width, gain, chance = np.uint64(hidden.shape[0]), np.uint64(hidden.shape[1]), 0.0, 1.0
    for step in range(np.uint64(length)):
        at_y, at_x = y + dy[ray, step], x + dx[ray, step]
        v, u = np.uint64(at_y), np.uint64(at_x)
        inside = (v < height) & (u < width)
        kind = layers[SEEN, v, u] if inside else UNKNOWN
        if kind == OCCUPIED:
            return gain, radii_m[ray, step]
        if kind == UNKNOWN:
            patch = np.uint64(at_y - bottom) // np.uint64(2), np.uint64(at_x - left) // np.uint64(2)
            previewed = max(patch[0], patch[1]) < np.uint64(len(patches)) and patches[patch] > 0
            if not (previewed or (inside and hidden[v, u])):
                gain += chance * area_m2[ray, step]
            chance *= passes[layers[PREDICTED, v, u] if inside else UNKNOWN]
    return gain, radii_m[ray, length - 1]


@kernel
def _turn(yaw: float, to_yaw: float) -> float:
    """A copy of the viewpoints', since numba's cache would miss an edit to that one."""
    return (to_yaw - yaw + np.pi) % (2 * np.pi) - np.pi
