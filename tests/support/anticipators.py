"""Anticipators whose predictions are known in advance."""

import torch

from mapper.anticipation import Anticipator, MapLogits


class WallsEverywhere(Anticipator):
    """Predicts that every cell is occupied."""

    inputs = ("projection",)

    def forward(self, inputs):
        return MapLogits(anticipated=torch.full_like(inputs["projection"], 9.0))
