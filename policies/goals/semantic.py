"""ObjectNav's learned global policy, which draws a point in the unit square of the map from a mixture of Gaussians.

The mixture has a component beside each of the frontier's viewpoints, so that the untrained policy already explores.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from mapper.frames import from_frame
from policies.goals import GlobalSituation, Goals
from policies.goals.point_mixture import PointMixture
from policies.goals.ranked import Candidates, RankedGoals, RankingNetwork
from policies.goals.viewpoints.object_features import ObjectFeatureEncoder, map_bounds
from policies.networks.actor_critic import Prediction
from policies.networks.distributions import ArraySpec

_DEVIATION_M = 0.06
_MAX_SHIFT_M = 0.2
# Shifts are learned this many times more slowly, since a few centimetres change a density as much as a whole logit.
_SHIFT_DAMPING = 20
_BESIDE_M = 0.2  # a goal this far to one side of the robot has it look to that side


class SemanticNetwork(RankingNetwork):
    """A ranking network that also reads the objects near each viewpoint, and may shift each one a little.

    Args:
        num_classes: How many classes of object the map has.
        num_viewpoints: How many viewpoints it ranks.
        width: The size of its hidden layers.
    """

    def __init__(self, num_classes: int, num_viewpoints: int = 12, width: int = 64) -> None:
        super().__init__(num_viewpoints, width, ObjectFeatureEncoder(num_classes))
        self.distribution = PointMixture(num_viewpoints)
        self.input_spec["centres"] = ArraySpec((num_viewpoints, 2), np.float32)  # in the unit square
        self.input_spec["sides_m"] = ArraySpec((2,), np.float32)  # of the map that the unit square stands for
        self.shift = nn.Linear(width, 2, bias=False)
        nn.init.zeros_(self.shift.weight)

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        """Return the parameters of a `PointMixture` and the values, for inputs [time, batch, ...]."""
        ranking = self._rank(inputs)
        shifts_m = _MAX_SHIFT_M * (self.shift(ranking.embeddings.detach()).float() / _SHIFT_DAMPING).tanh()
        means = inputs["centres"] + shifts_m / inputs["sides_m"][..., None, :]
        deviations = _DEVIATION_M / inputs["sides_m"]
        outputs = torch.cat([ranking.logits, means.flatten(-2), deviations], dim=-1)
        return Prediction(outputs, ranking.values, memory)


@dataclass(frozen=True)
class SemanticGoals(RankedGoals):
    """Goes to the point that a `SemanticNetwork` draws, and looks around there as the nearest viewpoint would have it.

    Attributes:
        max_steps: A goal is replaced after this many steps.
        min_steps: A goal that has been reached is replaced after this many steps.
    """

    max_steps: int = 25
    min_steps: int = 5

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        """Return the point that the network draws for each of `rows`."""
        candidates = self._find_candidates(situation, rows)
        viewpoints = candidates.viewpoints
        centres_m = _component_centres(candidates, situation.poses[rows])
        corner_m, sides_m = map_bounds(situation, rows)
        inputs = {
            **candidates.inputs,
            "centres": ((centres_m - corner_m[:, None]) / sides_m[:, None]).astype(np.float32),
            "sides_m": sides_m.astype(np.float32),
        }
        policy_output = self.network.choose(rows, inputs, rngs=situation.rngs if situation.sample else None)
        drawn_m = corner_m + self.network.distribution.bounded(policy_output.actions) * sides_m

        distances_m = np.linalg.norm(centres_m - drawn_m[:, None], axis=-1)
        nearest = np.where(viewpoints["utility"] > 0, distances_m, np.inf).argmin(axis=1)
        chosen = viewpoints[np.arange(len(rows)), nearest]
        goals = self.finder.goals(chosen, candidates.trees, situation, rows, steps=self.max_steps)
        travels = chosen["node"][:, None] > 0
        return replace(
            goals,
            points=np.where(travels, drawn_m, goals.points),
            min_steps=self.min_steps,
            policy_output=policy_output,
            paths=None,  # they lead to the viewpoints, not to the points beside them
            heat=partial(self._heat, viewpoints, centres_m, policy_output),
        )


def _component_centres(candidates: Candidates, poses: np.ndarray) -> np.ndarray:
    """Return a point [row, viewpoint, (x, y)] for each viewpoint. A turn on the spot gets one beside the robot."""
    viewpoints = candidates.viewpoints
    ahead_m = np.zeros(viewpoints.shape)
    left_m = _BESIDE_M * np.sign(viewpoints["sweep_rad"])
    beside_robot = from_frame(poses[:, None], np.stack([ahead_m, left_m], axis=-1))
    return np.where(viewpoints["node"][..., None] > 0, candidates.points, beside_robot)
