"""The network that completes a tile of the map."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.anticipation.unet import conv_relu, encode_and_decode, put_channels_last
from mapper.devices import HOST
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN

#: The training label, beside FREE and OCCUPIED, for the interior of walls and the world outside the building.
SOLID = 3
#: The network's two outputs for each cell.
FREE_LOGIT, OCCUPIED_LOGIT = range(2)
_NUM_LOGITS = 2
_NUM_INPUT_CHANNELS = 2


class CompletionNetwork(nn.Module):
    """A residual U-Net over square patches of cells, which costs a small share of one over the cells themselves.

    Args:
        width: The number of features at the finest level.
        patch: The side of a patch, in cells.
        levels: How many times the resolution is halved.
    """

    def __init__(self, width: int = 24, patch: int = 8, levels: int = 3) -> None:
        super().__init__()
        self.patch = patch
        # Each coarser level is wider by two thirds of the finest level's width.
        widths = [width] + [math.ceil(width * 2 * (level + 1) / 3) for level in range(1, levels + 1)]
        width_pairs = list(zip(widths, widths[1:]))

        self.embed = nn.Linear(_NUM_INPUT_CHANNELS * patch**2, width)
        self.first = conv_relu(width, width)
        self.down = nn.ModuleList(
            nn.Sequential(conv_relu(finer, coarser, stride=2), _ResidualBlock(coarser))
            for finer, coarser in width_pairs
        )
        self.up = nn.ModuleList(conv_relu(coarser, finer) for finer, coarser in reversed(width_pairs))
        self.last = conv_relu(width, width)
        self.logits = nn.Linear(width, _NUM_LOGITS * patch**2)
        put_channels_last(self)

    def forward(self, tiles: Tensor) -> Tensor:
        """Predict every cell of some tiles.

        Args:
            tiles: Cell classes, uint8 [batch, y, x]. All but FREE and OCCUPIED count as unobserved.

        Returns:
            Log odds against SOLID, [batch, patch y, patch x, (free, occupied), y in patch, x in patch].
        """
        return self.logits(self._features(tiles)).unflatten(-1, (_NUM_LOGITS, self.patch, self.patch))

    def loss(self, tiles: Tensor, labels: Tensor) -> Tensor:
        """Return the mean cross-entropy over the labelled cells.

        Args:
            tiles: Cell classes, uint8 [batch, y, x].
            labels: FREE, OCCUPIED or SOLID [batch, y, x], or UNKNOWN for a cell that has no label.
        """
        labels = self._split_into_patches(labels)
        # Most patches have no label, and on the CPU they are dropped. On a GPU, that would mean waiting for it.
        kept_patches = labels.amax(-1) > UNKNOWN if labels.device == HOST else slice(None)
        labels = labels[kept_patches]
        logits = self.logits(self._features(tiles)[kept_patches]).float()
        free_logits, occupied_logits = logits.chunk(_NUM_LOGITS, -1)

        # The logit of SOLID is 0, so the normaliser is log(1 + exp(free) + exp(occupied)).
        log_normalisers = torch.logaddexp(F.softplus(free_logits), occupied_logits)
        labelled_mask = labels != UNKNOWN
        free_mask = labels == FREE
        occupied_mask = labels == OCCUPIED
        losses = log_normalisers * labelled_mask - free_logits * free_mask - occupied_logits * occupied_mask
        return losses.sum() / labels.count_nonzero().clamp(1)

    def _features(self, tiles: Tensor) -> Tensor:
        """Return the features [batch, patch y, patch x, width] of tiles [batch, y, x]."""
        patches = self._split_into_patches(tiles)
        # Converting from uint8 is quicker than from bool.
        one_hot = torch.cat([patches == FREE, patches == OCCUPIED], -1).view(torch.uint8).float()
        features = self.first(self.embed(one_hot).relu().permute(0, 3, 1, 2))
        features = self.last(encode_and_decode(features, self.down, self.up))
        return features.permute(0, 2, 3, 1)

    def _split_into_patches(self, cells: Tensor) -> Tensor:
        """Rearrange [batch, y, x] into [batch, patch y, patch x, cell in patch]."""
        by_patch = cells.unflatten(2, (-1, self.patch)).unflatten(1, (-1, self.patch))
        return by_patch.transpose(2, 3).flatten(3)


class _ResidualBlock(nn.Module):
    """Two convolutions with a skip connection. The second one's weights start at zero."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner = conv_relu(width, width)
        self.outer = nn.Conv2d(width, width, kernel_size=3, padding=1)
        nn.init.zeros_(self.outer.weight)

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.outer(self.inner(features))).relu()
