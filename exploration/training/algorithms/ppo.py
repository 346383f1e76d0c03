"""Proximal policy optimisation (PPO; Schulman et al., 2017), for feed-forward and recurrent networks alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from exploration.training.algorithms.loss_terms import Loss, LossTerm, Minibatch
from exploration.training.algorithms.optimiser import Optimiser
from exploration.training.algorithms.rollout_storage import RolloutBatch
from exploration.training.algorithms.schedules import DecaySchedule
from policies.networks.actor_critic import ActorCritic

#: Added to the standard deviation of the advantages before they are divided by it.
_STD_EPSILON = 1e-6


@dataclass(frozen=True)
class PpoSettings:
    """PPO's hyperparameters.

    Attributes:
        gamma: The discount per environment step.
        gae_lambda: GAE's lambda, per decision.
        clip: How far the probability ratio may leave 1 before the objective is clipped.
        clip_schedule: The kind of `DecaySchedule` that `clip` follows.
        epochs: The number of passes over the rollouts in one update.
        minibatches: The number of minibatches in each pass.
        minibatch_size: Above 0, this sets that number instead. It counts the decisions of all workers.
        entropy_weight: The weight of the entropy bonus.
        value_weight: The weight of the critic's loss.
        target_kl: Above 0, no pass follows one whose mean KL divergence was larger than this.
        normalise_advantages: Whether advantages are scaled to mean 0 and standard deviation 1, over all workers.
        clip_values: Whether the critic's change is clipped too.
        use_rewards: Whether PPO's own loss is used. Without it only the extra terms are left, as in pure imitation.
    """

    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    clip_schedule: str = "constant"
    epochs: int = 4
    minibatches: int = 4
    minibatch_size: int = 0
    entropy_weight: float = 0.01
    value_weight: float = 0.5
    target_kl: float = 0.0
    normalise_advantages: bool = True
    clip_values: bool = False
    use_rewards: bool = True


class _Targets(NamedTuple):
    """What PPO's loss compares the network's outputs with. Each is [sample]."""

    old_log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor
    old_values: Tensor


class _StepRecord(NamedTuple):
    """The scalars of one gradient step, and the number of this worker's samples that they are means over."""

    num_samples: int
    logged: Mapping[str, Tensor]


class _RolloutInputs:
    """The network's inputs in a batch of rollouts, from which minibatches are taken.

    With a storage device, they travel there once for all passes. Otherwise each minibatch travels when it is needed.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray], optimiser: Optimiser) -> None:
        self._arrays = arrays
        self._to_tensor = optimiser.to_tensor
        self._on_device = None
        if optimiser.storage_device is not None:
            self._on_device = {name: optimiser.to_tensor(array) for name, array in arrays.items()}

    def at(self, times: np.ndarray, rows: np.ndarray) -> dict[str, Tensor]:
        """Return the inputs [time, batch, ...] of the decisions at these indices, on the network's device."""
        if self._on_device is None:
            return {name: self._to_tensor(array[times, rows]) for name, array in self._arrays.items()}
        indices = self._to_tensor(times), self._to_tensor(rows)
        return {name: tensor[indices] for name, tensor in self._on_device.items()}


