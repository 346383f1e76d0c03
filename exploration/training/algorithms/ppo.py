"""Proximal policy optimisation, for feed-forward and recurrent networks alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from exploration.training.algorithms.loss_terms import LossTerm, Minibatch
from exploration.training.algorithms.optimiser import Optimiser
from exploration.training.algorithms.schedules import Decay
from exploration.training.algorithms.storage import Rollouts
from policies.networks.actor_critic import ActorCritic


@dataclass(frozen=True)
class PpoSettings:
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    clip_schedule: str = "constant"
    epochs: int = 4
    minibatches: int = 4
    #: In decisions of all workers; if given, it sets their number.
    minibatch_size: int = 0
    entropy_weight: float = 0.01
    value_weight: float = 0.5
    #: The epochs end once one has passed this; 0 is no limit.
    target_kl: float = 0.0
    normalise_advantages: bool = True
    clip_values: bool = False
    #: False leaves only the extra terms, as in pure imitation.
    use_rewards: bool = True


class Ppo:
    def __init__(self, optimiser: Optimiser, settings: PpoSettings, extra_terms: Sequence[LossTerm] = ()) -> None:
        self._optimiser, self._settings, self._extra_terms = optimiser, settings, extra_terms
        assert isinstance(optimiser.network, ActorCritic)
        self._network = optimiser.network

    def update(self, rollouts: Rollouts) -> dict[str, float]:
        """Statistics are pooled, so that all workers take the steps that one would take with all their rollouts."""
        optimiser, settings, workers = self._optimiser, self._settings, self._optimiser.workers
        old_values, units = rollouts.returns - rollouts.advantages, _units(rollouts)
        columns = (rollouts.log_probabilities, self._normalised_advantages(rollouts), rollouts.returns, old_values)
        targets = np.stack(columns)
        counts, decisions = zip(*workers.all_gather((len(units), int(rollouts.valid.sum()))))
        wanted = (
            max(round(sum(decisions) / settings.minibatch_size), 1) if settings.minibatch_size else settings.minibatches
        )
        minibatches = min(wanted, max(counts))
        history: list[tuple[int, dict[str, Tensor]]] = []
        for _ in range(settings.epochs):
            for share in np.array_split(optimiser.rng.permutation(units), minibatches):
                times, rows = _indices(share, len(rollouts.valid))
                samples = int(rollouts.valid[times, rows].sum())
                loss, logged = self._loss(rollouts, targets, times, rows) if samples else (None, {})
                optimiser.step(loss, samples)
                history.append((samples, {name: value.detach() for name, value in logged.items()}))
            if settings.target_kl and self._means(history[-minibatches:]).get("kl", 0) > settings.target_kl:
                break
        scalars = {**self._means(history), "lr": optimiser.rate}
        if "kl" in scalars:
            optimiser.adapt(scalars["kl"])
        return scalars

    def _normalised_advantages(self, rollouts: Rollouts) -> np.ndarray:
        if not self._settings.normalise_advantages:
            return rollouts.advantages
        own = rollouts.advantages[rollouts.valid].astype(np.float64)
        count, total, squares = self._optimiser.workers.all_sum(len(own), own.sum(), (own**2).sum())
        mean = total / count
        return (rollouts.advantages - float(mean)) / float(np.sqrt(max(squares / count - mean**2, 0)) + 1e-6)

    def _means(self, history: Sequence[tuple[int, Mapping[str, Tensor]]]) -> dict[str, float]:
        """Of each minibatch's scalars, over the samples of all workers."""
        weights, logged = [samples for samples, _ in history if samples], [one for samples, one in history if samples]
        columns = {name: torch.stack([one[name] for one in logged]).tolist() for name in next(iter(logged), ())}
        own = sum(weights), {name: float(np.dot(weights, column)) for name, column in columns.items()}
        counts, totals = zip(*self._optimiser.workers.all_gather(own))
        return {name: sum(one.get(name, 0) for one in totals) / sum(counts) for name in max(totals, key=len)}

    def _loss(
        self, rollouts: Rollouts, targets: np.ndarray, times: np.ndarray, rows: np.ndarray
    ) -> tuple[Tensor, dict[str, Tensor]]:
        tensor, valid = self._optimiser.tensor, rollouts.valid[times, rows]
        inputs = {name: tensor(array[times, rows]) for name, array in rollouts.inputs.items()}
        starts = rollouts.starts[times, rows]
        prediction = self._network(inputs, tensor(rollouts.memory[times[0], rows[0]]), tensor(starts))
        labels = {name: tensor(array[times, rows][valid]) for name, array in rollouts.labels.items()}
        batch = Minibatch(prediction, valid, starts, tensor(rollouts.actions[times, rows]), labels, self._optimiser.rng)
        terms = [term(batch) for term in self._extra_terms]
        if self._settings.use_rewards:
            terms.append(self._clipped_loss(batch, *tensor(targets[:, times, rows][:, valid]).unbind()))
        scalars = {name: value for _, logged in terms for name, value in logged.items()}
        return reduce(torch.add, (loss for loss, _ in terms)), scalars

    def _clipped_loss(
        self, batch: Minibatch, old_log_probabilities: Tensor, advantages: Tensor, returns: Tensor, old_values: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        settings, distribution = self._settings, self._network.distribution
        outputs, actions = batch.samples(batch.prediction.logits), batch.samples(batch.actions)
        log_probabilities, entropies = distribution.evaluate_actions(outputs, actions, batch.rng)
        log_ratio = log_probabilities - old_log_probabilities
        ratio, clip = log_ratio.exp(), settings.clip * Decay(settings.clip_schedule)(self._optimiser.share_done)
        with torch.no_grad():
            clipped = ratio.clamp(1 - clip, 1 + clip)
            excess = ratio - clipped
            # RPO's noise is no change of the policy, and must not stop the epochs or lower the rate.
            moved = (
                distribution.evaluate_actions(outputs, actions)[0] - old_log_probabilities
                if distribution.perturbs
                else log_ratio
            )
            logged = {"kl": (moved.expm1() - moved).mean(), "clipped_share": excess.count_nonzero() / len(excess)}
        # The lesser of the clipped and the plain objective, with a cheaper gradient than `minimum` has.
        policy_loss = (torch.where(excess * advantages > 0, clipped, ratio) * -advantages).mean()
        value_loss, entropy = self._value_loss(batch, returns, old_values, clip), entropies.mean()
        loss = policy_loss.add(value_loss, alpha=settings.value_weight)
        if settings.entropy_weight:
            loss = loss.sub(entropy, alpha=settings.entropy_weight)
        return loss, {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy, **logged}

    def _value_loss(self, batch: Minibatch, returns: Tensor, old_values: Tensor, clip: float) -> Tensor:
        if batch.prediction.value_logits is not None:
            return self._network.value_errors(batch.samples(batch.prediction.value_logits), returns).mean()
        values = batch.samples(batch.prediction.values).float()
        if not self._settings.clip_values:
            return F.mse_loss(values, returns) / 2
        held = old_values + (values - old_values).clamp(-clip, clip)
        return torch.maximum((values - returns).square(), (held - returns).square()).mean() / 2


def _units(rollouts: Rollouts) -> np.ndarray:
    """What minibatches are made of: whole rows if there is a memory, else single decisions (time, row)."""
    return np.flatnonzero(rollouts.valid.any(axis=0)) if rollouts.memory.shape[-1] else np.argwhere(rollouts.valid)


def _indices(units: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Times and rows that broadcast to [time, batch]."""
    return (np.arange(length)[:, None], units[None]) if units.ndim == 1 else (units[None, :, 0], units[None, :, 1])
