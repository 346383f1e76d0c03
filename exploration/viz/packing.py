"""Packing of a recording into few bytes, for the report's player. page/unpack.js does the reverse.

A packed episode is a dict that can be written as JSON. Its `data` is one compressed block that holds first the tables,
which are numbers rounded to integers, and then the grids, which are bytes. Its `cameras` is one image that holds all
camera images side by side. The player calls a snapshot that was kept a frame.
"""

from __future__ import annotations

import base64
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from exploration.evaluation.files import Trajectory
from exploration.evaluation.recording import HEAT_WEIGHT, Recording, Snapshot
from exploration.metrics.scorer import TRUE_POSE
from exploration.sim.scene import CELL_M
from exploration.viz.canvas import Canvas, floor_window
from exploration.viz.palette import object_colours
from mapper.frames import compose, relative
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN

#: The metrics that the player shows at each step, if the episode has them.
_PLAYER_METRICS = (
    "success",
    "spl",
    "coverage",
    "distance_to_goal_m",
    "path_m",
    "collisions",
    "map_accuracy_m2",
    "map_error_m2",
    "pose_error_m",
    "overlap",
)
#: The overview of the whole building is coarsened to at most this many pixels along a side.
_MAX_OVERVIEW_PIXELS = 800
_SPRITE_SHEET_COLUMNS = 32
_WEBP_QUALITY = 70
_TYPICAL_FRAME_BYTES = 900
_MIN_FRAMES = 8
_MAX_FRACTION_KEPT_ON_RETRY = 0.7


class _Table(NamedTuple):
    """Numbers [row, column], which are stored as the integers nearest to `values * scale`."""

    values: np.ndarray
    scale: int


