"""Proximal policy optimisation, for feed-forward and recurrent networks alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple

import numpy as np
import torch
from torch import Tensor

from exploration.training.optimiser import SCHEDULES, Optimiser
from exploration.training.stores import Rollouts

#: From log-probabilities [sample, action] and labels [sample, ...] to a loss, and scalars to log.
LossTerm = Callable[[Tensor, Mapping[str, Tensor]], tuple[Tensor, dict[str, Tensor]]]


@dataclass(frozen=True)
class PpoSettings:
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    clip_schedule: str = "constant"
    epochs: int = 4
    minibatches: int = 4
    entropy_weight: float = 0.01
    value_weight: float = 0.5
    #: The epochs end once one has passed this; 0 is no limit.
    target_kl: float = 0.0
    normalise_advantages: bool = True
    clip_values: bool = False
    #: False leaves only the extra terms, as in pure imitation.
    use_rewards: bool = True


class _Samples(NamedTuple):
    actions: Tensor
    old_log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor
    old_values: Tensor


class Ppo:
    def __init__(self, optimiser: Optimiser, settings: PpoSettings, extra_terms: Sequence[LossTerm] = ()) -> None:
        self._optimiser, self._settings, self._extra_terms = optimiser, settings, extra_terms

    def update(self, rollouts: Rollouts) -> dict[str, float]:
        """Statistics are pooled, so that all workers take the steps that one would take with all their rollouts."""
        optimiser, settings, workers = self._optimiser, self._settings, self._optimiser.workers
        advantages, units = self._normalised_advantages(rollouts), _units(rollouts)
        minibatches = min(settings.minibatches, max(workers.gather(len(units))))
        history: list[tuple[int, dict[str, Tensor]]] = []
        for _ in range(settings.epochs):
            for share in np.array_split(optimiser.rng.permutation(units), minibatches):
                times, rows = _indices(share, len(rollouts.valid))
                samples = int(rollouts.valid[times, rows].sum())
                loss, scalars = self._loss(rollouts, advantages, times, rows) if samples else (None, {})
                optimiser.step(loss, samples)
                history.append((samples, {name: value.detach() for name, value in scalars.items()}))
            if settings.target_kl and self._means(history[-minibatches:]).get("kl", 0) > settings.target_kl:
                break
        return {**self._means(history), "lr": optimiser.rate}

    def _normalised_advantages(self, rollouts: Rollouts) -> np.ndarray:
        if not self._settings.normalise_advantages:
            return rollouts.advantages
        own = rollouts.advantages[rollouts.valid].astype(np.float64)
        count, total, squares = self._optimiser.workers.sum(len(own), own.sum(), (own**2).sum())
        mean = total / count
        return (rollouts.advantages - float(mean)) / float(np.sqrt(max(squares / count - mean**2, 0)) + 1e-6)

    def _means(self, history: Sequence[tuple[int, Mapping[str, Tensor]]]) -> dict[str, float]:
        """Of each minibatch's scalars, over the samples of all workers."""
        sums: dict[str, Any] = defaultdict(float)
        for samples, scalars in history:
            for name, value in scalars.items():
                sums[name] += samples * value
        own = sum(samples for samples, _ in history), {name: float(total) for name, total in sums.items()}
        counts, totals = zip(*self._optimiser.workers.gather(own))
        return {name: sum(one.get(name, 0) for one in totals) / sum(counts) for name in max(totals, key=len)}

    def _loss(
        self, rollouts: Rollouts, advantages: np.ndarray, times: np.ndarray, rows: np.ndarray
    ) -> tuple[Tensor, dict[str, Tensor]]:
        tensor, valid = self._optimiser.tensor, rollouts.valid[times, rows]

        def samples_of(array: np.ndarray) -> Any:
            return tensor(array[times, rows][valid])

        inputs = {name: tensor(array[times, rows]) for name, array in rollouts.inputs.items()}
        memory, starts = tensor(rollouts.memory[times[0], rows[0]]), tensor(rollouts.starts[times, rows])
        logits, values, _ = self._optimiser.network(inputs, memory, starts)
        log_probabilities, values = logits[tensor(valid)].float().log_softmax(-1), values[tensor(valid)].float()
        terms = [
            term(log_probabilities, {name: samples_of(array) for name, array in rollouts.labels.items()})
            for term in self._extra_terms
        ]
        if self._settings.use_rewards:
            arrays = (
                rollouts.actions,
                rollouts.log_probabilities,
                advantages,
                rollouts.returns,
                rollouts.returns - rollouts.advantages,
            )
            terms.append(self._clipped_loss(log_probabilities, values, _Samples(*map(samples_of, arrays))))
        scalars = {name: value for _, logged in terms for name, value in logged.items()}
        return torch.stack([loss for loss, _ in terms]).sum(), scalars

    def _clipped_loss(
        self, log_probabilities: Tensor, values: Tensor, samples: _Samples
    ) -> tuple[Tensor, dict[str, Tensor]]:
        settings = self._settings
        log_ratio = log_probabilities.gather(1, samples.actions[:, None])[:, 0] - samples.old_log_probabilities
        ratio = log_ratio.exp()
        clip = settings.clip * SCHEDULES[settings.clip_schedule](self._optimiser.share_done)
        clipped = ratio.clamp(1 - clip, 1 + clip)
        policy_loss = -torch.minimum(ratio * samples.advantages, clipped * samples.advantages).mean()
        errors = (values - samples.returns).square()
        if settings.clip_values:
            held = samples.old_values + (values - samples.old_values).clamp(-clip, clip)
            errors = torch.maximum(errors, (held - samples.returns).square())
        value_loss = 0.5 * errors.mean()
        entropy = -(log_probabilities.exp() * log_probabilities).sum(-1).mean()
        return policy_loss + settings.value_weight * value_loss - settings.entropy_weight * entropy, {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "kl": (ratio - 1 - log_ratio).mean(),
            "clipped_share": (ratio != clipped).float().mean(),
        }


def _units(rollouts: Rollouts) -> np.ndarray:
    """What minibatches are made of: whole rows if there is a memory, else single decisions (time, row)."""
    return np.flatnonzero(rollouts.valid.any(axis=0)) if rollouts.memory.shape[-1] else np.argwhere(rollouts.valid)


def _indices(units: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Times and rows that broadcast to [time, batch]."""
    return (np.arange(length)[:, None], units[None]) if units.ndim == 1 else (units[None, :, 0], units[None, :, 1])
