"""PPO's options, each on a task that needs it or against a closed form."""

import math
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
import torch

from exploration.builders.stored import open_agent
from exploration.runtime.checkpoints import load_checkpoint
from exploration.training.run import train
from mapper.errors import InputError
from policies.flat.arrays import ObservationSpec
from policies.flat.vision import Coordinates
from tests.support.toys import toy_config, trained_return
from tests.support.worlds import ROOT, logged

if "+cpu" in torch.__version__ and "+cpu" not in version("torchvision"):
    # PyPI's torchvision cannot load its operators into this torch. timm uses none, but the import looks for these.
    for operator in ("nms", "qnms"):
        torch.library.define(f"torchvision::{operator}", "(Tensor boxes, Tensor scores, float overlap) -> Tensor")

BRIEF = ("TRAIN.TOTAL_STEPS", 384)


def value_of_first_step(run, observation):
    agent = open_agent(str(run))[1]
    batch = {name: np.array([value]) for name, value in observation.items()}
    return agent.choose(agent.new_state(1), batch, np.arange(1)).values[0]


@pytest.mark.parametrize(
    ("toy", "option"),
    [
        ("Recall", ["FLAT.STACKED_FRAMES", 3]),
        ("Recall", ["FLAT.RECURRENCE", "lstm"]),
        ("Clock", ["FLAT.ELAPSED_TIME", True]),
        ("Faint", ["FLAT.NORMALISE_OBSERVATIONS", True]),
        ("Lock", ["FLAT.HINT_WEIGHT", 1]),
    ],
    ids=str,
)
def test_the_option_solves_a_task_that_is_not_solved_without_it(toy, option, tmp_path):
    assert trained_return(tmp_path / "with", toy, "TRAIN.EPISODE_STEPS", 8, *option) == 1
    assert trained_return(tmp_path / "without", toy) < 0.7


@pytest.mark.parametrize(
    "options",
    [["FLAT.ACTIONS.SCALED", True], ["FLAT.ACTIONS.DISTRIBUTION", "beta", "FLAT.ACTIONS.UNIFORM_SHARE", 0.05]],
    ids=str,
)
def test_continuous_actions_find_a_point_within_their_bounds(options, tmp_path):
    assert trained_return(tmp_path, "Aim", *options, "TRAIN.TOTAL_STEPS", 8000, "FLAT.ADAM.LR", 0.005) > -0.08


@pytest.mark.parametrize("encoder", ["small", "mlp", "timm:test_resnet", "timm:test_efficientnet"])
def test_an_image_is_read_by_any_encoder_and_stays_bytes(encoder, tmp_path):
    options = ["FLAT.ENCODER", encoder, "FLAT.ADAM.LR", 1e-3, "TRAIN.TOTAL_STEPS", 1500, "FLAT.COORDINATES", True]
    assert trained_return(tmp_path, "Picture", *options, "FLAT.LAYER_NORM", True) == 1
    assert open_agent(str(tmp_path))[1].network.input_spec["image"] == ((16, 16, 2), np.uint8)


def test_a_timm_encoder_gives_a_frame_the_same_features_in_any_batch(tmp_path):
    train(toy_config("Picture", "FLAT.ENCODER", "timm:test_resnet", "TRAIN.TOTAL_STEPS", 0), tmp_path)
    _, agent = open_agent(str(tmp_path))
    encoder = agent.network.readers[0].encoder.train()
    images = torch.rand(3, 2, 16, 16)
    torch.testing.assert_close(encoder(images)[:1], encoder(images[:1]), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("shape", "first"),
    [((3, 64, 64), True), ((64, 64, 3), False), ((12, 5, 5), True), ((5, 5, 12), False), ((60, 80, 3), False)],
)
def test_channels_are_found_at_either_end(shape, first):
    assert ObservationSpec(shape, np.uint8).channels_first == first


