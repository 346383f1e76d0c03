"""A sketch of simulator and mapper together, many times quicker: what is in view goes straight onto the terrain.

There is no image and no noise, cells are 10 cm wide, and whatever stops the robot also hides what is behind it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from mapper.kernels import Ragged, inline_kernel, kernel, spread
from mapper.occupancy import FREE, OCCUPIED, UNKNOWN
from policies.goals.sight import cast_rays
from policies.robot import Robot
from policies.terrain import BLOCKED, PENALTY, SEEN, SQUEEZE

SKETCH_CELL_M = 2 * CELL_M

_MARGIN_CELLS = 20  # an agent's terrain has the unknown all around it too
_RAYS_PER_CELL = 1.05  # at the far corners of the view


class Plan(NamedTuple):
    """Each cell's true penalty [y, x], the flat indices at which the robot fits, and the floor's area."""

    penalties: np.ndarray
    standable: np.ndarray
    floor_m2: float


def plan_of(layout: Layout, turned_rad: float) -> Plan:
    """A robot's map is in the frame of its start, so walls should cross the grid at any angle."""
    floor = (layout.map.cells == FREE) * np.uint8(255)
    turning = cv2.getRotationMatrix2D((0, 0), np.degrees(turned_rad), 1)
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * floor.shape[::-1] @ turning[:, :2].T
    turning[:, 2] = 2 * _MARGIN_CELLS - corners.min(axis=0).round()
    width, height = 2 * (np.ptp(corners, axis=0) // 2 + 2 * _MARGIN_CELLS + 1).astype(int)
    solid = (cv2.warpAffine(floor, turning, (width, height)) < 160).view(np.uint8)
    side = 2 * round(layout.radius_m / CELL_M)
    wall, tight = (cv2.dilate(solid, np.ones((cells, cells), np.uint8))[1::2, 1::2] for cells in (2, max(side, 2)))
    penalties = np.maximum(wall * np.uint8(BLOCKED), tight * np.uint8(SQUEEZE))
    standable = np.flatnonzero(penalties == penalties.min())
    return Plan(penalties, standable, np.count_nonzero(wall == 0) * SKETCH_CELL_M**2)


class Sketch:
    """A batch of robots. Their view reaches `ahead_m`, and half of that to each side, within `fov_rad`."""

    def __init__(self, rows: int, robot: Robot, ahead_m: float, fov_rad: float) -> None:
        self._robot, self._plans = robot, Ragged(rows, np.zeros((0, 0), np.uint8))
        #: As a `Terrain`'s, with the layers SEEN and PENALTY filled in.
        self.layers = Ragged(rows, np.zeros((4, 0, 0), np.uint8))
        #: In metres from the corner.
        self.poses = np.zeros((rows, 3))
        #: Per row: the cells that it has seen, and the floor among them.
        self.counts = np.zeros((2, rows), np.int64)
        furthest_m = np.hypot(ahead_m, ahead_m / 2)
        count = 4 * int(np.ceil(_RAYS_PER_CELL * np.pi / 2 * furthest_m / SKETCH_CELL_M))
        rays, angles = cast_rays(count, furthest_m + SKETCH_CELL_M, SKETCH_CELL_M), 2 * np.pi * np.fft.fftfreq(count)
        ends_m = (
            ahead_m / np.maximum(np.cos(angles), 2 * np.abs(np.sin(angles)) + 1e-9) * (np.abs(angles) <= fov_rad / 2)
        )
        tables = np.stack([rays.dy, rays.dx], axis=-1).astype(np.int16), rays.radii_m.astype(np.float32)
        self._view = (*tables, ends_m.astype(np.float32), int(np.count_nonzero(ends_m)) // 2)
        self._tight_cells = max(round(robot.radius_m / SKETCH_CELL_M), 1)

    def begin(self, row: int, plan: Plan, rng: np.random.Generator) -> None:
        """Put a robot anywhere, with its first view on its map."""
        self._plans[row], self.layers[row] = plan.penalties, np.zeros((4, *plan.penalties.shape), np.uint8)
        y, x = divmod(rng.choice(plan.standable), plan.penalties.shape[1])
        self.poses[row] = (x + 0.5) * SKETCH_CELL_M, (y + 0.5) * SKETCH_CELL_M, rng.uniform(-np.pi, np.pi)
        self.layers[row][SEEN, y, x], self.counts[:, row] = FREE, 1
        still = np.zeros(len(self.poses), np.int64)
        self.move(np.array([row]), still, still)

    def move(self, rows: np.ndarray, turns: np.ndarray, forwards: np.ndarray) -> None:
        """Each robot turns, left positive, and then drives; it looks after every step. A wall stops it."""
        body = self._robot.turn_rad, self._robot.forward_m, self._tight_cells
        maps = self._plans.packed, self.layers.packed, self.counts
        spread(_move, rows, *maps, self.poses, turns, forwards, body, self._view)


@kernel
def _move(
    rows: np.ndarray,
    plans: Sequence[np.ndarray],
    terrains: Sequence[np.ndarray],
    counts: np.ndarray,
    poses: np.ndarray,
    turns: np.ndarray,
    forwards: np.ndarray,
    body: tuple[float, float, int],
    view: tuple[np.ndarray, np.ndarray, np.ndarray, int],
) -> None:
    turn_rad, forward_m, tight_cells = body
    reach_m = np.zeros(len(view[2]), np.float32)
    for row in rows:
        plan, layers, pose = plans[row], terrains[row], poses[row]
        for _ in range(abs(turns[row])):
            pose[2] = (pose[2] + np.sign(turns[row]) * turn_rad + np.pi) % (2 * np.pi) - np.pi
            _add_view(reach_m, pose[2], view)
        if not (turns[row] or forwards[row]):
            _add_view(reach_m, pose[2], view)
        for step in range(forwards[row] + 1):
            if step:
                if not _drive(plan, pose, forward_m):
                    break
                _add_view(reach_m, pose[2], view)
            known, floor = _reveal(plan, layers, pose, reach_m, view[0], view[1], tight_cells)
            counts[0, row], counts[1, row] = counts[0, row] + known, counts[1, row] + floor


@inline_kernel
def _add_view(reach_m: np.ndarray, yaw: float, view: tuple[np.ndarray, np.ndarray, np.ndarray, int]) -> None:
    """The views of a turn are gathered, so that no ray is cast twice."""
    count, ends_m, half = len(reach_m), view[2], view[3]
    facing = round(yaw / (2 * np.pi) * count)
    for beside in range(-half, half + 1):  # negative indices wrap, as angles do
        reach_m[facing + beside] = max(reach_m[facing + beside], ends_m[beside])


@inline_kernel
def _drive(plan: np.ndarray, pose: np.ndarray, forward_m: float) -> bool:
    dx, dy, samples = forward_m * np.cos(pose[2]), forward_m * np.sin(pose[2]), int(forward_m / CELL_M) + 1
    for sample in range(1, samples + 1):
        x, y = pose[0] + dx * sample / samples, pose[1] + dy * sample / samples
        if plan[int(y / SKETCH_CELL_M), int(x / SKETCH_CELL_M)] == BLOCKED:
            return False
    pose[0], pose[1] = pose[0] + dx, pose[1] + dy
    return True


@kernel
def _reveal(
    plan: np.ndarray,
    layers: np.ndarray,
    pose: np.ndarray,
    reach_m: np.ndarray,
    steps: np.ndarray,
    radii_m: np.ndarray,
    tight_cells: int,
) -> tuple[int, int]:
    """Cast the rays of `reach_m`, and clear it. Returns the cells that are new, and the floor among them."""
    true, seen, penalty, width = plan.ravel(), layers[SEEN].ravel(), layers[PENALTY].ravel(), plan.shape[1]
    here, walls, floor = int(pose[1] / SKETCH_CELL_M) * width + int(pose[0] / SKETCH_CELL_M), 0, 0
    for ray in range(np.uint64(len(reach_m))):
        end_m, reach_m[ray] = reach_m[ray], 0
        for step in range(np.uint64(steps.shape[1])):
            if radii_m[ray, step] >= end_m:
                break
            cell = here + steps[ray, step, 0] * width + steps[ray, step, 1]
            new = seen[np.uint64(cell)] == UNKNOWN
            if true[np.uint64(cell)] == BLOCKED:
                if new:
                    seen[cell], penalty[cell], walls = OCCUPIED, BLOCKED, walls + 1
                    for dy in range(-tight_cells, tight_cells + 1):
                        for near in range(cell + dy * width - tight_cells, cell + dy * width + tight_cells + 1):
                            penalty[near] = max(penalty[near], min(true[near], SQUEEZE))
                break
            seen[np.uint64(cell)], floor = FREE, floor + new
    return walls + floor, floor
