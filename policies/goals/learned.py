"""The learned global policy that reads two views of the map, and picks a place in one of them.

Both views are centred on the robot and turned with it. One is a crop of fixed size, and the other shows the whole map.
An action is a block of 2×2 pixels in either view, numbered in the order [view, y, x].
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.frames import from_frame, into_frame
from policies.goals import GlobalSituation, Goals
from policies.goals.map_views import NUM_CHANNELS, draw_views
from policies.networks.actor_critic import ActorCritic, PolicyOutput, Prediction
from policies.networks.distributions import ArraySpec, Categorical
from policies.networks.teammates import POSE_FEATURES, TeammateEncoder, teammate_poses

_CROP_VIEW = 0
_WHOLE_VIEW = 1
_NUM_VIEWS = 2
_BLOCK_PIXELS = 2
_COORDINATE_CHANNELS = 3  # a pixel's distance ahead, to either side, and in all
_POOLED_SIZE = 3  # the side to which each view's features are pooled for the summary
_MIN_WHOLE_CROPS = 1.5  # the view of the whole map spans at least this many crops


class _Tower(nn.Module):
    """Turns one view into a logit for each block. It is convolutional, so what it learns in one place holds in all."""

    def __init__(self, cells: int, width: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            nn.Conv2d(NUM_CHANNELS + _COORDINATE_CHANNELS, width, kernel_size=4, stride=2, padding=1),
            nn.ReLU(),
        )
        self.coarse = nn.Sequential(
            nn.Conv2d(width, 2 * width, kernel_size=4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(2 * width, 2 * width, kernel_size=3, padding=1),
            nn.ReLU(),
        )
        self.up = nn.Sequential(
            nn.Conv2d(2 * width, width, kernel_size=3, padding=1),
            nn.ReLU(),
            nn.Upsample(scale_factor=2),
        )
        self.logits = nn.Sequential(
            nn.Conv2d(width, width, kernel_size=3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, 1, kernel_size=1),
            nn.Flatten(),
        )
        y, x = torch.meshgrid(torch.linspace(-1, 1, cells), torch.linspace(-1, 1, cells), indexing="ij")
        self.coordinates: Tensor
        self.register_buffer("coordinates", torch.stack([x, y.abs(), torch.hypot(x, y)]), persistent=False)

    def encode(self, view: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features of views [sample, channel, y, x], at a half and at a quarter of their resolution."""
        channels = torch.cat([view / 255, self.coordinates.expand(len(view), -1, -1, -1)], dim=1)
        fine = self.fine(channels.contiguous(memory_format=torch.channels_last))
        return fine, self.coarse(fine)

    def score(self, fine: Tensor, coarse: Tensor, context: Tensor) -> Tensor:
        """Return the logits [sample, block], from the results of `encode` and a `context` [sample, feature]."""
        return self.logits(fine + self.up(coarse + context[..., None, None]))


