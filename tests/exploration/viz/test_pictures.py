"""Figures, videos and the live view show what happened in the episode."""

import itertools
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from exploration.cli import main
from exploration.evaluation.files import read_by_step, read_trajectory
from exploration.evaluation.recording import HEAT_WEIGHT, read_episode_recording
from exploration.metrics.scorer import ESTIMATED_POSE, TRUE_POSE
from exploration.viz import palette
from exploration.viz.canvas import Canvas
from exploration.viz.curves import training_figure
from exploration.viz.maps import episode_figure
from exploration.viz.packing import pack
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.io.ros_map import write_ros_map
from tests.support.evaluating import AGENTS, L_SHAPE, evaluate
from tests.support.worlds import logged

AN_L = [[False, False, True], [False, False, True], [True, True, True]]


@pytest.fixture(scope="module")
def l_room(tmp_path_factory):
    """The folder of an episode in an L-shaped room, with its pictures."""
    folder = tmp_path_factory.mktemp("100% é")
    write_ros_map(folder / "lab/map.yaml", L_SHAPE, ~L_SHAPE, 0.05, np.zeros(3))
    evaluate(folder / "out", "--scenes", folder / "lab", "--episodes", 1, "--steps", 300, "EVAL.VIEWS", 30)
    assert main(["viz", str(folder / "out")]) == 0
    return folder / "out/episodes/lab_map-0"


def white_ninths(image):
    """Divide the white part of an image into 3 × 3 blocks, and return which of them are largely white."""
    white = (image[..., :3] > 245).all(axis=2).astype(np.uint8)
    x, y, width, height = cv2.boundingRect(cv2.erode(white, np.ones((5, 5))))
    fractions = cv2.resize(white[y : y + height, x : x + width].astype(float), (3, 3), interpolation=cv2.INTER_AREA)
    return (fractions > 0.3).tolist()


def last_video_frame(path):
    video = cv2.VideoCapture(str(path))
    last_frame = None
    while True:
        has_frame, frame = video.read()
        if not has_frame:
            return last_frame
        last_frame = frame


def test_no_picture_of_an_l_shaped_room_is_mirrored_or_turned(l_room, tmp_path):
    recording = read_episode_recording(l_room)
    figure = episode_figure(recording)
    figure.savefig(tmp_path / "figure.png")
    left, bottom, right, top = figure.axes[0].get_window_extent().extents.astype(int)
    figure_pixels = np.array(Image.open(tmp_path / "figure.png"))
    assert white_ninths(figure_pixels[2 - top : -2 - bottom, left + 2 : right - 2]) == AN_L
    assert (l_room / "figure.pdf").read_bytes().startswith(b"%PDF")

    gif = Image.open(l_room / "video.gif")
    assert gif.n_frames == len(recording.snapshots)
    gif.seek(gif.n_frames - 1)
    webm = shutil.copy(l_room / "video.webm", tmp_path)  # OpenCV cannot open a path with "%" in it.
    for frame in [np.array(Image.open(l_room / "map.png")), np.array(gif.convert("RGB")), last_video_frame(webm)]:
        map_panel = frame[46:486, 232:942]
        assert white_ninths(map_panel) == AN_L


def test_the_path_is_drawn_where_the_robot_was(l_room):
    recording = read_episode_recording(l_room)
    picture = Canvas.around(recording).picture(500, 400)
    floor = (picture.pixels == palette.rgb(palette.SAND)).all(axis=2)
    picture.line(np.array(recording.poses)[:, 0, TRUE_POSE], "#00ff00")
    drawn = picture.pixels[..., 0] < 100
    assert drawn.sum() > 300
    assert floor[drawn].all()


def test_the_cells_drawn_as_wrong_and_as_right_have_the_areas_of_the_metrics(tmp_path):
    keys = ["ENV.NOISE", "locobot", "MAPPER.POSE", "odometry", "MAPPER.ANTICIPATOR", "dilated"]
    evaluate(tmp_path, "--scenes", "generated:val:1", "--episodes", 1, "--steps", 60, *keys)
    recording = read_episode_recording(tmp_path / "episodes/val_0-0")
    by_step = read_by_step(tmp_path / "episodes/val_0-0")
    canvas = Canvas.around(recording)
    wrong_colours = [index for index, name in enumerate(palette.CELL_COLOURS) if "wrong" in name]
    for step, changes in enumerate(recording.changes):
        canvas.apply(changes)
        is_wrong = np.isin(canvas.colour_indices, wrong_colours)
        is_right = (canvas.classes != UNKNOWN) & np.isin(canvas.kinds, [FREE, OCCUPIED]) & ~is_wrong
        assert is_wrong.sum() * 0.05**2 == pytest.approx(by_step["map_error_m2"][step])
        assert is_right.sum() * 0.05**2 == pytest.approx(by_step["map_accuracy_m2"][step])
    assert by_step["map_error_m2"][-1] > 1
    assert by_step["map_accuracy_m2"][-1] > 1


