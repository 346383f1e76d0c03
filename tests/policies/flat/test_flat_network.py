"""A robot's flat policy."""

import numpy as np
import pytest
import torch

from mapper.errors import InputError
from mapper.robot import FORWARD, LEFT, RIGHT
from policies.flat import FlatNetwork, FlatSettings

MOVES = (FORWARD, LEFT, RIGHT)


def test_a_batch_too_large_for_the_cache_gives_what_its_frames_give_alone():
    network = FlatNetwork(FlatSettings(MOVES, image_shape=(256, 256)))
    depth = torch.randint(9999, (1, 19, 256, 256))

    def values(rows):
        inputs = {"depth": depth[:, rows], "last_action": torch.ones(1, len(rows), dtype=torch.long)}
        return network(inputs, torch.zeros(len(rows), 128), torch.zeros(1, len(rows), dtype=torch.bool)).values[0]

    torch.testing.assert_close(values(list(range(19))), torch.cat([values([row]) for row in range(19)]))


def test_depth_is_stored_as_inverse_depth_and_no_reading_as_zero():
    network = FlatNetwork(FlatSettings(MOVES, image_shape=(4, 4)))
    depth = np.tile(np.array([1, 3, 0, np.nan], np.float32).repeat(2), (2, 8, 1))
    stored = network.inputs({"depth": depth}, np.array([1]))["depth"]
    assert stored.tolist() == [[[16383, 8191, 0, 0]] * 4]


def test_an_image_too_small_for_its_encoder_is_refused():
    with pytest.raises(InputError, match="too small for simple_cnn"):
        FlatNetwork(FlatSettings(MOVES, encoder="simple_cnn", image_shape=(16, 16)))
