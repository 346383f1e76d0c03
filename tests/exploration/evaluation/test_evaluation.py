import csv
import json
import shutil

import cv2
import numpy as np
import pytest

from exploration.cli import main
from exploration.evaluation.files import folder_names, read_drawing
from exploration.evaluation.map_metrics import map_metrics
from exploration.evaluation.statistics import bootstrap_interval, summarise
from exploration.sim.layout import find_layout
from exploration.training.checkpoints import load_checkpoint
from exploration.viz.maps import episode_figure
from mapper.frames import cell_of, into_frame
from mapper.occupancy import FREE, GUESSED_FREE, OCCUPIED, OccupancyMap
from mapper.ros_map import read_ros_map, write_ros_map
from tests.worlds import build

L_SHAPE = build(8, 8, floors=[(1, 1, 7, 2.5), (5.5, 1, 7, 7)]).height_cm == 0


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def evaluate(out, *words, agent="frontier"):
    assert main(["eval", str(agent), "--out", str(out), *map(str, words)]) == 0
    return table(out / "episodes.csv"), json.loads((out / "summary.json").read_text())


def test_map_metrics_of_a_map_made_by_hand():
    layout = find_layout(build(5, 5), 0.1)  # 80 × 80 free cells, from cell 10 on
    cells = np.zeros((10, 140), np.uint8)  # a strip from cell -20 on, which sticks out of the scene
    cells[:, :10], cells[:, 27:32], cells[:, 32:52], cells[:, 52:112] = FREE, OCCUPIED, FREE, GUESSED_FREE
    metrics = map_metrics(OccupancyMap(cells, 0.05, np.array([-1.0, 2, 0])), layout)
    walls = 4 * 80 * 3 + 4 * 4  # three deep, and four cells at each corner
    assert metrics["map_accuracy_m2"] == pytest.approx((30 + 780) * 0.05**2)
    assert metrics["map_error_m2"] == pytest.approx((100 + 20 + 20) * 0.05**2)
    assert metrics["iou_free"] == pytest.approx(780 / (6400 + 100 + 20))
    assert metrics["iou_occupied"] == pytest.approx(30 / (walls + 20))


def test_a_level_never_reached_counts_at_the_budget_beside_the_share_that_got_there():
    entry = summarise([{"steps_to_90": 100}, {"steps_to_90": np.nan}], ["a", "b"], 1000)["steps_to_90"]
    assert entry == {"mean": 550, "ci95": [100, 1000], "reached": 0.5}


def test_an_interval_is_as_wide_as_the_scenes_make_it_however_many_episodes_repeat_them():
    means = np.random.default_rng(0).normal(size=100)
    low, high = bootstrap_interval(means.repeat(10), [str(scene) for scene in np.arange(100).repeat(10)])
    assert high - low == pytest.approx(2 * 1.96 * means.std() / 10, rel=0.08)


@pytest.mark.parametrize("origin", [(-3, 10, 0), (2, 1, 0.6)])
def test_trajectory_and_map_are_written_in_the_scenes_frame(tmp_path, origin):
    write_ros_map(tmp_path / "lab/map.yaml", L_SHAPE, ~L_SHAPE, 0.05, np.array(origin))
    (row,), summary = evaluate(tmp_path / "out", "--scenes", tmp_path / "lab", "--episodes", 1)
    folder = tmp_path / "out/episodes" / row["episode"]
    steps = table(folder / "trajectory.csv")
    assert list(steps[0]) == ["step", "agent", "x", "y", "yaw", "est_x", "est_y", "est_yaw", "action", "collided"]
    assert [step["action"] for step in (steps[0], steps[-1])] == ["", "0"]
    poses = np.array([[float(value) for value in list(step.values())[2:8]] for step in steps])
    assert np.allclose(poses[:, :3], poses[:, 3:], atol=1e-4)
    for step, before, after in zip(steps[1:], poses, poses[1:]):
        if step["collided"] == "0":
            assert np.allclose(into_frame(before, after), [0.25 * (step["action"] == "1"), 0], atol=1e-3)
    assert np.hypot(*np.diff(poses[:, :2], axis=0).T).sum() == pytest.approx(float(row["path_m"]), abs=0.01)

    made = read_ros_map(folder / "map.yaml")
    for frame, free in [(np.array(origin), L_SHAPE), (made.origin, made.free)]:
        x, y = cell_of(into_frame(frame, poses), 0.05).T
        assert free[y, x].all()
    assert made.free.sum() == pytest.approx(L_SHAPE.sum(), rel=0.05)
    assert (row["scene"], float(row["coverage"]) > 0.99) == (str(tmp_path / "lab/map.yaml"), True)
    assert (summary["episodes"], summary["seen"]["ahead_m"]) == (1, 3.25)
    assert summary["metrics"]["iou_free"]["mean"] == pytest.approx(float(row["iou_free"]))


