"""A run's log of metrics: metrics.jsonl, TensorBoard, and the progress on the terminal."""

from __future__ import annotations

import json
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from exploration.distributed.workers import Workers
from exploration.runtime.log_entries import read_entries
from exploration.runtime.progress import Progress
from exploration.runtime.stopwatch import Stopwatch
from mapper.io.atomic import write_atomically

#: The first of these that the episodes have is shown beside the progress.
_HEADLINE_METRICS = ("success", "coverage", "return")


@dataclass
class _Total:
    """The sum of the values that were recorded under one name, and how many they were."""

    sum: float = 0.0
    count: int = 0


class TrainingLog:
    """Collects scalars, and writes their means as log entries.

    An entry covers a window: all that any worker has recorded since the entry before. The leader writes it.

    Args:
        run: The run's folder.
        step: The step at which the run starts or resumes.
        total_steps: The run's budget of environment steps.
        watch: The stopwatch whose stages are logged as `time_ms/STAGE`.
        workers: The job's workers.

    Attributes:
        entries: On the leader, all entries from the run's first step on. On other workers it stays empty.
        subscribers: Functions that are given each new entry, on the leader.
    """

    def __init__(self, run: Path, step: int, total_steps: int, watch: Stopwatch, workers: Workers) -> None:
        self.entries: list[dict[str, float]] = []
        self.subscribers: list[Callable[[Mapping[str, float]], None]] = []
        self._path = run / "metrics.jsonl"
        self._watch = watch
        self._workers = workers
        self._tensorboard: SummaryWriter | None = None
        if workers.is_leader:
            # Later entries describe steps that no checkpoint has kept, and that are about to be taken again.
            self.entries = [entry for entry in read_entries(run) if entry["step"] <= step]
            write_atomically(self._path, "".join(json.dumps(entry) + "\n" for entry in self.entries))
            self._tensorboard = SummaryWriter(str(run / "tensorboard"), purge_step=step + 1)
        self._progress = Progress("training", total_steps, "step", done=step, bar=workers.is_leader)

        self._window_values: dict[str, list[float]] = defaultdict(list)
        self._window_picture: np.ndarray | None = None
        self._window_start_step = step
        self._window_start_time = time.perf_counter()

    @property
    def wants_picture(self) -> bool:
        """Whether a picture would be logged. Each entry has room for one, from the leader."""
        return self._tensorboard is not None and self._window_picture is None

    def record(self, group: str, scalars: Mapping[str, float]) -> None:
        """Add scalars to the window, each under the name `group/name`."""
        for name, value in scalars.items():
            self._window_values[f"{group}/{name}"].append(value)

    def record_picture(self, picture: np.ndarray) -> None:
        """Set the picture of an episode, [height, width, 3] in RGB, that TensorBoard gets with the next entry."""
        self._window_picture = picture

    def show_progress(self, step: int) -> None:
        """Show on the terminal that the run has come to `step`."""
        self._progress.reach(step)

    def write(self, step: int) -> None:
        """End the window at `step` and write its entry, unless it has no steps. All workers call this together."""
        if step == self._window_start_step:
            return
        scalars = self._end_window(step)
        if self._tensorboard is None:
            return

        entry = {"step": step, **scalars}
        self.entries.append(entry)
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry) + "\n")
        for name, value in scalars.items():
            self._tensorboard.add_scalar(name, value, step)
        if self._window_picture is not None:
            self._tensorboard.add_image("episode/map", self._window_picture, step, dataformats="HWC")
            self._window_picture = None
        for subscriber in self.subscribers:
            subscriber(entry)
        self._show_headline(scalars)

    def close(self) -> None:
        """Finish the progress bar, and flush TensorBoard's file."""
        self._progress.close()
        if self._tensorboard is not None:
            self._tensorboard.close()

    def _end_window(self, step: int) -> dict[str, float]:
        """Return the scalars of the window over all workers, and start the next window."""
        totals, stage_seconds = self._pool_window()
        num_steps = step - self._window_start_step
        now = time.perf_counter()
        scalars = {"fps": num_steps / (now - self._window_start_time)}
        if "episode/return" in totals:
            scalars["episodes"] = totals["episode/return"].count
        for name in sorted(totals):
            scalars[name] = totals[name].sum / totals[name].count
        for stage, seconds in stage_seconds.items():
            scalars[f"time_ms/{stage}"] = 1000 * seconds / num_steps

        self._window_values.clear()
        self._window_start_step = step
        self._window_start_time = now
        return scalars

    def _pool_window(self) -> tuple[dict[str, _Total], dict[str, float]]:
        """Return the total of each scalar and the seconds of each stage, both summed over all workers."""
        local_totals = {name: _Total(math.fsum(values), len(values)) for name, values in self._window_values.items()}
        totals: dict[str, _Total] = defaultdict(_Total)
        stage_seconds: dict[str, float] = defaultdict(float)
        for worker_totals, worker_seconds in self._workers.all_gather((local_totals, self._watch.take())):
            for name, total in worker_totals.items():
                totals[name].sum += total.sum
                totals[name].count += total.count
            for stage, seconds in worker_seconds.items():
                stage_seconds[stage] += seconds
        return totals, stage_seconds

    def _show_headline(self, scalars: Mapping[str, float]) -> None:
        for metric in _HEADLINE_METRICS:
            value = scalars.get(f"episode/{metric}")
            if value is not None:
                self._progress.note(f"{metric} {value:.2f}")
                return
