"""The rule by which explorers stop, on maps made by hand."""

from dataclasses import replace

import numpy as np
import pytest

from exploration.builders.agents import build_agent
from exploration.builders.coverage import build_stop_rule
from exploration.config import load_config
from policies.goals import Goals
from policies.goals.leftovers import find_leftovers
from policies.planning.layers import SEEN, TRAIL
from tests.support.situations import situation_of
from tests.support.worlds import ONE, build, run


def hall_with_unknown_corner(side_m, door_m=None):
    """Return the situation in a hall of 30 m × 20 m, in whose far corner a triangle with two such sides is unknown.

    With `door_m`, a wall parts the hall, and the robot has driven through a door of that width in it.
    """
    solid = np.ones((400, 600), bool)
    solid[2:-2, 2:-2] = False
    y, x = np.indices(solid.shape)
    unknown = (598 - x) + (398 - y) <= side_m / 0.05
    if door_m:
        solid[:, 100:104] = True
        solid[200 : 200 + round(door_m / 0.05), 100:104] = False
    situation = situation_of(solid, unknown, (8, 10.4, 0))
    for x_m in np.arange(3, 8, 0.05):
        situation.costmap.layers[0][TRAIL].flat[situation.costmap.index_of(0, np.array([x_m, 10.4]))] = 1
    return situation


def is_finished(situation, config="lookahead_lidar", *overrides):
    return build_stop_rule(load_config(config, list(overrides))).finished(situation, ONE).item()


def test_a_corner_is_estimated_at_about_its_area():
    leftovers = find_leftovers(hall_with_unknown_corner(side_m=4).costmap.layers[0], 0.1)
    assert leftovers.piece_areas_m2 == pytest.approx([8], rel=0.15)


@pytest.mark.parametrize(
    ("side_m", "config", "expected"),
    [(1.5, "lookahead_lidar", True), (5, "lookahead_lidar", False), (1.5, "frontier", False), (0, "frontier", True)],
)
def test_what_counts_as_a_scrap_scales_with_the_view(side_m, config, expected):
    assert is_finished(hall_with_unknown_corner(side_m), config) == expected


def test_a_frontier_that_is_as_wide_as_a_known_door_is_no_scrap():
    assert is_finished(hall_with_unknown_corner(1.5, door_m=4))
    assert not is_finished(hall_with_unknown_corner(1.5, door_m=1))


def test_scraps_may_not_add_up_to_more_than_their_share():
    assert not is_finished(hall_with_unknown_corner(1.5), "lookahead_lidar", "GLOBAL.LEFTOVER_SHARE", 0.001)


def test_the_rule_notices_when_the_last_large_piece_has_gone():
    situation = hall_with_unknown_corner(5)
    assert not is_finished(situation)
    seen = situation.costmap.layers[0][SEEN]
    seen[:] = hall_with_unknown_corner(1).costmap.layers[0][SEEN]
    assert is_finished(situation)


class ToAndFro:
    """A global policy that never runs out of goals."""

    network = None

    def __init__(self, explores):
        self.explores = explores

    def choose(self, situation, rows):
        return Goals(rows, np.where(situation.poses[rows, :1] > 0, -1.0, 1.0) * [1, 0], max_steps=10)


@pytest.mark.parametrize(("share", "explores", "steps"), [(0.005, True, 1), (0.0, True, 20), (0.005, False, 20)])
def test_the_rule_stops_an_explorer_that_would_wander_on(share, explores, steps):
    overrides = ["GLOBAL.LEFTOVER_SHARE", share, "METRICS.VIEW", "sensor"]
    result = run(
        build(8, 8),
        (4, 4, 0),
        20,
        overrides,
        "frontier_lidar",
        lambda agent: replace(agent, global_policy=ToAndFro(explores)),
    )
    assert result["steps"] == steps


def test_an_agent_that_looks_for_an_object_leaves_no_scraps():
    assert build_agent(load_config("objectnav_frontier")).stop_rule is None
