"""From where in a floor plan an object can be seen. Everything is in the grid frame."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from exploration.sim.categories import label_of_category
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M, to_height_cm
from exploration.sim.sensors.labels import labels_of_things
from exploration.sim.sensors.ray_casting import cast_ray
from mapper.kernels import kernel


def object_labels(layout: Layout, classes: Sequence[str]) -> np.ndarray:
    """Return the label of the object on each cell of a floor, uint8 [y, x]. Label 1 is the first of `classes`."""
    region = layout.region
    if region is None:
        return labels_of_things(classes)[layout.scene.things]
    labels = [label_of_category(name, classes) for name in region.class_names]
    return np.array([*labels, 0], np.uint8)[region.class_ids[layout.floor_number]]


class ObjectVisibility:
    """Tests for a line of sight to some objects. The robot may turn to look, and sees over what is lower than its eye.

    Args:
        layout: The region that the robot can reach.
        objects: The cells that the objects cover, bool [y, x].
        eye_height_m: The camera's height above the floor.
    """

    def __init__(self, layout: Layout, objects: np.ndarray, eye_height_m: float) -> None:
        self._layout = layout
        self._objects = objects.view(np.uint8)
        self._eye_height_cm = to_height_cm(eye_height_m)
        # The objects do not hide themselves or each other.
        self._occluder_height_cm = np.where(objects, np.uint8(0), layout.scene.height_cm)
        is_outline = self._objects > cv2.erode(self._objects, np.ones((3, 3), np.uint8))
        outline_cells = np.ascontiguousarray(np.argwhere(is_outline)[:, ::-1])
        self._outline_points = outline_cells + 0.5

    def is_visible_from(self, point: np.ndarray, within_m: float = np.inf) -> bool:
        """Return whether some part of an object, at most `within_m` away, can be seen from a point (x, y) in metres."""
        x, y = point[:2] / CELL_M
        return _sees_any(self._occluder_height_cm, self._eye_height_cm, self._outline_points, x, y, within_m / CELL_M)

    def places(self, within_m: float) -> np.ndarray:
        """Return the flat indices of the cells where the robot can stand and see an object at most `within_m` away."""
        max_range_cells = within_m / CELL_M
        distances_cells = cv2.distanceTransform(1 - self._objects, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        candidates = np.flatnonzero(self._layout.fits & (distances_cells <= max_range_cells))
        sees_object = _sees_any_from_cells(
            self._occluder_height_cm, self._eye_height_cm, self._outline_points, candidates, max_range_cells
        )
        return candidates[sees_object]


@kernel
def _sees_any_from_cells(
    height_cm: np.ndarray, eye_height_cm: int, targets: np.ndarray, cells: np.ndarray, max_range_cells: float
) -> np.ndarray:
    """Return `_sees_any` for the centre of each of some cells, which are given as flat indices."""
    width = height_cm.shape[1]
    sees_target = np.empty(len(cells), np.bool_)
    for index, cell in enumerate(cells):
        x, y = cell % width + 0.5, cell // width + 0.5
        sees_target[index] = _sees_any(height_cm, eye_height_cm, targets, x, y, max_range_cells)
    return sees_target


@kernel
def _sees_any(
    height_cm: np.ndarray, eye_height_cm: int, targets: np.ndarray, x: float, y: float, max_range_cells: float
) -> bool:
    """Return whether any of `targets` [n, (x, y)] is in range and in sight of (x, y). Lengths are in cells."""
    for index in range(len(targets)):
        dx, dy = targets[index, 0] - x, targets[index, 1] - y
        if dx * dx + dy * dy <= max_range_cells * max_range_cells:
            distance = np.sqrt(dx * dx + dy * dy)
            if cast_ray(height_cm, eye_height_cm, x, y, dx / distance, dy / distance, distance) >= distance:
                return True
    return False
