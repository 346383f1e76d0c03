"""A mixture of Gaussians over points in the plane, as a policy's action distribution."""

from __future__ import annotations

import math

import numpy as np
from torch import Tensor

from policies.networks.distributions import Distribution, Draw, Streams

_DIMENSIONS = 2


class PointMixture(Distribution):
    """A mixture of Gaussians over the unit square.

    The network's outputs are the components' logits, then their means (x, y), then the standard deviations in x and y
    that all components share.

    Args:
        num_components: How many Gaussians there are.
    """

    def __init__(self, num_components: int) -> None:
        super().__init__(size=_DIMENSIONS, outputs_each=num_components, tempered=False)
        self._num_components = num_components
        self._output_sizes = [num_components, _DIMENSIONS * num_components, _DIMENSIONS]
        self.outputs = sum(self._output_sizes)

    def draw(self, outputs: Tensor, rngs: Streams) -> Draw:
        """Draw a point for each sample or, without `rngs`, take the mean of its heaviest component."""
        log_weights, means, deviations = (parameter.cpu().numpy() for parameter in self._parameters_of(outputs))
        samples = np.arange(len(means))
        if rngs:
            # The largest of the log-weights plus Gumbel noise is a draw from the weights.
            gumbels = np.array([rng.gumbel(size=self._num_components) for rng in rngs])
            noise = np.array([rng.standard_normal(_DIMENSIONS) for rng in rngs])
            points = means[samples, (log_weights + gumbels).argmax(axis=1)] + deviations * noise
        else:
            points = means[samples, log_weights.argmax(axis=1)]
        actions = points.astype(np.float32)
        log_densities, _ = self.evaluate_actions(outputs, outputs.new_tensor(actions))
        return Draw(actions, log_densities.cpu().numpy(), all_log_probabilities=log_weights)

    def evaluate_actions(
        self, outputs: Tensor, actions: Tensor, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the log-densities [sample] of the points, and the entropies [sample] of the components' weights."""
        log_weights, means, deviations = self._parameters_of(outputs)
        squared_distances = ((actions[:, None] - means) / deviations[:, None]).square().sum(-1)
        unnormalised = (log_weights - squared_distances / 2).logsumexp(-1)
        log_densities = unnormalised - deviations.log().sum(-1) - math.log(2 * math.pi)
        entropies = -(log_weights.exp() * log_weights).sum(-1)
        return log_densities, entropies

    def bounded(self, actions: np.ndarray) -> np.ndarray:
        """Return the points [sample, (x, y)], clipped to the unit square, which stands for the box round the map."""
        return actions.clip(0, 1)

    def _parameters_of(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the log-weights [sample, component], means [sample, component, 2] and deviations [sample, 2]."""
        logits, means, deviations = outputs.float().split(self._output_sizes, dim=-1)
        return logits.log_softmax(-1), means.unflatten(-1, (-1, _DIMENSIONS)), deviations