class Ppo:
    """Updates an actor-critic network from batches of rollouts.

    Statistics are pooled over the workers, so together they take the steps that one would take with all their rollouts.

    Args:
        optimiser: The optimiser, whose network must be an `ActorCritic`.
        settings: The hyperparameters.
        extra_terms: Terms that are added to the loss.
    """

    def __init__(self, optimiser: Optimiser, settings: PpoSettings, extra_terms: Sequence[LossTerm] = ()) -> None:
        assert isinstance(optimiser.network, ActorCritic)
        self._network = optimiser.network
        self._optimiser = optimiser
        self._workers = optimiser.workers
        self._settings = settings
        self._extra_terms = extra_terms
        self._clip_schedule = DecaySchedule(settings.clip_schedule)

    def update(self, rollouts: RolloutBatch) -> dict[str, float]:
        """Make several passes over the rollouts, with a gradient step for each minibatch. All workers call it together.

        Returns:
            The scalars to log: the learning rate, and the means of the losses and diagnostics over all samples.
        """
        targets = self._stack_targets(rollouts)
        inputs = _RolloutInputs(rollouts.inputs, self._optimiser)
        sequences = _sequences(rollouts)
        num_minibatches = self._num_minibatches(len(sequences), num_decisions=int(rollouts.valid.sum()))
        target_kl = self._settings.target_kl

        records: list[_StepRecord] = []
        for _ in range(self._settings.epochs):
            minibatches = np.array_split(self._optimiser.rng.permutation(sequences), num_minibatches)
            epoch_records = [self._gradient_step(rollouts, inputs, targets, minibatch) for minibatch in minibatches]
            records += epoch_records
            if target_kl and self._pooled_means(epoch_records).get("kl", 0) > target_kl:
                break

        scalars = self._pooled_means(records)
        scalars["lr"] = self._optimiser.learning_rate
        if "kl" in scalars:
            self._optimiser.adapt_learning_rate(scalars["kl"])
        return scalars

    def _stack_targets(self, rollouts: RolloutBatch) -> np.ndarray:
        """Return the fields of `_Targets` as one array [field, time, row], so that they reach a GPU in one copy."""
        advantages = rollouts.advantages
        if self._settings.normalise_advantages:
            advantages = self._normalised_advantages(rollouts)
        old_values = rollouts.returns - rollouts.advantages
        return np.stack([rollouts.log_probabilities, advantages, rollouts.returns, old_values])

    def _normalised_advantages(self, rollouts: RolloutBatch) -> np.ndarray:
        advantages = rollouts.advantages[rollouts.valid].astype(np.float64)
        count, total, total_of_squares = self._workers.all_sum(len(advantages), advantages.sum(), (advantages**2).sum())
        mean = total / count
        variance = max(total_of_squares / count - mean**2, 0)
        return (rollouts.advantages - float(mean)) / float(np.sqrt(variance) + _STD_EPSILON)

    def _num_minibatches(self, num_sequences: int, num_decisions: int) -> int:
        """Return the number of minibatches in a pass, which is the same on all workers."""
        sequence_counts, decision_counts = zip(*self._workers.all_gather((num_sequences, num_decisions)))
        wanted = self._settings.minibatches
        if self._settings.minibatch_size:
            wanted = max(round(sum(decision_counts) / self._settings.minibatch_size), 1)
        return min(wanted, max(sequence_counts))

    def _gradient_step(
        self, rollouts: RolloutBatch, inputs: _RolloutInputs, targets: np.ndarray, sequences: np.ndarray
    ) -> _StepRecord:
        """Take a gradient step on the minibatch that is made of these sequences."""
        times, rows = _time_and_row_indices(sequences, length=len(rollouts.valid))
        num_samples = int(rollouts.valid[times, rows].sum())
        if num_samples == 0:  # Another worker has samples, and needs this one to take part in the step.
            self._optimiser.step(None)
            return _StepRecord(num_samples=0, logged={})

        minibatch = self._run_network(rollouts, inputs.at(times, rows), times, rows)
        terms = [term(minibatch) for term in self._extra_terms]
        if self._settings.use_rewards:
            sample_targets = self._optimiser.to_tensor(targets[:, times, rows][:, minibatch.valid])
            terms.append(self._ppo_loss(minibatch, _Targets._make(sample_targets.unbind())))
        loss = terms[0].value
        for term in terms[1:]:
            loss = loss + term.value
        self._optimiser.step(loss, num_samples)

        logged = {name: value.detach() for term in terms for name, value in term.logged.items()}
        return _StepRecord(num_samples, logged)

    def _run_network(
        self, rollouts: RolloutBatch, inputs: Mapping[str, Tensor], times: np.ndarray, rows: np.ndarray
    ) -> Minibatch:
        """Run the network on the stored decisions at these indices, from the recurrent state of the first of them."""
        to_tensor = self._optimiser.to_tensor
        valid = rollouts.valid[times, rows]
        starts = rollouts.starts[times, rows]
        first_memory = to_tensor(rollouts.memory[times[0], rows[0]])
        return Minibatch(
            prediction=self._network(inputs, first_memory, to_tensor(starts)),
            valid=valid,
            starts=starts,
            actions=to_tensor(rollouts.actions[times, rows]),
            labels={name: to_tensor(array[times, rows][valid]) for name, array in rollouts.labels.items()},
            rng=self._optimiser.rng,
        )

    def _ppo_loss(self, minibatch: Minibatch, targets: _Targets) -> Loss:
        """Return the clipped surrogate loss, plus the critic's loss, less the entropy bonus."""
        settings = self._settings
        distribution = self._network.distribution
        clip = settings.clip * self._clip_schedule(self._optimiser.share_done)

        logits = minibatch.samples(minibatch.prediction.logits)
        actions = minibatch.samples(minibatch.actions)
        log_probabilities, entropies = distribution.evaluate_actions(logits, actions, minibatch.rng)
        log_ratio = log_probabilities - targets.old_log_probabilities
        ratio = log_ratio.exp()
        with torch.no_grad():
            clipped_ratio = ratio.clamp(1 - clip, 1 + clip)
            excess = ratio - clipped_ratio
            clipped_share = excess.count_nonzero() / len(excess)
            if distribution.perturbs:
                # Robust policy optimisation (RPO) adds noise to the mean. That is no change of the policy, so it must
                # not count towards the divergence, which stops the epochs and lowers the learning rate.
                unperturbed_log_probabilities, _ = distribution.evaluate_actions(logits, actions)
                log_ratio = unperturbed_log_probabilities - targets.old_log_probabilities
            kl = (log_ratio.expm1() - log_ratio).mean()

        # This takes the lesser of the clipped and the plain objective, with a cheaper gradient than `minimum` has.
        pessimistic_ratio = torch.where(excess * targets.advantages > 0, clipped_ratio, ratio)
        policy_loss = (pessimistic_ratio * -targets.advantages).mean()
        value_loss = self._value_loss(minibatch, targets, clip)
        entropy = entropies.mean()
        loss = policy_loss.add(value_loss, alpha=settings.value_weight)
        if settings.entropy_weight:
            loss = loss.sub(entropy, alpha=settings.entropy_weight)
        logged = {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "kl": kl,
            "clipped_share": clipped_share,
        }
        return Loss(loss, logged)

    def _value_loss(self, minibatch: Minibatch, targets: _Targets, clip: float) -> Tensor:
        """Return half the critic's mean squared error, or the network's own loss if it predicts a histogram."""
        value_logits = minibatch.prediction.value_logits
        if value_logits is not None:
            return self._network.value_errors(minibatch.samples(value_logits), targets.returns).mean()
        values = minibatch.samples(minibatch.prediction.values).float()
        if not self._settings.clip_values:
            return F.mse_loss(values, targets.returns) / 2
        clipped_values = targets.old_values + (values - targets.old_values).clamp(-clip, clip)
        errors = (values - targets.returns).square()
        clipped_errors = (clipped_values - targets.returns).square()
        return torch.maximum(errors, clipped_errors).mean() / 2

    def _pooled_means(self, records: Sequence[_StepRecord]) -> dict[str, float]:
        """Return the mean of each logged scalar over the samples of all workers."""
        records = [record for record in records if record.num_samples]
        sample_counts = [record.num_samples for record in records]
        names = records[0].logged if records else {}
        totals = {}
        for name in names:
            step_means = torch.stack([record.logged[name] for record in records]).tolist()
            totals[name] = float(np.dot(sample_counts, step_means))

        all_counts, all_totals = zip(*self._workers.all_gather((sum(sample_counts), totals)))
        all_names = max(all_totals, key=len)  # A worker without samples has logged nothing.
        return {
            name: sum(worker_totals.get(name, 0) for worker_totals in all_totals) / sum(all_counts)
            for name in all_names
        }


def _sequences(rollouts: RolloutBatch) -> np.ndarray:
    """Return the sequences that are shuffled into minibatches.

    A recurrent network must see a row's decisions in order, so each sequence is a whole row and the result is [n].
    For a feed-forward network each is a single decision, and the result is [n, 2], with the columns (time, row).
    """
    is_recurrent = rollouts.memory.shape[-1] > 0
    if is_recurrent:
        return np.flatnonzero(rollouts.valid.any(axis=0))
    return np.argwhere(rollouts.valid)


def _time_and_row_indices(sequences: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return indices into the rollouts' arrays that select some of `_sequences`. They broadcast to [time, batch]."""
    are_whole_rows = sequences.ndim == 1
    if are_whole_rows:
        return np.arange(length)[:, None], sequences[None]
    times, rows = sequences.T
    return times[None], rows[None]
