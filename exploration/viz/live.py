"""The work of `explore play`: running an agent and showing each step in a browser."""

from __future__ import annotations

import logging
import os
import sys
import time
import webbrowser
from pathlib import Path

from exploration.builders.environments import build_view
from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import StoredAgent
from exploration.envs.datasets.episodes import EpisodeQueue
from exploration.evaluation.recorder import Recorder
from exploration.evaluation.running import run_from
from exploration.metrics.scorer import Scorer
from exploration.rollout.loop import Observer, Transition
from exploration.viz.canvas import Canvas, floor_window
from exploration.viz.streaming import FrameStream, serving
from exploration.viz.video_frames import FrameRenderer

logger = logging.getLogger(__name__)

_BROWSER_TIMEOUT_SECONDS = 10.0
_ROW = 0  # Episodes are played one at a time, in a batch of one environment.


def play(stored: StoredAgent, port: int, steps_per_second: float, open_browser: bool) -> None:
    """Run the episodes of an evaluation one after another, and stream them to a web page.

    Every scene's first episode is shown before any scene's second.

    Args:
        stored: the agent and its config.
        port: the page's port on this machine, or 0 for any free one.
        steps_per_second: the highest speed at which to run.
        open_browser: whether to open the page in a browser, if there is a display.
    """
    config = stored.config
    agent = stored.build()
    episodes = sorted(plan_episodes(config), key=lambda episode: episode.number)
    stream = FrameStream()
    scorer = Scorer()
    recorder = Recorder(scorer, snapshot_period=1, view=build_view(config), class_names=config.SEMANTIC.CLASSES)
    observers: list[Observer] = [scorer, recorder, _LiveView(recorder, stream, stored.name, steps_per_second)]

    with serving(stream, port) as address:
        print(f"Watch at {address} (Ctrl-C ends it)", flush=True)
        # Without a display, Python would start a text browser in the terminal.
        if open_browser and _has_display() and webbrowser.open(address):
            stream.has_viewer.wait(_BROWSER_TIMEOUT_SECONDS)
        run_from(config, agent, EpisodeQueue(episodes), 1, observers, go_on=lambda _: True)


def _has_display() -> bool:
    return sys.platform in ("darwin", "win32") or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ


class _LiveView:
    """A rollout observer that streams a frame of each step, and slows the rollout to a pace that can be watched."""

    name = "pictures"

    def __init__(self, recorder: Recorder, stream: FrameStream, agent_name: str, steps_per_second: float) -> None:
        self._recorder = recorder
        self._stream = stream
        self._agent_name = agent_name
        self._seconds_per_step = 1 / steps_per_second
        self._renderer: FrameRenderer | None = None
        self._next_frame_time = 0.0

    def observe(self, transition: Transition) -> None:
        recording = self._recorder.recordings[_ROW]
        episode = transition.truth.episodes[_ROW]
        episode_name = f"{episode.scene.name}-{episode.number}"
        if self._renderer is None or transition.decision.first[_ROW]:
            canvas = Canvas(recording.kinds, floor_window(recording.kinds))
            self._renderer = FrameRenderer(recording, canvas, f"{Path(self._agent_name).name} in {episode_name}")

        snapshot = recording.snapshots[-1]
        frame = self._renderer.draw(snapshot, f"step {snapshot.step}")
        time.sleep(max(self._next_frame_time - time.monotonic(), 0))
        self._next_frame_time = time.monotonic() + self._seconds_per_step
        self._stream.show(frame)

        if _ROW in transition.step.results:
            metrics = transition.step.results[_ROW].metrics
            headline = "spl" if "spl" in metrics else "coverage"
            logger.info("%s: %s %.3f", episode_name, headline, metrics[headline])
