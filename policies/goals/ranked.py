"""The learned global policy that ranks the frontier's best viewpoints. Untrained, it follows their utility."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.goals import GlobalSituation, Goals
from policies.goals.viewpoints.candidates import points_of
from policies.goals.viewpoints.columns import LOG_UTILITY, NUM_FEATURES, PRESENT
from policies.goals.viewpoints.encoder import FeatureEncoder
from policies.goals.viewpoints.features import ViewpointFeatures
from policies.goals.viewpoints.finder import ViewpointFinder
from policies.networks.actor_critic import ActorCritic, PolicyOutput, Prediction
from policies.networks.distributions import ArraySpec, Categorical
from policies.planning.search import SearchTree

_CONTEXT_FEATURES = 2  # the episode's step, and the size of the map
_TRUTH_FEATURES = 3  # what the learner tells the critic of the building's size, and of how much is left
_MAX_CONTEXT_STEPS = 1000
_NUM_POOLINGS = 3  # the critic reads the viewpoints' weighted mean, the best one, and their sum
_SCORE_WEIGHT = 3.0
#: A viewpoint's logit is this times the logarithm of its utility, plus what is learned.
UTILITY_WEIGHT = 10.0
#: The logit of a place in the list that holds no viewpoint. It is finite, so that its share of the entropy is 0.
EMPTY_LOGIT = -1e4


class Ranking(NamedTuple):
    """What a `RankingNetwork` makes of its inputs.

    Attributes:
        logits: The logit of each viewpoint, [..., viewpoint].
        values: The critic's values [...]. They are 0 unless the inputs hold "truth".
        embeddings: The hidden features of each viewpoint, [..., viewpoint, width].
    """

    logits: Tensor
    values: Tensor
    embeddings: Tensor


class ViewpointNetwork(ActorCritic):
    """What the networks that choose among viewpoints share: their inputs, and a critic with weights of its own.

    A subclass's constructor adds the layers that score the viewpoints, and then calls `_add_critic`.

    Args:
        num_viewpoints: How many viewpoints it ranks.
        encoder: Further features of each viewpoint, if any.

    Attributes:
        num_features: How many features a viewpoint has, with those of the encoder.
    """

    def __init__(self, num_viewpoints: int, encoder: FeatureEncoder | None) -> None:
        super().__init__(Categorical(num_viewpoints))
        self.num_viewpoints = num_viewpoints
        self.input_spec = {
            "viewpoints": ArraySpec((num_viewpoints, NUM_FEATURES), np.float32),
            "context": ArraySpec((_CONTEXT_FEATURES,), np.float32),
        }
        self.critic_spec = {"truth": ArraySpec((_TRUTH_FEATURES,), np.float32)}
        self.num_features = NUM_FEATURES
        if encoder is not None:
            self.input_spec.update(encoder.input_spec(num_viewpoints))
            self.num_features += encoder.width
        self.encoder = encoder

    def _add_critic(self, width: int) -> None:
        self.critic = nn.Sequential(
            nn.Linear(_NUM_POOLINGS * self.num_features + _CONTEXT_FEATURES + _TRUTH_FEATURES, 2 * width),
            nn.SiLU(),
            nn.Linear(2 * width, width),
            nn.SiLU(),
            nn.Linear(width, 1),
            nn.Flatten(-2),
        )

    def _features(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Return the viewpoints' features [..., viewpoint, num_features]."""
        features = inputs["viewpoints"]
        if self.encoder is None:
            return features
        return torch.cat([features, self.encoder(inputs) * features[..., PRESENT, None]], dim=-1)

    def _values(self, inputs: Mapping[str, Tensor], features: Tensor) -> Tensor:
        """Return the critic's values [...]. They are 0 unless the inputs hold "truth"."""
        if "truth" not in inputs:
            return torch.zeros_like(features[..., 0, 0])
        weighted_mean = (features * _prior_logits(features).softmax(-1)[..., None]).sum(-2)
        best = features[..., 0, :]
        scaled_sum = features.sum(-2) / 8
        return self.critic(torch.cat([weighted_mean, best, scaled_sum, inputs["context"], inputs["truth"]], dim=-1))


