"""Image encoders: networks that turn images [batch, channel, y, x] into flat features [batch, feature]."""

from __future__ import annotations

import math
from functools import partial
from typing import Callable

import torch
from torch import Tensor, nn

from mapper.errors import InputError, did_you_mean
from policies.networks.convolution import IndirectConv2d

#: An encoder's name that begins with this stands for a model of the timm library.
TIMM_PREFIX = "timm:"

_RESNET_BASE_WIDTH = 32  # half of the usual ResNet's
_RESNET_STRIDE = 32  # from the stem's input to the last stage's output
_RESNET_FEATURES = 2048  # roughly, whatever the image's size
_BOTTLENECK_EXPANSION = 4
_NORM_GROUPS = 16
_MIN_CHANNELS_PER_GROUP = 4


def small_cnn(channels: int, side: int) -> nn.Sequential:
    """Return two convolutions that shrink an image by a factor of 8. This is the cheapest encoder for a camera."""
    return nn.Sequential(
        nn.Conv2d(channels, 16, kernel_size=4, stride=4),
        nn.ReLU(),
        nn.Conv2d(16, 32, kernel_size=3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
    )


def fine_cnn(channels: int, side: int) -> nn.Sequential:
    """Return two convolutions that only halve an image, for small grids in which every cell matters."""
    return nn.Sequential(
        nn.Conv2d(channels, 16, kernel_size=3, stride=1, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, kernel_size=3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
    )


def simple_cnn(channels: int, side: int) -> nn.Sequential:
    """Return the layers of habitat-baselines' SimpleCNN."""
    return nn.Sequential(
        IndirectConv2d(channels, 32, kernel_size=8, stride=4),
        nn.ReLU(inplace=True),
        IndirectConv2d(32, 64, kernel_size=4, stride=2),
        nn.ReLU(inplace=True),
        IndirectConv2d(64, 32, kernel_size=3),
        nn.Flatten(),
    )


def _conv_and_norm(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1, norm_groups: int = _NORM_GROUPS
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2, bias=False),
        nn.GroupNorm(norm_groups, out_channels),
    )


class _ResidualBlock(nn.Module):
    """A ResNet's basic block or bottleneck block, with group normalisation."""

    def __init__(self, in_channels: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.out_channels = _BOTTLENECK_EXPANSION * width if bottleneck else width
        if bottleneck:
            self.body = nn.Sequential(
                _conv_and_norm(in_channels, width, kernel_size=1),
                nn.ReLU(inplace=True),
                _conv_and_norm(width, width, kernel_size=3, stride=stride),
                nn.ReLU(inplace=True),
                _conv_and_norm(width, self.out_channels, kernel_size=1),
            )
        else:
            self.body = nn.Sequential(
                _conv_and_norm(in_channels, width, kernel_size=3, stride=stride),
                nn.ReLU(inplace=True),
                _conv_and_norm(width, width, kernel_size=3),
            )
        self.shortcut: nn.Module
        if stride == 1 and in_channels == self.out_channels:
            self.shortcut = nn.Identity()
        else:
            self.shortcut = _conv_and_norm(in_channels, self.out_channels, kernel_size=1, stride=stride)

    def forward(self, features: Tensor) -> Tensor:
        return (self.body(features) + self.shortcut(features)).relu()


def resnet(channels: int, side: int, blocks_per_stage: tuple[int, ...], bottleneck: bool) -> nn.Sequential:
    """Return DD-PPO's ResNet, which has half the usual width and first halves the image.

    It uses group normalisation, since the frames of a rollout are too alike to give good batch statistics.

    Args:
        channels: The number of the image's channels.
        side: The image's shorter side, in pixels.
        blocks_per_stage: The number of residual blocks at each resolution.
        bottleneck: Whether those are bottleneck blocks, as in ResNet-50.

    Returns:
        The encoder. Its last convolution compresses a square image to about 2,048 features.
    """
    layers = nn.Sequential(
        nn.AvgPool2d(2),
        _conv_and_norm(channels, _RESNET_BASE_WIDTH, kernel_size=7, stride=2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(kernel_size=3, stride=2, padding=1),
    )
    in_channels = _RESNET_BASE_WIDTH
    for stage, num_blocks in enumerate(blocks_per_stage):
        width = _RESNET_BASE_WIDTH * 2**stage
        for index in range(num_blocks):
            stride = 2 if stage > 0 and index == 0 else 1
            block = _ResidualBlock(in_channels, width, stride, bottleneck)
            layers.append(block)
            in_channels = block.out_channels
    final_side = math.ceil((side // 2) / _RESNET_STRIDE)
    final_channels = max(round(_RESNET_FEATURES / final_side**2), 1)
    compression = _conv_and_norm(in_channels, final_channels, kernel_size=3, norm_groups=1)
    return layers.extend([compression, nn.ReLU(inplace=True), nn.Flatten()])


#: The choices for FLAT.ENCODER. Each function is given the number of channels and the image's shorter side in pixels.
ENCODERS: dict[str, Callable[[int, int], nn.Module]] = {
    "small": small_cnn,
    "fine": fine_cnn,
    "mlp": lambda channels, side: nn.Flatten(),
    "simple_cnn": simple_cnn,
    "resnet18": partial(resnet, blocks_per_stage=(2, 2, 2, 2), bottleneck=False),
    "resnet50": partial(resnet, blocks_per_stage=(3, 4, 6, 3), bottleneck=True),
}


def timm_encoder(name: str, channels: int, image_shape: tuple[int, int]) -> nn.Module:
    """Return a model of the timm library, with fresh weights, for images of shape (height, width).

    PPO's update must compute the same features as the rollout did. So the model is in evaluation mode, which turns
    dropout off, and has group normalisation in place of batch normalisation.

    Raises:
        InputError: If timm cannot be imported, or has no such model.
    """
    try:
        import timm
    except ImportError:
        raise InputError(f"FLAT.ENCODER {TIMM_PREFIX}{name} needs timm: `pip install timm`.") from None
    except RuntimeError as error:
        raise InputError(f"timm cannot be imported ({error}). Install the torchvision that matches torch.") from None
    if name not in timm.list_models():
        raise InputError(f"FLAT.ENCODER: timm has no model {name}.{did_you_mean(name, timm.list_models())}")
    try:
        model = timm.create_model(name, num_classes=0, in_chans=channels, img_size=image_shape)
    except TypeError:  # only models that are built for one image size take `img_size`
        model = timm.create_model(name, num_classes=0, in_chans=channels)
    _replace_batch_norm(model)
    return model.eval()


def _replace_batch_norm(model: nn.Module) -> None:
    """Put group normalisation in the place of every batch normalisation."""
    for parent in list(model.modules()):
        for attribute, layer in parent.named_children():
            if isinstance(layer, nn.BatchNorm2d):
                channels = layer.num_features
                groups = math.gcd(max(channels // _MIN_CHANNELS_PER_GROUP, 1), channels, _NORM_GROUPS)
                # Some of timm's normalisation layers include their activation.
                activation = getattr(layer, "act", nn.Identity())
                setattr(parent, attribute, nn.Sequential(nn.GroupNorm(groups, channels), activation))


def feature_count(encoder: nn.Module, channels: int, height: int, width: int) -> int:
    """Return how many features an encoder makes of one image, by running it on a blank one."""
    with torch.no_grad():
        return encoder(torch.zeros(1, channels, height, width)).shape[1]
