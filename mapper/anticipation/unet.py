"""The U-Net that every learned anticipator ends in."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class UNet(nn.Module):
    """An egocentric map to logits of another. It works on patches of cells, and halves their number `levels` times."""

    def __init__(self, width: int = 24, patch: int = 4, levels: int = 2) -> None:
        super().__init__()
        self.patch = patch
        self.embed = nn.Sequential(nn.Conv2d(2, width, patch, patch), nn.ReLU(inplace=True), conv(width, width))
        # The coarsest level is as wide as the one above it.
        widths = [width * 2 ** min(level, levels - 1) for level in range(levels + 1)]
        self.down = nn.ModuleList(conv(finer, coarser, stride=2) for finer, coarser in zip(widths, widths[1:]))
        self.up = nn.ModuleList(conv(coarser, finer) for finer, coarser in zip(widths[-2::-1], widths[::-1]))
        self.logits = nn.Sequential(conv(width, width), nn.Conv2d(width, 2 * patch**2, 1), nn.PixelShuffle(patch))
        put_channels_last(self)

    def forward(self, ego_map: Tensor, features: Tensor | None = None) -> Tensor:
        """`features` [batch, width, patches, patches] are added to the map's own."""
        cells = ego_map.shape[-1]
        spare = -cells % self.patch
        level = self.embed(F.pad(ego_map, (0, spare, 0, spare)).contiguous(memory_format=torch.channels_last))
        level = down_and_up(level if features is None else level + features, self.down, self.up)
        return self.logits(level)[..., :cells, :cells]


def down_and_up(level: Tensor, downs: nn.ModuleList, ups: nn.ModuleList) -> Tensor:
    """The U itself: on the way up, each level is added to the finer one."""
    skipped = []
    for down in downs:
        skipped.append(level)
        level = down(level)
    for up, finer in zip(ups, reversed(skipped)):
        level = finer + F.interpolate(up(level), size=finer.shape[2:])
    return level


def put_channels_last(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)


def conv(inputs: int, outputs: int, stride: int | tuple[int, int] = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, 3, stride, 1)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(layer, nn.ReLU(inplace=True))
