"""Normalisation by a running mean and standard deviation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

_VARIANCE_EPSILON = 1e-8


class SampleMoments(NamedTuple):
    """The size, the mean and the variance of a set of samples."""

    num_samples: int
    mean: np.ndarray
    variance: np.ndarray


class RunningMeanStd(nn.Module):
    """The mean and variance of all samples so far.

    They are saved with a network's weights, and change only when a learner calls `add`.

    Args:
        shape: The shape of one sample. Each of its elements has statistics of its own.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))

    @property
    def std(self) -> Tensor:
        """The standard deviation, which is never quite zero."""
        return (self.variance + _VARIANCE_EPSILON).sqrt()

    def forward(self, values: Tensor, limit: float) -> Tensor:
        """Return the z-scores of `values` [..., *shape], clipped to ±`limit`."""
        return ((values - self.mean) / self.std).clamp(-limit, limit)

    def summarise(self, samples: np.ndarray) -> SampleMoments:
        """Return the moments of `samples` [..., *shape]. Workers exchange these in place of the samples."""
        samples = samples.reshape(-1, *self.mean.shape).astype(np.float64)
        if len(samples) == 0:
            return SampleMoments(num_samples=0, mean=np.zeros(()), variance=np.zeros(()))
        return SampleMoments(num_samples=len(samples), mean=samples.mean(axis=0), variance=samples.var(axis=0))

    def add(self, summaries: Iterable[SampleMoments]) -> None:
        """Merge the moments of further sets of samples into the running ones, in the order given."""
        count = int(self.count)
        mean = self.mean.double().cpu().numpy()
        variance = self.variance.double().cpu().numpy()
        for summary in summaries:
            count += summary.num_samples
            weight = summary.num_samples / max(count, 1)
            shift = summary.mean - mean
            mean = mean + weight * shift
            variance = (1 - weight) * (variance + weight * shift**2) + weight * summary.variance
        self.count.copy_(torch.as_tensor(count))
        self.mean.copy_(torch.as_tensor(mean))
        self.variance.copy_(torch.as_tensor(variance))
