"""An agent shown as it runs, on a page that only this machine can open. It needs no display, so a tunnel will do."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np

from exploration.builders.environments import build_view
from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import StoredAgent
from exploration.envs.datasets.episodes import EpisodeQueue
from exploration.evaluation.recorder import Recorder
from exploration.evaluation.running import run_from
from exploration.metrics.scorer import Scorer
from exploration.rollout.loop import Observer, Transition
from exploration.viz.canvas import Canvas, floor_window
from exploration.viz.screen import Screen
from mapper.errors import InputError

logger = logging.getLogger(__name__)

_PAGE = b"""<!doctype html><html lang="en"><title>explore play</title><link rel="icon" href="data:,">
<body style="margin:0"><img src="stream" alt="The agent" style="width:100vw;height:99vh;object-fit:contain">"""
_BROWSER_SECONDS = 10.0


class Broadcast:
    """The latest frame, for any number of viewers. A slow one skips frames."""

    def __init__(self) -> None:
        self.watched = threading.Event()
        self._changed, self._jpeg, self._over = threading.Condition(), b"", False

    def show(self, frame: np.ndarray | None) -> None:
        """None ends it."""
        with self._changed:
            self._over = frame is None
            if frame is not None:
                self._jpeg = cv2.imencode(".jpg", frame[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()
            self._changed.notify_all()

    def frames(self) -> Iterator[bytes]:
        self.watched.set()
        sent = b""
        while not self._over:
            with self._changed:
                while self._jpeg is sent and not self._over:
                    self._changed.wait()
                sent = self._jpeg
            yield sent


@contextmanager
def serving(broadcast: Broadcast, port: int) -> Iterator[str]:
    """Yields the page's address."""

    class Viewer(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.path not in ("/", "/stream"):
                return self.send_error(404)
            self.send_response(200)
            self.send_header(
                "Content-Type", "text/html" if self.path == "/" else "multipart/x-mixed-replace; boundary=frame"
            )
            self.end_headers()
            with suppress(ConnectionError):  # the viewer has left
                self.wfile.write(_PAGE if self.path == "/" else b"--frame\r\n")
                for jpeg in broadcast.frames() if self.path == "/stream" else ():
                    self.wfile.write(b"Content-Type: image/jpeg\r\n\r\n%b\r\n--frame\r\n" % jpeg)

        def log_message(self, *_: object) -> None:
            """Requests are not worth a line."""

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Viewer)
    except (OSError, OverflowError) as error:
        raise InputError(f"--port {port}: {error}. Choose another, or 0 for any.") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            broadcast.show(None)
            server.shutdown()


class _Projectionist:
    """Draws each step of a batch of one, at a pace that can be watched."""

    name = "pictures"

    def __init__(self, recorder: Recorder, broadcast: Broadcast, agent: str, steps_per_second: float) -> None:
        self._recorder, self._broadcast, self._agent, self._seconds = recorder, broadcast, agent, 1 / steps_per_second
        self._screen: Screen | None = None
        self._next = 0.0

    def observe(self, transition: Transition) -> None:
        recording, episode = self._recorder.recordings[0], transition.truth.episodes[0]
        if self._screen is None or transition.decision.first[0]:
            title = f"{Path(self._agent).name} in {episode.scene.name}-{episode.number}"
            self._screen = Screen(recording, Canvas(recording.kinds, floor_window(recording.kinds)), title)
        frame = self._screen.draw(recording.snapshots[-1], f"step {recording.snapshots[-1].step}")
        time.sleep(max(self._next - time.monotonic(), 0))
        self._next = time.monotonic() + self._seconds
        self._broadcast.show(frame)
        if result := transition.step.results.get(0):
            metric = "spl" if "spl" in result.metrics else "coverage"
            logger.info("%s-%d: %s %.3f", episode.scene.name, episode.number, metric, result.metrics[metric])


def play(stored: StoredAgent, port: int, steps_per_second: float, open_browser: bool) -> None:
    """The episodes of an evaluation, one after another; each scene's first ones first."""
    config, agent, broadcast, scorer = stored.config, stored.build(), Broadcast(), Scorer()
    episodes = sorted(plan_episodes(config), key=lambda episode: episode.number)
    recorder = Recorder(scorer, 1, build_view(config), config.SEMANTIC.CLASSES)
    with serving(broadcast, port) as address:
        print(f"Watch at {address} (Ctrl-C ends it)", flush=True)
        if open_browser and _has_display() and webbrowser.open(address):
            broadcast.watched.wait(_BROWSER_SECONDS)
        observers: list[Observer] = [
            scorer,
            recorder,
            _Projectionist(recorder, broadcast, stored.name, steps_per_second),
        ]
        run_from(config, agent, EpisodeQueue(episodes), 1, observers, go_on=lambda _: True)


def _has_display() -> bool:
    """Without one, Python would start a text browser in the terminal."""
    return sys.platform in ("darwin", "win32") or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())
