"""A mesh as a building: its floors, the regions of it that a robot can reach, and what there is to draw."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Callable, NamedTuple

import numpy as np

from exploration.runtime.cache import Arrays, cached
from exploration.sim.categories import label_of_category
from exploration.sim.layout import SAME_FLOOR_M, SEARCH_RADIUS_CELLS, Layout
from exploration.sim.meshes.files import named_files_stamp, read_mesh
from exploration.sim.meshes.floors import Floor
from exploration.sim.meshes.ground import Ground
from exploration.sim.meshes.mesh import NO_CLASS, Mesh
from exploration.sim.meshes.missing_floor import missing_floor, with_triangles
from exploration.sim.meshes.regions import Regions, region_from_arrays
from exploration.sim.meshes.spans import Spans, rasterise
from exploration.sim.meshes.walkable import Body, close_holes
from exploration.sim.scene import BORDER_CELLS, CELL_M
from exploration.sim.surface import NOWHERE, Surface
from mapper.errors import InputError
from mapper.io.ros_map import check_map_size

# Raise this whenever the same file would give another scene, so that older results in the cache are not used.
_CACHE_VERSION = 7
# A mesh that ends on a cell's edge gets no further cell, in spite of rounding.
_ROUNDING_CELLS = 1e-3
# A region that is not on the level of a floor and has less room than this is a stair tread or a piece of furniture.
_MIN_PLATFORM_M2 = 2.0
_STRUCTURE_CLASSES = ("floor", "wall", "ceiling")


@dataclass(frozen=True)
class MeshOptions:
    """How a mesh is read, and what the robot in it can get over and under.

    Attributes:
        up: The axis of the file that points up: "x", "y", "z", one of those after a minus sign, or "auto" to guess it.
        unit_m: The file's unit of length in metres, or 0 to guess it.
        floor: The floor whose region is used, counted from 1 at the bottom, or 0 for the lowest large one.
        step_m: The height of the highest step that the robot gets over.
        robot_height_m: The robot passes under whatever is higher than this.
        stairs: Whether the robot takes flights of stairs.
    """

    up: str = "auto"
    unit_m: float = 0.0
    floor: int = 0
    step_m: float = 0.2
    robot_height_m: float = 1.5
    stairs: bool = False


class _Grid(NamedTuple):
    """A grid that covers a mesh: its outer corner (x, y) in the scene's own frame, and its (rows, columns)."""

    corner_m: np.ndarray
    shape: tuple[int, int]


