"""`explore sweep`, mostly without training. The tutorial's test sweeps trainings."""

import multiprocessing
import os
from pathlib import Path

import numpy as np
import pytest

from exploration.cli import main
from exploration.config import Key, declare_keys
from exploration.evaluation.compared_curves import compare_curves
from exploration.evaluation.curves import CurveKey
from exploration.evaluation.files import read_evaluation
from exploration.evaluation.pooling import AgentResults
from exploration.sweeps import results, running
from exploration.viz.paper_figures import curve_figure
from mapper.errors import InputError
from tests.support.evaluating import evaluate, table
from tests.support.plugins import REWARD, forgetting_plugins
from tests.support.worlds import TINY

EPISODES = ["--scenes", "generated:val/0", "--episodes", "1", "--steps", "8"]
VARIED = ["--vary", "robot.turn_deg", "30", "10", "--vary", "PLANNER.RECOVERY", "no", "--seeds", "0", "1"]


def sweep(out, *words):
    return main(["sweep", "frontier", "--out", str(out), *EPISODES, "--metrics", "explored_m2", *words])


@pytest.fixture(autouse=True)
def figures(monkeypatch):
    """The figures of the latest sweep, which are kept here and not rendered."""
    drawn = {}
    monkeypatch.setattr(results, "save_figures", lambda figures, folder: drawn.update(figures))
    return drawn


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    assert sweep(out, *VARIED, "THREADS", "1") == 0
    return out


def explored_m2(out):
    """Return the area of each trial, [setting, seed]."""
    return np.array([float(row["explored_m2"]) for row in table(out / "sweep.csv")]).reshape(-1, 2)


def test_each_row_is_what_the_evaluation_gives_alone(swept, tmp_path):
    rows = table(swept / "sweep.csv")
    trials = [(row["ROBOT.TURN_DEG"], row["PLANNER.RECOVERY"], row["seed"]) for row in rows]
    assert trials == [("30", "false", "0"), ("30", "false", "1"), ("10", "false", "0"), ("10", "false", "1")]
    [alone], _ = evaluate(tmp_path, *EPISODES, "--seed", 1, "ROBOT.TURN_DEG", 30, "PLANNER.RECOVERY", False)
    assert float(rows[1]["explored_m2"]) == pytest.approx(float(alone["explored_m2"]))
    assert (swept / rows[1]["folder"] / "summary.json").exists()
    assert (swept / "figures/explored_m2.pdf").read_bytes().startswith(b"%PDF")

    first, second = (row for row in table(swept / "means.csv") if row["metric"] == "explored_m2")
    means_m2 = explored_m2(swept).mean(axis=1)
    assert float(first["mean"]) == pytest.approx(means_m2[0])
    assert float(second["difference"]) == pytest.approx(means_m2[1] - means_m2[0])
    assert means_m2[0] != means_m2[1]


def test_a_finished_sweep_runs_nothing_again_and_plots_the_metric_against_the_key(swept, figures):
    times = {path: path.stat().st_mtime_ns for path in swept.glob("*/seed-*/summary.json")}
    assert sweep(swept, *VARIED, "--title", "robot.turn_deg", "Turn (°)") == 0
    assert r"Turn ($^\circ$) & PLANNER.RECOVERY &" in (swept / "sweep.tex").read_text()
    assert figures["explored_m2"].axes[-1].get_xlabel() == "Turn (°)"
    assert len(times) == 4
    assert times == {path: path.stat().st_mtime_ns for path in times}
    means_line = figures["explored_m2"].axes[0].lines[0]
    assert list(means_line.get_xdata()) == pytest.approx([10, 30])
    assert list(means_line.get_ydata()) == pytest.approx(explored_m2(swept).mean(axis=1)[::-1])


def test_the_folder_of_a_sweep_or_a_setting_leads_to_a_trials(swept, capsys):
    trial = min(swept.glob("*/seed-0"))
    for folder in (swept, trial.parent):
        assert main(["viz", str(folder)]) == 2
        assert f"such as {trial}." in capsys.readouterr().err


def test_a_comparison_of_curves_ends_at_the_paired_difference_and_shows_the_seeds(swept):
    folders = [swept / row["folder"] for row in table(swept / "sweep.csv")]
    agents = [AgentResults(str(first), list(map(read_evaluation, folders[first : first + 2]))) for first in (0, 2)]
    coverage = np.array([float(row["coverage"]) for row in table(swept / "sweep.csv")]).reshape(2, 2)
    curves = compare_curves(agents)
    for against in ("step", "path_m"):
        upper, lower = curve_figure(CurveKey("coverage", against), curves).axes
        assert lower.lines[-1].get_ydata()[-1] == pytest.approx(np.mean(coverage[1] - coverage[0]), abs=1e-6)
        x, y = upper.collections[0].get_paths()[0].vertices.T
        assert np.unique(y[x == x.max()]) == pytest.approx(np.sort(coverage[0]), abs=1e-6)


def test_texts_in_capitals_are_values_and_a_key_that_changes_nothing_is_pointed_out(tmp_path, capsys):
    with forgetting_plugins():
        declare_keys("MINE", CELL=Key("GRU", "A key that nothing reads."))
        words = ["--vary", "ROBOT.TURN_DEG", "30", "10", "--vary", "MINE.CELL", '5% & "a,b"', "LSTM", "THREADS", "1"]
        assert sweep(tmp_path, *words) == 0
    assert [row["MINE.CELL"] for row in table(tmp_path / "sweep.csv")] == ['5% & "a,b"', "LSTM"] * 2
    messages = capsys.readouterr().err
    assert "Every value of MINE.CELL gave exactly the same results" in messages
    assert "Every value of ROBOT" not in messages


