"""Checkpoints of format 1, in which some layers have other names, still open."""

import re
from pathlib import Path

import pytest
import torch
from torch import nn

from exploration.builders.agents import build_agent
from exploration.config import load_config
from exploration.runtime.checkpoints import LATEST, Checkpoint, load_checkpoint
from exploration.training.run import train
from tests.support.worlds import TINY

#: Patterns for the present names, each with what format 1 has in its place.
FORMAT_1_NAMES = {
    r"^encoder\.encoder\.mlp\.": "aspect.encoder.each.",
    r"^viewpoint_layer\.": "own.",
    r"^summary_layer\.": "shared.",
    r"^skip\.": "direct.",
    r"\.belief_projection\.": ".expected.",
    r"\.embedding_projection\.": ".shown.",
    r"\.classifier\.": ".judge.",
    r"\.head\.": ".guess.",
    r"\.column_mlp\.": ".fan.",
    r"^weight_cnn\.": "trust.",
}


def format_1_name(name):
    for pattern, replacement in FORMAT_1_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def save_in_format_1(path, weights, config_text="", training=None):
    old_weights = {
        part: {format_1_name(name): tensor for name, tensor in state.items()} for part, state in weights.items()
    }
    assert any(old_weights[part].keys() != weights[part].keys() for part in weights)
    torch.save({"format_version": 1, "config": config_text, "weights": old_weights, "training": training or {}}, path)


def weights_of(agent):
    return {part: network.state_dict() for part, network in agent.networks.items()}


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("team", []),
        ("occant_rgb", ["MAPPER.POSE", "learned"]),
        ("pointnav_aux", ["FLAT.AUX.TASKS", "[cpc_1, inverse_dynamics, temporal_distance]"]),
    ],
)
def test_every_renamed_layer_gets_its_stored_weights(tmp_path, name, keys):
    config = load_config(name, [*TINY, *keys])
    agent = build_agent(config)
    stored = {part: {key: tensor + 1 for key, tensor in state.items()} for part, state in weights_of(agent).items()}
    save_in_format_1(tmp_path / "old.pt", stored)
    load_checkpoint(tmp_path / "old.pt").restore_weights(agent.networks)
    torch.testing.assert_close(weights_of(agent), stored, rtol=0, atol=0)


def test_a_run_in_format_1_resumes_and_gives_initial_weights(tmp_path):
    old_run = tmp_path / "old"
    train(load_config("team", TINY), old_run)
    trained = load_checkpoint(old_run)
    save_in_format_1(trained.path, trained.weights, trained.config_text, trained.training)

    keys = ["TRAIN.INITIAL_WEIGHTS", [str(old_run)], "TRAIN.TOTAL_STEPS", 0]
    train(load_config("team", [*TINY, *keys]), tmp_path / "new")
    torch.testing.assert_close(load_checkpoint(tmp_path / "new").weights, trained.weights, rtol=0, atol=0)

    train(load_config("team", [*TINY, "TRAIN.TOTAL_STEPS", 2 * trained.training["steps"]]), old_run)
    resumed = torch.load(old_run / LATEST, weights_only=True)
    assert resumed["training"]["steps"] > trained.training["steps"]
    assert resumed["format_version"] == 2


def test_a_users_layer_keeps_a_name_that_format_1_also_has():
    stored = nn.ModuleDict({"shared": nn.Linear(2, 2)}).state_dict()
    network = nn.ModuleDict({"shared": nn.Linear(2, 2)})
    Checkpoint(Path("mine.pt"), "", {"global": stored}, {}).restore_weights({"global": network})
    torch.testing.assert_close(network.state_dict(), stored, rtol=0, atol=0)
