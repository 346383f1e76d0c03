"""report.html in a real browser."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from exploration.cli import main
from exploration.evaluation.files import read_by_step
from exploration.evaluation.recording import read_episode_recording
from exploration.viz.canvas import Canvas
from exploration.viz.palette import CELL_RGB, DEPTH_RGB
from mapper.io.ros_map import write_ros_map
from tests.support.evaluating import AGENTS, L_SHAPE, evaluate, table

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")
PIXELS = "canvas => [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data]"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, tmp_path):
    """A function that opens a copy of a report, away from its folder. The page must log nothing and fetch nothing."""
    page = browser.new_page(offline=True)
    messages = []
    requested_urls = []
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", messages.append)
    page.on("request", lambda request: requested_urls.append(request.url))
    copy = tmp_path / "alone.html"

    def open_report(folder):
        page.goto(shutil.copy(folder / "report.html", copy).as_uri())
        return page

    yield open_report
    page.close()
    assert messages == []
    assert [url for url in requested_urls if not url.startswith("data:")] == [copy.as_uri()]


@pytest.fixture(scope="module")
def out(tmp_path_factory, tiny_run):
    folder = tmp_path_factory.mktemp("report")
    names = ["=1+1/é, $_$.yaml", "<b>x</b>.yaml", "<!--<script>/a.yaml"]
    for name in names:
        write_ros_map(folder / name, L_SHAPE, ~L_SHAPE, 0.05, np.zeros(3))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        keys = ["LOCAL.POLICY", "follower", "ENV.NOISE", "locobot", "MAPPER.POSE", "odometry", "EVAL.VIEWS", 20]
        evaluate(folder / "out", "--scenes", *names, "--episodes", 1, "--steps", 60, *keys, agent=tiny_run)
    assert main(["viz", str(folder / "out"), "--episodes", "_1_1_é_____-0"]) == 0
    return folder / "out"


def column(page, number):
    """Return the texts in a column of the table of episodes, counting from 1."""
    return page.locator(f"#episodes td:nth-child({number})").all_text_contents()


def pixels(page, canvas):
    """Return the RGB values [pixel, 3] of the canvas that a JavaScript expression names."""
    return np.reshape(page.evaluate(f"({PIXELS})({canvas})"), (-1, 4))[:, :3]


def test_odd_scene_names_stay_text_on_the_page_and_in_the_csv_files(visit, out):
    page = visit(out)
    assert sorted(column(page, 2)) == ["<!--<script>/a", "<b>x</b>", "=1+1/é, $_$"]
    assert page.locator("b").count() == 0
    assert [row["scene"] for row in table(out / "episodes.csv")][:2] == ["./=1+1/é, $_$.yaml", "<b>x</b>.yaml"]
    cells = [cell for file in out.rglob("*.csv") for row in table(file) for cell in row.values()]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_the_table_starts_with_the_worst_and_sorts_both_ways(visit, out):
    page = visit(out)
    rows = table(out / "episodes.csv")
    assert column(page, 1) == [row["episode"] for row in sorted(rows, key=lambda row: float(row["coverage"]))]
    by_error = [row["episode"] for row in sorted(rows, key=lambda row: float(row["map_error_m2"]))]
    for expected in (by_error, by_error[::-1]):
        page.get_by_role("button", name="map_error_m2").click()
        assert column(page, 1) == expected


def test_scrubbing_either_way_shows_the_map_the_views_and_the_numbers_of_that_step(visit, out):
    page = visit(out)
    name = column(page, 1)[1]
    page.get_by_role("cell", name=name, exact=True).click()
    expect(page.locator("#playing")).to_have_text(name)
    recording = read_episode_recording(out / "episodes" / name)
    by_step = read_by_step(out / "episodes" / name)
    drawn = set()
    for step in (30, 0, 45, 60, 3):
        page.locator("#step").fill(str(step))
        canvas = Canvas.around(recording)
        snapshot = recording.snapshots[step // 3]
        canvas.apply(np.concatenate(recording.changes[: step + 1]))
        assert (pixels(page, "player.mapImage.canvas") == CELL_RGB[canvas.colour_indices].reshape(-1, 3)).all()
        assert (pixels(page, "element('ego')") == CELL_RGB[snapshot.ego].reshape(-1, 3)).all()
        assert np.abs(pixels(page, "element('camera')") - DEPTH_RGB[snapshot.camera].reshape(-1, 3)).mean() < 4
        shown = dict(line.split("\t") for line in page.locator("#now").inner_text().splitlines())
        assert {key: float(value) for key, value in shown.items()} == pytest.approx(
            {key: by_step[key][step] for key in shown}, rel=0.01, abs=1e-3
        )
        drawn.add(page.locator("#map").screenshot())
    assert len(drawn) == 5


def test_each_layer_can_be_turned_off_and_play_runs_to_the_end(visit, out):
    page = visit(out)
    drawn = [page.locator("#map").screenshot()]
    for box in page.locator("#layers input").all():
        box.uncheck()
        drawn.append(page.locator("#map").screenshot())
    assert len(set(drawn)) == 6
    page.locator("#step").fill("50")
    page.get_by_role("button", name="Play").click()
    expect(page.locator("#step")).to_have_value("60")
    expect(page.locator("#play")).to_have_text("Play")


def test_a_navigating_class_in_colour_is_played_and_episodes_past_the_limit_say_so(visit, tmp_path, monkeypatch):
    keys = ["ENV.TASK", "pointnav", "ENV.SENSORS", "[rgb]", "CAMERA.WIDTH", 200]
    evaluate(tmp_path / "out", "--scenes", "generated:val:1", "--steps", 5, *keys, agent=f"{AGENTS}:Spinner")
    monkeypatch.setattr("exploration.viz.folders.MAX_PLAYER_EPISODES", 2)
    assert main(["viz", str(tmp_path / "out"), "--no-video"]) == 0
    page = visit(tmp_path / "out")
    expect(page.locator("#camera-caption")).to_have_text("camera at step 5")
    assert column(page, 3) == ["stalled"] * 4
    page.locator("#episodes tbody tr").nth(2).click()
    expect(page.locator("#notice")).to_contain_text("explore viz --episodes")


def test_the_video_plays(browser, out):
    (video,) = out.rglob("video.webm")
    page = browser.new_page()
    page.goto(video.as_uri())
    page.wait_for_function("document.querySelector('video').currentTime > 0.2")
    assert page.evaluate("document.querySelector('video').videoWidth") == 960
    page.close()
