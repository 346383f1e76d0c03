"""A robot's flat policy: images, the goal and the last action in, an action out."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn

from mapper.devices import to_device
from mapper.robot import STOP
from policies.flat.settings import FlatSettings
from policies.flat.trunk import Trunk, joined
from policies.flat.vision import build_vision, chunk_size
from policies.networks.actor_critic import Prediction
from policies.networks.distributions import ArraySpec, Categorical
from policies.networks.teammates import POSE_FEATURES, TeammateEncoder
from policies.networks.thumbnails import FINE_LEVELS, inverse_depth, sample_pixels

_EMBEDDING = 32
_FIRST_STOP_LOGIT = -3.0  # an untrained policy that stopped at every fourth step would see nothing but starts


class FlatNetwork(Trunk):
    """With a frozen encoder, its input is that encoder's features, and not the images."""

    def __init__(self, settings: FlatSettings, tempered: bool = False) -> None:
        super().__init__(settings, Categorical(len(settings.actions), tempered))
        self.input_spec["last_action"] = ArraySpec((), np.int64)
        self.encoder: nn.Module | None = None
        if settings.sensors:
            self._add_vision()
        if settings.has_goal or settings.classes:
            self.input_spec["goal"] = ArraySpec((2,), np.float32)  # range in metres, bearing
            self.goal = nn.Sequential(nn.Linear(8, _EMBEDDING), nn.ReLU())
        self.last_action = nn.Embedding(4, _EMBEDDING)
        nn.init.normal_(self.last_action.weight, std=0.3)
        if settings.classes:
            self.input_spec["target"], self.target = (
                ArraySpec((), np.int64),
                nn.Embedding(settings.classes + 1, _EMBEDDING),
            )
        if settings.teammates is not None:
            self.input_spec["teammates"] = ArraySpec((settings.teammates, POSE_FEATURES), np.float32)
            self.teammates = TeammateEncoder(POSE_FEATURES, _EMBEDDING)
        embeddings = len(self.input_spec.keys() & {"last_action", "goal", "target", "teammates"})
        seen_width = settings.hidden * bool(settings.sensors)
        self._add_trunk(seen_width + _EMBEDDING * embeddings, seen_width or _EMBEDDING)
        if STOP in settings.actions:
            self.actor.bias.data[settings.actions.index(STOP)] = _FIRST_STOP_LOGIT

    def _add_vision(self) -> None:
        settings = self.settings
        channels = settings.stacked_frames * (("depth" in settings.sensors) + 3 * ("rgb" in settings.sensors))
        self.encoder, self.vision = build_vision(channels, settings.image, settings)
        images = {"depth": ArraySpec(settings.image, np.int16), "rgb": ArraySpec((*settings.image, 3), np.uint8)}
        if settings.frozen_encoder:
            self.encoder.requires_grad_(False)
            self.input_spec["features"] = ArraySpec((self.vision.get_parameter("0.weight").shape[1],), np.float16)
        else:
            self.input_spec.update({name: self._add_stacked(name, images[name]) for name in settings.sensors})

    def inputs(
        self, observation: Mapping[str, np.ndarray], rows: np.ndarray, **known: np.ndarray
    ) -> dict[str, np.ndarray]:
        """What `rows` are shown, and what a store keeps. `known` has the rest of `input_spec`, for the whole batch.

        A goal is (range, bearing). As the last action, STOP is "none yet".
        """
        images = {name: reduced(observation[name], self.settings.image, rows) for name in self.settings.sensors}
        if "features" in self.input_spec:
            with torch.inference_mode():
                tensors = {name: to_device(image, self.device) for name, image in images.items()}
                images = {"features": self._encode(tensors).half().cpu().numpy()}
        wanted = {name: spec.dtype for name, spec in self.input_spec.items() if name in known}
        return {**images, **{name: known[name][rows].astype(dtype, copy=False) for name, dtype in wanted.items()}}

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        parts = [self.last_action(inputs["last_action"])]
        if "target" in inputs:
            parts.append(self.target(inputs["target"]))
        if "teammates" in inputs:
            parts.append(self.teammates(inputs["teammates"]))
        if "goal" in inputs:
            range_m, bearing = inputs["goal"].unbind(-1)
            # Each comes at several scales, since centimetres decide a stop and a few degrees a turn.
            ranges = [range_m.log1p(), (-range_m).exp(), (10 * (0.2 - range_m)).tanh()]
            angles = [bearing.sin(), bearing.cos(), (2 * bearing).tanh(), (6 * bearing).tanh(), bearing.abs() - 1]
            parts.append(self.goal(torch.stack([*ranges, *angles], dim=-1)))
        if "features" in inputs:
            parts.append(self.vision(inputs["features"].float()))
        elif self.settings.sensors:
            features = self._encode({name: inputs[name].flatten(0, 1) for name in self.settings.sensors})
            parts.append(self.vision(features).unflatten(0, starts.shape))
        return self._predict(inputs, parts, parts[-1], memory, starts)

    def _encode(self, images: Mapping[str, Tensor]) -> Tensor:
        first = next(iter(images.values()))
        size = chunk_size(first, math.prod(self.settings.image))
        if len(first) > size:
            chunks = zip(*(image.split(size) for image in images.values()))
            return torch.cat([self._encode(dict(zip(images, chunk))) for chunk in chunks])
        assert self.encoder is not None
        planes = [
            images[name][..., None] * (4 / FINE_LEVELS) if name == "depth" else images[name] / 128
            for name in sorted(images)
        ]
        frames = "frame" * (self.settings.stacked_frames > 1)
        return self.encoder(rearrange(joined(planes).sub_(1), f"batch {frames} y x c -> batch ({frames} c) y x"))


def reduced(images: np.ndarray, shape: tuple[int, int], rows: np.ndarray) -> np.ndarray:
    """RGB as it is, and depth as int16 nearness."""
    y, x = sample_pixels(images.shape[1:3], shape)
    return (
        images[rows[:, None, None], y[:, None], x] if images.ndim == 4 else inverse_depth(images, rows, y, x, fine=True)
    )