def test_coordinate_channels_hold_each_pixels_place():
    assert Coordinates()(torch.ones(1, 1, 2, 3)).tolist() == [[[[1] * 3] * 2, [[-1] * 3, [1] * 3], [[-1, 0, 1]] * 2]]


def test_with_layer_norm_the_scale_of_a_layers_input_does_not_matter(tmp_path):
    train(toy_config("Faint", "FLAT.LAYER_NORM", True, "FLAT.MLP", [8], "TRAIN.TOTAL_STEPS", 0), tmp_path)
    small, large, opposite = (value_of_first_step(tmp_path, {"observation": [size]}) for size in (1.0, 900.0, -1.0))
    assert small == pytest.approx(large, abs=1e-3) != opposite


def test_the_critic_uses_what_the_actor_cannot_see(tmp_path):
    assert trained_return(tmp_path, "Secret", "FLAT.CRITIC_ONLY", "secret", "FLAT.PPO.ENTROPY_WEIGHT", 1) < 2.9
    values = [value_of_first_step(tmp_path, {"plain": [0.0], "secret": cue}) for cue in (0, 1)]
    assert values == pytest.approx([0.5, 3.5], abs=0.25)
    agent = open_agent(str(tmp_path))[1]
    policy_output = agent.choose(agent.new_state(2), {"plain": np.zeros((2, 1)), "secret": np.arange(2)}, np.arange(2))
    assert (policy_output.all_log_probabilities[0] == policy_output.all_log_probabilities[1]).all()


@pytest.mark.parametrize(("limit", "value"), [("TRAIN.EPISODE_STEPS", 2.0), ("FLAT.LAYERS", 1.0)])
@pytest.mark.parametrize("bins", [0, 41])
def test_a_time_limit_bootstraps_and_an_ending_does_not(limit, value, bins, tmp_path):
    arguments = "{length: 0}" if limit == "TRAIN.EPISODE_STEPS" else "{length: 1}"
    options = ["GYM.ARGUMENTS", arguments, limit, 1, "FLAT.PPO.GAMMA", 0.5, "FLAT.VALUE_BINS", bins]
    train(toy_config("Treadmill", *options), tmp_path)
    assert value_of_first_step(tmp_path, {"observation": [1.0] * 3}) == pytest.approx(value, abs=0.05)


def test_normalised_returns_make_learning_the_same_at_any_wage_and_logs_stay_raw(tmp_path):
    for wage in (1, 1000):
        options = ["GYM.ARGUMENTS", f"{{wage: {wage}}}", "FLAT.NORMALISE_RETURNS", True, "FLAT.PPO.GAMMA", 0.5]
        train(toy_config("Treadmill", *options, *BRIEF), tmp_path / str(wage))
    low, high = (logged(tmp_path / wage)[-1] for wage in ("1", "1000"))
    assert (high["episode/return"], high["flat/reward"]) == (3000, 1000)
    assert high["flat/value_loss"] == pytest.approx(low["flat/value_loss"], rel=1e-2)
    variance = load_checkpoint(tmp_path / "1").weights["flat"]["return_moments.variance"]
    assert variance.item() == pytest.approx(np.var([1, 1.5, 1.75]))


def test_moments_go_on_after_a_resume_and_a_warm_start_and_rest_in_evaluation(tmp_path):
    def count(run):
        return load_checkpoint(tmp_path / run).weights["flat"]["readers.0.moments.count"].item()

    options = ["FLAT.NORMALISE_OBSERVATIONS", True, "FLAT.ADAM.SCHEDULE", "kl_adaptive", "FLAT.ADAM.KL", 10]
    for steps in (192, 384):
        train(toy_config("Faint", *options, "TRAIN.TOTAL_STEPS", steps), tmp_path / "first")
    assert [entry["flat/lr"] for entry in logged(tmp_path / "first")] == pytest.approx([0.01, 0.015])
    trained_return(tmp_path / "warm", "Faint", *options, *BRIEF, "TRAIN.INITIAL_WEIGHTS", tmp_path / "first")
    assert (count("first"), count("warm")) == (384, 768)
    with pytest.raises(InputError, match=r"readers.0.moments.mean has shape \(1,\), but the config asks for \(3,\)"):
        train(toy_config("Counter", *options, "TRAIN.INITIAL_WEIGHTS", tmp_path / "first"), tmp_path / "other")