def test_trainings_with_different_versions_of_a_plugin_are_not_mixed_unawares(tmp_path, monkeypatch, capsys):
    def explore(*words):
        with forgetting_plugins():
            status = main([*map(str, words), "--import", str(plugin)])
        return status, capsys.readouterr().err

    def edit_and_evaluate(*arguments, **options):
        plugin.write_text(plugin.read_text().replace("+= self.bonus", "-= 2 * self.bonus"))
        return real_evaluate(*arguments, **options)

    plugin = tmp_path / Path(REWARD).name
    plugin.write_text(Path(REWARD).read_text())
    real_evaluate = running.evaluate
    monkeypatch.setattr(running, "evaluate", edit_and_evaluate)
    out = tmp_path / "out"
    keys = [*TINY, "FLAT.REWARD", "novelty", "ENV.SCENES", "generated:train/0"]
    command = ["sweep", "explore_flat", *keys, "--train", "--out", out, *EPISODES, "--seeds", 0]
    status, messages = explore(*command)
    assert status == 0
    assert f"{plugin.name} was edited while the sweep ran" in messages

    status, messages = explore(*command, 1)
    assert status == 2
    assert f"{plugin.name} changed after 1 of the 2 trainings" in messages
    assert not (out / "training/base/seed-1").exists()
    status, messages = explore(*command, 1, "--overwrite")
    assert status == 0
    assert "They were not repeated" in messages

    warning = f"{plugin.name} has changed since the training"
    runs = [out / f"training/base/seed-{seed}" for seed in (0, 1)]
    assert warning in explore("train", "explore_flat", *keys, "--out", runs[0])[1]
    warned = [warning in explore("eval", run, "--out", tmp_path / run.name, *EPISODES)[1] for run in runs]
    assert warned == [True, False]


@pytest.mark.parametrize(
    ("error", "cause"), [(InputError("It broke."), "It broke."), (KeyError("width"), "KeyError('width')")]
)
def test_a_failed_trial_leaves_the_others_to_finish_and_is_made_up_for(tmp_path, monkeypatch, capsys, error, cause):
    def fail_for_one_robot(stored, *arguments, **options):
        if stored.config.ENV.NUM_AGENTS == 1:
            raise error
        return real_evaluate(stored, *arguments, **options)

    real_evaluate = running.evaluate
    with monkeypatch.context() as patch:
        patch.setattr(running, "evaluate", fail_for_one_robot)
        assert sweep(tmp_path, "--vary", "ENV.NUM_AGENTS", "1", "2") == 2
    assert f"ENV.NUM_AGENTS-1/seed-0: {cause}" in capsys.readouterr().err
    assert (tmp_path / "ENV.NUM_AGENTS-2/seed-0/summary.json").exists()
    assert not (tmp_path / "sweep.csv").exists()

    assert sweep(tmp_path, "--vary", "ENV.NUM_AGENTS", "1", "2") == 0
    assert [row["overlap"] == "" for row in table(tmp_path / "sweep.csv")] == [True, False]
    assert {row["difference"] for row in table(tmp_path / "means.csv")} == {""}  # Their episodes do not pair.


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_trials_in_processes_give_the_same_results_and_outlive_one_that_crashes(swept, tmp_path, monkeypatch, capfd):
    def crash_with_seed_0(stored, *arguments, **options):
        return os._exit(1) if stored.config.SEED == 0 else real_evaluate(stored, *arguments, **options)

    # A forked process starts at once, and inherits the fault.
    monkeypatch.setattr(running, "_CONTEXT", multiprocessing.get_context("fork"))
    real_evaluate = running.evaluate
    words = [*(word for word in VARIED if word != "10"), "--workers", "2"]
    with monkeypatch.context() as patch:
        patch.setattr(running, "evaluate", crash_with_seed_0)
        assert sweep(tmp_path, *words) == 2
    assert "seed-0: its process crashed" in capfd.readouterr().err
    assert [path.parent.name for path in tmp_path.glob("*/*/summary.json")] == ["seed-1"]
    assert sweep(tmp_path, *words) == 0
    assert explored_m2(tmp_path)[0] == pytest.approx(explored_m2(swept)[0])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "nothing to sweep"),
        ("--vary ROBOT.TURN_DEG", "has no values"),
        ("--vary ROBOT.TURN_DEGS 10", "Did you mean ROBOT.TURN_DEG?"),
        ("--vary ROBOT.TURN_DEG 10 wide", "must be a number"),
        ("--vary ROBOT.TURN_DEG 10 1e1", "the value 10 twice"),
        ("--vary ROBOT.TURN_DEG 10 20 ROBOT.TURN_DEG 30", "fixes it"),
        ("--vary ROBOT.TURN_DEG 10 20 ROBOT.RADIUS 1", "unknown key ROBOT.RADIUS"),
        ("--vary ROBOT.TURN_DEG 10 20 --title ROBOT.TURN Turn", "no --vary has this key"),
        ("--seeds 0 1 --seed 2", "fixes it"),
        ("--vary GLOBAL.POLICY frontier nearest", "GLOBAL.POLICY must be"),
        ("--vary GLOBAL.ADAM.LR 0.1 0.2", "Add --train"),
        ("--train --seeds 0 --scenes no_such_folder/", "no_such_folder"),
        ("--seeds " + " ".join(map(str, range(1001))), "the limit is 1,000"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, capsys, words, message):
    assert sweep(tmp_path / "out", *words.split()) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
