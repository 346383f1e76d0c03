"""`explore eval`: the files that it writes, and results that depend on nothing but the agent and the episodes."""

import multiprocessing
import shutil

import numpy as np
import pytest

from exploration.cli import main
from exploration.evaluation.files import EpisodeFacts, folder_names
from exploration.runtime.checkpoints import load_checkpoint
from mapper import kernels
from mapper.frames import cell_of, into_frame
from mapper.io.ros_map import read_ros_map, write_ros_map
from tests.support.evaluating import AGENTS, L_SHAPE, evaluate, table
from tests.support.worlds import build


@pytest.mark.parametrize("origin", [(-3, 10, 0), (2, 1, 0.6)])
def test_trajectory_and_map_are_written_in_the_scenes_frame(tmp_path, origin):
    write_ros_map(tmp_path / "lab/map.yaml", L_SHAPE, ~L_SHAPE, 0.05, np.array(origin))
    (row,), summary = evaluate(tmp_path / "out", "--scenes", tmp_path / "lab", "--episodes", 1)
    folder = tmp_path / "out/episodes" / row["episode"]
    steps = table(folder / "trajectory.csv")
    assert list(steps[0]) == ["step", "agent", "x", "y", "yaw", "est_x", "est_y", "est_yaw", "action", "collided", "z"]
    assert steps[0]["action"] == ""
    assert steps[-1]["action"] == "0"

    poses = np.array([[float(step[name]) for name in ("x", "y", "yaw")] for step in steps])
    estimates = np.array([[float(step[name]) for name in ("est_x", "est_y", "est_yaw")] for step in steps])
    assert np.allclose(poses, estimates, atol=1e-4)
    for step, before, after in zip(steps[1:], poses, poses[1:]):
        if step["collided"] == "0":
            forward_m = 0.25 if step["action"] == "1" else 0
            assert np.allclose(into_frame(before, after), [forward_m, 0], atol=1e-3)
    path_m = np.linalg.norm(np.diff(poses[:, :2], axis=0), axis=1).sum()
    assert path_m == pytest.approx(float(row["path_m"]), abs=0.01)

    saved_map = read_ros_map(folder / "map.yaml")
    for frame, free in [(np.array(origin), L_SHAPE), (saved_map.origin, saved_map.free)]:
        x, y = cell_of(into_frame(frame, poses), 0.05).T
        assert free[y, x].all()
    assert saved_map.free.sum() == pytest.approx(L_SHAPE.sum(), rel=0.05)
    assert row["scene"] == str(tmp_path / "lab/map.yaml")
    assert float(row["coverage"]) > 0.99
    assert summary["episodes"] == 1
    assert summary["seen"]["ahead_m"] == 3.25
    assert summary["metrics"]["iou_free"]["mean"] == pytest.approx(float(row["iou_free"]))


def test_predictions_change_the_score_of_a_map_and_not_the_saved_map(tmp_path):
    words = ["--scenes", "generated:val:1", "--episodes", 1, "--steps", 1, "MAPPER.METHOD=window", "MAPPER.ANTICIPATOR"]
    (plain,), _ = evaluate(tmp_path / "plain", *words, "none")
    (predicting,), _ = evaluate(tmp_path / "predicting", *words, "dilated")
    assert float(predicting["map_accuracy_m2"]) > float(plain["map_accuracy_m2"]) + 0.5
    saved = [read_ros_map(tmp_path / name / "episodes/val_0-0/map.yaml") for name in ("plain", "predicting")]
    assert saved[1].free.sum() == saved[0].free.sum() > 0


@pytest.mark.parametrize("agent", ["frontier", "random"])
def test_results_depend_on_neither_batch_nor_threads(tmp_path, agent):
    words = ["--episodes", 3, "--steps", 60, "--scenes", "generated:val:3"]
    alone, _ = evaluate(tmp_path / "a", *words, "ENV.NUM_ENVS", 1, "THREADS", 1, agent=agent)
    batched, _ = evaluate(tmp_path / "b", *words, "ENV.NUM_ENVS", 8, "THREADS", 2, agent=agent)
    other_seed, _ = evaluate(tmp_path / "c", "--seed", 1, *words, "ENV.NUM_ENVS", 8, agent=agent)
    assert batched == alone
    assert other_seed != alone


def test_a_trained_agent_meets_the_default_episodes_whatever_it_was_trained_on(tmp_path, tiny_run):
    rows, _ = evaluate(tmp_path, "--steps", 3, "--episodes", 1, agent=tiny_run)
    assert [row["scene"] for row in rows] == [f"generated:test/{number}" for number in range(16)]
    assert {row["steps_to_99"] for row in rows} == {""}


def test_another_evaluation_is_replaced_only_when_asked(tmp_path, capsys):
    words = ["--scenes", "generated:val:1", "--steps", "5"]
    first_rows, _ = evaluate(tmp_path, *words)
    notes = tmp_path / "episodes/val_0-0/notes.txt"
    notes.touch()
    second_rows, _ = evaluate(tmp_path, *words)
    assert second_rows == first_rows
    assert notes.exists()
    assert main(["eval", "random", "--out", str(tmp_path), *words]) == 2
    assert "GLOBAL.POLICY was frontier" in capsys.readouterr().err
    evaluate(tmp_path, *words, "--episodes", 1, "--overwrite")
    assert len(list(tmp_path.glob("episodes/*"))) == 1


