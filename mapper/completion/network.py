"""The network that completes a tile of the map."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.anticipation.unet import conv_relu, encode_and_decode, put_channels_last
from mapper.devices import HOST
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.kernels import kernel

#: The training label, beside FREE and OCCUPIED, for the interior of walls and the world outside the building.
SOLID = 3
#: The network's two outputs for each cell.
FREE_LOGIT, OCCUPIED_LOGIT = range(2)
_NUM_LOGITS = 2
_NUM_INPUT_CHANNELS = 2
# The first two entries of a list of distinct patches: one with no observed cell, and one that is all free.
_BLANK_PATCH, _FREE_PATCH = range(2)
_IGNORED_TARGET = UNKNOWN - FREE
_CELLS_PER_WORD = 8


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
        # As a convolution, the last layer adds its bias on the way. A linear layer takes another pass over the logits.
        logits = F.conv2d(self._features(tiles), self.logits.weight[..., None, None], self.logits.bias)
        return logits.permute(0, 2, 3, 1).contiguous().unflatten(-1, (_NUM_LOGITS, self.patch, self.patch))

    def loss(self, tiles: Tensor, labels: Tensor) -> Tensor:
        """Return the mean cross-entropy over the labelled cells.

        Args:
            tiles: Cell classes, uint8 [batch, y, x].
            labels: FREE, OCCUPIED or SOLID [batch, y, x], or UNKNOWN for a cell that has no label.
        """
        labels = self._split_into_patches(labels).flatten(0, 2)
        features = self._features(tiles).permute(0, 2, 3, 1).flatten(0, 2)
        if labels.device == HOST:  # Most patches have no label. Dropping them on a GPU would mean waiting for it.
            kept_patches = labels.amax(-1).nonzero()[:, 0]
            labels, features = labels[kept_patches], features.index_select(0, kept_patches)

        # The classes FREE, OCCUPIED and SOLID follow each other, and the logit of SOLID is 0.
        logits = F.pad(self.logits(features).float().unflatten(-1, (_NUM_LOGITS, -1)), (0, 0, 0, 1))
        total = F.cross_entropy(logits, labels.long() - FREE, ignore_index=_IGNORED_TARGET, reduction="sum")
        return total / labels.count_nonzero().clamp(1)

    def _features(self, tiles: Tensor) -> Tensor:
        """Return the features [batch, width, patch y, patch x] of tiles [batch, y, x]."""
        features = self.first(self._embedded(tiles).permute(0, 3, 1, 2))
        return self.last(encode_and_decode(features, self.down, self.up))

    def _embedded(self, tiles: Tensor) -> Tensor:
        """Return the embeddings [batch, patch y, patch x, width] of the patches of tiles [batch, y, x]."""
        patches = self._split_into_patches(tiles)
        if tiles.device != HOST:
            return self.embed(torch.cat([patches == FREE, patches == OCCUPIED], -1).float()).relu()
        # Most patches are blank or all free, and those two are embedded only once.
        cells = patches.flatten(0, 2).numpy()
        one_hot = np.empty((_FREE_PATCH + 1 + len(cells), _NUM_INPUT_CHANNELS, self.patch**2), np.float32)
        entries = np.empty(len(cells), np.int64)
        num_entries = _list_distinct_patches(cells, one_hot, entries)
        embeddings = self.embed(torch.from_numpy(one_hot[:num_entries]).flatten(1)).relu()
        return embeddings.index_select(0, torch.from_numpy(entries)).unflatten(0, patches.shape[:3])

    def _split_into_patches(self, cells: Tensor) -> Tensor:
        """Rearrange uint8 [batch, y, x] into [batch, patch y, patch x, cell in patch]."""
        by_patch = cells.contiguous().unflatten(2, (-1, self.patch)).unflatten(1, (-1, self.patch))
        if self.patch % _CELLS_PER_WORD == 0:  # Copying whole words is several times faster.
            by_patch = by_patch.view(torch.int64)
        return by_patch.transpose(2, 3).contiguous().flatten(3).view(torch.uint8)


@kernel
def _list_distinct_patches(patches: np.ndarray, one_hot: np.ndarray, entries: np.ndarray) -> int:
    """List a blank patch, a free one, and each of `patches` [patch, cell] that is neither. Return the list's length.

    Args:
        patches: The classes of the patches' cells.
        one_hot: Receives the list, [entry, (free, occupied), cell].
        entries: Receives each patch's entry in the list.
    """
    num_cells = np.uint64(patches.shape[1])
    for cell in range(num_cells):
        one_hot[_BLANK_PATCH, 0, cell] = one_hot[_BLANK_PATCH, 1, cell] = one_hot[_FREE_PATCH, 1, cell] = 0
        one_hot[_FREE_PATCH, 0, cell] = 1
    count = _FREE_PATCH + 1
    for patch in range(len(patches)):
        any_observed, all_free = False, True
        for cell in range(num_cells):
            any_observed |= (patches[patch, cell] == FREE) | (patches[patch, cell] == OCCUPIED)
            all_free &= patches[patch, cell] == FREE
        if all_free or not any_observed:
            entries[patch] = _FREE_PATCH if all_free else _BLANK_PATCH
            continue
        for cell in range(num_cells):
            one_hot[count, 0, cell] = np.float32(patches[patch, cell] == FREE)
            one_hot[count, 1, cell] = np.float32(patches[patch, cell] == OCCUPIED)
        entries[patch] = count
        count += 1
    return count


class _ResidualBlock(nn.Module):
    """Two convolutions with a skip connection. The second one's weights start at zero."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner = conv_relu(width, width)
        self.outer = nn.Conv2d(width, width, kernel_size=3, padding=1)
        nn.init.zeros_(self.outer.weight)

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.outer(self.inner(features))).relu()
