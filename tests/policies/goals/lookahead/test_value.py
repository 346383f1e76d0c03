"""What is expected in the unknown, and past the horizon."""

import itertools
import math

import cv2
import numpy as np
import pytest

from policies.goals.lookahead.beam import COSINE, MEAN
from policies.goals.lookahead.blocks import COST_PER_BLOCK, UNREACHED, link_blocks, spread_costs
from policies.goals.lookahead.crop import IMPASSABLE, OPAQUE, UNMAPPED, Crop
from policies.goals.lookahead.layout import FadingLayout
from policies.goals.lookahead.tour import plan_tour
from policies.goals.lookahead.value import TourValue
from tests.support.situations import situation_on

WALL = OPAQUE | IMPASSABLE


def crop_of(flags):
    """Return a crop of 0.1 m cells whose corner is the origin."""
    height, width = flags.shape
    return Crop(flags.astype(np.uint8), np.array([0, 0, width // 2, height // 2]), stride=2, block_m=0.2)


def test_costs_spread_by_octile_distance_and_stop_at_a_wall():
    flags = np.zeros((40, 60))
    flags[:, 41] = WALL
    weights = np.ones((20, 30), np.uint8)
    costs, _, _ = spread_costs(link_blocks(crop_of(flags)), weights, np.array([5 * 30 + 3]), np.array([4]), 10_000)
    dy, dx = np.abs(np.mgrid[:20, :30] - np.array([5, 3])[:, None, None])
    expected = 4 + COST_PER_BLOCK * np.maximum(dy, dx) + 2 * np.minimum(dy, dx)
    expected[:, 21:] = UNREACHED
    assert (costs.reshape(20, 30) == expected).all()


@pytest.mark.parametrize("angle_deg", [0, 25, -40, 70])
def test_less_floor_is_expected_behind_a_wall_that_goes_on_than_along_it(angle_deg):
    along = np.array([math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))])
    across = np.array([-along[1], along[0]])

    def cell(along_cells, across_cells):
        return np.round(100 + along_cells * along + across_cells * across).astype(np.int32)

    # A corridor of 2 m, which is mapped as far as the middle of the crop.
    flags = np.full((200, 200), UNMAPPED, np.uint8)
    cv2.fillPoly(flags, [np.array([cell(-70, -10), cell(0, -10), cell(0, 10), cell(-70, 10)])], 0)
    for side in (-10, 10):
        cv2.line(flags, cell(-70, side).tolist(), cell(0, side).tolist(), WALL, thickness=2)
    chances = FadingLayout().floor_chances(None, 0, crop_of(flags))

    def chance(*place):
        x, y = cell(*place) // 2
        return chances[y, x]

    assert chance(3, 0) > chance(20, 0) > 0.5
    assert chance(20, 0) > 1.4 * chance(5, 25)
    assert chance(-50, 25) == chance(80, 0) == 0


@pytest.mark.parametrize("seed", range(5))
def test_the_tour_is_nearly_as_good_as_the_best_of_all_orders(seed):
    rng = np.random.default_rng(seed)
    places = rng.uniform(0, 30, (7, 2))
    gains = np.append(0, rng.uniform(1, 10, 6))
    discounts = np.exp(-(np.linalg.norm(places[:, None] - places, axis=-1) + 1) / 40)

    def value(order):
        return np.cumprod(discounts[order[:-1], order[1:]]) @ gains[order[1:]]

    tour, values = plan_tour(gains, discounts)
    assert sorted(tour) == list(range(7))
    assert values[0] == pytest.approx(value(tour))
    assert values[0] > 0.98 * max(value(np.array([0, *order])) for order in itertools.permutations(range(1, 7)))


@pytest.mark.parametrize(("rest_of_wing_m2", "is_finished_first"), [(10.0, True), (0.5, False)])
def test_a_wing_is_finished_before_it_is_left_unless_only_a_scrap_remains(rest_of_wing_m2, is_finished_first):
    flags = np.full((40, 400), WALL)
    flags[10:30, 2:-2] = 0
    gains_m2 = np.zeros((20, 200), np.float32)
    gains_m2[10, 10] = rest_of_wing_m2
    gains_m2[10, 150] = 30
    situation = situation_on(costmap=None, poses=[(6, 2, 0)])
    model = TourValue(about_turn_m=4.5, swath_m=2.6)
    field = model.value_field(situation, 0, crop_of(flags), np.ones_like(gains_m2), gains_m2)
    assert field.destination == pytest.approx((2.1, 2.1) if is_finished_first else (30.1, 2.1), abs=0.3)
    here, further_on = field.values_m2[10, 30], field.values_m2[10, 35]
    assert (here[MEAN] > further_on[MEAN]) == (here[COSINE] < 0) == is_finished_first
