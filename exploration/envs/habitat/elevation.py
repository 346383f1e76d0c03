"""How high a Habitat robot is: above the surface under it, and above the level on which its episode is scored."""

from __future__ import annotations

from exploration.envs.datasets.habitat_axes import Point
from exploration.envs.datasets.layouts import SAME_FLOOR_M
from exploration.sim.meshes.ground import Ground

# A scanned floor is uneven, so a robot has left its level only when it is this much more than a step away from it.
_LEVEL_TOLERANCE_M = 0.05


class Elevation:
    """Follows one robot's height through one episode.

    Args:
        floor_m: The height of the level that the episode's layout shows.
        ground: The surfaces of the scene's mesh. It is None for a scene that was exported from a grid, whose only
            surface is one flat floor.

    Attributes:
        lift_m: How far the navigation mesh holds the robot above the surface under it.
        is_off_level: Whether the robot stands above or below the level that the layout shows.
    """

    def __init__(self, floor_m: float, ground: Ground | None) -> None:
        self.lift_m = 0.0
        self.is_off_level = False
        self._floor_m = floor_m
        self._ground = ground
        self._is_at_start = True

    def update(self, position: Point) -> None:
        """Take the robot's latest position, (x, y, z) in metres in the scene's frame, where z is up."""
        _, _, height_m = position
        above_floor_m = height_m - self._floor_m
        if self._ground is None:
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
        self.is_off_level = bool(abs(above_floor_m - self.lift_m) > self._ground.step_m + _LEVEL_TOLERANCE_M)
