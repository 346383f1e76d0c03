"""Places worth looking from, each with the unknown area that it brings into view per step of travel and turning.

They are the robot's own place and a lattice in mapped free space. Rays from each give the unknown area in every
direction; its worth is the best that one sweep of the camera, starting from the heading of arrival, can make of that.
The unknown only shrinks, so what a viewpoint last offered is an upper bound, and most are passed over without a ray.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.kernels import inline_kernel, kernel
from mapper.occupancy import OCCUPIED, UNKNOWN
from mapper.teams import teammates
from policies.goals import GlobalSituation, Goals
from policies.goals.sight import Rays, cast_rays
from policies.robot import Robot
from policies.search import COST_PER_CELL, SearchTree, search
from policies.terrain import GUESSED, PENALTY, SEEN, SQUEEZE, Terrain

#: `node` is of the search tree, and `corners` are the terrain's flat indices on the way there. The way sets off and
#: arrives at these yaws. The sweep that follows is in radians, left positive. A worth of 0 marks an empty place.
VIEWPOINT = np.dtype(
    [
        ("node", np.int64),
        ("corners", np.int64, 4),
        *((name, np.float64) for name in ("worth", "gain_m2", "travel_steps", "departure", "arrival", "sweep")),
    ]
)

_RAYS = 36
_RAY_RAD = 2 * np.pi / _RAYS
_RETIRED = -1.0  # in place of a viewpoint's bound
_FIRST_SEARCH_M = 6.0
_BEND_SPACING = 3  # cells
_BITS = 32  # of fixed-point lines
_UNIT, _MIDDLE = 2**_BITS, 2 ** (_BITS - 1) + 2**15  # just past it, so that rounding does not decide a tie
_CHOICES_BEFORE_DITHERING = 4
_CLAIMED_RANGES, _LEAST_SHARE, _UNCLAIMED = 2.0, 0.1, np.zeros(0, np.int64)
# Viewpoints compete within groups: a turn on the spot to either side, and one for each direction and distance.
_TURN_EDGES, _TRAVEL_EDGES = np.radians([-140, -100, -65, -35, -10, 10, 35, 65, 100, 140]), np.array([5.5, 12.0])
_GROUPS = 2 + (len(_TURN_EDGES) + 1) * (len(_TRAVEL_EDGES) + 1)


class ViewpointSettings(NamedTuple):
    """The defaults were chosen on generated buildings and the KTH floor plans."""

    #: Added to every candidate's steps, so that a scrap at the robot's feet does not beat a whole room.
    overhead_steps: float = 12.0
    #: Unknown area counts less the deeper it lies in the unknown, by e over this distance: a wall may come first.
    see_through_m: float = 3.5
    #: The same, where the map guesses floor and where it guesses a wall.
    see_through_guesses_m: tuple[float, float] = (7.0, 0.2)
    #: A turn counts for more than a step of travel, which reveals things on the way that no viewpoint is credited with.
    turn_weight: float = 1.8
    least_gain_m2: float = 0.03
    #: The search widens while a viewpoint of this gain at its edge would win.
    distant_gain_m2: float = 2.5
    lattice_m: float = 0.4
    goal_steps: int = 3
    #: Go to the nearest view of anything unknown, however little, as the textbook explorer does.
    nearest: bool = False
    #: Viewpoints are listed down to this share of the best one's worth.
    rival_share: float = 1.0
    #: Leave what a teammate's goal will show to that teammate.
    assign: bool = True


class _Scales(NamedTuple):
    """All floats, since numba is slow to recognise a mixed tuple."""

    overhead_steps: float
    least_gain_m2: float
    nearest: float
    rival_share: float
    steps_per_cost: float
    steps_per_ray: float
    max_sweep_rays: float
    #: On each side of the heading.
    view_rays: float
    arrival_cells: float
    claim_cells: float


class Viewpoints:
    def __init__(self, robot: Robot, view_range_m: float, view_half_angle: float, settings: ViewpointSettings) -> None:
        self.robot, self.settings = robot, settings
        self._range_m, self._view_rays = 0.95 * view_range_m, min(int(view_half_angle / _RAY_RAD + 0.5), _RAYS // 2 - 1)
        self._by_cell_size: dict[float, tuple[Rays, np.ndarray, _Scales]] = {}

    def find(self, situation: GlobalSituation, rows: np.ndarray) -> tuple[np.ndarray, list[SearchTree]]:
        """VIEWPOINT [row, place], the best first, and the trees whose nodes they are."""
        terrain, poses, found = situation.terrain, situation.poses, np.zeros((len(rows), _GROUPS), VIEWPOINT)
        if situation.team_size > 1 and self.settings.assign:
            trees = self._fill_in_turn(found, situation, rows)
        else:
            trees = [self._fill(one, terrain, row, poses[row], _UNCLAIMED) for row, one in zip(rows.tolist(), found)]
        return found[np.arange(len(rows))[:, None], np.argsort(-found["worth"], axis=1, kind="stable")], trees

    def goals(self, chosen: np.ndarray, terrain: Terrain, poses: np.ndarray, rows: np.ndarray, steps: int = 0) -> Goals:
        """From one viewpoint for each of `rows`. They stand for `steps`, or else for a part of the way."""
        points = points_of(chosen, terrain.extents[rows], terrain.cell_m, poses[rows])
        # A distant goal was chosen by a wide search, and the way to it reveals little.
        max_steps = np.maximum(steps or self.settings.goal_steps, chosen["travel_steps"] / 3 * (not steps)).astype(int)
        # Two goals of nearly equal worth could keep the robot turning between them, so those that are chosen again
        # and again in one place stand ever longer.
        for index, (row, here) in enumerate(zip(rows.tolist(), chosen["corners"][:, 0].tolist())):
            choices = terrain.note(row, "choices", np.int32).ravel()
            choices[here] += 1
            max_steps[index] += max(choices[here] - _CHOICES_BEFORE_DITHERING, 0)
        # The planner stops turning one turn short.
        look_yaws = chosen["arrival"] + chosen["sweep"] + np.sign(chosen["sweep"]) * self.robot.turn_rad
        return Goals(rows, points, max_steps, 1, look_yaws, through_unknown=False, nothing_left=chosen["worth"] == 0)

    def passes(self, cell_m: float) -> np.ndarray:
        """The chance of seeing past an unknown cell, by what is guessed of it."""
        return np.exp(-cell_m / np.array([self.settings.see_through_m, *self.settings.see_through_guesses_m]))

    def _fill_in_turn(self, found: np.ndarray, situation: GlobalSituation, rows: np.ndarray) -> list[SearchTree]:
        """Each robot's best viewpoint is claimed before the next one looks."""
        terrain, poses, trees = situation.terrain, situation.poses, []
        destinations, mates = situation.destinations, teammates(len(poses), situation.team_size)
        for row, groups in zip(rows.tolist(), found):
            claimed = np.array([terrain.index_of(row, point) for point in destinations[mates[row]]])
            trees.append(self._fill(groups, terrain, row, poses[row], claimed))
            destinations[row] = terrain.centres_of(row, groups["corners"][groups["worth"].argmax(), 3:])[0]
        return trees

    def _fill(
        self, groups: np.ndarray, terrain: Terrain, row: int, pose: np.ndarray, claimed: np.ndarray
    ) -> SearchTree:
        (rays, passes, scales), settings = self._geometry(terrain.cell_m), self.settings
        start, yaw, layers = terrain.index_of(row, pose), float(pose[2]), terrain.layers[row]
        hidden, bounds = terrain.note(row, "hidden", np.bool_), terrain.note(row, "gain bounds", np.float32)
        _give_up_on_view(layers, hidden, rays.dy, rays.dx, rays.lengths, self._view_rays, start, yaw)
        limit_m, stride = _FIRST_SEARCH_M, max(round(settings.lattice_m / terrain.cell_m), 1)
        while True:
            tree = search(terrain, row, start, limit_m=limit_m)
            sight = (rays.dy, rays.dx, rays.area_m2, rays.lengths, passes)
            worth = _fill_groups(groups, layers, hidden, bounds, *tree[:3], yaw, stride, claimed, *sight, scales)
            steps = limit_m / self.robot.forward_m + settings.overhead_steps
            if worth >= (1 if settings.nearest else settings.distant_gain_m2) / steps:
                return tree
            if tree.complete and (worth or stride == 1):
                return tree
            # The lattice can miss a narrow passage, so every cell is tried before giving up.
            limit_m, stride = 2.5 * limit_m, 1 if tree.complete else stride

    def _geometry(self, cell_m: float) -> tuple[Rays, np.ndarray, _Scales]:
        if cell_m not in self._by_cell_size:
            robot, settings, out_of_view = self.robot, self.settings, _RAYS - 2 * self._view_rays - 1
            scales = _Scales(
                overhead_steps=float(settings.overhead_steps),
                least_gain_m2=float(settings.least_gain_m2),
                nearest=float(settings.nearest),
                rival_share=float(settings.rival_share),
                steps_per_cost=cell_m / COST_PER_CELL / robot.forward_m,
                steps_per_ray=settings.turn_weight * _RAY_RAD / robot.turn_rad,
                max_sweep_rays=float(max(min(int((np.pi - robot.turn_rad) / _RAY_RAD) - 1, out_of_view), 1)),
                view_rays=float(self._view_rays),
                arrival_cells=robot.forward_m / cell_m + 1,
                claim_cells=_CLAIMED_RANGES * self._range_m / cell_m,
            )
            self._by_cell_size[cell_m] = cast_rays(_RAYS, self._range_m, cell_m), self.passes(cell_m), scales
        return self._by_cell_size[cell_m]


