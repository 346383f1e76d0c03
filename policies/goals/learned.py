"""The learned global policy: two views of the map in, a distribution over their cells out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.frames import from_frame, into_frame
from mapper.grid.occupancy import FREE, OCCUPIED
from mapper.kernels import kernel, parallel_for
from policies.goals import GlobalSituation, Goals
from policies.networks.actor_critic import ActorCritic, Prediction
from policies.networks.distributions import ArraySpec, Categorical
from policies.networks.teammates import POSE_FEATURES, TeammateEncoder, teammate_poses
from policies.planning.costmap import PREDICTED, SEEN, TRAIL

CHANNELS = ("free", "occupied", "guessed free", "guessed occupied", "visited")
_MAX_SAMPLES = 5  # per side of a view's cell, so that a view costs the same however large the map is


class _Tower(nn.Module):
    """A view to a logit for each 2×2 block of its cells. Convolutional, so what it learns in one place holds in all."""

    def __init__(self, cells: int, width: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2d(len(CHANNELS) + 3, width, 4, 2, 1), nn.ReLU())
        self.coarse = nn.Sequential(
            *(nn.Conv2d(width, 2 * width, 4, 2, 1), nn.ReLU(), nn.Conv2d(2 * width, 2 * width, 3, 1, 1), nn.ReLU())
        )
        self.up = nn.Sequential(nn.Conv2d(2 * width, width, 3, 1, 1), nn.ReLU(), nn.Upsample(scale_factor=2))
        self.logits = nn.Sequential(nn.Conv2d(width, width, 3, 1, 1), nn.ReLU(), nn.Conv2d(width, 1, 1), nn.Flatten())
        y, x = torch.meshgrid(torch.linspace(-1, 1, cells), torch.linspace(-1, 1, cells), indexing="ij")
        self.places: Tensor
        self.register_buffer("places", torch.stack([x, y.abs(), torch.hypot(x, y)]), persistent=False)

    def encode(self, view: Tensor) -> tuple[Tensor, Tensor]:
        planes = torch.cat([view / 255, self.places.expand(len(view), -1, -1, -1)], dim=1)
        fine = self.fine(planes.contiguous(memory_format=torch.channels_last))
        return fine, self.coarse(fine)

    def score(self, fine: Tensor, coarse: Tensor, context: Tensor) -> Tensor:
        return self.logits(fine + self.up(coarse + context[..., None, None]))


class GlobalNetwork(ActorCritic):
    """Each view has its own tower; they share a summary of both, from which the value also comes."""

    def __init__(self, cells: int = 32, width: int = 16, teammates: int | None = None) -> None:
        super().__init__(Categorical(2 * (cells // 2) ** 2))
        self.cells = cells
        self.input_spec = {
            "views": ArraySpec((2, len(CHANNELS), cells, cells), np.uint8),
            "spans_m": ArraySpec((2,), np.float32),
        }
        self.crop, self.whole = _Tower(cells, width), _Tower(cells, width)
        self.summary = nn.Sequential(nn.Linear(2 * 2 * width * 9 + 2, 4 * width), nn.ReLU())
        self.contexts, self.critic = nn.Linear(4 * width, 4 * width), nn.Linear(4 * width, 1)
        self.teammates = None if teammates is None else TeammateEncoder(POSE_FEATURES, 4 * width)
        if teammates is not None:
            self.input_spec["teammates"] = ArraySpec((teammates, POSE_FEATURES), np.float32)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                # A small last layer starts the policy off uniform.
                nn.init.orthogonal_(module.weight, gain=0.01 if module.out_channels == 1 else 2**0.5)

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        crop_view, whole_view = rearrange(inputs["views"], "time batch view c y x -> view (time batch) c y x")
        crop, whole = self.crop.encode(crop_view), self.whole.encode(whole_view)
        pooled = F.adaptive_avg_pool2d(torch.cat([crop[1], whole[1]], dim=1), 3).flatten(1)
        summary = self.summary(torch.cat([pooled, inputs["spans_m"].flatten(0, 1).log() - 3], dim=1))
        if self.teammates:
            summary = summary + self.teammates(inputs["teammates"].flatten(0, 1))
        crop_context, whole_context = self.contexts(summary).chunk(2, dim=1)
        logits = torch.cat([self.crop.score(*crop, crop_context), self.whole.score(*whole, whole_context)], dim=1)
        return Prediction(logits.unflatten(0, starts.shape), self.critic(summary).view(starts.shape), memory)


@dataclass(frozen=True)
class LearnedGoals:
    """Both views are centred on the robot and turned with it: one spans `crop_m`, the other the whole map."""

    network: GlobalNetwork
    crop_m: float = 12.8
    max_steps: int = 25
    min_steps: int = 5

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        inputs = self.views(situation, rows)
        policy_output = self.network.choose(rows, inputs, rngs=situation.rngs if situation.sample else None)
        poses, spans_m = situation.poses[rows], inputs["spans_m"]

        def heat(index: int) -> np.ndarray:
            assert policy_output.all_log_probabilities is not None
            chances = np.exp(policy_output.all_log_probabilities[index])
            points, sides_m = self._blocks(np.arange(len(chances)), poses[index], spans_m[index, None])
            return np.column_stack([points, sides_m, chances])

        points = self._blocks(policy_output.actions, poses, spans_m)[0]
        return Goals(rows, points, self.max_steps, self.min_steps, policy_output=policy_output, heat=heat)

    def _blocks(self, actions: np.ndarray, poses: np.ndarray, spans_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centres and the sides of the blocks that actions stand for."""
        blocks = self.network.cells // 2
        view, y, x = np.unravel_index(actions, (2, blocks, blocks))
        span_m = np.where(view, spans_m[:, 1], spans_m[:, 0])
        return from_frame(poses, ((np.column_stack([x, y]) + 0.5) / blocks - 0.5) * span_m[:, None]), span_m / blocks

    def views(self, situation: GlobalSituation, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The network's inputs. Views are indexed [y, x] in the robot's frame, and hold shares of a cell's area."""
        costmap, poses = situation.costmap, situation.poses[rows]
        corners = into_frame(poses[:, None], situation.mapped_m[rows])
        whole_m = np.maximum(2 * np.abs(corners).max(axis=(1, 2)), 1.5 * self.crop_m)
        spans_m = np.column_stack([np.full(len(rows), self.crop_m), whole_m])
        views = np.zeros((len(rows), *self.network.input_spec["views"].shape), np.uint8)
        places = np.column_stack([poses[:, :2] / costmap.cell_m - costmap.extents[rows, :2], poses[:, 2]])
        parallel_for(
            _draw_views, np.arange(len(rows)), rows, costmap.layers.packed, places, spans_m / costmap.cell_m, views
        )
        team = (
            {"teammates": teammate_poses(situation.poses, situation.team_size)[rows]} if self.network.teammates else {}
        )
        return {"views": views, "spans_m": spans_m.astype(np.float32), **team}


@kernel
def _draw_views(
    entries: np.ndarray,
    rows: np.ndarray,
    costmaps: Sequence[np.ndarray],
    places: np.ndarray,
    spans: np.ndarray,
    views: np.ndarray,
) -> None:
    cells = views.shape[-1]
    for entry in entries:
        costmap = costmaps[rows[entry]]
        cos, sin = np.cos(places[entry, 2]), np.sin(places[entry, 2])
        for index in range(2):
            view, span = views[entry, index], spans[entry, index]
            samples = min(int(np.ceil(span / cells)), _MAX_SAMPLES)
            share, spacing = 255 // samples**2, span / (cells * samples)
            for v in range(cells * samples):
                left = (v + 0.5) * spacing - span / 2
                for u in range(cells * samples):
                    ahead = (u + 0.5) * spacing - span / 2
                    x, y = places[entry, 0] + cos * ahead - sin * left, places[entry, 1] + sin * ahead + cos * left
                    if not (0 <= x < costmap.shape[2] and 0 <= y < costmap.shape[1]):
                        continue
                    seen, guessed = costmap[SEEN, int(y), int(x)], costmap[PREDICTED, int(y), int(x)]
                    if seen or guessed:
                        channel = 0 if seen == FREE else 1 if seen == OCCUPIED else 2 if guessed == FREE else 3
                        view[channel, v // samples, u // samples] += share
                        if costmap[TRAIL, int(y), int(x)]:
                            view[4, v // samples, u // samples] = 255
