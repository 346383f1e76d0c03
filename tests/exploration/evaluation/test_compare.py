"""`explore compare`: paired differences, pooling, and the refusal of unfair comparisons."""

import json
import re
import shutil

import numpy as np
import pytest

from exploration.builders.environments import TASKS
from exploration.cli import main
from exploration.config import config_from_text, dump_config
from exploration.evaluation.files import write_table
from mapper.io.ros_map import write_ros_map
from tests.support.evaluating import AGENTS, L_SHAPE, evaluate, table

EPISODES = ("--scenes", "generated:val:3", "--episodes", 2, "--steps", 15)
METRICS_OF_THE_VIEW = (
    "explored_m2",
    "area_seen_m2",
    "coverage",
    "coverage_auc",
    "steps_to_90",
    "steps_to_99",
    "path_to_90_m",
    "path_to_99_m",
    "reached_90",
    "reached_99",
)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    out = tmp_path_factory.mktemp("compare") / "base"
    evaluate(out, *EPISODES)
    return out


def changed_copy(base, out, weights="none", **gains):
    """Copy an evaluation, add each episode's gain to some metrics, and reverse the order of its rows."""
    shutil.copytree(base, out)
    rows = table(out / "episodes.csv")
    summary = json.loads((base / "summary.json").read_text())
    for metric, by_episode in gains.items():
        for row, gain in zip(rows, by_episode):
            row[metric] = float(row[metric]) + gain
    write_table(out / "episodes.csv", rows[::-1])
    (out / "summary.json").write_text(json.dumps({**summary, "weights": weights}))
    return out


