"""The work of `explore play`: running an agent and showing each step in a browser."""

from __future__ import annotations

import logging
import os
import sys
import time
import webbrowser
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from exploration.builders.environments import build_view, evaluation_steps
from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import StoredAgent
from exploration.envs.datasets.episodes import EpisodeQueue
from exploration.evaluation.recorder import Recorder
from exploration.evaluation.running import run_from
from exploration.evaluation.tables import episode_decimals, format_episode_value, headline_metrics
from exploration.metrics.descriptions import describe_metric
from exploration.metrics.scorer import Scorer
from exploration.rollout.loop import Observer, Transition
from exploration.viz.canvas import Canvas, floor_window
from exploration.viz.outcomes import episode_outcome
from exploration.viz.streaming import LiveState, StateStream, encode_frame, serving
from exploration.viz.video_frames import FrameRenderer

logger = logging.getLogger(__name__)

_BROWSER_TIMEOUT_SECONDS = 10.0
_STARTING = "Starting. The scene is being loaded, and the first run also compiles the simulator."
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
    stream = StateStream(LiveState(_STARTING))
    scorer = Scorer()
    recorder = Recorder(scorer, snapshot_period=1, view=build_view(config), class_names=config.SEMANTIC.CLASSES)
    live_view = _LiveView(
        scorer,
        recorder,
        stream,
        agent_name=stored.name,
        num_episodes=len(episodes),
        budget=evaluation_steps(config),
        steps_per_second=steps_per_second,
    )
    observers: list[Observer] = [scorer, recorder, live_view]

    with serving(stream, stored.name, port) as address:
        print(f"Watch at {address} (Ctrl-C ends it)", flush=True)
        # Without a display, Python would start a text browser in the terminal.
        if open_browser and _has_display() and webbrowser.open(address):
            stream.has_viewer.wait(_BROWSER_TIMEOUT_SECONDS)
        run_from(config, agent, EpisodeQueue(episodes), 1, observers, go_on=lambda _: True)


def _has_display() -> bool:
    return sys.platform in ("darwin", "win32") or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ


class _LiveView:
    """A rollout observer that streams each step and result, and slows the rollout to a pace that can be watched."""

    name = "pictures"

    def __init__(
        self,
        scorer: Scorer,
        recorder: Recorder,
        stream: StateStream,
        agent_name: str,
        num_episodes: int,
        budget: int,
        steps_per_second: float,
    ) -> None:
        self._scorer = scorer
        self._recorder = recorder
        self._stream = stream
        self._agent_name = agent_name
        self._num_episodes = num_episodes
        self._budget = budget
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

        results = self._stream.state.results
        status = f"Playing episode {len(results) + 1:,} of {self._num_episodes:,}: {episode_name}"
        if _ROW in transition.step.results:
            metrics = self._scorer.metrics[episode]
            results = [*results, _result_row(episode_name, metrics, self._budget)]
            headline = "spl" if "spl" in metrics else "coverage"
            logger.info("%s: %s %s", episode_name, headline, _format_metric(headline, metrics[headline]))

        snapshot = recording.snapshots[-1]
        state = LiveState(
            status=status,
            position=f"Step {snapshot.step:,} of up to {self._budget:,}",
            budget_used=snapshot.step / self._budget,
            jpeg=encode_frame(self._renderer.draw(snapshot, f"step {snapshot.step}")),
            results=results,
        )
        time.sleep(max(self._next_frame_time - time.monotonic(), 0))
        self._next_frame_time = time.monotonic() + self._seconds_per_step
        self._stream.show(state)


def _result_row(episode_name: str, metrics: Mapping[str, float], budget: int) -> dict[str, str]:
    """Return the cells of a finished episode in the page's table, by their headings."""
    row = {"Episode": episode_name, "Outcome": episode_outcome(metrics, budget).label}
    for metric in [*headline_metrics(metrics), "collisions", "steps"]:
        row[describe_metric(metric).title] = _format_metric(metric, metrics[metric])
    return row


def _format_metric(metric: str, value: float) -> str:
    return format_episode_value(value, episode_decimals(metric, np.array([value])))
