"""Frontier exploration: go where the most unknown area comes into view per step of travel and turning.

Candidates are the robot's own place and a lattice of viewpoints in mapped free space. Rays from each give the unknown
area in every direction; a candidate's worth is the best that one sweep of the camera, starting from the heading of
arrival, can make of it. The unknown only shrinks, so what a viewpoint last offered is an upper bound, and most are
passed over without casting a ray.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.kernels import kernel
from mapper.occupancy import OCCUPIED, UNKNOWN
from policies.goals import GlobalSituation, Goals
from policies.robot import Robot
from policies.search import COST_PER_CELL, search
from policies.terrain import SEEN, Terrain

_RAYS = 36
_RAY_RAD = 2 * np.pi / _RAYS
_RETIRED = -1.0
_FIRST_SEARCH_M = 6.0


class Tuning(NamedTuple):
    overhead_steps: float = 4.0
    gain_power: float = 1.0
    see_through_m: float = 4.0
    least_gain_m2: float = 0.03
    arrival_rays: int = 4
    turn_credit: float = 0.5
    patience: float = 4
    far_gain: float = 5.0
    stride: int = 3
    turn_weight: float = 1.0


class _Rays(NamedTuple):
    """Cell offsets [ray, step] that never cut a corner, and the area in m² that each stands for."""

    dy: np.ndarray
    dx: np.ndarray
    area_m2: np.ndarray


class _Costs(NamedTuple):
    steps_per_cost: float
    steps_per_ray: float
    max_sweep_rays: int
    view_rays: int
    here_cells: float
    see_through: float
    nearest: bool


class FrontierGoals:
    """`nearest` ignores how much there is to see, as the textbook explorer does."""

    network = None
    tuning = Tuning()

    def __init__(self, robot: Robot, view_range_m: float, view_half_angle: float, nearest: bool = False) -> None:
        self._robot, self._nearest = robot, nearest
        self._range_m = 0.95 * view_range_m
        self._view_rays = int(view_half_angle / _RAY_RAD + 0.5)
        self._rays: dict[float, _Rays] = {}

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        views = np.array([self._best_view(situation.terrain, situation.poses[row], row) for row in rows])
        points, look_yaws, travel_steps = views[:, :2], views[:, 2], views[:, 3]
        # A distant goal was chosen by a wide search, and the way to it reveals little.
        max_steps = np.maximum(self.tuning.patience, travel_steps / 3).astype(int)
        return Goals(rows, points, max_steps, 1, look_yaws, through_unknown=False, nothing_left=np.isnan(look_yaws))

    def _best_view(self, terrain: Terrain, pose: np.ndarray, row: int) -> tuple[float, float, float, float]:
        """The point to go to, the yaw to turn to there (NaN if nothing is left), and the steps of travel."""
        if terrain.cell_m not in self._rays:
            self._rays[terrain.cell_m] = _cast_rays(self._range_m, terrain.cell_m)
        rays, robot, tuning = self._rays[terrain.cell_m], self._robot, self.tuning
        costs = _Costs(
            steps_per_cost=terrain.cell_m / COST_PER_CELL / robot.forward_m,
            steps_per_ray=_RAY_RAD / robot.turn_rad,
            max_sweep_rays=max(int((np.pi - robot.turn_rad) / _RAY_RAD) - 1, 1),
            view_rays=self._view_rays,
            here_cells=robot.forward_m / terrain.cell_m + 1,
            see_through=np.exp(-terrain.cell_m / tuning.see_through_m),
            nearest=self._nearest,
        )
        start, seen = terrain.index_of(row, pose), terrain.layers[row][SEEN]
        bounds, hidden = terrain.note(row, "gain bounds", np.float32), terrain.note(row, "hidden", np.bool_)
        _give_up_on_view(seen, hidden, rays, start, pose[2], self._view_rays)
        limit_m, stride = _FIRST_SEARCH_M, tuning.stride
        while True:
            tree = search(terrain, row, start, limit_m=limit_m)
            node, worth, yaw, sweep = _best_node(seen, hidden, bounds, rays, *tree[:3], pose[2], stride, costs, tuning)
            beyond = tuning.far_gain**tuning.gain_power / (limit_m / robot.forward_m + tuning.overhead_steps)
            if node >= 0 and (tree.complete or self._nearest or worth >= beyond):
                break
            if tree.complete and stride == 1:
                return pose[0], pose[1], np.nan, 0
            # The lattice can miss a narrow passage, so every cell is tried before giving up.
            limit_m, stride = 2.5 * limit_m, 1 if tree.complete else stride
        x, y = terrain.centres_of(row, tree.cells[node : node + 1])[0] if node else pose[:2]
        # The planner stops turning one turn short.
        look_yaw = yaw + sweep * _RAY_RAD + np.sign(sweep) * robot.turn_rad
        return x, y, look_yaw, tree.costs[node] * costs.steps_per_cost


def _cast_rays(range_m: float, cell_m: float) -> _Rays:
    reach = range_m / cell_m
    steps = int(1.5 * reach) + 2
    dy, dx, area_m2 = np.zeros((_RAYS, steps), np.int64), np.zeros((_RAYS, steps), np.int64), np.zeros((_RAYS, steps))
    for ray in range(_RAYS):
        direction = np.array([np.cos(ray * _RAY_RAD), np.sin(ray * _RAY_RAD)])
        crossings = (np.arange(steps)[:, None] + 0.5) / np.maximum(np.abs(direction), 1e-9)
        order = np.argsort(crossings, axis=None, kind="stable")[: steps + 1]
        along_y, radii = order[:-1] % 2, np.minimum(crossings.flat[order], reach) * cell_m
        dx[ray], dy[ray] = np.cumsum(1 - along_y) * np.sign(direction[0]), np.cumsum(along_y) * np.sign(direction[1])
        area_m2[ray] = np.diff(radii**2) * _RAY_RAD / 2
    return _Rays(dy, dx, area_m2)


@kernel
def _give_up_on_view(seen: np.ndarray, hidden: np.ndarray, rays: _Rays, cell: int, yaw: float, view_rays: int) -> None:
    """What is in full view and still unknown, such as the floor behind a sofa, is not worth coming back for."""
    height, width = seen.shape
    ahead = round(yaw / _RAY_RAD)
    for turn in range(-view_rays, view_rays + 1):
        ray = (ahead + turn) % _RAYS
        for step in range(rays.dy.shape[1]):
            y, x = cell // width + rays.dy[ray, step], cell % width + rays.dx[ray, step]
            if rays.area_m2[ray, step] == 0 or not (0 <= y < height and 0 <= x < width) or seen[y, x] == OCCUPIED:
                break
            hidden[y, x] = True


@kernel
def _unknown_along_rays(
    seen: np.ndarray, hidden: np.ndarray, rays: _Rays, y: int, x: int, see_through: float, gains: np.ndarray
) -> float:
    """Fill `gains` with the unknown m² per ray, discounted by the chance of a wall in it; return the sum."""
    height, width = seen.shape
    for ray in range(_RAYS):
        gain, chance = 0.0, 1.0
        for step in range(rays.dy.shape[1]):
            ray_y, ray_x = np.uint64(y + rays.dy[ray, step]), np.uint64(x + rays.dx[ray, step])
            inside = ray_y < np.uint64(height) and ray_x < np.uint64(width)
            kind = seen[ray_y, ray_x] if inside else UNKNOWN
            if kind == OCCUPIED or rays.area_m2[ray, step] == 0:
                break
            if kind == UNKNOWN:
                if not (inside and hidden[ray_y, ray_x]):
                    gain += chance * rays.area_m2[ray, step]
                chance *= see_through
        gains[ray] = gain
    return gains.sum()


@kernel
def _best_node(
    seen: np.ndarray,
    hidden: np.ndarray,
    bounds: np.ndarray,
    rays: _Rays,
    cells: np.ndarray,
    path_costs: np.ndarray,
    parents: np.ndarray,
    yaw: float,
    stride: int,
    costs: _Costs,
    tuning: Tuning,
) -> tuple[int, float, float, int]:
    """The best node of a search tree (-1 if none), its worth, the yaw of arrival, and the sweep there in rays."""
    width = seen.shape[1]
    start_y, start_x = cells[0] // width, cells[0] % width
    gains, own_gains = np.empty(_RAYS), np.empty(_RAYS)
    own_total = _unknown_along_rays(seen, hidden, rays, start_y, start_x, costs.see_through, own_gains)
    best_worth, best_sweep = _best_sweep(own_gains, yaw, 0.0, 0.0, costs.view_rays, 1, costs, tuning)
    best_node, best_yaw = 0 if best_worth > 0 else -1, yaw
    for node in range(1, len(cells)):
        y, x = cells[node] // width, cells[node] % width
        if y % stride or x % stride or bounds[y, x] == _RETIRED:
            continue
        if (y - start_y) ** 2 + (x - start_x) ** 2 <= costs.here_cells**2 and path_costs[node] < 30 * COST_PER_CELL:
            # The robot counts as having arrived here, so this viewpoint could only call it back for ever.
            bounds[y, x] = _RETIRED
            continue
        travel = path_costs[node] * costs.steps_per_cost
        if bounds[y, x] > 0:
            bound = bounds[y, x] + tuning.turn_credit * own_total
            if _worth(bound, travel, costs, tuning) <= best_worth:
                continue
        elif costs.nearest and _worth(np.inf, travel, costs, tuning) <= best_worth:
            break
        total = _unknown_along_rays(seen, hidden, rays, y, x, costs.see_through, gains)
        bounds[y, x] = total if total >= tuning.least_gain_m2 else _RETIRED
        if total < tuning.least_gain_m2:
            continue
        departure, arrival = _headings(cells, parents, path_costs, node, width)
        first_turn, later_turns = _rays_between(yaw, departure), _rays_between(departure, arrival)
        steps = travel + tuning.turn_weight * (abs(first_turn) + abs(later_turns)) * costs.steps_per_ray
        credit, side = 0.0, 1 if first_turn > 0 else -1
        for turn in range(1, int(abs(first_turn)) + 1):
            credit += tuning.turn_credit * own_gains[(round(yaw / _RAY_RAD) + side * (costs.view_rays + turn)) % _RAYS]
        view_rays = costs.view_rays + tuning.arrival_rays - 3
        worth, sweep = _best_sweep(gains, arrival, steps, credit, view_rays, 0, costs, tuning)
        if worth > best_worth:
            best_node, best_worth, best_yaw, best_sweep = node, worth, arrival, sweep
    return best_node, best_worth, best_yaw, best_sweep


@kernel
def _worth(gain_m2: float, steps: float, costs: _Costs, tuning: Tuning) -> float:
    return (1.0 if costs.nearest else gain_m2**tuning.gain_power) / (steps + tuning.overhead_steps)


@kernel
def _best_sweep(
    gains: np.ndarray,
    yaw: float,
    steps: float,
    credit_m2: float,
    view_rays: int,
    least_sweep: int,
    costs: _Costs,
    tuning: Tuning,
) -> tuple[float, int]:
    """The worth of the best turn from `yaw`, and its size in rays, left positive."""
    ahead = round(yaw / _RAY_RAD)
    in_view = 0.0
    for turn in range(-view_rays, view_rays + 1):
        in_view += gains[(ahead + turn) % _RAYS]
    best_worth, best_sweep = 0.0, 0
    for side in (1, -1):
        gain = in_view
        for sweep in range(costs.max_sweep_rays + 1):
            new = gains[(ahead + side * (view_rays + sweep)) % _RAYS] if sweep else in_view
            gain += new if sweep else 0.0
            if new > 0 and sweep >= least_sweep and gain >= tuning.least_gain_m2:
                worth = _worth(gain + credit_m2, steps + sweep * costs.steps_per_ray, costs, tuning)
                if worth > best_worth:
                    best_worth, best_sweep = worth, side * sweep
    return best_worth, best_sweep


@kernel
def _headings(
    cells: np.ndarray, parents: np.ndarray, path_costs: np.ndarray, node: int, width: int
) -> tuple[float, float]:
    """The directions in which the path to a node leaves and arrives, once it is pulled straight."""
    last_bend, first_bend, other = -1, -1, node
    while other >= 0:
        if last_bend < 0 and other != node and not _is_straight(cells, path_costs, other, node, width):
            last_bend = other
        if first_bend < 0 and (other == 0 or _is_straight(cells, path_costs, 0, other, width)):
            first_bend = other
        if first_bend == node:
            break
        other = parents[other]
    first_bend, last_bend = first_bend if first_bend > 0 else node, max(last_bend, 0)
    return _direction(cells[0], cells[first_bend], width), _direction(cells[last_bend], cells[node], width)


@kernel
def _is_straight(cells: np.ndarray, path_costs: np.ndarray, first: int, second: int, width: int) -> bool:
    dy, dx = cells[second] // width - cells[first] // width, cells[second] % width - cells[first] % width
    return path_costs[second] - path_costs[first] <= COST_PER_CELL * (1.1 * np.sqrt(dy * dy + dx * dx) + 2)


@kernel
def _direction(cell: int, to_cell: int, width: int) -> float:
    return np.arctan2(to_cell // width - cell // width, to_cell % width - cell % width)


@kernel
def _rays_between(yaw: float, to_yaw: float) -> float:
    return ((to_yaw - yaw + np.pi) % (2 * np.pi) - np.pi) / _RAY_RAD
