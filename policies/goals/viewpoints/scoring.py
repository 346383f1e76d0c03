"""Scoring the cells of a search tree as viewpoints.

Rays from a viewpoint give the unknown area in every direction. Its utility is the best that one sweep of the sensor,
starting from the heading of arrival, can make of that.

The unknown only shrinks, so the gain that a viewpoint last offered is an upper bound, and most viewpoints are passed
over without casting a ray. The bound may be too low where a wall is erased, or where the unknown turns out to
be open floor that has yet to be covered.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.kernels import inner_kernel, kernel
from policies.goals.viewpoints.candidates import END, FIRST_BEND, LAST_BEND, TURN_LEFT_GROUP, TURN_RIGHT_GROUP, group_of
from policies.goals.viewpoints.information_gain import NUM_RAYS, RAY_RAD, measure_ray_gains
from policies.goals.viewpoints.rays import Rays, sight_map
from policies.goals.viewpoints.state import NOT_SCORED, RETIRED, SearchMemory
from policies.goals.viewpoints.utility import (
    TO_THE_LEFT,
    TO_THE_RIGHT,
    ScoringParams,
    best_sweep,
    teammate_discount,
    utility_of,
)
from policies.planning.layers import PENALTY
from policies.planning.lines import is_drivable, shortest_turn, yaw_between
from policies.planning.search import COST_PER_CELL, SearchTree

_BEND_SPACING = 3  # every so many cells of a path are tried as a bend
_NOT_FOUND = -1
# A viewpoint that is within a step of the robot, but costs more than this to reach, is on the other side of a wall.
_MAX_ARRIVAL_COST = 30 * COST_PER_CELL


class Searcher(NamedTuple):
    """The robot that looks for viewpoints.

    Attributes:
        cell: Its flat index in the costmap.
        yaw: Its heading, in radians.
        claimed: The flat indices of its teammates' goals.
    """

    cell: int
    yaw: float
    claimed: np.ndarray


@kernel
def score_turns_on_the_spot(
    groups: np.ndarray,
    layers: np.ndarray,
    unobservable: np.ndarray,
    searcher: Searcher,
    rays: Rays,
    params: ScoringParams,
) -> None:
    """Empty all groups, and then fill the two that are for turning where the robot stands.

    Args:
        groups: The best `VIEWPOINT` of each group.
        layers: The robot's costmap, [layer, y, x].
        unobservable: A mask [y, x] of the cells that do not count.
        searcher: The robot.
        rays: The rays to cast.
        params: The settings.
    """
    for group in groups:
        group["corners"][:] = searcher.cell
        group["utility"] = 0
    y, x = divmod(searcher.cell, layers.shape[2])
    gains_m2 = np.empty(NUM_RAYS)
    measure_ray_gains(sight_map(layers, unobservable, rays), rays, y, x, 0, gains_m2)
    for index, side in ((TURN_LEFT_GROUP, TO_THE_LEFT), (TURN_RIGHT_GROUP, TO_THE_RIGHT)):
        # It takes no steps to get here, and a sweep of less than one ray would show nothing new.
        utility, gain_m2, sweep_rad = best_sweep(gains_m2, searcher.yaw, 0.0, 1, side, params)
        group = groups[index]
        group["utility"] = utility
        group["gain_m2"] = gain_m2
        group["sweep_rad"] = sweep_rad
        group["departure_yaw"] = searcher.yaw
        group["arrival_yaw"] = searcher.yaw


@kernel
def score_nodes(
    groups: np.ndarray,
    nodes: np.ndarray,
    tree: SearchTree,
    layers: np.ndarray,
    memory: SearchMemory,
    searcher: Searcher,
    rays: Rays,
    params: ScoringParams,
) -> float:
    """Score some nodes of a search tree, and let each replace the viewpoint of its group if it is better.

    Args:
        groups: The best `VIEWPOINT` of each group so far. Those that fall too far behind the best are emptied.
        nodes: The nodes to score.
        tree: The search from the robot's cell.
        layers: The robot's costmap, [layer, y, x].
        memory: What earlier searches have found. It is updated in place.
        searcher: The robot.
        rays: The rays to cast.
        params: The settings.

    Returns:
        The maximum utility of all groups.
    """
    cells, costs, parents, _, _ = tree
    unobservable, gain_cache, exhausted_rays, _ = memory
    start, yaw, claimed = searcher
    sight = sight_map(layers, unobservable, rays)
    penalty = layers[PENALTY]
    width = layers.shape[2]
    start_y, start_x = divmod(start, width)
    gains_m2 = np.empty(NUM_RAYS)
    max_utility = 0.0
    for group in groups:
        max_utility = max(max_utility, group["utility"])

    for node in nodes:
        end = cells[node]
        y, x = divmod(np.uint32(end), np.uint32(width))
        if gain_cache[y, x] == RETIRED:
            continue
        if (y - start_y) ** 2 + (x - start_x) ** 2 <= params.arrival_cells**2 and costs[node] < _MAX_ARRIVAL_COST:
            # The robot counts as having arrived here, so this viewpoint could only call it back for ever.
            gain_cache[y, x] = RETIRED
            continue

        # Three upper bounds on the utility follow. Each is tighter than the last, and takes longer to work out.
        min_utility = max_utility * params.min_utility_ratio
        max_gain_m2 = gain_bound_m2(gain_cache[y, x])
        travel_steps = costs[node] * params.steps_per_cost
        if utility_of(max_gain_m2, travel_steps, params) <= min_utility:
            continue

        discount = teammate_discount(penalty, end, claimed, params.discount_cells) if len(claimed) else 1.0
        if utility_of(max_gain_m2, travel_steps, params) * discount <= min_utility:
            continue

        first_bend, last_bend = _find_bends(penalty, cells, parents, node)
        departure_yaw = yaw_between(start, first_bend, width)
        arrival_yaw = yaw_between(last_bend, end, width)
        first_turn_rad = shortest_turn(yaw, departure_yaw)
        turning_rays = abs(first_turn_rad) / RAY_RAD + abs(shortest_turn(departure_yaw, arrival_yaw)) / RAY_RAD
        steps = travel_steps + turning_rays * params.steps_per_ray
        group = groups[group_of(travel_steps, first_turn_rad)]
        if utility_of(max_gain_m2, steps, params) * discount <= max(min_utility, group["utility"]):
            continue

        exhausted = exhausted_rays[y, x]
        exhausted_rays[y, x] = measure_ray_gains(sight, rays, int(y), int(x), exhausted, gains_m2)
        total_gain_m2 = gains_m2.sum()
        gain_cache[y, x] = total_gain_m2 if total_gain_m2 >= params.min_gain_m2 else RETIRED
        for side in (TO_THE_LEFT, TO_THE_RIGHT):
            utility, gain_m2, sweep_rad = best_sweep(gains_m2, arrival_yaw, steps, 0, side, params)
            utility *= discount
            if utility > group["utility"]:
                max_utility = max(max_utility, utility)
                group["node"] = node
                group["utility"] = utility
                group["gain_m2"] = gain_m2
                group["travel_steps"] = travel_steps
                group["departure_yaw"] = departure_yaw
                group["arrival_yaw"] = arrival_yaw
                group["sweep_rad"] = sweep_rad
                corners = group["corners"]
                corners[FIRST_BEND] = first_bend
                corners[LAST_BEND] = first_bend if last_bend == start else last_bend
                corners[END] = end

    for group in groups:
        if group["utility"] < max_utility * params.min_utility_ratio:
            group["utility"] = 0
    return max_utility


@kernel
def gain_bound_m2(cached_gain_m2: float) -> float:
    """Return the most that a viewpoint which is not retired can offer, given its entry in the gain cache."""
    return np.inf if cached_gain_m2 == NOT_SCORED else cached_gain_m2


@inner_kernel
def _find_bends(penalty: np.ndarray, cells: np.ndarray, parents: np.ndarray, node: int) -> tuple[int, int]:
    """Return the cells that the path to a node first heads for and last comes from, once it is pulled straight.

    This walks back from the node. The last bend is the first cell from which no straight drive leads to the end, and
    the first bend is the first cell to which one leads from the start.
    """
    start = cells[0]
    end = cells[node]
    first_bend = _NOT_FOUND
    last_bend = _NOT_FOUND
    ancestor = node
    cells_back = 0
    while first_bend == _NOT_FOUND:
        next_to_start = parents[ancestor] <= 0
        if cells_back % _BEND_SPACING == 0 or next_to_start:
            if last_bend == _NOT_FOUND and cells_back > 0 and not is_drivable(penalty, end, cells[ancestor]):
                last_bend = cells[ancestor]
            if next_to_start or is_drivable(penalty, start, cells[ancestor]):
                first_bend = cells[ancestor]
        ancestor = parents[ancestor]
        cells_back += 1
    if last_bend == _NOT_FOUND:
        last_bend = start if first_bend == end else first_bend
    return first_bend, last_bend
