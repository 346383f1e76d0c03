"""A recurrent belief for each auxiliary task, and the ways to make one of them."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from policies.networks.actor_critic import Beliefs
from policies.networks.recurrent import Recurrent


class FusedBeliefs(nn.Module):
    """`fusion` is "average", "first", "gate" (weights from what is seen) or "attention" (it is the query)."""

    def __init__(self, cells: Sequence[Recurrent], fusion: str, seen_width: int) -> None:
        super().__init__()
        self.cells, self._fusion = nn.ModuleList(cells), fusion
        self.memory_size = sum(cell.memory_size for cell in cells)
        if fusion in ("gate", "attention"):
            self.query = nn.Linear(seen_width, len(cells) if fusion == "gate" else cells[0].cells.hidden_size)

    def forward(self, features: Tensor, seen: Tensor, memory: Tensor, starts: Tensor) -> tuple[Tensor, Tensor, Beliefs]:
        """The fused belief [time, batch, hidden], the last memory, and what went into the first."""
        memories = memory.chunk(len(self.cells), dim=-1)
        each, after = zip(*(cell(features, own, starts) for cell, own in zip(self.cells, memories)))
        stacked, log_weights = torch.stack(each, dim=-2), None
        if self._fusion in ("average", "first"):
            fused = each[0] if self._fusion == "first" else stacked.mean(-2)
        else:
            scores = self.query(seen)
            if self._fusion == "attention":
                scores = (stacked * scores[..., None, :]).sum(-1) / stacked.shape[-1] ** 0.5
            log_weights = scores.float().log_softmax(-1)
            fused = (log_weights.exp()[..., None] * stacked).sum(-2)
        return fused, torch.cat(after, dim=-1), Beliefs(each, seen, log_weights)
