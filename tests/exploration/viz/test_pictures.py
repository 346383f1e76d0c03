import http.client
import itertools
import shutil
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from PIL import Image

from exploration.cli import main
from exploration.evaluation.files import read_by_step
from exploration.evaluation.recording import read_episode_recording
from exploration.viz import live, palette
from exploration.viz.canvas import Canvas
from exploration.viz.curves import training_figure
from exploration.viz.maps import episode_figure
from exploration.viz.packing import pack
from mapper.grid.occupancy import FREE
from mapper.io.ros_map import write_ros_map
from tests.support.evaluating import AGENTS, L_SHAPE, evaluate
from tests.support.worlds import logged

AN_L = [[False, False, True], [False, False, True], [True, True, True]]


@pytest.fixture(scope="module")
def l_room(tmp_path_factory):
    """The folder of an episode."""
    folder = tmp_path_factory.mktemp("100% é")
    write_ros_map(folder / "lab/map.yaml", L_SHAPE, ~L_SHAPE, 0.05, np.zeros(3))
    evaluate(folder / "out", "--scenes", folder / "lab", "--episodes", 1, "--steps", 300, "EVAL.VIEWS", 30)
    assert main(["viz", str(folder / "out")]) == 0
    return folder / "out/episodes/lab_map-0"


def white_ninths(image):
    white = (image[..., :3] > 245).all(axis=2).astype(np.uint8)
    x, y, width, height = cv2.boundingRect(cv2.erode(white, np.ones((5, 5))))
    shares = cv2.resize(white[y : y + height, x : x + width].astype(float), (3, 3), interpolation=cv2.INTER_AREA)
    return (shares > 0.3).tolist()


def test_no_picture_of_an_l_shaped_room_is_mirrored_or_turned(l_room, tmp_path):
    figure = episode_figure(read_episode_recording(l_room))
    figure.savefig(tmp_path / "figure.png")
    box = figure.axes[0].get_window_extent()
    paper = np.array(Image.open(tmp_path / "figure.png"))[
        2 - int(box.y1) : -2 - int(box.y0), 2 + int(box.x0) : int(box.x1) - 2
    ]
    gif, video = Image.open(l_room / "video.gif"), cv2.VideoCapture(str(shutil.copy(l_room / "video.webm", tmp_path)))
    gif.seek(gif.n_frames - 1)
    *_, (_, last) = itertools.takewhile(lambda read: read[0], (video.read() for _ in itertools.count()))
    frames = [np.array(Image.open(l_room / "map.png")), np.array(gif.convert("RGB")), last]
    for image in [paper, *(frame[46:486, 232:942] for frame in frames)]:
        assert white_ninths(image) == AN_L
    assert gif.n_frames == len(read_episode_recording(l_room).snapshots)
    assert (l_room / "figure.pdf").read_bytes().startswith(b"%PDF")


def test_the_path_is_drawn_where_the_robot_was(l_room):
    recording = read_episode_recording(l_room)
    picture = Canvas.around(recording).picture(500, 400)
    floor = (picture.pixels == palette.rgb(palette.SAND)).all(axis=2)
    picture.line(np.array(recording.poses)[:, 0, 0], "#00ff00")
    drawn = picture.pixels[..., 0] < 100
    assert (drawn.sum() > 300, floor[drawn].all()) == (True, True)


def test_the_cells_drawn_as_wrong_and_as_right_have_the_areas_of_the_metrics(tmp_path):
    keys = ["ENV.NOISE", "locobot", "MAPPER.POSE", "odometry", "MAPPER.ANTICIPATOR", "dilated"]
    evaluate(tmp_path, "--scenes", "generated:val:1", "--episodes", 1, "--steps", 60, *keys)
    recording, by_step = read_episode_recording(folder := tmp_path / "episodes/val_0-0"), read_by_step(folder)
    canvas, wrong = Canvas.around(recording), [index for index, name in enumerate(palette.CELLS) if "wrong" in name]
    for step, changes in enumerate(recording.changes):
        canvas.apply(changes)
        errors = np.isin(canvas.looks, wrong)
        right = (canvas.classes > 0) & np.isin(canvas.kinds, [1, 2]) & ~errors
        areas = [by_step[name][step] for name in ("map_error_m2", "map_accuracy_m2")]
        assert [errors.sum() * 0.05**2, right.sum() * 0.05**2] == pytest.approx(areas)
    assert min(areas) > 1


def test_an_agent_without_a_map_is_drawn_by_what_it_has_seen(tmp_path):
    (row,), _ = evaluate(
        tmp_path, "--scenes", "generated:val:1", "--episodes", 1, "--steps", 40, agent=f"{AGENTS}:Dice"
    )
    recording = read_episode_recording(tmp_path / "episodes/val_0-0")
    assert len(np.concatenate(recording.changes)) * 0.05**2 == pytest.approx(float(row["area_seen_m2"]))
    assert main(["viz", str(tmp_path), "--no-video"]) == 0
    assert not list(tmp_path.rglob("video.*"))


