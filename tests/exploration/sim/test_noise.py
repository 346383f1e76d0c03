import numpy as np
import pytest
from scipy import stats

from exploration.sim.noise import Noise, NoiseModel, NoiseStreams
from mapper.frames import compose
from mapper.robot import FORWARD, LEFT, RIGHT, STOP, Robot
from tests.support.worlds import DATA, needs_data

ROWS = np.arange(3000)


def robots(noise, rows=ROWS):
    noise_model = NoiseModel(len(rows), noise, Robot())
    noise_model.begin({row: NoiseStreams(*[np.random.default_rng(row)] * len(NoiseStreams._fields)) for row in rows})
    return noise_model


def test_a_step_and_a_turn_scatter_as_a_locobots_do():
    def slips(action, multiplier=1):
        return robots(Noise(actuation=multiplier)).slips(np.full(len(ROWS), action), ROWS)

    ahead, turns = 0.25 + slips(FORWARD)[:, 0], 10 + np.degrees(slips(LEFT)[:, 2])
    assert np.allclose([ahead.mean(), ahead.std()], [0.263, 0.076], atol=0.004)
    assert np.allclose([turns.mean(), turns.std()], [11.9, 5.7], atol=0.3)
    assert np.allclose(slips(RIGHT, 0.5), slips(LEFT) * [0.5, 0.5, -0.5])
    assert not slips(STOP).any()


@needs_data
def test_actuation_noise_has_the_distribution_that_was_recorded_from_habitat_sim():
    recorded = np.load(DATA / "habitat_golden/actuation_noise.npz")
    for word, action, command in [("forward", FORWARD, (0.25, 0, 0)), ("left", LEFT, (0, 0, np.radians(10)))]:
        (key,) = [key for key in recorded if word in key and "ILQR" in key]
        moves = (robots(Noise(actuation=1)).slips(np.full(len(ROWS), action), ROWS) + command) * [1, -1, 1]
        assert stats.ks_2samp(moves, recorded[key]).pvalue.min() > 0.001


def odometry_errors(noise, move):
    """[step, robot, (x, y, yaw)] for the same true move, made 30 times."""
    rows, errors = ROWS, []
    noise_model, before = robots(noise, rows), np.tile([3.0, 1, 2], (len(rows), 1))
    for _ in range(30):
        noise_model.odometry[:] = 0
        noise_model.count_motion(before, compose(before, np.tile(move, (len(rows), 1))), rows)
        errors.append(noise_model.odometry - move)
    return np.array(errors)


@pytest.mark.parametrize("multiplier", [1, 2])
def test_locobot_odometry_overstates_every_move_by_a_constant(multiplier):
    errors = odometry_errors(Noise(odometry=multiplier), np.array([0, 0.25, -0.2])) / multiplier
    assert np.allclose(errors.mean(axis=(0, 1)), [0, 0.025, -0.0157], atol=1e-4)
    assert np.allclose(errors.var(axis=(0, 1)), [0, 1e-6, 1e-6], atol=1e-7)


def test_rough_odometry_has_a_bias_per_episode_and_white_noise():
    errors = odometry_errors(Noise(odometry=1, rough=True), np.array([0.25, 0, 0.2]))
    assert np.allclose(errors.var(axis=0, ddof=1).mean(axis=0) ** 0.5, [0.01, 0.01, 0.005], rtol=0.05)
    for axis, bias in [(0, 0.025), (2, 0.0157)]:
        assert np.allclose(
            np.percentile(errors[..., axis].mean(axis=0) / bias, [5, 25, 50, 75, 95]), [-1.8, -1, 0, 1, 1.8], atol=0.12
        )


def test_depth_noise_grows_with_the_square_of_the_depth_and_leaves_holes():
    rows = ROWS[:3]
    clean = (np.array([2, 4, 8])[:, None, None] * np.linspace(0.8, 1.2, 128)[:, None] * np.ones(128)).astype(np.float32)
    spoiled = robots(Noise(depth=1), rows).add_depth_noise(clean, rows)
    assert 0.005 < (spoiled == 0).mean() < 0.15
    # Rounding to eighths of a pixel, and noise of 0.0278 pixels, in a disparity of 35.13 / depth.
    relative = ((spoiled - clean) / clean**2)[2][spoiled[2] > 0]
    assert relative.std() == pytest.approx(np.hypot(0.125 / 12**0.5, 0.0278) / 35.13, rel=0.1)
    errors = np.median(np.abs(spoiled - clean), axis=(1, 2))
    assert np.allclose(errors[1:] / errors[:-1], 4, rtol=0.25)
    assert not robots(Noise(depth=1), rows).add_depth_noise(0 * clean, rows).any()


def test_rgb_noise_has_the_deviation_asked_for():
    grey = np.full((1, 128, 128, 3), 128, np.uint8)
    assert robots(Noise(rgb=0.1), ROWS[:1]).add_rgb_noise(grey, ROWS[:1]).std() == pytest.approx(25.5, rel=0.02)
