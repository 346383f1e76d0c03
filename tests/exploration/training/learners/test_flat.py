"""Training a flat policy: initial weights, double buffering, and that it learns."""

import threading
import tracemalloc

import numpy as np
import pytest
import torch

import exploration
from exploration.agents.flat import FlatAgent
from exploration.builders.environments import build_environments
from exploration.config import load_config
from exploration.envs.datasets.episodes import TrainingEpisodes
from exploration.envs.datasets.scenes import SceneSource, find_scenes
from exploration.envs.embedded import EmbeddedBackend
from exploration.runtime.checkpoints import load_checkpoint
from exploration.training.run import open_run, train
from mapper.errors import InputError
from tests.support.worlds import TINY, Fixed, build, depth_at, logged, run


def flat(*overrides):
    return load_config("pointnav_ddppo", [*TINY, *overrides])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flat")
    train(flat("SEED", 5), folder)
    return folder


def layers_equal_to(source, run):
    """Return the names of the flat network's layers whose weights are the same in the two runs."""
    theirs = load_checkpoint(source).weights["flat"]
    ours = load_checkpoint(run).weights["flat"]
    return {name.split(".")[0] for name in ours if name.endswith("weight") and torch.equal(ours[name], theirs[name])}


def test_the_whole_policy_or_the_encoder_alone_is_taken_and_the_critic_can_be_reset(source, tmp_path):
    def layers_taken(name, *overrides):
        train(flat("TRAIN.TOTAL_STEPS", 0, *overrides), tmp_path / name)
        return layers_equal_to(source, tmp_path / name)

    all_layers = layers_equal_to(source, source)
    assert layers_taken("whole", "TRAIN.INITIAL_WEIGHTS", source) == all_layers
    assert all_layers - layers_taken("reset", "TRAIN.INITIAL_WEIGHTS", source, "FLAT.RESET_CRITIC", True) == {"critic"}
    assert layers_taken("encoder", "FLAT.ENCODER_WEIGHTS", source) == {"encoder"}
    with pytest.raises(InputError, match=r"flat encoder weight 0\.weight has shape \(16, 1, 4, 4\)"):
        train(flat("FLAT.ENCODER_WEIGHTS", source, "FLAT.SENSORS", "rgb"), tmp_path / "other")


def test_a_frozen_encoder_runs_once_a_frame_and_its_features_replace_the_images(source, tmp_path):
    config = flat("FLAT.ENCODER_WEIGHTS", source, "FLAT.FROZEN_ENCODER", True, "TRAIN.EPISODE_STEPS", 99)
    batch_sizes = []
    with open_run(config, tmp_path) as trainer:
        network = trainer.learners[0].optimiser.network
        network.encoder.register_forward_hook(lambda encoder, inputs, output: batch_sizes.append(len(inputs[0])))
        trainer.train()
    assert sum(batch_sizes) == 80
    assert set(network.input_spec) == {"features", "goal", "last_action"}
    assert layers_equal_to(source, tmp_path) == {"encoder"}


def test_the_learning_rate_falls_with_the_share_of_the_budget_that_is_done(source):
    assert [entry["flat/lr"] for entry in logged(source)] == pytest.approx(
        flat().FLAT.ADAM.LR * np.array([1, 0.75, 0.5, 0.25])
    )


def test_one_half_steps_while_the_other_is_in_the_network_and_no_environment_is_dropped(tmp_path, monkeypatch):
    # The first half's first move and the second half's first choice can only pass this barrier together.
    together = threading.Barrier(2, timeout=60)
    moved = []
    move = EmbeddedBackend.move
    choose = FlatAgent.choose

    def moving(self, actions, rows):
        moved.append(rows.tolist())
        if len(moved) == 1:
            together.wait()
        move(self, actions, rows)

    def choosing(self, state, observation, rows):
        if rows.tolist() == [2] and not state.steps.any() and len(moved) <= 1:
            together.wait()
        return choose(self, state, observation, rows)

    monkeypatch.setattr(EmbeddedBackend, "move", moving)
    monkeypatch.setattr(FlatAgent, "choose", choosing)
    train(flat("TRAIN.DOUBLE_BUFFER", True, "ENV.NUM_ENVS", 3, "TRAIN.TOTAL_STEPS", 60), tmp_path)
    assert moved == [[0, 1], [2]] * 20
    assert logged(tmp_path)[-1]["step"] == 60


