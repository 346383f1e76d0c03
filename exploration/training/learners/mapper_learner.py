"""The learner of the mapper, whose networks are all trained with supervision from one replay buffer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from exploration.rollout.loop import Transition
from exploration.training.algorithms.optimiser import Optimiser
from exploration.training.algorithms.replay_buffer import DeviceReplayBuffer, ReplayBuffer
from policies.networks.distributions import ArraySpec


@dataclass(frozen=True)
class ReplaySettings:
    """How the mapper's replay buffer is filled and used.

    Attributes:
        capacity: How many examples the buffer holds.
        keep_every: A robot adds an example every so many steps, since consecutive frames are much alike.
        batch_size: The number of examples in a gradient step.
        num_batches: The number of gradient steps in an update.
    """

    capacity: int = 20_000
    keep_every: int = 4
    batch_size: int = 32
    num_batches: int = 24


class SupervisedTask(Protocol):
    """What one of the mapper's networks keeps of a step, and the loss by which it learns from that.

    Attributes:
        spec: The shape and dtype of each named array of one example. The names must differ from other tasks'.
    """

    spec: dict[str, ArraySpec]

    def make_examples(self, transition: Transition, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Make the inputs and labels of an example for each of some robots.

        Args:
            transition: The step that they have just taken.
            rows: The robots' rows in the batch.

        Returns:
            An array [len(rows), ...] for each name of `spec`.
        """
        ...

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Compute the task's losses, which are summed with those of the other tasks.

        Args:
            batch: A tensor [example, ...] for each name of `spec`, on the network's device.

        Returns:
            Each scalar loss, under the name by which it is logged.
        """
        ...

    def take_scores(self) -> dict[str, float]:
        """Return any further scalars to log, from the examples that were made since the last call."""
        ...


def replay_spec(tasks: Sequence[SupervisedTask]) -> dict[str, ArraySpec]:
    """Return the shapes and dtypes of an example that serves all these tasks."""
    return {name: spec for task in tasks for name, spec in task.spec.items()}


class MapperLearner:
    """Trains the mapper's networks on examples that are labelled with the simulator's ground truth.

    Args:
        tasks: A task for each network.
        optimiser: The optimiser of all those networks.
        settings: How the replay buffer is filled and used.
        period: The number of rounds between updates.
    """

    name = "mapper"

    def __init__(
        self, tasks: Sequence[SupervisedTask], optimiser: Optimiser, settings: ReplaySettings, period: int
    ) -> None:
        self.period = period
        self.optimiser = optimiser
        self._tasks = tasks
        self._settings = settings
        self._replay: ReplayBuffer | DeviceReplayBuffer
        if optimiser.storage_device is None:
            self._replay = ReplayBuffer(replay_spec(tasks), settings.capacity)
        else:
            self._replay = DeviceReplayBuffer(replay_spec(tasks), settings.capacity, optimiser.storage_device)

    @property
    def storage_bytes(self) -> int:
        """The memory that the replay buffer takes once it is full, in bytes."""
        return self._replay.nbytes

    @property
    def ready(self) -> bool:
        """Whether this worker's replay buffer has an example."""
        return len(self._replay) > 0

    def observe(self, transition: Transition) -> None:
        """Add an example to the replay buffer for each robot whose turn it is."""
        is_due = transition.state.steps[transition.rows] % self._settings.keep_every == 0
        rows = transition.rows[is_due]
        rows = rows[~transition.step.final_truth.away[rows]]  # The layout says nothing of another floor.
        if len(rows) == 0:
            return
        examples = {}
        for task in self._tasks:
            examples.update(task.make_examples(transition, rows))
        self._replay.add(examples)

    def update(self) -> dict[str, float]:
        """Take gradient steps on batches from the replay buffer, and return the mean losses and the tasks' scores."""
        if not self.ready:  # Another worker is, and needs this one to take part in its steps.
            for _ in range(self._settings.num_batches):
                self.optimiser.step(None)
            return {}

        loss_history = []
        for _ in range(self._settings.num_batches):
            losses = self._losses_of_next_batch()
            stacked_losses = torch.stack(list(losses.values()))
            self.optimiser.step(stacked_losses.sum())
            loss_history.append(stacked_losses.detach())

        mean_losses = torch.stack(loss_history).mean(0).tolist()
        scalars = dict(zip(losses, mean_losses))
        for task in self._tasks:
            scalars.update(task.take_scores())
        return scalars

    def _losses_of_next_batch(self) -> dict[str, Tensor]:
        if isinstance(self._replay, DeviceReplayBuffer):
            batch = self._replay.sample(self._settings.batch_size, self.optimiser.rng)
        else:
            examples = self._replay.sample(self._settings.batch_size, self.optimiser.rng)
            batch = {name: self.optimiser.to_tensor(array) for name, array in examples.items()}
        losses = {}
        for task in self._tasks:
            losses.update(task.losses(batch))
        return losses
