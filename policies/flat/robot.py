"""A robot's flat policy: a network from images, the goal and the last action to the next action."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn

from mapper.devices import to_device
from mapper.robot import FORWARD, LEFT, RIGHT, STOP
from policies.flat.settings import FlatSettings
from policies.flat.trunk import Trunk, concatenate
from policies.flat.vision import build_vision, chunk_size
from policies.networks.actor_critic import Prediction
from policies.networks.distributions import ArraySpec, Categorical
from policies.networks.teammates import POSE_FEATURES, TeammateEncoder
from policies.networks.thumbnails import FINE_LEVELS, inverse_depth, sample_pixels

#: How many values the last action can have.
NUM_ACTIONS = len((STOP, FORWARD, LEFT, RIGHT))
#: The number of channels in each sensor's image.
IMAGE_CHANNELS = {"depth": 1, "rgb": 3}

_EMBEDDING_WIDTH = 32  # of each input that is not an image
_LAST_ACTION_STD = 0.3  # of that embedding's initial weights
_INITIAL_STOP_LOGIT = -3.0  # an untrained policy that stopped at every fourth step would see nothing but starts
_GOAL_FEATURES = 8
_USUAL_SUCCESS_M = 0.2  # PointNav's
# After these factors, 1 is subtracted. Inverse depth then runs from -1 to 3, and is 0 at 3 m; RGB runs from -1 to 1.
_INVERSE_DEPTH_SCALE = 4 / FINE_LEVELS
_RGB_HALF_RANGE = 128


class FlatNetwork(Trunk):
    """The actor-critic network of DD-PPO, for one robot.

    Its inputs are "last_action" and, depending on the settings, "depth", "rgb", "goal", "target" and "teammates". With
    a frozen encoder, "features" replaces the images, so that each frame is encoded once and not in every update.

    Args:
        settings: The architecture.
        tempered: Whether the network also predicts the temperature of its action distribution.
    """

    def __init__(self, settings: FlatSettings, tempered: bool = False) -> None:
        super().__init__(settings, Categorical(len(settings.actions), tempered))
        self.input_spec["last_action"] = ArraySpec((), np.int64)
        self.encoder: nn.Module | None = None
        if settings.sensors:
            self._add_vision()
        if settings.has_goal or settings.num_classes:
            self.input_spec["goal"] = ArraySpec((2,), np.float32)
            self.goal = nn.Sequential(nn.Linear(_GOAL_FEATURES, _EMBEDDING_WIDTH), nn.ReLU())
        self.last_action = nn.Embedding(NUM_ACTIONS, _EMBEDDING_WIDTH)
        nn.init.normal_(self.last_action.weight, std=_LAST_ACTION_STD)
        if settings.num_classes:
            self.input_spec["target"] = ArraySpec((), np.int64)
            self.target = nn.Embedding(settings.num_classes + 1, _EMBEDDING_WIDTH)  # labels count from 1
        if settings.num_teammates is not None:
            self.input_spec["teammates"] = ArraySpec((settings.num_teammates, POSE_FEATURES), np.float32)
            self.teammates = TeammateEncoder(POSE_FEATURES, _EMBEDDING_WIDTH)

        num_small_embeddings = len(self.input_spec.keys() & {"last_action", "goal", "target", "teammates"})
        image_embedding_width = settings.hidden if settings.sensors else 0
        self._add_trunk(
            input_width=image_embedding_width + _EMBEDDING_WIDTH * num_small_embeddings,
            observation_width=image_embedding_width or _EMBEDDING_WIDTH,
        )
        if STOP in settings.actions:
            self.actor.bias.data[settings.actions.index(STOP)] = _INITIAL_STOP_LOGIT

    def _add_vision(self) -> None:
        settings = self.settings
        channels = settings.stacked_frames * sum(IMAGE_CHANNELS[name] for name in settings.sensors)
        self.encoder, self.vision = build_vision(channels, settings.image_shape, settings)
        if settings.frozen_encoder:
            self.encoder.requires_grad_(False)
            num_features = self.vision.get_parameter("0.weight").shape[1]
            self.input_spec["features"] = ArraySpec((num_features,), np.float16)
            return
        frame_specs = {
            "depth": ArraySpec(settings.image_shape, np.int16),
            "rgb": ArraySpec((*settings.image_shape, IMAGE_CHANNELS["rgb"]), np.uint8),
        }
        for name in settings.sensors:
            self._add_frame_input(name, frame_specs[name])

    def inputs(
        self, observation: Mapping[str, np.ndarray], rows: np.ndarray, **other_inputs: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Convert the current observation to the network's inputs.

        Args:
            observation: The images of the whole batch.
            rows: The robots whose inputs are wanted.
            **other_inputs: The inputs that are not images, for the whole batch. "goal" is (range in metres, bearing in
                radians). "last_action" is STOP before the first step. Any that the network lacks are ignored.

        Returns:
            Arrays [len(rows), ...] in the types of `input_spec`, before frames are stacked.
        """
        settings = self.settings
        inputs = {name: shrink_images(observation[name], settings.image_shape, rows) for name in settings.sensors}
        if "features" in self.input_spec:
            with torch.inference_mode():
                images = {name: to_device(array, self.device) for name, array in inputs.items()}
                inputs = {"features": self.encode(images).half().cpu().numpy()}
        for name, spec in self.input_spec.items():
            if name in other_inputs:
                inputs[name] = other_inputs[name][rows].astype(spec.dtype, copy=False)
        return inputs

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        """Embed each input and run the trunk. `ActorCritic.forward` describes the arguments."""
        embeddings = [self.last_action(inputs["last_action"])]
        if "target" in inputs:
            embeddings.append(self.target(inputs["target"]))
        if "teammates" in inputs:
            embeddings.append(self.teammates(inputs["teammates"]))
        if "goal" in inputs:
            embeddings.append(self.goal(_goal_features(inputs["goal"])))
        if "features" in inputs:
            embeddings.append(self.vision(inputs["features"].float()))
        elif self.settings.sensors:
            features = self.encode({name: inputs[name].flatten(0, 1) for name in self.settings.sensors})
            embeddings.append(self.vision(features).unflatten(0, starts.shape))
        # The last embedding is that of the images or, for a blind robot, of the goal.
        return self._predict(inputs, embeddings, observation_embedding=embeddings[-1], memory=memory, starts=starts)

    def encode(self, images: Mapping[str, Tensor]) -> Tensor:
        """Return the encoder's features [sample, feature] of each sensor's images [sample, ...], chunk by chunk."""
        any_images = next(iter(images.values()))
        size = chunk_size(any_images, math.prod(self.settings.image_shape))
        if len(any_images) <= size:
            return self._encode_chunk(images)
        chunks = [
            {name: tensor[first : first + size] for name, tensor in images.items()}
            for first in range(0, len(any_images), size)
        ]
        return torch.cat([self._encode_chunk(chunk) for chunk in chunks])

    def _encode_chunk(self, images: Mapping[str, Tensor]) -> Tensor:
        assert self.encoder is not None
        channels = []
        if "depth" in images:
            channels.append(images["depth"][..., None].to(torch.float32, copy=True).mul_(_INVERSE_DEPTH_SCALE))
        if "rgb" in images:
            channels.append(images["rgb"] / _RGB_HALF_RANGE)
        centred = concatenate(channels).sub_(1)
        if self.settings.stacked_frames > 1:
            return self.encoder(rearrange(centred, "batch frame y x c -> batch (frame c) y x"))
        return self.encoder(rearrange(centred, "batch y x c -> batch c y x"))


