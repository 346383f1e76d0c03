"""The optimiser of every learner: AdamW, with gradients that are averaged over the workers and clipped."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from exploration.distributed.workers import Workers
from exploration.training.algorithms.adamw import AdamW
from exploration.training.algorithms.muon import Muon
from exploration.training.algorithms.schedules import DecaySchedule
from mapper.devices import HOST, to_device
from mapper.errors import InputError

# The KL-adaptive learning rate changes by this factor at a time, and stays within these multiples of its setting.
_KL_ADAPTATION_STEP = 1.5
_MIN_KL_FACTOR = 0.01
_MAX_KL_FACTOR = 10.0
_CONVOLUTION_NDIM = 4
_LARGE_GRADIENT_SIZE = 2**18

#: An optimiser's tensors by name, such as "exp_avg", for each parameter by its index.
_MomentsByIndex = dict[int, dict[str, Tensor]]


@dataclass(frozen=True)
class AdamSettings:
    """The settings of an `Optimiser`.

    Attributes:
        learning_rate: The learning rate at the start of the run.
        betas: The decays of Adam's running means of the gradient and of its square.
        eps: Adam's epsilon.
        max_gradient_norm: A gradient with a larger norm is scaled down to this one.
        decay: How the learning rate falls over the run.
        weight_decay: AdamW's decoupled weight decay.
        target_kl: Above 0, the learning rate is adapted so that an update moves the policy by about this divergence.
        muon_lr_scale: Above 0, Muon steps the convolutions in place of AdamW, at this multiple of the learning rate.
    """

    learning_rate: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-5
    max_gradient_norm: float = 0.5
    decay: DecaySchedule = field(default_factory=DecaySchedule)
    weight_decay: float = 0.0
    target_kl: float = 0.0
    muon_lr_scale: float = 0.0


@dataclass(frozen=True)
class UpdateHardware:
    """Where, and in what precision, updates are computed.

    Attributes:
        device: The device to which the network is moved for each update, or None to leave it where it acts.
        mixed_precision: Whether an update's forward passes use bfloat16.
        storage_device: The GPU on which the examples of updates are kept, or None to keep them in the host's memory.
    """

    device: torch.device | None = None
    mixed_precision: bool = False
    storage_device: torch.device | None = None


class Optimiser:
    """Turns losses into gradient steps that are the same on all workers.

    Call `step` inside the block of `updating`.

    Args:
        name: The learner's name, for error messages.
        network: The network. Those of its parameters that require a gradient are trained.
        settings: The learning rate and the other settings of the steps.
        rng: The learner's random stream, from which it draws minibatches. It is saved with the optimiser's state.
        workers: The workers whose gradients are averaged. By default this process is the only one.
        hardware: Where, and in what precision, updates are computed.

    Attributes:
        steps: The number of gradient steps so far.
        share_done: The share of the run's step budget that was done when the latest update began.
    """

    def __init__(
        self,
        name: str,
        network: nn.Module,
        settings: AdamSettings,
        rng: np.random.Generator,
        workers: Workers | None = None,
        hardware: UpdateHardware | None = None,
    ) -> None:
        self.network = network
        self.rng = rng
        self.workers = workers or Workers()
        self.steps = 0
        self.share_done = 0.0
        self._name = name
        self._settings = settings
        self._hardware = hardware or UpdateHardware()
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._update_rules = _build_update_rules(self._parameters, settings)
        self._kl_factor = 1.0
        # Reading a number from a GPU waits for it, so its gradient norms are checked once an update, not once a step.
        self._unchecked_norms: list[Tensor] = []

    @property
    def learning_rate(self) -> float:
        """The present learning rate, after the schedule and the adaptation to the KL divergence."""
        return self._settings.learning_rate * self._settings.decay(self.share_done) * self._kl_factor

    @property
    def storage_device(self) -> torch.device | None:
        """The GPU on which the examples of updates are kept, or None if they stay in the host's memory."""
        return self._hardware.storage_device

    def adapt_learning_rate(self, kl: float) -> None:
        """Raise or lower the learning rate if the last update's KL divergence was off its target by more than 2×."""
        target_kl = self._settings.target_kl
        if not target_kl:
            return
        if kl < target_kl / 2:
            self._kl_factor *= _KL_ADAPTATION_STEP
        elif kl > 2 * target_kl:
            self._kl_factor *= 1 / _KL_ADAPTATION_STEP
        self._kl_factor = float(np.clip(self._kl_factor, _MIN_KL_FACTOR, _MAX_KL_FACTOR))

    @contextmanager
    def updating(self, share_done: float) -> Iterator[None]:
        """Run the block as one update, on the device and in the precision that updates use.

        Args:
            share_done: The share of the run's step budget that is done, which schedules follow.
        """
        self.share_done = share_done
        try:
            with self._on_update_device(), self._autocast(enabled=self._hardware.mixed_precision):
                yield
        finally:  # This must also happen on a signal, after which the weights would be saved.
            self._check_deferred_norms()

    def step(self, loss: Tensor | None, samples: int = 1) -> None:
        """Take one gradient step. All workers must call this together.

        Args:
            loss: The mean loss over this worker's samples, or None if it has none.
            samples: The number of those samples, by which this worker's gradient is weighted.

        Raises:
            InputError: If the gradient is not finite. On a GPU this is raised at the end of `updating`.
        """
        full_precision = self._autocast(enabled=False) if self._hardware.mixed_precision else nullcontext()
        with full_precision:
            if loss is None:
                samples = 0
            else:
                loss.backward()
            self.workers.average_gradients(self._parameters, samples)
            self._clip_gradient()
            for rule in self._update_rules:
                rule.step(self.learning_rate)
        for parameter in self._parameters:
            parameter.grad = None
        self.steps += 1

    def to_tensor(self, array: np.ndarray) -> Tensor:
        """Return an array as a tensor on the network's device."""
        return to_device(array, self._parameters[0].device)

    def state_dict(self) -> dict[str, Any]:
        """Return what a checkpoint needs in order to resume.

        The settings are left out, since they come from the config. The states of AdamW and of Muon are merged, with
        each parameter under its index among all those that are trained.
        """
        index_of = self._parameter_indices()
        moments: _MomentsByIndex = {}
        for rule in self._update_rules:
            for parameter, tensors in rule.state.items():
                moments[index_of[parameter]] = tensors
        return {
            "adam": {"state": moments},
            "rng": self.rng.bit_generator.state,
            "steps": self.steps,
            "adapted": self._kl_factor,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from the leader's `state_dict`. The other workers' random streams start far along the leader's."""
        with self._on_update_device():  # Each parameter's state goes to the device where that parameter is.
            self._load_moments(state["adam"]["state"])
        self.steps = state["steps"]
        self._kl_factor = state["adapted"]

        stream = np.random.PCG64()
        stream.state = state["rng"]
        if not self.workers.is_leader:
            stream = stream.jumped(self.workers.rank)
        self.rng.bit_generator.state = stream.state

    def _load_moments(self, moments: _MomentsByIndex) -> None:
        """Give AdamW and Muon the stored state of their own parameters."""
        index_of = self._parameter_indices()
        for rule in self._update_rules:
            rule.state = {
                parameter: _in_layout_of(parameter, moments[index_of[parameter]])
                for parameter in rule.parameters
                if index_of[parameter] in moments  # A parameter that has never had a gradient has no state.
            }

    def _parameter_indices(self) -> dict[Tensor, int]:
        """Return the index of each parameter among all those that are trained."""
        return {parameter: index for index, parameter in enumerate(self._parameters)}

    def _clip_gradient(self) -> None:
        """Scale the gradient down to the largest norm that is allowed, and see that its norm gets checked."""
        gradients = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
        # Small gradients are quicker to join than to measure one by one. A large one's norm can stand in for it.
        parts = [gradient.norm() if gradient.numel() >= _LARGE_GRADIENT_SIZE else gradient for gradient in gradients]
        norm = torch.cat([part.flatten() for part in parts]).norm()
        max_norm = self._settings.max_gradient_norm
        if norm.device != HOST:
            self._unchecked_norms.append(norm)
        elif self._read_finite(norm) <= max_norm:
            return
        nn.utils.clip_grads_with_norm_(self._parameters, max_norm, norm, foreach=True)

    def _check_deferred_norms(self) -> None:
        norms = self._unchecked_norms
        self._unchecked_norms = []
        if norms:
            self._read_finite(torch.stack(norms).sum())

    def _read_finite(self, norm: Tensor) -> float:
        """Return a gradient's norm as a number, or raise an InputError if it is not finite."""
        value = norm.item()
        if not math.isfinite(value):
            raise InputError(
                f"The {self._name} learner's gradient is not finite; the last checkpoint is untouched. "
                f"Try a lower {self._name.upper()}.ADAM.LR in a new --out, with TRAIN.INITIAL_WEIGHTS to go on."
            )
        return value

    def _autocast(self, enabled: bool) -> torch.autocast:
        # With its cache, autocast would go on using the weights from before the last step.
        device_type = self._parameters[0].device.type
        return torch.autocast(device_type, torch.bfloat16, enabled=enabled, cache_enabled=False)

    @contextmanager
    def _on_update_device(self) -> Iterator[None]:
        """Keep the network on the device of updates during the block, if that is not the one on which it acts."""
        if self._hardware.device is None:
            yield
            return
        acting_device = self._parameters[0].device
        self.network.to(self._hardware.device)
        try:
            yield
        finally:
            self.network.to(acting_device)


def _build_update_rules(parameters: Sequence[Tensor], settings: AdamSettings) -> list[AdamW | Muon]:
    """Return AdamW, and Muon if the settings ask for it. Each parameter is in one of them."""
    muon_parameters = []
    adam_parameters = []
    for parameter in parameters:
        if settings.muon_lr_scale and parameter.ndim == _CONVOLUTION_NDIM:
            muon_parameters.append(parameter)
        else:
            adam_parameters.append(parameter)

    rules: list[AdamW | Muon] = []
    if muon_parameters:
        momentum = settings.betas[0]
        rules.append(Muon(muon_parameters, settings.muon_lr_scale, momentum, settings.weight_decay))
    if adam_parameters:
        rules.append(AdamW(adam_parameters, settings.betas, settings.eps, settings.weight_decay))
    return rules


def _in_layout_of(parameter: Tensor, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return a copy of a parameter's optimiser state, on the parameter's device and in its memory layout.

    Fused AdamW walks through a parameter and its moments in memory order, and some convolutions are channels-last.
    """
    return {
        name: tensor.to(parameter.device, torch.float32, copy=True)
        if name == "step"
        else torch.empty_like(parameter).copy_(tensor)
        for name, tensor in state.items()
    }
