"""What turns a frame into an egocentric map, beyond plain projection."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from mapper.grid.occupancy import OCCUPIED, UNKNOWN


class MapLogits(NamedTuple):
    """Each is [batch, (occupied, explored), cells, cells]. `visible` takes the place of the depth's projection."""

    visible: Tensor | None = None
    anticipated: Tensor | None = None


class Anticipator(nn.Module):
    """Takes the `inputs` that it names: "projection" (an egocentric map), "rgb" (uint8 [batch, height, width, 3]) or
    "true_layout" (classes [batch, cells, cells])."""

    inputs: tuple[str, ...]

    def forward(self, inputs: Mapping[str, Tensor]) -> MapLogits:
        raise NotImplementedError


def anticipation_loss(logits: Tensor, layout: Tensor, occupied_weight: float = 1.0) -> Tensor:
    """Cross-entropy against classes [batch, cells, cells]. Occupancy is judged only where the layout has a class."""
    known, occupied = (layout != UNKNOWN).float(), (layout == OCCUPIED).float()
    weight = known + (occupied_weight - 1) * occupied
    explored_loss = F.binary_cross_entropy_with_logits(logits[:, 1], known, 1 + (occupied_weight - 1) * occupied)
    return explored_loss + F.binary_cross_entropy_with_logits(logits[:, 0], occupied, weight)
