"""Self-supervised tasks that train a policy's recurrent layer, whose output is called the belief.

They follow Ye et al., "Auxiliary Tasks Speed Up Learning PointGoal Navigation". Every task's `forward` returns a
scalar loss, and takes:

- `beliefs` [time, batch, belief_width];
- `embeddings` [time, batch, embedding_width] of the observations;
- `actions` [time, batch, ...], each taken after the observation of the same step;
- `anchors`, the steps to predict from;
- `rng`, for any further sampling.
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

_ACTION_EMBEDDING_WIDTH = 4
_CLASSIFIER_WIDTH = 32
#: `cpc_weighted` stands for one CPC|A task with each of these horizons.
_WEIGHTED_HORIZONS = (1, 2, 4, 8, 16)


@dataclass(frozen=True)
class Anchors:
    """The steps of a minibatch from which auxiliary tasks make predictions.

    Attributes:
        times: Each anchor's index on the time axis.
        rows: Each anchor's index on the batch axis.
        first_times: The first step of each anchor's episode that is in the minibatch.
        last_times: The last such step.
        valid_steps: All steps of the minibatch that hold an observation, [step, (time, row)].
    """

    times: np.ndarray
    rows: np.ndarray
    first_times: np.ndarray
    last_times: np.ndarray
    valid_steps: np.ndarray

    @classmethod
    def draw(cls, valid: np.ndarray, starts: np.ndarray, share: float, rng: np.random.Generator) -> Anchors:
        """Sample anchors among the steps that are followed by another step of the same episode.

        Args:
            valid: Booleans [time, batch] that are false for padding.
            starts: Booleans [time, batch] that mark an episode's first step.
            share: The fraction of those steps to sample.
            rng: The source of randomness.
        """
        num_steps = len(valid)
        all_times = np.arange(num_steps)[:, None]
        has_next = np.concatenate([valid[1:] & ~starts[1:], np.zeros_like(valid[:1])])
        # For every step: the latest start up to it, and the earliest end from it on.
        first_times = np.maximum.accumulate(np.where(starts, all_times, 0))
        last_times = np.minimum.accumulate(np.where(has_next, num_steps, all_times)[::-1])[::-1]
        candidates = np.argwhere(has_next)
        num_anchors = int(np.ceil(share * len(candidates)))
        times, rows = rng.permutation(candidates)[:num_anchors].T
        return cls(
            times=times,
            rows=rows,
            first_times=first_times[times, rows],
            last_times=last_times[times, rows],
            valid_steps=np.argwhere(valid),
        )


class ContrastivePrediction(nn.Module):
    """Action-conditional contrastive predictive coding (CPC|A).

    A small GRU rolls a belief forward through the actions that followed it. At each of those steps, a classifier must
    tell the true observation from a random other one.

    Args:
        belief_width: The size of a belief.
        embedding_width: The size of an observation's embedding.
        distribution: The policy's action distribution, which says what an action is.
        step_weights: The weight in the loss of each step ahead. Their number is the horizon.
    """

    def __init__(
        self, belief_width: int, embedding_width: int, distribution: Distribution, step_weights: Sequence[int]
    ) -> None:
        super().__init__()
        self._step_weights = np.array(step_weights, np.float32)[:, None]
        action_layer = nn.Embedding if distribution.discrete else nn.Linear
        self.action = action_layer(distribution.size, _ACTION_EMBEDDING_WIDTH)
        self.rollout = nn.GRU(_ACTION_EMBEDDING_WIDTH, belief_width)
        # The classifier's first layer is split in two: one half reads the predicted belief, the other an embedding.
        self.belief_projection = nn.Linear(belief_width, _CLASSIFIER_WIDTH)
        self.embedding_projection = nn.Linear(embedding_width, _CLASSIFIER_WIDTH, bias=False)
        self.classifier = nn.Sequential(nn.ReLU(), nn.Linear(_CLASSIFIER_WIDTH, 1))

    def forward(
        self, beliefs: Tensor, embeddings: Tensor, actions: Tensor, anchors: Anchors, rng: np.random.Generator
    ) -> Tensor:
        """Return the classifier's weighted binary cross-entropy, over the steps ahead that are in the same episode."""
        rows = anchors.rows
        future_times = anchors.times + 1 + np.arange(len(self._step_weights))[:, None]  # [step ahead, anchor]
        in_episode = future_times <= anchors.last_times
        future_times = np.minimum(future_times, anchors.last_times)

        anchor_beliefs = beliefs[anchors.times, rows][None].float()
        action_embeddings = self.action(actions[future_times - 1, rows])
        predicted_beliefs, _ = run_in_float32(self.rollout, action_embeddings, anchor_beliefs)
        belief_terms = self.belief_projection(predicted_beliefs)

        negatives = anchors.valid_steps[rng.integers(len(anchors.valid_steps), size=future_times.shape)]
        negative_times, negative_rows = np.moveaxis(negatives, -1, 0)
        embedding_terms = self.embedding_projection(embeddings)
        positive_terms = embedding_terms[future_times, rows]
        negative_terms = embedding_terms[negative_times, negative_rows]
        positive_logits = self.classifier(belief_terms + positive_terms)[..., 0]
        negative_logits = self.classifier(belief_terms + negative_terms)[..., 0]

        losses = F.softplus(-positive_logits.float()) + F.softplus(negative_logits.float())
        weights = np.where(in_episode, self._step_weights, 0) / in_episode.sum()
        return (losses * losses.new_tensor(weights)).sum()


