"""The agent's map and pose, judged against the truth."""

from __future__ import annotations

import numpy as np

from exploration.metrics.map_confusion import SOLID, confusion_matrix, right_m2
from exploration.rollout.loop import Transition
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from mapper.frames import relative, wrap
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from mapper.grid.scores import ious
from mapper.teams import team_of

MAP_METRICS = ("map_accuracy_m2", "map_error_m2", "iou_free", "iou_occupied", "iou", "pose_error_m", "pose_error_deg")


def agent_map(transition: Transition, row: int) -> OccupancyMap:
    """A row's map, or its team's, in the frame of the scene's grid."""
    return transition.maps.merged.snapshot(row).placed_at(transition.truth.starts[row])


def episode_metrics(transition: Transition, row: int) -> dict[str, float]:
    """All metrics of the episode that ended in this row."""
    truth = transition.step.final_truth
    team = team_of(row, truth.team_size)
    judged = {
        **(map_metrics(agent_map(transition, row), truth.layouts[row]) if transition.state.maps else {}),
        **pose_errors(relative(truth.starts[row], truth.poses[team]), transition.state.poses[team]),
    }
    return {**transition.step.results[row].metrics, **{name: float(value) for name, value in judged.items()}}


def pose_errors(true: np.ndarray, estimated: np.ndarray) -> dict[str, np.ndarray]:
    """The means over the robots, of poses [..., robot, 3]."""
    x, y, yaw = np.moveaxis(estimated - true, -1, 0)
    return {"pose_error_m": np.hypot(x, y).mean(-1), "pose_error_deg": np.degrees(np.abs(wrap(yaw))).mean(-1)}


def step_pose_errors(transition: Transition) -> dict[str, float]:
    """The mean error of the robots' last moves, as the agent and as the odometry alone has them."""
    true = relative(transition.truth.poses, transition.step.final_truth.poses)
    moves = [relative(transition.decision.poses, transition.state.poses), transition.update.pose.odometry_moves]
    errors = relative(true, np.stack(moves))[:, transition.rows]
    metres, degrees = np.hypot(errors[..., 0], errors[..., 1]).mean(1), np.degrees(np.abs(errors[..., 2])).mean(1)
    names = ("step_error_m", "odometry_step_error_m", "step_error_deg", "odometry_step_error_deg")
    return dict(zip(names, [*metres.tolist(), *degrees.tolist()]))


def map_metrics(made: OccupancyMap, layout: Layout) -> dict[str, np.ndarray]:
    return map_scores(confusion_matrix(made, layout))


def map_scores(tally: np.ndarray) -> dict[str, np.ndarray]:
    """From the scene's cells, counted by [..., claimed class, true kind]."""
    wrong = tally[..., OCCUPIED, FREE] + tally[..., FREE, OCCUPIED] + tally[..., FREE, SOLID]
    counts = tally[..., :SOLID].copy()
    counts[..., UNKNOWN] += tally[..., SOLID]
    return {"map_accuracy_m2": right_m2(tally), "map_error_m2": wrong * CELL_M**2, **ious(counts)}
