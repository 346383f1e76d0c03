"""Reading and writing the files of an evaluation folder. The manual's reference describes their formats."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
from yacs.config import CfgNode

from exploration.config import config_from_text
from exploration.envs.objective_checks import TIME_TO_EVENT_PREFIXES
from exploration.evaluation.inputs import Inputs, program_digest
from exploration.metrics.descriptions import DESCRIPTIONS
from mapper.errors import InputError
from mapper.io.atomic import write_atomically

FORMAT_VERSION = 1
#: The file that marks an evaluation as unfinished, and holds its inputs.
UNFINISHED = "unfinished.json"
#: What `explore eval` writes. The last file of each list marks the evaluation, or the episode, as finished.
RESULTS = ("episodes.csv", "curves.csv", "summary.json")
EPISODE_FILES = ("trajectory.csv", "steps.csv", "map.yaml", "map.pgm", "recording.npz", "episode.json")
#: The pattern of the further maps of an episode in a building of several floors.
FLOOR_MAP_FILES = "map_floor_*"
#: What `explore viz` adds.
PICTURES = ("report.html", "curves.png", "curves.pdf")
EPISODE_PICTURES = ("map.png", "figure.png", "figure.pdf", "video.webm", "video.gif")
#: A trajectory's action at step 0, to which no action leads.
NO_ACTION = -1

_REQUIRED_SUMMARY_KEYS = {"metrics", "agent", "weights", "config", "steps", "places"}
_TRAJECTORY_HEADER = b"step,agent,x,y,yaw,est_x,est_y,est_yaw,action,collided,z\n"
_POSE_DECIMALS = 5
_METRIC_DIGITS = 7
_MAX_FOLDER_NAME_BYTES = 200
#: A spreadsheet takes a cell that starts with one of these for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class EpisodeFacts:
    """The content of episode.json. It is an episode's last file to be written, so a folder that has it is complete.

    Attributes:
        metrics: the episode's metrics. NaN means "never", and is stored as null.
        start: x, y and yaw of each robot in turn, in the scene's own frame. It is empty in a Gymnasium environment.
        goal: the goal (x, y) in the scene's own frame, or empty if there is none.
        explorable_m2: the area that the robot could explore.
        target: the class of object that was looked for, or empty.
        user_files: the digests of the files that the user's code had used by the end of this episode, by their paths.
    """

    metrics: dict[str, float]
    start: list[float]
    goal: list[float]
    explorable_m2: float
    target: str = ""
    user_files: dict[str, str] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        """Write episode.json into an episode's folder."""
        content = asdict(self)
        content["metrics"] = {name: None if math.isnan(value) else value for name, value in self.metrics.items()}
        (folder / "episode.json").write_text(json.dumps(content))

    @classmethod
    def find(cls, folder: Path) -> EpisodeFacts | None:
        """Return the facts in an episode's folder, or None if the episode was not finished."""
        try:
            content = json.loads((folder / "episode.json").read_bytes())
            stored_metrics = content.pop("metrics")
            metrics = {name: math.nan if value is None else value for name, value in stored_metrics.items()}
            # After a power cut, files that were written before episode.json may still be empty.
            paths = [*(folder / name for name in EPISODE_FILES), *folder.glob(FLOOR_MAP_FILES)]
            if any(path.exists() and path.stat().st_size == 0 for path in paths):
                return None
            return cls(metrics=metrics, **content)
        except (OSError, ValueError, KeyError, TypeError):
            return None


@dataclass(frozen=True)
class Evaluation:
    """A finished evaluation, as `read_evaluation` returns it.

    Attributes:
        folder: where it is.
        summary: the content of summary.json.
        episodes: the names of the episodes' folders.
        scenes: the path of each episode's scene.
        values: for each metric that was measured, its value in each episode. NaN means "never".
    """

    folder: Path
    summary: dict[str, Any]
    episodes: list[str]
    scenes: list[str]
    values: dict[str, np.ndarray]

    @cached_property
    def config(self) -> CfgNode:
        """The config that the evaluation ran with."""
        return config_from_text(self.summary["config"], str(self.folder / "summary.json"))

    def folder_of(self, episode: str) -> Path:
        """Return the folder of the episode with this name. No name can lead out of the evaluation's folder."""
        return self.folder / "episodes" / Path(episode).name


