"""A mesh file as a building, each of whose floors gives a scene."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from exploration.runtime.cache import Arrays, cached
from exploration.sim.meshes.files import named_files_stamp, read_mesh
from exploration.sim.meshes.floors import LOWEST_CEILING_M, Floor, find_floors
from exploration.sim.meshes.ground import Ground, find_surfaces
from exploration.sim.meshes.heights import fill_hollows, floor_heights
from exploration.sim.meshes.mesh import Mesh
from exploration.sim.scene import CELL_M, Scene
from mapper.errors import InputError
from mapper.io.ros_map import check_map_size

# Raise this whenever the same file would give another scene, so that older results in the cache are not used.
_CACHE_VERSION = 3
_SAME_LEVEL_M = 1e-3
# A mesh that ends on a cell's edge gets no further cell, in spite of rounding.
_ROUNDING_CELLS = 1e-3


@dataclass(frozen=True)
class MeshOptions:
    """How a mesh is turned into a floor plan.

    Attributes:
        up: The axis of the file that points up: "x", "y", "z", one of those after a minus sign, or "auto" to guess it.
        unit_m: The file's unit of length in metres, or 0 to guess it.
        floor: The storey to use, counted from 1 at the bottom, or 0 for the lowest large one.
        step_m: The height of the highest step that the robot gets over.
        robot_height_m: The robot passes under whatever is higher than this.
    """

    up: str = "auto"
    unit_m: float = 0.0
    floor: int = 0
    step_m: float = 0.2
    robot_height_m: float = 1.5


class _Grid(NamedTuple):
    """A grid that covers a mesh: its outer corner (x, y) in the scene's own frame, and its (rows, columns)."""

    corner_m: np.ndarray
    shape: tuple[int, int]


class Building:
    """The storeys of a mesh file. Results are cached on disk, and the file is read only when one is missing.

    Args:
        path: A GLB, PLY or OBJ file.
        options: How the mesh is turned into a floor plan.

    Attributes:
        up: The axis of the file that points up, as given or as guessed.
        unit_m: The file's unit of length in metres, as given or as guessed.
        floors: The storeys, from the lowest up.
        bounds_m: The lowest and the highest (x, y, z) of the mesh, [2, 3], in the scene's own frame.
    """

    def __init__(self, path: Path, options: MeshOptions) -> None:
        self._path = path
        self._options = options
        self._version = f"{_CACHE_VERSION} {named_files_stamp(path)}"
        survey = cached(path, f"survey {self._version} {options.up} {options.unit_m}", self._survey)
        self.up = str(survey["up"])
        self.unit_m = float(survey["unit_m"])
        self.floors = [Floor._make(fields) for fields in survey["floors"].tolist()]
        self.bounds_m = survey["bounds_m"]

    def describe(self) -> str:
        """Return a clause for messages, which says which axis is up, what the unit is and where the floors are."""
        # Adding zero turns -0.0 into 0.0.
        levels = ", ".join(f"{round(floor.level_m, 2) + 0.0:.2f}" for floor in self.floors)
        return f"{self.up} is up, a unit is {self.unit_m:g} m, and there is a floor at {levels} m"

    def triangles(self) -> np.ndarray:
        """Return the mesh, float32 [triangle, corner, (x, y, z)], in metres in the scene's own frame."""
        return self._mesh.triangles()

    def scene(self, standing_at_m: float | None = None) -> Scene:
        """Return the floor plan of the level at the height `standing_at_m`, or else of the storey in the options."""
        floor = self._chosen_floor() if standing_at_m is None else self._floor_at(standing_at_m)
        grid = self._grid()
        recipe = f"floor {self._version} {floor} {replace(self._options, floor=0)}"
        height_cm = cached(self._path, recipe, lambda: self._slice(floor, grid))["height_cm"]
        if height_cm.all():
            raise InputError(f"{self._path}: no free floor, given that {self.describe()}. The MESH keys change that.")
        scene = Scene.enclosing(height_cm, origin=np.append(grid.corner_m, 0))
        return replace(scene, ceiling_m=floor.ceiling_m, floor_m=floor.level_m)

    def ground(self) -> Ground:
        """Return the surfaces that a robot can stand on, at all levels."""
        grid = self._grid()
        recipe = f"ground {self._version} {self.up} {self.unit_m}"
        surfaces = cached(self._path, recipe, lambda: find_surfaces(self.triangles(), grid.corner_m, grid.shape))
        return Ground(
            corner_m=grid.corner_m,
            shape=grid.shape,
            cells=surfaces["cells"],
            heights_m=surfaces["heights_m"],
            storeys_m=[floor.level_m for floor in self.floors],
            step_m=self._options.step_m,
        )

    @cached_property
    def _mesh(self) -> Mesh:
        return read_mesh(self._path, self._options.up, self._options.unit_m, colours=False)

    def _survey(self) -> Arrays:
        """Return the building's attributes, as arrays for the cache."""
        upright = self.triangles()
        return {
            "up": np.array(self._mesh.up),
            "unit_m": np.array(self._mesh.unit_m),
            "floors": np.array(find_floors(upright)),
            "bounds_m": np.array([upright.min(axis=(0, 1)), upright.max(axis=(0, 1))], np.float64),
        }

    def _slice(self, floor: Floor, grid: _Grid) -> Arrays:
        """Return the `height_cm` of one level, as arrays for the cache."""
        height_cm = floor_heights(
            triangles=self.triangles() - np.append(grid.corner_m, floor.level_m),
            shape=grid.shape,
            step_m=self._options.step_m,
            robot_height_m=self._options.robot_height_m,
            is_storey=floor in self.floors,
        )
        return {"height_cm": fill_hollows(height_cm)}

    def _grid(self) -> _Grid:
        """Return a grid that covers the mesh, and whose cell edges lie at whole multiples of the cell size."""
        low_m, high_m = self.bounds_m[:, :2]
        low_cells = np.floor(low_m / CELL_M + _ROUNDING_CELLS)
        high_cells = np.ceil(high_m / CELL_M - _ROUNDING_CELLS)
        size_cells = high_cells - low_cells
        check_map_size(self._path, size_cells * CELL_M, "Is MESH.UNIT_M right?")
        width, height = size_cells
        return _Grid(corner_m=low_cells * CELL_M, shape=(int(height) + 1, int(width) + 1))

    def _floor_at(self, level_m: float) -> Floor:
        """Return the storey at this level. Any other level, such as a platform, gets the nearest storey's ceiling."""
        storey = min(self.floors, key=lambda floor: abs(floor.level_m - level_m))
        if abs(storey.level_m - level_m) < _SAME_LEVEL_M:
            return storey
        ceiling_m = max(storey.level_m + storey.ceiling_m - level_m, LOWEST_CEILING_M)
        return Floor(level_m=level_m, area_m2=0.0, ceiling_m=ceiling_m)

    def _chosen_floor(self) -> Floor:
        """Return the storey that the options name, or else the lowest that has half the area of the largest."""
        number = self._options.floor
        if number > len(self.floors):
            raise InputError(f"{self._path}: MESH.FLOOR is {number}, but {self.describe()}.")
        if number:
            return self.floors[number - 1]
        largest_m2 = max(floor.area_m2 for floor in self.floors)
        return next(floor for floor in self.floors if floor.area_m2 >= largest_m2 / 2)