def compare(capsys, *words):
    """Run `explore compare --json`, and return the differences that it prints."""
    capsys.readouterr()
    assert main(["compare", *map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_steady_gain_has_no_spread_however_much_the_episodes_differ(base, tmp_path, capsys):
    better = changed_copy(base, tmp_path / "better", explored_m2=[0.5] * 6)
    found = compare(capsys, base, f"{better}/", changed_copy(base, tmp_path / "same"))
    assert list(found) == ["better", "same"]
    assert found["better"]["explored_m2"] == {"difference": pytest.approx(0.5), "ci95": pytest.approx([0.5, 0.5])}
    assert found["same"]["steps_to_90"] == {"difference": 0, "ci95": [0, 0]}
    assert not list(tmp_path.glob("*/comparison"))


def test_a_name_and_a_folder_may_both_hold_equals_signs_and_commas(base, tmp_path, capsys):
    folder = changed_copy(base, tmp_path / "lr=3,b=1")
    found = compare(capsys, base, folder, f"Ours (k=2, b=0.1)={folder}", f"k=3={base}")
    assert list(found) == ["lr=3,b=1", "Ours (k=2, b=0.1)", "k=3"]


def test_tables_count_scenes_by_the_better_direction_and_keep_names_as_text(base, tmp_path):
    gains = [1, 1, 3, -1, 0, -1]  # two episodes in each of three scenes
    other = changed_copy(base, tmp_path / "=1+1 <b>|_&$x$", explored_m2=gains, collisions=gains)
    assert main(["compare", str(base), str(other), "--out", str(base)]) == 2
    assert main(["compare", str(base), str(other), "--metrics", "explored_m2", "reached_90"]) == 0
    out = other / "comparison"

    other_rows = [row for row in table(out / "comparison.csv") if row["agent"] != "base"]
    won_and_lost = {row["metric"]: (row["won"], row["lost"]) for row in other_rows}
    assert won_and_lost["explored_m2"] == ("2", "1")
    assert won_and_lost["collisions"] == ("1", "2")
    assert won_and_lost["path_m"] == ("", "")

    for name in ("comparison.csv", "curves.csv"):
        assert {row["agent"] for row in table(out / name)} == {"base", f"./{other.name}"}
    assert r"=1+1 \<b\>\|\_\&\$x\$" in (out / "comparison.md").read_text()
    latex = (out / "comparison.tex").read_text()
    assert r"\_\&\$x\$" in latex
    assert re.search(r"\$\+\$0.50* &.*\n & \{\\scriptsize \(\$-\$\d.\d+ to \$\+\$\d.\d+\)", latex)
    assert (out / "curves.pdf").read_bytes().startswith(b"%PDF")
    assert (out / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_trainings_are_pooled_with_students_interval_over_their_means(base, tmp_path, capsys):
    seeds = [changed_copy(base, tmp_path / f"s{gain}", weights=str(gain), explored_m2=[gain] * 6) for gain in (1, 2, 3)]
    found = compare(capsys, base, f"ours={','.join(map(str, seeds))}")["ours"]["explored_m2"]
    half_width = 4.3027 / 3**0.5  # Student's t for three values whose standard deviation is 1
    assert found["difference"] == pytest.approx(2, abs=1e-3)
    assert found["ci95"] == pytest.approx([2 - half_width, 2 + half_width], abs=1e-3)
    assert main(["compare", str(base), f"{base},{base}"]) == 2
    assert "cannot be pooled" in capsys.readouterr().err


def test_evaluations_with_other_starts_are_pooled_as_more_episodes(base, tmp_path, capsys):
    second = tmp_path / "second"
    evaluate(second, *EPISODES, "--seed", 1)
    better_second = changed_copy(second, tmp_path / "c1", explored_m2=[1] * 6)
    better_base = changed_copy(base, tmp_path / "c4", explored_m2=[4] * 6)
    found = compare(capsys, f"{base},{second}", f"{better_second},{better_base}")
    assert found["c1"]["explored_m2"]["ci95"] == pytest.approx([2.5, 2.5])

    evaluate(tmp_path / "random", *EPISODES, "--seed", 1, agent="random")
    assert main(["compare", f"{base},{second}", f"mix={base},{tmp_path / 'random'}"]) == 2
    assert "not one agent: " in capsys.readouterr().err


def test_the_fraction_that_reached_a_level_is_compared_and_its_interval_ends_at_1(base, tmp_path, capsys):
    rows = table(changed_copy(base, tmp_path / "a") / "episodes.csv")
    for row in rows:
        row["steps_to_90"] = 9 if row["episode"].startswith("val_0") else ""
    write_table(tmp_path / "a/episodes.csv", rows)
    found = compare(capsys, base, tmp_path / "a")["a"]
    assert found["steps_to_90"]["difference"] == pytest.approx((9 - 15) / 3)
    assert found["reached_90"]["difference"] == pytest.approx(1 / 3)
    assert found["reached_90"]["ci95"][1] == 1


def test_a_path_to_a_level_that_was_never_reached_counts_as_the_longest_possible(base, tmp_path, capsys):
    rows = table(changed_copy(base, tmp_path / "a") / "episodes.csv")
    for row in rows:
        row["path_to_90_m"] = 2 if row["episode"].startswith("val_0") else ""
    write_table(tmp_path / "a/episodes.csv", rows)
    compare(capsys, base, tmp_path / "a", "--out", tmp_path / "tables")
    _, row = [row for row in table(tmp_path / "tables/comparison.csv") if row["metric"] == "path_to_90_m"]
    assert float(row["difference"]) == pytest.approx((2 - 15 * 0.25) / 3)
    assert (float(row["won"]), float(row["lost"])) == (1, 0)


def test_an_evaluation_without_the_paths_to_each_level_is_compared_on_the_rest(base, tmp_path, capsys):
    rows = table(changed_copy(base, tmp_path / "a") / "episodes.csv")
    summary = json.loads((base / "summary.json").read_text())
    for record in [*rows, summary["metrics"]]:
        del record["path_to_90_m"], record["path_to_99_m"]
    write_table(tmp_path / "a/episodes.csv", rows)
    (tmp_path / "a/summary.json").write_text(json.dumps(summary))
    found = compare(capsys, base, tmp_path / "a")["a"]
    assert "steps_to_90" in found
    assert "path_to_90_m" not in found


def test_an_agent_without_a_map_is_compared_on_the_rest(base, tmp_path, capsys):
    evaluate(tmp_path / "base", *EPISODES, agent=f"{AGENTS}:Spinner")
    found = compare(capsys, base, tmp_path / "base", "--out", tmp_path / "tables")["base"]
    assert "iou" not in found
    assert found["path_m"]["difference"] < 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--seed", 1], "--seed is 0 and 1"),
        (["--episodes", 1], "3 episodes that {other} lacks: val_0-1"),
        (["--steps", 16], "--steps: 15 and 16"),
        (["CAMERA.HFOV_DEG", 79], "CAMERA.HFOV_DEG is 90.0 and 79.0"),
        (["ENV.NOISE", "locobot"], "ENV.NOISE is none and locobot"),
        (["ENV.PEOPLE", 2], "ENV.PEOPLE is 0 and 2"),
        (["ENV.DARK_SHARE", 0.2], "ENV.DARK_SHARE is 0.0 and 0.2"),
        (["ENV.GLASS_SHARE", 0.2], "ENV.GLASS_SHARE is 0.0 and 0.2"),
        (["METRICS.AHEAD_M", 5], "METRICS.AHEAD_M is 3.25 and 5.0"),
    ],
)
def test_other_episodes_or_sensors_are_refused_by_name(base, tmp_path, capsys, words, message):
    evaluate(tmp_path, *EPISODES, *words)
    assert main(["compare", str(base), str(tmp_path)]) == 2
    assert message.format(other=tmp_path) in capsys.readouterr().err
    # A config key can be allowed to differ, but the choice of episodes cannot.
    status_if_allowed = 2 if words[0].startswith("--") else 0
    assert main(["compare", str(base), str(tmp_path), "--json", f"--allow={words[0]}"]) == status_if_allowed


def copy_with_keys(base, out, *keys):
    """Copy an evaluation, as if its numbers had been measured with these overrides."""
    summary = json.loads((changed_copy(base, out) / "summary.json").read_text())
    summary["config"] = dump_config(config_from_text(summary["config"], "base", keys))
    (out / "summary.json").write_text(json.dumps(summary))
    return out


@pytest.mark.parametrize(
    ("shared", "change", "left_out"),
    [
        ([], ["ENV.TASK", "careful"], {"return"}),
        ([], ["ENV.NOISE", "locobot"], set()),
        ([], ["TEAM.OVERLAP_PENALTY", 1], set()),
        (["ENV.NUM_AGENTS", 2], ["TEAM.OVERLAP_PENALTY", 1], {"return"}),
        (["ENV.TASK", "objectnav"], ["OBJECTNAV.PATH_PENALTY", 1], {"return"}),
        (["ENV.TASK", "pointnav"], ["POINTNAV.SUCCESS_M", 1], {"return", "stalled"}),
        (["ENV.TASK", "careful"], ["POINTNAV.SLACK_REWARD", -1], {"return"}),
        ([], ["METRICS.AHEAD_M", 5], {"return", "stalled", *METRICS_OF_THE_VIEW}),
        ([], ["METRICS.VIEW", "sensor"], {"return", "stalled", *METRICS_OF_THE_VIEW}),
        (["METRICS.VIEW", "sensor"], ["CAMERA.MAX_DEPTH_M", 5], {"return", "stalled", *METRICS_OF_THE_VIEW}),
        (["METRICS.VIEW", "sensor"], ["METRICS.AHEAD_M", 5], set()),
        ([], ["CAMERA.MAX_DEPTH_M", 5], set()),
    ],
)
def test_a_metric_that_is_defined_in_two_ways_is_not_compared(base, tmp_path, capsys, shared, change, left_out):
    first = copy_with_keys(base, tmp_path / "first", *shared)
    second = copy_with_keys(base, tmp_path / "second", *shared, *change)
    assert main(["compare", str(first), str(second), "--json", "--allow", change[0]]) == 0
    output = capsys.readouterr()
    measured = {*json.loads((base / "summary.json").read_text())["metrics"], "reached_90", "reached_99"}
    assert measured - json.loads(output.out)["second"].keys() == left_out
    assert (f"{change[0]} is" in output.err) == bool(left_out)


def test_another_reward_or_view_is_in_no_table_and_no_curve(base, tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, "careful", TASKS["explore"])
    other = tmp_path / "other"
    evaluate(other, *EPISODES, "ENV.TASK", "careful", "METRICS.SIDE_M", 1)
    assert main(["compare", str(base), str(other), "--allow", "ENV.TASK", "--allow", "METRICS.SIDE_M"]) == 0
    for name in ("comparison.csv", "curves.csv"):
        metrics = {row["metric"] for row in table(other / "comparison" / name) if row["agent"] == "other"}
        assert metrics & {"return", "coverage", "map_error_m2"} == {"map_error_m2"}


def test_one_episode_is_given_no_interval_anywhere(tmp_path, capsys):
    words = ["--scenes", "generated:val:1", "--episodes", 1, "--steps", 5]
    _, summary = evaluate(tmp_path / "a", *words)
    assert re.search(r"^coverage +[\d.]+ +none", capsys.readouterr().out, re.MULTILINE)
    groups = [summary, *summary["by_size"].values()]
    assert [group["metrics"]["coverage"]["ci95"] for group in groups] == [None, None]

    other = changed_copy(tmp_path / "a", tmp_path / "b", path_m=[1])
    found = compare(capsys, tmp_path / "a", other, "--out", tmp_path / "paper")
    assert found["b"]["path_m"] == {"difference": pytest.approx(1), "ci95": None}
    for name in ("a/curves.csv", "paper/curves.csv", "paper/comparison.csv"):
        assert {row["ci95_low"] for row in table(tmp_path / name) if row["metric"] == "coverage"} == {""}
    assert "nan" not in (tmp_path / "paper/comparison.md").read_text()


def test_a_scene_that_was_edited_under_the_same_name_is_refused(tmp_path, capsys):
    for name, free in [("a", L_SHAPE), ("b", L_SHAPE[:, ::-1])]:
        write_ros_map(tmp_path / "lab/map.yaml", free, ~free, 0.05, np.zeros(3))
        evaluate(tmp_path / name, "--scenes", tmp_path / "lab", "--steps", 2)
    assert main(["compare", str(tmp_path / "a"), str(tmp_path / "b")]) == 2
    message = capsys.readouterr().err
    assert "Episode lab_map-0 differs" in message
    assert "Has the scene changed?" in message


def test_episodes_that_differ_because_of_their_task_are_not_blamed_on_the_scene(base, tmp_path, capsys):
    evaluate(tmp_path, *EPISODES, "ENV.TASK", "pointnav")
    capsys.readouterr()
    assert main(["compare", str(base), str(tmp_path), "--allow", "ENV.TASK"]) == 2
    message = capsys.readouterr().err
    assert "ENV.TASK is explore and pointnav" in message
    assert "Evaluate both with the same ENV.TASK." in message
    assert "scene" not in message.replace(str(tmp_path), "")


def test_an_explorable_area_that_differs_is_blamed_on_the_scene_whatever_the_task(base, tmp_path, capsys):
    other = copy_with_keys(base, tmp_path / "other", "ENV.TASK", "pointnav")
    summary = json.loads((other / "summary.json").read_text())
    summary["places"]["val_0-0"]["explorable_m2"] += 1
    (other / "summary.json").write_text(json.dumps(summary))
    assert main(["compare", str(base), str(other), "--allow", "ENV.TASK"]) == 2
    assert "Has the scene changed?" in capsys.readouterr().err
