"""The anticipators."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.anticipation import Anticipator, MapLogits
from mapper.anticipation.images import ImageToMap
from mapper.anticipation.unet import UNet, conv
from mapper.grid.occupancy import OCCUPIED, UNKNOWN

_CERTAIN = 12.0  # a logit


class DepthAnticipator(Anticipator):
    """Guesses from the projection, helped by the image's features if it is given `image`."""

    def __init__(self, unet: UNet, image: ImageToMap | None = None) -> None:
        super().__init__()
        self.unet, self.image = unet, image
        self.inputs = ("projection", "rgb") if image else ("projection",)

    def forward(self, inputs: Mapping[str, Tensor]) -> MapLogits:
        features = self.image(inputs["rgb"]) if self.image else None
        return MapLogits(anticipated=self.unet(inputs["projection"].float(), features))


class RgbAnticipator(Anticipator):
    """Estimates the visible map from the image. Given a `unet`, it also guesses, from that map and those features."""

    inputs = ("rgb",)

    def __init__(self, image: ImageToMap, width: int, cells: int, patch: int, unet: UNet | None = None) -> None:
        super().__init__()
        self.image, self.unet, self._cells = image, unet, cells
        self.visible = nn.Sequential(
            conv(width, width), conv(width, width), nn.Conv2d(width, 2 * patch**2, 1), nn.PixelShuffle(patch)
        )

    def forward(self, inputs: Mapping[str, Tensor]) -> MapLogits:
        features = self.image(inputs["rgb"])
        visible = self.visible(features)[..., : self._cells, : self._cells]
        if self.unet is None:
            return MapLogits(visible)
        # Detached, so that the visible map stays an estimate of what is visible and does not become a code.
        occupied, explored = visible.detach().sigmoid().unbind(1)
        return MapLogits(visible, self.unet(torch.stack([occupied * explored, explored], dim=1), features))


class OracleAnticipator(Anticipator):
    """Is given the true layout, and so shows the most that anticipation could be worth."""

    inputs = ("true_layout",)

    def forward(self, inputs: Mapping[str, Tensor]) -> MapLogits:
        layout = inputs["true_layout"]
        return MapLogits(anticipated=_certain(torch.stack([layout == OCCUPIED, layout != UNKNOWN], dim=1)))


class DilatingAnticipator(Anticipator):
    """The baseline that learns nothing: walls and floor spread into the unknown, cell by cell, and walls win ties."""

    inputs = ("projection",)

    def __init__(self, cells: int) -> None:
        super().__init__()
        self._cells = cells

    def forward(self, inputs: Mapping[str, Tensor]) -> MapLogits:
        grown = inputs["projection"].float()
        for _ in range(self._cells):
            grown = torch.where(grown[:, 1:] > 0, grown, F.max_pool2d(grown, 3, 1, 1))
        return MapLogits(anticipated=_certain(grown > 0))


def _certain(true: Tensor) -> Tensor:
    return torch.where(true, _CERTAIN, -_CERTAIN)
