"""Finding the best viewpoints around a robot.

Rays from each give the unknown area in every direction; its worth is the best that one sweep of the camera, starting
from the heading of arrival, can make of that. The unknown only shrinks, so what a viewpoint last offered is an upper
bound, and most are passed over without a ray. Where noise erases a wall, that bound may be too low.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.kernels import fetch_line, inline_kernel, kernel
from policies.planning.costmap import BLOCKED, PENALTY, PREDICTED, SEEN, SQUEEZE
from policies.planning.dijkstra import begin_flood, end_flood, widen_flood
from policies.planning.search import COST_PER_CELL

#: `node` is of the search tree, and `corners` are the costmap's flat indices on the way there. The way sets off and
#: arrives at these yaws. The sweep that follows is in radians, left positive. A worth of 0 marks an empty place.
VIEWPOINT = np.dtype(
    [
        ("node", np.int64),
        ("corners", np.int64, 4),
        *((name, np.float64) for name in ("worth", "gain_m2", "travel_steps", "departure", "arrival", "sweep")),
    ]
)
#: What a team remembers of each cell: that it stayed unknown in full view; as a viewpoint, the area that it last
#: offered, and a bit for each pair of rays that showed nothing.
NOTES = (("hidden", np.bool_), ("gain bounds", np.float32), ("spent rays", np.int32))

RAYS = 36
RAY_RAD = 2 * np.pi / RAYS
_RETIRED = -1.0  # in place of a viewpoint's bound
_WIDENING = 1.5  # a search grows by this at most, since what it finds may make the rest needless
_WIDE_SEARCH_CELLS = 100  # beyond this, it pays to look first whether any viewpoint out there could win
_BEND_SPACING = 3  # cells
_BITS = 32  # of fixed-point lines
_UNIT, _MIDDLE = 2**_BITS, 2 ** (_BITS - 1) + 2**15  # just past it, so that rounding does not decide a tie
_LEAST_SHARE = 0.1
# Viewpoints compete within groups: a turn on the spot to either side, and one for each direction and distance.
_TURN_EDGES, _TRAVEL_EDGES = np.radians([-140, -100, -65, -35, -10, 10, 35, 65, 100, 140]), np.array([5.5, 12.0])
GROUPS = 2 + (len(_TURN_EDGES) + 1) * (len(_TRAVEL_EDGES) + 1)


class ScoringParams(NamedTuple):
    """All floats, since numba is slow to recognise a mixed tuple."""

    overhead_steps: float
    least_gain_m2: float
    nearest: float
    min_utility_ratio: float
    steps_per_cost: float
    steps_per_ray: float
    max_sweep_rays: float
    #: On each side of the heading.
    view_rays: float
    arrival_cells: float
    claim_cells: float
    distant_gain_m2: float
    first_cost: float
    stride: float


@kernel
def score_viewpoints(
    groups: np.ndarray,
    layers: np.ndarray,
    notes: tuple[np.ndarray, ...],
    scratch: tuple[np.ndarray, np.ndarray],
    start: int,
    yaw: float,
    claimed: np.ndarray,
    sight: tuple[np.ndarray, ...],
    scales: ScoringParams,
) -> tuple[np.ndarray, bool]:
    """Put the best viewpoint into each of `groups`, searching as far as a better one may lie.

    `notes` are layers of the NOTES, and one of the floor that this robot could not reach when it last searched all.
    Returns the tree [(cell, cost, parent), node], and whether it holds all in reach.
    """
    (hidden, bounds, spent, cut_off), stride, judged = notes, int(scales.stride), 0
    dy, dx, _, lengths, _ = sight
    (y, x), reach = divmod(start, layers.shape[2]), dy.shape[1]
    for line in range(y - reach, y + reach):
        fetch_line(layers, 0, len(layers), line, x - reach, x + reach)
    _give_up_on_view(layers, hidden, dy, dx, lengths, int(scales.view_rays), start, yaw)
    flood, limit = begin_flood(scratch[0], scratch[1], start), max(scales.first_cost, COST_PER_CELL)
    while True:
        reached, complete = widen_flood(flood, layers, int(limit))
        cells = flood[-1][0, :reached]
        tree = cells, flood[-1][1, :reached], flood[-1][2, :reached]
        worth = _fill_groups(groups, layers, hidden, bounds, spent, tree, judged, stride, yaw, claimed, sight, scales)
        if complete and (worth or stride == 1):
            _mark_cut_off(cut_off.ravel(), layers[SEEN].ravel(), cells)
            break
        if complete:  # the lattice can miss a narrow passage, so the cells far from it are tried before giving up
            _retire_near_lattice(bounds, cells, stride)
            judged, stride = 0, 1
            continue
        wanted = _longest_way(scales.distant_gain_m2, worth, scales)
        if worth and wanted > max(limit, _WIDE_SEARCH_CELLS * COST_PER_CELL):
            wanted = _furthest_rival(layers, bounds, cut_off, start, stride, worth, wanted, scales)
        if wanted < limit + COST_PER_CELL:
            break
        limit, judged = min(_WIDENING * limit, wanted), reached
    return end_flood(flood), complete


@kernel
def _retire_near_lattice(bounds: np.ndarray, cells: np.ndarray, stride: int) -> None:
    """A retired point of the lattice stands for the cells that are nearest to it."""
    height, width = bounds.shape
    for cell in cells:
        y, x = divmod(cell, width)
        near_y, near_x = (y + stride // 2) // stride * stride, (x + stride // 2) // stride * stride
        if near_y < height and near_x < width and bounds[near_y, near_x] == _RETIRED:
            bounds[y, x] = _RETIRED


@kernel
def _mark_cut_off(cut_off: np.ndarray, seen: np.ndarray, reached: np.ndarray) -> None:
    """Floor that is seen but cannot be reached must not draw later searches out."""
    for cell in range(np.uint64(len(seen))):
        cut_off[cell] = seen[cell] == FREE
    for cell in reached:
        cut_off[cell] = False


@kernel
def _longest_way(gain_m2: float, worth: float, scales: ScoringParams) -> float:
    """The cost of travel at which this gain has this worth."""
    return ((1.0 if scales.nearest else gain_m2) / worth - scales.overhead_steps) / scales.steps_per_cost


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
        ray = (round(yaw / RAY_RAD) + turn) % RAYS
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
    spent: np.ndarray,
    tree: tuple[np.ndarray, np.ndarray, np.ndarray],
    judged: int,
    stride: int,
    yaw: float,
    claimed: np.ndarray,
    sight: tuple[np.ndarray, ...],
    scales: ScoringParams,
) -> float:
    """Put the best viewpoint of a search tree into each group, given those of its first `judged` nodes.

    Returns the highest worth.
    """
    width, penalty, gains, best = layers.shape[2], layers[PENALTY], np.empty(RAYS), 0.0
    (cells, costs, parents), start = tree, tree[0][0]
    start_y, start_x = divmod(start, width)
    if not judged:
        for group in groups:
            group["corners"][:], group["worth"] = start, 0
        _unknown_along_rays(layers, hidden, sight, start_y, start_x, 0, gains)
        for index, side in enumerate((1, -1)):
            group = groups[index]
            group["worth"], group["gain_m2"], group["sweep"] = _best_sweep(gains, yaw, 0.0, 1, side, scales)
            group["departure"], group["arrival"] = yaw, yaw
    for group in groups:
        best = max(best, group["worth"])
    for node in _on_lattice(cells, max(judged, 1), hidden.shape, stride):
        y, x = divmod(np.uint32(cells[node]), np.uint32(width))
        if bounds[y, x] == _RETIRED:
            continue
        if (y - start_y) ** 2 + (x - start_x) ** 2 <= scales.arrival_cells**2 and costs[node] < 30 * COST_PER_CELL:
            # The robot counts as having arrived here, so this viewpoint could only call it back for ever.
            bounds[y, x] = _RETIRED
            continue
        bound, travel = bounds[y, x] or np.inf, costs[node] * scales.steps_per_cost
        if _worth(bound, travel, scales) <= best * scales.min_utility_ratio:
            continue
        end = cells[node]
        share = _unclaimed_share(penalty, end, claimed, scales.claim_cells) if len(claimed) else 1.0
        if _worth(bound, travel, scales) * share <= best * scales.min_utility_ratio:
            continue
        first_bend, last_bend = _bends(penalty, cells, parents, node)
        departure, arrival = _direction(start, first_bend, width), _direction(last_bend, end, width)
        turn = _turn(yaw, departure)
        steps = travel + (abs(turn) / RAY_RAD + abs(_turn(departure, arrival)) / RAY_RAD) * scales.steps_per_ray
        group = groups[2 + _place(_TRAVEL_EDGES, travel) * (len(_TURN_EDGES) + 1) + _place(_TURN_EDGES, turn)]
        if _worth(bound, steps, scales) * share <= max(best * scales.min_utility_ratio, group["worth"]):
            continue
        spent[y, x] = _unknown_along_rays(layers, hidden, sight, int(y), int(x), spent[y, x], gains)
        total = gains.sum()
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
        group["worth"] *= group["worth"] >= best * scales.min_utility_ratio
    return best


@kernel
def _on_lattice(cells: np.ndarray, first: int, shape: tuple[int, int], stride: int) -> np.ndarray:
    """Those of the nodes from `first` on."""
    lines, nodes, count = np.zeros(max(shape), np.bool_), np.empty(len(cells), np.int32), 0
    lines[::stride] = True
    for node in range(np.uint64(first), np.uint64(len(cells))):
        y, x = divmod(np.uint32(cells[node]), np.uint32(shape[1]))
        nodes[np.uint64(count)], count = node, count + (lines[y] & lines[x])
    return nodes[:count]


@kernel
def _furthest_rival(
    layers: np.ndarray,
    bounds: np.ndarray,
    cut_off: np.ndarray,
    start: int,
    stride: int,
    worth: float,
    most: float,
    scales: ScoringParams,
) -> float:
    """The highest cost, up to `most`, at which some viewpoint could beat `worth`, to judge by its bound."""
    (height, width), highest = bounds.shape, 0.0
    (start_y, start_x), reach = divmod(start, width), int(min(most / COST_PER_CELL, height + width))
    for y in range(max(start_y - reach, 0) // stride * stride, min(start_y + reach + 1, height), stride):
        for x in range(max(start_x - reach, 0) // stride * stride, min(start_x + reach + 1, width), stride):
            v, u = np.uint64(y), np.uint64(x)
            if (layers[SEEN, v, u] == FREE) & (layers[PENALTY, v, u] != BLOCKED) & (bounds[v, u] >= 0) & ~cut_off[v, u]:
                cost = min(_longest_way(bounds[v, u] or np.inf, worth, scales), most)
                if cost > highest and (cost / COST_PER_CELL) ** 2 >= (y - start_y) ** 2 + (x - start_x) ** 2:
                    highest = cost
    return highest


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
    layers: np.ndarray, hidden: np.ndarray, sight: tuple[np.ndarray, ...], y: int, x: int, spent: int, gains: np.ndarray
) -> int:
    """Fill `gains` with the discounted unknown m² per ray.

    `spent` has a bit for each pair of rays that is known to show nothing. Returns those that now are.
    """
    height, width, (dy, dx, area_m2, lengths, passes) = np.uint64(hidden.shape[0]), np.uint64(hidden.shape[1]), sight
    still_spent = -1
    for ray in range(RAYS):
        gain, chance, bit = 0.0, 1.0, 1 << ray // 2
        for step in range(np.uint64(0 if spent & bit else lengths[ray])):
            ray_y, ray_x = np.uint64(y + dy[ray, step]), np.uint64(x + dx[ray, step])
            if (ray_y >= height) | (ray_x >= width):
                gain, chance = gain + chance * area_m2[ray, step], chance * passes[UNKNOWN]
            elif layers[SEEN, ray_y, ray_x] == OCCUPIED:
                break
            elif layers[SEEN, ray_y, ray_x] == UNKNOWN:
                gain += 0.0 if hidden[ray_y, ray_x] else chance * area_m2[ray, step]
                chance *= passes[layers[PREDICTED, ray_y, ray_x]]
        gains[ray], still_spent = gain, still_spent & ~(bit * (gain > 0))
    return still_spent


@kernel
def _worth(gain_m2: float, steps: float, scales: ScoringParams) -> float:
    return (1.0 if scales.nearest else gain_m2) / (steps + scales.overhead_steps)


@inline_kernel
def _best_sweep(
    gains: np.ndarray, yaw: float, steps: float, least_rays: int, side: int, scales: ScoringParams
) -> tuple[float, float, float]:
    """The worth, the gain and the angle of the best turn from `yaw` to one side."""
    ahead, view_rays, in_view = round(yaw / RAY_RAD), int(scales.view_rays), 0.0
    for turn in range(-view_rays, view_rays + 1):
        in_view += gains[(ahead + turn) % RAYS]
    best, gain = (0.0, 0.0, 0.0), 0.0
    for rays in range(int(scales.max_sweep_rays) + 1):
        new = gains[(ahead + side * (view_rays + rays)) % RAYS] if rays else in_view
        gain += new
        if new > 0 and rays >= least_rays and gain >= scales.least_gain_m2:
            worth = _worth(gain, steps + rays * scales.steps_per_ray, scales)
            if worth > best[0]:
                best = worth, gain, side * rays * RAY_RAD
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
