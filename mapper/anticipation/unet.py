"""The U-Net that every learned anticipator ends in, and the layers that it shares with other networks."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.frames import NUM_CHANNELS


class UNet(nn.Module):
    """Maps an egocentric map to the logits of another. For speed, it works on square patches of cells.

    Args:
        width: The number of features at the finest level.
        patch: The side of a patch, in cells.
        levels: How many times the resolution is halved.
    """

    def __init__(self, width: int = 24, patch: int = 4, levels: int = 2) -> None:
        super().__init__()
        self.patch = patch
        # Each level is twice as wide as the one above it, except that the coarsest is equally wide.
        widths = [width * 2 ** min(level, levels - 1) for level in range(levels + 1)]
        width_pairs = list(zip(widths, widths[1:]))

        self.embed = nn.Sequential(
            nn.Conv2d(NUM_CHANNELS, width, kernel_size=patch, stride=patch),
            nn.ReLU(inplace=True),
            conv_relu(width, width),
        )
        self.down = nn.ModuleList(conv_relu(finer, coarser, stride=2) for finer, coarser in width_pairs)
        self.up = nn.ModuleList(conv_relu(coarser, finer) for finer, coarser in reversed(width_pairs))
        self.logits = nn.Sequential(
            conv_relu(width, width),
            nn.Conv2d(width, NUM_CHANNELS * patch**2, kernel_size=1),
            nn.PixelShuffle(patch),
        )
        put_channels_last(self)

    def forward(self, ego_map: Tensor, features: Tensor | None = None) -> Tensor:
        """Return logits of the same shape as `ego_map`.

        Args:
            ego_map: Probabilities [batch, (occupied, explored), cells, cells].
            features: Features [batch, width, patches, patches] from another source, which are added to the map's own.
        """
        cells = ego_map.shape[-1]
        padding = -cells % self.patch
        padded = F.pad(ego_map, (0, padding, 0, padding)).contiguous(memory_format=torch.channels_last)
        embedded = self.embed(padded)
        if features is not None:
            embedded = embedded + features
        decoded = encode_and_decode(embedded, self.down, self.up)
        return self.logits(decoded)[..., :cells, :cells]


def encode_and_decode(features: Tensor, down_layers: nn.ModuleList, up_layers: nn.ModuleList) -> Tensor:
    """Pass features [batch, width, y, x] down and up a U-Net whose skip connections are added, not concatenated."""
    skips = []
    for down_layer in down_layers:
        skips.append(features)
        features = down_layer(features)
    for up_layer, skip in zip(up_layers, reversed(skips)):
        features = skip + F.interpolate(up_layer(features), size=skip.shape[2:])
    return features


def put_channels_last(network: nn.Module) -> None:
    """Store the weights of a network's 2-D convolutions in the channels-last layout, in which they run faster."""
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)


def conv_relu(in_channels: int, out_channels: int, stride: int | tuple[int, int] = 1) -> nn.Module:
    """Return a padded 3×3 convolution with Kaiming initialisation, followed by a ReLU."""
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size=3, stride=stride, padding=1)
    nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
    return nn.Sequential(convolution, nn.ReLU(inplace=True))
