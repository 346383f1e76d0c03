"""How episodes went: how each one ended, where its robots stalled, and which are the worst."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from exploration.envs.tasks.stalls import DONE_COVERAGE, STALL_M, stall_spans, task_done
from exploration.evaluation.files import Evaluation, Trajectory, read_by_step, read_trajectory
from exploration.evaluation.tables import counted
from mapper.robot import FORWARD, LEFT, RIGHT, STOP

ACTION_NAMES = {FORWARD: "forward", LEFT: "left", RIGHT: "right", STOP: "stop"}
#: An explorer that ends its episode below this coverage has stopped early.
_ENOUGH_COVERAGE = 0.9


class Outcome(NamedTuple):
    """How an episode ended.

    Attributes:
        label: a word or two, for a table.
        sentence: the same in full.
        is_failure: whether something went wrong. An explorer that merely runs out of steps has not failed.
    """

    label: str
    sentence: str
    is_failure: bool


class Stall(NamedTuple):
    """A stretch of an episode in which a robot stayed in one place.

    Attributes:
        robot: the robot's number in its team.
        first_step: the step at which the stall began.
        last_step: the step at which it ended.
        sentence: says when and where it was, and what the robot did meanwhile.
    """

    robot: int
    first_step: int
    last_step: int
    sentence: str


def episode_outcome(metrics: Mapping[str, float], budget: int) -> Outcome:
    """Return the outcome of an episode that has these metrics, and was allowed `budget` steps."""
    ending = _ending(metrics, budget)
    return ending._replace(label="stalled", is_failure=True) if metrics["stalled"] else ending


def find_stalls(folder: Path) -> list[Stall]:
    """Return the stalls of an episode whose `stalled` metric is 1, from the files in its folder, earliest first."""
    done = task_done(read_by_step(folder))
    trajectory = read_trajectory(folder, num_steps=len(done) - 1)
    # The metric's square is parallel to the scene's grid, which may be turned in the file's frame. It then fits into
    # a square that is as wide as its diagonal.
    stalls = _stalls_within(STALL_M, trajectory, done) or _stalls_within(math.sqrt(2) * STALL_M, trajectory, done)
    return sorted(stalls, key=lambda stall: stall.first_step)


def relative_coverage(evaluation: Evaluation) -> np.ndarray:
    """Return each episode's explored area as a share of what could be expected of it, [episode].

    That is its building's explorable area, or the largest area that any of the episodes explored, if that is less.
    Plain coverage is lowest in the largest building, however well the robot does there.
    """
    explorable_m2 = explorable_areas_m2(evaluation)
    explored_m2 = evaluation.values["coverage"] * explorable_m2
    expected_m2 = np.minimum(explorable_m2, explored_m2.max())
    return np.divide(explored_m2, expected_m2, out=np.zeros_like(explored_m2), where=expected_m2 > 0)


def explorable_areas_m2(evaluation: Evaluation) -> np.ndarray:
    """Return the area that could be explored in each episode, [episode]."""
    return np.array([place["explorable_m2"] for place in evaluation.summary["places"].values()])


def worst_first(evaluation: Evaluation) -> list[int]:
    """Return the episodes' indices: the stalled ones first, then by rising success and SPL, or relative coverage.

    In a Gymnasium environment, they are in the order of their returns.
    """
    values = evaluation.values
    if "coverage" not in values:
        return np.argsort(values["return"]).tolist()
    task_scores = [values[metric] for metric in ("success", "spl", "soft_spl") if metric in values]
    keys = [-values["stalled"], *task_scores, relative_coverage(evaluation), values["coverage_auc"]]
    return np.lexsort(keys[::-1]).tolist()  # Its last key is the first to count.


def _ending(metrics: Mapping[str, float], budget: int) -> Outcome:
    steps = int(metrics["steps"])
    when = f"at step {steps:,} of {budget:,}"
    has_steps_left = steps < budget
    if "success" in metrics:
        if metrics["success"] > 0:
            return Outcome("success", f"The episode ended in success {when}.", is_failure=False)
        if has_steps_left:
            return Outcome("failed", f"The episode ended without success {when}.", is_failure=True)
        return Outcome("out of steps", f"The budget of {counted(budget, 'step')} ran out first.", is_failure=True)

    if has_steps_left and metrics["coverage"] < _ENOUGH_COVERAGE:
        sentence = f"The episode ended {when}, with less than {_ENOUGH_COVERAGE:.0%} of the floor seen."
        return Outcome("stopped early", sentence, is_failure=True)
    if has_steps_left or metrics["coverage"] >= DONE_COVERAGE:
        return Outcome("explored", f"The episode ended {when}, with the building explored.", is_failure=False)
    sentence = f"The budget of {counted(budget, 'step')} ran out with floor still to see."
    return Outcome("out of steps", sentence, is_failure=False)


def _stalls_within(side_m: float, trajectory: Trajectory, done: np.ndarray) -> list[Stall]:
    stalls = []
    for robot, poses in enumerate(trajectory.poses.swapaxes(0, 1)):
        for first_step, last_step in stall_spans(poses, done, side_m):
            sentence = _describe_stall(trajectory, robot, first_step, last_step)
            stalls.append(Stall(robot=robot, first_step=first_step, last_step=last_step, sentence=sentence))
    return stalls


def _describe_stall(trajectory: Trajectory, robot: int, first_step: int, last_step: int) -> str:
    who = f"Robot {robot}" if trajectory.poses.shape[1] > 1 else "The robot"
    x, y, _ = trajectory.poses[(first_step + last_step) // 2, robot]
    during = slice(first_step + 1, last_step + 1)
    action_counts = Counter(trajectory.actions[during, robot].tolist()).most_common()
    actions = ", ".join(f"{count:,} {ACTION_NAMES.get(action, f'of kind {action}')}" for action, count in action_counts)
    collisions = counted(int(trajectory.collided[during, robot].sum()), "collision")
    return (
        f"{who} stalled from step {first_step:,} to step {last_step:,}, at x = {x:.1f} m, y = {y:.1f} m. "
        f"Its actions there were {actions}, with {collisions}."
    )
