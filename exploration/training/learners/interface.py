"""What the trainer asks of a learner."""

from __future__ import annotations

from typing import Protocol

from exploration.rollout.loop import Observer
from exploration.training.algorithms.optimiser import Optimiser


class Learner(Observer, Protocol):
    """Trains one part of the agent. It observes every step of the rollouts, and stores what it will learn from.

    Attributes:
        period: The learner is updated every `period` rounds, if it is ready on any worker.
        optimiser: The optimiser of the part's networks.
    """

    period: int
    optimiser: Optimiser

    @property
    def storage_bytes(self) -> int:
        """The memory that the learner's stored experience can take, in bytes."""
        ...

    @property
    def ready(self) -> bool:
        """Whether this worker has stored anything to learn from."""
        ...

    def update(self) -> dict[str, float]:
        """Learn from the stored experience.

        All workers call this together, even those that are not ready, and must take equally many optimiser steps.

        Returns:
            The scalars to log, by name.
        """
        ...


def learner_name_for(part: str) -> str:
    """Return the name of the learner that trains one of `agent.networks`. In capitals, it is its config section."""
    return "mapper" if part == "pose" else part
