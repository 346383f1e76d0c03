"""Turning an RGB image into features that are laid out like the egocentric map."""

from __future__ import annotations

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.anticipation.resnet import ResNet18
from mapper.anticipation.unet import conv_relu
from mapper.frames import ego_cell_centres

#: Images are resized to a square of this many pixels.
IMAGE_SIZE = 128

# Both encoders divide the image's height by 8.
_FEATURE_ROWS = IMAGE_SIZE // 8
# The later stages of a ResNet have too few columns left.
_RESNET_STAGES = 2
_RESNET_CHANNELS = 128
_DILATIONS = (2, 4, 8, 1)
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
        encoder: The CNN that reads the image: "small", "deep" or "resnet18".
        width: The number of features for each patch.
        cells: The side of the egocentric map, in cells.
        patch: The side of a patch, in cells.
        half_width_slope: The tangent of half the camera's horizontal field of view.
    """

    encoder: nn.Module
    sampling_grid: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, encoder: str, width: int, cells: int, patch: int, half_width_slope: float) -> None:
        super().__init__()
        if encoder == "resnet18":
            self.encoder = ResNet18(stages=_RESNET_STAGES)
            encoder_channels = _RESNET_CHANNELS
        else:
            self.encoder = _deep_encoder(width) if encoder == "deep" else _small_encoder(width)
            encoder_channels = width
        hidden_units = _HIDDEN_UNITS_PER_WIDTH * width
        # The MLP from an image column to a ray of the polar map.
        self.column_mlp = nn.Sequential(
            nn.Linear(encoder_channels * _FEATURE_ROWS, hidden_units),
            nn.ReLU(),
            nn.Linear(hidden_units, _RANGE_BINS * width),
        )
        self.register_buffer("sampling_grid", _polar_coordinates(cells, patch, half_width_slope), persistent=False)
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(_IMAGENET_STD)[:, None, None], persistent=False)

    def forward(self, rgb: Tensor) -> Tensor:
        """Return the features [batch, width, patches, patches] of images, which are uint8 [batch, height, width, 3]."""
        images = rearrange(rgb.contiguous().float(), "batch y x colour -> batch colour y x")
        if images.shape[2:] != (IMAGE_SIZE, IMAGE_SIZE):
            images = F.interpolate(images, (IMAGE_SIZE, IMAGE_SIZE), mode="area")
        features = self.encoder((images - self.mean) / self.std)
        columns = rearrange(features, "batch feature y x -> batch x (y feature)")
        polar = rearrange(self.column_mlp(columns), "batch x (bin feature) -> batch feature bin x", bin=_RANGE_BINS)
        return F.grid_sample(polar, self.sampling_grid.expand(len(polar), -1, -1, -1), align_corners=False)


def _small_encoder(width: int) -> nn.Module:
    """Return a CNN that divides an image's height by 8 and its width by 4."""
    return nn.Sequential(
        nn.Conv2d(3, width, kernel_size=4, stride=4),
        nn.ReLU(inplace=True),
        conv_relu(width, width, stride=(2, 1)),
        conv_relu(width, width),
    )


def _deep_encoder(width: int) -> nn.Module:
    """Return the small encoder with dilated layers on top, which see enough of the image to tell a rug from a box."""
    return nn.Sequential(_small_encoder(width), *(_DilatedBlock(width, dilation) for dilation in _DILATIONS))


class _DilatedBlock(nn.Module):
    """A residual block of one dilated 3×3 convolution."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(width, width, kernel_size=3, padding=dilation, dilation=dilation)

    def forward(self, features: Tensor) -> Tensor:
        return features + F.relu(self.convolution(features))


def _polar_coordinates(cells: int, patch: int, half_width_slope: float) -> Tensor:
    """Return where each patch lies in the polar map: [patch y, patch x, (bearing, distance)], from -1 to 1 in view."""
    # With this cell size, the egocentric map is 1 long.
    centres = torch.from_numpy(ego_cell_centres(cells, 1 / cells).astype(np.float32))
    ahead, left = F.avg_pool2d(rearrange(centres, "y x xy -> xy y x"), patch, ceil_mode=True)
    bearings = -left / ahead / half_width_slope
    distances = 2 * ahead - 1
    return torch.stack([bearings, distances], -1)
