"""The motion model: where an action takes a robot that nothing obstructs."""

import numpy as np
import pytest

from mapper.robot import FORWARD, LEFT, RIGHT, STOP, Robot

ROBOT = Robot(forward_m=0.4, turn_rad=0.5)
FACING_Y = np.pi / 2


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (STOP, (1, 2, FACING_Y)),
        (FORWARD, (1, 2.4, FACING_Y)),
        (LEFT, (1, 2, FACING_Y + 0.5)),
        (RIGHT, (1, 2, FACING_Y - 0.5)),
    ],
)
def test_a_discrete_action_drives_one_step_or_makes_one_turn(action, expected):
    poses = ROBOT.poses_after(np.array([[1, 2, FACING_Y]]), np.array([action]))
    assert poses[0] == pytest.approx(expected)


def test_a_continuous_action_drives_its_share_of_a_step_before_it_turns():
    poses = ROBOT.poses_after(np.array([[1, 2, FACING_Y]]), np.array([[0.5, -1.0]]))
    assert poses[0] == pytest.approx((1, 2.2, FACING_Y - 0.5))
