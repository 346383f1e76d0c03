"""A mesh file as a building, each of whose floors is a scene."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from exploration.runtime.cache import Arrays, cached
from exploration.sim.meshes.files import read_triangles
from exploration.sim.meshes.ground import Ground, find_surfaces
from exploration.sim.meshes.heights import floor_heights
from exploration.sim.meshes.survey import LOWEST_CEILING_M, TO_Z_UP, Floor, find_floors, guess_unit_m, guess_up
from exploration.sim.scene import CELL_M, WALL_CM, Scene
from mapper.errors import InputError
from mapper.io.ros_map import check_map_size

_METHOD = 2  # raise it when the same file would give another scene, so that caches are not believed
_NOOK_CELLS = 400


@dataclass(frozen=True)
class MeshOptions:
    """The first three are guessed by default. Floors count from 1 at the bottom; 0 is the lowest large one."""

    up: str = "auto"
    unit_m: float = 0.0
    floor: int = 0
    step_m: float = 0.2
    robot_height_m: float = 1.5


class Building:
    def __init__(self, path: Path, options: MeshOptions) -> None:
        self._path, self._options = path, options
        survey = cached(path, f"survey {_METHOD} {options.up} {options.unit_m}", self._survey)
        self.up, self.unit_m = str(survey["up"]), float(survey["unit_m"])
        self.floors, self.bounds_m = [Floor(*row) for row in survey["floors"].tolist()], survey["bounds_m"]

    def describe(self) -> str:
        levels = ", ".join(f"{round(floor.level_m, 2) + 0:.2f}" for floor in self.floors)
        return f"{self.up} is up, a unit is {self.unit_m:g} m, and there is a floor at {levels} m"

    def triangles(self) -> np.ndarray:
        """In the scene's frame."""
        return _turned(self._as_stored, self.up) * np.float32(self.unit_m)

    def scene(self, standing_at_m: float | None = None) -> Scene:
        """Return the floor that the options name, or else the level at the height `standing_at_m`."""
        floor = self._named_floor() if standing_at_m is None else self._floor_at(standing_at_m)
        corner, shape = self._grid()
        options = self._options

        def slice_floor() -> Arrays:
            shifted = self.triangles() - np.array([*corner * CELL_M, floor.level_m])
            heights = floor_heights(shifted, shape, options.step_m, options.robot_height_m, floor in self.floors)
            return {"height_cm": _without_hollows(heights)}

        height_cm = cached(self._path, f"floor {_METHOD} {floor} {replace(options, floor=0)}", slice_floor)["height_cm"]
        if height_cm.all():
            raise InputError(f"{self._path}: no free floor, given that {self.describe()}. The MESH keys change that.")
        scene = Scene.enclosing(height_cm, origin=np.array([*corner * CELL_M, 0]))
        return replace(scene, ceiling_m=floor.ceiling_m, floor_m=floor.level_m)

    def ground(self) -> Ground:
        """Return the surfaces that a robot can stand on, at all levels."""
        corner, shape = self._grid()
        corner_m = corner * CELL_M
        recipe = f"ground {_METHOD} {self.up} {self.unit_m}"
        surfaces = cached(self._path, recipe, lambda: find_surfaces(self.triangles(), corner_m, shape))
        return Ground(
            corner_m=corner_m,
            shape=shape,
            cells=surfaces["cells"],
            heights_m=surfaces["heights_m"],
            storeys_m=[floor.level_m for floor in self.floors],
            step_m=self._options.step_m,
        )

    def _grid(self) -> tuple[np.ndarray, tuple[int, int]]:
        """Return the corner (x, y), in cells, and the shape (rows, columns) of a grid that holds the mesh."""
        corner = np.floor(self.bounds_m[0, :2] / CELL_M + 1e-3)
        far = np.ceil(self.bounds_m[1, :2] / CELL_M - 1e-3)
        check_map_size(self._path, (far - corner) * CELL_M, "Is MESH.UNIT_M right?")
        return corner, (int(far[1] - corner[1]) + 1, int(far[0] - corner[0]) + 1)

    def _floor_at(self, level_m: float) -> Floor:
        """Return the storey at this level, or a level that is none, such as a platform, under its storey's ceiling."""
        storey = min(self.floors, key=lambda floor: abs(floor.level_m - level_m))
        if abs(storey.level_m - level_m) < 1e-3:
            return storey
        ceiling_m = max(storey.level_m + storey.ceiling_m - level_m, LOWEST_CEILING_M)
        return Floor(level_m=level_m, area_m2=0.0, ceiling_m=ceiling_m)

    def _named_floor(self) -> Floor:
        if self._options.floor > len(self.floors):
            raise InputError(f"{self._path}: MESH.FLOOR is {self._options.floor}, but {self.describe()}.")
        if self._options.floor:
            return self.floors[self._options.floor - 1]
        return next(floor for floor in self.floors if 2 * floor.area_m2 >= max(one.area_m2 for one in self.floors))

    @cached_property
    def _as_stored(self) -> np.ndarray:
        return read_triangles(self._path)

    def _survey(self) -> Arrays:
        up = guess_up(self._as_stored) if self._options.up == "auto" else self._options.up
        upright = _turned(self._as_stored, up)
        unit_m = self._options.unit_m or guess_unit_m(upright)
        upright *= unit_m
        bounds = np.array([upright.min(axis=(0, 1)), upright.max(axis=(0, 1))], np.float64)
        return {
            "up": np.array(up),
            "unit_m": np.array(unit_m),
            "floors": np.array(find_floors(upright)),
            "bounds_m": bounds,
        }


def _turned(triangles: np.ndarray, up: str) -> np.ndarray:
    return triangles @ np.array(TO_Z_UP[up], np.float32).T


def _without_hollows(height_cm: np.ndarray) -> np.ndarray:
    """A mesh has only surfaces, so the insides of walls look free. They are the regions that are tiny, or thin."""
    free = (height_cm == 0).view(np.uint8)
    _, regions, statistics, _ = cv2.connectedComponentsWithStats(free, connectivity=4)
    roomy = np.zeros(len(statistics), bool)
    roomy[regions[cv2.erode(free, np.ones((9, 9), np.uint8), borderValue=(0,)) > 0]] = True
    roomy &= statistics[:, cv2.CC_STAT_AREA] >= _NOOK_CELLS
    return np.where((free > 0) & ~roomy[regions], np.uint8(WALL_CM), height_cm)