def _goal_features(goals: Tensor) -> Tensor:
    """Return the features [..., _GOAL_FEATURES] of goals [..., (range_m, bearing)].

    Range and bearing each come at several scales, since centimetres decide a stop and a few degrees decide a turn.
    """
    range_m, bearing = goals.unbind(-1)
    features = [
        range_m.log1p(),
        (-range_m).exp(),
        (10 * (_USUAL_SUCCESS_M - range_m)).tanh(),  # changes sign where a stop would succeed
        bearing.sin(),
        bearing.cos(),
        (2 * bearing).tanh(),  # resolves about 30° to each side
        (6 * bearing).tanh(),  # resolves about 10°, which is one turn
        bearing.abs() - 1,
    ]
    return torch.stack(features, dim=-1)


def shrink_images(images: np.ndarray, shape: tuple[int, int], rows: np.ndarray) -> np.ndarray:
    """Return the images of `rows`, sampled down to `shape` (height, width).

    RGB [batch, y, x, 3] keeps its type. Depth [batch, y, x] in metres becomes inverse depth in int16.
    """
    y, x = sample_pixels(images.shape[1:3], shape)
    is_rgb = images.ndim == 4
    if is_rgb:
        return images[rows[:, None, None], y[:, None], x]
    return inverse_depth(images, rows, y, x, fine=True)
