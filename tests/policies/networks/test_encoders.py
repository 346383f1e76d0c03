"""Image encoders."""

import pytest
import torch

from policies.networks.encoders import ENCODERS, feature_count


# The convolutions are those of the body, those of the shortcuts, and the final compression.
@pytest.mark.parametrize(("name", "convolutions"), [("resnet18", 17 + 3 + 1), ("resnet50", 49 + 4 + 1)])
def test_resnets_have_their_depth_and_a_frame_gives_the_same_features_in_any_batch(name, convolutions):
    encoder = ENCODERS[name](1, 128)
    images = torch.rand(3, 1, 128, 128)
    assert sum(isinstance(module, torch.nn.Conv2d) for module in encoder.modules()) == convolutions
    assert feature_count(encoder, 1, 128, 128) == 2048
    torch.testing.assert_close(encoder(images)[:1], encoder(images[:1]), atol=1e-3, rtol=0)
