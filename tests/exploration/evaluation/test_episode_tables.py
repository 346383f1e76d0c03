"""The numbers in an episode's CSV files are those that Python's own formatting gives."""

import numpy as np

from exploration.evaluation.files import read_by_step, write_by_step, write_trajectory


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
