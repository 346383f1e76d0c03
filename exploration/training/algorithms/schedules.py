"""Schedules that lower a setting, such as the learning rate, as training goes on."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class DecaySchedule:
    """A factor that starts at 1, as a function of the share of the step budget that is done.

    torch's schedulers count optimiser steps, whose total is not known in advance here and may change on resuming.

    Attributes:
        kind: "linear", "cosine", "step" or "cosine_restarts". With any other kind the factor stays 1.
        num_stages: Into how many equal stages "step" and "cosine_restarts" divide the run.
        stage_factor: How high each of those stages is, relative to the one before.
    """

    kind: str = "constant"
    num_stages: int = 4
    stage_factor: float = 0.5

    def __call__(self, share_done: float) -> float:
        """Return the factor once `share_done` of the budget, from 0 to 1, has been used."""
        if self.kind == "linear":
            return 1 - share_done
        if self.kind == "cosine":
            return (1 + math.cos(math.pi * share_done)) / 2
        stage, share_of_stage = divmod(share_done * self.num_stages, 1)
        if self.kind == "step":
            return self.stage_factor**stage
        if self.kind == "cosine_restarts":
            return self.stage_factor**stage * (1 + math.cos(math.pi * share_of_stage)) / 2
        return 1.0
