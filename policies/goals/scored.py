"""A ranking network whose scores come from a module of the user's, such as a transformer over the viewpoints."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Callable

import torch
from torch import Tensor, nn

from mapper.errors import InputError
from policies.goals.ranked import EMPTY_LOGIT, UTILITY_WEIGHT, ViewpointNetwork
from policies.goals.viewpoints.columns import LOG_UTILITY, PRESENT
from policies.goals.viewpoints.encoder import FeatureEncoder
from policies.networks.actor_critic import Prediction

#: Given the number of features of a viewpoint, this returns a module whose `forward(features, present, context)` takes
#: float32 [batch, viewpoint, feature], bool [batch, viewpoint] and float32 [batch, 2], and returns scores [batch,
#: viewpoint].
ScorerFactory = Callable[[int], nn.Module]


class ScoredNetwork(ViewpointNetwork):
    """Makes a policy of a module that only scores viewpoints, by adding the mask, the distribution and a critic.

    Args:
        make_scorer: Makes that module.
        num_viewpoints: How many viewpoints it scores.
        critic_width: The size of the critic's hidden layers.
        encoder: Further features of each viewpoint, if any.
        utility_weight: A viewpoint's logit is its score plus this times the logarithm of its utility.
    """

    def __init__(
        self,
        make_scorer: ScorerFactory,
        num_viewpoints: int = 12,
        critic_width: int = 64,
        encoder: FeatureEncoder | None = None,
        utility_weight: float = UTILITY_WEIGHT,
    ) -> None:
        super().__init__(num_viewpoints, encoder)
        self._utility_weight = utility_weight
        # PPO's update must compute the same scores as the rollout did, so dropout and batch statistics are turned off.
        self.scorer = make_scorer(self.num_features).eval()
        self._add_critic(critic_width)

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        """Return each viewpoint's logit and the values, for inputs [time, batch, ...]. The network has no memory."""
        features = self._features(inputs)
        present = features[..., PRESENT] > 0
        present[..., 0] = True  # Attention over no viewpoint at all would give NaN.
        scores = self._scores(features.flatten(0, 1), present.flatten(0, 1), inputs["context"].flatten(0, 1))
        logits = self._utility_weight * features[..., LOG_UTILITY] + scores.reshape(present.shape)
        return Prediction(torch.where(present, logits, EMPTY_LOGIT), self._values(inputs, features), memory)

    def _scores(self, features: Tensor, present: Tensor, context: Tensor) -> Tensor:
        scores = self.scorer(features, present, context)
        if not torch.is_tensor(scores) or scores.shape != present.shape:
            found = f"shape {tuple(scores.shape)}" if torch.is_tensor(scores) else type(scores).__name__
            raise InputError(
                f"{type(self.scorer).__name__}.forward must return scores of shape {tuple(present.shape)}, one for "
                f"each viewpoint, not {found}."
            )
        return scores
