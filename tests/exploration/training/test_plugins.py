"""Plug-ins: their config keys, their networks that score goals, and their training rewards."""

import re
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from exploration.builders.stored import SHIPPED_WEIGHTS, find_agent
from exploration.cli import main
from exploration.config import Key, config_differences, config_from_text, declare_keys, dump_config, load_config
from exploration.config.keys.key import POSITIVE
from exploration.runtime.checkpoints import load_checkpoint
from exploration.runtime.user_modules import import_user_module
from exploration.training.builders.rewards import REWARDS
from exploration.training.rewards import TrainingReward
from exploration.training.run import train
from mapper.errors import InputError
from policies.goals.scored import ScoredNetwork
from policies.goals.viewpoints import columns
from tests.support.evaluating import evaluate, table
from tests.support.plugins import NETWORK, REWARD, forgetting_plugins
from tests.support.worlds import ROOT, TINY, logged

BRIEF = ["--scenes", "generated:val/0", "--episodes", 1, "--steps", 10]
OWN_PARTS = ["GLOBAL.POLICY", "transformer", "GLOBAL.REWARD", "novelty", "TRANSFORMER.WIDTH", 8, "NOVELTY.BONUS", 1000]
TRAINING = ["train", "ans_depth", "--import", NETWORK, "--import", REWARD, *map(str, [*TINY, *OWN_PARTS])]


@pytest.fixture(autouse=True)
def _forget():
    with forgetting_plugins():
        yield


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins") / "run"
    with forgetting_plugins():
        assert main([*TRAINING, "--out", str(folder)]) == 0
    return folder


def test_declared_keys_are_typed_and_checked_and_survive_without_their_module():
    without = load_config("frontier")
    with forgetting_plugins():
        declare_keys("MINE", RATE=Key(0.5, "A rate.", POSITIVE), SIZES=Key([1], "Sizes."), WORD=Key("no", "A word."))
        with pytest.raises(InputError, match=r"MINE\.RATE must be above 0"):
            load_config("frontier", ["MINE.RATE", 0])
        text = dump_config(load_config("frontier", ["mine.rate", "1e-5", "MINE.SIZES", "[2, 3]"]))
    stored = config_from_text(text, "stored")
    assert dict(stored.MINE) == {"RATE": 1e-5, "SIZES": [2, 3], "WORD": "no"}
    assert dump_config(stored) == text
    assert not config_differences(stored, without)
    with pytest.raises(InputError, match=r"unknown key MINE\.RATE.*--import"):
        load_config("frontier", ["MINE.RATE", 1])


@pytest.mark.parametrize(
    ("section", "key", "message"),
    [
        ("GLOBAL", Key(1, ""), "belongs to the shipped keys"),
        ("mine", Key(1, ""), "in capitals"),
        ("MINE", 1, "must be a Key"),
        ("MINE", Key(None, ""), "must be a Key"),
        ("MINE", Key(0, "", POSITIVE), "its default is not"),
    ],
)
def test_a_bad_declaration_is_refused(section, key, message):
    with pytest.raises(InputError, match=message):
        declare_keys(section, SIZE=key)


def test_a_run_does_not_resume_with_another_value_of_a_declared_key(run, capsys):
    assert main([*TRAINING, "NOVELTY.BONUS", "2", "--out", str(run)]) == 2
    assert "NOVELTY.BONUS was 1000.0 and is now 2.0" in capsys.readouterr().err


def test_a_checkpoint_names_its_plugin_and_does_not_import_it(run, tmp_path, capsys):
    assert main(["eval", str(run), "--out", str(tmp_path)]) == 2
    assert f"--import {NETWORK}" in capsys.readouterr().err
    assert "own_network" not in sys.modules


def test_the_network_learns_from_the_reward_which_stays_out_of_evaluation(run, tmp_path):
    assert load_checkpoint(run).weights["global"]["scorer.score.weight"].abs().max() > 0
    assert logged(run)[-1]["global/reward"] > 10
    [episode], _ = evaluate(tmp_path, *BRIEF, "--import", NETWORK, agent=run)
    by_step = table(next(tmp_path.glob("episodes/*/steps.csv")))
    area_m2 = float(by_step[-1]["area_seen_m2"]) - float(by_step[0]["area_seen_m2"])
    assert float(episode["return"]) == pytest.approx(area_m2, abs=0.01)


