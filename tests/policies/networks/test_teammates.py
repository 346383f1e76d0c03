"""What a network is told of a robot's teammates."""

import torch

from policies.networks.teammates import TeammateEncoder


def test_the_encoder_takes_teammates_in_any_order_and_number():
    encoder = TeammateEncoder(features=4, width=8)
    teammates = torch.randn(5, 3, 4)
    assert torch.allclose(encoder(teammates), encoder(teammates[:, [2, 0, 1]]))
    assert not torch.allclose(encoder(teammates), encoder(teammates[:, :1]))
    assert encoder(teammates[:, :0]).shape == (5, 8)
