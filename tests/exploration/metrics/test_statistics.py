import numpy as np
import pytest
from scipy import stats

from exploration.metrics.statistics import bootstrap_interval, student_t975, summarise, widened_by_seeds

TRIALS = 2000


def share_covered(interval, mean):
    return ((interval[0] <= mean) & (mean <= interval[1])).mean()


def test_a_level_never_reached_counts_at_the_budget_beside_the_share_that_got_there():
    entry = summarise({"steps_to_90": np.array([100, np.nan])}, ["a", "b"], 1000)["steps_to_90"]
    assert entry == {"mean": 550, "ci95": [0, 1000], "reached": 0.5}


def test_one_episode_has_no_interval_but_wilsons_for_a_rate():
    summary = summarise({"coverage": np.array([0.4]), "success": np.array([1.0])}, ["a"], 10)
    wilson = stats.binomtest(1, 1).proportion_ci(method="wilson")
    assert summary["coverage"] == {"mean": 0.4, "ci95": None}
    assert summary["success"]["ci95"] == pytest.approx([wilson.low, wilson.high], abs=1e-4)


def test_an_interval_is_as_wide_as_the_scenes_make_it_however_many_episodes_repeat_them():
    means = np.random.default_rng(0).normal(size=100)
    low, high = bootstrap_interval(means.repeat(10), np.arange(100).repeat(10))
    assert high - low == pytest.approx(2 * 1.984 * means.std(ddof=1) / 10, rel=0.06)


@pytest.mark.parametrize("scenes", [5, 8, 18, 46])
@pytest.mark.parametrize("shape", [(4, 4), (5, 2)])
def test_intervals_cover_a_known_mean_about_95_times_in_100(scenes, shape):
    rng = np.random.default_rng(scenes)
    of_scene = rng.beta(*shape, (scenes, TRIALS)).repeat(4, axis=0)
    values = of_scene + rng.normal(0, 0.05, of_scene.shape)
    interval = bootstrap_interval(values, np.arange(scenes).repeat(4))
    assert share_covered(interval, shape[0] / sum(shape)) == pytest.approx(0.95, abs=0.02)


def test_pooled_intervals_cover_it_too_when_trainings_differ_more_than_scenes():
    rng, scenes = np.random.default_rng(0), np.arange(18)
    values = rng.normal(0, 1, (3, 1, TRIALS)) + rng.normal(0, 0.5, (1, 18, TRIALS))
    over_scenes = bootstrap_interval(values.mean(axis=0), scenes)
    assert share_covered(over_scenes, 0) < 0.5
    pooled = widened_by_seeds(values.mean(axis=(0, 1)), over_scenes, values.mean(axis=1))
    assert share_covered(pooled, 0) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("freedom", [1, 2, 5, 17, 1000, 100_000])
def test_students_percentile_is_scipys(freedom):
    assert student_t975(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-3)


@pytest.mark.parametrize("successes", [0, 19, 20])
def test_a_rate_is_no_surer_than_wilsons_interval(successes):
    low, high = summarise({"success": 1.0 * (np.arange(20) < successes)}, np.arange(20), 1)["success"]["ci95"]
    wilson = stats.binomtest(successes, 20).proportion_ci(method="wilson")
    assert (low <= wilson.low + 1e-4, high >= wilson.high - 1e-4, high - low < 0.3) == (True, True, True)
