"""The optimiser, its schedules and Muon, against torch's own."""

import copy

import numpy as np
import pytest
import torch

from exploration.training.algorithms.optimiser import AdamSettings, Optimiser
from exploration.training.algorithms.schedules import DecaySchedule
from mapper.errors import InputError


def channels_last_convolution(in_channels, out_channels, size):
    return torch.nn.Conv2d(in_channels, out_channels, size).to(memory_format=torch.channels_last)


def optimiser_for(network, **settings):
    return Optimiser("global", network, AdamSettings(**settings), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("kind", "make_scheduler"),
    [
        ("linear", lambda adam: torch.optim.lr_scheduler.LinearLR(adam, 1, 0, 40)),
        ("step", lambda adam: torch.optim.lr_scheduler.StepLR(adam, 10, 0.3)),
        ("cosine", lambda adam: torch.optim.lr_scheduler.CosineAnnealingLR(adam, 40)),
        ("cosine_restarts", lambda adam: torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(adam, 10)),
    ],
)
def test_each_schedule_equals_torchs(kind, make_scheduler):
    adam = torch.optim.Adam([torch.zeros(1, requires_grad=True)], lr=1.0)
    scheduler = make_scheduler(adam)
    schedule = DecaySchedule(kind, num_stages=4, stage_factor=0.3 if kind == "step" else 1)
    for step in range(40):
        assert schedule(step / 40) == pytest.approx(scheduler.get_last_lr()[0])
        adam.step()
        scheduler.step()


def test_the_adaptive_learning_rate_moves_against_the_divergence_within_its_range():
    optimiser = optimiser_for(torch.nn.Linear(1, 1), learning_rate=1.0, target_kl=0.01)
    rates = []
    for kl in [0.03, 0.015, 0.001] + [0] * 20:
        optimiser.adapt_learning_rate(kl)
        rates.append(optimiser.learning_rate)
    assert rates[:3] == pytest.approx([2 / 3, 2 / 3, 1])
    assert rates[-1] == pytest.approx(10)


def test_steps_are_those_of_torchs_adamw_also_across_a_resume():
    settings = {"betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.2}
    network = channels_last_convolution(2, 3, 2)
    reference = copy.deepcopy(network)
    adam = torch.optim.AdamW(reference.parameters(), lr=0.1, **settings)
    state = None
    for images in torch.randn(5, 4, 2, 3, 3):
        optimiser = optimiser_for(network, learning_rate=0.1, max_gradient_norm=1e9, **settings)
        if state:
            optimiser.load_state_dict(state)
        optimiser.step(network(images).square().mean())
        state = optimiser.state_dict()

        adam.zero_grad()
        reference(images).square().mean().backward()
        adam.step()
    torch.testing.assert_close(network.state_dict(), reference.state_dict())


@pytest.mark.parametrize("muon_lr_scale", [0, 5])
def test_a_checkpoint_resumes_exactly_with_adams_moments_for_every_parameter_in_any_memory_layout(muon_lr_scale):
    """Released checkpoints have all three of Adam's tensors for each parameter, also for those that Muon steps."""
    torch.manual_seed(0)
    settings = {"learning_rate": 0.1, "muon_lr_scale": muon_lr_scale}
    images = torch.randn(4, 2, 5, 5)
    network = torch.nn.Sequential(channels_last_convolution(2, 3, 2), channels_last_convolution(3, 2, 2))
    unbroken = optimiser_for(network, **settings)
    unbroken.step(network(images).square().mean())

    state = copy.deepcopy(unbroken.state_dict())
    for index, parameter in enumerate(network.parameters()):
        tensors = {"exp_avg_sq": torch.zeros(parameter.shape), "step": torch.zeros(()), **state["adam"]["state"][index]}
        assert tensors["exp_avg"].shape == parameter.shape
        state["adam"]["state"][index] = {name: tensor.contiguous() for name, tensor in tensors.items()}
    resumed = optimiser_for(copy.deepcopy(network), **settings)
    resumed.load_state_dict(state)

    for optimiser in (unbroken, resumed):
        optimiser.step(optimiser.network(images).square().mean())
    torch.testing.assert_close(resumed.network.state_dict(), network.state_dict(), rtol=0, atol=0)


def test_weight_decay_is_decoupled_from_the_gradient():
    network = torch.nn.Linear(1, 1)
    weight_before = network.weight.item()
    optimiser_for(network, learning_rate=0.1, weight_decay=0.5).step(0 * network.weight.sum())
    assert network.weight.item() == pytest.approx(0.95 * weight_before)


def test_a_gradient_that_is_not_finite_is_refused_before_it_reaches_the_weights():
    network = torch.nn.Linear(1, 1)
    with pytest.raises(InputError, match="global learner's gradient"):
        optimiser_for(network).step(network(torch.tensor([np.nan])).sum())
    assert network.weight.isfinite().all()


@pytest.mark.parametrize(("in_channels", "out_channels"), [(4, 6), (1, 9)])
def test_convolutions_move_as_under_torchs_muon_and_the_rest_as_under_adam(in_channels, out_channels):
    torch.manual_seed(0)
    network = channels_last_convolution(in_channels, out_channels, 3)
    first_weight = network.weight.detach().clone()
    optimiser = optimiser_for(network, learning_rate=0.01, max_gradient_norm=1e9, muon_lr_scale=5)
    matrix = torch.nn.Parameter(network.weight.flatten(1).clone())
    bias = copy.deepcopy(network.bias)
    torch_muon = torch.optim.Muon([matrix], lr=0.05, weight_decay=0, momentum=0.9)
    torch_adam = torch.optim.Adam([bias], lr=0.01, eps=1e-5)
    for _ in range(4):
        matrix.grad = torch.randn_like(matrix)
        bias.grad = torch.randn_like(bias)
        optimiser.step((network.weight.flatten(1) * matrix.grad).sum() + (network.bias * bias.grad).sum())
        torch_muon.step()
        torch_adam.step()
    torch.testing.assert_close(network.bias, bias)
    # torch's Muon computes in bfloat16.
    assert (network.weight.flatten(1) - matrix).norm() < 0.05 * (network.weight - first_weight).norm()
