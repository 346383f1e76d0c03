"""The files of an evaluation folder; docs/files.md describes them."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from yacs.config import CfgNode

from exploration.config import config_from_text
from mapper.errors import InputError
from mapper.io.atomic import write_atomically

FORMAT_VERSION = 1
UNFINISHED = "unfinished.json"
#: What `explore eval` writes. The last of each marks the evaluation, or the episode, as finished.
RESULTS = ("episodes.csv", "curves.csv", "summary.json")
EPISODE_FILES = ("trajectory.csv", "steps.csv", "map.yaml", "map.pgm", "recording.npz", "episode.json")
#: What `explore viz` adds.
PICTURES = ("report.html", "curves.png", "curves.pdf")
EPISODE_PICTURES = ("map.png", "figure.png", "figure.pdf", "video.webm", "video.gif")
_POSE_COLUMNS = ("x", "y", "yaw", "est_x", "est_y", "est_yaw")
_SUMMARY_KEYS = {"metrics", "agent", "weights", "config", "steps", "places"}


@dataclass(frozen=True)
class EpisodeFacts:
    """Written last, so a folder that has them is whole. Places are in the scene's frame."""

    metrics: dict[str, float]
    start: list[float]
    goal: list[float]
    explorable_m2: float
    #: The class that was looked for.
    target: str = ""
    #: The digests of the files that the user's code had come to use by the end of this episode.
    user_files: dict[str, str] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        metrics = {name: None if math.isnan(value) else value for name, value in self.metrics.items()}
        (folder / "episode.json").write_text(json.dumps({**asdict(self), "metrics": metrics}))

    @classmethod
    def find(cls, folder: Path) -> EpisodeFacts | None:
        """None if the episode was not finished."""
        try:
            facts = json.loads((folder / "episode.json").read_bytes())
            metrics = {name: math.nan if value is None else value for name, value in facts.pop("metrics").items()}
            # After a power cut, files that were written before this one may still be empty.
            written = [folder / name for name in EPISODE_FILES if (folder / name).exists()]
            return cls(metrics, **facts) if all(file.stat().st_size for file in written) else None
        except (OSError, ValueError, KeyError, TypeError):
            return None


@dataclass(frozen=True)
class Evaluation:
    """A finished one. `values` has each measured metric's value per episode, NaN for "never"."""

    folder: Path
    summary: dict[str, Any]
    episodes: list[str]
    scenes: list[str]
    values: dict[str, np.ndarray]

    @cached_property
    def config(self) -> CfgNode:
        return config_from_text(self.summary["config"], str(self.folder / "summary.json"))

    def folder_of(self, episode: str) -> Path:
        return self.folder / "episodes" / Path(episode).name


def folder_names(names: Sequence[str]) -> list[str]:
    """Names that are safe on any file system and in any spreadsheet, and that differ even where case is ignored."""
    folders: dict[str, str] = {}
    for name in names:
        folder = re.sub(r"[^\w.-]", "_", name).encode()[-200:].decode(errors="ignore").lstrip(".-")
        while folder.casefold() in folders:
            folder += "_"
        folders[folder.casefold()] = folder
    return list(folders.values())


def write_trajectory(folder: Path, poses: np.ndarray, actions: np.ndarray, collided: np.ndarray) -> None:
    """`poses` is [step, robot, (true, estimated), 3] and `collided` [step, robot]; `actions` lack the start's step."""
    robots, line = poses.shape[1], "%d,%d" + ",%.5f" * 6 + ",%s,%d\n"
    events = zip(poses.reshape(-1, 6).tolist(), [*[""] * robots, *actions.ravel().tolist()], collided.ravel().tolist())
    lines = [line % (*divmod(index, robots), *pose, *event) for index, (pose, *event) in enumerate(events)]
    header = f"step,agent,{','.join(_POSE_COLUMNS)},action,collided\n"
    (folder / "trajectory.csv").write_text(header + "".join(lines))


def write_by_step(folder: Path, by_step: Mapping[str, np.ndarray]) -> None:
    table = np.column_stack([np.arange(len(by_step["return"])), *by_step.values()])
    lines = ("%d" + ",%.7g" * len(by_step) + "\n") * len(table) % tuple(table.ravel().tolist())
    (folder / "steps.csv").write_text(f"step,{','.join(by_step)}\n{lines}")


def read_by_step(folder: Path) -> dict[str, np.ndarray]:
    try:
        header, *lines = (folder / "steps.csv").read_text(encoding="utf-8-sig").splitlines()
        columns = dict(zip(header.split(","), np.loadtxt(lines or ["?"], delimiter=",", ndmin=2).T))
        if not ({"step", "coverage", "path_m"} <= columns.keys() or list(columns) == ["step", "return"]):
            raise ValueError
    except (OSError, ValueError):
        raise InputError(f"{folder / 'steps.csv'} is missing or damaged. Run the evaluation again.") from None
    return columns


def write_table(path: Path, rows: Sequence[Mapping[str, str | float]]) -> None:
    """As CSV. NaN is left empty."""
    table = io.StringIO()
    writer = csv.DictWriter(table, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    write_atomically(path, table.getvalue().encode(errors="surrogateescape"))


def write_summary(out: Path, summary: Mapping[str, Any]) -> None:
    write_atomically(out / "summary.json", json.dumps({**summary, "format_version": FORMAT_VERSION}, indent=2) + "\n")


def read_evaluation(out: Path) -> Evaluation:
    if (out / UNFINISHED).exists() and not (out / "summary.json").exists():
        raise InputError(f"{out} holds an unfinished evaluation. Its `explore eval` command, given again, finishes it.")
    try:
        summary = json.loads((out / "summary.json").read_text(encoding="utf-8-sig"))
        with (out / "episodes.csv").open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = [row for row in csv.DictReader(file) if any(row.values())]
        if (version := summary["format_version"]) <= FORMAT_VERSION and not summary.keys() >= _SUMMARY_KEYS:
            raise KeyError
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{out} is not a folder written by `explore eval`: {error.filename} is missing.") from None
    except (ValueError, KeyError, TypeError, csv.Error):
        raise InputError(f"{out}: summary.json or episodes.csv is damaged. Evaluate again with --overwrite.") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{out} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade it.")
    try:
        by_name = {row["episode"]: row for row in rows}
        rows = [by_name[episode] for episode in summary["places"]]
        values = {name: np.array([_number(row[name], name) for row in rows]) for name in summary["metrics"]}
        _drop_intervals_of_one_episode(summary)
        return Evaluation(out, summary, list(summary["places"]), [row["scene"] for row in rows], values)
    except (KeyError, ValueError, TypeError):
        raise InputError(
            f"{out / 'episodes.csv'} no longer has the rows and comma-separated columns it was given."
        ) from None


def _drop_intervals_of_one_episode(summary: dict[str, Any]) -> None:
    """Earlier releases stored an interval of zero width for a single episode."""
    for group in (summary, *summary.get("by_size", {}).values(), *summary.get("by_class", {}).values()):
        for entry in group["metrics"].values():
            if group["episodes"] == 1 and entry["ci95"] and entry["ci95"][0] == entry["ci95"][1]:
                entry["ci95"] = None


def _number(cell: str, metric: str) -> float:
    return math.nan if cell == "" and metric.startswith("steps_to_") else float(cell)


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        # A spreadsheet would run a path that starts like a formula; "./" keeps it text, and the same path.
        return f"./{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return "" if math.isnan(value) else f"{value:.10g}"