def test_an_agent_without_a_map_is_drawn_by_what_it_has_seen(tmp_path):
    (row,), _ = evaluate(
        tmp_path, "--scenes", "generated:val:1", "--episodes", 1, "--steps", 40, agent=f"{AGENTS}:Dice"
    )
    recording = read_episode_recording(tmp_path / "episodes/val_0-0")
    assert len(np.concatenate(recording.changes)) * 0.05**2 == pytest.approx(float(row["area_seen_m2"]))
    assert main(["viz", str(tmp_path), "--no-video"]) == 0
    assert not list(tmp_path.rglob("video.*"))


def test_a_snapshot_holds_the_heat_maps_likeliest_goal_and_a_plan_from_the_robot(tmp_path, tiny_run):
    keys = ["EVAL.SAMPLE_ACTIONS", False, "ENV.SENSORS", "[rgb]"]
    evaluate(tmp_path, "--scenes", "generated:val:1", "--episodes", 1, "--steps", 12, *keys, agent=tiny_run)
    recording = read_episode_recording(tmp_path / "episodes/val_0-0")
    for snapshot in recording.snapshots[1:]:
        likeliest_goal = snapshot.heat[snapshot.heat[:, HEAT_WEIGHT].argmax(), :2]
        assert snapshot.goal == pytest.approx(likeliest_goal, abs=1e-4)
        position = recording.poses[snapshot.step][0, ESTIMATED_POSE, :2]
        assert np.linalg.norm(snapshot.plan[0] - position) < 6
        assert snapshot.camera.shape == (64, 64, 3)
        assert snapshot.ego.shape == (65, 65)
        assert (snapshot.ego == FREE).any()


def test_snapshots_are_spread_over_the_budget(l_room):
    recording = read_episode_recording(l_room)
    last_step = len(recording.poses) - 1
    assert [snapshot.step for snapshot in recording.snapshots] == [*range(0, last_step, 10), last_step]


def test_an_evaluation_without_recordings_still_gets_a_report(tmp_path, capsys):
    evaluate(tmp_path, "--scenes", "generated:val:1", "--steps", 3, "EVAL.VIEWS", 0)
    assert main(["viz", str(tmp_path)]) == 0
    assert list(tmp_path.rglob("*.npz")) == []
    assert "no recordings" in capsys.readouterr().err


def test_a_recording_is_thinned_to_fit_its_share_of_the_page(tmp_path):
    evaluate(tmp_path, "--scenes", "generated:val:1", "--episodes", 1, "--steps", 200)
    recording = read_episode_recording(tmp_path / "episodes/val_0-0")
    by_step = read_by_step(tmp_path / "episodes/val_0-0")
    trajectory = read_trajectory(tmp_path / "episodes/val_0-0", num_steps=200)
    whole = pack(recording, by_step, trajectory, Canvas.around(recording), max_bytes=10**7)
    thinned = pack(recording, by_step, trajectory, Canvas.around(recording), max_bytes=40_000)
    assert len(thinned["data"]) + len(thinned["cameras"]) <= 40_000
    # A table's first entry is its number of rows.
    assert whole["tables"]["frames"][0] == 201
    assert 8 < thinned["tables"]["frames"][0] < 201
    assert thinned["tables"]["poses"][0] == 201


@pytest.mark.parametrize("name", ["recording.npz", "steps.csv", "trajectory.csv"])
def test_a_damaged_file_is_named(l_room, tmp_path, capsys, name):
    file = shutil.copytree(l_room.parents[1], tmp_path / "out") / "episodes" / l_room.name / name
    file.write_bytes(file.read_bytes()[:3000])
    assert main(["viz", str(tmp_path / "out")]) == 2
    assert str(file) in capsys.readouterr().err


def test_a_run_folder_gets_its_training_curves(tiny_run, tmp_path):
    assert main(["viz", str(shutil.copytree(tiny_run, tmp_path / "run"))]) == 0
    assert "data:image/png" in (tmp_path / "run/report.html").read_text()
    entries = logged(tiny_run)
    panels = {axes.get_title(): axes for axes in training_figure(entries).axes}
    plotted = panels["mapper/loss"].lines[0].get_xydata().tolist()
    assert plotted == [[entry["step"], entry["mapper/loss"]] for entry in entries]


@pytest.mark.parametrize(
    "sight",  # Machado, Oliveira and Fernandes's matrices for the lack of red and of green cones, on linear RGB
    [
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    ],
)
def test_the_kinds_of_cell_stay_apart_for_the_colour_blind(sight):
    gamma = 2.2
    linear_rgb = (palette.CELL_RGB[: len(palette.CELL_COLOURS)] / 255) ** gamma
    perceived_rgb = (linear_rgb @ np.transpose(sight)).clip(0, 1) ** (1 / gamma)
    lab = cv2.cvtColor(perceived_rgb[None].astype(np.float32), cv2.COLOR_RGB2Lab)[0]
    assert min(np.linalg.norm(first - second) for first, second in itertools.combinations(lab, 2)) > 9
