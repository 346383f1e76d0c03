"""Networks that predict occupancy beyond what is visible."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.occupancy import OCCUPIED, UNKNOWN

_PATCH = 4


class DepthAnticipator(nn.Module):
    """A U-Net from the projected map to logits of the true layout, both [batch, (occupied, explored), cells, cells].

    It works on patches of 4×4 cells, so that no layer runs at full resolution.
    """

    def __init__(self, width: int = 24) -> None:
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2d(2, width, _PATCH, _PATCH), nn.ReLU(inplace=True), _conv(width, width))
        self.middle = _conv(width, 2 * width, stride=2)
        self.coarse = nn.Sequential(_conv(2 * width, 2 * width, stride=2), _conv(2 * width, 2 * width))
        self.middle_up = _conv(2 * width, width)
        self.fine_up = nn.Sequential(_conv(width, width), nn.Conv2d(width, 2 * _PATCH**2, 1), nn.PixelShuffle(_PATCH))
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)

    def forward(self, projection: Tensor) -> Tensor:
        cells = projection.shape[-1]
        spare = -cells % _PATCH
        fine = self.fine(F.pad(projection, (0, spare, 0, spare)).contiguous(memory_format=torch.channels_last))
        middle = self.middle(fine)
        middle = self.middle_up(middle + F.interpolate(self.coarse(middle), size=middle.shape[2:]))
        return self.fine_up(fine + F.interpolate(middle, size=fine.shape[2:]))[..., :cells, :cells]


def anticipation_loss(logits: Tensor, layout: Tensor, occupied_weight: float = 1.0) -> Tensor:
    """Cross-entropy against classes [batch, cells, cells]. Occupancy is judged only where the layout has a class."""
    known, occupied = (layout != UNKNOWN).float(), (layout == OCCUPIED).float()
    weight = known + (occupied_weight - 1) * occupied
    explored_loss = F.binary_cross_entropy_with_logits(logits[:, 1], known, 1 + (occupied_weight - 1) * occupied)
    return explored_loss + F.binary_cross_entropy_with_logits(logits[:, 0], occupied, weight)


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, 3, stride, 1)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    return nn.Sequential(conv, nn.ReLU(inplace=True))