def test_updates_replay_exactly_what_was_acted_also_with_two_buffers(tmp_path):
    still = ["FLAT.ADAM.LR", 1e-12, "FLAT.RECURRENCE", "lstm", "FLAT.LAYERS", 2, "FLAT.PPO.CLIP", 1e-4]
    config = flat(*still, "TRAIN.DOUBLE_BUFFER", True, "ENV.NUM_ENVS", 3, "TRAIN.TOTAL_STEPS", 150)
    with open_run(config, tmp_path) as trainer:
        trainer.learners[0].optimiser.network.actor.weight.data *= 300
        trainer.train()
    assert {entry["flat/clipped_share"] for entry in logged(tmp_path)} == {0}


def test_a_flat_agent_learns_to_approach_its_goal_within_seconds(tmp_path):
    network = ["FLAT.SENSORS", [], "FLAT.HIDDEN", 32, "FLAT.ADAM.LR", 5e-3, "FLAT.PPO.GAMMA", 0.9]
    scenes = ["ENV.SCENES", "generated:val/0", "CAMERA.WIDTH", 8, "CAMERA.HEIGHT", 8, "TRAIN.EPISODE_STEPS", 60]
    budget = ["TRAIN.ROUND_STEPS", 16, "TRAIN.TOTAL_STEPS", 30_000, "TRAIN.LOG_PERIOD", 10, "THREADS", 1]
    train(load_config("pointnav_ddppo", [*network, *scenes, *budget]), tmp_path)
    first, *_, last = logged(tmp_path)
    assert last["episode/soft_spl"] > 2 * first["episode/soft_spl"]


def test_a_flat_checkpoint_drives_one_robot_and_keeps_a_map_that_it_never_reads(source):
    agent = exploration.load_agent(source)
    room = build(6, 6)
    observation = {"depth": depth_at(room, (3, 3, 0))[0], "odometry": (0, 0, 0)}
    with pytest.raises(InputError, match='needs a "goal"'):
        agent.act(observation)
    agent.reset()
    assert agent.act({**observation, "goal": (1, 1)}) in range(4)
    assert agent.map.cells.any()

    def mapless(agent):
        agent.mapper = None
        return agent

    with_map = run(room, steps=30, config="explore_flat")
    without_map = run(room, steps=30, config="explore_flat", change_agent=mapless)
    assert with_map["actions"] == without_map["actions"]
    assert "iou" in with_map
    assert "iou" not in without_map


def test_a_pose_that_is_not_a_number_names_its_scene_and_leaves_the_checkpoint_clean(tmp_path, monkeypatch):
    observe = EmbeddedBackend.observe
    calls = []

    def observe_with_nan(self, rows):
        observation = observe(self, rows)
        calls.append(rows)
        observation["odometry"][1, 0] = np.nan if len(calls) > 15 else 0
        observation["depth"][0] = np.nan  # which only means "no reading"
        return observation

    monkeypatch.setattr(EmbeddedBackend, "observe", observe_with_nan)
    with pytest.raises(InputError, match=r"generated:train/\d: environment 1 gave the odometry \[nan"):
        train(flat("TRAIN.CHECKPOINT_PERIOD", 1), tmp_path)
    checkpoint = load_checkpoint(tmp_path)
    assert checkpoint.training["steps"] == 20
    assert all(weights.isfinite().all() for weights in checkpoint.weights["flat"].values())


def test_memory_stays_flat_over_a_thousand_scenes(monkeypatch):
    monkeypatch.setattr(SceneSource, "load", lambda self, radius_m, start: Fixed(build(5, 5)).load(radius_m))
    episodes = TrainingEpisodes(find_scenes(["generated:train:1000"]), 0)
    envs = build_environments(load_config("explore_flat", ["ENV.NUM_ENVS", 4]), episodes, 1)
    used_bytes = []
    envs.reset()
    tracemalloc.start()
    while episodes.count < 1000:
        envs.send(np.ones(4, int))
        envs.receive()
        used_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used_bytes[-1] - used_bytes[20] < 500_000  # keeping each scene would take 100 MB
