"""How a network's outputs [sample, output] become actions, and how likely an action was.

An action is stored and judged as it was drawn. Only `bounded` fits it to what an environment takes.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Optional

import numpy as np
import torch
from torch import Tensor, distributions, nn
from torch.nn import functional as F

#: A random stream for each sample, or None for the likeliest action.
Streams = Optional[Sequence[np.random.Generator]]

_MOST_LOG_TEMPERATURE = 2.0
_EDGE = 1e-6  # a Beta's density may be 0 or infinite at the ends of its range
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class ArraySpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: type


class Draw(NamedTuple):
    actions: np.ndarray
    log_probabilities: np.ndarray
    #: Of every action, if they can be counted.
    all_log_probabilities: np.ndarray | None = None


class Distribution(nn.Module):
    """`size` is the number of choices, or of an action's dimensions. With `tempered`, the last output sets a
    temperature, and a higher one spreads the actions.
    """

    discrete = False
    #: Whether `judge` answers differently when it is given a random stream.
    perturbs = False
    #: What an exploration hint must give, `size` numbers for each.
    hint_names: tuple[str, ...]

    def __init__(self, size: int, outputs_each: int, tempered: bool) -> None:
        super().__init__()
        self.size, self.outputs, self._tempered = size, size * outputs_each + tempered, tempered
        self.spec = ArraySpec((), np.int64) if self.discrete else ArraySpec((size,), np.float32)

    def draw(self, outputs: Tensor, rngs: Streams) -> Draw:
        """It waits for the outputs' device, and so for all that was queued there."""
        raise NotImplementedError

    def evaluate_actions(
        self, outputs: Tensor, actions: Tensor, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """The log-probabilities of these actions, and the entropies. `rng` is given in training."""
        raise NotImplementedError

    def bounded(self, actions: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def divergence(self, hints: Tensor, outputs: Tensor) -> Tensor:
        """KL(hint ‖ policy), for hints [sample, name, size]."""
        raise NotImplementedError

    def read_hint(self, hint: Mapping[str, Any]) -> np.ndarray:
        """[name, size]. Raises ValueError or KeyError."""
        numbers = np.array([np.broadcast_to(np.ravel(hint[name]), self.size) for name in self.hint_names], np.float32)
        if not (np.isfinite(numbers).all() and self._is_hint(numbers)):
            raise ValueError
        return numbers

    def _is_hint(self, numbers: np.ndarray) -> bool:
        raise NotImplementedError

    def _split(self, outputs: Tensor) -> tuple[Tensor, Tensor | None]:
        if not self._tempered:
            return outputs.float(), None
        return outputs[..., :-1].float(), (_MOST_LOG_TEMPERATURE * outputs[..., -1:].float().tanh()).exp()


class Categorical(Distribution):
    discrete, hint_names = True, ("probabilities",)

    def __init__(self, size: int, tempered: bool = False) -> None:
        super().__init__(size, 1, tempered)

    def draw(self, outputs: Tensor, rngs: Streams) -> Draw:
        every = self._log_probabilities(outputs).cpu().numpy()
        if rngs is None:
            actions = every.argmax(axis=1)
        else:
            cumulative = np.exp(every).cumsum(axis=1, dtype=np.float64)
            draws = np.array([rng.random() for rng in rngs]) * cumulative[:, -1]
            actions = (cumulative < draws[:, None]).sum(axis=1)
        return Draw(actions, every[np.arange(len(every)), actions], every)

    def evaluate_actions(
        self, outputs: Tensor, actions: Tensor, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        every = self._log_probabilities(outputs)
        return -F.nll_loss(every, actions, reduction="none"), -(every.exp() * every).sum(-1)

    def bounded(self, actions: np.ndarray) -> np.ndarray:
        return actions

    def divergence(self, hints: Tensor, outputs: Tensor) -> Tensor:
        return F.kl_div(self._log_probabilities(outputs), hints[:, 0], reduction="none").sum(-1)

    def _is_hint(self, numbers: np.ndarray) -> bool:
        return bool(numbers.min() >= 0 and abs(numbers.sum() - 1) < 1e-3)

    def _log_probabilities(self, outputs: Tensor) -> Tensor:
        logits, temperature = self._split(outputs)
        return (logits if temperature is None else logits / temperature).log_softmax(-1)


class Normal(Distribution):
    """The outputs are the means; the deviations are weights of their own.

    With `scaled`, -1 and 1 stand for the bounds. `perturbation` is RPO's: in updates, a mean is moved by up to this.
    """

    hint_names = ("mean", "std")

    def __init__(
        self,
        low: np.ndarray,
        high: np.ndarray,
        std: float = 1.0,
        scaled: bool = False,
        perturbation: float = 0.0,
        tempered: bool = False,
    ) -> None:
        super().__init__(len(low), 1, tempered)
        self._low, self._high, self._scaled, self._perturbation = low, high, scaled, perturbation
        self.log_std, self.perturbs = nn.Parameter(torch.full((len(low),), math.log(std))), perturbation > 0

    def draw(self, outputs: Tensor, rngs: Streams) -> Draw:
        means, log_stds = (one.detach().cpu().numpy() for one in self._parameters_of(outputs))
        noise = np.zeros_like(means) if rngs is None else np.array([rng.standard_normal(self.size) for rng in rngs])
        actions = (means + np.exp(log_stds) * noise).astype(np.float32)
        return Draw(actions, -(noise**2 / 2 + log_stds + _LOG_ROOT_TWO_PI).sum(axis=1))

    def evaluate_actions(
        self, outputs: Tensor, actions: Tensor, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        means, log_stds = self._parameters_of(outputs)
        if self.perturbs and rng is not None:
            means = means + means.new_tensor(rng.uniform(-self._perturbation, self._perturbation, means.shape))
        log_spread = (log_stds.sum(-1) + self.size * _LOG_ROOT_TWO_PI).expand(len(means))
        return -((actions - means) / log_stds.exp()).square().sum(-1) / 2 - log_spread, log_spread + self.size / 2

    def bounded(self, actions: np.ndarray) -> np.ndarray:
        wanted = self._low + (self._high - self._low) * (actions + 1) / 2 if self._scaled else actions
        return wanted.clip(self._low, self._high)

    def divergence(self, hints: Tensor, outputs: Tensor) -> Tensor:
        means, log_stds = self._parameters_of(outputs)
        hinted = distributions.Normal(hints[:, 0], hints[:, 1], validate_args=False)
        return distributions.kl_divergence(hinted, distributions.Normal(means, log_stds.exp(), False)).sum(-1)

    def _is_hint(self, numbers: np.ndarray) -> bool:
        return bool(numbers[1].min() > 0)

    def _parameters_of(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        means, temperature = self._split(outputs)
        return means, self.log_std if temperature is None else self.log_std + temperature.log()


class Beta(Distribution):
    """Over the bounds, with both parameters above `floor`. Each dimension is uniform with chance `uniform_share`.

    The entropy and the hints concern the Beta alone. The likeliest action is taken to be its mean.
    """

    hint_names = ("alpha", "beta")

    def __init__(
        self, low: np.ndarray, high: np.ndarray, floor: float = 1.0, uniform_share: float = 0.0, tempered: bool = False
    ) -> None:
        super().__init__(len(low), 2, tempered)
        self._low, self._high, self._floor, self._uniform_share = low, high, floor, uniform_share

    def draw(self, outputs: Tensor, rngs: Streams) -> Draw:
        beta = self._beta(outputs)
        alphas, betas = beta.concentration1.cpu().numpy(), beta.concentration0.cpu().numpy()
        shares = alphas / (alphas + betas)
        for index, rng in enumerate(rngs or ()):
            uniform = rng.random(self.size) < self._uniform_share
            shares[index] = rng.beta(np.where(uniform, 1, alphas[index]), np.where(uniform, 1, betas[index]))
        actions = shares.clip(_EDGE, 1 - _EDGE)
        return Draw(actions, self._log_density(beta, torch.from_numpy(actions).to(outputs.device)).cpu().numpy())

    def evaluate_actions(
        self, outputs: Tensor, actions: Tensor, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        beta = self._beta(outputs)
        return self._log_density(beta, actions), beta.entropy().sum(-1)

    def bounded(self, actions: np.ndarray) -> np.ndarray:
        return (self._low + (self._high - self._low) * actions).clip(self._low, self._high)

    def divergence(self, hints: Tensor, outputs: Tensor) -> Tensor:
        hinted = distributions.Beta(hints[:, 0], hints[:, 1], validate_args=False)  # the check fails on no samples
        return distributions.kl_divergence(hinted, self._beta(outputs)).sum(-1)

    def _is_hint(self, numbers: np.ndarray) -> bool:
        return bool(numbers.min() > 0)

    def _beta(self, outputs: Tensor) -> distributions.Beta:
        raw, temperature = self._split(outputs)
        above_floor = F.softplus(raw) if temperature is None else F.softplus(raw) / temperature
        alphas, betas = (self._floor + above_floor).chunk(2, dim=-1)
        return distributions.Beta(alphas, betas, validate_args=False)

    def _log_density(self, beta: distributions.Beta, actions: Tensor) -> Tensor:
        logs, share = beta.log_prob(actions), self._uniform_share
        if share:
            logs = torch.logaddexp(logs + math.log(1 - share), logs.new_tensor(math.log(share)))
        return logs.sum(-1)
