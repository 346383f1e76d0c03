"""report.html in a real browser."""

import base64
import itertools
import re
import shlex
import shutil

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from exploration.cli import main
from exploration.evaluation.files import read_by_step, read_evaluation, read_trajectory
from exploration.evaluation.recording import read_episode_recording
from exploration.metrics.descriptions import DESCRIPTIONS
from exploration.viz.canvas import CROPPED_NOTE, Canvas
from exploration.viz.maps import episode_figure
from exploration.viz.packing import pack
from exploration.viz.palette import CELL_COLOURS, CELL_RGB, DEPTH_RGB, STALL_COLOUR, rgb
from exploration.viz.report import evaluation_page
from mapper.io.ros_map import write_ros_map
from tests.support.evaluating import AGENTS, L_SHAPE, evaluate, table

#: Returns a canvas as a PNG file in Base64, which is far quicker to hand over than a list of numbers.
PNG = "canvas => canvas.toDataURL().split(',')[1]"
ACTION_WORDS = {"": "none", "0": "stop", "1": "forward", "2": "left", "3": "right"}
HALL = "a_hall_with_a_name_that_is_as_long_as_those_of_some_published_buildings"
HALL_LENGTH_M = 96
HALL_ORIGIN = (-20.0, 7.0)


@pytest.fixture
def visit(page, tmp_path):
    """A function that opens a copy of a report, away from its folder. The page must log nothing and fetch nothing."""
    messages = []
    requested_urls = set()
    listeners = {
        "console": lambda message: messages.append(message.text),
        "request": lambda request: requested_urls.add(request.url.partition("#")[0]),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    copy = tmp_path / "alone.html"

    def open_report(folder, address=""):
        page.goto(shutil.copy(folder / "report.html", copy).as_uri() + address)
        expect(page.locator("#playing")).not_to_be_empty()
        return page

    page.context.set_offline(True)
    yield open_report
    page.context.set_offline(False)
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert messages == []
    assert {url for url in requested_urls if not url.startswith("data:")} == {copy.as_uri()}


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


@pytest.fixture(scope="module")
def hall_and_corridor(tmp_path_factory):
    """An episode in a long, wide hall, and one in a narrow corridor. Both end with a map accuracy of 70.25 m²."""
    folder = tmp_path_factory.mktemp("halls")
    hall = np.pad(np.ones((120, 20 * HALL_LENGTH_M), bool), 4)
    write_ros_map(folder / f"{HALL}/map.yaml", hall, ~hall, 0.05, np.array([*HALL_ORIGIN, 0]))
    write_ros_map(folder / "corridor/map.yaml", L_SHAPE, ~L_SHAPE, 0.05, np.zeros(3))
    out = folder / "out"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        evaluate(out, "--scenes", f"{HALL}/map.yaml", "corridor/map.yaml", "--episodes", 1, "--steps", 40)
    for path in [out / "episodes.csv", *out.glob("episodes/*/steps.csv")]:
        rewrite(path, [{**row, "map_accuracy_m2": "70.25"} for row in table(path)])
    assert main(["viz", str(out), "--no-video", "--episodes", "corridor_map-0"]) == 0
    return out


def rewrite(path, rows):
    """Replace a CSV file with rows of texts that hold no commas."""
    path.write_text("\n".join(",".join(cells) for cells in [rows[0], *(row.values() for row in rows)]))


def column(page, number):
    """Return the texts in a column of the table of episodes, counting from 1."""
    return page.locator(f"#episodes td:nth-child({number})").all_text_contents()


def image(page, canvas):
    """Return the RGB image [y, x, 3] of the canvas that a JavaScript expression names."""
    png = base64.b64decode(page.evaluate(f"({PNG})({canvas})"))
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def pixels(page, canvas):
    """Return the RGB values [pixel, 3] of the canvas that a JavaScript expression names."""
    return image(page, canvas).reshape(-1, 3).astype(int)


def has_colour(page, canvas_id, colour):
    """Return which pixels [y, x] of a canvas have a colour."""
    return (image(page, f"element('{canvas_id}')") == rgb(colour)).all(axis=2)


def numbers_now(page):
    """Return the texts in the player's table, by their titles."""
    return dict(line.split("\t") for line in page.locator("#now").inner_text().splitlines())


def point_at(page, left, top):
    """Move the mouse to a pixel of the map, and return the x, the y and the kind of cell that the page states."""
    page.locator("#map").hover(position={"x": left, "y": top})
    x, y, kind = re.fullmatch(r"x = (\S+) m, y = (\S+) m: (.+)", page.locator("#pointed-cell").inner_text()).groups()
    return float(x), float(y), kind


def test_odd_scene_names_stay_text_on_the_page_and_in_the_csv_files(visit, out):
    page = visit(out)
    scenes = []
    for index, name in enumerate(column(page, 1)):
        page.locator("#episodes tbody tr").nth(index).click()
        expect(page.locator("#playing")).to_have_text(name)
        scenes.append(page.locator("#results .muted").text_content().removeprefix("Scene: "))
        assert page.locator("b").count() == 0
    assert sorted(scenes) == ["<!--<script>/a", "<b>x</b>", "=1+1/é, $_$"]
    assert [row["scene"] for row in table(out / "episodes.csv")][:2] == ["./=1+1/é, $_$.yaml", "<b>x</b>.yaml"]
    cells = [cell for file in out.rglob("*.csv") for row in table(file) for cell in row.values()]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_the_table_starts_with_the_worst_and_sorts_both_ways(visit, out):
    page = visit(out)
    rows = table(out / "episodes.csv")
    assert column(page, 1) == [row["episode"] for row in sorted(rows, key=lambda row: float(row["coverage"]))]
    by_error = [row["episode"] for row in sorted(rows, key=lambda row: float(row["map_error_m2"]))]
    for expected in (by_error, by_error[::-1]):
        page.get_by_role("button", name="Map error").click()
        assert column(page, 1) == expected


def test_scrubbing_either_way_shows_the_map_the_views_and_the_numbers_of_that_step(visit, out):
    page = visit(out)
    name = column(page, 1)[1]
    page.get_by_role("cell", name=name, exact=True).click()
    expect(page.locator("#playing")).to_have_text(name)
    recording = read_episode_recording(out / "episodes" / name)
    by_step = read_by_step(out / "episodes" / name)
    trajectory = table(out / "episodes" / name / "trajectory.csv")
    drawn = set()
    for step in (30, 0, 45, 60, 3):
        page.locator("#step").fill(str(step))
        canvas = Canvas.around(recording)
        snapshot = recording.snapshots[step // 3]
        canvas.apply(np.concatenate(recording.changes[: step + 1]))
        assert (pixels(page, "player.mapImage.canvas") == CELL_RGB[canvas.colour_indices].reshape(-1, 3)).all()
        assert (pixels(page, "element('ego')") == CELL_RGB[snapshot.ego].reshape(-1, 3)).all()
        assert np.abs(pixels(page, "element('camera')") - DEPTH_RGB[snapshot.camera].reshape(-1, 3)).mean() < 4
        shown = numbers_now(page)
        assert shown.pop("Step") == str(step)
        assert shown.pop("Action").partition(",")[0] == ACTION_WORDS[trajectory[step]["action"]]
        by_title = {DESCRIPTIONS[key].title: values[step] for key, values in by_step.items() if key != "step"}
        assert len(shown) == 6
        for title, text in shown.items():
            last_digit = 10 ** -len(text.partition(".")[2])
            assert float(text) == pytest.approx(by_title[title], abs=0.501 * last_digit)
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
    out = tmp_path / "it's <i>out"
    evaluate(out, "--scenes", "generated:val:1", "--steps", 5, *keys, agent=f"{AGENTS}:Spinner")
    monkeypatch.setattr("exploration.viz.folders.MAX_PLAYER_EPISODES", 2)
    monkeypatch.chdir(tmp_path)
    assert main(["viz", out.name, "--no-video"]) == 0
    page = visit(out)
    expect(page.locator("#camera-caption")).to_have_text("camera at step 5")
    assert column(page, 2) == ["stalled"] * 4
    page.locator("#episodes tbody tr").nth(2).click()
    expect(page.locator("#account")).to_contain_text("stalled from step 0 to step 5")
    command = shlex.split(page.locator("#notice code").inner_text())
    assert command == ["explore", "viz", str(out), "--episodes", column(page, 1)[2]]


def test_the_video_plays(page, out):
    (video,) = out.rglob("video.webm")
    page.goto(video.as_uri())
    page.wait_for_function("document.querySelector('video').currentTime > 0.2")
    assert page.evaluate("document.querySelector('video').videoWidth") == 960


def test_a_long_building_zooms_to_single_cells_about_the_pointer_and_pans(visit, hall_and_corridor):
    page = visit(hall_and_corridor, f"#episode={HALL}_map-0")
    x, y, _ = point_at(page, 300, 200)
    page.mouse.wheel(0, -3000)
    expect(page).to_have_url(re.compile("view="))
    assert point_at(page, 300, 200)[:2] == pytest.approx((x, y), abs=0.011)
    # A cell of 0.05 m is now 40 pixels wide.
    assert point_at(page, 380, 160)[:2] == pytest.approx((x + 0.1, y + 0.05), abs=0.011)
    page.mouse.down()
    point_at(page, 300, 200)
    page.mouse.up()
    assert point_at(page, 300, 200)[:2] == pytest.approx((x + 0.1, y + 0.05), abs=0.011)
    page.locator("#map").press("ArrowLeft")
    assert point_at(page, 360, 200)[:2] == pytest.approx((x + 0.1, y + 0.05), abs=0.011)

    page.get_by_role("button", name="Robot", exact=True).click()
    box = page.locator("#map").bounding_box()
    last_row = table(hall_and_corridor / f"episodes/{HALL}_map-0/trajectory.csv")[-1]
    middle = point_at(page, box["width"] / 2, box["height"] / 2)
    assert middle == (
        pytest.approx(float(last_row["x"]), abs=0.02),
        pytest.approx(float(last_row["y"]), abs=0.02),
        "free",
    )
    page.get_by_role("button", name="Fit").click()
    assert point_at(page, 300, 200)[:2] == (x, y)


def test_two_fingers_zoom_the_map(visit, hall_and_corridor):
    page = visit(hall_and_corridor, "#episode=corridor_map-0&view=4,4,100")
    box = page.locator("#map").bounding_box()
    session = page.context.new_cdp_session(page)
    for kind, fingers in [("touchStart", [200, 300]), ("touchMove", [200, 400]), ("touchEnd", [])]:
        points = [{"x": box["x"] + left, "y": box["y"] + 50, "id": finger} for finger, left in enumerate(fingers)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    session.detach()
    expect(page).to_have_url(re.compile(r",200\.0$"))


def test_the_truth_shows_the_whole_building_and_frames_what_the_map_shows(visit, hall_and_corridor):
    page = visit(hall_and_corridor, f"#episode={HALL}_map-0")
    expect(page.locator("#truth-caption")).to_have_text("the truth, and the map's view")
    width = page.locator("#truth").bounding_box()["width"]
    for left, end_m in [(3, 0), (width - 3, HALL_LENGTH_M)]:
        page.locator("#truth").click(position={"x": left, "y": 95})
        x, _, _ = point_at(page, page.locator("#map").bounding_box()["width"] / 2, 200)
        assert x == pytest.approx(HALL_ORIGIN[0] + end_m, abs=1.5)
        assert has_colour(page, "map", CELL_COLOURS["floor not mapped"]).sum() > 5000
    page.get_by_role("button", name="Zoom out").click(click_count=2)
    expect(page.locator("#truth-caption")).to_have_text("the truth")


def test_a_figure_says_if_it_shows_only_a_part_of_the_building(hall_and_corridor):
    for name, note in [(HALL, CROPPED_NOTE), ("corridor", "")]:
        figure = episode_figure(read_episode_recording(hall_and_corridor / f"episodes/{name}_map-0"))
        assert figure.axes[0].get_title(loc="right") == note


def test_a_point_on_an_upper_floor_is_stated_in_the_scenes_frame(visit, hall_and_corridor, tmp_path):
    evaluation = read_evaluation(hall_and_corridor)
    folder = evaluation.folder_of("corridor_map-0")
    trajectory = read_trajectory(folder, num_steps=40)
    # The same episode, on the upper of two floors.
    recording = read_episode_recording(folder)
    width_cells = recording.kinds.shape[1]
    recording.kinds = np.hstack([recording.kinds] * 2)
    recording.floor_levels_m = [0.0, 3.0]
    recording.poses = [poses + np.array([width_cells * 0.05, 0, 0]) for poses in recording.poses]
    packed = pack(recording, read_by_step(folder), trajectory, Canvas.around(recording), max_bytes=10**6)
    index = evaluation.episodes.index(folder.name)
    curves_png = (hall_and_corridor / "curves.png").read_bytes()
    (tmp_path / "report.html").write_bytes(evaluation_page(evaluation, [index, 1 - index], curves_png, {index: packed}))

    page = visit(tmp_path)
    page.get_by_role("button", name="Robot", exact=True).click()
    box = page.locator("#map").bounding_box()
    middle = point_at(page, box["width"] / 2, box["height"] / 2)
    assert middle[:2] == pytest.approx(trajectory.poses[-1, 0, :2], abs=0.04)


def test_a_link_or_a_reload_opens_at_the_same_episode_step_and_view(visit, out):
    page = visit(out)
    first, second, _ = column(page, 1)
    page.get_by_role("button", name="Next episode").click()
    expect(page.locator("#playing")).to_have_text(second)
    page.locator("#step").fill("17")
    page.get_by_role("button", name="Zoom in").click()
    expect(page).to_have_url(re.compile("&step=17&view="))
    point = point_at(page, 100, 100)
    page.reload()
    expect(page.locator("#playing")).to_have_text(second)
    expect(page.locator("#step")).to_have_value("17")
    expect(page.locator("#map")).to_be_in_viewport()
    assert point_at(page, 100, 100)[:2] == pytest.approx(point[:2], abs=0.02)
    page.go_back()
    expect(page.locator("#playing")).to_have_text(first)
    expect(page.locator("#step")).to_have_value("60")


def test_an_address_that_makes_no_sense_still_opens_the_report(visit, out):
    page = visit(out, "#episode=_1_1_é_____-0&step=9999&view=1,nothing,-4")
    expect(page.locator("#playing")).to_have_text("_1_1_é_____-0")
    expect(page.locator("#step")).to_have_value("60")
    visit(out, "#episode=<b>gone</b>&step=3")
    expect(page.locator("#notice")).to_contain_text("has no episode <b>gone</b>")


def test_a_failure_is_explained_by_its_stall_its_actions_and_its_scores(visit, tmp_path):
    write_ros_map(tmp_path / "room.yaml", L_SHAPE, ~L_SHAPE, 0.05, np.array([30.0, -10.0, 0.0]))
    words = ["--scenes", tmp_path / "room.yaml", "--episodes", 1, "--steps", 150, "ENV.TASK", "pointnav"]
    (row,), _ = evaluate(tmp_path / "out", *words, "EVAL.VIEWS", 5, agent=f"{AGENTS}:Rammer")
    assert main(["viz", str(tmp_path / "out"), "--no-video"]) == 0
    steps = table(tmp_path / "out/episodes" / row["episode"] / "trajectory.csv")
    positions = np.array([[float(step["x"]), float(step["y"])] for step in steps])
    first = next(step for step in range(50) if (np.ptp(positions[step : step + 101], axis=0) < 1).all())
    collisions = sum(int(step["collided"]) for step in steps[first + 1 :])
    x, y = positions[-1]

    page = visit(tmp_path / "out")
    expect(page.locator("#results")).to_contain_text("Success 0SPL 0.000")
    expect(page.locator("#account p")).to_have_text(
        [
            "The budget of 150 steps ran out first.",
            f"The robot stalled from step {first} to step 150, at x = {x:.1f} m, y = {y:.1f} m. "
            f"Its actions there were {150 - first} forward, with {collisions} collisions.",
        ]
    )
    assert numbers_now(page).items() >= {"Action": "forward, collided", "Success": "0", "SPL": "0.000"}.items()
    # The marks of the collisions on the timeline, whose steps take up all but 72 of its pixels.
    marked = has_colour(page, "timeline", STALL_COLOUR).any(axis=0)
    assert marked.sum() / (len(marked) - 72) == pytest.approx(float(row["collisions"]) / 150, abs=0.02)

    page.get_by_role("button", name="Go to the stall").click()
    expect(page.locator("#step")).to_have_value(str(first))
    ring_rows, ring_columns = np.nonzero(has_colour(page, "map", STALL_COLOUR))
    ring_middle = (ring_columns.min() + ring_columns.max()) / 2, (ring_rows.min() + ring_rows.max()) / 2
    assert point_at(page, *ring_middle)[:2] == pytest.approx((x, y), abs=0.1)


def test_a_stall_in_a_team_names_its_robot_and_each_robots_actions_can_be_shown(visit, tmp_path):
    words = ["--scenes", "generated:val/0", "--episodes", 1, "--steps", 3, "ENV.NUM_AGENTS", 2]
    evaluate(tmp_path / "out", *words, agent="team")
    # Robot 1 is made to have turned on the spot, and robot 0 to have driven.
    folder = tmp_path / "out/episodes/val_0-0"
    rows = table(folder / "trajectory.csv")
    for row in rows:
        is_stalled = row["agent"] == "1"
        row.update(x="2" if is_stalled else row["step"], y="3", action="2.0" if is_stalled else "1.0", collided="0")
    rewrite(folder / "trajectory.csv", rows[::-1])
    rewrite(tmp_path / "out/episodes.csv", [{**row, "stalled": "1"} for row in table(tmp_path / "out/episodes.csv")])

    recording = read_episode_recording(folder)
    packed = pack(recording, read_by_step(folder), read_trajectory(folder, 3), Canvas.around(recording), 10**6)
    (tmp_path / "report.html").write_bytes(evaluation_page(read_evaluation(tmp_path / "out"), [0], b"", {0: packed}))
    page = visit(tmp_path)
    expect(page.locator("#account")).to_contain_text("Robot 1 stalled from step 0 to step 3, at x = 2.0 m, y = 3.0 m.")
    assert numbers_now(page)["Action of robot 1"] == "left"
    page.locator("#robot").select_option(label="Actions of robot 0")
    assert numbers_now(page)["Action of robot 0"] == "forward"


def test_the_worst_episode_is_not_simply_that_in_the_largest_building(visit, hall_and_corridor):
    hall, corridor = sorted(table(hall_and_corridor / "episodes.csv"), key=lambda row: row["episode"])
    assert float(hall["coverage"]) < float(corridor["coverage"])
    assert float(hall["explored_m2"]) > float(corridor["explored_m2"])
    page = visit(hall_and_corridor)
    assert column(page, 1) == [corridor["episode"], hall["episode"]]
    assert column(page, 3)[1] == "1.000"


def test_the_coverage_graph_is_drawn_to_a_scale_of_100_percent(visit, hall_and_corridor):
    page = visit(hall_and_corridor)
    graph_height = 46
    for row in table(hall_and_corridor / "episodes.csv"):
        visit(hall_and_corridor, f"#episode={row['episode']}")
        expect(page.locator("#playing")).to_have_text(row["episode"])
        expect(page.locator("#timeline")).to_have_accessible_name(re.compile("Coverage from 0% to 100%"))
        filled_height = has_colour(page, "timeline", "#b5ddf5").sum(axis=0).max()
        # The curve and the lines of the scale cover some of the filling.
        assert 0 <= float(row["coverage"]) * graph_height - filled_height < 5


def test_the_player_and_the_table_round_a_tie_alike(visit, hall_and_corridor):
    page = visit(hall_and_corridor)
    headings = page.locator("#episodes th").all_text_contents()
    in_table = dict(zip(headings, page.locator("#episodes tbody tr").first.locator("td").all_text_contents()))
    in_player = numbers_now(page)
    assert in_player["Map accuracy (m²)"] == "70.3"
    del in_player["Step"], in_player["Action"]
    assert in_player.items() <= in_table.items()


def test_metrics_have_titles_and_explanations_and_no_raw_keys(visit, hall_and_corridor):
    page = visit(hall_and_corridor)
    assert not re.search(r"_m2|_auc|steps_to|pose_error", page.locator("body").inner_text())
    explanation = DESCRIPTIONS["map_error_m2"].explanation
    expect(page.locator("#summary tr", has_text="Map error (m²)")).to_contain_text(explanation)
    for table_id in ("episodes", "now"):
        tooltip = page.locator(f"#{table_id}").get_by_text("Map error (m²)").get_attribute("title")
        assert tooltip == f"{explanation} Lower is better."
    page.get_by_text("Meanings and keys of the metrics").click()
    expect(page.locator("#glossary")).to_contain_text(f"Map error (m²) map_error_m2{explanation}")


def test_the_colours_of_classes_and_robots_are_far_from_the_maps_and_from_each_other(visit, hall_and_corridor):
    palette = visit(hall_and_corridor).evaluate("palette")

    def cielab(colours):
        return cv2.cvtColor(np.float32([colours]) / 255, cv2.COLOR_RGB2Lab)[0]

    of_map = cielab([*palette["cells"][: len(CELL_COLOURS)], *rgb(*palette["overlays"].values(), palette["stall"])])
    of_classes = cielab(palette["cells"][len(CELL_COLOURS) :])
    of_teammates = cielab(rgb(*palette["robots"][1:]))  # The first robot has the colour of the true path.
    for colours in (of_classes, of_teammates):
        assert np.linalg.norm(colours[:, None] - of_map, axis=2).min() > 25
        assert min(np.linalg.norm(first - second) for first, second in itertools.combinations(colours[:21], 2)) > 18


def test_nothing_is_off_the_screen_at_any_width(visit, hall_and_corridor):
    page = visit(hall_and_corridor, f"#episode={HALL}_map-0")
    for width in (390, 800, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        boxes = {name: page.locator(f"#{name}").bounding_box() for name in ("map", "now", "truth", "camera", "summary")}
        assert all(box["x"] >= 0 and box["x"] + box["width"] <= width for box in boxes.values())
        assert boxes["map"]["width"] > width / 2
        is_stacked = boxes["now"]["y"] >= boxes["map"]["y"] + boxes["map"]["height"]
        assert is_stacked == (width < 1280)
    assert page.evaluate("element('scroller').scrollWidth == element('scroller').clientWidth")
    assert page.locator("#episodes").inner_text().count(HALL) == 1


def test_play_is_one_key_from_the_table(visit, out):
    page = visit(out)
    rows = page.locator("#episodes tbody tr")
    page.get_by_role("button", name="Go to the episodes").press("Enter")
    expect(rows.first).to_be_focused()
    page.keyboard.press("Shift+Tab")
    expect(page.get_by_role("button", name="Episode", exact=True)).to_be_focused()
    page.keyboard.press("Tab")
    expect(rows.first).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("#play")).to_be_focused()
    for key in ("Escape", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#playing")).to_have_text(column(page, 1)[1])
    expect(page.locator("#play")).to_be_focused()
    page.keyboard.press("Space")
    expect(page).to_have_url(re.compile("&step="))
