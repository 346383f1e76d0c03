"""Running normalisation. It is kept with a network's weights, and changes only when a learner adds to it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

#: The number of some samples, their mean and their variance.
Summary = tuple[int, np.ndarray, np.ndarray]

_LEAST_VARIANCE = 1e-8


class RunningMeanStd(nn.Module):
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
        return (self.variance + _LEAST_VARIANCE).sqrt()

    def forward(self, values: Tensor, limit: float) -> Tensor:
        return ((values - self.mean) / self.std).clamp(-limit, limit)

    def summarise(self, samples: np.ndarray) -> Summary:
        rows = samples.reshape(-1, *self.mean.shape).astype(np.float64)
        return (len(rows), rows.mean(axis=0), rows.var(axis=0)) if len(rows) else (0, np.zeros(()), np.zeros(()))

    def add(self, summaries: Iterable[Summary]) -> None:
        count, mean, variance = int(self.count), self.mean.double().cpu().numpy(), self.variance.double().cpu().numpy()
        for more, its_mean, its_variance in summaries:
            count, shift = count + more, its_mean - mean
            share = more / max(count, 1)
            mean, variance = mean + share * shift, (1 - share) * (variance + share * shift**2) + share * its_variance
        for buffer, value in ((self.count, count), (self.mean, mean), (self.variance, variance)):
            buffer.copy_(torch.as_tensor(value))
