"""A value as a histogram."""

import numpy as np
import pytest
import torch
from scipy import stats

from policies.flat.values import ValueHistogram


@pytest.mark.parametrize(("target", "value"), [(-3.3, -3.3), (0.0, 0.0), (7.77, 7.77), (1e6, 9.88)])
def test_the_loss_is_lowest_at_the_masses_of_a_gaussian_whose_mean_is_the_return(target, value):
    histogram = ValueHistogram(bins=100, low=-10, high=10)
    logits = torch.zeros(100, requires_grad=True)
    histogram.cross_entropy(logits, torch.tensor(target)).backward()
    masses = np.diff(stats.norm(min(target, 10), 0.15).cdf(np.linspace(-10, 10, 101)))
    # A cross-entropy's gradient is the predicted probabilities, here 0.01 each, less the targets.
    assert np.allclose(0.01 - logits.grad, masses / masses.sum(), atol=1e-5)
    assert histogram.mean(torch.from_numpy(masses + 1e-30).log()).item() == pytest.approx(value, abs=0.03)
