"""The agent's map and pose, judged against the truth."""

from __future__ import annotations

import numpy as np

from exploration.rollout import Transition
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from mapper.frames import relative, window_around
from mapper.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from mapper.scores import confusion, ious


def agent_map(transition: Transition, row: int) -> OccupancyMap:
    """A row's map, in the frame of the scene's grid."""
    return transition.maps.grids.snapshot(row).placed_at(transition.truth.starts[row])


def episode_metrics(transition: Transition, row: int) -> dict[str, float]:
    """All metrics of the episode that ended in this row."""
    truth = transition.step.final_truth
    error = relative(relative(truth.starts[row], truth.poses[row]), transition.state.poses[row])
    return {
        **transition.step.results[row].metrics,
        **(map_metrics(agent_map(transition, row), truth.layouts[row]) if transition.state.maps else {}),
        "pose_error_m": float(np.hypot(error[0], error[1])),
        "pose_error_deg": float(np.degrees(abs(error[2]))),
    }


def step_pose_errors(transition: Transition) -> dict[str, float]:
    """The mean error of the robots' last moves, as the agent and as the odometry alone has them."""
    true = relative(transition.truth.poses, transition.step.final_truth.poses)
    moves = [relative(transition.decision.poses, transition.state.poses), transition.update.pose.odometry_moves]
    errors = relative(true, np.stack(moves))[:, transition.rows]
    metres, degrees = np.hypot(errors[..., 0], errors[..., 1]).mean(1), np.degrees(np.abs(errors[..., 2])).mean(1)
    names = ("step_error_m", "odometry_step_error_m", "step_error_deg", "odometry_step_error_deg")
    return dict(zip(names, [*metres.tolist(), *degrees.tolist()]))


def map_metrics(made: OccupancyMap, layout: Layout) -> dict[str, float]:
    """Scores on the scene's cells. All that lies outside the scene is solid."""
    window = window_around(made.corners_m, CELL_M)
    claims = made.resampled(window, CELL_M).claims
    truth = layout.map.resampled(window, CELL_M).cells
    open_floor = OccupancyMap((layout.scene.height_cm == 0).view(np.uint8), CELL_M).resampled(window, CELL_M).cells
    counts = confusion(claims, truth)
    for kind in (FREE, OCCUPIED):  # the layout outside the window is unclaimed too
        counts[UNKNOWN, kind] += np.count_nonzero(layout.map.cells == kind) - counts[:, kind].sum()
    wrong = counts[OCCUPIED, FREE] + np.count_nonzero((claims == FREE) & (open_floor == 0))
    right = counts[FREE, FREE] + counts[OCCUPIED, OCCUPIED]
    return {"map_accuracy_m2": float(right * CELL_M**2), "map_error_m2": float(wrong * CELL_M**2), **ious(counts)}
