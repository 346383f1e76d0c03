"""What a run reports: windowed scalars to metrics.jsonl and TensorBoard, and progress to the terminal."""

from __future__ import annotations

import json
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from torch.utils.tensorboard import SummaryWriter

from exploration.evaluation.map_metrics import episode_metrics, step_pose_errors
from exploration.files import write_atomically
from exploration.progress import Progress
from exploration.rollout import Transition
from exploration.stopwatch import Stopwatch


class TrainingLog:
    """Each entry holds the means of what was recorded since the entry before. What was not recorded is left out."""

    name = "episodes"

    def __init__(self, run: Path, step: int, total_steps: int, watch: Stopwatch) -> None:
        self._path, self._watch = run / "metrics.jsonl", watch
        self._window: dict[str, list[float]] = defaultdict(list)
        self._drop_entries_after(step)
        self._board = SummaryWriter(str(run / "tensorboard"), purge_step=step + 1)
        self.progress = Progress("training", total_steps, "step", step)
        self._last_step, self._last_time = step, time.perf_counter()

    def observe(self, transition: Transition) -> None:
        errors = step_pose_errors(transition)
        if errors["odometry_step_error_m"] > 1e-9:
            self.record("pose", errors)
        for row in transition.step.results:
            metrics, budget = episode_metrics(transition, row), len(transition.step.results[row].coverage) - 1
            self.record("episode", {name: budget if math.isnan(value) else value for name, value in metrics.items()})

    def record(self, group: str, scalars: Mapping[str, float]) -> None:
        for name, value in scalars.items():
            self._window[f"{group}/{name}"].append(value)

    def write(self, step: int) -> None:
        steps, now = step - self._last_step, time.perf_counter()
        scalars = {"fps": steps / (now - self._last_time)}
        scalars.update({name: fmean(values) for name, values in sorted(self._window.items())})
        scalars.update({f"time_ms/{stage}": 1000 * spent / steps for stage, spent in self._watch.take().items()})
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **scalars}) + "\n")
        for name, value in scalars.items():
            self._board.add_scalar(name, value, step)
        if "episode/coverage" in scalars:
            self.progress.note(f"coverage {scalars['episode/coverage']:.2f}")
        self._window.clear()
        self._last_step, self._last_time = step, now

    def close(self) -> None:
        self.progress.close()
        self._board.close()

    def _drop_entries_after(self, step: int) -> None:
        """They describe steps that no checkpoint kept, and that are about to be taken again."""
        lines = self._path.read_text(encoding="utf-8").splitlines(keepends=True) if self._path.exists() else []
        kept = [line for line in lines if line.endswith("}\n") and json.loads(line)["step"] <= step]
        write_atomically(self._path, "".join(kept))
