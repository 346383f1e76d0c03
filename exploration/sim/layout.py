"""What a robot of a given size can reach in a scene: the ground truth behind labels and metrics."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from exploration.sim.scene import CELL_M, Scene
from mapper.grid.occupancy import FREE, OCCUPIED, OccupancyMap

OBSTACLE_MARGIN_M = 0.15
_NEAR_CELLS = 7  # other simulators leave a robot more or less room at a wall


@dataclass(frozen=True)
class Layout:
    """An explorable region of a scene, in the grid's frame.

    `map` is FREE on the cells that the robot's disc can touch, and OCCUPIED on the obstacles within
    `OBSTACLE_MARGIN_M` of them. `fits` marks the cells at whose centre the disc fits, and `standable` holds their flat
    indices.
    """

    scene: Scene
    map: OccupancyMap
    fits: np.ndarray
    standable: np.ndarray
    explorable_cells: int
    radius_m: float

    @property
    def explorable_m2(self) -> float:
        return self.explorable_cells * CELL_M**2

    @cached_property
    def floor(self) -> OccupancyMap:
        """FREE on all of the scene's floor, in reach or not."""
        return OccupancyMap((self.scene.height_cm == 0) * np.uint8(FREE), CELL_M)

    def random_pose(self, rng: np.random.Generator) -> np.ndarray:
        return np.append(self.centres_of(rng.choice(self.standable)), rng.uniform(-np.pi, np.pi))

    def centres_of(self, cells: np.ndarray) -> np.ndarray:
        """From flat indices to points."""
        return (np.stack(np.divmod(cells, self.fits.shape[1])[::-1], axis=-1) + 0.5) * CELL_M


def find_layout(scene: Scene, radius_m: float, start: np.ndarray | None = None) -> Layout:
    """The region around `start` (grid frame), or else the largest. It is empty if the disc fits nowhere."""
    free = (scene.height_cm == 0).view(np.uint8)
    count, regions = cv2.connectedComponents(cv2.erode(free, _cells_under_disc(radius_m)), connectivity=4)
    sizes = np.bincount(regions[regions > 0], minlength=2)
    cell = None if start is None else nearest_cell(regions, start)
    standable = (regions == (sizes.argmax() if cell is None else regions[cell[1], cell[0]])) & (count > 1)
    # The robot also stands between cell centres, which lets it reach a little further, into the corners.
    explorable = cv2.dilate(standable.view(np.uint8), _cells_under_disc(radius_m + CELL_M / 4)) & free
    margin = round(OBSTACLE_MARGIN_M / CELL_M)
    y, x = np.ogrid[-margin : margin + 1, -margin : margin + 1]
    near = cv2.dilate(explorable, (x**2 + y**2 <= margin**2).astype(np.uint8))
    cells = explorable * np.uint8(FREE) + (near > free) * np.uint8(OCCUPIED)
    return Layout(
        scene, OccupancyMap(cells, CELL_M), standable, np.flatnonzero(standable), cv2.countNonZero(explorable), radius_m
    )


def nearest_cell(mask: np.ndarray, point: np.ndarray) -> np.ndarray | None:
    """The marked cell (x, y) nearest to a point, if one is close."""
    low, high = (
        np.maximum(np.floor(point / CELL_M).astype(int) + offset, 0) for offset in (-_NEAR_CELLS, _NEAR_CELLS + 1)
    )
    cells = np.argwhere(mask[low[1] : high[1], low[0] : high[0]])[:, ::-1] + low
    return cells[np.hypot(*(cells + 0.5 - point / CELL_M).T).argmin()] if len(cells) else None


def _cells_under_disc(radius_m: float) -> np.ndarray:
    """The cells that a disc at the middle cell's centre overlaps."""
    reach = math.ceil(radius_m / CELL_M + 0.5)
    gap = np.maximum(np.abs(np.arange(-reach, reach + 1)) - 0.5, 0) * CELL_M
    return (np.hypot(gap[:, None], gap) < radius_m).astype(np.uint8)