def test_two_workers_pool_their_moments_and_split_the_batch_with_every_option_on(tmp_path):
    ports = [f"{{port: {port}}}" for port in (10, 20, 30, 40)]
    options = [
        *("GYM.ID", "toys/Counter-v0", "GYM.ARGUMENTS_EACH", ports, "ENV.NUM_ENVS", 2, "TRAIN.BATCH_SIZE", 24),
        *("TRAIN.TOTAL_STEPS", 48, "FLAT.PPO.MINIBATCH_SIZE", 12, "FLAT.PPO.EPOCHS", 3, "WORKERS.CHECK_PERIOD", 1),
        *("FLAT.NORMALISE_OBSERVATIONS", True, "FLAT.NORMALISE_RETURNS", True, "FLAT.RECURRENCE", "gru"),
        *("FLAT.AUX.TASKS", ["cpc_2", "inverse_dynamics"], "FLAT.AUX.FUSION", "attention", "FLAT.VALUE_BINS", 11),
        *("FLAT.ADAM.SCHEDULE", "kl_adaptive", "FLAT.HINT_WEIGHT", 1, "TRAIN.CHECKPOINT_STEPS", [20]),
    ]
    command = ["train", "gym_cartpole", "--out", tmp_path, "--workers", 2, "--import", "tests.support.toys", *options]
    for arguments in (command, [*command, "TRAIN.TOTAL_STEPS", 72]):
        subprocess.run([sys.executable, "-m", "exploration", *map(str, arguments)], cwd=ROOT, check=True)
    checkpoint = load_checkpoint(tmp_path)
    assert checkpoint.weights["flat"]["readers.0.moments.mean"][:2].tolist() == pytest.approx([1, 25])
    assert checkpoint.weights["flat"]["readers.0.moments.variance"][1].item() == pytest.approx(125)
    assert (checkpoint.training["rounds"], checkpoint.training["optimisers"]["flat"]["steps"]) == (3, 3 * 3 * 2)
    assert load_checkpoint(tmp_path / "checkpoints" / "at-20.pt").training["steps"] == 24


def test_the_attention_bonus_evens_the_attention_and_each_task_is_logged(tmp_path):
    entropies = []
    for weight in (0, 5):
        tasks = ["FLAT.AUX.TASKS", ["cpc_1", "cpc_1", "temporal_distance"], "FLAT.AUX.WEIGHTS", [0.1, 0.2, 0.3]]
        options = ["FLAT.RECURRENCE", "gru", "FLAT.AUX.FUSION", "gate", "FLAT.AUX.ENTROPY_WEIGHT", weight]
        train(toy_config("Recall", *tasks, *options, "FLAT.ADAM.SCHEDULE", "constant"), tmp_path / str(weight))
        entry = logged(tmp_path / str(weight))[-1]
        entropies.append(entry["flat/attention_entropy"])
    assert entropies[0] + 0.02 < entropies[1] == pytest.approx(math.log(3), abs=0.01)
    names = ("cpc_1", "cpc_1_2", "temporal_distance")
    assert [entry[f"flat/{name}_weight"] for name in names] == pytest.approx([0.1, 0.2, 0.3])
    assert all(entry[f"flat/{name}_loss"] > 0 for name in names)
    assert sum(entry[f"flat/{name}_attention"] for name in names) == pytest.approx(1)


