"""An evaluation's CSV files hold plain numbers, and are read rightly or refused after a spreadsheet has saved them."""

import numpy as np
import pytest

from exploration.evaluation.files import (
    read_by_step,
    read_evaluation,
    read_trajectory,
    write_by_step,
    write_summary,
    write_trajectory,
)
from mapper.errors import InputError


def test_metrics_keep_seven_digits_at_any_size_and_need_not_be_finite(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=500) * 10.0 ** rng.integers(-12, 6, 500)
    values[:7] = 0, 1, 100, np.inf, np.nan, -np.inf, 1e-320
    write_by_step(tmp_path, {"return": values})
    columns = read_by_step(tmp_path)
    np.testing.assert_array_equal(columns["step"], np.arange(500))
    np.testing.assert_array_equal(columns["return"], [float(f"{value:.7g}") for value in values])


def test_a_trajectory_has_whole_numbers_five_decimals_and_no_action_at_the_start(tmp_path):
    poses = np.zeros((2, 2, 2, 3))
    poses[1, 1] = [[5_000_000.123456, -2.5, 10], [0.1 + 0.2, 1.05, 3.1415926]]
    collided = np.array([[False, False], [False, True]])
    write_trajectory(tmp_path, poses, np.array([[0, 2]]), collided, heights_m=np.array([[0, 0], [0, 2.75]]))
    assert (tmp_path / "trajectory.csv").read_text().splitlines()[1:] == [
        "0,0,0,0,0,0,0,0,,0,0",
        "0,1,0,0,0,0,0,0,,0,0",
        "1,0,0,0,0,0,0,0,0,0,0",
        "1,1,5000000.12346,-2.5,10,0.3,1.05,3.14159,2,1,2.75",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "step,return\n1,-1.5\n0,0\n2,2.5\n",
        '\ufeff"step","return"\r\n"0","0"\r\n"1","-1.5"\r\n"2","2.5"\r\n,\r\n \r\n',
        "return,step\n0,0.0\n-1.5,1.0\n2.5,2.0",
    ],
    ids=["sorted", "quoted", "columns swapped"],
)
def test_steps_are_read_in_their_order_however_the_table_was_saved(tmp_path, text):
    (tmp_path / "steps.csv").write_bytes(text.encode())
    assert read_by_step(tmp_path)["return"].tolist() == [0, -1.5, 2.5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("step,return\n0,0\n2,2.5\n", "one row for each step"),
        ("step;return\n0;0\n1;1,5\n", "commas between the columns"),
        ("step,return\n0,0\n1,n/a\n", "n/a"),
        ("step,return\n", "no rows"),
    ],
)
def test_a_table_of_steps_that_has_lost_something_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "steps.csv").write_text(text)
    with pytest.raises(InputError, match=rf"steps\.csv.*{cause}"):
        read_by_step(tmp_path)


def test_a_trajectory_may_have_decimal_points_in_every_column_but_may_not_lack_a_step(tmp_path):
    rows = "step,agent,x,y,yaw,action,collided\n1.0,0.0,0.25,2,0,1.0,1.0\n0.0,0.0,0,2,0,,0.0\n"
    (tmp_path / "trajectory.csv").write_text(rows)
    trajectory = read_trajectory(tmp_path, num_steps=1)
    assert trajectory.poses[:, 0].tolist() == [[0, 2, 0], [0.25, 2, 0]]
    assert trajectory.collided[:, 0].tolist() == [False, True]
    with pytest.raises(InputError, match="lacks the rows of some steps"):
        read_trajectory(tmp_path, num_steps=2)


def write_evaluation(folder, row):
    """Write an evaluation of the one episode `10-1`, which has two shipped metrics and one of a user's task."""
    metrics = {name: {"mean": 0, "ci95": None} for name in ("coverage", "steps_to_90", "steps_in_kitchen")}
    facts = {"agent": "a", "weights": "", "config": "", "steps": 9, "episodes": 1}
    write_summary(folder, {**facts, "metrics": metrics, "places": {"10-1": {}}})
    (folder / "episodes.csv").write_text(f"episode,scene,{','.join(metrics)}\n{row}\n")


def test_a_level_that_was_not_reached_and_a_tasks_own_metric_may_be_empty(tmp_path):
    write_evaluation(tmp_path, "10-1,10.yaml,0.5,,")
    values = read_evaluation(tmp_path).values
    np.testing.assert_array_equal(list(values.values()), [[0.5], [np.nan], [np.nan]])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("01-Oct,10.yaml,0.5,3,4", "it has no '10-1'"),
        ("10-1,10.yaml,,3,4", "the coverage of episode 10-1 is ''"),
        ("10-1,10.yaml,NaN,3,4", "the coverage of episode 10-1 is 'NaN'"),
    ],
)
def test_an_episode_or_a_value_that_a_spreadsheet_has_changed_is_named(tmp_path, row, cause):
    write_evaluation(tmp_path, row)
    with pytest.raises(InputError, match=cause):
        read_evaluation(tmp_path)
