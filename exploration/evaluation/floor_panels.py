"""Laying the floors of a building side by side in a recording, the lowest on the left, so that pictures show all."""

from __future__ import annotations

import numpy as np

from exploration.metrics.map_confusion import CHANGE_X, true_kinds
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M

#: A path that jumps this far from one step to the next has gone to another floor's panel.
PANEL_JUMP_M = 3.0


def panel_kinds(layout: Layout) -> np.ndarray:
    """Return the true kinds [y, x] of all floors of a layout's building, side by side."""
    return np.hstack([true_kinds(floor) for floor in layout.floors])


def into_panel(points_m: np.ndarray, floor: Layout) -> np.ndarray:
    """Return points [..., (x, ...)] in the frame of the scene's grid, moved to the panel of a floor."""
    if not floor.floor_number:
        return points_m
    moved_m = points_m.copy()
    moved_m[..., 0] += floor.floor_number * _width_cells(floor) * CELL_M
    return moved_m


def changes_into_panel(changes: np.ndarray, floor: Layout) -> np.ndarray:
    """Return changed cells [cell, (x, y, class)] moved to the panel of a floor, without those that lie beside it."""
    if floor.region is None or len(floor.region.plans) == 1:
        return changes
    width = _width_cells(floor)
    changes = changes[(changes[:, CHANGE_X] >= 0) & (changes[:, CHANGE_X] < width)]
    changes[:, CHANGE_X] += floor.floor_number * width
    return changes


def split_by_panel(path_m: np.ndarray) -> list[np.ndarray]:
    """Return the stretches of a path [step, (x, ...)] that each lie on one floor's panel."""
    return np.split(path_m, np.flatnonzero(np.abs(np.diff(path_m[:, 0])) > PANEL_JUMP_M) + 1)


def _width_cells(floor: Layout) -> int:
    return floor.map.cells.shape[1]
