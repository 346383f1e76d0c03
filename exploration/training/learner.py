"""What the trainer asks of a part that learns, and the optimiser that they all use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from exploration.rollout import Observer
from mapper.errors import InputError
from policies.actor_critic import ArraySpec


@dataclass(frozen=True)
class AdamSettings:
    rate: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-5
    max_gradient_norm: float = 0.5


class Optimiser:
    """Adam with a gradient limit, and the random stream from which its learner draws minibatches."""

    def __init__(self, name: str, network: nn.Module, settings: AdamSettings, rng: np.random.Generator) -> None:
        self.network, self.rng, self.steps = network, rng, 0
        self._name, self._max_norm = name, settings.max_gradient_norm
        self._adam = torch.optim.Adam(network.parameters(), settings.rate, settings.betas, settings.eps, foreach=True)

    def step(self, loss: Tensor) -> None:
        self._adam.zero_grad()
        loss.backward()
        if not nn.utils.clip_grad_norm_(self.network.parameters(), self._max_norm, foreach=True).isfinite():
            raise InputError(
                f"The {self._name} learner's gradient is not finite; the last checkpoint is untouched. "
                f"Try a lower {self._name.upper()}.ADAM.LR in a new --out, with TRAIN.INITIAL_WEIGHTS to go on."
            )
        self._adam.step()
        self.steps += 1

    def tensor(self, array: np.ndarray) -> Tensor:
        """The array on the network's device."""
        return torch.from_numpy(array).to(next(self.network.parameters()).device)

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self._adam.state_dict(), "rng": self.rng.bit_generator.state, "steps": self.steps}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._adam.load_state_dict(state["adam"])
        self.rng.bit_generator.state, self.steps = state["rng"], state["steps"]


class Learner(Observer, Protocol):
    """Fills its store in `observe`, and is updated every `period` rounds if it is ready."""

    period: int
    optimiser: Optimiser

    @property
    def store_bytes(self) -> int: ...

    @property
    def ready(self) -> bool: ...

    def update(self) -> dict[str, float]:
        """Learn from the store. Returns the scalars to log."""
        ...


def spec_bytes(spec: Mapping[str, ArraySpec]) -> int:
    return sum(int(np.prod(shape)) * np.dtype(dtype).itemsize for shape, dtype in spec.values())
