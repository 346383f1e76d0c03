import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mapper.errors import InputError
from policies.flat import FlatNetwork, FlatSettings
from policies.networks.encoders import ENCODERS, feature_count
from policies.networks.recurrent import Recurrent


@given(st.sampled_from(["gru", "lstm"]), st.integers(1, 2), st.integers(1, 7), st.integers(1, 4), st.integers(0, 99))
def test_sequences_with_restarts_match_torchs_own_cell_stepped_by_hand(kind, layers, steps, rows, seed):
    torch.manual_seed(seed)
    recurrent = Recurrent(3, 5, kind, layers)
    features, starts = torch.randn(steps, rows, 3), torch.rand(steps, rows) < 0.3
    memory = torch.randn(rows, recurrent.memory_size)
    outputs, after = recurrent(features, memory, starts)
    for row in range(rows):
        state = memory[row].view(-1, layers, 5)
        for step in range(steps):
            state = state * ~starts[step, row]
            output, state = recurrent.cells(features[step, row][None], tuple(state) if kind == "lstm" else state[0])
            state = torch.stack(state) if kind == "lstm" else state[None]
            torch.testing.assert_close(outputs[step, row], output[0])
        torch.testing.assert_close(after[row], state.flatten())


def test_the_gru_has_the_gradients_of_finite_differences():
    torch.manual_seed(0)
    recurrent, starts = Recurrent(2, 3).double(), torch.tensor([[0, 1], [0, 0], [1, 0], [0, 0]], dtype=torch.bool)
    features, memory = (torch.randn(*shape, dtype=torch.double, requires_grad=True) for shape in [(4, 2, 2), (2, 3)])
    assert torch.autograd.gradcheck(
        lambda features, memory, *_: recurrent(features, memory, starts), (features, memory, *recurrent.parameters())
    )


def test_a_batch_too_large_for_the_cache_gives_what_its_frames_give_alone():
    network, depth = (
        FlatNetwork(FlatSettings((1, 2, 3), image_shape=(256, 256))),
        torch.randint(9999, (1, 19, 256, 256)),
    )

    def values(rows):
        inputs = {"depth": depth[:, rows], "last_action": torch.ones(1, len(rows), dtype=torch.long)}
        return network(inputs, torch.zeros(len(rows), 128), torch.zeros(1, len(rows), dtype=torch.bool)).values[0]

    torch.testing.assert_close(values(list(range(19))), torch.cat([values([row]) for row in range(19)]))


@pytest.mark.parametrize(("name", "convolutions"), [("resnet18", 17 + 3 + 1), ("resnet50", 49 + 4 + 1)])
def test_resnets_have_their_depth_and_a_frame_gives_the_same_features_in_any_batch(name, convolutions):
    encoder, images = ENCODERS[name](1, 128), torch.rand(3, 1, 128, 128)
    assert sum(isinstance(one, torch.nn.Conv2d) for one in encoder.modules()) == convolutions  # body, shortcuts, last
    assert feature_count(encoder, 1, 128, 128) == 2048
    torch.testing.assert_close(encoder(images)[:1], encoder(images[:1]), atol=1e-3, rtol=0)


def test_depth_is_stored_as_inverse_depth_and_no_reading_as_zero():
    network = FlatNetwork(FlatSettings((1, 2, 3), image_shape=(4, 4)))
    depth = np.tile(np.array([1, 3, 0, np.nan], np.float32).repeat(2), (2, 8, 1))
    stored = network.inputs({"depth": depth}, np.array([1]))["depth"]
    assert stored.tolist() == [[[16383, 8191, 0, 0]] * 4]


def test_an_image_too_small_for_its_encoder_is_refused():
    with pytest.raises(InputError, match="too small for simple_cnn"):
        FlatNetwork(FlatSettings((1, 2, 3), encoder="simple_cnn", image_shape=(16, 16)))
