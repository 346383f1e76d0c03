"""The metrics of reaching a goal, as Habitat defines them."""

from __future__ import annotations

import numpy as np


def navigation_metrics(to_goal_m: np.ndarray, succeeded: bool, path_m: np.ndarray) -> dict[str, np.ndarray]:
    """Return success, SPL (success weighted by path length), soft SPL and the distance to the goal, at each step.

    Args:
        to_goal_m: [steps + 1] geodesic distance to the goal, from the start on.
        succeeded: Whether the episode ended with a stop at the goal.
        path_m: [steps + 1] length of the path so far.

    Returns:
        Arrays [steps + 1], by the metric's name.
    """
    shortest_m = to_goal_m[0]
    success = np.zeros(len(to_goal_m))
    success[-1] = succeeded
    # An episode that starts on its goal is done perfectly by staying there.
    efficiency = np.divide(shortest_m, path_m, out=np.ones(len(path_m)), where=path_m > shortest_m)
    progress = np.maximum(1 - to_goal_m / shortest_m, 0) if shortest_m else 1.0
    return {
        "success": success,
        "spl": success * efficiency,
        "soft_spl": progress * efficiency,
        "distance_to_goal_m": to_goal_m,
    }
