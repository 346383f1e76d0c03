"""Where the robots of a team start, once its first robot has been placed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exploration.envs.datasets.episodes import Episode
from exploration.sim.layout import Layout
from exploration.sim.motion.geodesic import DistanceField
from exploration.sim.scene import CELL_M
from mapper.errors import InputError

#: Robots that do not start together start this far from each other, if the scene has the room.
APART_M = 5.0
#: Robots that start together do so within this distance of the first, plus some room for each that is already placed.
_TOGETHER_M = 1.0
#: The least gap between the bodies of two robots at the start.
_CLEARANCE_M = 0.2
_STARTS_TRIED = 100


def teammate_start(
    episode: Episode, layout: Layout, placed: Sequence[np.ndarray], together: bool, team_size: int
) -> np.ndarray:
    """Return the first random pose that is far enough from the robots already placed, or else the furthest.

    Args:
        episode: The episode that starts.
        layout: Its scene.
        placed: The poses (x, y, yaw) of the team's earlier robots, in the grid frame.
        together: Whether the robot starts beside the first one, and not anywhere in the scene.
        team_size: The number of robots in the whole team.

    Raises:
        InputError: If there is no room for another robot.
    """
    rng = episode.rng("start", len(placed))
    min_gap_m = 2 * layout.radius_m + _CLEARANCE_M
    if together:
        reach_m = _TOGETHER_M + min_gap_m * len(placed)
        candidates = _poses_near(placed[0], reach_m, layout, rng)
        wanted_gap_m = min_gap_m
    else:
        candidates = np.array([layout.random_pose(rng) for _ in range(_STARTS_TRIED)])
        wanted_gap_m = max(APART_M, min_gap_m)

    taken_points = np.array(placed)[:, :2]
    gaps_m = np.linalg.norm(candidates[:, None, :2] - taken_points, axis=-1).min(axis=1)
    if gaps_m.max(initial=0) < min_gap_m:
        raise InputError(f"{episode.scene.path}: no room for {team_size} robots to start. Lower ENV.NUM_AGENTS.")
    # All gaps that are wide enough count the same, and argmax takes the first of equals.
    return candidates[np.minimum(gaps_m, wanted_gap_m).argmax()]


def _poses_near(pose: np.ndarray, reach_m: float, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """Return a pose with a random yaw in each cell within a geodesic distance of `pose`, in random order: [n, 3]."""
    field = DistanceField(layout, pose, reach_m)
    cells_xy = np.argwhere(field.metres <= reach_m)[:, ::-1] + field.corner
    cells_xy = rng.permutation(cells_xy)
    yaws = rng.uniform(-np.pi, np.pi, len(cells_xy))
    return np.column_stack([(cells_xy + 0.5) * CELL_M, yaws])
