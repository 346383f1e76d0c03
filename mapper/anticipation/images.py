"""RGB images to features that are laid out like the egocentric map."""

from __future__ import annotations

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.anticipation.resnet import ResNet18
from mapper.anticipation.unet import conv
from mapper.frames import ego_cell_centres

IMAGE_SIZE = 128
_RANGE_BINS = 16
_IMAGENET_MEAN, _IMAGENET_STD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)


class ImageToMap(nn.Module):
    """An image's column is a bearing. A linear layer turns each column's heights into distances, and fixed sampling
    turns that fan into patches of the map; so perspective is all that has to be learned."""

    def __init__(self, encoder: str, width: int, cells: int, patch: int, half_width_slope: float) -> None:
        super().__init__()
        if encoder == "resnet18":  # later stages have too few columns left
            self.encoder: nn.Module = ResNet18(stages=2)
            column_features = 128 * IMAGE_SIZE // 8
        else:
            stem = nn.Conv2d(3, width, 4, 4), nn.ReLU(inplace=True)
            self.encoder = nn.Sequential(*stem, conv(width, width, stride=(2, 1)), conv(width, width))
            column_features = width * IMAGE_SIZE // 8
        self.fan = nn.Sequential(
            *(nn.Linear(column_features, 8 * width), nn.ReLU(), nn.Linear(8 * width, _RANGE_BINS * width))
        )
        centres = torch.from_numpy(ego_cell_centres(cells, 1 / cells).astype(np.float32))
        ahead, left = F.avg_pool2d(rearrange(centres, "y x xy -> xy y x"), patch, ceil_mode=True)
        self.places: Tensor
        self.mean: Tensor
        self.std: Tensor
        self.register_buffer("places", torch.stack([-left / ahead / half_width_slope, 2 * ahead - 1], -1), False)
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN)[:, None, None], False)
        self.register_buffer("std", torch.tensor(_IMAGENET_STD)[:, None, None], False)

    def forward(self, rgb: Tensor) -> Tensor:
        images = rearrange(rgb.contiguous().float(), "batch y x colour -> batch colour y x")
        if images.shape[2:] != (IMAGE_SIZE, IMAGE_SIZE):
            images = F.interpolate(images, (IMAGE_SIZE, IMAGE_SIZE), mode="area")
        columns = rearrange(self.encoder((images - self.mean) / self.std), "batch f y x -> batch x (y f)")
        fan = rearrange(self.fan(columns), "batch x (distance f) -> batch f distance x", distance=_RANGE_BINS)
        return F.grid_sample(fan, self.places.expand(len(fan), -1, -1, -1), align_corners=False)
