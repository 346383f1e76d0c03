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
from policies.search import COST_PER_CELL, SearchTree, search
from policies.terrain import PENALTY, SEEN, SQUEEZE, Terrain

_RAYS = 36
_RAY_RAD = 2 * np.pi / _RAYS
_RETIRED = -1.0  # in place of a viewpoint's bound
_FIRST_SEARCH_M = 6.0
_BEND_SPACING = 3  # cells
_CHOICES_BEFORE_DITHERING = 4


class FrontierSettings(NamedTuple):
    """The defaults were chosen on generated buildings and the KTH floor plans."""

    #: Added to every candidate's steps, so that a scrap at the robot's feet does not beat a whole room.
    overhead_steps: float = 12.0
    #: Unknown area counts less the deeper it lies in the unknown, by e over this distance: a wall may come first.
    see_through_m: float = 3.5
    #: A turn counts for more than a step of travel, which reveals things on the way that no viewpoint is credited with.
    turn_weight: float = 1.8
    least_gain_m2: float = 0.03
    #: The search widens while a viewpoint of this gain at its edge would win.
    distant_gain_m2: float = 2.5
    lattice_m: float = 0.4
    goal_steps: int = 3
    #: Go to the nearest view of anything unknown, however little, as the textbook explorer does.
    nearest: bool = False


class _Sight(NamedTuple):
    """Rays of cell offsets [ray, step] that never cut a corner, and the area in m² that each step stands for."""

    dy: np.ndarray
    dx: np.ndarray
    area_m2: np.ndarray
    lengths: np.ndarray
    #: Rays on each side of the heading that the camera covers, and the chance of seeing past one unknown cell.
    view_rays: int
    see_through: float


class _Motion(NamedTuple):
    steps_per_cost: float
    steps_per_ray: float
    max_sweep_rays: int
    arrival_cells: float


class FrontierGoals:
    network = None

    def __init__(
        self, robot: Robot, view_range_m: float, view_half_angle: float, settings: FrontierSettings | None = None
    ) -> None:
        self._robot, self._settings = robot, settings or FrontierSettings()
        self._range_m, self._view_rays = 0.95 * view_range_m, int(view_half_angle / _RAY_RAD + 0.5)
        self._by_cell_size: dict[float, tuple[_Sight, _Motion]] = {}

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        terrain, poses = situation.terrain, situation.poses
        views = np.array([self._best_view(terrain, row, poses[row]) for row in rows])
        points, look_yaws, travel_steps = views[:, :2], views[:, 2], views[:, 3]
        # A distant goal was chosen by a wide search, and the way to it reveals little.
        max_steps = np.maximum(self._settings.goal_steps, travel_steps / 3).astype(int)
        # Two goals of nearly equal worth could keep the robot turning between them, so those that are chosen again
        # and again in one place stand ever longer.
        for index, row in enumerate(rows):
            choices, here = terrain.note(row, "choices", np.int32).ravel(), terrain.index_of(row, poses[row])
            choices[here] += 1
            max_steps[index] += max(choices[here] - _CHOICES_BEFORE_DITHERING, 0)
        return Goals(rows, points, max_steps, 1, look_yaws, through_unknown=False, nothing_left=np.isnan(look_yaws))

    def _best_view(self, terrain: Terrain, row: int, pose: np.ndarray) -> tuple[float, ...]:
        """The point to go to, the yaw to turn to there (NaN if nothing is left), and the steps of travel."""
        (sight, motion), settings = self._geometry(terrain.cell_m), self._settings
        start = terrain.index_of(row, pose)
        seen, hidden = terrain.layers[row][SEEN], terrain.note(row, "hidden", np.bool_)
        bounds = terrain.note(row, "gain bounds", np.float32)
        _give_up_on_view(seen, hidden, sight, start, pose[2])
        limit_m, stride = _FIRST_SEARCH_M, max(round(settings.lattice_m / terrain.cell_m), 1)
        while True:
            tree = search(terrain, row, start, limit_m=limit_m)
            node, worth, yaw, sweep = _best_node(
                terrain.layers[row], hidden, bounds, tree, pose[2], stride, sight, motion, settings
            )
            beyond = _worth(settings.distant_gain_m2, limit_m / self._robot.forward_m, settings)
            if node >= 0 and (tree.complete or worth >= beyond):
                break
            if tree.complete and stride == 1:
                return pose[0], pose[1], np.nan, 0
            # The lattice can miss a narrow passage, so every cell is tried before giving up.
            limit_m, stride = 2.5 * limit_m, 1 if tree.complete else stride
        x, y = terrain.centres_of(row, tree.cells[node : node + 1])[0] if node else pose[:2]
        # The planner stops turning one turn short.
        look_yaw = yaw + sweep * _RAY_RAD + np.sign(sweep) * self._robot.turn_rad
        return x, y, look_yaw, tree.costs[node] * motion.steps_per_cost

    def _geometry(self, cell_m: float) -> tuple[_Sight, _Motion]:
        if cell_m not in self._by_cell_size:
            robot, see_through = self._robot, np.exp(-cell_m / self._settings.see_through_m)
            motion = _Motion(
                steps_per_cost=cell_m / COST_PER_CELL / robot.forward_m,
                steps_per_ray=self._settings.turn_weight * _RAY_RAD / robot.turn_rad,
                max_sweep_rays=max(int((np.pi - robot.turn_rad) / _RAY_RAD) - 1, 1),
                arrival_cells=robot.forward_m / cell_m + 1,
            )
            self._by_cell_size[cell_m] = (
                _Sight(*_cast_rays(self._range_m, cell_m), self._view_rays, see_through),
                motion,
            )
        return self._by_cell_size[cell_m]


