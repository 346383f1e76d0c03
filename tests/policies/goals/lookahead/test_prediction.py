"""The learned model of the layout turns the predictor's tiles into chances, remembers them, and can be trained."""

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
from mapper.errors import InputError
from policies.goals.lookahead.crop import UNMAPPED, WANTED, Crop
from policies.goals.lookahead.prediction import LearnedLayout
from policies.goals.state import GlobalPolicyStates
from tests.support.worlds import ONE, TINY, build, run

MODEL = LearnedLayout(period_steps=10, tile_cells=60, ahead_m=0, reach_m=8, wall_depth_m=2)


class Scripted:
    """Stands in for the predictor. Each tile has one chance of floor, and may have a wall along x = 2.1 m."""

    def __init__(self, *chances, has_wall=False):
        self.chances = list(chances)
        self.has_wall = has_wall

    def predict_batch(self, grids, rows, centres_m, cells):
        free = np.full((cells, cells), self.chances.pop(0), np.float32)
        wall = np.zeros_like(free)
        if self.has_wall:
            free[:, cells // 2 + 10], wall[:, cells // 2 + 10] = 0, 1
        return [PredictedLayout(free, wall, np.append(centres_m[0] - cells * 0.1, 0))]


def chances_along_x(predictor, states, step=0, robot_y_m=0.0):
    """Return the chances at x = 0.1, 0.3, ... m on the x axis, for a map on which all x < 0 is floor."""
    flags = np.zeros((20, 120), np.uint8)
    flags[:, 20:] = UNMAPPED | WANTED
    poses = np.array([[0, robot_y_m, 0]])
    situation = SimpleNamespace(
        states=states, steps=np.array([step]), poses=poses, grids=(), layout_predictor=predictor
    )
    MODEL.predict_if_due(situation, ONE)
    return MODEL.floor_chances(situation, 0, Crop(flags, np.array([-10, -5, 50, 5]), 2, 0.2))[5, 10:]


def fading(depths_m):
    return np.maximum(1 - depths_m / MODEL.reach_m, 0)


DEPTHS_M = 0.2 * np.arange(1, 51)


def test_the_chance_is_the_prediction_faded_with_depth_and_a_default_beyond_the_tile():
    chances = chances_along_x(Scripted(0.9), GlobalPolicyStates(1))
    assert chances[:25] == pytest.approx(0.9 * fading(DEPTHS_M[:25]), abs=0.01)
    assert chances[30:] == pytest.approx(MODEL.unpredicted_chance * fading(DEPTHS_M[30:]), abs=0.01)


def test_a_predicted_wall_adds_depth_and_seals_nothing():
    chances = chances_along_x(Scripted(1.0, has_wall=True), GlobalPolicyStates(1))
    assert chances[10] == 0
    assert chances[11:25] == pytest.approx(fading(DEPTHS_M[11:25] + MODEL.wall_depth_m), abs=0.01)


def test_a_prediction_stands_until_a_later_tile_holds_its_place():
    states = GlobalPolicyStates(1)
    predictor = Scripted(1.0, 0.5, 0.1, 0.8)

    def predicted(step, robot_y_m):
        return chances_along_x(predictor, states, step, robot_y_m)[0] / fading(0.2)

    history = [predicted(0, 0), predicted(9, 0), predicted(12, 1), predicted(20, -30)]
    assert history == pytest.approx([1.0, 1.0, 0.5, 0.5], abs=0.01)
    states.forget_views(0)
    assert predicted(21, 0) == pytest.approx(0.8, abs=0.01)


def test_the_learned_layout_needs_the_predictor():
    with pytest.raises(InputError, match=r"needs MAPPER\.ANTICIPATOR layout"):
        build_agent(load_config("lookahead", ["LOOKAHEAD.LAYOUT", "learned"]))


def test_training_does_not_depend_on_the_search(tmp_path):
    weights = []
    for policy in ("lookahead", "frontier"):
        train(load_config("lookahead_learned", [*TINY, "GLOBAL.POLICY", policy]), tmp_path / policy)
        weights.append(load_checkpoint(tmp_path / policy).weights["mapper"])
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_the_shipped_weights_come_with_the_current_settings_of_the_search():
    stored = config_from_text(load_checkpoint(SHIPPED_WEIGHTS / "lookahead_learned.pt").config_text, "stored")
    stale_keys = [key for key in config_differences(stored, load_config("lookahead_learned")) if "LOOKAHEAD" in key]
    assert not stale_keys, "Run tools/maintenance/ship_weights.py with the shipped file as its run."


def test_the_shipped_agent_covers_two_rooms_and_stops():
    shipped = open_agent("lookahead_learned", ["DEVICE", "cpu"])[1]
    rooms = build(9, 5, [(0.5, 0.5, 4, 4.5), (4.2, 0.5, 8.5, 4.5), (4, 3, 4.2, 3.8)])
    result = run(rooms, (2, 2, 0.3), 300, config="lookahead_learned", change_agent=lambda _: shipped)
    assert result["coverage"] > 0.97
    assert len(result["actions"]) < 250