class Building:
    """A mesh, as a robot finds it. Results are cached on disk, and the file is read only when one is missing.

    Args:
        path: The mesh's file, or its name if it has none.
        options: How it is read, and what the robot can climb.
        outdoors: Whether the outdoors that a floor leads to is to be explored too.
        mesh: The mesh itself, if it has no file. Nothing is cached then.

    Attributes:
        up: The axis of the file that points up, as given or as guessed.
        unit_m: The file's unit of length in metres, as given or as guessed.
        bounds_m: The lowest and the highest (x, y, z) of the mesh, [2, 3], in the scene's own frame.
        class_names: The mesh's classes, as its files name them.
        recipe: A text for caches, which names all that the mesh depends on besides its file.
    """

    def __init__(self, path: Path, options: MeshOptions, outdoors: bool = False, mesh: Mesh | None = None) -> None:
        self._path = path
        self._options = options
        self._outdoors = outdoors
        self._given_mesh = mesh
        self._body = Body(height_m=options.robot_height_m, step_m=options.step_m, stairs=options.stairs)
        self._regions_by_radius: dict[float, Regions] = {}
        stamp = named_files_stamp(path) if mesh is None else ""
        self.recipe = f"{_CACHE_VERSION} {stamp} {options.up} {options.unit_m}"
        survey = self._cached("survey", self._survey)
        self.up = str(survey["up"])
        self.unit_m = float(survey["unit_m"])
        self.bounds_m = survey["bounds_m"]
        self.class_names = tuple(survey["class_names"].tolist())

    def describe(self, radius_m: float) -> str:
        """Return a clause for messages, which says which axis is up, what the unit is and where the floors are."""
        # Adding zero turns -0.0 into 0.0.
        levels = ", ".join(f"{round(floor.level_m, 2) + 0.0:.2f}" for floor in self.floors(radius_m))
        floors = f"there is a floor at {levels} m" if levels else "there is no floor"
        return f"{self.up} is up, a unit is {self.unit_m:g} m, and {floors}"

    def mesh(self, colours: bool = True) -> Mesh:
        """Return the mesh in the scene's own frame. A model of walls alone has been given a floor."""
        if self._given_mesh is not None:
            return self._given_mesh
        mesh = read_mesh(self._path, self._options.up, self._options.unit_m) if colours else self._geometry
        return with_triangles(mesh, self._added_floor)

    def floors(self, radius_m: float) -> list[Floor]:
        """Return the floors from the lowest up, as a robot of this radius finds them."""
        table = self._cached_for(radius_m, "floors", lambda regions: {"floors": np.array(regions.floors)})["floors"]
        return [Floor(level_m, area_m2, int(region)) for level_m, area_m2, region in table.tolist()]

    def layout(self, radius_m: float, start: np.ndarray | None = None) -> Layout:
        """Return one floor of a region that a robot can explore. The other floors are in its `region`.

        Args:
            radius_m: The radius of the robot.
            start: A point (x, y, z) in the scene's own frame.

        Returns:
            The floor on which `start` lies, or else the one that the options choose.

        Raises:
            InputError: If the robot fits nowhere, or the options name a floor that is not there.
        """
        floors = self.floors(radius_m)
        if not floors:
            raise InputError(
                f"{self._path}: no free floor for a robot of radius {radius_m} m, given that {self.up} is up and a "
                f"unit is {self.unit_m:g} m. The MESH keys change that."
            )
        floor = self._chosen_floor(floors, radius_m) if start is None else self._floor_at(start, floors, radius_m)
        arrays = self._cached_for(radius_m, f"region {floor.region}", lambda regions: regions.arrays_of(floor.region))
        region = region_from_arrays(arrays, self._grid.corner_m, radius_m, self.class_names)
        patch = NOWHERE if start is None else region.nearest_patch(region.plans[0].scene.in_grid_frame(start))
        return region.layout_at(floor.level_m) if patch == NOWHERE else region.layout(region.floor_numbers[patch])

    def ground(self) -> Ground:
        """Return the tops of all of the mesh's solids."""
        tops = self._cached("ground", lambda: {"cells": self._spans.cells, "heights_m": self._spans.tops_m})
        return Ground(self._grid.corner_m, Surface.linking(self._grid.shape, tops["cells"], tops["heights_m"], 0))

    def _cached(self, name: str, make: Callable[[], Arrays]) -> Arrays:
        """Return something that depends only on the file and on how it is read."""
        if self._given_mesh is not None:
            return make()
        return cached(self._path, f"{name} {self.recipe}", make)

    def _cached_for(self, radius_m: float, name: str, make: Callable[[Regions], Arrays]) -> Arrays:
        """Return something that depends on the robot too."""

        def from_regions() -> Arrays:
            if radius_m not in self._regions_by_radius:
                regions = Regions.find(close_holes(self._spans), self._body, radius_m, self._outdoors)
                self._regions_by_radius[radius_m] = regions
            return make(self._regions_by_radius[radius_m])

        return self._cached(f"{name} {self._body} {radius_m} {self._outdoors}", from_regions)

    @cached_property
    def _geometry(self) -> Mesh:
        """The mesh as its file has it, without colours."""
        return self._given_mesh or read_mesh(self._path, self._options.up, self._options.unit_m, colours=False)

    def _survey(self) -> Arrays:
        """Return the building's attributes, as arrays for the cache."""
        mesh = self._geometry
        is_used = np.zeros(len(mesh.vertices), bool)
        is_used[mesh.faces] = True
        corners_m = mesh.vertices[is_used]
        return {
            "up": np.array(mesh.up),
            "unit_m": np.array(mesh.unit_m),
            "bounds_m": np.array([corners_m.min(axis=0), corners_m.max(axis=0)]) + mesh.origin_m,
            "class_names": np.array(mesh.class_names, str),
        }

    @cached_property
    def _grid(self) -> _Grid:
        """A grid that covers the mesh with a border, and whose cell edges lie at whole multiples of the cell size."""
        low_m, high_m = self.bounds_m[:, :2]
        low_cells = np.floor(low_m / CELL_M + _ROUNDING_CELLS)
        size_cells = np.ceil(high_m / CELL_M - _ROUNDING_CELLS) - low_cells
        check_map_size(self._path, size_cells * CELL_M, "Is MESH.UNIT_M right?")
        border_cells = BORDER_CELLS + 1  # a face on the mesh's rim may count towards the cell beyond it
        width, height = size_cells + 2 * border_cells
        return _Grid(corner_m=(low_cells - border_cells) * CELL_M, shape=(int(height), int(width)))

    @cached_property
    def _file_spans(self) -> Spans:
        return self._rasterised(self._geometry)

    @cached_property
    def _added_floor(self) -> np.ndarray:
        """The triangles of the floor that a model of walls alone is given. Any other model gets none."""
        if self._given_mesh is not None:
            return np.zeros((0, 3, 3), np.float32)
        added = self._cached("added floor", lambda: {"floor": missing_floor(self._file_spans, self._grid.corner_m)})
        return added["floor"]

    @cached_property
    def _spans(self) -> Spans:
        return self._rasterised(self.mesh(colours=False)) if len(self._added_floor) else self._file_spans

    def _rasterised(self, mesh: Mesh) -> Spans:
        object_ids = np.full(len(mesh.faces), NO_CLASS)
        if mesh.class_ids is not None:
            is_object = np.array(
                [not label_of_category(name, _STRUCTURE_CLASSES) for name in mesh.class_names] + [False]
            )
            object_ids = np.where(is_object[mesh.class_ids], mesh.class_ids, NO_CLASS)
        grid = self._grid
        try:
            return rasterise(mesh.triangles(), object_ids, grid.corner_m, grid.shape)
        except InputError as error:
            raise InputError(f"{self._path}: {error} Is MESH.UNIT_M right?") from None

    def _chosen_floor(self, floors: list[Floor], radius_m: float) -> Floor:
        """Return the floor that the options name, or else the lowest that has half the area of the largest."""
        number = self._options.floor
        if number > len(floors):
            raise InputError(f"{self._path}: MESH.FLOOR is {number}, but {self.describe(radius_m)}.")
        if number:
            return floors[number - 1]
        largest_m2 = max(floor.explorable_m2 for floor in floors)
        return next(floor for floor in floors if floor.explorable_m2 >= largest_m2 / 2)

    def _floor_at(self, start: np.ndarray, floors: list[Floor], radius_m: float) -> Floor:
        """Return the level and the region of the place nearest to a start, or else the floor nearest to its height."""
        levels_m = np.array([floor.level_m for floor in floors])
        places = self._cached_for(radius_m, "places", _places)
        surface = Surface(self._grid.shape, places["cells"], places["heights_m"], links=np.zeros((0, 0), np.int32))
        point = start - np.append(self._grid.corner_m, 0)
        patches = surface.patches_round(point, SEARCH_RADIUS_CELLS)
        heights_m = surface.heights_m[patches]
        is_on_floor = np.abs(heights_m[:, None] - levels_m).min(axis=1) <= self._options.step_m
        is_large = places["areas_m2"][places["numbers"][patches]] >= _MIN_PLATFORM_M2
        patch = surface.nearest_of(patches[is_on_floor | is_large], point, SAME_FLOOR_M)
        if patch == NOWHERE:
            return floors[np.abs(levels_m - start[2]).argmin()]
        return Floor(level_m=float(surface.heights_m[patch]), explorable_m2=0.0, region=int(places["numbers"][patch]))


def _places(regions: Regions) -> Arrays:
    """Return the patches on which the robot fits with their regions, and the area of such patches in each region."""
    fits = regions.numbers != NOWHERE
    return {
        "cells": regions.surface.cells[fits],
        "heights_m": regions.surface.heights_m[fits],
        "numbers": regions.numbers[fits],
        "areas_m2": np.bincount(regions.numbers[fits]) * CELL_M**2,
    }
