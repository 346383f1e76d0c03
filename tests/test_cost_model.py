"""The cost model with which tools/benchmarks/gpu.py predicts the speed of many workers."""

import itertools

import numpy as np
import pytest

from tools.benchmarks.gpu import Rounds, expected_maximum, steps_per_second


@pytest.mark.parametrize("count", [1, 2, 4])
def test_the_expected_maximum_is_the_mean_over_all_draws(count):
    samples = np.random.default_rng(0).exponential(size=5)
    expected = np.mean([max(draw) for draw in itertools.product(samples, repeat=count)])
    assert expected_maximum(samples, count) == pytest.approx(expected)


def test_a_round_waits_for_the_slowest_worker_and_for_the_ring():
    rounds = Rounds(
        steps=100,
        collecting_s=np.array([1.0, 3.0]),
        stages_s={"flat_update": 0.5},
        gradient_steps=4,
        gradient_bytes=10**10,
    )
    assert steps_per_second(rounds, workers=1) == pytest.approx(100 / 2.5)
    # The slower of two takes 2.5 s on average. Each gradient step passes 5 GB twice, at 100 GB/s.
    assert steps_per_second(rounds, workers=2) == pytest.approx(200 / (2.5 + 0.5 + 4 * 0.1), rel=1e-4)