class GlobalNetwork(ActorCritic):
    """Has a convolutional tower for each view. The towers share a summary of both, from which the value also comes.

    Args:
        cells: The side of a view, in pixels.
        width: The number of channels in a tower's first layer.
        teammates: How many teammates' poses it reads, or None if it has no input for them.
    """

    def __init__(self, cells: int = 32, width: int = 16, teammates: int | None = None) -> None:
        super().__init__(Categorical(_NUM_VIEWS * (cells // _BLOCK_PIXELS) ** 2))
        self.cells = cells
        self.input_spec = {
            "views": ArraySpec((_NUM_VIEWS, NUM_CHANNELS, cells, cells), np.uint8),
            "spans_m": ArraySpec((_NUM_VIEWS,), np.float32),
        }
        coarse_width = 2 * width
        summary_width = 4 * width
        pooled_features = _NUM_VIEWS * coarse_width * _POOLED_SIZE**2
        self.crop = _Tower(cells, width)
        self.whole = _Tower(cells, width)
        self.summary = nn.Sequential(nn.Linear(pooled_features + _NUM_VIEWS, summary_width), nn.ReLU())
        self.contexts = nn.Linear(summary_width, _NUM_VIEWS * coarse_width)
        self.critic = nn.Linear(summary_width, 1)
        self.teammates: TeammateEncoder | None = None
        if teammates is not None:
            self.teammates = TeammateEncoder(POSE_FEATURES, summary_width)
            self.input_spec["teammates"] = ArraySpec((teammates, POSE_FEATURES), np.float32)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                # A small last layer starts the policy off uniform.
                is_last = module.out_channels == 1
                nn.init.orthogonal_(module.weight, gain=0.01 if is_last else 2**0.5)

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        """Return each block's logit and the values, for inputs [time, batch, ...]. The network has no memory."""
        crop_view, whole_view = rearrange(inputs["views"], "time batch view c y x -> view (time batch) c y x")
        crop_fine, crop_coarse = self.crop.encode(crop_view)
        whole_fine, whole_coarse = self.whole.encode(whole_view)

        pooled = F.adaptive_avg_pool2d(torch.cat([crop_coarse, whole_coarse], dim=1), _POOLED_SIZE).flatten(1)
        log_spans = inputs["spans_m"].flatten(0, 1).log() - 3  # 0 for a view of about 20 m
        summary = self.summary(torch.cat([pooled, log_spans], dim=1))
        if self.teammates is not None:
            summary = summary + self.teammates(inputs["teammates"].flatten(0, 1))

        crop_context, whole_context = self.contexts(summary).chunk(_NUM_VIEWS, dim=1)
        crop_logits = self.crop.score(crop_fine, crop_coarse, crop_context)
        whole_logits = self.whole.score(whole_fine, whole_coarse, whole_context)
        logits = torch.cat([crop_logits, whole_logits], dim=1).unflatten(0, starts.shape)
        values = self.critic(summary).view(starts.shape)
        return Prediction(logits, values, memory)


@dataclass(frozen=True)
class LearnedGoals:
    """Goes to the centre of the block that a `GlobalNetwork` picks.

    Attributes:
        network: Picks the block.
        crop_m: The side of the cropped view.
        max_steps: A goal is replaced after this many steps.
        min_steps: A goal that has been reached is replaced after this many steps.
    """

    explores = True  # so the agent's stop rule applies

    network: GlobalNetwork
    crop_m: float = 12.8
    max_steps: int = 25
    min_steps: int = 5

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        """Return the place that the network picks for each of `rows`."""
        inputs = self._inputs(situation, rows)
        policy_output = self.network.choose(rows, inputs, rngs=situation.rngs if situation.sample else None)
        poses = situation.poses[rows]
        points, _ = self._blocks(policy_output.actions, poses, inputs["spans_m"])
        return Goals(
            rows=rows,
            points=points,
            max_steps=self.max_steps,
            min_steps=self.min_steps,
            policy_output=policy_output,
            heat=partial(self._heat, poses, policy_output),
        )

    def _inputs(self, situation: GlobalSituation, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the network's inputs [row, ...], by name."""
        poses = situation.poses[rows]
        corners_m = into_frame(poses[:, None], situation.mapped_m[rows])
        spans_m = np.empty((len(rows), _NUM_VIEWS))
        spans_m[:, _CROP_VIEW] = self.crop_m
        spans_m[:, _WHOLE_VIEW] = np.maximum(2 * np.abs(corners_m).max(axis=(1, 2)), _MIN_WHOLE_CROPS * self.crop_m)
        inputs = {
            "views": draw_views(situation.costmap, rows, poses, spans_m, self.network.cells),
            "spans_m": spans_m.astype(np.float32),
        }
        if self.network.teammates is not None:
            inputs["teammates"] = teammate_poses(situation.poses, situation.team_size)[rows]
        return inputs

    def _blocks(self, actions: np.ndarray, poses: np.ndarray, spans_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the centres (episode frame) and the sides, in metres, of the blocks that actions stand for."""
        blocks_per_side = self.network.cells // _BLOCK_PIXELS
        view, y, x = np.unravel_index(actions, (_NUM_VIEWS, blocks_per_side, blocks_per_side))
        span_m = np.where(view == _WHOLE_VIEW, spans_m[:, _WHOLE_VIEW], spans_m[:, _CROP_VIEW])
        offsets_m = ((np.column_stack([x, y]) + 0.5) / blocks_per_side - 0.5) * span_m[:, None]
        return from_frame(poses, offsets_m), span_m / blocks_per_side

    def _heat(self, poses: np.ndarray, policy_output: PolicyOutput, index: int) -> np.ndarray:
        """Return all blocks for one goal and their probabilities, in the form of `Goals.heat`."""
        assert policy_output.all_log_probabilities is not None
        probabilities = np.exp(policy_output.all_log_probabilities[index])
        spans_m = policy_output.inputs["spans_m"][index, None]
        points, sides_m = self._blocks(np.arange(len(probabilities)), poses[index], spans_m)
        return np.column_stack([points, sides_m, probabilities])
