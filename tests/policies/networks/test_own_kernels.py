"""The kernels that stand in for torch's on one core, against torch's own layers in double precision."""

import copy
from unittest import mock

import pytest
import torch
from torch.nn import functional as F

from policies.networks import convolution, small_batches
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
    torch.testing.assert_close(list(found), list(expected), rtol=1e-4, atol=1e-4, check_dtype=False)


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


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(("samples", "out_features"), [(1, 1), (3, 7), (5, 10), (8, 2)])
def test_a_small_batch_gets_the_outputs_of_a_linear_layer(samples, out_features, backwards):
    inputs, weight, bias = torch.randn(samples, 48), torch.randn(out_features, 48), torch.randn(out_features)
    with torch.no_grad(), spy_on(small_batches, "_add_dot_products") as kernel:
        found = small_batches.small_batch_linear(inputs, weight, bias, backwards)
    assert kernel.called
    assert_close(found, inputs.double() @ weight.double().T + bias)


def test_a_linear_layer_leaves_gradients_and_wrong_input_to_torch():
    layer = small_batches.SmallBatchLinear(16, 4)
    assert layer(torch.ones(2, 16)).requires_grad
    with torch.no_grad(), pytest.raises(RuntimeError, match="cannot be multiplied"):
        layer(torch.ones(2, 32))


def test_a_large_gru_has_torchs_states_and_gradients():
    layer = Recurrent(16, 32)
    reference = copy.deepcopy(layer.cells).double()
    features, memory, starts = torch.randn(5, 2, 16), torch.randn(2, 32), torch.zeros(5, 2, dtype=torch.bool)
    expected, _ = reference(features.double(), memory.double()[None])
    expected.square().sum().backward()
    with spy_on(small_batches, "_add_dot_products") as kernel:
        states, _ = layer(features, memory, starts)
        states.square().sum().backward()
        with torch.inference_mode():
            _, first_state = layer(features[:1], memory, starts[:1])
    assert kernel.call_count == 5 + 5 + 2
    assert_close([states, first_state], [expected, expected[0]])
    assert_close((weight.grad for weight in layer.parameters()), (weight.grad for weight in reference.parameters()))
