"""The part of a scene that a robot of a given size can reach. It is the ground truth behind labels and metrics."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from exploration.sim.scene import CELL_M, Scene
from exploration.sim.surface import NOWHERE, Surface
from mapper.grid.occupancy import FREE, OCCUPIED, OccupancyMap

#: The true map shows obstacles to this depth. What lies deeper inside them is unknown.
OBSTACLE_MARGIN_M = 0.15
#: A robot further than this above or below a floor is not on it.
SAME_FLOOR_M = 0.75
#: How far a listed start may be moved. Other simulators leave a robot more or less room at a wall than this one does.
SEARCH_RADIUS_CELLS = 7

_FILLED = 2  # marks the cells of a mask that a flood fill has reached


@dataclass(frozen=True)
class Layout:
    """One connected, explorable region of a scene. Everything is in the scene's grid frame.

    In a mesh, a region may have several floors, and a layout is one of them, seen from above.

    Attributes:
        scene: The scene that the region is part of.
        map: The true map. It is `FREE` on the cells that the robot's disc can touch, `OCCUPIED` on the obstacles
            within `OBSTACLE_MARGIN_M` of those, and `UNKNOWN` elsewhere.
        fits: The cells of the region at whose centre the disc fits, bool [y, x].
        standable: The flat indices of those of them on which episodes start. In a floor plan that is all, and in a
            mesh it leaves out the stairs and the outdoors.
        explorable_cells: The number of `FREE` cells in `map`.
        radius_m: The radius of the robot.
        region: In a mesh, all that the robot can reach, on this floor and on others. It is None in a floor plan.
        floor_number: This floor's place among those of the region, from 0 at the bottom.
    """

    scene: Scene
    map: OccupancyMap
    fits: np.ndarray
    standable: np.ndarray
    explorable_cells: int
    radius_m: float
    region: Region | None = field(default=None, repr=False)
    floor_number: int = 0

    @property
    def floors(self) -> list[Layout]:
        """The layouts of all the floors that the robot can reach, from the lowest up. They share one grid frame."""
        if self.region is None:
            return [self]
        return [self.region.layout(number) for number in range(len(self.region.plans))]

    @property
    def total_explorable_cells(self) -> int:
        """The sum of `explorable_cells` over all those floors."""
        return sum(plan.explorable_cells for plan in (self.region.plans if self.region else [self]))

    @property
    def total_explorable_m2(self) -> float:
        """The sum of `explorable_m2` over all those floors."""
        return self.total_explorable_cells * CELL_M**2

    @property
    def explorable_m2(self) -> float:
        """The area of the floor that the robot can touch."""
        return self.explorable_cells * CELL_M**2

    @cached_property
    def floor(self) -> OccupancyMap:
        """A map that is `FREE` on all of the scene's floor, whether the robot can reach it or not."""
        return OccupancyMap((self.scene.height_cm == 0) * np.uint8(FREE), CELL_M)

    def random_pose(self, rng: np.random.Generator) -> np.ndarray:
        """Return a pose (x, y, yaw) at the centre of a random cell where the robot fits, with a random heading."""
        position = self.centres_of(rng.choice(self.standable))
        yaw = rng.uniform(-np.pi, np.pi)
        return np.append(position, yaw)

    def random_floor(self, rng: np.random.Generator) -> Layout:
        """Return one of `floors`, each with a chance in proportion to its area. Nothing is drawn if there is one."""
        floors = self.floors
        if len(floors) == 1:
            return self
        areas = np.array([len(floor.standable) for floor in floors])
        return floors[rng.choice(len(floors), p=areas / areas.sum())]

    def height_at(self, point: np.ndarray) -> float:
        """Return the z of this floor at a point (x, y, ...), or its level where the robot cannot get to."""
        x, y = np.floor(np.divide(point[:2], CELL_M)).astype(int)
        if self.region is None or not (0 <= y < self.fits.shape[0] and 0 <= x < self.fits.shape[1]):
            return self.scene.floor_m
        patch = self.region.patches[self.floor_number, y, x]
        return self.scene.floor_m if patch == NOWHERE else float(self.region.surface.heights_m[patch])

    def centres_of(self, cells: np.ndarray) -> np.ndarray:
        """Return the centres [..., (x, y)], in metres, of cells that are given as flat indices [...]."""
        y, x = np.divmod(cells, self.fits.shape[1])
        return (np.stack([x, y], axis=-1) + 0.5) * CELL_M


@dataclass(frozen=True, eq=False)
class Region:
    """A connected part of a mesh's surface, which the robot can drive all over, and the plans of its floors.

    Every patch belongs to one floor. A staircase changes floor a little more than half-way up.

    Attributes:
        surface: The patches that the robot can touch, and those next to them.
        fits: Whether the robot's disc fits at the centre of each patch.
        floor_numbers: The floor of each patch, from 0 at the bottom.
        plans: The layout of each floor, without its `region`, so that no circle of references holds on to the memory.
        patches: The patch in each cell of each floor, or `NOWHERE`, int32 [floor, y, x].
        class_ids: The index into `class_names` of the object on each cell, or -1, int32 [floor, y, x].
        class_names: The mesh's classes, as its files name them.
    """

    surface: Surface
    fits: np.ndarray
    floor_numbers: np.ndarray
    plans: tuple[Layout, ...]
    patches: np.ndarray
    class_ids: np.ndarray
    class_names: tuple[str, ...]

    def layout(self, floor_number: int) -> Layout:
        """Return the layout of a floor."""
        return replace(self.plans[floor_number], region=self, floor_number=int(floor_number))

    def layout_at(self, height_m: float) -> Layout:
        """Return the layout of the floor whose level is nearest to a height."""
        return self.layout(int(np.argmin([abs(plan.scene.floor_m - height_m) for plan in self.plans])))

    def nearest_patch(self, point: np.ndarray) -> int:
        """Return the patch nearest to a point (x, y, z) on which the robot fits, or `NOWHERE` if none is close."""
        patches = self.surface.patches_round(point, SEARCH_RADIUS_CELLS)
        return self.surface.nearest_of(patches[self.fits[patches]], point, SAME_FLOOR_M)


