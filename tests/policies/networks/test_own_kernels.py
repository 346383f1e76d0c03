"""The kernels that stand in for torch's on one core, against torch's own layers in double precision."""

from unittest import mock

import pytest
import torch
from torch.nn import functional as F

from policies.networks import convolution, gru, small_batches
from policies.networks.recurrent import Recurrent


@pytest.fixture(autouse=True)
def on_one_suitable_core(monkeypatch):
    """The kernels are right on any processor, and only slower without AVX-512."""
    torch.manual_seed(0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(small_batches, "_MIN_WEIGHTS", 0)


def spy_on(module, name):
    return mock.patch.object(module, name, wraps=getattr(module, name))


def assert_close(found, expected):
    torch.testing.assert_close(list(found), list(expected), rtol=1e-4, atol=2e-4, check_dtype=False)


@pytest.mark.parametrize(
    ("channels", "side", "stride", "shape", "needs_image_grads", "uses_kernel"),
    [
        (1, 8, 4, (21, 30), False, True),
        (3, 3, 2, (3, 3), False, True),
        (32, 4, 2, (9, 12), True, True),
        (64, 3, 1, (6, 5), True, True),
        (3, 3, 1, (5, 5), True, False),
    ],
)
def test_the_convolution_has_torchs_gradients(channels, side, stride, shape, needs_image_grads, uses_kernel):
    layer = convolution.IndirectConv2d(channels, 64, side, stride)
    images = torch.randn(3, channels, *shape, requires_grad=needs_image_grads)
    trained = [*layer.parameters(), *[images] * needs_image_grads]
    expected = F.conv2d(images.double(), layer.weight.double(), layer.bias.double(), stride)
    output_grads = torch.randn(expected.shape)
    with spy_on(convolution, "_backward") as kernel:
        found = torch.autograd.grad(layer(images), trained, output_grads)
    assert kernel.called == uses_kernel
    assert_close(found, torch.autograd.grad(expected, trained, output_grads.double()))


def test_a_penalty_on_the_convolutions_gradients_trains_its_weights():
    layer = convolution.IndirectConv2d(32, 32, 3, 2)
    images = torch.randn(2, 32, 6, 5, requires_grad=True)

    def penalty_grads(outputs):
        grads = torch.autograd.grad(outputs.square().mean(), [images, *layer.parameters()], create_graph=True)
        return torch.autograd.grad(sum(grad.square().sum() for grad in grads), list(layer.parameters()))

    assert_close(penalty_grads(layer(images)), penalty_grads(F.conv2d(images, layer.weight, layer.bias, 2)))


def test_the_gru_refuses_a_second_derivative_that_would_be_wrong():
    layer = Recurrent(16, 32)
    features = torch.randn(3, 2, 16, requires_grad=True)
    states, _ = layer(features, torch.zeros(2, 32), torch.zeros(3, 2, dtype=torch.bool))
    (grads,) = torch.autograd.grad(states.square().sum(), features, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        grads.square().sum().backward()


@pytest.mark.parametrize(("samples", "out_features"), [(1, 1), (3, 7), (5, 10), (8, 2)])
def test_a_small_batch_gets_the_outputs_of_a_linear_layer(samples, out_features):
    inputs, weight, bias = torch.randn(samples, 48), torch.randn(out_features, 48), torch.randn(out_features)
    with torch.no_grad(), spy_on(small_batches, "add_dot_products") as kernel:
        found = small_batches.small_batch_linear(inputs, weight, bias)
    assert kernel.called
    assert_close(found, inputs.double() @ weight.double().T + bias)


def test_a_linear_layer_leaves_gradients_and_wrong_input_to_torch():
    layer = small_batches.SmallBatchLinear(16, 4)
    assert layer(torch.ones(2, 16)).requires_grad
    with torch.no_grad(), pytest.raises(RuntimeError, match="cannot be multiplied"):
        layer(torch.ones(2, 32))


def test_a_large_gru_has_the_states_and_gradients_of_torchs_cell():
    layer = Recurrent(16, 32)
    features = torch.randn(5, 2, 16) * torch.tensor([[1], [100]])  # The second row saturates the gates.
    memory = torch.randn(2, 32, requires_grad=True)
    starts = torch.zeros(5, 2, dtype=torch.bool)
    starts[2, 0] = True
    trained = [memory, *layer.parameters()]

    expected = [memory.double()]
    for step_features, step_starts in zip(features.double(), starts):
        weights = [weight.double() for weight in layer.parameters()]
        expected.append(torch.gru_cell(step_features, expected[-1] * ~step_starts[:, None], *weights))
    expected = torch.stack(expected[1:])

    with spy_on(gru, "run_forwards") as forwards, spy_on(gru, "run_backwards") as backwards:
        states, _ = layer(features, memory, starts)
        grads = torch.autograd.grad(states.square().sum(), trained)
        with torch.inference_mode():
            _, first_state = layer(features[:1], memory, starts[:1])
    assert (forwards.call_count, backwards.call_count) == (2, 1)
    assert_close([states, first_state], [expected, expected[0]])
    assert_close(grads, torch.autograd.grad(expected.square().sum(), trained))
