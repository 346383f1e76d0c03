"""The order of visiting clusters that has the highest discounted gain.

With a slow discount, this is the minimum latency problem, whose objective is the area under the coverage curve. It
takes a small room on the way at once if coming back for it would be dear, and leaves it if there is much more ahead.
"""

from __future__ import annotations

import numpy as np

from mapper.kernels import inner_kernel, kernel

_MAX_PASSES = 4
_MIN_IMPROVEMENT = 1e-6
_MAX_MOVED_STOPS = 4


@kernel
def plan_tour(gains: np.ndarray, discounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Order the stops greedily, and then move short stretches of the tour while that pays (Or-opt).

    Args:
        gains: The gain at each stop. Stop 0 is the start.
        discounts: The factor [from, to] on all later gains for going from one stop to another and covering that.

    Returns:
        The stops in their order, from stop 0 on. And for each of those, the value of the tour from there on, which
        includes its own gain.
    """
    num_stops = len(gains)
    tour = np.arange(num_stops)
    for position in range(1, num_stops):
        best, best_rate = position, -1.0
        for other in range(position, num_stops):
            discount = discounts[tour[position - 1], tour[other]]
            rate = gains[tour[other]] * discount / (1 - discount)
            if rate > best_rate:
                best, best_rate = other, rate
        tour[position], tour[best] = tour[best], tour[position]

    values = np.empty(num_stops)
    _tail_values(values, tour, gains, discounts)
    for _ in range(_MAX_PASSES):
        value_before = values[0]
        for first in range(1, num_stops - 1):
            _swap_stretches(tour, values, first, gains, discounts)
        if values[0] < value_before + _MIN_IMPROVEMENT:
            break
    return tour, values


@inner_kernel
def _tail_values(values: np.ndarray, tour: np.ndarray, gains: np.ndarray, discounts: np.ndarray) -> None:
    values[-1] = gains[tour[-1]]
    for position in range(len(tour) - 2, -1, -1):
        values[position] = gains[tour[position]] + discounts[tour[position], tour[position + 1]] * values[position + 1]


@inner_kernel
def _swap_stretches(tour: np.ndarray, values: np.ndarray, first: int, gains: np.ndarray, discounts: np.ndarray) -> None:
    """Swap the two adjacent stretches `[first, middle)` and `[middle, end)` for which that pays most, if any does."""
    before = tour[first - 1]
    best_value = discounts[before, tour[first]] * values[first] + _MIN_IMPROVEMENT
    best_middle = best_end = 0
    # A stretch has a gain of its own, and a discount from its first stop to its last.
    early_gain, early_discount = 0.0, 1.0
    for middle in range(first + 1, len(tour)):
        if middle > first + 1:
            early_discount *= discounts[tour[middle - 2], tour[middle - 1]]
        early_gain += early_discount * gains[tour[middle - 1]]
        late_gain, late_discount = 0.0, 1.0
        last_end = len(tour) if middle - first <= _MAX_MOVED_STOPS else min(middle + _MAX_MOVED_STOPS, len(tour))
        for end in range(middle + 1, last_end + 1):
            if end > middle + 1:
                late_discount *= discounts[tour[end - 2], tour[end - 1]]
            late_gain += late_discount * gains[tour[end - 1]]
            rest = discounts[tour[middle - 1], tour[end]] * values[end] if end < len(tour) else 0.0
            after_late = discounts[tour[end - 1], tour[first]] * (early_gain + early_discount * rest)
            value = discounts[before, tour[middle]] * (late_gain + late_discount * after_late)
            if value > best_value:
                best_value, best_middle, best_end = value, middle, end
    if best_end:
        _reverse(tour, first, best_middle)
        _reverse(tour, best_middle, best_end)
        _reverse(tour, first, best_end)
        _tail_values(values, tour, gains, discounts)


@inner_kernel
def _reverse(tour: np.ndarray, first: int, end: int) -> None:
    for offset in range((end - first) // 2):
        tour[first + offset], tour[end - 1 - offset] = tour[end - 1 - offset], tour[first + offset]