class Trajectory(NamedTuple):
    """What the robots of an episode really did, as trajectory.csv has it.

    Attributes:
        poses: the true poses [step, robot, (x, y, yaw)], in metres and radians in the scene's own frame.
        actions: the action that led to each step, [step, robot].
        collided: whether the robot collided in that action, [step, robot].
    """

    poses: np.ndarray
    actions: np.ndarray
    collided: np.ndarray


def folder_names(names: Sequence[str]) -> list[str]:
    """Return a folder name for each name. They are safe in file systems and spreadsheets, and differ in any case."""
    folders = []
    taken = set()
    for name in names:
        folder = re.sub(r"[^\w.-]", "_", name)
        folder = folder.encode()[-_MAX_FOLDER_NAME_BYTES:].decode(errors="ignore")
        folder = folder.lstrip(".-")
        while folder.casefold() in taken:
            folder += "_"
        taken.add(folder.casefold())
        folders.append(folder)
    return folders


def write_trajectory(
    folder: Path, poses: np.ndarray, actions: np.ndarray, collided: np.ndarray, heights_m: np.ndarray
) -> None:
    """Write an episode's trajectory.csv, with a line for each step and robot.

    Args:
        folder: the episode's folder.
        poses: [step, robot, (true, estimated), (x, y, yaw)], from the start on, in the scene's own frame.
        actions: the actions that led to steps 1 and later, [step - 1, robot].
        collided: whether the robot collided in each step, [step, robot].
        heights_m: the z of the floor under the robot, [step, robot].
    """
    num_robots = poses.shape[1]
    steps, robots = np.divmod(np.arange(len(poses) * num_robots), num_robots)
    pose_pairs = poses.reshape(len(steps), -1).round(_POSE_DECIMALS)
    action_cells = np.concatenate([np.full(num_robots, np.nan), actions.ravel()])  # No action leads to the start.
    height_cells = heights_m.astype(np.float64).ravel().round(_POSE_DECIMALS)
    table = np.column_stack([steps, robots, pose_pairs, action_cells, collided.ravel(), height_cells])
    (folder / "trajectory.csv").write_bytes(_TRAJECTORY_HEADER + _csv_lines(table).replace(b"nan", b""))


def read_trajectory(folder: Path, num_steps: int) -> Trajectory:
    """Read the trajectory.csv of an episode that took `num_steps` actions. Its rows may have been sorted since."""
    path = folder / "trajectory.csv"
    with _reporting_changes(path):
        rows_by_key = {(float(row["step"]), float(row["agent"])): row for row in csv.DictReader(_table_lines(path))}
        num_robots = 1 + int(max(robot for _, robot in rows_by_key))
        if len(rows_by_key) < (num_steps + 1) * num_robots:
            raise ValueError("it lacks the rows of some steps")
        rows = [rows_by_key[step, robot] for step in range(num_steps + 1) for robot in range(num_robots)]
        poses = np.asarray_chkfinite([[float(row["x"]), float(row["y"]), float(row["yaw"])] for row in rows])
        actions = np.asarray_chkfinite([float(row["action"] or NO_ACTION) for row in rows]).astype(int)
        collided = np.array([float(row["collided"]) for row in rows], bool)
    shape = (num_steps + 1, num_robots)
    return Trajectory(poses=poses.reshape(*shape, -1), actions=actions.reshape(shape), collided=collided.reshape(shape))


def write_by_step(folder: Path, by_step: Mapping[str, np.ndarray]) -> None:
    """Write an episode's steps.csv, with a line for each step and a column for each metric."""
    steps = np.arange(len(by_step["return"]))
    metrics = rounded_as_stored(np.column_stack(list(by_step.values())))
    header = f"step,{','.join(by_step)}\n"
    (folder / "steps.csv").write_bytes(header.encode() + _csv_lines(np.column_stack([steps, metrics])))


