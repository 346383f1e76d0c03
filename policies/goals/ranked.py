"""The learned global policy that ranks the frontier's best viewpoints. Untrained, it follows their worth."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.goals import GlobalSituation, Goals
from policies.goals.viewpoints.features import FEATURES, LOG_WORTH, PRESENT, ViewpointFeatures
from policies.goals.viewpoints.finder import ViewpointFinder, points_of
from policies.networks.actor_critic import ActorCritic, PolicyOutput, Prediction
from policies.networks.distributions import ArraySpec, Categorical
from policies.planning.search import SearchTree

_CONTEXT, _TRUTHS = 2, 3
_WORTH_WEIGHT, _SCORE_WEIGHT = 10.0, 3.0
_ABSENT = -1e4  # a logit; finite, so that its share of the entropy is 0


class FeatureEncoder(nn.Module):
    """Something more that the network is told of each viewpoint. `forward` gives [..., place, width]."""

    width: int

    def input_spec(self, places: int) -> dict[str, ArraySpec]:
        raise NotImplementedError

    def describe(self, situation: GlobalSituation, rows: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
        """The inputs, for viewpoints at `points` [row, place, (x, y)]."""
        raise NotImplementedError


class RankingNetwork(ActorCritic):
    """Adds a score to the logarithm of each viewpoint's worth. The critic has weights of its own."""

    def __init__(self, num_viewpoints: int = 12, width: int = 64, encoder: FeatureEncoder | None = None) -> None:
        places, aspect = num_viewpoints, encoder
        super().__init__(Categorical(places))
        self.places, self.aspect, features = places, aspect, FEATURES + (aspect.width if aspect else 0)
        self.input_spec = {
            "viewpoints": ArraySpec((places, FEATURES), np.float32),
            "context": ArraySpec((_CONTEXT,), np.float32),
            **(aspect.input_spec(places) if aspect else {}),
        }
        self.critic_spec = {"truth": ArraySpec((_TRUTHS,), np.float32)}
        self.embed, self.own, self.shared = (nn.Linear(size, width) for size in (features, width, width + _CONTEXT))
        self.score, self.direct = nn.Linear(width, 1, bias=False), nn.Linear(features, 1, bias=False)
        self.critic = nn.Sequential(
            *(nn.Linear(3 * features + _CONTEXT + _TRUTHS, 2 * width), nn.SiLU()),
            *(nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, 1), nn.Flatten(-2)),
        )
        for last in (self.score, self.direct):
            nn.init.zeros_(last.weight)

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        return Prediction(*self._rank(inputs)[:2], memory)

    def _rank(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """The logits, the values, and each viewpoint's embedding."""
        viewpoints, context = inputs["viewpoints"], inputs["context"]
        if self.aspect:
            viewpoints = torch.cat([viewpoints, self.aspect(inputs) * viewpoints[..., PRESENT, None]], dim=-1)
        prior = torch.where(viewpoints[..., PRESENT] > 0, _WORTH_WEIGHT * viewpoints[..., LOG_WORTH], _ABSENT)
        likely, each = prior.softmax(-1)[..., None], F.silu(self.embed(viewpoints))
        summary = self.shared(torch.cat([(each * likely).sum(-2), context], dim=-1))
        scores = self.score(F.silu(self.own(each) + summary[..., None, :])) + self.direct(viewpoints)
        values = torch.zeros_like(prior[..., 0])
        if "truth" in inputs:
            pooled = (viewpoints * likely).sum(-2), viewpoints[..., 0, :], viewpoints.sum(-2) / 8
            values = self.critic(torch.cat([*pooled, context, inputs["truth"]], dim=-1))
        return prior + _SCORE_WEIGHT * scores[..., 0], values, each


@dataclass(frozen=True)
class RankedGoals:
    network: RankingNetwork
    finder: ViewpointFinder
    features: ViewpointFeatures

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        found, trees, points, inputs = self._candidates(situation, rows)
        policy_output = self.network.choose(rows, inputs, rngs=situation.rngs if situation.sample else None)
        chosen = found[np.arange(len(rows)), policy_output.actions]
        goals = self.finder.goals(chosen, trees, situation, rows)
        return replace(goals, policy_output=policy_output, heat=partial(self._heat, found, points, policy_output))

    def _candidates(
        self, situation: GlobalSituation, rows: np.ndarray
    ) -> tuple[np.ndarray, list[SearchTree], np.ndarray, dict[str, np.ndarray]]:
        """VIEWPOINT [row, place], their trees, where they are, and the network's inputs."""
        costmap, poses = situation.costmap, situation.poses
        found, trees = self.finder.find(situation, rows)
        found = np.ascontiguousarray(found[:, : self.network.places])
        points = points_of(found, costmap.extents[rows, None], costmap.cell_m, poses[rows, None])
        sides_m = np.ptp(situation.mapped_m[rows], axis=1)
        context = np.column_stack(
            [np.minimum(situation.steps[rows], 1000) ** 0.5 / 8 - 2, np.log(sides_m.prod(1)) - 5.5]
        )
        inputs = {
            "viewpoints": self.features.describe(found, trees, situation, rows),
            "context": context.astype(np.float32),
            **(self.network.aspect.describe(situation, rows, points) if self.network.aspect else {}),
        }
        return found, trees, points, inputs

    def _heat(self, found: np.ndarray, points: np.ndarray, policy_output: PolicyOutput, index: int) -> np.ndarray:
        assert policy_output.all_log_probabilities is not None
        sides_m, chances = (
            np.full(found.shape[1], self.finder.settings.lattice_m),
            policy_output.all_log_probabilities,
        )
        return np.column_stack([points[index], sides_m, np.exp(chances[index])])[found["worth"][index] > 0]
