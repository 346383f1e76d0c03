"""The layout that each episode takes place in, and whether a robot can run the episodes that a file lists."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from exploration.envs.datasets.episode_files import ListedEpisode
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.scenes import SceneSource
from exploration.sim.layout import SAME_FLOOR_M, Layout, Region, nearest_cell
from exploration.sim.meshes.ground import Ground
from exploration.sim.motion.driving import disc_fits
from exploration.sim.scene import CELL_M
from exploration.sim.surface import NOWHERE
from mapper.errors import InputError
from mapper.frames import cell_of, into_frame

logger = logging.getLogger(__name__)

#: The end of every error about episodes that cannot be run.
SKIP_ADVICE = "ENV.SKIP_UNREACHABLE true leaves them out."
#: What such an error says of a robot that takes no stairs.
STAIRS_ADVICE = "It takes stairs only with ROBOT.STAIRS true."

# A point this near to the centre of one of a layout's cells cannot be on the other side of a wall.
_ADJACENT_M = 1.5 * CELL_M
_DECIMETRES_PER_M = 10
_MAX_UNREACHABLE_SHOWN = 5


class _Loaded(NamedTuple):
    """A layout, and the scene that it was loaded from."""

    source: SceneSource
    layout: Layout


class LayoutCache:
    """A cache that holds the layout of each row of a batch, and loads none that some row already has.

    Args:
        robot_radius_m: The radius of the robot, which decides what it can reach.
    """

    def __init__(self, robot_radius_m: float) -> None:
        self._radius_m = robot_radius_m
        self._loaded_by_row: dict[int, _Loaded] = {}
        self._grounds: dict[SceneSource, Ground | None] = {}

    def load(self, row: int, episode: Episode) -> Layout:
        """Return an episode's layout, and keep it as that of `row`.

        A listed episode gets the floor and the region where it starts, and any other the scene's largest region.
        """
        start = np.array(episode.listed.start) if episode.listed else None
        layout = self._find_loaded(episode.scene, start)
        if layout is None and episode.ready_layout is not None and episode.ready_layout.radius_m == self._radius_m:
            layout = episode.ready_layout
        if layout is None:
            layout = episode.scene.load(self._radius_m, start)
        self._loaded_by_row[row] = _Loaded(episode.scene, layout)
        return layout

    def ground(self, source: SceneSource) -> Ground | None:
        """Return the surfaces of a mesh, or None for any other scene. They are kept while a row is in that scene."""
        if source not in self._grounds:
            in_use = {loaded.source for loaded in self._loaded_by_row.values()}
            self._grounds = {scene: ground for scene, ground in self._grounds.items() if scene in in_use}
            building = source.building()
            self._grounds[source] = building.ground() if building else None
        return self._grounds[source]

    def _find_loaded(self, source: SceneSource, start: np.ndarray | None) -> Layout | None:
        """Return a layout of this scene that some row has, and that holds the start (x, y, z) if there is one."""
        for loaded_source, layout in self._loaded_by_row.values():
            if loaded_source != source:
                continue
            if start is None:
                return layout
            if standing_place(layout, start) is None:
                continue
            if layout.region is None:
                return layout
            # A start at the edge of a platform is close to the floor beside it too, but not over it.
            patch = layout.region.surface.patch_under(layout.scene.in_grid_frame(start))
            if patch != NOWHERE:
                return layout.region.layout(layout.region.floor_numbers[patch])
        return None


def standing_place(layout: Layout, point: np.ndarray) -> np.ndarray | None:
    """Return where the robot stands for a point that a file gives, on any floor that it can reach from a layout.

    Args:
        layout: The region that the robot can reach.
        point: A point (x, y, z) in the scene's own frame.

    Returns:
        A point (x, y, z) in the grid frame: the same place if the robot fits there, and else the centre of a cell close
        by. It is None if the point is not close to the region.
    """
    position = layout.scene.in_grid_frame(point)
    if layout.region is not None:
        return _place_on_surface(layout.region, position, layout.radius_m)
    cell = nearest_cell(layout.fits, position[:2])
    if cell is None or abs(position[2] - layout.scene.floor_m) > SAME_FLOOR_M:
        return None
    cell_centre = (cell + 0.5) * CELL_M
    is_adjacent = np.hypot(*(cell_centre - position[:2])) < _ADJACENT_M
    fits = is_adjacent and disc_fits(layout.scene.height_cm, position, layout.radius_m)
    return np.append(position[:2] if fits else cell_centre, layout.scene.floor_m)


def view_cells(layout: Layout, listed: ListedEpisode) -> np.ndarray:
    """Return the flat indices of a layout's cells that hold a view point of an ObjectNav episode, and fit the robot."""
    if layout.region is not None:
        patches = view_patches(layout.region, listed)
        return layout.region.surface.cells[patches[layout.region.floor_numbers[patches] == layout.floor_number]]
    points = np.reshape(listed.view_points, (-1, 3))
    is_on_floor = np.abs(points[:, 2] - layout.scene.floor_m) <= SAME_FLOOR_M
    positions = into_frame(layout.scene.origin, points[is_on_floor])
    height, width = layout.fits.shape
    x, y = cell_of(positions, CELL_M).clip(0, [width - 1, height - 1]).T
    cells = y * width + x
    return np.unique(cells[layout.fits[y, x]])


