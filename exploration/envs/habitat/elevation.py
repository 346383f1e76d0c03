"""How high a Habitat robot is above the surface under it, and on which floor of its layout it stands."""

from __future__ import annotations

import numpy as np

from exploration.envs.datasets.habitat_axes import Point
from exploration.envs.habitat.climbing import SAME_LEVEL_M
from exploration.sim.layout import SAME_FLOOR_M, Layout
from exploration.sim.meshes.ground import Ground
from exploration.sim.surface import NOWHERE


class Elevation:
    """Follows one robot's height through one episode.

    Args:
        layout: The floor on which the episode is to start.
        ground: The surfaces of the scene's mesh. It is None for a scene that was exported from a grid, whose only
            surface is one flat floor.

    Attributes:
        layout: The floor that the robot is on, or was last on.
        lift_m: How far the navigation mesh holds the robot above the surface under it.
        is_off_level: Whether the robot stands above or below all that the layout's floors show.
    """

    def __init__(self, layout: Layout, ground: Ground | None) -> None:
        self.layout = layout
        self.lift_m = 0.0
        self.is_off_level = False
        self._ground = ground
        self._is_at_start = True

    def feet_at(self, position: Point) -> Point:
        """Return the point on the ground under a position on the navigation mesh, which is near the robot's last."""
        x, y, height_m = position
        surface_m = None if self._ground is None else self._ground.height_under(position)
        return x, y, height_m - self.lift_m if surface_m is None else surface_m

    def update(self, position: Point) -> None:
        """Take the robot's latest position, (x, y, z) in metres in the scene's frame, where z is up."""
        x, y, height_m = position
        above_floor_m = height_m - self.layout.scene.floor_m
        region = self.layout.region
        if self._ground is None or region is None:
            self.lift_m = above_floor_m
            self.is_off_level = abs(above_floor_m) > SAME_FLOOR_M
            return
        surface_m = self._ground.height_under(position)
        # A scan can have a hole under the robot. The best estimate of the lift is then the previous one, or at the
        # start, the height above the floor if the robot seems to be on it.
        if surface_m is not None:
            self.lift_m = height_m - surface_m
        elif self._is_at_start and abs(above_floor_m) <= SAME_FLOOR_M:
            self.lift_m = above_floor_m
        self._is_at_start = False

        feet = self.layout.scene.in_grid_frame(np.array([x, y, height_m - self.lift_m]))
        patch = region.surface.patch_under(feet)
        if patch == NOWHERE:
            # Habitat's robot also gets to places beside ours, such as gaps that are narrower.
            patch = region.nearest_patch(feet)
            self.is_off_level = bool(patch == NOWHERE or abs(region.surface.heights_m[patch] - feet[2]) > SAME_LEVEL_M)
        else:
            self.is_off_level = False
        if not self.is_off_level and region.floor_numbers[patch] != self.layout.floor_number:
            self.layout = region.layout(region.floor_numbers[patch])
