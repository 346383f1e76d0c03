import numpy as np
import pytest
import torch

from mapper.robot import FORWARD, LEFT, RIGHT, Robot
from policies.local import Follower, LocalNetwork


@pytest.mark.parametrize("turn_deg", [10, 30])
@pytest.mark.parametrize("turns", [0.5, -0.5, 1.5, 0.9, 1, 6, -6, 18, -18])
def test_the_follower_turns_one_way_only_and_then_drives(turn_deg, turns):
    robot = Robot(turn_rad=np.radians(turn_deg))
    bearing = np.clip(turns * robot.turn_rad, -np.pi, np.pi)
    actions = []
    while FORWARD not in actions and len(actions) < 20:
        actions.append(Follower(robot).towards(np.array([bearing]))[0])
        bearing -= robot.turn_rad if actions[-1] == LEFT else -robot.turn_rad
    assert actions[-1] == FORWARD
    assert not {LEFT, RIGHT} <= set(actions)


def test_actions_are_drawn_with_the_networks_probabilities():
    probabilities = np.array([0.1, 0.6, 0.3])
    network = LocalNetwork(image_size=4, hidden=4)
    network.actor.weight.data[:] = 0
    network.actor.bias.data = torch.tensor(probabilities, dtype=torch.float32).log()
    rows = np.arange(4000)
    inputs = {name: np.zeros((len(rows), *shape), dtype) for name, (shape, dtype) in network.input_spec.items()}

    output = network.choose(rows, inputs, rngs=[np.random.default_rng(0)] * len(rows))
    assert np.allclose(np.bincount(output.actions) / len(rows), probabilities, atol=0.025)
    assert np.allclose(np.exp(output.log_probabilities), probabilities[output.actions])
    assert (network.choose(rows, inputs).actions == probabilities.argmax()).all()
