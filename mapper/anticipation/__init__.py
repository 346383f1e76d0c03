"""Occupancy anticipation: predicting a whole egocentric map from one frame, including what is out of sight.

This module has the interface and the loss. `mapper.anticipation.variants` has the shipped anticipators.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from mapper.frames import EXPLORED_CHANNEL, OCCUPIED_CHANNEL
from mapper.grid.occupancy import OCCUPIED, UNKNOWN


class MapLogits(NamedTuple):
    """An anticipator's output. Each field is None, or logits [batch, (occupied, explored), cells, cells].

    Attributes:
        visible: An estimate of what the sensor sees. It is registered as observed, in place of the depth's projection.
        anticipated: A prediction of the whole egocentric map. It is registered in the layers for predictions.
    """

    visible: Tensor | None = None
    anticipated: Tensor | None = None


class Anticipator(nn.Module):
    """The base class of networks that predict an egocentric map. Set `inputs`, and implement `forward`.

    Attributes:
        inputs: The names of the tensors that `forward` receives, from among "projection" (the depth's egocentric map,
            [batch, (occupied, explored), cells, cells]), "rgb" (uint8 [batch, height, width, 3]) and "true_layout"
            (the true classes [batch, cells, cells]).
    """

    inputs: tuple[str, ...]

    def forward(self, inputs: Mapping[str, Tensor]) -> MapLogits:
        """Predict the egocentric maps of a batch of frames.

        Args:
            inputs: A tensor for each name in `self.inputs`.

        Returns:
            The logits of the visible map, of the anticipated map, or of both.
        """
        raise NotImplementedError


def anticipation_loss(logits: Tensor, layout: Tensor, occupied_weight: float = 1.0) -> Tensor:
    """Return the sum of the two channels' binary cross-entropies. Occupancy counts only where the layout is known.

    Args:
        logits: Predictions [batch, (occupied, explored), cells, cells].
        layout: The true classes [batch, cells, cells]: UNKNOWN, FREE or OCCUPIED.
        occupied_weight: How much an occupied cell counts, where any other counts 1.
    """
    known = (layout != UNKNOWN).float()
    occupied = (layout == OCCUPIED).float()
    extra_weight = (occupied_weight - 1) * occupied
    explored_loss = F.binary_cross_entropy_with_logits(logits[:, EXPLORED_CHANNEL], known, 1 + extra_weight)
    occupied_loss = F.binary_cross_entropy_with_logits(logits[:, OCCUPIED_CHANNEL], occupied, known + extra_weight)
    return explored_loss + occupied_loss