def _cast_rays(range_m: float, cell_m: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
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
    return dy, dx, area_m2, steps - np.argmax(area_m2[:, ::-1] > 0, axis=1)


@kernel
def _give_up_on_view(seen: np.ndarray, hidden: np.ndarray, sight: _Sight, cell: int, yaw: float) -> None:
    """What is in full view and still unknown, such as the floor behind a sofa, is not worth coming back for."""
    height, width = seen.shape
    for turn in range(-sight.view_rays, sight.view_rays + 1):
        ray = (round(yaw / _RAY_RAD) + turn) % _RAYS
        for step in range(sight.lengths[ray]):
            y, x = cell // width + sight.dy[ray, step], cell % width + sight.dx[ray, step]
            if not (0 <= y < height and 0 <= x < width) or seen[y, x] == OCCUPIED:
                break
            hidden[y, x] = True


@kernel
def _unknown_along_rays(
    seen: np.ndarray, hidden: np.ndarray, sight: _Sight, y: int, x: int, gains: np.ndarray
) -> float:
    """Fill `gains` with the discounted unknown m² per ray; return their sum."""
    height, width, dy, dx = np.uint64(seen.shape[0]), np.uint64(seen.shape[1]), sight.dy, sight.dx
    for ray in range(_RAYS):
        gain, chance = 0.0, 1.0
        for step in range(sight.lengths[ray]):
            ray_y, ray_x = np.uint64(y + dy[ray, step]), np.uint64(x + dx[ray, step])
            inside = (ray_y < height) & (ray_x < width)
            kind = seen[ray_y, ray_x] if inside else UNKNOWN
            if kind == OCCUPIED:
                break
            if kind == UNKNOWN:
                if not (inside and hidden[ray_y, ray_x]):
                    gain += chance * sight.area_m2[ray, step]
                chance *= sight.see_through
        gains[ray] = gain
    return gains.sum()


@kernel
def _best_node(
    layers: np.ndarray,
    hidden: np.ndarray,
    bounds: np.ndarray,
    tree: SearchTree,
    yaw: float,
    stride: int,
    sight: _Sight,
    motion: _Motion,
    settings: FrontierSettings,
) -> tuple[int, float, float, int]:
    """The best node of a search tree (-1 if none), its worth, the yaw of arrival, and the sweep there in rays."""
    seen, cells, costs, width, gains = layers[SEEN], tree.cells, tree.costs, layers.shape[2], np.empty(_RAYS)
    start_y, start_x = cells[0] // width, cells[0] % width
    _unknown_along_rays(seen, hidden, sight, start_y, start_x, gains)
    best_worth, best_sweep = _best_sweep(gains, yaw, 0.0, 1, sight.view_rays, motion, settings)
    best_node, best_yaw = 0 if best_worth > 0 else -1, yaw
    for node in range(1, len(cells)):
        y, x = divmod(np.uint32(cells[node]), np.uint32(width))
        if y % np.uint32(stride) or x % np.uint32(stride) or bounds[y, x] == _RETIRED:
            continue
        if np.hypot(y - start_y, x - start_x) <= motion.arrival_cells and costs[node] < 30 * COST_PER_CELL:
            # The robot counts as having arrived here, so this viewpoint could only call it back for ever.
            bounds[y, x] = _RETIRED
            continue
        bound, steps = bounds[y, x] or np.inf, costs[node] * motion.steps_per_cost
        if _worth(bound, steps, settings) <= best_worth:
            continue
        departure, arrival = _headings(layers[PENALTY], cells, tree.parents, node)
        turning = _rays_between(yaw, departure) + _rays_between(departure, arrival)
        steps += turning * motion.steps_per_ray
        if _worth(bound, steps, settings) <= best_worth:
            continue
        total = _unknown_along_rays(seen, hidden, sight, cells[node] // width, cells[node] % width, gains)
        bounds[y, x] = total if total >= settings.least_gain_m2 else _RETIRED
        worth, sweep = _best_sweep(gains, arrival, steps, 0, sight.view_rays, motion, settings)
        if worth > best_worth:
            best_node, best_worth, best_yaw, best_sweep = node, worth, arrival, sweep
    return best_node, best_worth, best_yaw, best_sweep


@kernel
def _worth(gain_m2: float, steps: float, settings: FrontierSettings) -> float:
    return (1.0 if settings.nearest else gain_m2) / (steps + settings.overhead_steps)


@kernel
def _best_sweep(
    gains: np.ndarray,
    yaw: float,
    steps: float,
    least_sweep: int,
    view_rays: int,
    motion: _Motion,
    settings: FrontierSettings,
) -> tuple[float, int]:
    """The worth of the best turn from `yaw`, and its size in rays, left positive."""
    ahead, in_view = round(yaw / _RAY_RAD), 0.0
    for turn in range(-view_rays, view_rays + 1):
        in_view += gains[(ahead + turn) % _RAYS]
    best_worth, best_sweep = 0.0, 0
    for side in (1, -1):
        gain = 0.0
        for sweep in range(motion.max_sweep_rays + 1):
            new = gains[(ahead + side * (view_rays + sweep)) % _RAYS] if sweep else in_view
            gain += new
            if new > 0 and sweep >= least_sweep and gain >= settings.least_gain_m2:
                worth = _worth(gain, steps + sweep * motion.steps_per_ray, settings)
                if worth > best_worth:
                    best_worth, best_sweep = worth, side * sweep
    return best_worth, best_sweep


@kernel
def _headings(penalty: np.ndarray, cells: np.ndarray, parents: np.ndarray, node: int) -> tuple[float, float]:
    """The directions in which the path to a node leaves and arrives, once it is pulled straight."""
    start, end, width = cells[0], cells[node], penalty.shape[1]
    first_bend, last_bend, other, steps = -1, -1, node, 0
    while first_bend < 0:
        if steps % _BEND_SPACING == 0 or parents[other] <= 0:
            if last_bend < 0 and steps and not _is_clear(penalty, end, cells[other]):
                last_bend = cells[other]
            if parents[other] <= 0 or _is_clear(penalty, start, cells[other]):
                first_bend = cells[other]
        other, steps = parents[other], steps + 1
    if last_bend < 0:
        last_bend = start if first_bend == end else first_bend
    return _direction(start, first_bend, width), _direction(last_bend, end, width)


@kernel
def _is_clear(penalty: np.ndarray, cell: int, to_cell: int) -> bool:
    y, x = divmod(cell, penalty.shape[1])
    dy, dx = to_cell // penalty.shape[1] - y, to_cell % penalty.shape[1] - x
    length = max(abs(dy), abs(dx))
    for step in range(1, length):
        if penalty[np.uint32(y + 0.5 + dy * step / length), np.uint32(x + 0.5 + dx * step / length)] >= SQUEEZE:
            return False
    return True


@kernel
def _direction(cell: int, to_cell: int, width: int) -> float:
    return np.arctan2(to_cell // width - cell // width, to_cell % width - cell % width)


@kernel
def _rays_between(yaw: float, to_yaw: float) -> float:
    return abs((to_yaw - yaw + np.pi) % (2 * np.pi) - np.pi) / _RAY_RAD
