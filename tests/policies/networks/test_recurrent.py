"""Recurrent layers over sequences in which episodes restart."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from policies.networks.recurrent import Recurrent


@given(st.sampled_from(["gru", "lstm"]), st.integers(1, 2), st.integers(1, 7), st.integers(1, 4), st.integers(0, 99))
def test_sequences_with_restarts_match_torchs_own_cell_stepped_by_hand(kind, layers, steps, rows, seed):
    torch.manual_seed(seed)
    recurrent = Recurrent(inputs=3, hidden=5, kind=kind, layers=layers)
    features = torch.randn(steps, rows, 3)
    starts = torch.rand(steps, rows) < 0.3
    memory = torch.randn(rows, recurrent.memory_size)
    outputs, final_memory = recurrent(features, memory, starts)
    for row in range(rows):
        state = memory[row].view(-1, layers, 5)
        for step in range(steps):
            if starts[step, row]:
                state = torch.zeros_like(state)
            output, state = recurrent.cells(features[step, row][None], tuple(state) if kind == "lstm" else state[0])
            state = torch.stack(state) if kind == "lstm" else state[None]
            torch.testing.assert_close(outputs[step, row], output[0])
        torch.testing.assert_close(final_memory[row], state.flatten())


def test_the_gru_has_the_gradients_of_finite_differences():
    torch.manual_seed(0)
    recurrent = Recurrent(inputs=2, hidden=3).double()
    starts = torch.tensor([[0, 1], [0, 0], [1, 0], [0, 0]], dtype=torch.bool)
    features = torch.randn(4, 2, 2, dtype=torch.double, requires_grad=True)
    memory = torch.randn(2, 3, dtype=torch.double, requires_grad=True)

    def run(features, memory, *weights):  # gradcheck changes the weights in place
        return recurrent(features, memory, starts)

    assert torch.autograd.gradcheck(run, (features, memory, *recurrent.parameters()))
