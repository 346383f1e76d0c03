"""The learned global policy that ranks the frontier's best viewpoints. Untrained, it follows their worth."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.actor_critic import ActorCritic, Prediction
from policies.distributions import ArraySpec, Categorical
from policies.goals import GlobalSituation, Goals
from policies.goals.previews import FEATURES, LOG_WORTH, PRESENT, Previews
from policies.goals.viewpoints import Viewpoints, points_of

_CONTEXT, _TRUTHS = 2, 3
_WORTH_WEIGHT, _SCORE_WEIGHT = 10.0, 3.0
_ABSENT = -1e4  # a logit; finite, so that its share of the entropy is 0


class RankingNetwork(ActorCritic):
    """Adds a score to the logarithm of each viewpoint's worth. The critic has weights of its own."""

    def __init__(self, places: int = 12, width: int = 64) -> None:
        super().__init__(Categorical(places))
        self.places = places
        self.input_spec = {
            "viewpoints": ArraySpec((places, FEATURES), np.float32),
            "context": ArraySpec((_CONTEXT,), np.float32),
        }
        self.critic_spec = {"truth": ArraySpec((_TRUTHS,), np.float32)}
        self.embed, self.own, self.shared = (nn.Linear(size, width) for size in (FEATURES, width, width + _CONTEXT))
        self.score, self.direct = nn.Linear(width, 1, bias=False), nn.Linear(FEATURES, 1, bias=False)
        self.critic = nn.Sequential(
            *(nn.Linear(3 * FEATURES + _CONTEXT + _TRUTHS, 2 * width), nn.SiLU()),
            *(nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, 1), nn.Flatten(-2)),
        )
        for last in (self.score, self.direct):
            nn.init.zeros_(last.weight)

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        viewpoints, context = inputs["viewpoints"], inputs["context"]
        prior = torch.where(viewpoints[..., PRESENT] > 0, _WORTH_WEIGHT * viewpoints[..., LOG_WORTH], _ABSENT)
        likely, each = prior.softmax(-1)[..., None], F.silu(self.embed(viewpoints))
        summary = self.shared(torch.cat([(each * likely).sum(-2), context], dim=-1))
        scores = self.score(F.silu(self.own(each) + summary[..., None, :])) + self.direct(viewpoints)
        values = torch.zeros_like(prior[..., 0])
        if "truth" in inputs:
            pooled = (viewpoints * likely).sum(-2), viewpoints[..., 0, :], viewpoints.sum(-2) / 8
            values = self.critic(torch.cat([*pooled, context, inputs["truth"]], dim=-1))
        return Prediction(prior + _SCORE_WEIGHT * scores[..., 0], values, memory)


@dataclass(frozen=True)
class RankedGoals:
    network: RankingNetwork
    viewpoints: Viewpoints
    previews: Previews

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        terrain, poses = situation.terrain, situation.poses
        found, trees = self.viewpoints.find(terrain, poses, rows)
        found = np.ascontiguousarray(found[:, : self.network.places])
        sides_m = np.ptp(situation.mapped_m[rows], axis=1)
        context = np.column_stack(
            [np.minimum(situation.steps[rows], 1000) ** 0.5 / 8 - 2, np.log(sides_m.prod(1)) - 5.5]
        )
        inputs = {
            "viewpoints": self.previews.describe(found, trees, terrain, poses, situation.last_goals, rows),
            "context": context.astype(np.float32),
        }
        choice = self.network.choose(rows, inputs, rngs=situation.rngs if situation.sample else None)
        goals = self.viewpoints.goals(found[np.arange(len(rows)), choice.actions], terrain, poses, rows)
        extents, places = terrain.extents[rows], poses[rows]

        def heat(index: int) -> np.ndarray:
            assert choice.all_log_probabilities is not None
            listed = found[index][found[index]["worth"] > 0]
            points = points_of(listed, extents[index], terrain.cell_m, places[index])
            chances = np.exp(choice.all_log_probabilities[index, : len(listed)])
            return np.column_stack([points, np.full(len(listed), self.viewpoints.settings.lattice_m), chances])

        return replace(goals, choice=choice, heat=heat)
