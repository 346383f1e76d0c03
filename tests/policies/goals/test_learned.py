import numpy as np
import pytest
import torch
from torch.nn import functional as F

from policies.goals.learned import GlobalNetwork, LearnedGoals
from policies.goals.map_views import OCCUPIED_CHANNEL
from policies.networks.actor_critic import Prediction
from tests.support.costmaps import costmap_of, grids_of
from tests.support.situations import situation_on
from tests.support.worlds import ONE


@pytest.mark.parametrize("ignored_view", [0, 1])
def test_the_block_that_the_network_picks_is_the_place_that_it_was_shown(ignored_view):
    class PicksTheWall(GlobalNetwork):
        def forward(self, inputs, memory, starts):
            walls = F.avg_pool2d(inputs["views"][0, :, :, OCCUPIED_CHANNEL].float(), 2)
            walls[:, ignored_view] = 0
            return Prediction(walls.flatten(1)[None], torch.zeros(1, 1), memory)

    solid = np.zeros((200, 200), bool)
    solid[130:150, 20:40] = True  # a square metre around (1.5, 7)
    situation = situation_on(costmap_of(grids_of(solid)), poses=[(5, 4, 1.0)])
    assert np.allclose(LearnedGoals(PicksTheWall()).choose(situation, ONE).points, [[1.5, 7]], atol=0.6)
