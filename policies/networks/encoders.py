"""CNNs that turn images [batch, channel, y, x] into flat features."""

from __future__ import annotations

import math
from typing import Callable

import torch
from torch import Tensor, nn

from mapper.errors import InputError, did_you_mean

TIMM = "timm:"
_RESNET_WIDTH, _RESNET_GROUPS, _RESNET_FEATURES = 32, 16, 2048


def small_cnn(channels: int, side: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(channels, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU(), nn.Flatten())


def fine_cnn(channels: int, side: int) -> nn.Sequential:
    """For small grids, in which every cell counts."""
    return nn.Sequential(
        nn.Conv2d(channels, 16, 3, 1, 1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU(), nn.Flatten()
    )


def simple_cnn(channels: int, side: int) -> nn.Sequential:
    """The layers of habitat-baselines' SimpleCNN."""
    first, second = nn.Conv2d(channels, 32, 8, 4), nn.Conv2d(32, 64, 4, 2)
    return nn.Sequential(first, nn.ReLU(True), second, nn.ReLU(True), nn.Conv2d(64, 32, 3), nn.Flatten())


def _normalised(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = _RESNET_GROUPS) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.GroupNorm(groups, outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            narrow = [_normalised(inputs, width, 1), nn.ReLU(True), _normalised(width, width, 3, stride)]
            self.body = nn.Sequential(*narrow, nn.ReLU(True), _normalised(width, self.outputs, 1))
        else:
            self.body = nn.Sequential(
                _normalised(inputs, width, 3, stride), nn.ReLU(True), _normalised(width, width, 3)
            )
        same_shape = stride == 1 and inputs == self.outputs
        self.shortcut = nn.Identity() if same_shape else _normalised(inputs, self.outputs, 1, stride)

    def forward(self, features: Tensor) -> Tensor:
        return (self.body(features) + self.shortcut(features)).relu()


def resnet(channels: int, side: int, blocks: tuple[int, ...], bottleneck: bool) -> nn.Sequential:
    """DD-PPO's: half the usual width, on the halved image. Group norm, since a rollout's frames are too alike to give
    batch statistics."""
    stem = _normalised(channels, _RESNET_WIDTH, 7, 2)
    layers, inputs = nn.Sequential(nn.AvgPool2d(2), stem, nn.ReLU(True), nn.MaxPool2d(3, 2, 1)), _RESNET_WIDTH
    for stage, count in enumerate(blocks):
        for index in range(count):
            block = _Block(inputs, _RESNET_WIDTH * 2**stage, 2 if stage and not index else 1, bottleneck)
            layers.append(block)
            inputs = block.outputs
    cells = -(-(side // 2) // 32)
    compression = _normalised(inputs, max(round(_RESNET_FEATURES / cells**2), 1), 3, groups=1)
    return layers.extend([compression, nn.ReLU(True), nn.Flatten()])


#: Each is given the number of channels, and the image's shorter side.
ENCODERS: dict[str, Callable[[int, int], nn.Module]] = {
    "small": small_cnn,
    "fine": fine_cnn,
    "mlp": lambda channels, side: nn.Flatten(),
    "simple_cnn": simple_cnn,
    "resnet18": lambda channels, side: resnet(channels, side, (2, 2, 2, 2), bottleneck=False),
    "resnet50": lambda channels, side: resnet(channels, side, (3, 4, 6, 3), bottleneck=True),
}


def timm_encoder(name: str, channels: int, image: tuple[int, int]) -> nn.Module:
    """With fresh weights. An update must see what acting saw, so it has no dropout, and group norm for batch norm."""
    try:
        import timm
    except ImportError:
        raise InputError(f"FLAT.ENCODER {TIMM}{name} needs timm: `pip install timm`.") from None
    except RuntimeError as error:
        raise InputError(f"timm cannot be imported ({error}). Install the torchvision that matches torch.") from None
    if name not in timm.list_models():
        raise InputError(f"FLAT.ENCODER: timm has no model {name}.{did_you_mean(name, timm.list_models())}")
    try:
        model = timm.create_model(name, num_classes=0, in_chans=channels, img_size=image)
    except TypeError:  # only those that are made for one size take it
        model = timm.create_model(name, num_classes=0, in_chans=channels)
    for parent in list(model.modules()):
        for attribute, layer in parent.named_children():
            if isinstance(layer, nn.BatchNorm2d):
                norm = nn.GroupNorm(
                    math.gcd(max(layer.num_features // 4, 1), layer.num_features, _RESNET_GROUPS), layer.num_features
                )
                setattr(parent, attribute, nn.Sequential(norm, getattr(layer, "act", nn.Identity())))
    return model.eval()


def feature_count(encoder: nn.Module, channels: int, height: int, width: int) -> int:
    with torch.no_grad():
        return encoder(torch.zeros(1, channels, height, width)).shape[1]