def points_of(viewpoints: np.ndarray, extents: np.ndarray, cell_m: float, poses: np.ndarray) -> np.ndarray:
    """Where viewpoints are (episode frame), given the terrains' extents and the poses when they were found."""
    y, x = np.divmod(viewpoints["corners"][..., -1], extents[..., 2] - extents[..., 0])
    centres = (np.stack([x, y], axis=-1) + extents[..., :2] + 0.5) * cell_m
    return np.where(viewpoints["node"][..., None] > 0, centres, poses[..., :2])


@kernel
def _give_up_on_view(
    layers: np.ndarray,
    hidden: np.ndarray,
    dy: np.ndarray,
    dx: np.ndarray,
    lengths: np.ndarray,
    view_rays: int,
    cell: int,
    yaw: float,
) -> None:
    """What is in full view and still unknown, such as the floor behind a sofa, is not worth coming back for."""
    height, width = hidden.shape
    for turn in range(-view_rays, view_rays + 1):
        ray = (round(yaw / _RAY_RAD) + turn) % _RAYS
        for step in range(lengths[ray]):
            y, x = cell // width + dy[ray, step], cell % width + dx[ray, step]
            if not (0 <= y < height and 0 <= x < width) or layers[SEEN, y, x] == OCCUPIED:
                break
            hidden[y, x] = True


