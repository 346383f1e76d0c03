"""A recurrent layer for each auxiliary task, and the ways to fuse their outputs (Ye et al.)."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from policies.networks.actor_critic import Beliefs
from policies.networks.recurrent import Recurrent


class FusedBeliefs(nn.Module):
    """Runs several recurrent layers side by side, and combines their outputs, or beliefs, into one.

    Args:
        cells: The recurrent layers, all of one size.
        fusion: "first" takes the first belief alone, and "average" their mean. "gate" weights them by a linear function
            of the observation's embedding. "attention" uses that embedding as the query, and the beliefs as keys.
        embedding_width: The size of the observation's embedding.

    Attributes:
        memory_size: The length of all the layers' hidden states together.
    """

    def __init__(self, cells: Sequence[Recurrent], fusion: str, embedding_width: int) -> None:
        super().__init__()
        self.cells = nn.ModuleList(cells)
        self.memory_size = sum(cell.memory_size for cell in cells)
        self._fusion = fusion
        if fusion == "gate":
            self.query = nn.Linear(embedding_width, len(cells))
        elif fusion == "attention":
            self.query = nn.Linear(embedding_width, cells[0].cells.hidden_size)

    def forward(
        self, features: Tensor, embeddings: Tensor, memory: Tensor, starts: Tensor
    ) -> tuple[Tensor, Tensor, Beliefs]:
        """Run all layers over a batch of sequences.

        Args:
            features: The input [time, batch, feature] of every layer.
            embeddings: The observations' embeddings [time, batch, embedding_width].
            memory: The hidden states [batch, memory_size] before the first step.
            starts: Booleans [time, batch] that mark an episode's first step.

        Returns:
            The fused belief [time, batch, hidden], the hidden states after the last step, and the separate beliefs.
        """
        beliefs = []
        final_memories = []
        for cell, cell_memory in zip(self.cells, memory.chunk(len(self.cells), dim=-1)):
            belief, final_memory = cell(features, cell_memory, starts)
            beliefs.append(belief)
            final_memories.append(final_memory)
        fused, log_weights = self._fuse(beliefs, embeddings)
        return fused, torch.cat(final_memories, dim=-1), Beliefs(beliefs, embeddings, log_weights)

    def _fuse(self, beliefs: list[Tensor], embeddings: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the fused belief, and the log of each belief's weight if the weights are learned."""
        if self._fusion == "first":
            return beliefs[0], None
        stacked = torch.stack(beliefs, dim=-2)
        if self._fusion == "average":
            return stacked.mean(-2), None
        scores = self.query(embeddings)
        if self._fusion == "attention":
            scores = (stacked * scores[..., None, :]).sum(-1) / stacked.shape[-1] ** 0.5
        log_weights = scores.float().log_softmax(-1)
        return (log_weights.exp()[..., None] * stacked).sum(-2), log_weights
