"""The optimiser that every learner uses."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from exploration.distributed.workers import Workers
from exploration.training.algorithms.muon import step_muon
from exploration.training.algorithms.schedules import Decay
from mapper.devices import HOST, to_device
from mapper.errors import InputError

_KL_FACTOR, _KL_RANGE = 1.5, (0.01, 10.0)
_MOMENTS = ("exp_avg", "exp_avg_sq", "step")


@dataclass(frozen=True)
class AdamSettings:
    rate: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-5
    max_gradient_norm: float = 0.5
    decay: Decay = field(default_factory=Decay)
    weight_decay: float = 0.0
    #: The rate is adapted so that updates have about this divergence; 0 leaves it.
    target_kl: float = 0.0
    #: Above 0, convolutions are stepped by Muon, at this multiple of the rate.
    muon: float = 0.0


@dataclass(frozen=True)
class Hardware:
    """Where updates run, if not where the network acts, and whether in bfloat16."""

    device: torch.device | None = None
    mixed_precision: bool = False


class Optimiser:
    """Adam on the gradient of all workers, with a limit, and the random stream from which minibatches are drawn."""

    def __init__(
        self,
        name: str,
        network: nn.Module,
        settings: AdamSettings,
        rng: np.random.Generator,
        workers: Workers | None = None,
        hardware: Hardware | None = None,
    ) -> None:
        self.network, self.rng, self.workers, self.steps, self.share_done = network, rng, workers or Workers(), 0, 0.0
        self._name, self._settings, self._hardware = name, settings, hardware or Hardware()
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._adapted = 1.0
        #: Norms on a GPU, which is asked for them once an update and not once a step.
        self._unchecked: list[Tensor] = []
        #: By the place of each parameter that has had a gradient.
        self._moments: dict[int, dict[str, Tensor]] = {}

    @property
    def rate(self) -> float:
        return self._settings.rate * self._settings.decay(self.share_done) * self._adapted

    def adapt(self, kl: float) -> None:
        """To the divergence of the last update, if that is off its target by more than a factor of two."""
        if target := self._settings.target_kl:
            factor = _KL_FACTOR if kl < target / 2 else 1 / _KL_FACTOR if kl > 2 * target else 1
            self._adapted = float(np.clip(self._adapted * factor, *_KL_RANGE))

    @contextmanager
    def updating(self, share_done: float) -> Iterator[None]:
        self.share_done = share_done
        try:
            with self._on_update_device(), self._precision(self._hardware.mixed_precision):
                yield
        finally:  # also on a signal, after which the weights would be saved
            unchecked, self._unchecked = self._unchecked, []
            if unchecked:
                self._finite(torch.stack(unchecked).sum())

    def step(self, loss: Tensor | None, samples: int = 1) -> None:
        """`loss` is a mean over `samples`. A worker that has none takes part with None."""
        with self._precision(mixed=False) if self._hardware.mixed_precision else nullcontext():
            if loss is not None:
                loss.backward()
            self.workers.average_gradients(self._parameters, 0 if loss is None else samples)
            norm = torch.cat([one.grad.flatten() for one in self._parameters if one.grad is not None]).norm()
            if norm.device != HOST:
                self._unchecked.append(norm)
            if norm.device != HOST or self._finite(norm) > self._settings.max_gradient_norm:
                nn.utils.clip_grads_with_norm_(self._parameters, self._settings.max_gradient_norm, norm, foreach=True)
            self._step_parameters()
        for parameter in self._parameters:
            parameter.grad = None
        self.steps += 1

    def tensor(self, array: np.ndarray) -> Tensor:
        """The array on the network's device."""
        return to_device(array, self._parameters[0].device)

    def state_dict(self) -> dict[str, Any]:
        return {
            "adam": {"state": self._moments},
            "rng": self.rng.bit_generator.state,
            "steps": self.steps,
            "adapted": self._adapted,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The state is the first worker's; the others draw from far along its stream."""
        with self._on_update_device():
            self._moments = {place: self._new_moments(place) for place in state["adam"]["state"]}
        for place, moments in self._moments.items():
            for name, tensor in moments.items():
                tensor.copy_(state["adam"]["state"][place][name])
        stream = np.random.PCG64()
        stream.state, self.steps, self._adapted = state["rng"], state["steps"], state["adapted"]
        self.rng.bit_generator.state = (stream.jumped(self.workers.rank) if self.workers.rank else stream).state

    def _finite(self, norm: Tensor) -> float:
        if not math.isfinite(size := norm.item()):
            raise InputError(
                f"The {self._name} learner's gradient is not finite; the last checkpoint is untouched. "
                f"Try a lower {self._name.upper()}.ADAM.LR in a new --out, with TRAIN.INITIAL_WEIGHTS to go on."
            )
        return size

    def _step_parameters(self) -> None:
        moving = {place: one for place, one in enumerate(self._parameters) if one.grad is not None}
        self._moments.update({place: self._new_moments(place) for place in moving if place not in self._moments})
        own = self._settings
        for place in [place for place, one in moving.items() if one.ndim == 4] if own.muon else ():
            mean = self._moments[place]["exp_avg"]
            step_muon(moving.pop(place), mean, own.betas[0], self.rate * own.muon, self.rate * own.weight_decay)
        self._step_adam(moving)

    def _step_adam(self, moving: Mapping[int, Tensor]) -> None:
        """torch's own class takes seconds to import, and more bookkeeping than a small network's arithmetic."""
        means, squares, steps = ([self._moments[place][name] for place in moving] for name in _MOMENTS)
        weights: list[Any] = list(moving.values())
        own = self._settings
        with torch.no_grad():
            adamw(
                *(weights, [one.grad for one in weights], means, squares, [], steps),
                fused=True,
                amsgrad=False,
                maximize=False,
                lr=self.rate,
                beta1=own.betas[0],
                beta2=own.betas[1],
                weight_decay=own.weight_decay,
                eps=own.eps,
            )

    def _new_moments(self, place: int) -> dict[str, Tensor]:
        weights = self._parameters[place].detach()
        return dict(zip(_MOMENTS, (torch.zeros_like(weights), torch.zeros_like(weights), weights.new_zeros(()))))

    def _precision(self, mixed: bool) -> torch.autocast:
        # A cache would keep the weights of before the last step.
        return torch.autocast(self._parameters[0].device.type, torch.bfloat16, mixed, cache_enabled=False)

    @contextmanager
    def _on_update_device(self) -> Iterator[None]:
        home, away = self._parameters[0].device, self._hardware.device
        if away is not None:
            self.network.to(away)
        try:
            yield
        finally:
            if away is not None:
                self.network.to(home)
