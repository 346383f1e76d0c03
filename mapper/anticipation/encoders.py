"""The convolutional networks that read an anticipator's RGB image."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.anticipation.resnet import ResNet18
from mapper.anticipation.unet import conv_relu, put_channels_last

#: Images are resized to a square of this many pixels.
IMAGE_SIZE = 128
#: Every encoder divides the image's height by this.
ROW_STRIDE = 8

# The later stages of a ResNet have too few columns left.
_RESNET_STAGES = 2
_RESNET_CHANNELS = 128

# A level camera sees the floor only in the lower half of its image, so the quick encoders skip most of the upper half.
_QUICK_TOP_ROW = 56
_QUICK_CHANNELS = 32
_DILATIONS = (1, 2, 4, 1)

_BLOCK_PIXELS = 4
_BLOCK_CHANNELS = 24
_COLOURS = 3
_EDGE_DIRECTIONS = 2
# An edge has half of the greatest strength at this contrast, which is about 8 of 255 levels in each normalised colour.
_HALF_STRENGTH_CONTRAST = 0.4
# These give the strengths of a typical image about the same mean and spread as its normalised colours.
_EDGE_SCALE = 4.0
_EDGE_OFFSET = 0.5


class ImageEncoder(NamedTuple):
    """A network from normalised images [batch, 3, y, x] to features [batch, channels, y / `ROW_STRIDE`, columns].

    Attributes:
        network: The network.
        channels: The number of its features.
        top_row: It reads an image of `IMAGE_SIZE` from this row down.
        frozen: Any layers that come before `network`, and that training leaves as they are.
    """

    network: nn.Module
    channels: int
    top_row: int = 0
    frozen: nn.Module | None = None


def small_encoder(width: int) -> ImageEncoder:
    """Return three convolutions with `width` channels."""
    network = nn.Sequential(
        nn.Conv2d(_COLOURS, width, kernel_size=4, stride=4),
        nn.ReLU(inplace=True),
        conv_relu(width, width, stride=(2, 1)),
        conv_relu(width, width),
    )
    return ImageEncoder(network, channels=width)


def resnet_encoder() -> ImageEncoder:
    """Return the first stages of a ResNet-18, all of whose weights are trained."""
    return ImageEncoder(ResNet18(stages=_RESNET_STAGES), channels=_RESNET_CHANNELS)


def edge_encoder() -> ImageEncoder:
    """Return a quick encoder that starts from the image's edges."""
    return _quick_encoder(
        EdgeFeatures(),
        nn.Conv2d(EdgeFeatures.channels, _BLOCK_CHANNELS, kernel_size=1),
        nn.ReLU(inplace=True),
        conv_relu(_BLOCK_CHANNELS, _QUICK_CHANNELS, stride=2),
    )


def frozen_resnet_encoder() -> ImageEncoder:
    """Return a quick encoder that starts from the first stages of a ResNet-18, which training leaves as they are."""
    resnet = ResNet18(stages=_RESNET_STAGES).requires_grad_(False)
    put_channels_last(resnet)
    encoder = _quick_encoder(nn.Conv2d(_RESNET_CHANNELS, _QUICK_CHANNELS, kernel_size=1), nn.ReLU(inplace=True))
    return encoder._replace(frozen=resnet)


class EdgeFeatures(nn.Module):
    """Describes each block of 4 × 4 pixels by one colour, and by the strength of the edges at all its pixels.

    The strength saturates, so a faint edge between two greys looks much like a vivid one. A network would need many
    samples to learn that by itself.
    """

    channels = _COLOURS + _EDGE_DIRECTIONS * _BLOCK_PIXELS**2

    def forward(self, images: Tensor) -> Tensor:
        """Return the features [batch, channels, y / 4, x / 4] of normalised images [batch, 3, y, x]."""
        images = images.contiguous()  # Summing the colours is slow while they are adjacent in memory.
        contrasts = images.new_zeros(len(images), _EDGE_DIRECTIONS, *images.shape[2:])
        contrasts[:, 0, 1:] = images.diff(dim=2).abs_().sum(1)
        contrasts[:, 1, :, 1:] = images.diff(dim=3).abs_().sum(1)
        strengths = contrasts / (contrasts + _HALF_STRENGTH_CONTRAST)
        edges = F.pixel_unshuffle(_EDGE_SCALE * strengths - _EDGE_OFFSET, _BLOCK_PIXELS)

        middle = _BLOCK_PIXELS // 2
        colours = images[..., middle::_BLOCK_PIXELS, middle::_BLOCK_PIXELS]
        return torch.cat([colours, edges], dim=1).contiguous(memory_format=torch.channels_last)


def _quick_encoder(*first_layers: nn.Module) -> ImageEncoder:
    """Return these layers with dilated ones on top, which see enough of the image to tell a rug from a box."""
    network = nn.Sequential(*first_layers, *(_DilatedBlock(_QUICK_CHANNELS, dilation) for dilation in _DILATIONS))
    put_channels_last(network)
    return ImageEncoder(network, channels=_QUICK_CHANNELS, top_row=_QUICK_TOP_ROW)


class _DilatedBlock(nn.Module):
    """A residual block of one dilated 3×3 convolution."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(width, width, kernel_size=3, padding=dilation, dilation=dilation)

    def forward(self, features: Tensor) -> Tensor:
        return features + F.relu(self.convolution(features))