def test_results_of_other_weights_or_in_damaged_files_go_only_with_overwrite(tmp_path, tiny_run, capsys):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    words = ["--scenes", "generated:val:1", "--steps", "3"]
    evaluate(tmp_path / "out", *words, agent=run)
    evaluate(tmp_path / "out", *words, agent=f"{run}/")
    checkpoint = load_checkpoint(run)
    checkpoint.weights["local"]["actor.bias"] += 1
    checkpoint.save()
    assert main(["eval", str(run), "--out", str(tmp_path / "out"), *words]) == 2
    assert "weights differ" in capsys.readouterr().err
    (tmp_path / "out/episodes.csv").write_text("a;b")
    assert len(evaluate(tmp_path / "out", *words, "--overwrite", agent=run)[0]) == 4


def test_an_interrupted_evaluation_leaves_the_earlier_one_whole(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    rows, _ = evaluate(tmp_path, "--scenes", "generated:val:1", "--steps", 3)
    monkeypatch.setattr("exploration.evaluation.results.summarise", interrupt)
    assert main(["eval", "random", "--out", str(tmp_path), "--steps", "1", "--episodes", "1", "--overwrite"]) == 130
    assert table(tmp_path / "episodes.csv") == rows
    assert sorted(folder.name for folder in tmp_path.glob("episodes/*")) == [row["episode"] for row in rows]


def test_a_config_names_its_scenes_and_an_agents_own_maps_are_not_among_them(tmp_path):
    write_ros_map(tmp_path / "maps/lab.yaml", L_SHAPE, ~L_SHAPE, 0.05, np.zeros(3))
    (tmp_path / "mine.yaml").write_text(f"_BASE_: frontier\nENV.SCENES: [{tmp_path / 'maps'}]")
    for _ in range(2):
        rows, _ = evaluate(tmp_path / "maps/results", "--steps", 3, "--episodes", 1, agent=tmp_path / "mine.yaml")
        assert [row["episode"] for row in rows] == ["maps_lab-0"]


def test_episode_folders_never_clash():
    assert folder_names(["a/b-0", "a_b-0", "A/b-0", "../c"]) == ["a_b-0", "a_b-0_", "A_b-0__", "_c"]


def test_an_agent_wrapped_in_a_users_class_gets_the_same_coverage_but_no_map_metrics(tmp_path):
    words = ["--scenes", "generated:val:2", "--episodes", 1, "--steps", 40, "MAPPER.POSE", "odometry"]
    built_in_rows, _ = evaluate(tmp_path / "built-in", *words)
    rows, summary = evaluate(tmp_path / "wrapped", *words, agent=f"{AGENTS}:Wrapped")
    assert [row["coverage_auc"] for row in rows] == [row["coverage_auc"] for row in built_in_rows]
    assert rows[0].keys() == built_in_rows[0].keys()
    assert {rows[0][name] for name in ("map_accuracy_m2", "iou", "pose_error_m")} == {""}
    assert "iou" not in summary["metrics"]
    assert summary["stalled"] == []


def test_a_class_that_draws_random_numbers_gets_the_same_for_an_episode_whatever_came_before(tmp_path):
    both_scenes, _ = evaluate(tmp_path / "a", "--scenes", "generated:val:2", "--steps", 20, agent=f"{AGENTS}:Dice")
    second_scene, _ = evaluate(tmp_path / "b", "--scenes", "generated:val/1", "--steps", 20, agent=f"{AGENTS}:Dice")
    assert second_scene == both_scenes[4:]


@pytest.mark.parametrize(
    ("name", "message"),
    [("Wordy", "gave 'forward'"), ("Mute", "has no method act"), ("Needy", "must take no arguments")],
)
def test_a_class_that_is_no_agent_is_told_why(tmp_path, capsys, name, message):
    assert main(["eval", f"{AGENTS}:{name}", "--out", str(tmp_path), "--scenes", "generated:val:1"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["Spinner", "Quitter"])
def test_an_agent_that_never_moves_is_flagged(tmp_path, capsys, name):
    rows, summary = evaluate(tmp_path, "--scenes", "generated:val:1", "--steps", 20, agent=f"{AGENTS}:{name}")
    assert summary["stalled"] == [row["episode"] for row in rows]
    assert summary["metrics"]["stalled"]["mean"] == 1
    assert "4 of 4 episodes stalled: val_0-0" in capsys.readouterr().err


def test_a_crash_keeps_the_finished_episodes_and_the_same_command_does_only_the_others(tmp_path, monkeypatch, capsys):
    words = ["--scenes", "generated:val:2", "--steps", "10"]
    agent = f"{AGENTS}:Fragile"
    out = tmp_path / "out"
    expected_rows, expected_summary = evaluate(tmp_path / "uninterrupted", *words, agent=agent)

    monkeypatch.setenv("CRASH_AFTER", "5")
    with pytest.raises(RuntimeError, match="Fragile raised TimeoutError"):
        main(["eval", agent, "--out", str(out), *words])
    assert len(list(out.glob("episodes/*/episode.json"))) == 5
    assert main(["viz", str(out)]) == 2
    assert main(["eval", "random", "--out", str(out), *words]) == 2
    assert "holds part of another evaluation" in capsys.readouterr().err

    (out / "episodes/val_0-1/steps.csv").write_text("")  # as after a power cut
    rows, summary = evaluate(out, *words, agent=agent)  # This would crash again at a sixth episode.
    assert rows == expected_rows
    assert summary["metrics"] == expected_summary["metrics"]
    assert "4 of 8 episodes are done already" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["map.pgm", "map_floor_2.pgm"])
def test_an_episode_whose_map_a_power_cut_left_empty_is_unfinished(tmp_path, name):
    facts = EpisodeFacts(metrics={}, start=[], goal=[], explorable_m2=1.0)
    facts.save(tmp_path)
    assert EpisodeFacts.find(tmp_path) == facts
    (tmp_path / name).touch()
    assert EpisodeFacts.find(tmp_path) is None


def test_workers_give_the_results_of_one_process_and_a_killed_one_is_reported(tmp_path, monkeypatch, capsys):
    words = ["--scenes", "generated:val:2", "--steps", "10"]
    agent = f"{AGENTS}:Fragile"
    expected_rows, _ = evaluate(tmp_path / "alone", *words, "--workers", 1, agent=agent)
    monkeypatch.setenv("KILLED_AFTER", "3")
    assert main(["eval", agent, "--out", str(tmp_path / "out"), *words, "--workers", "2"]) == 2
    assert "A worker was killed" in capsys.readouterr().err
    monkeypatch.delenv("KILLED_AFTER")
    rows, _ = evaluate(tmp_path / "out", *words, "--workers", 2, agent=agent)
    assert rows == expected_rows
    assert multiprocessing.active_children() == []


def test_the_user_is_told_once_that_workers_compile_kernels(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(kernels._CompilationNotice, "message", "Compiling kernels.")
    words = ["--scenes", "generated:val:2", "--episodes", 1, "--steps", 2, "--workers", 2]
    evaluate(tmp_path, *words, agent=f"{AGENTS}:Compiling")
    assert capsys.readouterr().err.count("Compiling kernels.") == 1


def test_workers_get_the_weights(tmp_path, tiny_run):
    words = ["--scenes", "generated:val:2", "--episodes", 1, "--steps", 20, "ENV.NUM_ENVS", 1, "THREADS", 1]
    with_workers, _ = evaluate(tmp_path / "a", *words, "--workers", 2, agent=tiny_run)
    alone, _ = evaluate(tmp_path / "b", *words, "--workers", 1, agent=tiny_run)
    assert with_workers == alone


def test_a_checkpoint_and_nothing_else_rebuilds_its_agent(tmp_path, tiny_run):
    words = ["--scenes", "generated:val:1", "--steps", 10]
    checkpoint = shutil.copy(tiny_run / "checkpoints/latest.pt", tmp_path)
    from_checkpoint, _ = evaluate(tmp_path / "a", *words, agent=checkpoint)
    from_run, _ = evaluate(tmp_path / "b", *words, agent=tiny_run)
    assert from_checkpoint == from_run


def test_results_are_split_by_size_and_curves_follow_steps_and_metres(tmp_path):
    for name, side_m in [("small", 5), ("large", 12)]:
        free = build(side_m + 1, side_m + 1).height_cm == 0
        write_ros_map(tmp_path / f"maps/{name}.yaml", free, ~free, 0.05, np.zeros(3))
    rows, summary = evaluate(tmp_path / "out", "--scenes", tmp_path / "maps", "--episodes", 1, "--steps", 100)
    by_size = {size: group["metrics"]["coverage"]["mean"] for size, group in summary["by_size"].items()}
    large, small = (float(row["coverage"]) for row in rows)
    assert by_size == pytest.approx({"0 to 50 m²": small, "50 to 200 m²": large})
    episodes = [table(tmp_path / "out/episodes" / row["episode"] / "steps.csv") for row in rows]
    points = [point for point in table(tmp_path / "out/curves.csv") if point["metric"] == "coverage"]
    assert {point["against"] for point in points} == {"step", "path_m"}
    for point in points:
        so_far = [[step for step in steps if float(step[point["against"]]) <= float(point["x"])] for steps in episodes]
        assert float(point["mean"]) == pytest.approx(np.mean([float(steps[-1]["coverage"]) for steps in so_far]))


def test_the_shipped_pointnav_agent_reaches_most_goals(tmp_path):
    _, summary = evaluate(tmp_path, "--scenes", "generated:val:8", "--steps", 250, agent="pointnav_ddppo")
    assert summary["metrics"]["success"]["mean"] > 0.8