def view_patches(region: Region, listed: ListedEpisode) -> np.ndarray:
    """Return the patches of a mesh's region that hold a view point of an ObjectNav episode, and fit the robot."""
    patches = region.surface.patches_under(region.plans[0].scene.in_grid_frame(np.reshape(listed.view_points, (-1, 3))))
    patches = np.unique(patches[patches != NOWHERE])
    return patches[region.fits[patches]]


def _place_on_surface(region: Region, position: np.ndarray, radius_m: float) -> np.ndarray | None:
    """Return the `standing_place` in a mesh, for a point (x, y, z) in the grid frame."""
    patch = region.nearest_patch(position)
    if patch == NOWHERE:
        return None
    centre = region.surface.points_of(np.array(patch))
    offset_m = position[:2] - centre[:2]
    if np.hypot(*offset_m) >= _ADJACENT_M:
        return centre
    reach_cells = math.ceil((radius_m + _ADJACENT_M) / CELL_M) + 1
    layer = region.surface.neighbourhood(patch, reach_cells)
    in_layer = offset_m + (reach_cells + 0.5) * CELL_M
    if not disc_fits((layer == NOWHERE).view(np.uint8), in_layer, radius_m):
        return centre
    x, y = cell_of(in_layer, CELL_M)
    return np.append(position[:2], region.surface.heights_m[layer[y, x]])


def checked_scenes(
    scenes: Sequence[SceneSource], robot_radius_m: float, needs_goals: bool, skip_unreachable: bool = False
) -> list[SceneSource]:
    """Load every file once, so that a bad one, or an episode that cannot be run, is named before any work starts.

    Args:
        scenes: The scenes to check.
        robot_radius_m: The radius of the robot.
        needs_goals: Whether the robot must be able to reach a listed episode's goal, as well as to stand at its start.
        skip_unreachable: Whether the episodes that cannot be run are left out with a warning, rather than refused.

    Returns:
        The scenes with only the episodes that can be run, less the scenes that are left with none.

    Raises:
        InputError: If a file is bad, if an episode cannot be run and may not be skipped, or if no scene is left.
    """
    usable = []
    unreachable = []
    for scene in scenes:
        if not scene.listed:
            _check_file(scene, robot_radius_m)
            usable.append(scene)
            continue
        kept, dropped = _split_by_reachability(scene, robot_radius_m, needs_goals)
        unreachable += [f"{listed.id} of {scene.name}" for listed in dropped]
        if kept:
            usable.append(replace(scene, listed=tuple(kept)))

    if unreachable:
        message = _unreachable_message(unreachable, robot_radius_m)
        if any(scene.is_mesh and not scene.mesh.stairs for scene in scenes):
            message += f" {STAIRS_ADVICE}"
        if not usable:
            raise InputError(message)
        if not skip_unreachable:
            raise InputError(f"{message} {SKIP_ADVICE}")
        logger.warning("%s They are left out.", message)
    return usable


def _check_file(scene: SceneSource, robot_radius_m: float) -> None:
    """Load a scene that comes from a file, which raises if it is bad, and tell the user what was guessed of a mesh."""
    if scene.generated:
        return
    scene.load(robot_radius_m)
    building = scene.building()
    if building and (scene.mesh.up == "auto" or not scene.mesh.unit_m):
        logger.info("%s: taken to be a mesh in which %s.", scene.path, building.describe(robot_radius_m))


def _split_by_reachability(
    scene: SceneSource, robot_radius_m: float, needs_goals: bool
) -> tuple[list[ListedEpisode], list[ListedEpisode]]:
    """Return a scene's listed episodes that the robot can run, and those that it cannot."""
    layouts = LayoutCache(robot_radius_m)
    reachable = []
    unreachable = []
    for number, listed in enumerate(scene.listed):
        # Each decimetre of height gets a row of its own, so that no level is loaded twice.
        row = round(_DECIMETRES_PER_M * listed.start[2])
        layout = layouts.load(row, Episode(scene, number, seed=0))
        if _can_run(layout, listed, needs_goals):
            reachable.append(listed)
        else:
            unreachable.append(listed)
    return reachable, unreachable


def _can_run(layout: Layout, listed: ListedEpisode, needs_goals: bool) -> bool:
    """Return whether a layout holds an episode's start and, if that is needed, its goal or one of its view points."""
    if standing_place(layout, np.array(listed.start)) is None:
        return False
    if not needs_goals:
        return True
    if listed.goal and standing_place(layout, np.array(listed.goal)) is None:
        return False
    return not listed.target or any(len(view_cells(floor, listed)) for floor in layout.floors)


def _unreachable_message(names: list[str], robot_radius_m: float) -> str:
    shown = ", ".join(names[:_MAX_UNREACHABLE_SHOWN])
    if len(names) > _MAX_UNREACHABLE_SHOWN:
        shown += ", ..."
    return (
        f"{len(names):,} episodes have a start or a goal that a robot of radius {robot_radius_m} m cannot "
        f"reach: {shown}."
    )