def test_a_snapshot_holds_the_goal_that_the_heat_map_allows_and_a_plan_from_the_robot(tmp_path, tiny_run):
    keys = ["EVAL.SAMPLE_ACTIONS", False, "ENV.SENSORS", "[rgb]"]
    evaluate(tmp_path, "--scenes", "generated:val:1", "--episodes", 1, "--steps", 12, *keys, agent=tiny_run)
    recording = read_episode_recording(tmp_path / "episodes/val_0-0")
    for shot in recording.snapshots[1:]:
        assert shot.goal == pytest.approx(shot.heat[shot.heat[:, 3].argmax(), :2], abs=1e-4)
        assert np.hypot(*(shot.plan[0] - recording.poses[shot.step][0, 1, :2])) < 6
        assert (shot.camera.shape, shot.ego.shape, (shot.ego == FREE).any()) == ((64, 64, 3), (65, 65), True)


def test_views_are_spread_over_the_budget_and_none_leaves_a_report_of_numbers(l_room, tmp_path, capsys):
    recording = read_episode_recording(l_room)
    end = len(recording.poses) - 1
    assert [shot.step for shot in recording.snapshots] == [*range(0, end, 10), end]
    evaluate(tmp_path, "--scenes", "generated:val:1", "--steps", 3, "EVAL.VIEWS", 0)
    assert (main(["viz", str(tmp_path)]), list(tmp_path.rglob("*.npz"))) == (0, [])
    assert "no recordings" in capsys.readouterr().err


def test_a_recording_is_thinned_to_fit_its_share_of_the_page(tmp_path):
    evaluate(tmp_path, "--scenes", "generated:val:1", "--episodes", 1, "--steps", 200)
    recording, by_step = read_episode_recording(folder := tmp_path / "episodes/val_0-0"), read_by_step(folder)
    whole, thin = (pack(recording, by_step, Canvas.around(recording), most) for most in (10**7, 40_000))
    assert len(thin["data"]) + len(thin["cameras"]) <= 40_000
    assert 8 < thin["tables"]["frames"][0] < whole["tables"]["frames"][0] == 201 == thin["tables"]["poses"][0]


@pytest.mark.parametrize("name", ["recording.npz", "steps.csv"])
def test_a_damaged_file_is_named(l_room, tmp_path, capsys, name):
    file = shutil.copytree(l_room.parents[1], tmp_path / "out") / "episodes" / l_room.name / name
    file.write_bytes(file.read_bytes()[:3000])
    assert main(["viz", str(tmp_path / "out")]) == 2
    assert str(file) in capsys.readouterr().err


def test_a_run_folder_gets_its_training_curves(tiny_run, tmp_path):
    assert main(["viz", str(shutil.copytree(tiny_run, tmp_path / "run"))]) == 0
    assert "data:image/png" in (tmp_path / "run/report.html").read_text()
    panels, entries = {axes.get_title(): axes for axes in training_figure(logged(tiny_run)).axes}, logged(tiny_run)
    assert panels["mapper/loss"].lines[0].get_xydata().tolist() == [
        [one["step"], one["mapper/loss"]] for one in entries
    ]


@pytest.mark.parametrize(
    "sight",  # Machado, Oliveira and Fernandes's matrices for the lack of red and of green cones, on linear RGB
    [
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    ],
)
def test_the_kinds_of_cell_stay_apart_for_the_colour_blind(sight):
    seen = ((palette.CELL_RGB[: len(palette.CELLS)] / 255) ** 2.2 @ np.transpose(sight)).clip(0, 1) ** (1 / 2.2)
    lab = cv2.cvtColor(seen[None].astype(np.float32), cv2.COLOR_RGB2Lab)[0]
    assert min(np.linalg.norm(one - other) for one, other in itertools.combinations(lab, 2)) > 9


def test_play_streams_frames_to_whoever_opens_its_page(monkeypatch, capsys):
    viewers = []

    def browser(address):
        viewers.append(http.client.HTTPConnection(urlsplit(address).netloc, timeout=60))
        viewers[0].request("GET", "/")
        assert b'<img src="stream"' in viewers[0].getresponse().read()
        viewers[0].request("GET", "/stream")
        viewers.append(viewers[0].getresponse())
        return True

    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(live.webbrowser, "open", browser)
    assert main(["play", "frontier", "--scenes", "generated:val:1", "--episodes", "2", "--steps", "3"]) == 0
    parts = viewers[1].read().split(b"--frame\r\n")[1:-1]
    first, *_, last = (cv2.imdecode(np.frombuffer(part.partition(b"\r\n\r\n")[2], np.uint8), 1) for part in parts)
    assert (first.shape, (first != last).any()) == ((544, 960, 3), True)
    assert "val/0-1: coverage" in capsys.readouterr().err
