"""What a run reports: windowed scalars to metrics.jsonl and TensorBoard, and progress to the terminal."""

from __future__ import annotations

import json
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Callable

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from exploration.distributed.workers import Workers
from exploration.metrics.maps import agent_map, episode_metrics, step_pose_errors
from exploration.metrics.statistics import counted_at_budget
from exploration.rollout.loop import Transition
from exploration.runtime.log_entries import read_entries
from exploration.runtime.progress import Progress
from exploration.runtime.stopwatch import Stopwatch
from mapper.io.atomic import write_atomically

DrawEpisode = Callable[..., np.ndarray]


class TrainingLog:
    """Each entry holds the means of what all workers recorded since the entry before. The first worker writes it."""

    name = "episodes"

    def __init__(
        self,
        run: Path,
        step: int,
        total_steps: int,
        watch: Stopwatch,
        workers: Workers,
        draw_episode: DrawEpisode | None,
    ) -> None:
        self._draw_episode = draw_episode
        self._path, self._watch, self._workers = run / "metrics.jsonl", watch, workers
        self._window: dict[str, list[float]] = defaultdict(list)
        #: The first worker's, from the run's first step on.
        self.entries = self._entries_up_to(step) if workers.is_leader else []
        self.board = SummaryWriter(str(run / "tensorboard"), purge_step=step + 1) if workers.is_leader else None
        self._progress = Progress("training", total_steps, "step", step, bar=workers.is_leader)
        self._last_step, self._last_time = step, time.perf_counter()
        self._picture: np.ndarray | None = None
        #: Each is given every entry.
        self.copies: list[Callable[[Mapping[str, float]], None]] = []

    def observe(self, transition: Transition) -> None:
        errors = step_pose_errors(transition) if transition.perceived else {}
        if errors.get("odometry_step_error_m", 0) > 1e-9:
            self.record("pose", errors)
        for row in transition.step.results:
            result = transition.step.results[row]
            if result.video:
                name = f"worker-{self._workers.rank}-episode-{transition.episodes[row].number}.webm"
                write_atomically(self._path.with_name("videos") / name, result.video)
            if not transition.has_truth:
                self.record("episode", result.metrics)
                continue
            self.record("episode", counted_at_budget(episode_metrics(transition, row), result.budget))
            if self.board is not None and self._picture is None and self._draw_episode is not None:
                made = agent_map(transition, row) if transition.state.maps else None
                self._picture = self._draw_episode(transition.truth.layouts[row], result, made)

    def record(self, group: str, scalars: Mapping[str, float]) -> None:
        for name, value in scalars.items():
            self._window[f"{group}/{name}"].append(value)

    def reach(self, step: int) -> None:
        self._progress.reach(step)

    def write(self, step: int) -> None:
        if step == self._last_step:
            return
        sums, seconds = self._pooled()
        steps, now = step - self._last_step, time.perf_counter()
        scalars = {"fps": steps / (now - self._last_time)}
        if "episode/return" in sums:
            scalars["episodes"] = int(sums["episode/return"][1])
        scalars.update({name: float(total / count) for name, (total, count) in sorted(sums.items())})
        scalars.update({f"time_ms/{stage}": 1000 * spent / steps for stage, spent in seconds.items()})
        self._last_step, self._last_time = step, now
        if self.board is None:
            return
        self.entries.append({"step": step, **scalars})
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(self.entries[-1]) + "\n")
        for name, value in scalars.items():
            self.board.add_scalar(name, value, step)
        for copy in self.copies:
            copy(self.entries[-1])
        if self._picture is not None:
            self.board.add_image("episode/map", self._picture, step, dataformats="HWC")
            self._picture = None
        if headline := next((name for name in ("success", "coverage", "return") if f"episode/{name}" in scalars), None):
            self._progress.note(f"{headline} {scalars[f'episode/{headline}']:.2f}")

    def close(self) -> None:
        self._progress.close()
        if self.board is not None:
            self.board.close()

    def _pooled(self) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        """Over all workers: the sum and count of each scalar, and the seconds of each stage."""
        own = {name: np.array([math.fsum(values), len(values)]) for name, values in self._window.items()}
        self._window.clear()
        sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        seconds: dict[str, float] = defaultdict(float)
        for window, stages in self._workers.all_gather((own, self._watch.take())):
            for name, pair in window.items():
                sums[name] += pair
            for stage, spent in stages.items():
                seconds[stage] += spent
        return dict(sums), seconds

    def _entries_up_to(self, step: int) -> list[dict[str, float]]:
        """Later ones are dropped: they describe steps that no checkpoint kept, and that are about to be taken again."""
        kept = [entry for entry in read_entries(self._path.parent) if entry["step"] <= step]
        write_atomically(self._path, "".join(json.dumps(entry) + "\n" for entry in kept))
        return kept
