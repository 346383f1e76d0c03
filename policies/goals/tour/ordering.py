"""The open travelling salesman's problem, solved by local search.

A tour starts at the robot and ends at its last stop. Each stop may have an urgency, and the urgencies add up to at
most 1. A metre costs 1 at the start, and less by the urgency of each stop that has been made. With no urgency, the best
tour is the shortest. With urgencies that are the stops' shares of the area, it has the largest area under the coverage
curve, which is known as the minimum latency problem.
"""

from __future__ import annotations

import numpy as np

from mapper.kernels import inline_kernel, kernel

_MIN_SAVING_M = 1e-6
# The kinds of change to a stretch of a tour. Any other number moves that many stops from its front to its back, or from
# its back to its front if it is negative.
_REVERSE = 0
_MAX_MOVED_STOPS = 3


@kernel
def tour_cost(order: np.ndarray, first_legs_m: np.ndarray, legs_m: np.ndarray, urgencies: np.ndarray) -> float:
    """Return the cost of a tour, in metres.

    Args:
        order: The stops, as int64, in the order of their visits.
        first_legs_m: The distance from the robot to each stop.
        legs_m: The distances [stop, stop].
        urgencies: Each stop's urgency.
    """
    cost_m = 0.0
    weight = 1.0
    for position, stop in enumerate(order):
        cost_m += weight * (legs_m[order[position - 1], stop] if position else first_legs_m[stop])
        weight -= urgencies[stop]
    return cost_m


@kernel
def improve_tour(order: np.ndarray, first_legs_m: np.ndarray, legs_m: np.ndarray, urgencies: np.ndarray) -> float:
    """Change `order` in place until no 2-opt or Or-opt move helps, and return its `tour_cost`."""
    cost_m = tour_cost(order, first_legs_m, legs_m, urgencies)
    trial = order.copy()
    has_improved = True
    while has_improved:
        has_improved = False
        for first in range(len(order) - 1):
            for end in range(first + 2, len(order) + 1):
                most_moved = min(_MAX_MOVED_STOPS, (end - first) // 2)
                for change in range(-most_moved, most_moved + 1):
                    _rearrange(order, first, end, change, trial)
                    trial_cost_m = tour_cost(trial, first_legs_m, legs_m, urgencies)
                    is_better = trial_cost_m < cost_m - _MIN_SAVING_M
                    source, copy = (trial, order) if is_better else (order, trial)
                    for position in range(first, end):
                        copy[position] = source[position]
                    if is_better:
                        cost_m = trial_cost_m
                        has_improved = True
    return cost_m


def nearest_neighbour_tour(first_legs_m: np.ndarray, legs_m: np.ndarray) -> np.ndarray:
    """Return the order that always goes on to the nearest stop. `tour_cost` describes the arguments."""
    order = np.empty(len(first_legs_m), np.int64)
    barred_m = np.zeros(len(order))
    next_legs_m = first_legs_m
    for position in range(len(order)):
        stop = order[position] = (next_legs_m + barred_m).argmin()
        barred_m[stop] = np.inf
        next_legs_m = legs_m[stop]
    return order


@inline_kernel
def _rearrange(order: np.ndarray, first: int, end: int, change: int, trial: np.ndarray) -> None:
    """Write `order[first:end]`, with one change, to the same stretch of `trial`."""
    length = end - first
    source = change + length if change < 0 else change
    for offset in range(length):
        trial[first + offset] = order[end - 1 - offset] if change == _REVERSE else order[first + source]
        source = source + 1 if source + 1 < length else 0
