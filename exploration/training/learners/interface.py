"""What the trainer asks of a part that learns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from exploration.rollout.loop import Observer
from exploration.training.algorithms.optimiser import Optimiser
from policies.networks.distributions import ArraySpec


class Learner(Observer, Protocol):
    """Fills its store in `observe`, and is updated every `period` rounds if it is ready on any worker."""

    period: int
    optimiser: Optimiser

    @property
    def storage_bytes(self) -> int: ...

    @property
    def ready(self) -> bool: ...

    def update(self) -> dict[str, float]:
        """Learn from the store, in as many optimiser steps as on every other worker. Returns the scalars to log."""
        ...


def spec_bytes(spec: Mapping[str, ArraySpec]) -> int:
    return sum(int(np.prod(shape)) * np.dtype(dtype).itemsize for shape, dtype in spec.values())
