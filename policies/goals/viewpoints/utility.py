"""The utility of a viewpoint: its information gain, divided by the steps that it takes to get there and look."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.kernels import inner_kernel, kernel
from policies.goals.viewpoints.information_gain import NUM_RAYS, RAY_RAD
from policies.planning.lines import is_drivable

#: The directions of a sweep.
TO_THE_LEFT = 1
TO_THE_RIGHT = -1
_MIN_DISCOUNT = 0.1  # the factor on the utility of a teammate's own goal


class ScoringParams(NamedTuple):
    """`ViewpointSettings` in the kernels' units. All are floats: a tuple of mixed types slows each call into numba.

    Attributes:
        overhead_steps: The fixed cost that is added to every trip.
        min_gain_m2: A viewpoint that offers less is ignored.
        nearest: 1 to count every gain as equal, so that the nearest viewpoint wins, and otherwise 0.
        min_utility_ratio: Viewpoints below this fraction of the maximum utility are dropped.
        steps_per_cost: The forward steps for one unit of path cost.
        steps_per_ray: The cost, in steps, of turning from one ray to the next.
        max_sweep_rays: The longest sweep, in rays.
        half_view_rays: How many rays are in view on each side of the heading.
        arrival_cells: A robot this near to a viewpoint counts as having arrived.
        discount_cells: The radius round a teammate's goal within which the utility of viewpoints is discounted.
        distant_gain_m2: The gain that is assumed for a viewpoint beyond the edge of the search.
        min_search_cost: The search always expands to this path cost, and only then decides whether to go further.
        stride: The spacing of the lattice of viewpoints, in cells.
    """

    overhead_steps: float
    min_gain_m2: float
    nearest: float
    min_utility_ratio: float
    steps_per_cost: float
    steps_per_ray: float
    max_sweep_rays: float
    half_view_rays: float
    arrival_cells: float
    discount_cells: float
    distant_gain_m2: float
    min_search_cost: float
    stride: float


@kernel
def utility_of(gain_m2: float, steps: float, params: ScoringParams) -> float:
    """Return the utility, in m² per step, of seeing `gain_m2` of unknown area after `steps` of travel and turning."""
    counted_gain = 1.0 if params.nearest else gain_m2
    return counted_gain / (steps + params.overhead_steps)


@kernel
def max_path_cost(gain_m2: float, utility: float, params: ScoringParams) -> float:
    """Return the largest path cost, in costmap units, at which a viewpoint still reaches `utility`.

    This inverts `utility_of`.
    """
    counted_gain = 1.0 if params.nearest else gain_m2
    return (counted_gain / utility - params.overhead_steps) / params.steps_per_cost


@inner_kernel
def best_sweep(
    gains_m2: np.ndarray, yaw: float, steps: float, min_rays: int, side: int, params: ScoringParams
) -> tuple[float, float, float]:
    """Find how far a robot that has reached a viewpoint should turn to look around.

    Args:
        gains_m2: The unknown area along each ray from the viewpoint.
        yaw: The heading in which the robot arrives, in radians.
        steps: The steps that it takes to get there.
        min_rays: The shortest sweep to consider, in rays.
        side: `TO_THE_LEFT` or `TO_THE_RIGHT`.
        params: The settings.

    Returns:
        The utility, the gain in m² and the angle in radians of the best sweep. All are 0 if no sweep shows enough.
    """
    ray_ahead = round(yaw / RAY_RAD)
    half_view_rays = int(params.half_view_rays)
    in_view_m2 = 0.0
    for offset in range(-half_view_rays, half_view_rays + 1):
        in_view_m2 += gains_m2[(ray_ahead + offset) % NUM_RAYS]

    best_utility = 0.0
    best_gain_m2 = 0.0
    best_sweep_rad = 0.0
    gain_m2 = 0.0
    for sweep_rays in range(int(params.max_sweep_rays) + 1):
        leading_ray = ray_ahead + side * (half_view_rays + sweep_rays)
        added_m2 = gains_m2[leading_ray % NUM_RAYS] if sweep_rays > 0 else in_view_m2
        gain_m2 += added_m2
        if added_m2 > 0 and sweep_rays >= min_rays and gain_m2 >= params.min_gain_m2:
            utility = utility_of(gain_m2, steps + sweep_rays * params.steps_per_ray, params)
            if utility > best_utility:
                best_utility = utility
                best_gain_m2 = gain_m2
                best_sweep_rad = side * sweep_rays * RAY_RAD
    return best_utility, best_gain_m2, best_sweep_rad


@kernel
def teammate_discount(penalty: np.ndarray, cell: int, claimed: np.ndarray, discount_cells: float) -> float:
    """Return the factor by which teammates' goals lower a viewpoint's utility (Burgard et al., 2005).

    Args:
        penalty: The costmap's penalty layer, [y, x]. A goal counts only if a straight drive leads there.
        cell: The viewpoint's flat index.
        claimed: The flat indices of the teammates' goals.
        discount_cells: The radius of the discount. A goal that is at least this far away has no effect.
    """
    width = penalty.shape[1]
    discount = 1.0
    for goal in claimed:
        distance_cells = np.hypot(cell // width - goal // width, cell % width - goal % width)
        if distance_cells < discount_cells and is_drivable(penalty, cell, goal):
            discount *= _MIN_DISCOUNT + (1 - _MIN_DISCOUNT) * distance_cells / discount_cells
    return discount
