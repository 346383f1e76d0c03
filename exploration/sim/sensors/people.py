"""Showing people to the sensors, by drawing them into a copy of the floor plan that the renderers read."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from exploration.sim.scene import CELL_M, PERSON_HEIGHT_M, PERSON_RADIUS_M, Scene, Thing, to_height_cm
from mapper.frames import cell_of


class PeopledScene:
    """One robot's copy of a scene, in which people stand as upright cylinders.

    Args:
        empty_scene: The scene without people. It is not changed.

    Attributes:
        scene: The copy. It has no glass, so that its `height_cm` is what the sensors see.
    """

    def __init__(self, empty_scene: Scene) -> None:
        self._empty_scene = empty_scene
        self.scene = replace(
            empty_scene, height_cm=empty_scene.opaque_height_cm.copy(), things=empty_scene.things.copy(), glass=None
        )
        reach_cells = round(PERSON_RADIUS_M / CELL_M)
        ys, xs = np.mgrid[-reach_cells : reach_cells + 1, -reach_cells : reach_cells + 1]
        is_in_body = np.hypot(xs, ys) < reach_cells
        self._width = empty_scene.height_cm.shape[1]
        self._body_offsets = (ys * self._width + xs)[is_in_body]
        self._drawn_cells = np.zeros(0, np.int64)

    def draw(self, people: np.ndarray) -> None:
        """Move the people to these places, [person, (x, y)] in metres in the grid frame, where a person must fit."""
        self.scene.height_cm.flat[self._drawn_cells] = self._empty_scene.opaque_height_cm.flat[self._drawn_cells]
        self.scene.things.flat[self._drawn_cells] = self._empty_scene.things.flat[self._drawn_cells]
        cell_xs, cell_ys = cell_of(people, CELL_M).T
        self._drawn_cells = np.add.outer(cell_ys * self._width + cell_xs, self._body_offsets).ravel()
        self.scene.height_cm.flat[self._drawn_cells] = to_height_cm(PERSON_HEIGHT_M)
        self.scene.things.flat[self._drawn_cells] = Thing.PERSON
