"""The terms that can be added to PPO's loss: imitation, an environment's hints, and auxiliary tasks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Callable, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mapper.devices import to_device
from policies.flat.auxiliary import Anchors
from policies.flat.trunk import Trunk
from policies.networks.actor_critic import Prediction
from policies.networks.distributions import Distribution


@dataclass(frozen=True)
class Minibatch:
    """Some stored decisions, and what the network predicts for them with its present weights.

    Attributes:
        prediction: The network's outputs, [time, batch, ...].
        valid: Which decisions are real and not padding, [time, batch]. The valid ones are called samples.
        starts: Whether each decision was the first of its episode, [time, batch].
        actions: The actions that were taken, [time, batch, ...].
        labels: The stored targets by name, for the valid decisions alone: [sample, ...].
        rng: The learner's random stream.
    """

    prediction: Prediction
    valid: np.ndarray
    starts: np.ndarray
    actions: Tensor
    labels: Mapping[str, Tensor]
    rng: np.random.Generator

    def samples(self, tensor: Tensor) -> Tensor:
        """Return the valid entries of a tensor [time, batch, ...], as [sample, ...]."""
        flattened = tensor.flatten(0, 1)
        if self.valid.all():
            return flattened
        # Indexing with a mask would wait for a GPU to count its entries, and indexing with positions does not.
        return flattened[to_device(np.flatnonzero(self.valid), tensor.device)]


class Loss(NamedTuple):
    """One term of the loss.

    Attributes:
        value: The scalar to minimise, with the term's weight applied.
        logged: The scalars to log, by name.
    """

    value: Tensor
    logged: dict[str, Tensor]


#: A function that computes one term of the loss from a minibatch.
LossTerm = Callable[[Minibatch], Loss]


def imitation_loss(minibatch: Minibatch) -> Loss:
    """Return the cross-entropy between the policy and the teacher's actions, which are the labels "teacher"."""
    logits = minibatch.samples(minibatch.prediction.logits).float()
    teacher_actions = minibatch.labels["teacher"]
    cross_entropy = F.cross_entropy(logits, teacher_actions)
    agreement = (logits.argmax(-1) == teacher_actions).float().mean()
    return Loss(cross_entropy, {"imitation_loss": cross_entropy, "agreement": agreement})


@dataclass(frozen=True)
class HintLoss:
    """Pulls the policy towards the action distribution that an environment has suggested for some of its decisions.

    The labels "hint" hold those distributions' parameters, and the labels "hinted" say which decisions have one.

    Attributes:
        distribution: The policy's kind of action distribution.
        weight: The weight of this term in the loss.
    """

    distribution: Distribution
    weight: float

    def __call__(self, minibatch: Minibatch) -> Loss:
        """Return the mean KL divergence from the hints, to which a decision without a hint adds zero."""
        has_hint = minibatch.labels["hinted"]
        logits = minibatch.samples(minibatch.prediction.logits)
        divergences = self.distribution.divergence(minibatch.labels["hint"][has_hint], logits[has_hint])
        mean_divergence = divergences.sum() / len(has_hint)
        logged = {"hint_loss": mean_divergence, "hinted_share": has_hint.float().mean()}
        return Loss(self.weight * mean_divergence, logged)


@dataclass(frozen=True)
class AuxiliaryLoss:
    """The losses of a network's auxiliary tasks, each of which trains a belief (a recurrent state) of its own.

    Attributes:
        network: The network that has the tasks.
        weights: The weight of each task in the loss.
        subsample_share: The share of the decisions on which each task is trained.
        entropy_weight: The weight of the bonus for spreading the policy's attention over all beliefs.
    """

    network: Trunk
    weights: Sequence[float]
    subsample_share: float
    entropy_weight: float

    def __call__(self, minibatch: Minibatch) -> Loss:
        """Return the weighted sum of the tasks' losses, less the bonus for the entropy of the attention."""
        beliefs = minibatch.prediction.beliefs
        assert beliefs is not None
        names = _numbered_if_repeated(self.network.settings.auxiliary_tasks)
        total = minibatch.prediction.values.new_zeros((), dtype=torch.float32)
        logged = {}
        for name, task, belief, weight in zip(names, self.network.auxiliary, beliefs.per_task, self.weights):
            anchors = Anchors.draw(minibatch.valid, minibatch.starts, self.subsample_share, minibatch.rng)
            if len(anchors.times):
                task_loss = task(belief, beliefs.embeddings, minibatch.actions, anchors, minibatch.rng)
            else:
                task_loss = torch.zeros_like(total)
            total = total + weight * task_loss
            logged[f"{name}_loss"] = task_loss
            logged[f"{name}_weight"] = total.new_tensor(weight)

        if beliefs.log_weights is not None:
            log_attention = minibatch.samples(beliefs.log_weights)
            entropy = -(log_attention.exp() * log_attention).sum(-1).mean()
            logged["attention_entropy"] = entropy
            for name, mean_attention in zip(names, log_attention.exp().mean(0)):
                logged[f"{name}_attention"] = mean_attention
            total = total - self.entropy_weight * entropy
        return Loss(total, logged)


def _numbered_if_repeated(names: Sequence[str]) -> list[str]:
    """Return the names with a number after each repetition: "cpc_1", "cpc_1" becomes "cpc_1", "cpc_1_2"."""
    counts: Counter[str] = Counter()
    distinct_names = []
    for name in names:
        counts[name] += 1
        distinct_names.append(name if counts[name] == 1 else f"{name}_{counts[name]}")
    return distinct_names
