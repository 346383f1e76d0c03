"""Proximal policy optimisation, for feed-forward and recurrent networks alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple

import numpy as np
import torch
from torch import Tensor

from exploration.training.learner import Optimiser
from exploration.training.stores import Rollouts

#: From log-probabilities [sample, action] and labels [sample, ...] to a loss, and scalars to log.
LossTerm = Callable[[Tensor, Mapping[str, Tensor]], tuple[Tensor, dict[str, Tensor]]]


@dataclass(frozen=True)
class PpoSettings:
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    epochs: int = 4
    minibatches: int = 4
    entropy_weight: float = 0.01
    value_weight: float = 0.5
    #: False leaves only the extra terms, as in pure imitation.
    use_rewards: bool = True


class _Samples(NamedTuple):
    actions: Tensor
    old_log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor


class Ppo:
    def __init__(self, optimiser: Optimiser, settings: PpoSettings, extra_terms: Sequence[LossTerm] = ()) -> None:
        self._optimiser, self._settings, self._extra_terms = optimiser, settings, extra_terms

    def update(self, rollouts: Rollouts) -> dict[str, float]:
        advantages = rollouts.advantages[rollouts.valid]
        normalised = (rollouts.advantages - advantages.mean()) / (advantages.std() + 1e-6)
        logged = defaultdict(list)
        for _ in range(self._settings.epochs):
            for times, rows in self._minibatches(rollouts):
                loss, scalars = self._loss(rollouts, normalised, times, rows)
                self._optimiser.step(loss)
                for name, value in scalars.items():
                    logged[name].append(value.detach())
        return {name: torch.stack(values).mean().item() for name, values in logged.items()}

    def _minibatches(self, rollouts: Rollouts) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Indices that broadcast to [time, batch]: whole rows if there is a memory, else single decisions."""
        rng, count = self._optimiser.rng, self._settings.minibatches
        if rollouts.memory.shape[-1]:
            rows = rng.permutation(np.flatnonzero(rollouts.valid[0]))
            for share in np.array_split(rows, min(count, len(rows))):
                yield np.arange(len(rollouts.valid))[:, None], share[None]
        else:
            decisions = rng.permutation(np.argwhere(rollouts.valid))
            for share in np.array_split(decisions, min(count, len(decisions))):
                yield share[None, :, 0], share[None, :, 1]

    def _loss(
        self, rollouts: Rollouts, advantages: np.ndarray, times: np.ndarray, rows: np.ndarray
    ) -> tuple[Tensor, dict[str, Tensor]]:
        tensor, valid = self._optimiser.tensor, rollouts.valid[times, rows]

        def samples_of(array: np.ndarray) -> Any:
            return tensor(array[times, rows][valid])

        inputs = {name: tensor(array[times, rows]) for name, array in rollouts.inputs.items()}
        memory, starts = tensor(rollouts.memory[times[0], rows[0]]), tensor(rollouts.starts[times, rows])
        logits, values, _ = self._optimiser.network(inputs, memory, starts)
        log_probabilities, values = logits[tensor(valid)].log_softmax(-1), values[tensor(valid)]
        terms = [
            term(log_probabilities, {name: samples_of(array) for name, array in rollouts.labels.items()})
            for term in self._extra_terms
        ]
        if self._settings.use_rewards:
            arrays = (rollouts.actions, rollouts.log_probabilities, advantages, rollouts.returns)
            terms.append(self._clipped_loss(log_probabilities, values, _Samples(*map(samples_of, arrays))))
        scalars = {name: value for _, logged in terms for name, value in logged.items()}
        return torch.stack([loss for loss, _ in terms]).sum(), scalars

    def _clipped_loss(
        self, log_probabilities: Tensor, values: Tensor, samples: _Samples
    ) -> tuple[Tensor, dict[str, Tensor]]:
        settings = self._settings
        log_ratio = log_probabilities.gather(1, samples.actions[:, None])[:, 0] - samples.old_log_probabilities
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        policy_loss = -torch.minimum(ratio * samples.advantages, clipped * samples.advantages).mean()
        value_loss = 0.5 * (values - samples.returns).square().mean()
        entropy = -(log_probabilities.exp() * log_probabilities).sum(-1).mean()
        return policy_loss + settings.value_weight * value_loss - settings.entropy_weight * entropy, {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "kl": (ratio - 1 - log_ratio).mean(),
            "clipped_share": (ratio != clipped).float().mean(),
        }
