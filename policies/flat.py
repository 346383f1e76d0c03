"""The flat policy: images, the goal and the last action in, an action out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn

from mapper.errors import InputError
from mapper.kernels import kernel
from policies.actor_critic import ActorCritic, ArraySpec, Prediction
from policies.encoders import ENCODERS, feature_count, sample_places
from policies.recurrent import Recurrent
from policies.robot import STOP

_NEARNESS_LEVELS = 2**15 - 1
_EMBEDDING = 32
_CPU_CHUNK_PIXELS, _LEAST_CHUNK = 2**19, 8  # whose activations stay in the cache from layer to layer
_FIRST_STOP_LOGIT = -3.0  # an untrained policy that stopped at every fourth step would see nothing but starts


@dataclass(frozen=True)
class FlatSettings:
    """`image` is the (height, width) that camera images are reduced to; `actions` are those it may take."""

    actions: tuple[int, ...]
    sensors: tuple[str, ...] = ("depth",)
    image: tuple[int, int] = (32, 32)
    encoder: str = "small"
    frozen_encoder: bool = False
    has_goal: bool = False
    hidden: int = 128
    recurrence: str = "gru"
    layers: int = 1


class FlatNetwork(ActorCritic):
    """With a frozen encoder, its input is that encoder's features, and not the images."""

    def __init__(self, settings: FlatSettings) -> None:
        super().__init__()
        self.settings, hidden = settings, settings.hidden
        self.input_spec = {"last_action": ArraySpec((), np.int64)}
        self.encoder: nn.Module | None = None
        if settings.sensors:
            self._add_vision()
        if settings.has_goal:
            self.input_spec["goal"] = ArraySpec((2,), np.float32)  # range in metres, bearing
            self.goal = nn.Sequential(nn.Linear(8, _EMBEDDING), nn.ReLU())
        self.last_action = nn.Embedding(4, _EMBEDDING)
        nn.init.normal_(self.last_action.weight, std=0.3)
        width = hidden * bool(settings.sensors) + _EMBEDDING * (1 + settings.has_goal)
        self.recurrent = Recurrent(width, hidden, settings.recurrence, settings.layers)
        self.memory_size = self.recurrent.memory_size
        self.actor, self.critic = nn.Linear(hidden, len(settings.actions)), nn.Linear(hidden, 1)
        self.actor.weight.data *= 0.01
        self.actor.bias.data = torch.tensor([_FIRST_STOP_LOGIT * (action == STOP) for action in settings.actions])

    def _add_vision(self) -> None:
        settings = self.settings
        channels = ("depth" in settings.sensors) + 3 * ("rgb" in settings.sensors)
        try:
            encoder = self.encoder = ENCODERS[settings.encoder](channels, min(settings.image))
            features = feature_count(encoder, channels, *settings.image)
        except (RuntimeError, ZeroDivisionError):
            raise InputError(
                f"Images of {settings.image} pixels are too small for {settings.encoder}. Raise FLAT.IMAGE_SIZE."
            ) from None
        self.vision = nn.Sequential(nn.Linear(features, settings.hidden), nn.ReLU())
        for module in (*encoder.modules(), self.vision[0]):
            if isinstance(module, (nn.Conv2d, nn.Linear)):
                nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
        encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        images = {"depth": ArraySpec(settings.image, np.int16), "rgb": ArraySpec((*settings.image, 3), np.uint8)}
        if settings.frozen_encoder:
            encoder.requires_grad_(False)
            self.input_spec["features"] = ArraySpec((features,), np.float16)
        else:
            self.input_spec.update({name: images[name] for name in settings.sensors})

    def inputs(
        self, observation: Mapping[str, np.ndarray], rows: np.ndarray, last_actions: np.ndarray, goals: np.ndarray
    ) -> dict[str, np.ndarray]:
        """What `rows` are shown, and what a store keeps. `goals` are (range, bearing); STOP is "no action yet"."""
        images = {name: self._reduced(observation[name], name, rows) for name in self.settings.sensors}
        if "features" in self.input_spec:
            with torch.inference_mode():
                tensors = {name: torch.from_numpy(image).to(self.device) for name, image in images.items()}
                images = {"features": self._encode(tensors).half().cpu().numpy()}
        goal = {"goal": goals[rows].astype(np.float32)} if self.settings.has_goal else {}
        return {**images, **goal, "last_action": last_actions[rows]}

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        parts = [self.last_action(inputs["last_action"])]
        if self.settings.has_goal:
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
        outputs, memory = self.recurrent(torch.cat(parts, dim=-1), memory, starts)
        return Prediction(self.actor(outputs), self.critic(outputs)[..., 0], memory)

    def _encode(self, images: Mapping[str, Tensor]) -> Tensor:
        first = next(iter(images.values()))
        size = max(_CPU_CHUNK_PIXELS // (first.shape[1] * first.shape[2]), _LEAST_CHUNK)
        if first.device.type == "cpu" and len(first) > size:
            chunks = zip(*(image.split(size) for image in images.values()))
            return torch.cat([self._encode(dict(zip(images, chunk))) for chunk in chunks])
        assert self.encoder is not None
        planes = [
            images[name][..., None] * (4 / _NEARNESS_LEVELS) if name == "depth" else images[name] / 128
            for name in sorted(images)
        ]
        pixels = (planes[0] if len(planes) == 1 else torch.cat(planes, dim=-1)).sub_(1)
        return self.encoder(rearrange(pixels, "batch y x channel -> batch channel y x"))

    def _reduced(self, images: np.ndarray, sensor: str, rows: np.ndarray) -> np.ndarray:
        y, x = sample_places(images.shape[1:3], self.settings.image)
        return images[rows[:, None, None], y[:, None], x] if sensor == "rgb" else _nearness(images, rows, y, x)


@kernel
def _nearness(depth_m: np.ndarray, rows: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """1 / (1 + depth), which spends its levels on what is near. No reading is 0, like the horizon."""
    levels = np.zeros((len(rows), len(y), len(x)), np.int16)
    for entry, row in enumerate(rows):
        for u in range(len(x)):
            for v in range(len(y)):
                depth = depth_m[row, y[v], x[u]]
                if depth > 0:
                    levels[entry, v, u] = _NEARNESS_LEVELS / (1 + depth)
    return levels
