"""Action distributions: how a network's outputs [sample, output] become actions, and how likely an action was.

An action is stored and evaluated exactly as it was drawn. Only `bounded` fits it to the range of an environment.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Optional

import numpy as np
import torch
from torch import Tensor, distributions, nn
from torch.nn import functional as F

#: A random generator for each sample, or None to take the most likely action.
Streams = Optional[Sequence[np.random.Generator]]

_MAX_LOG_TEMPERATURE = 2.0
_BETA_MARGIN = 1e-6  # samples keep this far from 0 and 1, where a Beta's density may be zero or infinite
_LOG_SQRT_TWO_PI = math.log(2 * math.pi) / 2
_PROBABILITY_SUM_TOLERANCE = 1e-3


class ArraySpec(NamedTuple):
    """The shape and the NumPy type of an array for one robot at one step."""

    shape: tuple[int, ...]
    dtype: type


class Draw(NamedTuple):
    """Actions that were drawn from a distribution.

    Attributes:
        actions: One action for each sample.
        log_probabilities: The log-probability, or log-density, of each of them.
        all_log_probabilities: The log-probabilities [sample, action] of all actions, if they are discrete.
    """

    actions: np.ndarray
    log_probabilities: np.ndarray
    all_log_probabilities: np.ndarray | None = None


class Distribution(nn.Module):
    """A family of distributions over actions, whose parameters a network predicts.

    An exploration hint is a distribution of the same family that an environment suggests, and that training pulls the
    policy towards.

    Args:
        size: The number of discrete actions, or of a continuous action's dimensions.
        outputs_each: How many network outputs each of those needs.
        tempered: Whether one more output, the last, predicts a temperature. A higher one spreads the actions.

    Attributes:
        outputs: How many outputs the network must have.
        spec: The shape and type of one action.
        discrete: Whether an action is an index, and not a vector of floats.
        perturbs: Whether `evaluate_actions` gives another result when it is passed a random generator.
        hint_names: The parameters that an exploration hint must give, with `size` numbers for each.
    """

    discrete = False
    perturbs = False
    hint_names: tuple[str, ...]

    def __init__(self, size: int, outputs_each: int, tempered: bool) -> None:
        super().__init__()
        self.size = size
        self.outputs = size * outputs_each + (1 if tempered else 0)
        self.spec = ArraySpec((), np.int64) if self.discrete else ArraySpec((size,), np.float32)
        self._tempered = tempered

    def draw(self, outputs: Tensor, rngs: Streams) -> Draw:
        """Draw an action for each sample.

        An implementation must copy `outputs` to the CPU, which also waits for all earlier work on their device.

        Args:
            outputs: The network's outputs [sample, output].
            rngs: A random generator for each sample, or None to take the most likely actions.

        Returns:
            The actions and their log-probabilities.
        """
        raise NotImplementedError

    def evaluate_actions(
        self, outputs: Tensor, actions: Tensor, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Evaluate stored actions under the current policy, with gradients.

        Args:
            outputs: The network's outputs [sample, output].
            actions: One action for each sample, as `draw` returned it.
            rng: Given during an update, for a distribution that `perturbs`.

        Returns:
            The log-probabilities [sample] of the actions, and the entropies [sample].
        """
        raise NotImplementedError

    def bounded(self, actions: np.ndarray) -> np.ndarray:
        """Return drawn actions [sample, ...] in the range that the environment accepts."""
        raise NotImplementedError

    def best_actions(self, outputs: Tensor) -> Tensor:
        """Return what `draw` without generators and then `bounded` would, in torch alone so that it can be exported."""
        raise NotImplementedError

    def divergence(self, hints: Tensor, outputs: Tensor) -> Tensor:
        """Return KL(hint ‖ policy) for each sample, given hints [sample, parameter, size] from `read_hint`."""
        raise NotImplementedError

    def read_hint(self, hint: Mapping[str, Any]) -> np.ndarray:
        """Return an environment's exploration hint as an array [parameter, size], in the order of `hint_names`.

        Raises:
            KeyError: If a parameter is missing.
            ValueError: If the numbers do not describe a distribution of this family.
        """
        rows = [np.broadcast_to(np.ravel(hint[name]), self.size) for name in self.hint_names]
        parameters = np.array(rows, np.float32)
        if not (np.isfinite(parameters).all() and self._is_valid_hint(parameters)):
            raise ValueError("The hint's numbers do not describe a distribution.")
        return parameters

    def _is_valid_hint(self, parameters: np.ndarray) -> bool:
        raise NotImplementedError

    def _split_temperature(self, outputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the other outputs in float32, and the temperature [sample, 1] if one is predicted."""
        if not self._tempered:
            return outputs.float(), None
        parameters = outputs[..., :-1].float()
        log_temperature = _MAX_LOG_TEMPERATURE * outputs[..., -1:].float().tanh()
        return parameters, log_temperature.exp()


class Categorical(Distribution):
    """A choice among discrete actions. The network's outputs are their logits.

    Args:
        size: The number of actions.
        tempered: Whether the network also predicts a temperature, by which the logits are divided.
    """

    discrete = True
    hint_names = ("probabilities",)

    def __init__(self, size: int, tempered: bool = False) -> None:
        super().__init__(size, outputs_each=1, tempered=tempered)

    def draw(self, outputs: Tensor, rngs: Streams) -> Draw:
        """Draw each action by inverting the cumulative distribution, which takes one random number."""
        log_probabilities = self._log_probabilities(outputs).cpu().numpy()
        if rngs is None:
            actions = log_probabilities.argmax(axis=1)
        else:
            cumulative = np.exp(log_probabilities).cumsum(axis=1, dtype=np.float64)
            thresholds = np.array([rng.random() for rng in rngs]) * cumulative[:, -1]
            actions = (cumulative < thresholds[:, None]).sum(axis=1)
        return Draw(
            actions=actions,
            log_probabilities=log_probabilities[np.arange(len(actions)), actions],
            all_log_probabilities=log_probabilities,
        )

    def evaluate_actions(
        self, outputs: Tensor, actions: Tensor, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of `actions` [sample], and the entropies."""
        log_probabilities = self._log_probabilities(outputs)
        action_log_probabilities = -F.nll_loss(log_probabilities, actions, reduction="none")
        entropies = -(log_probabilities.exp() * log_probabilities).sum(-1)
        return action_log_probabilities, entropies

    def bounded(self, actions: np.ndarray) -> np.ndarray:
        """Return the actions unchanged, since every index is valid."""
        return actions

    def best_actions(self, outputs: Tensor) -> Tensor:
        """Return the index [sample] of the most likely action."""
        return self._log_probabilities(outputs).argmax(-1)

    def probabilities(self, outputs: Tensor) -> Tensor:
        """Return the probabilities [sample, action]."""
        return self._log_probabilities(outputs).exp()

    def divergence(self, hints: Tensor, outputs: Tensor) -> Tensor:
        """Return KL(hint ‖ policy) for each sample."""
        hint_probabilities = hints[:, 0]
        return F.kl_div(self._log_probabilities(outputs), hint_probabilities, reduction="none").sum(-1)

    def _is_valid_hint(self, parameters: np.ndarray) -> bool:
        return bool(parameters.min() >= 0 and abs(parameters.sum() - 1) < _PROBABILITY_SUM_TOLERANCE)

    def _log_probabilities(self, outputs: Tensor) -> Tensor:
        logits, temperature = self._split_temperature(outputs)
        if temperature is not None:
            logits = logits / temperature
        return logits.log_softmax(-1)


class Normal(Distribution):
    """A diagonal Gaussian. The network's outputs are the means, and the standard deviations are learned constants.

    Args:
        low: The lower bound of each dimension of an action.
        high: The upper bounds.
        std: The standard deviation before training.
        scaled: Whether -1 and 1 stand for the bounds. Otherwise actions are in the environment's own units.
        perturbation: During updates, each mean is moved by uniform noise of up to this size, as in Robust Policy
            Optimization (RPO).
        tempered: Whether the network also predicts a temperature, which multiplies the standard deviations.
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
        super().__init__(len(low), outputs_each=1, tempered=tempered)
        self.log_std = nn.Parameter(torch.full((len(low),), math.log(std)))
        self.perturbs = perturbation > 0
        self._low = low
        self._high = high
        self._scaled = scaled
        self._perturbation = perturbation

    def draw(self, outputs: Tensor, rngs: Streams) -> Draw:
        """Draw actions [sample, size], or take the means."""
        means, log_stds = (tensor.detach().cpu().numpy() for tensor in self._means_and_log_stds(outputs))
        noise = np.zeros_like(means) if rngs is None else np.array([rng.standard_normal(self.size) for rng in rngs])
        actions = (means + np.exp(log_stds) * noise).astype(np.float32)
        log_densities = -(noise**2 / 2 + log_stds + _LOG_SQRT_TWO_PI).sum(axis=1)
        return Draw(actions, log_densities)

    def evaluate_actions(
        self, outputs: Tensor, actions: Tensor, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the log-densities of `actions` [sample, size], and the entropies."""
        means, log_stds = self._means_and_log_stds(outputs)
        if self.perturbs and rng is not None:
            means = means + means.new_tensor(rng.uniform(-self._perturbation, self._perturbation, means.shape))
        log_normaliser = (log_stds.sum(-1) + self.size * _LOG_SQRT_TWO_PI).expand(len(means))
        z_scores = (actions - means) / log_stds.exp()
        log_densities = -z_scores.square().sum(-1) / 2 - log_normaliser
        entropies = log_normaliser + self.size / 2
        return log_densities, entropies

    def bounded(self, actions: np.ndarray) -> np.ndarray:
        """Return the actions in the environment's units, clipped to its bounds."""
        if self._scaled:
            actions = self._low + (self._high - self._low) * (actions + 1) / 2
        return actions.clip(self._low, self._high)

    def best_actions(self, outputs: Tensor) -> Tensor:
        """Return the means [sample, size] in the environment's units, clipped to its bounds."""
        means, _ = self._means_and_log_stds(outputs)
        low, high = means.new_tensor(self._low), means.new_tensor(self._high)
        if self._scaled:
            means = low + (high - low) * (means + 1) / 2
        return means.maximum(low).minimum(high)

    def divergence(self, hints: Tensor, outputs: Tensor) -> Tensor:
        """Return KL(hint ‖ policy) for each sample."""
        means, log_stds = self._means_and_log_stds(outputs)
        hint_means, hint_stds = hints.unbind(dim=1)
        hint = distributions.Normal(hint_means, hint_stds, validate_args=False)
        policy = distributions.Normal(means, log_stds.exp(), validate_args=False)
        return distributions.kl_divergence(hint, policy).sum(-1)

    def _is_valid_hint(self, parameters: np.ndarray) -> bool:
        _, stds = parameters
        return bool(stds.min() > 0)

    def _means_and_log_stds(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        means, temperature = self._split_temperature(outputs)
        if temperature is None:
            return means, self.log_std
        return means, self.log_std + temperature.log()


class Beta(Distribution):
    """An independent Beta distribution for each dimension, optionally mixed with a uniform one.

    Actions are drawn from 0 to 1, and `bounded` stretches them to the bounds. The entropy and the hints concern the
    Beta part alone. Its mean stands in for the most likely action.

    Args:
        low: The lower bound of each dimension of an action.
        high: The upper bounds.
        floor: The least value of alpha and beta. From 1 on, the density has a single peak.
        uniform_share: The probability that a dimension is drawn uniformly.
        tempered: Whether the network also predicts a temperature, which moves alpha and beta towards `floor`.
    """

    hint_names = ("alpha", "beta")

    def __init__(
        self, low: np.ndarray, high: np.ndarray, floor: float = 1.0, uniform_share: float = 0.0, tempered: bool = False
    ) -> None:
        super().__init__(len(low), outputs_each=2, tempered=tempered)
        self._low = low
        self._high = high
        self._floor = floor
        self._uniform_share = uniform_share

    def draw(self, outputs: Tensor, rngs: Streams) -> Draw:
        """Draw actions [sample, size] from 0 to 1, or take the means."""
        policy = self._torch_beta(outputs)
        alphas = policy.concentration1.cpu().numpy()
        betas = policy.concentration0.cpu().numpy()
        actions = alphas / (alphas + betas)
        for index, rng in enumerate(rngs or ()):
            # Beta(1, 1) is the uniform distribution.
            is_uniform = rng.random(self.size) < self._uniform_share
            actions[index] = rng.beta(np.where(is_uniform, 1, alphas[index]), np.where(is_uniform, 1, betas[index]))
        actions = actions.clip(_BETA_MARGIN, 1 - _BETA_MARGIN)
        log_densities = self._log_density(policy, torch.from_numpy(actions).to(outputs.device))
        return Draw(actions, log_densities.cpu().numpy())

    def evaluate_actions(
        self, outputs: Tensor, actions: Tensor, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the log-densities of `actions` [sample, size] under the mixture, and the Beta's entropies."""
        policy = self._torch_beta(outputs)
        return self._log_density(policy, actions), policy.entropy().sum(-1)

    def bounded(self, actions: np.ndarray) -> np.ndarray:
        """Return the actions, stretched from between 0 and 1 to the environment's bounds."""
        return (self._low + (self._high - self._low) * actions).clip(self._low, self._high)

    def best_actions(self, outputs: Tensor) -> Tensor:
        """Return the means [sample, size], stretched to the environment's bounds."""
        alphas, betas = self._alphas_and_betas(outputs)
        low, high = alphas.new_tensor(self._low), alphas.new_tensor(self._high)
        return low + (high - low) * alphas / (alphas + betas)

    def divergence(self, hints: Tensor, outputs: Tensor) -> Tensor:
        """Return KL(hint ‖ policy) for each sample."""
        hint_alphas, hint_betas = hints.unbind(dim=1)
        # Torch's validation fails on a batch of no samples.
        hint = distributions.Beta(hint_alphas, hint_betas, validate_args=False)
        return distributions.kl_divergence(hint, self._torch_beta(outputs)).sum(-1)

    def _is_valid_hint(self, parameters: np.ndarray) -> bool:
        return bool(parameters.min() > 0)

    def _torch_beta(self, outputs: Tensor) -> distributions.Beta:
        return distributions.Beta(*self._alphas_and_betas(outputs), validate_args=False)

    def _alphas_and_betas(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        unconstrained, temperature = self._split_temperature(outputs)
        above_floor = F.softplus(unconstrained)
        if temperature is not None:
            above_floor = above_floor / temperature
        alphas, betas = (self._floor + above_floor).chunk(2, dim=-1)
        return alphas, betas

    def _log_density(self, policy: distributions.Beta, actions: Tensor) -> Tensor:
        """Return the log-density [sample] of the mixture of `policy` and the uniform distribution."""
        log_densities = policy.log_prob(actions)
        if self._uniform_share:
            beta_part = log_densities + math.log(1 - self._uniform_share)
            uniform_part = log_densities.new_tensor(math.log(self._uniform_share))
            log_densities = torch.logaddexp(beta_part, uniform_part)
        return log_densities.sum(-1)