class RankingNetwork(ViewpointNetwork):
    """Adds a learned score to the logarithm of each viewpoint's utility.

    Args:
        num_viewpoints: How many viewpoints it ranks.
        width: The size of its hidden layers.
        encoder: Further features of each viewpoint, if any.
    """

    def __init__(self, num_viewpoints: int = 12, width: int = 64, encoder: FeatureEncoder | None = None) -> None:
        super().__init__(num_viewpoints, encoder)
        self.embed = nn.Linear(self.num_features, width)
        self.viewpoint_layer = nn.Linear(width, width)  # reads one viewpoint's embedding
        self.summary_layer = nn.Linear(width + _CONTEXT_FEATURES, width)  # reads a summary of all viewpoints
        self.score = nn.Linear(width, 1, bias=False)
        self.skip = nn.Linear(self.num_features, 1, bias=False)  # a skip connection from the features to the score
        self._add_critic(width)
        # With all scores at zero, the untrained policy follows the utility.
        nn.init.zeros_(self.score.weight)
        nn.init.zeros_(self.skip.weight)

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        """Return each viewpoint's logit and the values, for inputs [time, batch, ...]. The network has no memory."""
        ranking = self._rank(inputs)
        return Prediction(ranking.logits, ranking.values, memory)

    def _rank(self, inputs: Mapping[str, Tensor]) -> Ranking:
        features = self._features(inputs)
        prior_logits = _prior_logits(features)
        prior = prior_logits.softmax(-1)[..., None]

        embeddings = F.silu(self.embed(features))
        summary = self.summary_layer(torch.cat([(embeddings * prior).sum(-2), inputs["context"]], dim=-1))
        scores = self.score(F.silu(self.viewpoint_layer(embeddings) + summary[..., None, :])) + self.skip(features)
        return Ranking(prior_logits + _SCORE_WEIGHT * scores[..., 0], self._values(inputs, features), embeddings)


def _prior_logits(features: Tensor) -> Tensor:
    """Return the logits [..., viewpoint] of the policy that follows the utility."""
    return torch.where(features[..., PRESENT] > 0, UTILITY_WEIGHT * features[..., LOG_UTILITY], EMPTY_LOGIT)


class Candidates(NamedTuple):
    """The viewpoints that a network is to rank.

    Attributes:
        viewpoints: `VIEWPOINT` records [row, viewpoint], in order of falling utility.
        trees: For each row, the search tree whose nodes they are.
        points: Where they are, [row, viewpoint, (x, y)], in metres in the episode frame.
        inputs: The network's inputs [row, ...], by name.
    """

    viewpoints: np.ndarray
    trees: list[SearchTree]
    points: np.ndarray
    inputs: dict[str, np.ndarray]


@dataclass(frozen=True)
class RankedGoals:
    """Goes to the viewpoint that a network picks from those of the highest utility.

    Attributes:
        network: Ranks the viewpoints.
        finder: Finds them.
        features: Describes them to the network.
    """

    explores = True  # so the agent's stop rule applies

    network: ViewpointNetwork
    finder: ViewpointFinder
    features: ViewpointFeatures

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        """Return the viewpoint that the network picks for each of `rows`."""
        candidates = self._find_candidates(situation, rows)
        policy_output = self.network.choose(rows, candidates.inputs, rngs=situation.rngs if situation.sample else None)
        chosen = candidates.viewpoints[np.arange(len(rows)), policy_output.actions]
        goals = self.finder.goals(chosen, candidates.trees, situation, rows)
        heat = partial(self._heat, candidates.viewpoints, candidates.points, policy_output)
        return replace(goals, policy_output=policy_output, heat=heat)

    def _find_candidates(self, situation: GlobalSituation, rows: np.ndarray) -> Candidates:
        costmap = situation.costmap
        all_viewpoints, trees = self.finder.find(situation, rows)
        viewpoints = np.ascontiguousarray(all_viewpoints[:, : self.network.num_viewpoints])
        points = points_of(viewpoints, costmap.extents[rows, None], costmap.cell_m, situation.poses[rows, None])
        inputs = {
            "viewpoints": self.features.describe(viewpoints, trees, situation, rows),
            "context": _context_features(situation, rows),
        }
        if self.network.encoder is not None:
            inputs.update(self.network.encoder.describe(situation, rows, points))
        return Candidates(viewpoints, trees, points, inputs)

    def _heat(self, viewpoints: np.ndarray, points: np.ndarray, policy_output: PolicyOutput, index: int) -> np.ndarray:
        """Return one goal's viewpoints and their probabilities, in the form of `Goals.heat`."""
        assert policy_output.all_log_probabilities is not None
        sides_m = np.full(viewpoints.shape[1], self.finder.settings.lattice_m)
        probabilities = np.exp(policy_output.all_log_probabilities[index])
        present = viewpoints["utility"][index] > 0
        return np.column_stack([points[index], sides_m, probabilities])[present]


def _context_features(situation: GlobalSituation, rows: np.ndarray) -> np.ndarray:
    """Return the episode's step and the map's area, as float32 [row, 2], both scaled to lie roughly within ±2."""
    steps = np.minimum(situation.steps[rows], _MAX_CONTEXT_STEPS)
    areas_m2 = np.ptp(situation.mapped_m[rows], axis=1).prod(axis=1)
    return np.column_stack([steps**0.5 / 8 - 2, np.log(areas_m2) - 5.5]).astype(np.float32)
