"""Means and confidence intervals, against SciPy and against samples whose true mean is known."""

import numpy as np
import pytest
from scipy import stats

from exploration.metrics.statistics import bootstrap_interval, student_t975, summarise, widened_by_seeds

TRIALS = 2000


def fraction_covered(interval, mean):
    """Return the fraction of the intervals [(low, high), trial] that contain the true mean."""
    low, high = interval
    return ((low <= mean) & (mean <= high)).mean()


def test_a_level_never_reached_counts_at_the_budget_beside_the_fraction_that_got_there():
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
    alpha, beta = shape
    episodes_per_scene = 4
    scene_means = rng.beta(alpha, beta, (scenes, TRIALS)).repeat(episodes_per_scene, axis=0)
    values = scene_means + rng.normal(0, 0.05, scene_means.shape)
    interval = bootstrap_interval(values, np.arange(scenes).repeat(episodes_per_scene))
    assert fraction_covered(interval, alpha / (alpha + beta)) == pytest.approx(0.95, abs=0.02)


def test_pooled_intervals_cover_it_too_when_trainings_differ_more_than_scenes():
    rng = np.random.default_rng(0)
    training_effects = rng.normal(0, 1, (3, 1, TRIALS))
    scene_effects = rng.normal(0, 0.5, (1, 18, TRIALS))
    values = training_effects + scene_effects
    over_scenes = bootstrap_interval(values.mean(axis=0), scenes=np.arange(18))
    assert fraction_covered(over_scenes, 0) < 0.5
    pooled = widened_by_seeds(values.mean(axis=(0, 1)), over_scenes, values.mean(axis=1))
    assert fraction_covered(pooled, 0) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 5, 17, 1000, 100_000])
def test_students_percentile_is_scipys(degrees_of_freedom):
    assert student_t975(degrees_of_freedom) == pytest.approx(stats.t.ppf(0.975, degrees_of_freedom), rel=1e-3)


@pytest.mark.parametrize("successes", [0, 19, 20])
def test_the_interval_of_a_rate_includes_wilsons(successes):
    success = (np.arange(20) < successes).astype(float)
    low, high = summarise({"success": success}, scenes=np.arange(20), budget=1)["success"]["ci95"]
    wilson = stats.binomtest(successes, 20).proportion_ci(method="wilson")
    assert low <= wilson.low + 1e-4
    assert high >= wilson.high - 1e-4
    assert high - low < 0.3