def test_a_reward_is_reset_before_each_episode_and_after_its_last_step(tmp_path):
    events = []

    class Counting(TrainingReward):
        def reset(self, context):
            events.extend("r" for row in context.rows if row == 0)

        def rewards(self, transition):
            events.append("s")
            return np.full(2, 3.0)

    REWARDS["counting"] = lambda config: Counting()
    train(load_config("explore_flat", [*TINY, "FLAT.REWARD", "counting"]), tmp_path)
    assert "".join(events) == 2 * ("r" + 17 * "s") + "r" + 6 * "s"
    assert logged(tmp_path)[-1]["flat/reward"] == pytest.approx(0.1 * 3)


@pytest.mark.parametrize(
    ("key", "returned", "message"),
    [
        ("FLAT.REWARD", 1.0, r"Faulty\.rewards must return rewards of shape \(2,\)"),
        ("FLAT.REWARD", [0, np.nan], r"Faulty\.rewards returned NaN"),
        ("GLOBAL.REWARD", [0, 0], r"Set FLAT\.REWARD faulty"),
    ],
)
def test_a_faulty_or_misplaced_reward_is_named(tmp_path, key, returned, message):
    class Faulty(TrainingReward):
        def rewards(self, transition):
            return returned

    REWARDS["faulty"] = lambda config: Faulty()
    with pytest.raises(InputError, match=message):
        train(load_config("gym_cartpole", [*TINY, key, "faulty"]), tmp_path)


def test_a_checkpoint_that_calls_the_tasks_reward_area_seen_opens(tmp_path):
    checkpoint = load_checkpoint(SHIPPED_WEIGHTS / "ans_depth.pt")
    text = checkpoint.config_text.replace("REWARD: task", "REWARD: area_seen")
    assert "REWARD: area_seen" in text
    replace(checkpoint, path=tmp_path / "old.pt", config_text=text).save()
    assert find_agent(str(tmp_path / "old.pt")).config.GLOBAL.REWARD == "task"


def candidates(counts):
    """Return a network's inputs for robots that have these numbers of candidates, out of 4."""
    features = np.random.default_rng(0).normal(size=(len(counts), 4, columns.NUM_FEATURES)).astype(np.float32)
    features[..., columns.PRESENT] = 1
    features[np.arange(4) >= np.array(counts)[:, None]] = 0
    return {"viewpoints": features, "context": np.zeros((len(counts), 2), np.float32)}


def test_the_transformer_ignores_padding_and_order_and_copes_with_no_candidate():
    torch.manual_seed(0)
    example = import_user_module(NETWORK)
    network = ScoredNetwork(lambda size: example.CandidateTransformer(size, 8, 1), num_viewpoints=4, utility_weight=0)
    nn.init.normal_(network.scorer.score.weight)
    inputs = candidates([3, 0])
    padded = np.exp(network.choose(np.arange(2), inputs).all_log_probabilities)
    reversed_inputs = {**inputs, "viewpoints": inputs["viewpoints"][:, [2, 1, 0]]}
    unpadded = np.exp(network.choose(np.arange(2), reversed_inputs).all_log_probabilities)
    assert padded[0] == pytest.approx([*unpadded[0, ::-1], 0], abs=1e-5)
    assert padded[1] == pytest.approx([1, 0, 0, 0])


def test_scores_of_the_wrong_shape_are_refused():
    class Unsqueezed(nn.Module):
        def forward(self, features, present, context):
            return features[..., :1]

    with pytest.raises(InputError, match=r"Unsqueezed\.forward must return scores of shape \(1, 4\)"):
        ScoredNetwork(lambda size: Unsqueezed(), num_viewpoints=4).choose(np.arange(1), candidates([2]))


def test_the_manuals_table_has_every_feature_in_its_column():
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.*?) \| (\d+(?:(?:,| to) \d+)*) \|", page.partition("### The features")[2], re.MULTILINE)
    listed = []
    for names, places in rows:
        numbers = [int(number) for number in re.findall(r"\d+", places)]
        for name, number in zip(re.findall("`(.*?)`", names), numbers):
            assert getattr(columns, name) == number
        listed += range(numbers[0], numbers[-1] + 1)
    assert listed == list(range(columns.NUM_FEATURES))
