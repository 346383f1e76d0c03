"""The training loop: its periods, what it says at the start, and the pictures that it is given."""

import logging

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from exploration.config import load_config
from exploration.training.run import train
from tests.support.worlds import TINY, logged


def tiny(*overrides):
    return load_config("occant_depth", [*TINY, *overrides])


def test_each_learner_is_logged_on_its_own_period_and_an_empty_window_logs_nothing(tiny_run):
    groups = {
        entry["step"]: {name.split("/")[0] for name in entry} - {"step", "fps", "episodes", "time_ms"}
        for entry in logged(tiny_run)
    }
    always = {"mapper", "local"}
    sometimes = {"global", "episode"}
    assert groups == {20: always, 40: always | sometimes, 60: always, 80: always | sometimes}
    board = EventAccumulator(str(tiny_run / "tensorboard")).Reload()
    written = [(entry["step"], pytest.approx(entry["global/entropy"])) for entry in logged(tiny_run)[1::2]]
    assert [(event.step, event.value) for event in board.Scalars("global/entropy")] == written


def test_a_run_starts_by_stating_its_networks_their_storage_and_an_eta(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("exploration.runtime.progress._SECONDS_TO_FIRST_LINE", 0)
    caplog.set_level(logging.INFO)
    train(tiny("GLOBAL.FROZEN", True), tmp_path)
    for text in ("8.4 MB", "frozen with random weights", "ETA"):  # 64 tiles of 2 × 256 × 256 bytes
        assert text in caplog.text


def test_a_users_drawing_function_gets_a_finished_episode_and_its_picture_is_logged(tmp_path):
    drawn = []

    def draw_episode(layout, result, agent_map):
        drawn.append((layout.explorable_m2 > 0, result.steps, agent_map.cells.any()))
        return np.zeros((3, 5, 3), np.uint8)

    train(tiny(), tmp_path, draw_episode=draw_episode)
    images = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Images("episode/map")
    assert [(image.step, image.height, image.width) for image in images] == [(40, 3, 5), (80, 3, 5)]
    assert drawn == [(True, tiny().TRAIN.EPISODE_STEPS, True)] * 2
