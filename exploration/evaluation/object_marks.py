"""Objects in a recording: the classes on the agent's map, and where the wanted ones really are."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from exploration.envs.datasets.layouts import view_cells
from exploration.evaluation.recording import LAST_PLAIN_CLASS
from exploration.rollout.loop import StepContext
from exploration.sim.scene import CELL_M
from exploration.sim.sensors.labels import labels_of_things
from mapper.frames import join_windows, window_around


def targets_of(context: StepContext, row: int, classes: Sequence[str]) -> np.ndarray:
    """[target, (x, y)]: the task's goal, or the middle of each instance, or of each patch of listed view points."""
    truth, layout = context.truth, context.truth.layouts[row]
    if "target" not in context.observation:
        return truth.goals[row, None][np.isfinite(truth.goals[row, :1])]
    wanted = (labels_of_things(classes)[layout.scene.things] == context.observation["target"][row]).view(np.uint8)
    if listed := truth.episodes[row].listed:
        wanted.put(view_cells(layout, listed), 1)
        wanted = cv2.dilate(wanted, np.ones((9, 9), np.uint8))
    return (cv2.connectedComponentsWithStats(wanted)[3][1:] + 0.5) * CELL_M


class ObjectMarks:
    """Lays one map's classes over the changes to its cells. A cell that holds an object shows nothing else."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._plain, self._labels = np.zeros((2, *shape), np.uint8)
        self._window: np.ndarray | None = None

    def over(self, changes: np.ndarray, context: StepContext, row: int, refresh: bool) -> np.ndarray:
        """The classes themselves are looked at only on a `refresh`."""
        assert context.perceived is not None
        window, size = context.perceived.windows[row], self._labels.shape[::-1]
        self._window = window if self._window is None else join_windows(self._window, window)
        inside = np.flatnonzero(((changes[:, :2] >= 0) & (changes[:, :2] < size)).all(axis=1))
        x, y, classes = changes[inside].T
        self._plain[y, x] = classes
        changes = np.delete(changes, inside[self._labels[y, x] > 0], axis=0)
        return np.concatenate([changes, self._refreshed(context, row)]) if refresh else changes

    def _refreshed(self, context: StepContext, row: int) -> np.ndarray:
        assert context.state.maps is not None
        grids = context.state.maps.grids
        made = grids.objects(row).placed_at(context.truth.starts[row])
        touched = grids.objects(row, self._window).placed_at(context.truth.starts[row]).corners_m
        window, self._window = window_around(touched, CELL_M).clip(0, self._labels.shape[::-1] * 2), None
        if (window[:2] == window[2:]).any():
            return np.zeros((0, 3), np.int16)
        part, now = np.s_[window[1] : window[3], window[0] : window[2]], made.resampled(window, CELL_M).cells
        y, x = np.nonzero(now != self._labels[part])
        self._labels[part], shown = now, np.where(now[y, x], LAST_PLAIN_CLASS + now[y, x], self._plain[part][y, x])
        return np.column_stack([x + window[0], y + window[1], shown]).astype(np.int16)
