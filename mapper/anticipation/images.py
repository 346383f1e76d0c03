"""Turning an RGB image into features that are laid out like the egocentric map."""

from __future__ import annotations

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.anticipation.encoders import IMAGE_SIZE, ROW_STRIDE, ImageEncoder
from mapper.frames import ego_cell_centres

_RANGE_BINS = 16
_HIDDEN_UNITS_PER_WIDTH = 8
_IMAGENET_MEAN = (123.7, 116.3, 103.5)
_IMAGENET_STD = (58.4, 57.1, 57.4)


class ImageToMap(nn.Module):
    """Encodes an image, and moves its features to the places on the ground that they show.

    Each column of the image is a bearing. A small MLP turns the features along a column's height into features at a
    range of distances, which gives a polar map. A fixed resampling turns that into the patches of the egocentric map.
    So the perspective is all that has to be learned.

    Args:
        encoder: The CNN that reads the image.
        width: The number of features for each patch.
        cells: The side of the egocentric map, in cells.
        patch: The side of a patch, in cells.
        half_width_slope: The tangent of half the camera's horizontal field of view.

    Attributes:
        frozen: The encoder's first layers, if training leaves them as they are.
    """

    encoder: nn.Module
    sampling_grid: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, encoder: ImageEncoder, width: int, cells: int, patch: int, half_width_slope: float) -> None:
        super().__init__()
        self.encoder = encoder.network
        self.frozen = encoder.frozen
        self._top_row = encoder.top_row
        feature_rows = (IMAGE_SIZE - encoder.top_row) // ROW_STRIDE
        hidden_units = _HIDDEN_UNITS_PER_WIDTH * width
        # The MLP from an image column to a ray of the polar map.
        self.column_mlp = nn.Sequential(
            nn.Linear(encoder.channels * feature_rows, hidden_units),
            nn.ReLU(),
            nn.Linear(hidden_units, _RANGE_BINS * width),
        )
        self.register_buffer("sampling_grid", _polar_coordinates(cells, patch, half_width_slope), persistent=False)
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(_IMAGENET_STD)[:, None, None], persistent=False)

    def forward(self, rgb: Tensor) -> Tensor:
        """Return the features [batch, width, patches, patches] of images, which are uint8 [batch, height, width, 3]."""
        return self.from_prepared(self.prepare(rgb))

    def prepare(self, rgb: Tensor) -> Tensor:
        """Do all that training does not change: resize, crop and normalise images, and apply any frozen layers."""
        images = rearrange(rgb.contiguous(), "batch y x colour -> batch colour y x")
        if images.shape[2:] != (IMAGE_SIZE, IMAGE_SIZE):
            images = F.interpolate(images.float(), (IMAGE_SIZE, IMAGE_SIZE), mode="area")
        normalised = (images[:, :, self._top_row :].float() - self.mean) / self.std
        return normalised if self.frozen is None else self.frozen(normalised)

    def from_prepared(self, prepared: Tensor) -> Tensor:
        """Return what `forward` does, given the result of `prepare`."""
        features = self.encoder(prepared)
        columns = rearrange(features, "batch feature y x -> batch x (y feature)")
        polar = rearrange(self.column_mlp(columns), "batch x (bin feature) -> batch feature bin x", bin=_RANGE_BINS)
        return F.grid_sample(polar, self.sampling_grid.expand(len(polar), -1, -1, -1), align_corners=False)


def _polar_coordinates(cells: int, patch: int, half_width_slope: float) -> Tensor:
    """Return where each patch lies in the polar map: [patch y, patch x, (bearing, distance)], from -1 to 1 in view."""
    # With this cell size, the egocentric map is 1 long.
    centres = torch.from_numpy(ego_cell_centres(cells, 1 / cells).astype(np.float32))
    ahead, left = F.avg_pool2d(rearrange(centres, "y x xy -> xy y x"), patch, ceil_mode=True)
    bearings = -left / ahead / half_width_slope
    distances = 2 * ahead - 1
    return torch.stack([bearings, distances], -1)
