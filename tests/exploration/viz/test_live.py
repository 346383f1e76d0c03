"""The page of `explore play` in a real browser."""

import json
import queue
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from exploration.cli import main
from exploration.viz import live
from exploration.viz.streaming import LiveState, StateStream, serving
from tests.support.evaluating import AGENTS

#: Collects every text that the page shows of its progress, and every frame.
WATCH = """() => {
  window.seen = [];
  events.addEventListener("message", () => seen.push({
    text: `${statusLine.textContent}. ${document.getElementById("position").textContent}`,
    bar: budget.value,
    frame: document.getElementById("frame").src,
  }));
}"""


@pytest.fixture
def watch(page, monkeypatch):
    """A function that plays two episodes of 3 steps on the page, and returns the command's future."""
    addresses = queue.Queue()
    may_start = threading.Event()

    def open_in_browser(address):
        addresses.put(address)
        return may_start.wait(timeout=60)

    def play(agent):
        words = ["play", agent, "--scenes", "generated:val:1", "--episodes", "2", "--steps", "3", "--speed", "10"]
        with ThreadPoolExecutor(1) as thread:
            command = thread.submit(main, words)
            page.goto(addresses.get(timeout=60))
            expect(page.locator("#status")).to_contain_text("Starting")
            expect(page.locator("#budget")).to_be_visible()
            page.evaluate(WATCH)
            may_start.set()
        return command

    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(live.webbrowser, "open", open_in_browser)
    return play


def expect_the_last_map(page):
    expect(page.locator("#frame")).to_be_visible()
    expect(page.locator("#frame")).to_have_js_property("naturalWidth", 960)


def test_the_page_shows_the_start_the_progress_and_the_results_and_keeps_the_last_map(page, watch, capsys):
    assert watch("frontier").result() == 0
    expect(page.locator("#status")).to_have_text("Finished. All episodes have been played.")
    expect_the_last_map(page)
    *playing, last = page.evaluate("seen")
    for state in playing:
        step = re.fullmatch(r"Playing episode [12] of 2: val/0-[01]\. Step (\d) of up to 3", state["text"]).group(1)
        assert state["bar"] == pytest.approx(int(step) / 3)
    assert playing[0]["frame"] != last["frame"]

    headings, _, second = (row.split("\t") for row in page.locator("#finished").inner_text().splitlines())
    result = dict(zip(headings, second))
    assert result.items() >= {"Episode": "val/0-1", "Outcome": "out of steps", "Steps": "3"}.items()
    assert f"val/0-1: coverage {result['Coverage']}" in capsys.readouterr().err
    for width in (390, 800, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_crash_is_named_and_what_came_before_it_is_kept(page, watch, monkeypatch):
    monkeypatch.setenv("CRASH_AFTER", "1")
    command = watch(f"{AGENTS}:Fragile")
    assert command.exception() or command.result() != 0
    expect(page.locator("#status")).to_contain_text(re.compile("Crashed: .*TimeoutError"))
    expect_the_last_map(page)
    expect(page.locator("#finished tbody tr")).to_have_count(1)


def test_ctrl_c_is_told_apart_from_a_lost_connection_and_names_stay_text(page):
    stream = StateStream(LiveState("<b>playing</b>", results=[{"<b>heading</b>": "<b>cell</b>"}]))

    def lose_connection_and_interrupt():
        with serving(stream, "<b>agent</b>", port=0) as address:
            # The first connection ends after one state, as it does if the program is killed or a tunnel closes.
            only_event = f"retry: 500\ndata: {json.dumps(stream.state._asdict())}\n\n"
            page.route("**/events", lambda route: route.fulfill(body=only_event, content_type="text/event-stream"))
            page.goto(address)
            expect(page.locator("#status")).to_contain_text("The connection is lost")
            page.unroute("**/events")
            expect(page.locator("#status")).to_have_text("<b>playing</b>")
            assert stream.has_viewer.wait(timeout=60)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lose_connection_and_interrupt()
    expect(page.locator("#status")).to_have_text("Interrupted from the terminal.")
    expect(page.locator("#finished td")).to_have_text("<b>cell</b>")
    assert page.locator("b").count() == 0
