"""The open travelling salesman's problem, solved by local search. A tour starts at the robot, and may end anywhere."""

from __future__ import annotations

import numpy as np

from mapper.kernels import inline_kernel, kernel

_ROUNDING_M = 1e-6
_NO_WAY_M = 1e6
# The kinds of change to a stretch of a tour. Any other number moves that many stops from its front to its back, or from
# its back to its front if it is negative.
_REVERSE = 0
_MAX_MOVED_STOPS = 3


def short_order(
    first_legs_m: np.ndarray, legs_m: np.ndarray, last_legs_m: np.ndarray, min_saving_m: float = 0.0
) -> np.ndarray:
    """Return the indices of some stops in the order of a short tour.

    Args:
        first_legs_m: The distance from the robot to each stop, as float64.
        legs_m: The distances [stop, stop], as float64. They are the same both ways, but for rounding.
        last_legs_m: The cost of ending the tour at each stop.
        min_saving_m: The stops keep their order unless another is shorter by more than this.
    """
    # The end is one more stop, from which no leg leads on.
    end = len(first_legs_m)
    first_legs_m = np.append(first_legs_m, _NO_WAY_M)
    # A stretch must be exactly as long backwards, or reversing it could seem to help for ever.
    legs_m = np.pad(np.minimum(legs_m, legs_m.T), (0, 1), constant_values=_NO_WAY_M)
    legs_m[:end, end] = last_legs_m
    present = np.arange(end + 1)
    nearest_first = np.append(_nearest_neighbour_order(first_legs_m[:end], legs_m[:end, :end]), end)
    orders = [present.copy(), nearest_first]
    lengths_m = [_improve(order, first_legs_m, legs_m) for order in orders]
    saving_m = _length_m(present, first_legs_m, legs_m) - min(lengths_m)
    best = orders[int(np.argmin(lengths_m))] if saving_m > min_saving_m else present
    return best[:end]


def _nearest_neighbour_order(first_legs_m: np.ndarray, legs_m: np.ndarray) -> np.ndarray:
    order = np.empty(len(first_legs_m), np.int64)
    barred_m = np.zeros(len(order))
    next_legs_m = first_legs_m
    for position in range(len(order)):
        stop = order[position] = (next_legs_m + barred_m).argmin()
        barred_m[stop] = np.inf
        next_legs_m = legs_m[stop]
    return order


@kernel
def _length_m(order: np.ndarray, first_legs_m: np.ndarray, legs_m: np.ndarray) -> float:
    length_m = 0.0
    for position, stop in enumerate(order):
        length_m += legs_m[order[position - 1], stop] if position else first_legs_m[stop]
    return length_m


@kernel
def _improve(order: np.ndarray, first_legs_m: np.ndarray, legs_m: np.ndarray) -> float:
    """Change `order` in place until no 2-opt or Or-opt move helps, and return its length. Its last stop stays last."""
    has_improved = True
    while has_improved:
        has_improved = False
        for first in range(len(order) - 2):
            legs_in_m = legs_m[order[first - 1]] if first else first_legs_m
            for end in range(first + 2, len(order)):
                most_moved = min(_MAX_MOVED_STOPS, (end - first) // 2)
                for change in range(-most_moved, most_moved + 1):
                    if _saving_m(order, first, end, change, legs_in_m, legs_m) > _ROUNDING_M:
                        _rearrange(order, first, end, change)
                        has_improved = True
    return _length_m(order, first_legs_m, legs_m)


@inline_kernel
def _saving_m(order: np.ndarray, first: int, end: int, change: int, legs_in_m: np.ndarray, legs_m: np.ndarray) -> float:
    """Return what a change to `order[first:end]` saves, given the legs from whatever comes before that stretch."""
    head, tail, following = order[first], order[end - 1], order[end]
    old_m = legs_in_m[head] + legs_m[tail, following]
    if change == _REVERSE:
        return old_m - legs_in_m[tail] - legs_m[head, following]
    cut = (first if change > 0 else end) + change
    new_head, new_tail = order[cut], order[cut - 1]
    new_m = legs_in_m[new_head] + legs_m[tail, head] + legs_m[new_tail, following]
    return old_m + legs_m[new_tail, new_head] - new_m


@inline_kernel
def _rearrange(order: np.ndarray, first: int, end: int, change: int) -> None:
    """Make a change to `order[first:end]`."""
    stretch = order[first:end].copy()
    length = end - first
    for offset in range(length):
        order[first + offset] = stretch[length - 1 - offset if change == _REVERSE else (offset + change) % length]
