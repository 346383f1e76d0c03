"""A flat policy's image encoder, and the layer that turns its features into an embedding."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from mapper.errors import InputError
from policies.flat.settings import FlatSettings
from policies.networks.encoders import ENCODERS, TIMM_PREFIX, feature_count, timm_encoder
from policies.networks.small_batches import SmallBatchLinear

_CPU_CHUNK_PIXELS = 2**20  # the activations of this many pixels stay in the cache from one layer to the next
_MIN_CHUNK_IMAGES = 8


class Coordinates(nn.Module):
    """Adds two channels that hold each pixel's position, from -1 to 1 down and across the image (CoordConv)."""

    added_channels = 2

    def forward(self, images: Tensor) -> Tensor:
        """Return `images` [batch, channel, y, x] with the two channels appended."""
        height, width = images.shape[2:]
        y = torch.linspace(-1, 1, height, device=images.device)
        x = torch.linspace(-1, 1, width, device=images.device)
        positions = torch.stack(torch.meshgrid(y, x, indexing="ij")).to(images.dtype)
        return torch.cat([images, positions.expand(len(images), -1, -1, -1)], dim=1)


def build_vision(
    channels: int, image_shape: tuple[int, int], settings: FlatSettings
) -> tuple[nn.Module, nn.Sequential]:
    """Build the two stages that embed an image. They are kept apart so that the first can be frozen.

    Args:
        channels: The number of the image's channels, counting those of all stacked frames.
        image_shape: The image's (height, width).
        settings: The architecture.

    Returns:
        The encoder, from images [batch, channel, y, x] to features, and the projection from those to an embedding
        [batch, settings.hidden].

    Raises:
        InputError: If the image is too small for the encoder.
    """
    if settings.coordinates:
        channels += Coordinates.added_channels
    encoder, num_features = _build_encoder(settings.encoder, channels, image_shape)
    linear = SmallBatchLinear(num_features, settings.hidden)
    projection = nn.Sequential(linear)
    if settings.layer_norm:
        projection.append(nn.LayerNorm(settings.hidden))
    projection.append(nn.ReLU())

    if not settings.encoder.startswith(TIMM_PREFIX):  # timm's models initialise themselves
        _initialise_for_relu(encoder)
    _initialise_for_relu(linear)
    if settings.layer_norm and isinstance(encoder, nn.Sequential):
        _insert_layer_norms(encoder)
    encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    if settings.coordinates:
        encoder = nn.Sequential(Coordinates(), encoder)
    return encoder, projection


def chunk_size(images: Tensor, pixels_per_image: int) -> int:
    """Return how many of these images to encode at a time: on the CPU as many as fit the cache, and elsewhere all."""
    if images.device.type != "cpu":
        return len(images)
    return max(_CPU_CHUNK_PIXELS // pixels_per_image, _MIN_CHUNK_IMAGES)


def _build_encoder(name: str, channels: int, image_shape: tuple[int, int]) -> tuple[nn.Module, int]:
    """Return the named encoder, and the number of its features."""
    height, width = image_shape
    try:
        if name.startswith(TIMM_PREFIX):
            encoder = timm_encoder(name.removeprefix(TIMM_PREFIX), channels, image_shape)
        else:
            encoder = ENCODERS[name](channels, min(height, width))
        return encoder, feature_count(encoder, channels, height, width)
    except (RuntimeError, ZeroDivisionError, AssertionError):
        raise InputError(
            f"Images of {image_shape} pixels are too small for {name}. "
            "Raise FLAT.IMAGE_SIZE, or choose another FLAT.ENCODER."
        ) from None


def _initialise_for_relu(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, (nn.Conv2d, nn.Linear)):
            nn.init.kaiming_normal_(module.weight, nonlinearity="relu")


def _insert_layer_norms(encoder: nn.Sequential) -> None:
    """Follow each convolution at the top level by layer normalisation, which is group normalisation with one group."""
    for index in reversed(range(len(encoder))):
        layer = encoder[index]
        if isinstance(layer, nn.Conv2d):
            encoder.insert(index + 1, nn.GroupNorm(1, layer.out_channels))
