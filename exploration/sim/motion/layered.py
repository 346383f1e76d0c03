"""The driving surface of meshes: where a batch of robots ends up when they act, and at what height."""

from __future__ import annotations

import math

import numpy as np

from exploration.sim.motion.driving import move
from exploration.sim.scene import CELL_M
from exploration.sim.surface import NOWHERE, Surface
from mapper.kernels import Ragged
from mapper.robot import Robot

_MARGIN_CELLS = 3


class MeshSurface:
    """Drives a robot over a layered `Surface`, for each row of a batch. It knows nothing of what they sense.

    Near a robot, its layer of the surface is a floor plan. That small part is drawn before each move, and the robot
    then collides and slides exactly as it does in a floor plan.

    Args:
        num_rows: The size of the batch.
        robot: The body and the motion model of every robot.
        sliding: Whether a robot that runs into an obstacle or an edge slides along it, or stops.
        team_size: Each run of this many rows is a team, whose robots share a scene and are in each other's way.
    """

    def __init__(self, num_rows: int, robot: Robot, sliding: bool = True, team_size: int = 1) -> None:
        self._robot = robot
        self._sliding = sliding
        self._team_size = team_size
        self._surfaces: dict[int, Surface] = {}
        self._obstacles = Ragged(num_rows, np.zeros((0, 0), np.uint8))

    def load(self, row: int, surface: Surface) -> None:
        """Put a surface in a row of the batch."""
        self._surfaces[row] = surface
        self._obstacles[row] = np.ones(surface.shape, np.uint8)

    def move(
        self,
        poses: np.ndarray,
        heights_m: np.ndarray,
        actions: np.ndarray,
        rows: np.ndarray,
        slips: np.ndarray,
        people: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Carry out one action in each of some rows.

        Args:
            poses: The robots' poses, [batch, (x, y, yaw)], each in the grid frame of its scene.
            heights_m: The z of the surface under each, [batch]. Every robot must stand on a patch.
            actions: A batch of discrete or continuous actions, as `mapper.robot` describes them.
            rows: The rows of the batch that act.
            slips: Actuation noise to add to the commanded motion, [batch, (metres ahead, metres left, radians)].
            people: Where the people in each robot's way stand, [batch, person, (x, y)].

        Returns:
            The new poses, the new heights, and whether each robot collided, bool [batch].
        """
        lengths_m = np.hypot(self._robot.commanded_drive_m(actions) + slips[:, 0], slips[:, 1])
        positions = np.column_stack([poses[:, :2], heights_m])
        layers = {row: self._draw_layer(row, positions[row], lengths_m[row]) for row in rows.tolist() if lengths_m[row]}
        poses, collided = move(
            self._obstacles, poses, actions, rows, self._robot, slips, self._sliding, self._team_size, people, heights_m
        )
        heights_m = heights_m.copy()
        for row, (layer, x0, y0) in layers.items():
            patch = layer[int(poses[row, 1] / CELL_M) - y0, int(poses[row, 0] / CELL_M) - x0]
            heights_m[row] = self._surfaces[row].heights_m[patch]
        return poses, heights_m, collided

    def _draw_layer(self, row: int, position: np.ndarray, length_m: float) -> tuple[np.ndarray, int, int]:
        """Draw what is in the way of a move of some length. Return the patches round the robot, and their corner."""
        surface = self._surfaces[row]
        reach_cells = math.ceil((length_m + self._robot.radius_m) / CELL_M) + _MARGIN_CELLS
        patch = surface.patch_under(position)
        assert patch != NOWHERE
        layer = surface.neighbourhood(patch, reach_cells)
        y, x = divmod(int(surface.cells[patch]), surface.shape[1])
        x0, y0 = max(x - reach_cells, 0), max(y - reach_cells, 0)
        drawn = self._obstacles[row][y0 : y + reach_cells + 1, x0 : x + reach_cells + 1]
        layer = layer[y0 - (y - reach_cells) :, x0 - (x - reach_cells) :][: drawn.shape[0], : drawn.shape[1]]
        drawn[:] = layer == NOWHERE
        return layer, x0, y0
