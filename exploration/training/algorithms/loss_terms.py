"""What can be added to PPO's loss."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Callable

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
    """Decisions [time, batch], and what the network now makes of them. `labels` are of the valid ones alone."""

    prediction: Prediction
    valid: np.ndarray
    starts: np.ndarray
    actions: Tensor
    labels: Mapping[str, Tensor]
    rng: np.random.Generator

    def samples(self, tensor: Tensor) -> Tensor:
        """From [time, batch, ...] to the valid ones, [sample, ...]."""
        every = tensor.flatten(0, 1)
        # Places and not a mask, whose count a GPU would have to be asked for.
        return every if self.valid.all() else every[to_device(np.flatnonzero(self.valid), tensor.device)]


#: Gives a loss, and scalars to log.
LossTerm = Callable[[Minibatch], tuple[Tensor, dict[str, Tensor]]]


def imitation_loss(batch: Minibatch) -> tuple[Tensor, dict[str, Tensor]]:
    logits, taught = batch.samples(batch.prediction.logits).float(), batch.labels["teacher"]
    loss = F.cross_entropy(logits, taught)
    return loss, {"imitation_loss": loss, "agreement": (logits.argmax(-1) == taught).float().mean()}


@dataclass(frozen=True)
class HintLoss:
    """Pulls the policy towards the distribution that an environment has named for a decision."""

    distribution: Distribution
    weight: float

    def __call__(self, batch: Minibatch) -> tuple[Tensor, dict[str, Tensor]]:
        hinted, outputs = batch.labels["hinted"], batch.samples(batch.prediction.logits)
        loss = self.distribution.divergence(batch.labels["hint"][hinted], outputs[hinted]).sum() / len(hinted)
        return self.weight * loss, {"hint_loss": loss, "hinted_share": hinted.float().mean()}


@dataclass(frozen=True)
class AuxiliaryLoss:
    """The network's auxiliary tasks, each on a `share` of the steps, and a bonus for attending to all beliefs."""

    network: Trunk
    weights: Sequence[float]
    share: float
    entropy_weight: float

    def __call__(self, batch: Minibatch) -> tuple[Tensor, dict[str, Tensor]]:
        beliefs, names = batch.prediction.beliefs, self.network.settings.auxiliary_tasks
        assert beliefs is not None
        total, scalars = batch.prediction.values.new_zeros((), dtype=torch.float32), {}
        labels = [
            name + f"_{names[:index].count(name) + 1}" * (name in names[:index]) for index, name in enumerate(names)
        ]
        for label, task, own, weight in zip(labels, self.network.auxiliary, beliefs.per_task, self.weights):
            anchors = Anchors.draw(batch.valid, batch.starts, self.share, batch.rng)
            loss = task(own, beliefs.embeddings, batch.actions, anchors, batch.rng) if len(anchors.times) else 0 * total
            total = total + weight * loss
            scalars.update({f"{label}_loss": loss, f"{label}_weight": total.new_tensor(weight)})
        if beliefs.log_weights is not None:
            logs = batch.samples(beliefs.log_weights)
            entropy = scalars["attention_entropy"] = -(logs.exp() * logs).sum(-1).mean()
            scalars.update({f"{label}_attention": share for label, share in zip(labels, logs.exp().mean(0))})
            total = total - self.entropy_weight * entropy
        return total, scalars