def rounded_as_stored(values: np.ndarray) -> np.ndarray:
    """Return float64 values, rounded to the significant digits that steps.csv keeps."""
    values = values.astype(np.float64)
    with np.errstate(all="ignore"):  # 0, infinity and NaN have no scale, and stay as they are.
        scales = 10 ** np.maximum(_METRIC_DIGITS - 1 - np.floor(np.log10(np.abs(values))), 0)
        rounded = np.rint(values * scales) / scales
    return np.where(np.isfinite(rounded), rounded, values)


def _csv_lines(table: np.ndarray) -> bytes:
    """Return a table of float64 as lines of CSV, with each number in its shortest form."""
    # orjson writes numbers ten times as fast as Python does, and a nested list differs from CSV only in its brackets.
    nested_list = orjson.dumps(np.ascontiguousarray(table), option=orjson.OPT_SERIALIZE_NUMPY)
    lines = nested_list[2:-2].replace(b"],[", b"\n") + b"\n"
    lines = lines.replace(b".0,", b",").replace(b".0\n", b"\n")
    not_finite = table[~np.isfinite(table)].tolist()  # JSON has null for all of these.
    return lines.replace(b"null", b"%g") % tuple(not_finite) if not_finite else lines


def read_by_step(folder: Path) -> dict[str, np.ndarray]:
    """Return the columns of an episode's steps.csv, by their names. Its rows may have been sorted since."""
    path = folder / "steps.csv"
    with _reporting_changes(path):
        header, *lines = _table_lines(path)
        table = np.loadtxt(lines, delimiter=",", quotechar='"', ndmin=2)
        columns = dict(zip(next(csv.reader([header])), table.T))
        is_from_scene = {"step", "coverage", "path_m"}.issubset(columns)
        is_from_gymnasium = columns.keys() == {"step", "return"}
        if not (is_from_scene or is_from_gymnasium):
            raise ValueError("it lacks one of the columns step, coverage and path_m")
        order = columns["step"].argsort()
        if (columns["step"][order] != np.arange(len(order))).any():
            raise ValueError("it does not have one row for each step")
    return {name: column[order] for name, column in columns.items()}


def _table_lines(path: Path) -> list[str]:
    """Return the lines of a CSV file that are not blank. Raise a ValueError unless they are a heading and some rows."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [line for line in file if line.strip(", \t\n")]
    if len(lines) < 2:
        raise ValueError("it has no rows")
    if "," not in lines[0]:
        raise ValueError("its first line is not a heading with commas between the columns")
    return lines


@contextmanager
def _reporting_changes(path: Path) -> Iterator[None]:
    """Turn what goes wrong in reading one of an evaluation's CSV files into an InputError that gives the cause."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Run the evaluation again.") from None
    except (ValueError, KeyError, TypeError, OverflowError, csv.Error) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(
            f"{path} is damaged, or was saved in another form: {cause:.200}. Restore it, with commas and decimal "
            "points, or run the evaluation again with --overwrite."
        ) from None


