"""The network that completes a tile of the map."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.anticipation.unet import conv, down_and_up, put_channels_last
from mapper.devices import HOST
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN

#: Beside FREE and OCCUPIED, a label for the depths of walls and the world outside. UNKNOWN teaches nothing.
SOLID = 3


class CompletionNetwork(nn.Module):
    """A residual U-Net over patches of cells, which costs a small share of one over the cells themselves."""

    def __init__(self, width: int = 24, patch: int = 8, levels: int = 3) -> None:
        super().__init__()
        self.patch = patch
        widths = [width, *(math.ceil(width * 2 * (level + 1) / 3) for level in range(1, levels + 1))]
        self.embed, self.first = nn.Linear(2 * patch**2, width), conv(width, width)
        pairs = list(zip(widths, widths[1:]))
        self.down = nn.ModuleList(nn.Sequential(conv(finer, coarser, 2), _Block(coarser)) for finer, coarser in pairs)
        self.up = nn.ModuleList(conv(coarser, finer) for finer, coarser in reversed(pairs))
        self.last, self.logits = conv(width, width), nn.Linear(width, 2 * patch**2)
        put_channels_last(self)

    def forward(self, tiles: Tensor) -> Tensor:
        """From classes [batch, y, x] to log odds against SOLID: [batch, patch y, patch x, (free, occupied), y, x]."""
        return self.logits(self._features(tiles)).unflatten(-1, (2, self.patch, self.patch))

    def loss(self, tiles: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy over the cells that have a label. Most patches have none, and on the CPU get no logits."""
        labels = self._patches(labels)
        labelled = labels.amax(-1) > 0 if labels.device == HOST else slice(None)  # a GPU would have to be waited for
        labels = labels[labelled]
        free, occupied = self.logits(self._features(tiles)[labelled]).float().chunk(2, -1)
        total = torch.logaddexp(F.softplus(free), occupied) * (labels != UNKNOWN)
        losses = total - free * (labels == FREE) - occupied * (labels == OCCUPIED)
        return losses.sum() / labels.count_nonzero().clamp(1)

    def _features(self, tiles: Tensor) -> Tensor:
        patches = self._patches(tiles)
        seen = torch.cat([patches == FREE, patches == OCCUPIED], -1).view(torch.uint8).float()  # quicker than from bool
        level = self.first(self.embed(seen).relu().permute(0, 3, 1, 2))
        return self.last(down_and_up(level, self.down, self.up)).permute(0, 2, 3, 1)

    def _patches(self, cells: Tensor) -> Tensor:
        return cells.unflatten(2, (-1, self.patch)).unflatten(1, (-1, self.patch)).transpose(2, 3).flatten(3)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner, self.outer = conv(width, width), nn.Conv2d(width, width, 3, 1, 1)
        nn.init.zeros_(self.outer.weight)

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.outer(self.inner(features))).relu()
