"""A recording, packed small for the report's player. page/player.js unpacks it."""

from __future__ import annotations

import base64
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from exploration.evaluation.recording import Recording, Snapshot
from exploration.viz.canvas import Canvas
from exploration.viz.palette import object_colours

_SHOWN = (
    "coverage",
    "distance_to_goal_m",
    "path_m",
    "collisions",
    "map_accuracy_m2",
    "map_error_m2",
    "pose_error_m",
    "overlap",
)
_SHEET_COLUMNS, _CAMERA_QUALITY = 32, 70
_USUAL_FRAME_BYTES, _LEAST_FRAMES = 900, 8


def pack(recording: Recording, by_step: Mapping[str, np.ndarray], canvas: Canvas, most_bytes: int) -> dict[str, Any]:
    """Poses and metrics are kept for every step; snapshots and maps for as many as fit."""
    shots, count = recording.snapshots, max(most_bytes // _USUAL_FRAME_BYTES, _LEAST_FRAMES)
    while True:
        kept = [*shots[: -1 : math.ceil(len(shots) / count)], shots[-1]]
        packed = _packed(recording, by_step, canvas, kept)
        size = len(packed["data"]) + len(packed["cameras"])
        if size <= most_bytes or count <= _LEAST_FRAMES:
            return packed
        count = max(int(len(kept) * min(0.7, (most_bytes / size) ** 2)), _LEAST_FRAMES)


def _packed(
    recording: Recording, by_step: Mapping[str, np.ndarray], canvas: Canvas, shots: Sequence[Snapshot]
) -> dict[str, Any]:
    ends = [0, *(shot.step + 1 for shot in shots)]
    changes = [_last_changes(canvas, recording.changes[start:end]) for start, end in zip(ends, ends[1:])]
    places, classes = map(np.concatenate, zip(*changes))
    frames = [(shot.step, len(own), len(shot.plan), len(shot.heat)) for shot, (own, _) in zip(shots, changes)]
    heat = [shot.heat / [1, 1, 1, shot.heat[:, 3].max(initial=1e-9)] for shot in shots]
    metrics = [name for name in _SHOWN if name in by_step]
    # Each table [row, column] comes with the number of steps to a unit that it is rounded to.
    tables = {
        "poses": (np.array(recording.poses).reshape(len(recording.poses), -1), 100),
        "metrics": (np.column_stack([by_step[name] for name in metrics]), 1000),
        "frames": (np.array(frames), 1),
        "places": (places[:, None], 1),
        "goals": (np.nan_to_num([shot.goal for shot in shots]), 50),
        "plans": (np.concatenate([shot.plan for shot in shots]), 20),
        "heat": (np.concatenate(heat), 20),
    }
    grids = {"kinds": canvas.kinds, "classes": classes, "egos": np.array([shot.ego for shot in shots])}
    data = b"".join([*(_differences(table * scale) for table, scale in tables.values()), *map(bytes, grids.values())])
    return {
        "window": canvas.window.tolist(),
        "mapped": recording.mapped,
        "targets": recording.targets.tolist(),
        "wanted": recording.wanted,
        "objects": object_colours(recording),
        "metricNames": metrics,
        "tables": {name: [*table.shape, scale] for name, (table, scale) in tables.items()},
        "grids": {name: grid.size for name, grid in grids.items()},
        "data": base64.b64encode(zlib.compress(data)).decode(),
        "camera": shots[0].camera.shape,
        "cameras": base64.b64encode(_sheet([shot.camera for shot in shots])).decode(),
    }


def _last_changes(canvas: Canvas, changes: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """One for each cell, in the order of the cells."""
    places, classes = canvas.places(np.concatenate(changes)[::-1])
    unique, last = np.unique(places, return_index=True)
    return unique, classes[last]


def _differences(table: np.ndarray) -> bytes:
    """Down each column, as int32, with all lowest bytes first: that leaves long runs."""
    steps = np.diff(table.round().astype(np.int64).T, prepend=0).astype("<i4").ravel()
    return steps.view(np.uint8).reshape(-1, 4).T.tobytes()


def _sheet(images: Sequence[np.ndarray]) -> bytes:
    """Side by side in rows, as a WebP image."""
    columns = max(min(_SHEET_COLUMNS, len(images)), math.isqrt(len(images)))
    filled = [*images, *[images[-1]] * (-len(images) % columns)]
    sheet = np.vstack([np.hstack(filled[first : first + columns]) for first in range(0, len(filled), columns)])
    return cv2.imencode(
        ".webp", sheet[..., ::-1] if sheet.ndim == 3 else sheet, [cv2.IMWRITE_WEBP_QUALITY, _CAMERA_QUALITY]
    )[1].tobytes()
