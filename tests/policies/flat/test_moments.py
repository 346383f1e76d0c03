"""Normalisation by running statistics."""

import numpy as np
import torch
from scipy import stats

from policies.flat.moments import RunningMeanStd


def test_running_moments_are_those_of_all_samples_however_they_arrive():
    samples = np.random.default_rng(0).normal([500, -2], [0.1, 30], (1000, 2))
    moments = RunningMeanStd((2,))
    for first, second in [(samples[:1], samples[1:300]), (samples[:0], samples[300:])]:
        moments.add([moments.summarise(first), moments.summarise(second)])
    assert np.allclose(moments(torch.from_numpy(samples), limit=2.0), stats.zscore(samples).clip(-2, 2), atol=2e-3)
