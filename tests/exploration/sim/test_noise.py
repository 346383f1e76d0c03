"""The distributions of the noise on motion, odometry, depth and colour."""

import numpy as np
import pytest
from scipy import stats

from exploration.sim.noise import Noise, NoiseModel, NoiseStreams
from mapper.frames import compose
from mapper.robot import FORWARD, LEFT, RIGHT, STOP, Robot
from tests.support.worlds import DATA, needs_data

ROWS = np.arange(3000)


def streams_from_seed(seed):
    rng = np.random.default_rng(seed)
    return NoiseStreams.by_kind(lambda kind: rng)


def started_model(noise, rows=ROWS):
    """Return a noise model in which every row has begun an episode with its own seed."""
    noise_model = NoiseModel(len(rows), noise, Robot())
    noise_model.begin({row: streams_from_seed(row) for row in rows})
    return noise_model


def slips(action, scale=1):
    """Return many samples [robot, (ahead, left, yaw)] of the error of one action."""
    return started_model(Noise(actuation=scale)).slips(np.full(len(ROWS), action), ROWS)


def test_a_step_and_a_turn_scatter_as_a_locobots_do():
    steps_m = 0.25 + slips(FORWARD)[:, 0]
    turns_deg = 10 + np.degrees(slips(LEFT)[:, 2])
    assert np.allclose([steps_m.mean(), steps_m.std()], [0.263, 0.076], atol=0.004)
    assert np.allclose([turns_deg.mean(), turns_deg.std()], [11.9, 5.7], atol=0.3)
    assert np.allclose(slips(RIGHT, scale=0.5), slips(LEFT) * [0.5, 0.5, -0.5])
    assert not slips(STOP).any()


@needs_data
@pytest.mark.parametrize(
    ("name", "action", "commanded"), [("forward", FORWARD, (0.25, 0, 0)), ("left", LEFT, (0, 0, np.radians(10)))]
)
def test_actuation_noise_has_the_distribution_that_was_recorded_from_habitat_sim(name, action, commanded):
    recorded = np.load(DATA / "habitat_golden/actuation_noise.npz")
    (key,) = [key for key in recorded if name in key and "ILQR" in key]
    motions = (slips(action) + commanded) * [1, -1, 1]  # the recording measures to the right
    assert stats.ks_2samp(motions, recorded[key]).pvalue.min() > 0.001


def odometry_errors(noise, motion):
    """Return the errors [step, robot, (x, y, yaw)] of odometry for one true motion, which is made 30 times."""
    noise_model = started_model(noise)
    before = np.tile([3.0, 1, 2], (len(ROWS), 1))
    after = compose(before, np.tile(motion, (len(ROWS), 1)))
    errors = []
    for _ in range(30):
        noise_model.odometry[:] = 0
        noise_model.integrate_odometry(before, after, ROWS)
        errors.append(noise_model.odometry - motion)
    return np.array(errors)


@pytest.mark.parametrize("scale", [1, 2])
def test_locobot_odometry_overstates_every_motion_by_a_constant(scale):
    errors = odometry_errors(Noise(odometry=scale), np.array([0, 0.25, -0.2])) / scale
    assert np.allclose(errors.mean(axis=(0, 1)), [0, 0.025, -0.0157], atol=1e-4)
    assert np.allclose(errors.var(axis=(0, 1)), [0, 1e-6, 1e-6], atol=1e-7)


def test_rough_odometry_has_a_bias_per_episode_and_white_noise():
    errors = odometry_errors(Noise(odometry=1, rough=True), np.array([0.25, 0, 0.2]))
    sigmas_within_episode = errors.var(axis=0, ddof=1).mean(axis=0) ** 0.5
    assert np.allclose(sigmas_within_episode, [0.01, 0.01, 0.005], rtol=0.05)
    # The biases are uniform, between -2 and 2 times a LoCoBot's.
    for axis, locobot_bias in [(0, 0.025), (2, 0.0157)]:
        bias_factors = errors[..., axis].mean(axis=0) / locobot_bias
        assert np.allclose(np.percentile(bias_factors, [5, 25, 50, 75, 95]), [-1.8, -1, 0, 1, 1.8], atol=0.12)


def test_depth_noise_grows_with_the_square_of_the_depth_and_leaves_holes():
    rows = ROWS[:3]
    slanted_wall = np.linspace(0.8, 1.2, 128)[:, None] * np.ones(128)
    clean = np.array([depth_m * slanted_wall for depth_m in (2, 4, 8)], np.float32)
    noisy = started_model(Noise(depth=1), rows).add_depth_noise(clean, rows)
    assert 0.005 < (noisy == 0).mean() < 0.15

    # A disparity of 35.13 / depth is rounded to eighths of a pixel, and has noise of 0.0278 pixels.
    errors_over_depth_squared = ((noisy - clean) / clean**2)[2][noisy[2] > 0]
    assert errors_over_depth_squared.std() == pytest.approx(np.hypot(0.125 / 12**0.5, 0.0278) / 35.13, rel=0.1)
    median_errors_m = np.median(np.abs(noisy - clean), axis=(1, 2))
    assert np.allclose(median_errors_m[1:] / median_errors_m[:-1], 4, rtol=0.25)


def test_depth_noise_gives_no_reading_where_there_was_none():
    rows = ROWS[:3]
    blank = np.zeros((3, 128, 128), np.float32)
    assert not started_model(Noise(depth=1), rows).add_depth_noise(blank, rows).any()


def test_rgb_noise_has_the_deviation_asked_for():
    rows = ROWS[:1]
    grey = np.full((1, 128, 128, 3), 128, np.uint8)
    assert started_model(Noise(rgb=0.1), rows).add_rgb_noise(grey, rows).std() == pytest.approx(25.5, rel=0.02)
