"""The shipped anticipators: two that learn, an upper bound, and a baseline."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.anticipation import Anticipator, MapLogits
from mapper.anticipation.images import ImageToMap
from mapper.anticipation.unet import UNet, conv_relu, put_channels_last
from mapper.frames import EXPLORED_CHANNEL, NUM_CHANNELS
from mapper.grid.occupancy import OCCUPIED, UNKNOWN

_CERTAIN_LOGIT = 12.0


class DepthAnticipator(Anticipator):
    """Predicts the egocentric map from the depth's projection, and optionally from the RGB image too.

    Args:
        unet: Maps the projection to the prediction.
        image: Supplies features of the RGB image to the U-Net.
    """

    def __init__(self, unet: UNet, image: ImageToMap | None = None) -> None:
        super().__init__()
        self.unet = unet
        self.image = image
        self.inputs = ("projection",) if image is None else ("projection", "rgb")

    def forward(self, inputs: Mapping[str, Tensor]) -> MapLogits:
        """Return the logits of the anticipated map."""
        features = None if self.image is None else _read_image(self.image, inputs)
        return MapLogits(anticipated=self.unet(inputs["projection"].float(), features))


class RgbAnticipator(Anticipator):
    """Estimates the visible map from the RGB image alone, and optionally predicts the rest from that.

    Args:
        image: Turns the image into features on the map's patches.
        width: The number of those features.
        cells: The side of the egocentric map, in cells.
        patch: The side of a patch, in cells.
        unet: Maps the visible map and the image's features to the prediction. Without one, nothing is anticipated.
    """

    inputs = ("rgb",)

    def __init__(self, image: ImageToMap, width: int, cells: int, patch: int, unet: UNet | None = None) -> None:
        super().__init__()
        self.image = image
        self.unet = unet
        self._cells = cells
        self.visible = nn.Sequential(
            conv_relu(width, width),
            conv_relu(width, width),
            nn.Conv2d(width, NUM_CHANNELS * patch**2, kernel_size=1),
            nn.PixelShuffle(patch),
        )
        put_channels_last(self.visible)

    def forward(self, inputs: Mapping[str, Tensor]) -> MapLogits:
        """Return the logits of the visible map and, with a U-Net, of the anticipated map."""
        features = _read_image(self.image, inputs)
        visible_logits = self.visible(features)[..., : self._cells, : self._cells]
        if self.unet is None:
            return MapLogits(visible=visible_logits)
        # Without `detach`, the U-Net's loss would turn the visible map into a hidden code for its own use.
        occupied, explored = visible_logits.detach().sigmoid().unbind(1)
        visible_map = torch.stack([occupied * explored, explored], dim=1)
        return MapLogits(visible=visible_logits, anticipated=self.unet(visible_map, features))


class OracleAnticipator(Anticipator):
    """Is given the true layout, and so shows the most that anticipation could achieve."""

    inputs = ("true_layout",)

    def forward(self, inputs: Mapping[str, Tensor]) -> MapLogits:
        """Return the true layout as the logits of the anticipated map."""
        layout = inputs["true_layout"]
        ego_map = torch.stack([layout == OCCUPIED, layout != UNKNOWN], dim=1)
        return MapLogits(anticipated=_certain_logits(ego_map))


class DilatingAnticipator(Anticipator):
    """A baseline that learns nothing. Walls and floor spread into the unknown, cell by cell, and walls win ties.

    Args:
        cells: How many cells far they spread.
    """

    inputs = ("projection",)

    def __init__(self, cells: int) -> None:
        super().__init__()
        self._cells = cells

    def forward(self, inputs: Mapping[str, Tensor]) -> MapLogits:
        """Return the dilated projection as the logits of the anticipated map."""
        ego_map = inputs["projection"].float()
        for _ in range(self._cells):
            is_explored = ego_map[:, EXPLORED_CHANNEL, None] > 0
            dilated = F.max_pool2d(ego_map, kernel_size=3, stride=1, padding=1)
            ego_map = torch.where(is_explored, ego_map, dilated)
        return MapLogits(anticipated=_certain_logits(ego_map > 0))


def _read_image(image: ImageToMap, inputs: Mapping[str, Tensor]) -> Tensor:
    """Return the features of "rgb". In training, a "prepared_image" from `ImageToMap.prepare` may take its place."""
    if "prepared_image" in inputs:
        prepared = inputs["prepared_image"].to(torch.float32, memory_format=torch.channels_last)
        return image.from_prepared(prepared)
    return image(inputs["rgb"])


def _certain_logits(mask: Tensor) -> Tensor:
    """Return logits whose probabilities are nearly 1 within a mask, and nearly 0 outside it."""
    return torch.where(mask, _CERTAIN_LOGIT, -_CERTAIN_LOGIT)
