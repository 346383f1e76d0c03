"""The flat policy that reads any named arrays, such as the observations of a Gymnasium environment."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.errors import InputError
from policies.flat.moments import RunningMeanStd
from policies.flat.settings import FlatSettings
from policies.flat.trunk import Trunk, build_mlp, concatenate
from policies.flat.vision import build_vision, chunk_size
from policies.networks.actor_critic import Prediction
from policies.networks.distributions import ArraySpec, Distribution
from policies.networks.thumbnails import sample_pixels

_MIN_GREY_IMAGE_SIDE = 16  # a smaller array of two dimensions is taken for a table
_MAX_BYTE = 255


class ObservationSpec(NamedTuple):
    """The form of one array of an observation.

    Attributes:
        shape: The array's shape, for one environment.
        dtype: Its NumPy type.
        choices: If above 0, the array is a single category, numbered from 0 to below this.
    """

    shape: tuple[int, ...]
    dtype: type
    choices: int = 0

    @property
    def is_image(self) -> bool:
        """Whether the array is read by an image encoder: it has three dimensions, or two large ones."""
        return len(self.shape) == 3 or (len(self.shape) == 2 and min(self.shape) >= _MIN_GREY_IMAGE_SIDE)

    @property
    def channels_first(self) -> bool:
        """Whether an image's first axis holds its channels.

        Two equal neighbouring sides are taken for the height and the width. Failing that, the shorter of the first and
        the last axis holds the channels.
        """
        if len(self.shape) == 2:
            return False
        first, middle, last = self.shape
        return first != middle and (middle == last or first < last)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """An image's (height, width, channels)."""
        if len(self.shape) == 2:
            height, width = self.shape
            channels = 1
        elif self.channels_first:
            channels, height, width = self.shape
        else:
            height, width, channels = self.shape
        return height, width, channels


class _InputReader(nn.Module):
    """Converts one array of the observation for storage, and turns what was stored into a flat vector.

    An image is embedded by an encoder, a category becomes a one-hot vector, and anything else is flattened.

    Attributes:
        frame_spec: The stored form of one frame. Images have their channels last.
        width: The length of the flat vector.
        moments: The running statistics of a float input that is normalised; an image has them for each channel.
    """

    def __init__(self, spec: ObservationSpec, settings: FlatSettings) -> None:
        super().__init__()
        self._spec = spec
        self._normalised_limit = settings.normalised_limit
        self._sampled_pixels: list[np.ndarray] | None = None
        if spec.is_image:
            stored_shape = self._add_vision(settings)
            moments_shape = stored_shape[-1:]
            self.width = settings.hidden
        else:
            stored_shape = spec.shape
            moments_shape = spec.shape
            self.width = settings.stacked_frames * (spec.choices or math.prod(spec.shape))
        self.frame_spec = ArraySpec(stored_shape, _stored_dtype(spec))
        is_normalised = settings.normalised_limit and self.frame_spec.dtype == np.float32
        self.moments = RunningMeanStd(moments_shape) if is_normalised else None

    def _add_vision(self, settings: FlatSettings) -> tuple[int, ...]:
        """Create the image encoder, and return the (height, width, channels) in which images are stored."""
        full_height, full_width, channels = self._spec.image_shape
        scale = min((settings.max_image_side or math.inf) / max(full_height, full_width), 1)
        height = max(round(full_height * scale), 1)
        width = max(round(full_width * scale), 1)
        if scale < 1:
            self._sampled_pixels = sample_pixels((full_height, full_width), (height, width))
        self.encoder, self.vision = build_vision(settings.stacked_frames * channels, (height, width), settings)
        return height, width, channels

    def to_stored(self, arrays: np.ndarray) -> np.ndarray:
        """Return a batch of observed arrays in the form of `frame_spec`."""
        if self._spec.is_image and self._spec.channels_first:
            arrays = np.moveaxis(arrays, 1, -1)
        elif self._spec.is_image:
            arrays = arrays.reshape(*arrays.shape[:3], -1)  # gives a grey image its channel axis
        if self._sampled_pixels:
            y, x = self._sampled_pixels
            arrays = arrays[:, y[:, None], x]
        return np.ascontiguousarray(arrays, self.frame_spec.dtype)

    def forward(self, values: Tensor) -> Tensor:
        """Return the vectors [sample, width] of stored values [sample, ...]."""
        if self._spec.choices:
            return F.one_hot(values, self._spec.choices).reshape(len(values), -1).float()
        if not self._spec.is_image:
            return self._normalise(values).reshape(len(values), -1)
        height, width, channels = self.frame_spec.shape
        frames = values.reshape(len(values), -1, height, width, channels)
        features = [
            self.encoder(rearrange(self._normalise(chunk), "batch frame y x c -> batch (frame c) y x"))
            for chunk in frames.split(chunk_size(frames, height * width))
        ]
        return self.vision(torch.cat(features))

    def _normalise(self, values: Tensor) -> Tensor:
        if values.dtype == torch.uint8:
            return values / _MAX_BYTE
        if self.moments is None:
            return values
        return self.moments(values, self._normalised_limit)