def find_layout(scene: Scene, radius_m: float, start: np.ndarray | None = None) -> Layout:
    """Find a region of a scene that a robot can explore.

    Args:
        scene: The scene to search.
        radius_m: The radius of the robot.
        start: A point (x, y) in metres, in the grid frame.

    Returns:
        The region at or close to `start` if there is one, and else the largest. It has no explorable cells if the
        robot fits nowhere.
    """
    free = (scene.height_cm == 0).view(np.uint8)
    fits = _connected_region(cv2.erode(free, footprint(radius_m)), start)
    explorable = cv2.dilate(fits.view(np.uint8), reach_footprint(radius_m)) & free
    return Layout(
        scene=scene,
        map=true_map(explorable, free),
        fits=fits,
        standable=np.flatnonzero(fits),
        explorable_cells=cv2.countNonZero(explorable),
        radius_m=radius_m,
    )


def nearest_cell(mask: np.ndarray, point: np.ndarray) -> np.ndarray | None:
    """Return the nonzero cell (x, y) of a grid that is nearest to a point in metres, or None if none is close to it."""
    point_cell = np.floor(point / CELL_M).astype(int)
    x0, y0 = np.maximum(point_cell - SEARCH_RADIUS_CELLS, 0)
    x1, y1 = np.maximum(point_cell + SEARCH_RADIUS_CELLS + 1, 0)
    cells = np.argwhere(mask[y0:y1, x0:x1])[:, ::-1] + [x0, y0]
    if not len(cells):
        return None
    offsets = cells + 0.5 - point / CELL_M
    return cells[np.hypot(offsets[:, 0], offsets[:, 1]).argmin()]


def _connected_region(mask: np.ndarray, start: np.ndarray | None) -> np.ndarray:
    """Return the connected part of a uint8 mask that is at or close to `start`, or else its largest part."""
    dominant_part = _dominant_part(mask) if start is None else None
    if dominant_part is not None:
        return dominant_part
    num_labels, labels = cv2.connectedComponents(mask, connectivity=4)
    if num_labels == 1:  # there is only the background
        return np.zeros(mask.shape, bool)
    if num_labels == 2:
        return mask > 0
    start_cell = None if start is None else nearest_cell(labels, start)
    if start_cell is None:
        return labels == np.bincount(labels[labels > 0]).argmax()
    x, y = start_cell
    return labels == labels[y, x]


def _dominant_part(mask: np.ndarray) -> np.ndarray | None:
    """Return the connected part of a mask of 0 and 1 that holds most of it, or None if a first try does not find one.

    Nearly all of a building is usually connected, and one flood fill is several times faster than labelling all parts.
    """
    if not mask.any():
        return None
    y = int(cv2.reduce(mask, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S).argmax())
    xs = np.flatnonzero(mask[y])
    seed = (int(xs[len(xs) // 2]), y)
    num_cells, filled, _, _ = cv2.floodFill(mask.copy(), None, seed, (_FILLED,), flags=4)
    return filled == _FILLED if 2 * num_cells > cv2.countNonZero(mask) else None


def true_map(explorable: np.ndarray, free: np.ndarray) -> OccupancyMap:
    """Return `Layout.map`, from masks of 0 and 1 for the floor that the robot can touch and for all floor."""
    margin_cells = round(OBSTACLE_MARGIN_M / CELL_M)
    y, x = np.ogrid[-margin_cells : margin_cells + 1, -margin_cells : margin_cells + 1]
    disc = (x**2 + y**2 <= margin_cells**2).astype(np.uint8)
    occupied = cv2.dilate(explorable, disc) & ~free
    # The two masks do not overlap, and a sum is several times faster than assigning through them.
    return OccupancyMap(explorable * np.uint8(FREE) + occupied * np.uint8(OCCUPIED), CELL_M)


def footprint(radius_m: float) -> np.ndarray:
    """Return a square uint8 mask of the cells that a disc overlaps when it stands at the centre of the middle one."""
    reach_cells = math.ceil(radius_m / CELL_M + 0.5)
    offsets = np.arange(-reach_cells, reach_cells + 1)
    to_near_edge_m = np.maximum(np.abs(offsets) - 0.5, 0) * CELL_M
    return (np.hypot(to_near_edge_m[:, None], to_near_edge_m) < radius_m).astype(np.uint8)


def reach_footprint(radius_m: float) -> np.ndarray:
    """Return the `footprint` of what a robot can touch. Between cell centres, it gets further into corners."""
    return footprint(radius_m + CELL_M / 4)