class InverseDynamics(nn.Module):
    """Predicts the action between two consecutive observations, from those and the episode's last belief.

    Args:
        belief_width: The size of a belief.
        embedding_width: The size of an observation's embedding.
        distribution: The policy's action distribution, which says what an action is.
    """

    def __init__(self, belief_width: int, embedding_width: int, distribution: Distribution) -> None:
        super().__init__()
        self.head = nn.Linear(2 * embedding_width + belief_width, distribution.size)
        self._loss = F.cross_entropy if distribution.discrete else F.mse_loss

    def forward(
        self, beliefs: Tensor, embeddings: Tensor, actions: Tensor, anchors: Anchors, rng: np.random.Generator
    ) -> Tensor:
        """Return the cross-entropy of a discrete action, or the mean squared error of a continuous one."""
        times, rows = anchors.times, anchors.rows
        inputs = [embeddings[times, rows], embeddings[times + 1, rows], beliefs[anchors.last_times, rows]]
        predicted_actions = self.head(torch.cat(inputs, dim=-1)).float()
        return self._loss(predicted_actions, actions[times, rows])


class TemporalDistance(nn.Module):
    """Predicts the time between any two observations of an episode, from those and the episode's last belief.

    Args:
        belief_width: The size of a belief.
        embedding_width: The size of an observation's embedding.
    """

    def __init__(self, belief_width: int, embedding_width: int) -> None:
        super().__init__()
        self.head = nn.Linear(2 * embedding_width + belief_width, 1)

    def forward(
        self, beliefs: Tensor, embeddings: Tensor, actions: Tensor, anchors: Anchors, rng: np.random.Generator
    ) -> Tensor:
        """Return half the mean squared error of the time, as a fraction of the episode's steps in the minibatch."""
        times, rows = anchors.times, anchors.rows
        other_times = rng.integers(anchors.first_times, anchors.last_times + 1)
        inputs = [embeddings[times, rows], embeddings[other_times, rows], beliefs[anchors.last_times, rows]]
        predicted_distances = self.head(torch.cat(inputs, dim=-1)).float()[:, 0]
        episode_lengths = anchors.last_times + 1 - anchors.first_times
        true_distances = predicted_distances.new_tensor((other_times - times) / episode_lengths)
        return F.mse_loss(predicted_distances, true_distances) / 2


def auxiliary_task(name: str, belief_width: int, embedding_width: int, distribution: Distribution) -> nn.Module:
    """Return a new auxiliary task.

    Args:
        name: `inverse_dynamics`, `temporal_distance`, `cpc_weighted`, or `cpc_STEPS` with a horizon, as in `cpc_4`.
        belief_width: The size of a belief.
        embedding_width: The size of an observation's embedding.
        distribution: The policy's action distribution.
    """
    if name == "inverse_dynamics":
        return InverseDynamics(belief_width, embedding_width, distribution)
    if name == "temporal_distance":
        return TemporalDistance(belief_width, embedding_width)
    if name == "cpc_weighted":
        # A step's weight is the number of horizons that reach it.
        steps_ahead = range(1, max(_WEIGHTED_HORIZONS) + 1)
        step_weights = [sum(step <= horizon for horizon in _WEIGHTED_HORIZONS) for step in steps_ahead]
    else:
        step_weights = [1] * int(name.removeprefix("cpc_"))
    return ContrastivePrediction(belief_width, embedding_width, distribution, step_weights)
