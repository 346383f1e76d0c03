"""The interface for telling the ranking network more about each viewpoint than its standard features."""

from __future__ import annotations

import numpy as np
from torch import nn

from policies.goals import GlobalSituation
from policies.networks.distributions import ArraySpec


class FeatureEncoder(nn.Module):
    """Further inputs of a `ViewpointNetwork`, with the layers that turn them into features of each viewpoint.

    A subclass implements `input_spec`, `describe` and `forward`. `forward` takes all of the network's inputs, as
    tensors by name, and returns features [..., viewpoint, width].

    Attributes:
        width: How many features it adds to each viewpoint.
    """

    width: int

    def input_spec(self, num_viewpoints: int) -> dict[str, ArraySpec]:
        """Declare the inputs that `describe` returns.

        Args:
            num_viewpoints: How many viewpoints the network ranks.

        Returns:
            The shape and type of each input for one robot, by name.
        """
        raise NotImplementedError

    def describe(self, situation: GlobalSituation, rows: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
        """Work out the inputs for some robots.

        Args:
            situation: What is known about the whole batch.
            rows: The batch rows that need a new goal.
            points: Their viewpoints [row, viewpoint, (x, y)], in metres in the episode frame.

        Returns:
            Each input [row, ...], by name.
        """
        raise NotImplementedError