@pytest.mark.parametrize("agent", ["frontier", "random"])
def test_results_depend_on_neither_batch_nor_threads(tmp_path, agent):
    words = ["--episodes", 3, "--steps", 60, "--scenes", "generated:val:3", "ENV.NUM_ENVS"]
    alone = evaluate(tmp_path / "a", *words, 1, "THREADS", 1, agent=agent)[0]
    assert evaluate(tmp_path / "b", *words, 8, "THREADS", 2, agent=agent)[0] == alone
    assert evaluate(tmp_path / "c", "--seed", 1, *words, 8, agent=agent)[0] != alone


def test_a_trained_agent_meets_the_default_episodes_whatever_it_was_trained_on(tmp_path, tiny_run):
    rows, _ = evaluate(tmp_path, "--steps", 3, "--episodes", 1, agent=tiny_run)
    assert [row["scene"] for row in rows] == [f"generated:test/{number}" for number in range(16)]
    assert {row["steps_to_99"] for row in rows} == {""}


def test_another_evaluation_is_replaced_only_when_asked(tmp_path, capsys):
    words = ["--scenes", "generated:val:1", "--steps", "5"]
    assert evaluate(tmp_path, *words)[0] == evaluate(tmp_path, *words)[0]
    assert main(["eval", "random", "--out", str(tmp_path), *words]) == 2
    assert "GLOBAL.POLICY was frontier" in capsys.readouterr().err
    evaluate(tmp_path, *words, "--episodes", 1, "--overwrite")
    assert len(list(tmp_path.glob("episodes/*"))) == 1


def test_results_of_other_weights_or_in_damaged_files_go_only_with_overwrite(tmp_path, tiny_run, capsys):
    run, words = shutil.copytree(tiny_run, tmp_path / "run"), ["--scenes", "generated:val:1", "--steps", "3"]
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
    monkeypatch.setattr("exploration.evaluation.evaluate.summarise", interrupt)
    assert main(["eval", "random", "--out", str(tmp_path), "--steps", "1", "--episodes", "1", "--overwrite"]) == 130
    assert table(tmp_path / "episodes.csv") == rows
    assert sorted(folder.name for folder in tmp_path.glob("episodes/*")) == [row["episode"] for row in rows]


def test_a_config_names_its_scenes_and_an_agents_own_maps_are_not_among_them(tmp_path):
    write_ros_map(tmp_path / "maps/lab.yaml", L_SHAPE, ~L_SHAPE, 0.05, np.zeros(3))
    (tmp_path / "mine.yaml").write_text(f"_BASE_: frontier\nENV.SCENES: [{tmp_path / 'maps'}]")
    for _ in range(2):
        rows, _ = evaluate(tmp_path / "maps/results", "--steps", 3, "--episodes", 1, agent=tmp_path / "mine.yaml")
        assert [row["episode"] for row in rows] == ["maps_lab-0"]


def test_the_picture_of_an_l_shaped_room_is_neither_mirrored_nor_turned(tmp_path):
    write_ros_map(tmp_path / "lab/map.yaml", L_SHAPE, ~L_SHAPE, 0.05, np.zeros(3))
    evaluate(tmp_path / "out", "--scenes", tmp_path / "lab", "--episodes", 1)
    figure = episode_figure(read_drawing(tmp_path / "out/episodes/lab_map-0"), "")
    figure.savefig(tmp_path / "map.png")
    image = cv2.imread(str(tmp_path / "map.png"))
    for axes in figure.axes:
        box = axes.get_window_extent()
        white = (image[-int(box.y1) : -int(box.y0), int(box.x0) : int(box.x1)] == 255).all(axis=2)
        shares = cv2.resize(white.astype(float), (3, 3), interpolation=cv2.INTER_AREA)
        assert (shares > 0.3).tolist() == [[False, False, True], [False, False, True], [True, True, True]]


def test_odd_scene_names_stay_text_in_the_table_and_on_the_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_ros_map(tmp_path / "=1+1" / "<b>é, $_$.yaml", L_SHAPE, ~L_SHAPE, 0.05, np.zeros(3))
    (row,), _ = evaluate(tmp_path / "out", "--scenes", "=1+1", "--episodes", 1, "--steps", 5)
    assert (row["scene"], row["episode"][0]) == ("./=1+1/<b>é, $_$.yaml", "_")
    assert main(["viz", "out"]) == 0
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert ("<b>" in page, "&lt;b&gt;é" in page) == (False, True)
    for picture in ("coverage.png", f"episodes/{row['episode']}/map.png"):
        assert cv2.imdecode(np.fromfile(tmp_path / "out" / picture, np.uint8), 0).std() > 10


def test_episode_folders_never_clash():
    assert folder_names(["a/b-0", "a_b-0", "A/b-0", "../c"]) == ["a_b-0", "a_b-0_", "A_b-0__", "_c"]