def _stored_dtype(spec: ObservationSpec) -> type:
    """Return int64 for a category, uint8 for bytes, and float32 for everything else."""
    if spec.choices:
        return np.int64
    return np.uint8 if spec.dtype == np.uint8 else np.float32


class _InputGroup(NamedTuple):
    """Inputs that go to the same part of the network.

    Attributes:
        images: The names of the images.
        vectors: The names of all other inputs.
        mlp: Reads the concatenated vectors.
        images_width: The total size of the images' embeddings.
        mlp_width: The size of the MLP's output, or 0 if there are no vectors.
    """

    images: list[str]
    vectors: list[str]
    mlp: nn.Sequential
    images_width: int
    mlp_width: int

    def embed(self, flat_inputs: Mapping[str, Tensor]) -> list[Tensor]:
        """Return the embedding of each image, followed by one for all vectors, from the readers' outputs."""
        embeddings = [flat_inputs[name] for name in self.images]
        if self.vectors:
            embeddings.append(self.mlp(concatenate([flat_inputs[name] for name in self.vectors])))
        return embeddings


class ArrayNetwork(Trunk):
    """An actor-critic network for observations that consist of named arrays.

    Each image has an encoder of its own. All other arrays are concatenated and go through one MLP, or through a second
    one if only the critic may read them.

    Args:
        specs: The form of each array of an observation.
        settings: The architecture.
        distribution: Turns the actor's outputs into actions.
    """

    def __init__(
        self, specs: Mapping[str, ObservationSpec], settings: FlatSettings, distribution: Distribution
    ) -> None:
        super().__init__(settings, distribution)
        if not set(settings.critic_only) < specs.keys():
            raise InputError(
                f"FLAT.CRITIC_ONLY is {list(settings.critic_only)}, but must be some and not all of {list(specs)}."
            )
        self._readers = {name: _InputReader(spec, settings) for name, spec in specs.items()}
        # A list registers the weights, since a ModuleDict would refuse the dots in a nested observation's names.
        self.readers = nn.ModuleList(self._readers.values())
        for name, reader in self._readers.items():
            self._add_frame_input(name, reader.frame_spec)
            if reader.moments is not None:
                self.input_moments[name] = reader.moments

        critic_only = settings.critic_only
        self._shared = self._build_group({name: spec for name, spec in specs.items() if name not in critic_only})
        self._critic_only = self._build_group({name: spec for name, spec in specs.items() if name in critic_only})
        self.mlps = nn.ModuleList([self._shared.mlp, self._critic_only.mlp])
        self._add_trunk(
            input_width=self._shared.images_width + self._shared.mlp_width,
            observation_width=self._shared.images_width or self._shared.mlp_width,
            critic_only_width=self._critic_only.images_width + self._critic_only.mlp_width,
        )

    def _build_group(self, specs: Mapping[str, ObservationSpec]) -> _InputGroup:
        images = [name for name, spec in specs.items() if spec.is_image]
        vectors = [name for name, spec in specs.items() if not spec.is_image]
        images_width = sum(self._readers[name].width for name in images)
        vectors_width = sum(self._readers[name].width for name in vectors)
        mlp, mlp_width = build_mlp(vectors_width, self.settings.mlp if vectors else (), self.settings)
        return _InputGroup(images=images, vectors=vectors, mlp=mlp, images_width=images_width, mlp_width=mlp_width)

    def inputs(self, observation: Mapping[str, np.ndarray], rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the inputs [len(rows), ...] for some rows of a batch's observation, before frames are stacked."""
        return {name: reader.to_stored(observation[name][rows]) for name, reader in self._readers.items()}

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        """Embed each input and run the trunk. `ActorCritic.forward` describes the arguments."""
        flat_inputs = {
            name: reader(inputs[name].flatten(0, 1)).view(*starts.shape, -1) for name, reader in self._readers.items()
        }
        embeddings = self._shared.embed(flat_inputs)
        critic_only_embeddings = self._critic_only.embed(flat_inputs)
        num_images = len(self._shared.images)
        observation_embedding = concatenate(embeddings[:num_images]) if num_images else embeddings[0]
        return self._predict(inputs, embeddings, observation_embedding, memory, starts, critic_only_embeddings)
