"""The files of an evaluation folder; docs/files.md describes them."""

from __future__ import annotations

import csv
import io
import json
import math
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from exploration.files import write_atomically
from mapper.errors import InputError
from mapper.frames import compose, window_around
from mapper.occupancy import OccupancyMap

FORMAT_VERSION = 1
_POSE_COLUMNS = ("x", "y", "yaw", "est_x", "est_y", "est_yaw")


@dataclass(frozen=True)
class EpisodeRecord:
    """What is kept of an episode, in the frame of the scene's grid, whose pose in the scene's frame is `grid_origin`.

    `poses` is [step, (true, estimated), (x, y, yaw)], from the start on; `actions` and `collided` are one shorter.
    """

    poses: np.ndarray
    actions: np.ndarray
    collided: np.ndarray
    coverage: np.ndarray
    made: OccupancyMap
    layout: OccupancyMap
    seen: np.ndarray
    height_cm: np.ndarray
    grid_origin: np.ndarray


@dataclass(frozen=True)
class EpisodeDrawing:
    """What pictures need. The arrays [y, x] are on the scene's grid, and the paths [step, (x, y)] in its frame."""

    made: np.ndarray
    layout: np.ndarray
    seen: np.ndarray
    height_cm: np.ndarray
    path_m: np.ndarray
    coverage: np.ndarray
    cell_m: np.ndarray


def folder_names(names: Sequence[str]) -> list[str]:
    """Names that are safe on any file system and in any spreadsheet, and that differ even where case is ignored."""
    folders: dict[str, str] = {}
    for name in names:
        folder = re.sub(r"[^\w.-]", "_", name).lstrip(".-")[-120:]
        while folder.casefold() in folders:
            folder += "_"
        folders[folder.casefold()] = folder
    return list(folders.values())


def write_episode(folder: Path, record: EpisodeRecord) -> None:
    made, layout = record.made, record.layout
    made.resampled(window_around(made.corners_m, made.cell_m), made.cell_m).trimmed().placed_at(
        record.grid_origin
    ).save(folder / "map.yaml")
    poses = compose(record.grid_origin, record.poses).reshape(-1, 6).tolist()
    events = zip(["", *record.actions.tolist()], [0, *record.collided.astype(int).tolist()])
    line = "%d,0" + ",%.5f" * 6 + ",%s,%d\n"
    lines = [line % (step, *pose, *event) for step, (pose, event) in enumerate(zip(poses, events))]
    header = f"step,agent,{','.join(_POSE_COLUMNS)},action,collided\n"
    (folder / "trajectory.csv").write_text(header + "".join(lines), encoding="utf-8")
    on_scene = made.resampled(np.array([0, 0, *layout.cells.shape[::-1]]), layout.cell_m).cells
    drawing = EpisodeDrawing(
        on_scene,
        layout.cells,
        record.seen,
        record.height_cm,
        record.poses[:, 0, :2],
        record.coverage,
        np.array(layout.cell_m),
    )
    # np.savez_compressed at its fixed level would take a tenth as long as the episode itself.
    with zipfile.ZipFile(folder / "drawing.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in vars(drawing).items():
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, array)


def read_drawing(folder: Path) -> EpisodeDrawing:
    try:
        with np.load(folder / "drawing.npz", allow_pickle=False) as arrays:
            return EpisodeDrawing(**arrays)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{folder / 'drawing.npz'} is missing or damaged. Run the evaluation again.") from None


def write_results(out: Path, rows: Sequence[Mapping[str, str | float]], summary: Mapping[str, Any]) -> None:
    table = io.StringIO()
    writer = csv.DictWriter(table, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    write_atomically(out / "episodes.csv", table.getvalue().encode(errors="surrogateescape"))
    write_atomically(out / "summary.json", json.dumps({**summary, "format_version": FORMAT_VERSION}, indent=2) + "\n")


def read_results(out: Path) -> tuple[list[dict[str, str]], dict[str, Any]]:
    """The rows of episodes.csv, and summary.json."""
    try:
        summary = json.loads((out / "summary.json").read_text(encoding="utf-8-sig"))
        with (out / "episodes.csv").open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = list(csv.DictReader(file))
        version = summary["format_version"]
    except FileNotFoundError as error:
        raise InputError(f"{out} is not a folder written by `explore eval`: {error.filename} is missing.") from None
    except (ValueError, KeyError, TypeError, csv.Error):
        raise InputError(f"{out}: summary.json or episodes.csv is damaged. Evaluate again with --overwrite.") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{out} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade it.")
    if not rows or not {"episode", "scene", *summary["metrics"]} <= rows[0].keys():
        raise InputError(f"{out / 'episodes.csv'} no longer has the rows and comma-separated columns it was given.")
    return rows, summary


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        # A spreadsheet would run a path that starts like a formula; "./" keeps it text, and the same path.
        return f"./{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return "" if math.isnan(value) else f"{value:.10g}"
