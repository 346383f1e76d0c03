"""HL-Gauss: a value as a histogram, learned by classification (Farebrother et al., "Stop Regressing")."""

from __future__ import annotations

import torch
from torch import Tensor, nn

_TARGET_STD_BINS = 0.75  # the standard deviation of the target distribution, in bin widths


class ValueHistogram(nn.Module):
    """Converts between a critic's logits over bins of equal width and the return that they predict.

    Args:
        bins: The number of bins.
        low: The lower edge of the first bin.
        high: The upper edge of the last bin.
    """

    edges: Tensor

    def __init__(self, bins: int, low: float, high: float) -> None:
        super().__init__()
        self._low = low
        self._high = high
        self._target_std = _TARGET_STD_BINS * (high - low) / bins
        self.register_buffer("edges", torch.linspace(low, high, bins + 1), persistent=False)

    def mean(self, logits: Tensor) -> Tensor:
        """Return the expected return [...] under `logits` [..., bin]."""
        probabilities = logits.float().softmax(-1)
        doubled_centres = self.edges[1:] + self.edges[:-1]
        return (probabilities * doubled_centres).sum(-1) / 2

    def cross_entropy(self, logits: Tensor, returns: Tensor) -> Tensor:
        """Return the loss [...] of `logits` [..., bin] against a Gaussian around each of `returns` [...].

        A return outside the histogram's range counts as lying at its nearer end.
        """
        centres = returns.clamp(self._low, self._high)[..., None]
        masses = torch.special.ndtr((self.edges - centres) / self._target_std).diff()
        targets = masses / masses.sum(-1, keepdim=True)
        return -(targets * logits.float().log_softmax(-1)).sum(-1)
