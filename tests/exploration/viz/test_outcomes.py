"""How an episode ended, where it stalled, and how its numbers are rounded."""

import math

import numpy as np
import pytest

from exploration.evaluation.files import write_by_step, write_trajectory
from exploration.evaluation.tables import format_episode_value, format_estimate
from exploration.viz.outcomes import episode_outcome, find_stalls
from mapper.robot import FORWARD


@pytest.mark.parametrize(
    ("metrics", "label", "is_failure"),
    [
        ({"success": 1, "steps": 100}, "success", False),
        ({"success": 0, "steps": 40}, "failed", True),
        ({"success": 0, "steps": 100}, "out of steps", True),
        ({"success": 1, "steps": 100, "stalled": 1}, "stalled", True),
        ({"coverage": 0.5, "steps": 40}, "stopped early", True),
        ({"coverage": 0.95, "steps": 40}, "explored", False),
        ({"coverage": 0.95, "steps": 100}, "out of steps", False),
        ({"coverage": 0.995, "steps": 100}, "explored", False),
    ],
)
def test_an_outcome_follows_from_the_metrics_and_the_budget(metrics, label, is_failure):
    outcome = episode_outcome({"stalled": 0, **metrics}, budget=100)
    assert (outcome.label, outcome.is_failure) == (label, is_failure)


def stalls_along(folder, x_m):
    """Write the files of a robot that has these x at each step, and return the steps of its stalls."""
    poses = np.zeros((len(x_m), 1, 2, 3))
    poses[:, 0, :, 0] = np.array(x_m)[:, None]
    zeros = np.zeros((len(x_m), 1))
    write_trajectory(folder, poses, np.full((len(x_m) - 1, 1), FORWARD), collided=zeros, heights_m=zeros)
    write_by_step(folder, dict.fromkeys(["coverage", "path_m", "return"], zeros[:, 0]))
    return [(stall.first_step, stall.last_step) for stall in find_stalls(folder)]


def test_each_stall_is_found_and_a_short_wait_is_none(tmp_path):
    assert stalls_along(tmp_path, [0] * 10 + [2] * 120 + [4] * 100 + [6] * 101) == [(10, 129), (230, 330)]


def test_a_stall_along_the_diagonal_of_a_turned_grid_is_found(tmp_path):
    assert stalls_along(tmp_path, [0, 1.3] * 60) == [(0, 119)]


@pytest.mark.parametrize(
    ("value", "text"),
    [(70.25, "70.3"), (70.24999999999, "70.3"), (70.35, "70.4"), (70.2496, "70.2"), (-70.25, "-70.3")],
)
def test_a_tie_goes_away_from_zero_in_an_episode_and_in_a_mean(value, text):
    assert format_episode_value(value, decimals=1) == text
    assert format_estimate(value, None) == text


def test_a_level_that_was_not_reached_is_never_and_zero_has_no_sign():
    assert format_episode_value(math.nan, decimals=0) == "never"
    assert format_episode_value(-0.0001, decimals=3) == "0.000"
