"""Objects in a recording: the classes on the agent's semantic map, and where the wanted objects really are."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from exploration.envs.datasets.layouts import view_cells
from exploration.evaluation.floor_panels import into_panel
from exploration.evaluation.recording import LAST_OCCUPANCY_CLASS
from exploration.metrics.floors import layout_at
from exploration.metrics.map_confusion import CHANGE_X, CHANGE_Y, no_changes
from exploration.rollout.loop import StepContext
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from exploration.sim.sensors.visibility import object_labels
from mapper.frames import join_windows, window_around

#: Listed view points are dilated with a square of this side, so that those around one object join into one patch.
_VIEW_POINT_DILATION_CELLS = 9


def target_positions(context: StepContext, row: int, class_names: Sequence[str]) -> np.ndarray:
    """Return where the targets of an episode are, as [target, (x, y)] in metres on the panels of their floors.

    In ObjectNav these are the centres of the wanted objects, or of the patches of view points that an episode file
    lists. In any other task, the only target is the goal, if there is one.
    """
    truth = context.truth
    if "target" not in context.observation:
        goal = truth.goals[row]
        if not np.isfinite(goal[0]):
            return np.zeros((0, 2))
        goal_elevation_m = np.nan_to_num(truth.goal_heights_m[row] - truth.start_heights_m[row])
        return into_panel(np.array([goal]), layout_at(truth, row, goal_elevation_m))
    floors = truth.layouts[row].floors
    return np.concatenate([into_panel(_object_centres(context, row, floor, class_names), floor) for floor in floors])


def _object_centres(context: StepContext, row: int, layout: Layout, class_names: Sequence[str]) -> np.ndarray:
    """Return the centres [target, (x, y)] of the wanted objects, or of their listed view points, on one floor."""
    labels = object_labels(layout, class_names)
    is_target = (labels == context.observation["target"][row]).view(np.uint8)
    listed = context.truth.episodes[row].listed
    if listed is not None:
        is_target.put(view_cells(layout, listed), 1)
        is_target = cv2.dilate(is_target, np.ones((_VIEW_POINT_DILATION_CELLS, _VIEW_POINT_DILATION_CELLS), np.uint8))
    _, _, _, centroids = cv2.connectedComponentsWithStats(is_target)
    return (centroids[1:] + 0.5) * CELL_M  # The first component is the background.


class ObjectMarks:
    """Merges the objects on one agent's semantic map into the recorded changes of its occupancy map.

    A cell that holds an object shows only that object. If the object goes, the cell shows its occupancy again.

    Args:
        shape: the shape (height, width) of the scene's grid.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._occupancy = np.zeros(shape, np.uint8)
        self._labels = np.zeros(shape, np.uint8)  # 0 where there is no object
        # The window of the agent's map that may have changed since the labels were last read.
        self._unread_window: np.ndarray | None = None

    def merge(self, changes: np.ndarray, context: StepContext, row: int, read_labels: bool) -> np.ndarray:
        """Return a step's changes without those that an object hides, followed by the changes of the objects.

        Args:
            changes: the step's changes of occupancy, [cell, (x, y, class)].
            context: the step.
            row: the robot's row in the batch.
            read_labels: whether to look for changes of the objects. That is slow, so it is done only for a snapshot.
        """
        assert context.perceived is not None
        window = context.perceived.windows[row]
        self._unread_window = window if self._unread_window is None else join_windows(self._unread_window, window)

        height, width = self._labels.shape
        x = changes[:, CHANGE_X]
        y = changes[:, CHANGE_Y]
        in_scene = np.flatnonzero((x >= 0) & (x < width) & (y >= 0) & (y < height))
        x, y, classes = changes[in_scene].T
        self._occupancy[y, x] = classes
        under_objects = in_scene[self._labels[y, x] > 0]
        visible_changes = np.delete(changes, under_objects, axis=0)
        if not read_labels:
            return visible_changes
        return np.concatenate([visible_changes, self._label_changes(context, row)])

    def _label_changes(self, context: StepContext, row: int) -> np.ndarray:
        """Read the labels in the unread window, and return the cells [cell, (x, y, class)] whose label has changed."""
        assert context.state.maps is not None
        grids = context.state.maps.grids
        start = context.truth.starts[row]
        unread_corners_m = grids.objects(row, self._unread_window).placed_at(start).corners_m
        self._unread_window = None
        height, width = self._labels.shape
        window = window_around(unread_corners_m, CELL_M).clip(0, (width, height, width, height))
        x0, y0, x1, y1 = window
        if x0 == x1 or y0 == y1:
            return no_changes()

        labels = grids.objects(row).placed_at(start).resampled(window, CELL_M).cells
        y, x = np.nonzero(labels != self._labels[y0:y1, x0:x1])
        self._labels[y0:y1, x0:x1] = labels
        new_labels = labels[y, x]
        classes = np.where(new_labels > 0, LAST_OCCUPANCY_CLASS + new_labels, self._occupancy[y + y0, x + x0])
        return np.column_stack([x + x0, y + y0, classes]).astype(np.int16)
