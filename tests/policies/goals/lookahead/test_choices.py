"""Single choices of the explorer that looks ahead, in a corridor. No fallback hides what the search does."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from exploration.builders.lookahead import build_lookahead_policy
from exploration.config import load_config
from policies.planning.layers import COVERED, PENALTY, RING_PENALTIES
from tests.support.situations import situation_of, with_teammate
from tests.support.worlds import ONE

SECOND = np.array([1])


def policy_with(**settings):
    policy = build_lookahead_policy(load_config("lookahead"))
    searcher = replace(policy.searcher, settings=policy.searcher.settings._replace(**settings))
    return replace(policy, searcher=searcher, fallback=None)


def corridor(pose, *uncovered_m):
    """Return the situation in a mapped corridor of 40 m × 2 m, which is covered but for some stretches (x0, x1)."""
    solid = np.ones((44, 800), bool)
    solid[2:-2, 2:-2] = False
    situation = situation_of(solid, np.zeros_like(solid), pose)
    costmap = situation.costmap
    covered = costmap.layers[0][COVERED]
    x_m = costmap.centres_of(0, np.arange(covered.shape[1]))[:, 0]
    covered[:] = ~np.any([(x0 < x_m) & (x_m < x1) for x0, x1 in uncovered_m], axis=0)
    return replace(situation, mapped_m=np.array([[[0, 0], [40, 0], [40, 2.2], [0, 2.2]]]))


def test_with_nothing_within_its_horizon_the_robot_follows_the_planner_to_what_is_left():
    goals = policy_with().choose(corridor((2, 1.1, 0), (35, 37)), ONE)
    assert goals.sequences == [None]
    assert goals.points[0, 0] == pytest.approx(36, abs=1)


def test_a_search_of_one_beam_keeps_to_the_plan_that_a_wide_one_has_found():
    def goal_x_m(situation, beams):
        return policy_with(beams=beams, value_weight=0.0).choose(situation, ONE).points[0, 0]

    scraps_ahead_and_more_behind = [(23.5, 24), (5, 18)]
    assert goal_x_m(corridor((20, 1.1, 0), *scraps_ahead_and_more_behind), beams=1) > 20
    situation = corridor((20, 1.1, 0), *scraps_ahead_and_more_behind)
    assert goal_x_m(situation, beams=200) < 15
    assert goal_x_m(situation, beams=1) < 15


def test_floor_that_the_robot_has_had_in_view_is_not_wanted_again():
    policy = policy_with()

    def gain_m2(situation):
        return policy.searcher.search(situation, 0).gains_m2.sum()

    situation = corridor((20, 1.1, np.pi), (21.5, 23))
    assert gain_m2(situation) == pytest.approx(1.5 * 2, abs=0.6)
    situation.poses[0, 2] = 0
    gain_m2(situation)
    situation.poses[0, 2] = np.pi
    assert gain_m2(situation) == 0


def test_a_plan_avoids_places_where_the_robot_could_touch_something():
    def num_tight_poses(**settings):
        situation = corridor((2, 1.1, 0), (2, 40))
        costmap = situation.costmap
        x_m, y_m = costmap.centres_of(0, np.arange(costmap.layers[0][0].size)).T
        is_tight = (x_m > 5) & (y_m > 0.3) & (y_m < 1.4)  # this leaves a lane along one wall
        costmap.layers[0][PENALTY].flat[is_tight] = RING_PENALTIES[2]
        plan = policy_with(**settings).searcher.search(situation, 0)
        return (costmap.cells_at(0, plan.poses[:, :2])[PENALTY] >= RING_PENALTIES[2]).sum()

    assert num_tight_poses() < num_tight_poses(tight_cost_m2=0.0) / 2


@pytest.mark.parametrize("assign", [True, False])
def test_a_robot_leaves_to_its_teammate_what_that_plans_to_cover(assign):
    policy = policy_with(assign=assign, value_weight=0.0)
    team = with_teammate(corridor((20, 1.1, 0), (26, 32), (14, 16)), (22.5, 1.1, 0))
    policy.choose(team, SECOND)
    assert (policy.choose(team, ONE).points[0, 0] < 20) == assign


def test_near_a_teammate_the_fallback_chooses_the_goal():
    frontier = mock.Mock(wraps=build_lookahead_policy(load_config("lookahead")).fallback)
    policy = replace(policy_with(), fallback=frontier)
    policy.choose(with_teammate(corridor((20, 1.1, 0), (26, 32)), (22.5, 1.1, 0)), ONE)
    assert not frontier.choose.called
    goals = policy.choose(with_teammate(corridor((20, 1.1, 0), (26, 32)), (21.5, 1.1, 0)), ONE)
    assert frontier.choose.called
    assert goals.sequences == [None]


def test_a_plan_is_no_longer_than_the_horizon():
    situation = corridor((2, 1.1, 0), (2, 40))
    assert policy_with(horizon_moves=5, replan_moves=30).searcher.search(situation, 0).repeats.sum() == 5