def pack(
    recording: Recording, by_step: Mapping[str, np.ndarray], trajectory: Trajectory, canvas: Canvas, max_bytes: int
) -> dict[str, Any]:
    """Pack an episode. Poses and metrics are kept for every step, and snapshots and maps for as many steps as fit.

    Args:
        recording: the episode's recording.
        by_step: the episode's metrics at each step, rounded as they are to be shown.
        trajectory: the episode's actions and collisions, and its poses in the scene's own frame.
        canvas: gives the window of the scene to show cell by cell.
        max_bytes: the size to keep to. It is exceeded if even a few frames need more.
    """
    snapshots = recording.snapshots
    num_frames = max(max_bytes // _TYPICAL_FRAME_BYTES, _MIN_FRAMES)
    while True:
        stride = math.ceil(len(snapshots) / num_frames)
        frames = [*snapshots[:-1:stride], snapshots[-1]]
        packed = _pack_frames(recording, by_step, trajectory, canvas, frames)
        num_bytes = len(packed["data"]) + len(packed["cameras"])
        if num_bytes <= max_bytes or num_frames <= _MIN_FRAMES:
            return packed
        # The size falls more slowly than the number of frames does, so the ratio is squared.
        fraction_kept = min(_MAX_FRACTION_KEPT_ON_RETRY, (max_bytes / num_bytes) ** 2)
        num_frames = max(int(len(frames) * fraction_kept), _MIN_FRAMES)


def _pack_frames(
    recording: Recording,
    by_step: Mapping[str, np.ndarray],
    trajectory: Trajectory,
    canvas: Canvas,
    frames: Sequence[Snapshot],
) -> dict[str, Any]:
    """Pack an episode with exactly these of its snapshots."""
    changed_cells, new_classes = _changes_by_frame(recording, canvas, frames)
    frame_rows = [
        (frame.step, len(cells), len(frame.plan), len(frame.heat)) for frame, cells in zip(frames, changed_cells)
    ]
    metric_names = [name for name in _PLAYER_METRICS if name in by_step]
    overview, overview_window = _overview(recording.kinds)
    panel_width_m = recording.kinds.shape[1] * CELL_M / len(recording.floor_levels_m)
    tables = {
        "poses": _Table(np.array(recording.poses).reshape(len(recording.poses), -1), scale=100),
        "metrics": _Table(np.column_stack([by_step[name] for name in metric_names]), scale=1000),
        "actions": _Table(trajectory.actions, scale=1),
        "collided": _Table(trajectory.collided, scale=1),
        "frames": _Table(np.array(frame_rows), scale=1),
        "changedCells": _Table(np.concatenate(changed_cells)[:, None], scale=1),
        "goals": _Table(np.nan_to_num([frame.goal for frame in frames]), scale=50),
        "plans": _Table(np.concatenate([frame.plan for frame in frames]), scale=20),
        "heat": _Table(np.concatenate([_with_relative_weights(frame.heat) for frame in frames]), scale=20),
    }
    grids = {
        "kinds": canvas.kinds,
        "overview": overview,
        "newClasses": np.concatenate(new_classes),
        "egos": np.array([frame.ego for frame in frames]),
    }
    blocks = [_delta_encoded(table) for table in tables.values()] + [grid.tobytes() for grid in grids.values()]
    return {
        "window": canvas.window.tolist(),
        "overviewWindow": overview_window,
        "overviewShape": overview.shape,
        "gridOrigin": _grid_origin(recording, trajectory, panel_width_m).tolist(),
        "floorLevelsM": list(recording.floor_levels_m),
        "panelWidthM": panel_width_m,
        "mapped": recording.mapped,
        "targets": recording.targets.tolist(),
        "wanted": recording.wanted,
        "objects": object_colours(recording),
        "metricNames": metric_names,
        "tables": {name: [*table.values.shape, table.scale] for name, table in tables.items()},
        "grids": {name: grid.size for name, grid in grids.items()},
        "data": base64.b64encode(zlib.compress(b"".join(blocks))).decode(),
        "cameraShape": frames[0].camera.shape,
        "cameras": base64.b64encode(_sprite_sheet([frame.camera for frame in frames])).decode(),
    }


def _grid_origin(recording: Recording, trajectory: Trajectory, panel_width_m: float) -> np.ndarray:
    """Return the pose of the scene's grid in the scene's own frame. It follows from the start, which both hold."""
    x, y, yaw = recording.poses[0][0, TRUE_POSE].tolist()
    start_in_grid = np.array([x % panel_width_m, y, yaw])  # A building's floors lie side by side.
    return compose(trajectory.poses[0, 0], relative(start_in_grid, np.zeros(3)))


def _overview(kinds: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Return the whole building's true layout, coarsened so that its walls stay, and the window that this covers."""
    x0, y0, x1, y1 = floor_window(kinds).clip(min=0).tolist()
    building = kinds[y0:y1, x0:x1]
    layout = np.where((building == FREE) | (building == OCCUPIED), building, np.uint8(UNKNOWN))
    cells_per_pixel = math.ceil(max(layout.shape) / _MAX_OVERVIEW_PIXELS)
    for axis in (0, 1):
        layout = np.maximum.reduceat(layout, np.arange(0, layout.shape[axis], cells_per_pixel), axis=axis)
    height, width = layout.shape
    return layout, [x0, y0, x0 + width * cells_per_pixel, y0 + height * cells_per_pixel]


def _changes_by_frame(
    recording: Recording, canvas: Canvas, frames: Sequence[Snapshot]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return, for each frame, the sorted flat indices of the cells that changed since the last, and their classes."""
    changed_cells = []
    new_classes = []
    first_step = 0
    for frame in frames:
        # `np.unique` finds a cell's first entry, and it is the last change that holds.
        latest_first = np.concatenate(recording.changes[first_step : frame.step + 1])[::-1]
        flat_indices, classes = canvas.locate(latest_first)
        cells, entries = np.unique(flat_indices, return_index=True)
        changed_cells.append(cells)
        new_classes.append(classes[entries])
        first_step = frame.step + 1
    return changed_cells, new_classes


def _with_relative_weights(heat: np.ndarray) -> np.ndarray:
    """Return a copy of a heat map in which the largest weight is 1."""
    scaled = heat.astype(float)
    scaled[:, HEAT_WEIGHT] /= heat[:, HEAT_WEIGHT].max(initial=1e-9)
    return scaled


def _delta_encoded(table: _Table) -> bytes:
    """Return the differences down each column as int32: first the lowest byte of all, then the next, and so on.

    Most differences are small, so this order gives long runs of equal bytes, which compress well.
    """
    columns = (table.values * table.scale).round().astype(np.int64).T
    differences = np.diff(columns, prepend=0).astype("<i4").ravel()
    bytes_by_number = differences.view(np.uint8).reshape(-1, differences.itemsize)
    return bytes_by_number.T.tobytes()


def _sprite_sheet(images: Sequence[np.ndarray]) -> bytes:
    """Return a WebP image that holds grey or RGB images of one size, row by row. The last image fills up its row."""
    columns = max(min(_SPRITE_SHEET_COLUMNS, len(images)), math.isqrt(len(images)))
    padding = [images[-1]] * (-len(images) % columns)
    padded = [*images, *padding]
    sheet = np.vstack([np.hstack(padded[first : first + columns]) for first in range(0, len(padded), columns)])
    if sheet.ndim == 3:
        sheet = sheet[..., ::-1]  # OpenCV takes BGR.
    _, webp = cv2.imencode(".webp", sheet, [cv2.IMWRITE_WEBP_QUALITY, _WEBP_QUALITY])
    return webp.tobytes()
