"""Metrics of the agent's map and of its estimated pose, measured against the truth."""

from __future__ import annotations

import numpy as np

from exploration.metrics.map_confusion import SOLID, confusion_matrix, correct_area_m2
from exploration.rollout.loop import Transition
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from mapper.frames import relative, wrap
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from mapper.grid.scores import ious
from mapper.teams import team_of

#: The metrics that only an agent with a map and a pose estimate has.
MAP_METRICS = ("map_accuracy_m2", "map_error_m2", "iou_free", "iou_occupied", "iou", "pose_error_m", "pose_error_deg")


def agent_map(transition: Transition, row: int) -> OccupancyMap:
    """Return the map of the robot in `row`, or of its team, in the frame of the scene's grid."""
    return transition.maps.merged.snapshot(row).placed_at(transition.truth.starts[row])


def episode_metrics(transition: Transition, row: int) -> dict[str, float]:
    """Return the task's, the map's and the pose's metrics for the episode that this step ended in `row`."""
    truth = transition.step.final_truth
    team = team_of(row, truth.team_size)
    measured = {}
    if transition.state.maps:
        measured.update(map_metrics(agent_map(transition, row), truth.layouts[row]))
    true_poses = relative(truth.starts[row], truth.poses[team])
    measured.update(pose_errors(true_poses, transition.state.poses[team]))

    metrics = dict(transition.step.results[row].metrics)
    metrics.update({name: float(value) for name, value in measured.items()})
    return metrics


def pose_errors(true: np.ndarray, estimated: np.ndarray) -> dict[str, np.ndarray]:
    """Return `pose_error_m` and `pose_error_deg`, each averaged over the robots of a team.

    Args:
        true: the true poses [..., robot, (x, y, yaw)], in metres and radians.
        estimated: the estimated poses, with the same shape and in the same frame.
    """
    error_x, error_y, error_yaw = np.moveaxis(estimated - true, -1, 0)
    return {
        "pose_error_m": np.hypot(error_x, error_y).mean(-1),
        "pose_error_deg": np.degrees(np.abs(wrap(error_yaw))).mean(-1),
    }


def step_pose_errors(transition: Transition) -> dict[str, float]:
    """Return the mean error in the robots' last move, both of the agent's estimate and of the raw odometry."""
    true_moves = relative(transition.truth.poses, transition.step.final_truth.poses)
    estimated_moves = relative(transition.decision.poses, transition.state.poses)
    odometry_moves = transition.update.pose.odometry_moves
    errors = relative(true_moves, np.stack([estimated_moves, odometry_moves]))[:, transition.rows]
    error_x, error_y, error_yaw = errors.transpose(2, 0, 1)
    estimate_error_m, odometry_error_m = np.hypot(error_x, error_y).mean(1).tolist()
    estimate_error_deg, odometry_error_deg = np.degrees(np.abs(error_yaw)).mean(1).tolist()
    return {
        "step_error_m": estimate_error_m,
        "odometry_step_error_m": odometry_error_m,
        "step_error_deg": estimate_error_deg,
        "odometry_step_error_deg": odometry_error_deg,
    }


def map_metrics(occupancy_map: OccupancyMap, layout: Layout) -> dict[str, np.ndarray]:
    """Return the accuracy, error and IoU of a whole map, which must be in the frame of the scene's grid."""
    return map_scores(confusion_matrix(occupancy_map, layout))


def map_scores(matrices: np.ndarray) -> dict[str, np.ndarray]:
    """Return the map's accuracy, error and IoU, given confusion matrices [..., mapped class, true kind]."""
    wrong_cells = matrices[..., OCCUPIED, FREE] + matrices[..., FREE, OCCUPIED] + matrices[..., FREE, SOLID]
    # For the IoU, all that lies beyond the true layout is one class, whether it is floor or solid.
    three_class_counts = matrices[..., :SOLID].copy()
    three_class_counts[..., UNKNOWN] += matrices[..., SOLID]
    return {
        "map_accuracy_m2": correct_area_m2(matrices),
        "map_error_m2": wrong_cells * CELL_M**2,
        **ious(three_class_counts),
    }
