"""Keeping Habitat's robot, which climbs whatever its navigation mesh covers, off what ours does not climb."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import numpy as np

from exploration.envs.datasets.habitat_axes import Point
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from exploration.sim.surface import NOWHERE
from mapper.frames import cell_of

#: Ground that is within this of a height is level with it. A riser is higher.
SAME_LEVEL_M = 0.1
# Two points of a navigation mesh over one level floor differ in height by up to one of its cells, which is 0.2 m.
_SAME_NAVMESH_LEVEL_M = 0.25


class Fence:
    """Decides which of Habitat's moves one robot may make in one episode.

    In a floor plan, it stays off the furniture. In a mesh, a robot that takes no stairs stays on the surface of its
    region, or level with it: Habitat's also gets through gaps that are too narrow for ours, and may go on doing so.

    Args:
        layout: The floor on which the episode starts.
        stairs: Whether the robot takes stairs.
    """

    def __init__(self, layout: Layout, stairs: bool) -> None:
        self._layout = layout
        self._stairs = stairs
        #: The height at which the robot last stood in its region. One that starts on stairs has none, and may leave.
        self._level_m: float | None = None

    def admit(self, feet: Point) -> bool:
        """Return whether the robot may go to a point on the ground, in the scene's own frame. If so, it does."""
        scene, region = self._layout.scene, self._layout.region
        point = scene.in_grid_frame(np.array(feet))
        if region is None:
            x, y = cell_of(point, CELL_M).clip(0, np.array(scene.height_cm.shape[::-1]) - 1)
            return bool(scene.height_cm[y, x] == 0)
        if self._stairs:
            return True
        if region.surface.patch_under(point) != NOWHERE:
            self._level_m = point[2]
        return self._level_m is None or bool(abs(point[2] - self._level_m) <= SAME_LEVEL_M)

    def goals_within(self, start: Point, goals: Sequence[Point]) -> list[Point]:
        """Return those of some goals that need no forbidden climb from a start. All are on the navigation mesh."""
        region = self._layout.region
        if region is None or self._stairs or not goals:
            return list(goals)
        points = self._layout.scene.in_grid_frame(np.array(goals))
        is_level = np.abs(points[:, 2] - start[2]) <= _SAME_NAVMESH_LEVEL_M
        is_within = is_level | (region.surface.patches_under(points) != NOWHERE)
        return list(compress(goals, is_within))
