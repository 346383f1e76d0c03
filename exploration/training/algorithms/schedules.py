"""From the share of the step budget that is done to the share of a setting that is left."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Decay:
    """`step` and `cosine_restarts` divide the run into equal `stages`, each `factor` times as high as the last."""

    kind: str = "constant"
    stages: int = 4
    factor: float = 0.5

    def __call__(self, done: float) -> float:
        stage, within = divmod(done * self.stages, 1)
        shapes = {
            "linear": 1 - done,
            "cosine": (1 + math.cos(math.pi * done)) / 2,
            "step": self.factor**stage,
            "cosine_restarts": self.factor**stage * (1 + math.cos(math.pi * within)) / 2,
        }
        return shapes.get(self.kind, 1.0)
