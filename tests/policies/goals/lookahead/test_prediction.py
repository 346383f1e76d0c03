"""The learned model of the layout turns the predictor's tiles into chances, remembers them, and can be trained."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from exploration.builders.agents import build_agent
from exploration.builders.stored import SHIPPED_WEIGHTS, open_agent
from exploration.config import config_differences, config_from_text, load_config
from exploration.runtime.checkpoints import load_checkpoint
from exploration.training.run import train
from mapper.completion.layout import PredictedLayout
from mapper.completion.network import OCCUPIED_LOGIT
from mapper.errors import InputError
from mapper.grid.occupancy import FREE
from policies.goals.lookahead.crop import OPAQUE, UNMAPPED, WANTED, Crop
from policies.goals.lookahead.prediction import LearnedLayout
from policies.goals.state import GlobalPolicyStates
from policies.planning.layers import SEEN
from tests.support.worlds import TINY, build, run

MODEL = LearnedLayout(
    period_steps=10, min_new_m2=0, tile_cells=120, ahead_m=0, first_chance=1, fade_m=8, wall_depth_m=2.6
)
WALL_COLUMN = 21  # of the tile's cells ahead of the robot; it holds the samples at x = 2.15 m


class Scripted:
    """Stands in for the predictor. Each tile has one chance of floor, but for the chance of a wall along x = 2.15 m."""

    cell_m = 0.1

    def __init__(self, *chances, wall_chance=0.0):
        self.chances = list(chances)
        self.wall_chance = wall_chance

    def predict_batch(self, grids, rows, centres_m, cells):
        free = np.full((cells, cells), self.chances.pop(0), np.float32)
        wall = np.zeros_like(free)
        wall[:, cells // 2 + WALL_COLUMN] = self.wall_chance
        return [PredictedLayout(free - wall, wall, np.append(centres_m[0] - cells * 0.05, 0), cell_m=0.1)]


def crop_with_floor_to(x_m):
    """Return a crop from (-2, -1) to (10, 1), in which all is floor up to `x_m` and unmapped from there on."""
    flags = np.zeros((20, 120), np.uint8)
    flags[:, 20 + round(10 * x_m) :] = UNMAPPED | WANTED
    return Crop(flags, np.array([-10, -5, 50, 5]), 2, 0.2)


def costmap_with_floor(*windows):
    """Return a costmap from (-20, -20) to (20, 20) m, with floor in some windows (x0, y0, x1, y1) of its cells."""
    layers = np.zeros((SEEN + 1, 400, 400), np.uint8)
    for left, bottom, right, top in np.reshape(windows, (-1, 4)) + 200:
        layers[SEEN, bottom:top, left:right] = FREE
    return SimpleNamespace(cell_m=0.1, layers=[layers], extents=np.array([[-200, -200, 200, 200]]))


def chances_along_x(predictor, states, step=0, robot_y_m=0.0, crop=None, model=MODEL, costmap=None):
    """Return the chances at x = 0.15, 0.35, ... m on the x axis. By default, all x < 0 is mapped floor."""
    situation = SimpleNamespace(
        states=states,
        steps=np.array([step]),
        poses=np.array([[0, robot_y_m, 0]]),
        costmap=costmap or costmap_with_floor(),
        grids=(),
        layout_predictor=predictor,
    )
    return model.floor_chances(situation, 0, crop or crop_with_floor_to(0))[5, 10:]


def fading(depths_m):
    return np.maximum(1 - depths_m / MODEL.fade_m, 0)


DEPTHS_M = 0.2 * np.arange(1, 51)


def test_the_chance_is_the_prediction_faded_with_depth_and_a_default_beyond_the_tile():
    chances = chances_along_x(Scripted(0.9), GlobalPolicyStates(1))
    assert chances[:25] == pytest.approx(0.9 * fading(DEPTHS_M[:25]), abs=0.01)
    assert chances[30:] == pytest.approx(MODEL.unpredicted_chance * fading(DEPTHS_M[30:]), abs=0.01)


def test_an_unlikely_wall_adds_depth_and_seals_nothing():
    crop = crop_with_floor_to(0)
    chances = chances_along_x(Scripted(1.0, wall_chance=0.4), GlobalPolicyStates(1), crop=crop)
    assert not (crop.flags & OPAQUE).any()
    assert chances[11:25] == pytest.approx(fading(DEPTHS_M[11:25] + 0.4**2 * MODEL.wall_depth_m), abs=0.01)


def test_a_likely_wall_blocks_sight_and_nothing_is_expected_behind_it():
    crop = crop_with_floor_to(0)
    chances = chances_along_x(Scripted(1.0, wall_chance=0.6), GlobalPolicyStates(1), crop=crop)
    assert ((crop.flags & OPAQUE) != 0).tolist() == [[x == 20 + WALL_COLUMN for x in range(120)]] * 20
    assert chances[:10] == pytest.approx(fading(DEPTHS_M[:10]), abs=0.01)
    assert not chances[11:].any()


def test_a_predicted_wall_never_overrules_mapped_floor():
    crop = crop_with_floor_to(3)
    chances_along_x(Scripted(1.0, wall_chance=1.0), GlobalPolicyStates(1), crop=crop)
    assert (crop.flags == crop_with_floor_to(3).flags).all()


def test_a_prediction_stands_until_a_later_tile_holds_its_place():
    states = GlobalPolicyStates(1)
    predictor = Scripted(1.0, 0.5, 0.1, 0.8)

    def predicted(step, robot_y_m):
        return chances_along_x(predictor, states, step, robot_y_m)[0] / fading(0.2)

    history = [predicted(0, 0), predicted(9, 0), predicted(12, 1), predicted(20, -30)]
    assert history == pytest.approx([1.0, 1.0, 0.5, 0.5], abs=0.01)
    states.forget_views(0)
    assert predicted(21, 0) == pytest.approx(0.8, abs=0.01)


def test_the_network_runs_only_when_its_tile_holds_enough_that_is_newly_mapped():
    states = GlobalPolicyStates(1)
    predictor = Scripted(1.0, 0.5, 0.2, 0.8)
    model = replace(MODEL, min_new_m2=1.0)
    first_half, second_half, far_off = (-10, 0, 0, 6), (-10, 6, 0, 12), (-10, 80, 0, 100)  # 0.6, 0.6 and 2 m²

    def predicted(step, *floor, robot_y_m=0.0):
        chances = chances_along_x(predictor, states, step, robot_y_m, model=model, costmap=costmap_with_floor(*floor))
        return pytest.approx(chances[0] / fading(0.2), abs=0.01)

    assert predicted(0) == 1.0
    assert predicted(10, first_half, far_off) == 1.0
    assert predicted(20, first_half, second_half, far_off) == 0.5
    assert predicted(30, first_half, second_half, far_off) == 0.5
    assert predicted(40, first_half, second_half, far_off, robot_y_m=5.0) == 0.2
    states.forget_views(0)
    assert predicted(41) == 0.8


def test_the_learned_layout_needs_the_predictor():
    with pytest.raises(InputError, match=r"needs MAPPER\.ANTICIPATOR layout"):
        build_agent(load_config("lookahead", ["LOOKAHEAD.LAYOUT", "learned"]))


def test_training_does_not_depend_on_the_search(tmp_path):
    weights = []
    for policy, period in (("lookahead", 2), ("frontier", 20)):
        keys = ["GLOBAL.POLICY", policy, "MAPPER.ANTICIPATE_EVERY", period]
        train(load_config("lookahead_learned", [*TINY, *keys]), tmp_path / policy)
        weights.append(load_checkpoint(tmp_path / policy).weights["mapper"])
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_the_shipped_weights_come_with_the_current_settings_of_the_search():
    stored = config_from_text(load_checkpoint(SHIPPED_WEIGHTS / "lookahead_learned.pt").config_text, "stored")
    stale_keys = [key for key in config_differences(stored, load_config("lookahead_learned")) if "LOOKAHEAD" in key]
    assert not stale_keys, "Run tools/maintenance/ship_weights.py with the shipped file as its run."


TWO_ROOMS = [(0.5, 0.5, 4, 4.5), (4.2, 0.5, 8.5, 4.5), (4, 3, 4.2, 3.8)]


def test_the_shipped_agent_covers_two_rooms_and_stops():
    shipped = open_agent("lookahead_learned", ["DEVICE", "cpu"])[1]
    result = run(build(9, 5, TWO_ROOMS), (2, 2, 0.3), 300, config="lookahead_learned", change_agent=lambda _: shipped)
    assert result["coverage"] > 0.97
    assert len(result["actions"]) < 250


def test_a_predictor_that_sees_walls_everywhere_seals_no_door():
    agent = build_agent(load_config("lookahead_learned", ["DEVICE", "cpu"]))
    last_layer = agent.mapper.layout_predictor.network.logits
    with torch.no_grad():
        last_layer.weight.zero_()
        last_layer.bias.view(2, -1)[OCCUPIED_LOGIT] = 20
    result = run(build(9, 5, TWO_ROOMS), (2, 2, 0.3), 400, config="lookahead_learned", change_agent=lambda _: agent)
    assert result["coverage"] > 0.97
