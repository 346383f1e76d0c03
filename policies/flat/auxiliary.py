"""Self-supervised tasks for a belief (Ye et al., "Auxiliary Tasks Speed Up Learning PointGoal Navigation").

Each takes beliefs, embeddings of what was seen and actions, all [time, batch, ...], and gives a loss.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.networks.distributions import Distribution
from policies.networks.recurrent import run_in_float32

_ACTION_WIDTH, _JUDGE_WIDTH = 4, 32
# How many of the horizons 1, 2, 4, 8 and 16 reach each step.
_WEIGHTS_OF_FIVE = [5, 4, 3, 3, 2, 2, 2, 2, *[1] * 8]


@dataclass(frozen=True)
class Anchors:
    """Steps to predict from. `first` and `last` bound the part of each one's episode that is in the batch."""

    times: np.ndarray
    rows: np.ndarray
    first: np.ndarray
    last: np.ndarray
    #: All steps that hold an observation, [step, (time, row)].
    everywhere: np.ndarray

    @classmethod
    def draw(cls, valid: np.ndarray, starts: np.ndarray, share: float, rng: np.random.Generator) -> Anchors:
        """A `share` of the steps that are followed by another of the same episode."""
        goes_on = np.concatenate([valid[1:] & ~starts[1:], np.zeros_like(valid[:1])])
        times = np.arange(len(valid))[:, None]
        first = np.maximum.accumulate(times * starts)
        last = np.minimum.accumulate(np.where(goes_on, len(valid), times)[::-1])[::-1]
        places = np.argwhere(goes_on)
        chosen = tuple(rng.permutation(places)[: int(np.ceil(share * len(places)))].T)
        return cls(chosen[0], chosen[1], first[chosen], last[chosen], np.argwhere(valid))


class ContrastivePrediction(nn.Module):
    """CPC|A: from a belief and the actions that follow, tell what was seen after each from a random other frame."""

    def __init__(self, width: int, seen_width: int, distribution: Distribution, step_weights: Sequence[int]) -> None:
        super().__init__()
        self._step_weights = np.array(step_weights, np.float32)[:, None]
        self.action = (nn.Embedding if distribution.discrete else nn.Linear)(distribution.size, _ACTION_WIDTH)
        self.rollout = nn.GRU(_ACTION_WIDTH, width)
        self.expected, self.shown = nn.Linear(width, _JUDGE_WIDTH), nn.Linear(seen_width, _JUDGE_WIDTH, bias=False)
        self.judge = nn.Sequential(nn.ReLU(), nn.Linear(_JUDGE_WIDTH, 1))

    def forward(
        self, beliefs: Tensor, seen: Tensor, actions: Tensor, anchors: Anchors, rng: np.random.Generator
    ) -> Tensor:
        ahead = anchors.times + 1 + np.arange(len(self._step_weights))[:, None]
        within, times, rows = ahead <= anchors.last, np.minimum(ahead, anchors.last), anchors.rows
        start = beliefs[anchors.times, rows][None].float()
        predicted_beliefs, _ = run_in_float32(self.rollout, self.action(actions[times - 1, rows]), start)
        expected = self.expected(predicted_beliefs)
        others = anchors.everywhere[rng.integers(len(anchors.everywhere), size=times.shape)]
        shown = self.shown(seen)
        true, false = (
            self.judge(expected + one)[..., 0] for one in (shown[times, rows], shown[others[..., 0], others[..., 1]])
        )
        losses = F.softplus(-true.float()) + F.softplus(false.float())
        return (losses * losses.new_tensor(within * self._step_weights / within.sum())).sum()


class InverseDynamics(nn.Module):
    """From two frames in a row and the episode's last belief, the action between them."""

    def __init__(self, width: int, seen_width: int, distribution: Distribution) -> None:
        super().__init__()
        self.guess, self._discrete = nn.Linear(2 * seen_width + width, distribution.size), distribution.discrete

    def forward(
        self, beliefs: Tensor, seen: Tensor, actions: Tensor, anchors: Anchors, rng: np.random.Generator
    ) -> Tensor:
        times, rows = anchors.times, anchors.rows
        guess = self.guess(torch.cat([seen[times, rows], seen[times + 1, rows], beliefs[anchors.last, rows]], dim=-1))
        return (F.cross_entropy if self._discrete else F.mse_loss)(guess.float(), actions[times, rows])


class TemporalDistance(nn.Module):
    """From any two frames of an episode and its last belief, the steps between them, as a share of all."""

    def __init__(self, width: int, seen_width: int) -> None:
        super().__init__()
        self.guess = nn.Linear(2 * seen_width + width, 1)

    def forward(
        self, beliefs: Tensor, seen: Tensor, actions: Tensor, anchors: Anchors, rng: np.random.Generator
    ) -> Tensor:
        times, rows, others = anchors.times, anchors.rows, rng.integers(anchors.first, anchors.last + 1)
        guess = self.guess(
            torch.cat([seen[times, rows], seen[others, rows], beliefs[anchors.last, rows]], dim=-1)
        ).float()
        return F.mse_loss(guess[:, 0], guess.new_tensor((others - times) / (anchors.last + 1 - anchors.first))) / 2


def auxiliary_task(name: str, width: int, seen_width: int, distribution: Distribution) -> nn.Module:
    """`name` is `cpc_STEPS`, `cpc_weighted`, `inverse_dynamics` or `temporal_distance`."""
    if name == "inverse_dynamics":
        return InverseDynamics(width, seen_width, distribution)
    if name == "temporal_distance":
        return TemporalDistance(width, seen_width)
    weights = _WEIGHTS_OF_FIVE if name == "cpc_weighted" else [1] * int(name.removeprefix("cpc_"))
    return ContrastivePrediction(width, seen_width, distribution, weights)
