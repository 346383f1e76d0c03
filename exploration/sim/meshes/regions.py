"""Dividing a mesh's surface into the regions that a robot can reach, and making the layouts of one of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from exploration.runtime.cache import Arrays
from exploration.sim.categories import label_of_category
from exploration.sim.layout import Layout, Region, footprint, reach_footprint, true_map
from exploration.sim.meshes.floors import LEVEL_SLOPE, Floor, find_floors, storey_levels, storey_numbers
from exploration.sim.meshes.plans import floor_plan, patch_grid
from exploration.sim.meshes.spans import Spans
from exploration.sim.meshes.walkable import Body, walkable_surface
from exploration.sim.scene import BORDER_CELLS, CELL_M, WALL_CM, Scene, Thing
from exploration.sim.surface import NOWHERE, Surface

# Episodes start this near to the level of a floor, and so not on the landing of a staircase.
_MAX_START_OFFSET_M = 1.0
_THING_NAMES = [thing.name.lower() for thing in Thing]


class _Crop(NamedTuple):
    """The part of a mesh's grid that holds a region, from the cell (x0, y0) up to (x1, y1)."""

    x0: int
    y0: int
    x1: int
    y1: int


@dataclass(frozen=True)
class Regions:
    """Everywhere in a mesh that one robot has room. The arrays have an entry for each patch of the surface.

    Attributes:
        spans: The mesh.
        body: The robot's height, and what it can climb.
        radius_m: Its radius.
        surface: The patches.
        numbers: The number of the region if the robot fits at the patch's centre, and else `NOWHERE`.
        is_outdoors: Whether the patch is left out of what is to be explored, although the robot can drive there.
        floors: The floors of the building.
    """

    spans: Spans
    body: Body
    radius_m: float
    surface: Surface
    numbers: np.ndarray
    is_outdoors: np.ndarray
    floors: list[Floor]

    @classmethod
    def find(cls, spans: Spans, body: Body, radius_m: float, outdoors: bool) -> Regions:
        """Find the regions of a mesh. `outdoors` says whether the outdoors is to be explored too."""
        surface, under = walkable_surface(spans, body)
        numbers = surface.components(surface.eroded(footprint(radius_m)))
        touched_from = surface.dilated(numbers - NOWHERE, reach_footprint(radius_m)) + NOWHERE
        floors, is_outdoors = find_floors(surface, touched_from, spans, under, outdoors)
        return cls(spans, body, radius_m, surface, numbers, is_outdoors, floors)

    def arrays_of(self, number: int) -> Arrays:
        """Return all that `region_from_arrays` needs to know of one region, on a grid that is cropped to it."""
        is_touched = self.surface.dilated(self.numbers == number, reach_footprint(self.radius_m))
        # The robot also stands between cell centres, so it may need a little more room.
        is_kept = self.surface.dilated(is_touched, np.ones((3, 3), np.uint8))
        surface = self.surface.only(is_kept)
        is_touched = is_touched[is_kept]
        levels_m = storey_levels(surface.heights_m[is_touched], self.surface.slopes[is_kept][is_touched])
        floor_numbers = storey_numbers(surface.heights_m, levels_m)

        ys, xs = np.divmod(surface.cells, surface.shape[1])
        crop = _Crop(
            xs.min() - BORDER_CELLS, ys.min() - BORDER_CELLS, xs.max() + 1 + BORDER_CELLS, ys.max() + 1 + BORDER_CELLS
        )
        window = np.s_[crop.y0 : crop.y1, crop.x0 : crop.x1]
        grids, plans = [], []
        for floor_number, level_m in enumerate(levels_m):
            patches = np.flatnonzero(is_touched & (floor_numbers == floor_number))
            grid = patch_grid(surface.shape, patches, surface.cells, surface.heights_m, level_m)
            grids.append(grid[window])
            plans.append(floor_plan(self.spans, np.where(grid == NOWHERE, np.nan, surface.heights_m[grid]), self.body))
        return {
            "corner_cells": np.array([crop.x0, crop.y0]),
            "cells": ((ys - crop.y0) * (crop.x1 - crop.x0) + xs - crop.x0).astype(np.int32),
            "heights_m": surface.heights_m,
            "link_offsets": _as_offsets(surface.links),
            "fits": self.numbers[is_kept] == number,
            "is_outdoors": self.is_outdoors[is_kept],
            "levels_m": levels_m,
            "patches": np.array(grids),
            "height_cm": np.array([plan.height_cm[window] for plan in plans]),
            "class_ids": np.array([plan.class_ids[window] for plan in plans]),
            "ceilings_m": np.array([plan.ceiling_m for plan in plans]),
        }


def region_from_arrays(arrays: Arrays, corner_m: np.ndarray, radius_m: float, class_names: tuple[str, ...]) -> Region:
    """Return a region, given the result of `Regions.arrays_of`.

    Args:
        arrays: That result.
        corner_m: The (x, y) of the outer corner of the whole mesh's grid, in the scene's own frame.
        radius_m: The radius of the robot.
        class_names: The mesh's classes.
    """
    links = _from_offsets(arrays["link_offsets"])
    surface = Surface(arrays["patches"].shape[1:], arrays["cells"], arrays["heights_m"], links)
    origin = np.append(corner_m + arrays["corner_cells"] * CELL_M, 0)
    # The last entry of each of these tables is for `NO_CLASS`, or for `NOWHERE`.
    things_by_class = np.array([*(max(label_of_category(name, _THING_NAMES) - 1, 0) for name in class_names), 0])
    fits = np.append(arrays["fits"], False)
    is_indoors = np.append(~arrays["is_outdoors"], False)
    is_level = np.append(surface.slopes < LEVEL_SLOPE, False)

    plans = []
    for number, level_m in enumerate(arrays["levels_m"].tolist()):
        patches = arrays["patches"][number]
        height_cm = cv2.copyMakeBorder(arrays["height_cm"][number, 1:-1, 1:-1], 1, 1, 1, 1, 0, value=(WALL_CM,))
        things = np.maximum(things_by_class[arrays["class_ids"][number]], height_cm > 0).astype(np.uint8)
        scene = Scene(height_cm, things, origin, ceiling_m=float(arrays["ceilings_m"][number]), floor_m=level_m)
        explorable = is_indoors[patches]
        can_start = fits[patches] & explorable & is_level[patches]
        can_start &= np.abs(surface.heights_m[patches] - level_m) <= _MAX_START_OFFSET_M
        layout = Layout(
            scene=scene,
            map=true_map(explorable.view(np.uint8), (height_cm == 0).view(np.uint8)),
            fits=fits[patches],
            standable=np.flatnonzero(can_start if can_start.any() else fits[patches]),
            explorable_cells=int(np.count_nonzero(explorable)),
            radius_m=radius_m,
        )
        plans.append(layout)
    return Region(
        surface=surface,
        fits=arrays["fits"],
        floor_numbers=storey_numbers(surface.heights_m, arrays["levels_m"]),
        plans=tuple(plans),
        patches=arrays["patches"],
        class_ids=arrays["class_ids"],
        class_names=class_names,
    )


def _as_offsets(links: np.ndarray) -> np.ndarray:
    """Return links as differences from their own patches, with 0 for `NOWHERE`. Those compress far better."""
    return np.where(links == NOWHERE, 0, links - np.arange(links.shape[1], dtype=np.int32))


def _from_offsets(offsets: np.ndarray) -> np.ndarray:
    return np.where(offsets == 0, np.int32(NOWHERE), offsets + np.arange(offsets.shape[1], dtype=np.int32))