@kernel
def _fill_groups(
    groups: np.ndarray,
    layers: np.ndarray,
    hidden: np.ndarray,
    bounds: np.ndarray,
    cells: np.ndarray,
    costs: np.ndarray,
    parents: np.ndarray,
    yaw: float,
    stride: int,
    claimed: np.ndarray,
    dy: np.ndarray,
    dx: np.ndarray,
    area_m2: np.ndarray,
    lengths: np.ndarray,
    passes: np.ndarray,
    scales: _Scales,
) -> float:
    """Put the best viewpoint of a search tree into each group. Returns the highest worth."""
    width, penalty, gains, best = layers.shape[2], layers[PENALTY], np.empty(_RAYS), 0.0
    start, sight = cells[0], (dy, dx, area_m2, lengths, passes)
    start_y, start_x = divmod(start, width)
    for group in groups:
        group["corners"][:], group["worth"] = start, 0
    _unknown_along_rays(layers, hidden, sight, start_y, start_x, gains)
    for index, side in enumerate((1, -1)):
        group = groups[index]
        group["worth"], group["gain_m2"], group["sweep"] = _best_sweep(gains, yaw, 0.0, 1, side, scales)
        group["departure"], group["arrival"], best = yaw, yaw, max(best, group["worth"])
    for node in range(1, len(cells)):
        y, x = divmod(np.uint32(cells[node]), np.uint32(width))
        if y % np.uint32(stride) or x % np.uint32(stride) or bounds[y, x] == _RETIRED:
            continue
        if (y - start_y) ** 2 + (x - start_x) ** 2 <= scales.arrival_cells**2 and costs[node] < 30 * COST_PER_CELL:
            # The robot counts as having arrived here, so this viewpoint could only call it back for ever.
            bounds[y, x] = _RETIRED
            continue
        bound, travel = bounds[y, x] or np.inf, costs[node] * scales.steps_per_cost
        if _worth(bound, travel, scales) <= best * scales.rival_share:
            continue
        end = cells[node]
        share = _unclaimed_share(penalty, end, claimed, scales.claim_cells) if len(claimed) else 1.0
        if _worth(bound, travel, scales) * share <= best * scales.rival_share:
            continue
        first_bend, last_bend = _bends(penalty, cells, parents, node)
        departure, arrival = _direction(start, first_bend, width), _direction(last_bend, end, width)
        turn = _turn(yaw, departure)
        steps = travel + (abs(turn) / _RAY_RAD + abs(_turn(departure, arrival)) / _RAY_RAD) * scales.steps_per_ray
        group = groups[2 + _place(_TRAVEL_EDGES, travel) * (len(_TURN_EDGES) + 1) + _place(_TURN_EDGES, turn)]
        if _worth(bound, steps, scales) * share <= max(best * scales.rival_share, group["worth"]):
            continue
        total = _unknown_along_rays(layers, hidden, sight, end // width, end % width, gains)
        bounds[y, x] = total if total >= scales.least_gain_m2 else _RETIRED
        for side in (1, -1):
            worth, gain_m2, sweep = _best_sweep(gains, arrival, steps, 0, side, scales)
            worth *= share
            if worth > group["worth"]:
                group["worth"], group["gain_m2"], group["sweep"], group["travel_steps"] = worth, gain_m2, sweep, travel
                group["departure"], group["arrival"], best = departure, arrival, max(best, worth)
                group["node"], corners = node, group["corners"]
                corners[1], corners[2], corners[3] = first_bend, first_bend if last_bend == start else last_bend, end
    for group in groups:
        group["worth"] *= group["worth"] >= best * scales.rival_share
    return best


@kernel
def _unclaimed_share(penalty: np.ndarray, cell: int, claimed: np.ndarray, reach: float) -> float:
    """A viewpoint is worth less the nearer it lies to a teammate's goal in plain sight (Burgard et al., 2005)."""
    width, share = penalty.shape[1], 1.0
    for other in claimed:
        distance = np.hypot(cell // width - other // width, cell % width - other % width)
        if distance < reach and _is_clear(penalty, cell, other):
            share *= _LEAST_SHARE + (1 - _LEAST_SHARE) * distance / reach
    return share


@inline_kernel
def _unknown_along_rays(
    layers: np.ndarray, hidden: np.ndarray, sight: tuple[np.ndarray, ...], y: int, x: int, gains: np.ndarray
) -> float:
    """Fill `gains` with the discounted unknown m² per ray; return their sum."""
    height, width, (dy, dx, area_m2, lengths, passes) = np.uint64(hidden.shape[0]), np.uint64(hidden.shape[1]), sight
    for ray in range(_RAYS):
        gain, chance = 0.0, 1.0
        for step in range(np.uint64(lengths[ray])):
            ray_y, ray_x = np.uint64(y + dy[ray, step]), np.uint64(x + dx[ray, step])
            if (ray_y >= height) | (ray_x >= width):
                gain, chance = gain + chance * area_m2[ray, step], chance * passes[UNKNOWN]
            elif layers[SEEN, ray_y, ray_x] == OCCUPIED:
                break
            elif layers[SEEN, ray_y, ray_x] == UNKNOWN:
                gain += 0.0 if hidden[ray_y, ray_x] else chance * area_m2[ray, step]
                chance *= passes[layers[GUESSED, ray_y, ray_x]]
        gains[ray] = gain
    return gains.sum()


@kernel
def _worth(gain_m2: float, steps: float, scales: _Scales) -> float:
    return (1.0 if scales.nearest else gain_m2) / (steps + scales.overhead_steps)


@inline_kernel
def _best_sweep(
    gains: np.ndarray, yaw: float, steps: float, least_rays: int, side: int, scales: _Scales
) -> tuple[float, float, float]:
    """The worth, the gain and the angle of the best turn from `yaw` to one side."""
    ahead, view_rays, in_view = round(yaw / _RAY_RAD), int(scales.view_rays), 0.0
    for turn in range(-view_rays, view_rays + 1):
        in_view += gains[(ahead + turn) % _RAYS]
    best, gain = (0.0, 0.0, 0.0), 0.0
    for rays in range(int(scales.max_sweep_rays) + 1):
        new = gains[(ahead + side * (view_rays + rays)) % _RAYS] if rays else in_view
        gain += new
        if new > 0 and rays >= least_rays and gain >= scales.least_gain_m2:
            worth = _worth(gain, steps + rays * scales.steps_per_ray, scales)
            if worth > best[0]:
                best = worth, gain, side * rays * _RAY_RAD
    return best


@inline_kernel
def _bends(penalty: np.ndarray, cells: np.ndarray, parents: np.ndarray, node: int) -> tuple[int, int]:
    """The cells that the path to a node first heads for and last comes from, once it is pulled straight."""
    start, end = cells[0], cells[node]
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
    return first_bend, last_bend


@kernel
def _is_clear(penalty: np.ndarray, cell: int, to_cell: int) -> bool:
    width = np.uint32(penalty.shape[1])
    y, to_y = np.int64(np.uint32(cell) // width), np.int64(np.uint32(to_cell) // width)
    x, to_x = cell - y * width, to_cell - to_y * width
    length = max(abs(to_y - y), abs(to_x - x), 1)
    step_y, step_x = int((to_y - y) * _UNIT / length), int((to_x - x) * _UNIT / length)
    y, x = y * _UNIT + _MIDDLE, x * _UNIT + _MIDDLE
    for _ in range(1, length):
        y, x = y + step_y, x + step_x
        if penalty[np.uint64(y >> _BITS), np.uint64(x >> _BITS)] >= SQUEEZE:
            return False
    return True


@kernel
def _direction(cell: int, to_cell: int, width: int) -> float:
    return np.arctan2(to_cell // width - cell // width, to_cell % width - cell % width)


@kernel
def _turn(yaw: float, to_yaw: float) -> float:
    return (to_yaw - yaw + np.pi) % (2 * np.pi) - np.pi


@inline_kernel
def _place(edges: np.ndarray, value: float) -> int:
    place = 0
    for edge in edges:
        place += value > edge
    return place
