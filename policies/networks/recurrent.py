"""A GRU or an LSTM over sequences in which a new episode may start at any step."""

from __future__ import annotations

from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from policies.networks.gru import gru_sequence, gru_step

_CELL_TYPES = {"gru": nn.GRU, "lstm": nn.LSTM}


def run_in_float32(cells: nn.RNNBase, features: Tensor | PackedSequence, state: Any) -> tuple[Any, Any]:
    """Return `cells(features, state)`, computed in float32 even under mixed precision. `state` must be float32.

    Autocast hands cuDNN's recurrent layers float16, whichever type it was asked for. Small gradients vanish in float16
    unless the loss is scaled, which bfloat16 lets all other layers do without.
    """
    with torch.autocast(features.data.device.type, enabled=False):
        return cells(features.float(), state)


class Recurrent(nn.Module):
    """A recurrent layer whose hidden state is one flat vector for each robot, whatever its kind and depth.

    Args:
        inputs: The number of input features.
        hidden: The number of hidden units in each layer, which is also the number of outputs.
        kind: "gru" or "lstm".
        layers: The number of stacked layers.

    Attributes:
        memory_size: The length of the flat hidden state.
    """

    def __init__(self, inputs: int, hidden: int, kind: str = "gru", layers: int = 1) -> None:
        super().__init__()
        self.cells = _CELL_TYPES[kind](inputs, hidden, layers)
        self._is_lstm = kind == "lstm"
        self._num_layers = layers
        self._state_parts = 2 if self._is_lstm else 1  # an LSTM has a cell state beside its hidden state
        self.memory_size = self._state_parts * layers * hidden

    def forward(self, features: Tensor, memory: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
        """Run over a batch of sequences.

        Args:
            features: The inputs [time, batch, feature].
            memory: The hidden state [batch, memory_size] before the first step.
            starts: Booleans [time, batch] that mark an episode's first step, before which the memory is cleared.

        Returns:
            The outputs [time, batch, hidden], and the hidden state after the last step.
        """
        continues_mask = ~starts[0, :, None]
        memory = memory * continues_mask
        is_plain_gru = not self._is_lstm and self._num_layers == 1 and features.device.type == "cpu"
        if len(starts) == 1 and is_plain_gru and torch.is_inference_mode_enabled():
            # For one step of acting, the layer takes longer to check its arguments than the cell does to compute.
            memory = gru_step(self.cells, features[0], memory)
            return memory[None], memory
        if len(starts) == 1:
            return self._run_cells(features, memory)
        if is_plain_gru:
            assert isinstance(self.cells, nn.GRU)
            states = gru_sequence(self.cells, features, memory, starts)
            return states, states[-1]
        return self._run_packed(features, memory, starts)

    def _run_packed(self, features: Tensor, memory: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
        """Cut the sequences into segments of one episode each, and run all segments in a single call.

        A position is an index into the batch's sequences laid end to end: `row * num_steps + step`.
        """
        num_steps, num_rows = starts.shape
        begins_segment = starts.T.cpu().clone()
        begins_segment[:, 0] = True
        first_positions = begins_segment.flatten().nonzero()[:, 0]
        lengths = first_positions.diff(append=torch.tensor([num_steps * num_rows]))

        # A packed sequence holds the first steps of all segments, then the second steps, with the longest first.
        lengths, longest_first = lengths.sort(descending=True, stable=True)
        first_positions = first_positions[longest_first]
        offsets = torch.arange(int(lengths[0]))[:, None]
        is_running = offsets < lengths
        positions = (first_positions + offsets)[is_running].to(features.device)
        end_to_end = rearrange(features, "time batch f -> (batch time) f")
        packed = PackedSequence(end_to_end[positions], batch_sizes=is_running.sum(1))

        # Only a row's first segment goes on from that row's memory. The others start from zeros.
        is_first_of_row = (first_positions % num_steps == 0).to(memory.device)
        initial_memory = memory[first_positions // num_steps] * is_first_of_row[:, None]
        packed_outputs, final_memory = self._run_cells(packed, initial_memory)

        in_order = first_positions.argsort()
        end_positions = (first_positions + lengths)[in_order]
        last_of_each_row = in_order[end_positions % num_steps == 0]
        outputs = rearrange(packed_outputs[positions.argsort()], "(batch time) f -> time batch f", time=num_steps)
        return outputs, final_memory[last_of_each_row]

    def _run_cells(self, features: Tensor | PackedSequence, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Run torch's layer, and convert between the flat memory and torch's form of the hidden state."""
        state = rearrange(
            memory, "batch (part layer f) -> part layer batch f", part=self._state_parts, layer=self._num_layers
        )
        state = state.float().contiguous()
        if self._is_lstm:
            outputs, hidden_and_cell = run_in_float32(self.cells, features, (state[0], state[1]))
            final_state = torch.stack(hidden_and_cell)
        else:
            outputs, hidden = run_in_float32(self.cells, features, state[0])
            final_state = hidden[None]
        if isinstance(outputs, PackedSequence):
            outputs = outputs.data
        return outputs, rearrange(final_state, "part layer batch f -> batch (part layer f)")