def test_a_hint_labels_only_the_last_steps_of_its_own_episode(tmp_path):
    for steps, share in [(3, 3 / 8), (50, 1)]:
        hint = f"{{hint: {{steps: {steps}, probabilities: [1, 0, 0, 0]}}}}"
        options = ["GYM.ARGUMENTS", hint, "FLAT.HINT_WEIGHT", 1, "TRAIN.ROUND_STEPS", 16, "TRAIN.TOTAL_STEPS", 1]
        train(toy_config("Lock", *options), tmp_path / str(steps))
        assert logged(tmp_path / str(steps))[0]["flat/hinted_share"] == pytest.approx(share)


@pytest.mark.parametrize("kind", ["normal", "beta"])
def test_a_minibatch_without_a_hint_has_no_hint_loss(kind, tmp_path):
    train(toy_config("Aim", "FLAT.ACTIONS.DISTRIBUTION", kind, "FLAT.HINT_WEIGHT", 1, *BRIEF), tmp_path)
    assert logged(tmp_path)[0]["flat/hint_loss"] == 0


def test_a_perturbed_mean_is_clipped_but_is_no_divergence(tmp_path):
    train(toy_config("Aim", "FLAT.ACTIONS.PERTURBATION", 0.5, "FLAT.ADAM.LR", 1e-12, *BRIEF), tmp_path)
    entry = logged(tmp_path)[0]
    assert entry["flat/kl"] < 1e-6 < 0.3 < entry["flat/clipped_share"]


def test_a_warm_start_refuses_a_histogram_over_another_range(tmp_path):
    options = ["FLAT.VALUE_BINS", 9, "TRAIN.TOTAL_STEPS", 0]
    train(toy_config("Faint", *options), tmp_path / "first")
    options += ["TRAIN.INITIAL_WEIGHTS", tmp_path / "first", "FLAT.VALUE_RANGE", [0, 1]]
    with pytest.raises(InputError, match=r"has FLAT.VALUE_RANGE \[-10.0, 10.0\]"):
        train(toy_config("Faint", *options), tmp_path / "second")


def test_milestone_checkpoints_are_kept_even_if_no_older_ones_are(tmp_path):
    train(
        toy_config("Faint", "TRAIN.CHECKPOINT_STEPS", [0, 200], "TRAIN.KEEP_CHECKPOINTS", 0, "TRAIN.TOTAL_STEPS", 600),
        tmp_path,
    )
    found = {path.name: load_checkpoint(path).training["steps"] for path in tmp_path.glob("checkpoints/at-*")}
    assert found == {"at-0.pt": 0, "at-200.pt": 384}


@pytest.mark.parametrize(
    ("toy", "options", "message"),
    [
        ("Faint", ["FLAT.AUX.TASKS", "cpc_1"], "need FLAT.RECURRENCE"),
        ("Faint", ["FLAT.AUX.TASKS", "cpc_0"], "cpc_STEPS"),
        ("Faint", ["FLAT.AUX.TASKS", "cpc_1", "FLAT.RECURRENCE", "gru", "FLAT.AUX.WEIGHTS", "1,2"], "2 numbers for 1"),
        ("Faint", ["FLAT.VALUE_BINS", 9, "FLAT.PPO.CLIP_VALUES", True], "CLIP_VALUES is for a plain value"),
        ("Faint", ["TRAIN.BATCH_SIZE", 100], "multiple of the 16 environments"),
        ("Faint", ["TRAIN.CURRICULUM", "building"], "Did you mean building_size"),
        ("Secret", ["FLAT.CRITIC_ONLY", "secrets"], r"some and not all of \['plain', 'secret'\]"),
        ("Picture", ["FLAT.ENCODER", "timm:resnet_18"], "timm has no model resnet_18"),
        ("Picture", ["FLAT.ENCODER", "timm:hf-hub:someone/model"], "timm has no model"),
        ("Lock", ["FLAT.HINT_WEIGHT", 1, "GYM.ARGUMENTS", "{hint: {steps: 1, mean: 0}}"], "valid probabilities"),
    ],
)
def test_options_that_cannot_work_are_refused_by_name(toy, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(toy_config(toy, *options), tmp_path)
