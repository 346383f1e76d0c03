"""A GRU or an LSTM over sequences in which episodes may start at any step."""

from __future__ import annotations

from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from policies.networks.gru import gru_sequence


def run_in_float32(cells: nn.RNNBase, features: Tensor | PackedSequence, state: Any) -> tuple[Any, Any]:
    """Return `cells(features, state)`, computed in float32 even under mixed precision. `state` must be float32.

    Autocast hands cuDNN's recurrent layers float16, whichever type it was asked for. Small gradients vanish in float16
    unless the loss is scaled, which bfloat16 lets all other layers do without.
    """
    with torch.autocast(features.data.device.type, enabled=False):
        return cells(features.float(), state)


class Recurrent(nn.Module):
    """Its memory is one flat vector per row, whatever the kind and the number of layers."""

    def __init__(self, inputs: int, hidden: int, kind: str = "gru", layers: int = 1) -> None:
        super().__init__()
        self.cells = {"gru": nn.GRU, "lstm": nn.LSTM}[kind](inputs, hidden, layers)
        self._parts, self._layers = 2 if kind == "lstm" else 1, layers
        self.memory_size = self._parts * layers * hidden

    def forward(self, features: Tensor, memory: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
        """Outputs [time, batch, hidden], and the last memory. It is cleared wherever `starts` [time, batch] is true."""
        memory, (steps, rows) = memory * ~starts[0, :, None], starts.shape
        if steps == 1:
            return self._run(features, memory)
        if isinstance(self.cells, nn.GRU) and self._layers == 1 and features.device.type == "cpu":
            states = gru_sequence(self.cells, features, memory, starts)
            return states, states[-1]
        # Each stretch of one episode becomes a sequence of its own, so that all run in a single call.
        begins = starts.T.cpu().clone()
        begins[:, 0] = True
        firsts = begins.flatten().nonzero()[:, 0]
        lengths, order = firsts.diff(append=torch.tensor([steps * rows])).sort(descending=True, stable=True)
        firsts, offsets = firsts[order], torch.arange(int(lengths[0]))[:, None]
        running = offsets < lengths
        places = (firsts + offsets)[running].to(features.device)
        packed = PackedSequence(rearrange(features, "time batch f -> (batch time) f")[places], running.sum(1))
        goes_on = (firsts % steps == 0).to(memory.device)
        outputs, last = self._run(packed, memory[firsts // steps] * goes_on[:, None])
        in_order = firsts.argsort()
        final = in_order[(firsts + lengths)[in_order] % steps == 0]
        return rearrange(outputs[places.argsort()], "(batch time) f -> time batch f", time=steps), last[final]

    def _run(self, features: Tensor | PackedSequence, memory: Tensor) -> tuple[Tensor, Tensor]:
        sizes = {"part": self._parts, "layer": self._layers}
        state = rearrange(memory, "batch (part layer f) -> part layer batch f", **sizes).float().contiguous()
        outputs, after = run_in_float32(self.cells, features, (state[0], state[1]) if self._parts == 2 else state[0])
        stacked = torch.stack(after) if self._parts == 2 else after[None]
        outputs = outputs.data if isinstance(outputs, PackedSequence) else outputs
        return outputs, rearrange(stacked, "part layer batch f -> batch (part layer f)")
