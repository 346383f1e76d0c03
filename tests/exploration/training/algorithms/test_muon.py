import copy

import pytest
import torch

from exploration.training.algorithms.optimiser import AdamSettings, Optimiser


@pytest.mark.parametrize(("inputs", "outputs"), [(4, 6), (1, 9)])
def test_convolutions_move_as_under_torchs_muon_and_the_rest_as_under_adam(inputs, outputs):
    torch.manual_seed(0)
    ours = torch.nn.Conv2d(inputs, outputs, 3).to(memory_format=torch.channels_last)
    start, matrix, bias = (
        ours.weight.detach().clone(),
        torch.nn.Parameter(ours.weight.flatten(1).clone()),
        copy.deepcopy(ours.bias),
    )
    optimiser = Optimiser("mapper", ours, AdamSettings(0.01, max_gradient_norm=1e9, muon_lr_scale=5), None)
    peers = [torch.optim.Muon([matrix], 0.05, weight_decay=0, momentum=0.9), torch.optim.Adam([bias], 0.01, eps=1e-5)]
    for _ in range(4):
        matrix.grad, bias.grad = torch.randn_like(matrix), torch.randn_like(bias)
        optimiser.step((ours.weight.flatten(1) * matrix.grad).sum() + (ours.bias * bias.grad).sum())
        for peer in peers:
            peer.step()
    torch.testing.assert_close(ours.bias, bias)
    # torch's computes in bfloat16.
    assert (ours.weight.flatten(1) - matrix).norm() < 0.05 * (ours.weight - start).norm()
