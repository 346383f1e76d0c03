"""The flat policy that reads any named arrays."""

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
from policies.flat.trunk import Trunk, joined, layers
from policies.flat.vision import build_vision, chunk_size
from policies.networks.actor_critic import Prediction
from policies.networks.distributions import ArraySpec, Distribution
from policies.networks.thumbnails import sample_pixels

_LEAST_PLAIN_IMAGE = 16  # a smaller array of two dimensions is a table


class ObservationSpec(NamedTuple):
    """One array of an observation, or, if it has `choices`, a number below that."""

    shape: tuple[int, ...]
    dtype: type
    choices: int = 0

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3 or (len(self.shape) == 2 and min(self.shape) >= _LEAST_PLAIN_IMAGE)

    @property
    def channels_first(self) -> bool:
        """Of an image. Two equal sides are its height and width; failing that, the shorter end holds the channels."""
        if len(self.shape) == 2:
            return False
        first, middle, last = self.shape
        return first != middle and (middle == last or first < last)


class _Reader(nn.Module):
    """One input [sample, ...] to an embedding [sample, width]. Bytes are stored as they are, all else as float32."""

    def __init__(self, observed: ObservationSpec, settings: FlatSettings) -> None:
        super().__init__()
        self.observed, self._limit, shape = observed, settings.normalised_limit, observed.shape
        dtype = np.int64 if observed.choices else np.uint8 if observed.dtype == np.uint8 else np.float32
        self.width = settings.stacked_frames * (observed.choices or math.prod(shape))
        if observed.is_image:
            *sides, channels = (*shape[1:], shape[0]) if observed.channels_first else (*shape, 1)[:3]
            scale = min((settings.most_image_side or math.inf) / max(sides), 1)
            height, width = (max(round(side * scale), 1) for side in sides)
            self._places = sample_pixels(sides, (height, width)) if scale < 1 else None
            self.encoder, self.vision = build_vision(settings.stacked_frames * channels, (height, width), settings)
            shape, self.width = (height, width, channels), settings.hidden
        self.frame = ArraySpec(shape, dtype)
        per_number = shape[-1:] if observed.is_image else shape
        self.moments = RunningMeanStd(per_number) if self._limit and dtype == np.float32 else None

    def stored(self, arrays: np.ndarray) -> np.ndarray:
        if self.observed.is_image:
            arrays = (
                np.moveaxis(arrays, 1, -1) if self.observed.channels_first else arrays.reshape(*arrays.shape[:3], -1)
            )
            arrays = arrays[:, self._places[0][:, None], self._places[1]] if self._places else arrays
        return np.ascontiguousarray(arrays, self.frame.dtype)

    def forward(self, values: Tensor) -> Tensor:
        if self.observed.choices:
            return F.one_hot(values, self.observed.choices).reshape(len(values), -1).float()
        if not self.observed.is_image:
            return self._scaled(values).reshape(len(values), -1)
        frames = values.reshape(len(values), -1, *self.frame.shape)
        chunks = frames.split(chunk_size(frames, math.prod(self.frame.shape[:2])))
        images = (rearrange(self._scaled(chunk), "batch frame y x c -> batch (frame c) y x") for chunk in chunks)
        return self.vision(torch.cat([self.encoder(one) for one in images]))

    def _scaled(self, values: Tensor) -> Tensor:
        if values.dtype == torch.uint8:
            return values / 255
        return values if self.moments is None else self.moments(values, self._limit)


class ArrayNetwork(Trunk):
    """Each image has an encoder. All else is joined, and goes through one MLP, or another if it is the critic's."""

    def __init__(
        self, observed: Mapping[str, ObservationSpec], settings: FlatSettings, distribution: Distribution
    ) -> None:
        super().__init__(settings, distribution)
        if not set(settings.critic_only) < observed.keys():
            raise InputError(
                f"FLAT.CRITIC_ONLY is {list(settings.critic_only)}, but must be some and not all of {list(observed)}."
            )
        self._readers = {name: _Reader(one, settings) for name, one in observed.items()}
        self.readers = nn.ModuleList(self._readers.values())
        for name, reader in self._readers.items():
            self.input_spec[name] = self._add_stacked(name, reader.frame)
            self.input_moments.update({name: reader.moments} if reader.moments else {})
        self._images, self._vectors = (
            [
                [
                    name
                    for name, one in observed.items()
                    if (one.is_image, name in settings.critic_only) == (image, hidden)
                ]
                for hidden in (False, True)
            ]
            for image in (True, False)
        )
        mlps, widths = zip(
            *(layers(self._width(names), settings.mlp * bool(names), settings) for names in self._vectors)
        )
        self.mlps, (seen, seen_by_critic) = nn.ModuleList(mlps), map(self._width, self._images)
        self._add_trunk(seen + widths[0], seen or widths[0], seen_by_critic + widths[1])

    def inputs(self, observation: Mapping[str, np.ndarray], rows: np.ndarray) -> dict[str, np.ndarray]:
        return {name: reader.stored(observation[name][rows]) for name, reader in self._readers.items()}

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        read = {
            name: reader(inputs[name].flatten(0, 1)).view(*starts.shape, -1) for name, reader in self._readers.items()
        }
        shared, for_critic = (
            [*(read[name] for name in images), *([mlp(joined([read[name] for name in vectors]))] if vectors else [])]
            for images, vectors, mlp in zip(self._images, self._vectors, self.mlps)
        )
        return self._predict(inputs, shared, joined(shared[: len(self._images[0]) or 1]), memory, starts, for_critic)

    def _width(self, names: list[str]) -> int:
        return sum(self._readers[name].width for name in names)
