"""A ResNet-18 image encoder, with the weight names of timm and torchvision.

It is not taken from either library. Both import torchvision's compiled operators, which fail to load unless they were
built for exactly the installed torch, and a stored checkpoint must open in a plain installation.
"""

from __future__ import annotations

from torch import Tensor, nn

from mapper.anticipation.pretrained import read_weights
from mapper.errors import InputError

_STEM_CHANNELS = 64


class ResNet18(nn.Sequential):
    """Maps normalised images [batch, 3, height, width] to the features of the first stages of a ResNet-18.

    Its batch statistics are never updated, so that a frame gives the same map in any batch.

    Args:
        stages: How many of the four stages to keep.
    """

    def __init__(self, stages: int = 4) -> None:
        super().__init__()
        self.add_module("conv1", nn.Conv2d(3, _STEM_CHANNELS, kernel_size=7, stride=2, padding=3, bias=False))
        self.add_module("bn1", nn.BatchNorm2d(_STEM_CHANNELS))
        self.add_module("act1", nn.ReLU())
        self.add_module("maxpool", nn.MaxPool2d(kernel_size=3, stride=2, padding=1))
        for stage in range(stages):
            channels = _STEM_CHANNELS * 2**stage
            stride = 1 if stage == 0 else 2
            first_block = _BasicBlock(channels // stride, channels, stride)
            second_block = _BasicBlock(channels, channels, stride=1)
            self.add_module(f"layer{stage + 1}", nn.Sequential(first_block, second_block))
        self.eval()

    def train(self, mode: bool = True) -> ResNet18:
        """Stay in evaluation mode. The weights still receive gradients."""
        return super().train(False)

    def load_pretrained(self, source: str) -> None:
        """Take the weights from a file, or from a Hugging Face repository such as timm/resnet18.a1_in1k.

        Raises:
            InputError: If they cannot be read, or are not those of a ResNet-18.
        """
        pretrained = read_weights(source)
        current = self.state_dict()
        for name, tensor in current.items():
            is_optional = name.endswith("num_batches_tracked")
            if not is_optional and getattr(pretrained.get(name), "shape", None) != tensor.shape:
                raise InputError(
                    f"{source}: not the weights of a ResNet-18, which has {name} of {tuple(tensor.shape)}."
                )
        self.load_state_dict({name: pretrained.get(name, tensor) for name, tensor in current.items()})


class _BasicBlock(nn.Module):
    """Two 3×3 convolutions with a skip connection."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, out_channels, kernel_size=3, stride=stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(out_channels)
        self.conv2 = nn.Conv2d(out_channels, out_channels, kernel_size=3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(out_channels)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(in_channels, out_channels, kernel_size=1, stride=stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(out_channels))

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.bn1(self.conv1(features)).relu()
        residual = self.bn2(self.conv2(hidden))
        return (residual + self.downsample(features)).relu()
