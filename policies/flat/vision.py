"""A flat policy's eyes: an encoder with its options, and the layer that makes an embedding of its features."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from mapper.errors import InputError
from policies.flat.settings import FlatSettings
from policies.networks.encoders import ENCODERS, TIMM, feature_count, timm_encoder

_CPU_CHUNK_PIXELS, _LEAST_CHUNK = 2**19, 8  # whose activations stay in the cache from layer to layer


class Coordinates(nn.Module):
    """Adds two channels, which run from -1 to 1 down and across the image."""

    def forward(self, images: Tensor) -> Tensor:
        y, x = (torch.linspace(-1, 1, side, device=images.device) for side in images.shape[2:])
        places = torch.stack(torch.meshgrid(y, x, indexing="ij")).to(images.dtype)
        return torch.cat([images, places.expand(len(images), -1, -1, -1)], dim=1)


def build_vision(channels: int, image: tuple[int, int], settings: FlatSettings) -> tuple[nn.Module, nn.Sequential]:
    """From images [batch, channel, y, x] to features, and from those to the embedding."""
    name, planes = settings.encoder, channels + 2 * settings.coordinates
    try:
        from_timm = name.startswith(TIMM)
        encoder = (
            timm_encoder(name.removeprefix(TIMM), planes, image) if from_timm else ENCODERS[name](planes, min(image))
        )
        features = feature_count(encoder, planes, *image)
    except (RuntimeError, ZeroDivisionError, AssertionError):
        raise InputError(
            f"Images of {image} pixels are too small for {name}. Raise FLAT.IMAGE_SIZE, or choose another FLAT.ENCODER."
        ) from None
    norm = [nn.LayerNorm(settings.hidden)] if settings.layer_norm else []
    embedding = nn.Sequential(nn.Linear(features, settings.hidden), *norm, nn.ReLU())
    for module in (*(() if from_timm else encoder.modules()), embedding[0]):
        if isinstance(module, (nn.Conv2d, nn.Linear)):
            nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
    if settings.layer_norm and isinstance(encoder, nn.Sequential):
        for index in reversed(range(len(encoder))):
            if isinstance(layer := encoder[index], nn.Conv2d):
                encoder.insert(index + 1, nn.GroupNorm(1, layer.out_channels))
    encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return nn.Sequential(Coordinates(), encoder) if settings.coordinates else encoder, embedding


def chunk_size(images: Tensor, pixels: int) -> int:
    """How many of these images to encode at a time."""
    return max(_CPU_CHUNK_PIXELS // pixels, _LEAST_CHUNK) if images.device.type == "cpu" else len(images)
