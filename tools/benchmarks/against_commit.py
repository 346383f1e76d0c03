"""Timing this checkout and another commit in turns, for `speed.py --against`.

Modules move between commits. So both are driven through `explore eval` and `explore train`, and their speeds are read
from the files that those commands write.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tabulate import tabulate

_ROOT = Path(__file__).resolve().parents[2]
#: Other commits are kept here, with their compiled kernels.
_COMMITS_FOLDER = _ROOT / "runs" / "bench"
#: An agent that the other commit lacks is compared with this one.
_STAND_IN_AGENT = "frontier"
_WARM_UP = ["ENV.SCENES", "generated:val:1", "EVAL.EPISODES", 1, "EVAL.EPISODE_STEPS", 300]


class Row(NamedTuple):
    """What a row of the benchmark runs.

    Attributes:
        agent: The name of a shipped config.
        overrides: Config keys and their values in turn.
        trains: Whether the agent is trained from its shipped weights, instead of being evaluated.
    """

    agent: str
    overrides: Sequence[object]
    trains: bool = False


class Checkout:
    """A process that runs `explore` from the source in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        search_path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        self._process = subprocess.Popen(
            [sys.executable, str(Path(__file__).with_name("command_server.py"))],
            env={**os.environ, "PYTHONPATH": search_path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def has_agent(self, agent: str) -> bool:
        """Return whether this source ships a config of that name."""
        return (self.folder / "configs" / f"{agent}.yaml").exists()

    def steps_per_second(self, row: Row) -> float:
        """Run a row once, and return the speed that the command itself reports."""
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder) / "out"
            if not row.trains:
                self._run("eval", row.agent, "--out", out, "--workers", 1, *row.overrides)
                return json.loads((out / "summary.json").read_text())["steps_per_second"]
            weights = self.folder / "exploration" / "weights" / f"{row.agent}.pt"
            self._run("train", row.agent, "--out", out, *row.overrides, "TRAIN.INITIAL_WEIGHTS", weights)
            return _training_speed(out / "metrics.jsonl")

    def close(self) -> None:
        """End the process."""
        self._process.communicate()

    def _run(self, *words: object) -> None:
        texts = [json.dumps(word) if isinstance(word, list) else str(word) for word in words]
        assert self._process.stdout is not None
        print(json.dumps(texts), file=self._process.stdin, flush=True)
        if self._process.stdout.readline().strip() != "0":
            raise SystemExit(f"`explore {' '.join(texts)}` failed in {self.folder}.")


def _training_speed(log: Path) -> float:
    """Return the steps per second over all the entries of a training log."""
    steps = 0
    seconds = 0.0
    for entry in map(json.loads, log.read_text().splitlines()):
        if "fps" in entry:
            seconds += (entry["step"] - steps) / entry["fps"]
            steps = entry["step"]
    return steps / seconds


def source_of(commit: str) -> Path:
    """Return a folder with a commit's files, which are exported the first time. A checkout's folder stands as it is."""
    if (Path(commit) / "exploration").is_dir():
        return Path(commit).resolve()
    git = ["git", "-C", str(_ROOT)]
    found = subprocess.run([*git, "rev-parse", "--verify", "--quiet", f"{commit}^{{commit}}"], capture_output=True)
    if found.returncode:
        raise SystemExit(f"{commit} is neither a commit of this repository nor the folder of a checkout.")
    folder = _COMMITS_FOLDER / found.stdout.decode().strip()
    if not folder.exists():
        _COMMITS_FOLDER.mkdir(parents=True, exist_ok=True)
        unfinished = tempfile.mkdtemp(dir=_COMMITS_FOLDER)
        archive = subprocess.run([*git, "archive", folder.name], capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", unfinished], input=archive, check=True)
        Path(unfinished).rename(folder)
    return folder


def compare(rows: Mapping[str, Row], commit: str, repeats: int) -> None:
    """Print each row's speed in this checkout and in `commit`, and their ratio."""
    table = []
    with closing(Checkout(source_of(commit))) as theirs, closing(Checkout(_ROOT)) as ours:
        for title, row in rows.items():
            their_row = row
            if ours.has_agent(row.agent) and not theirs.has_agent(row.agent):
                their_row = row._replace(agent=_STAND_IN_AGENT)
                title += f", against {_STAND_IN_AGENT}"
            print(f"Timing {title}.", file=sys.stderr)
            our_speeds, their_speeds = _take_turns([(ours, row), (theirs, their_row)], repeats)
            ratios = [our_speed / their_speed for our_speed, their_speed in zip(our_speeds, their_speeds)]
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            table.append([title, median(our_speeds), median(their_speeds), median(ratios), spread])
    headings = [f"median of {repeats}", "steps per second", f"those of {commit}", "ratio", "range of the ratio"]
    print(tabulate(table, headings, "github", floatfmt=("", ".0f", ".0f", ".2f", "")))


def _take_turns(sides: Sequence[tuple[Checkout, Row]], repeats: int) -> list[list[float]]:
    """Return each side's speed in each repeat. Who goes first alternates, so that a drift in speed favours neither."""
    for checkout, row in sides:  # This compiles the kernels.
        short_training = ["TRAIN.TOTAL_STEPS", 1] if row.trains else []
        checkout.steps_per_second(row._replace(overrides=[*row.overrides, *_WARM_UP, *short_training]))
    speeds: list[list[float]] = [[] for _ in sides]
    turns = list(zip(sides, speeds))
    for _ in range(repeats):
        for (checkout, row), own_speeds in turns:
            own_speeds.append(checkout.steps_per_second(row))
        turns.reverse()
    return speeds