def write_table(path: Path, rows: Sequence[Mapping[str, str | float]]) -> None:
    """Write rows that all have the same keys as a CSV file. NaN is left empty."""
    text = io.StringIO()
    writer = csv.DictWriter(text, fieldnames=list(rows[0]), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({name: _format_cell(value) for name, value in row.items()})
    write_atomically(path, text.getvalue().encode(errors="surrogateescape"))


def write_summary(out: Path, summary: Mapping[str, Any]) -> None:
    """Write summary.json, with the version of its format."""
    content = {**summary, "format_version": FORMAT_VERSION}
    write_atomically(out / "summary.json", json.dumps(content, indent=2) + "\n")


def read_evaluation(out: Path) -> Evaluation:
    """Read a folder that `explore eval` has finished.

    Args:
        out: the folder.

    Returns:
        The evaluation, with its episodes in their original order even if episodes.csv has been sorted since.

    Raises:
        InputError: if the evaluation is missing, unfinished, damaged, or from a later release.
    """
    if (out / UNFINISHED).exists() and not (out / "summary.json").exists():
        raise InputError(_explain_unfinished(out))
    summary = _read_summary(out)
    episodes = list(summary["places"])
    with _reporting_changes(out / "episodes.csv"):
        rows_by_episode = {row["episode"]: row for row in csv.DictReader(_table_lines(out / "episodes.csv"))}
        rows = [rows_by_episode[episode] for episode in episodes]
        values = {name: np.array([_metric_in(row, name) for row in rows]) for name in summary["metrics"]}
        scenes = [row["scene"] for row in rows]
    return Evaluation(folder=out, summary=summary, episodes=episodes, scenes=scenes, values=values)


def _explain_unfinished(out: Path) -> str:
    """Return a message that says whether an unfinished evaluation can be resumed, and what to do."""
    try:
        began_with = Inputs.from_json(json.loads((out / UNFINISHED).read_bytes())).program
    except (ValueError, KeyError, TypeError, AttributeError):
        reason = f"its {UNFINISHED} is damaged"
    else:
        if began_with == program_digest():
            return f"{out} holds an unfinished evaluation. Its `explore eval` command, given again, finishes it."
        reason = "the source code of this program has changed since" if began_with else "an earlier release began it"
    return (
        f"{out} holds an unfinished evaluation that cannot be resumed, because {reason}. "
        "Add --overwrite to its `explore eval` command to run every episode again."
    )


def _read_summary(out: Path) -> dict[str, Any]:
    """Return the content of an evaluation's summary.json."""
    damaged = InputError(f"{out / 'summary.json'} is damaged. Evaluate again with --overwrite.")
    try:
        summary = json.loads((out / "summary.json").read_bytes())
        version = summary["format_version"]
        is_too_new = version > FORMAT_VERSION
    except (FileNotFoundError, NotADirectoryError) as error:
        trial = min([*out.glob("seed-*/summary.json"), *out.glob("*/seed-*/summary.json")], default=None)
        if trial is not None:
            raise InputError(f"{out} holds a sweep's evaluations. Name one of them, such as {trial.parent}.") from None
        raise InputError(f"{out} is not a folder written by `explore eval`: {error.filename} is missing.") from None
    except (ValueError, KeyError, TypeError):
        raise damaged from None
    if is_too_new:
        raise InputError(f"{out} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade it.")
    if not _REQUIRED_SUMMARY_KEYS.issubset(summary) or not isinstance(summary["places"], dict):
        raise damaged
    try:
        _drop_intervals_of_one_episode(summary)
    except (KeyError, TypeError, AttributeError):
        raise damaged from None
    return summary


def _drop_intervals_of_one_episode(summary: dict[str, Any]) -> None:
    """Remove the intervals of zero width that earlier releases stored for a single episode."""
    groups = [summary, *summary.get("by_size", {}).values(), *summary.get("by_class", {}).values()]
    for group in groups:
        if group["episodes"] != 1:
            continue
        for entry in group["metrics"].values():
            interval = entry["ci95"]
            if interval and interval[0] == interval[1]:
                entry["ci95"] = None


def _metric_in(row: Mapping[str, str], metric: str) -> float:
    """Return a metric from a row of episodes.csv. It is NaN, which means "never", if it may be empty and is."""
    cell = row[metric]
    is_a_tasks_own = metric not in DESCRIPTIONS
    with suppress(ValueError, TypeError):
        value = float(math.nan if cell == "" else cell)
        if not math.isnan(value) or is_a_tasks_own or metric.startswith(TIME_TO_EVENT_PREFIXES):
            return value
    raise ValueError(f"the {metric} of episode {row['episode']} is {cell!r}, which is no number")


def _format_cell(value: str | float) -> str:
    if isinstance(value, str):
        # A spreadsheet would run a path that starts like a formula. With "./" it stays text, and is the same path.
        return f"./{value}" if value.startswith(_FORMULA_STARTS) else value
    return "" if math.isnan(value) else f"{value:.10g}"
