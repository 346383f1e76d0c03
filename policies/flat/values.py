"""HL-Gauss: a value as a histogram, learned by classification (Farebrother et al., "Stop Regressing")."""

from __future__ import annotations

import torch
from torch import Tensor, nn

_STD_PER_BIN = 0.75


class ValueHistogram(nn.Module):
    def __init__(self, bins: int, low: float, high: float) -> None:
        super().__init__()
        self._low, self._high, self._std = low, high, _STD_PER_BIN * (high - low) / bins
        self.edges: Tensor
        self.register_buffer("edges", torch.linspace(low, high, bins + 1), persistent=False)

    def mean(self, logits: Tensor) -> Tensor:
        return (logits.float().softmax(-1) * (self.edges[1:] + self.edges[:-1])).sum(-1) / 2

    def cross_entropy(self, logits: Tensor, returns: Tensor) -> Tensor:
        """Against a Gaussian around each return. One outside the range counts as at its end."""
        masses = torch.special.ndtr((self.edges - returns.clamp(self._low, self._high)[..., None]) / self._std).diff()
        return -(masses / masses.sum(-1, keepdim=True) * logits.float().log_softmax(-1)).sum(-1)
