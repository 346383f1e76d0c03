"""Recurrent layers stay in float32 under mixed precision, and give on a GPU what they give on the CPU."""

import copy

import numpy as np
import pytest
import torch

from exploration.training.compute import torch_switches
from policies.flat.auxiliary import Anchors, ContrastivePrediction
from policies.networks.distributions import Categorical
from policies.networks.recurrent import Recurrent

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
STEPS, ROWS, WIDTH = 6, 3, 8
# Float16 has no number between 0 and 6e-8. A mean over a large minibatch gives each step gradients of that size.
LOSS_SCALE = 1e-9


def outputs_and_gradient(layer, device, mixed_precision):
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(STEPS, ROWS, WIDTH, generator=generator)
    memory = torch.randn(ROWS, layer.memory_size, generator=generator)
    starts = torch.zeros(STEPS, ROWS, dtype=torch.bool)
    starts[2, 1] = True
    layer = copy.deepcopy(layer).to(device)
    with torch_switches(deterministic=False, tf32=False):
        with torch.autocast(device, torch.bfloat16, mixed_precision):
            outputs, _ = layer(features.to(device), memory.to(device), starts.to(device))
        (LOSS_SCALE * outputs.float().sum()).backward()
    return outputs.cpu(), layer.cells.weight_hh_l0.grad.cpu() / LOSS_SCALE


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_mixed_precision_leaves_outputs_and_tiny_gradients_as_they_are_in_float32(kind, device):
    layer = Recurrent(WIDTH, WIDTH, kind, layers=2)
    expected = outputs_and_gradient(layer, "cpu", mixed_precision=False)
    found = outputs_and_gradient(layer, device, mixed_precision=True)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.cuda
def test_cudnns_gru_agrees_with_our_own_for_the_cpu():
    layer = Recurrent(WIDTH, WIDTH)
    expected = outputs_and_gradient(layer, "cpu", mixed_precision=False)
    found = outputs_and_gradient(layer, "cuda", mixed_precision=False)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_the_contrastive_tasks_gru_is_out_of_autocasts_reach(device):
    task = ContrastivePrediction(WIDTH, WIDTH, Categorical(3), step_weights=[1, 1]).to(device)
    calls = []
    task.rollout.register_forward_hook(
        lambda module, inputs, outputs: calls.append((torch.is_autocast_enabled(device), outputs[0].dtype))
    )
    rng = np.random.default_rng(0)
    anchors = Anchors.draw(np.ones((STEPS, ROWS), bool), np.zeros((STEPS, ROWS), bool), 1.0, rng)
    beliefs = torch.ones(STEPS, ROWS, WIDTH, device=device)
    actions = torch.zeros(STEPS, ROWS, dtype=torch.int64, device=device)
    with torch.autocast(device, torch.bfloat16):
        task(beliefs, beliefs, actions, anchors, rng)
    assert calls == [(False, torch.float32)]
