"""The layout that each episode takes place in, and whether it can."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from exploration.envs.datasets.episode_files import ListedEpisode
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.scenes import SceneSource
from exploration.sim.layout import Layout, nearest_cell
from exploration.sim.meshes.ground import Ground
from exploration.sim.motion.driving import disc_fits
from exploration.sim.scene import CELL_M
from mapper.errors import InputError
from mapper.frames import cell_of, into_frame

logger = logging.getLogger(__name__)

#: A robot further than this above or below a floor is not on it.
SAME_FLOOR_M = 0.75
SKIP_ADVICE = "ENV.SKIP_UNREACHABLE true leaves them out."


class Layouts:
    """Keeps the layout of each row, and loads none that some row already has."""

    def __init__(self, robot_radius_m: float) -> None:
        self._radius_m = robot_radius_m
        self._held: dict[int, tuple[SceneSource, Layout]] = {}
        self._grounds: dict[SceneSource, Ground | None] = {}

    def load(self, row: int, episode: Episode) -> Layout:
        """Return the episode's layout, which for a listed episode is that of the level and region where it starts."""
        start = np.array(episode.listed.start) if episode.listed else None
        held = [layout for scene, layout in self._held.values() if scene == episode.scene]
        if start is not None:
            if ground := self.ground(episode.scene):
                level_m = ground.level_at(start.tolist())
                held = [layout for layout in held if layout.scene.floor_m == level_m]
            held = [layout for layout in held if standing_place(layout, start) is not None]
        self._held[row] = episode.scene, held[0] if held else episode.scene.load(self._radius_m, start)
        return self._held[row][1]

    def ground(self, source: SceneSource) -> Ground | None:
        """Return the surfaces of a mesh, or None for any other scene. They are kept while a row is in that scene."""
        if source not in self._grounds:
            in_use = {scene for scene, _ in self._held.values()}
            self._grounds = {scene: ground for scene, ground in self._grounds.items() if scene in in_use}
            building = source.building()
            self._grounds[source] = building.ground() if building else None
        return self._grounds[source]


def standing_place(layout: Layout, point: np.ndarray) -> np.ndarray | None:
    """From (x, y, z) in the scene's frame to (x, y) in the grid's: the same place if the robot fits there, else one
    close by. None if that is not in this layout."""
    place = into_frame(layout.scene.origin, point[:2])
    cell = nearest_cell(layout.fits, place) if abs(point[2] - layout.scene.floor_m) <= SAME_FLOOR_M else None
    if cell is None:
        return None
    centre = (cell + 0.5) * CELL_M
    beside = np.hypot(*(centre - place)) < 1.5 * CELL_M
    return place if beside and disc_fits(layout.scene.height_cm, place, layout.radius_m) else centre


def view_cells(layout: Layout, listed: ListedEpisode) -> np.ndarray:
    """The flat indices of the cells at an ObjectNav episode's view points, where those are in this layout."""
    points = np.reshape(listed.view_points, (-1, 3))
    points = into_frame(layout.scene.origin, points[np.abs(points[:, 2] - layout.scene.floor_m) <= SAME_FLOOR_M])
    x, y = cell_of(points, CELL_M).clip(0, np.array(layout.fits.shape[::-1]) - 1).T
    return np.unique((y * layout.fits.shape[1] + x)[layout.fits[y, x]])


def checked_scenes(
    scenes: Sequence[SceneSource], robot_radius_m: float, needs_goals: bool, skip_unreachable: bool = False
) -> list[SceneSource]:
    """Load every file once, so that a bad one, or an episode that cannot be run, is named before any work starts."""
    usable, impossible = [], []
    for scene in scenes:
        if scene.listed:
            layouts, kept = Layouts(robot_radius_m), []
            for number, listed in enumerate(scene.listed):
                # Each decimetre of height gets a row of its own, so that no level is loaded twice.
                layout = layouts.load(round(10 * listed.start[2]), Episode(scene, number, 0))
                points = [listed.start, *([listed.goal] if needs_goals and listed.goal else [])]
                in_view = not (needs_goals and listed.target) or len(view_cells(layout, listed))
                if in_view and all(standing_place(layout, np.array(point)) is not None for point in points):
                    kept.append(listed)
                else:
                    impossible.append(f"{listed.id} of {scene.name}")
            usable += [replace(scene, listed=tuple(kept))] * bool(kept)
        else:
            if not scene.generated:
                scene.load(robot_radius_m)
            if (building := scene.building()) and (scene.mesh.up == "auto" or not scene.mesh.unit_m):
                logger.info("%s: taken to be a mesh in which %s.", scene.path, building.describe())
            usable.append(scene)
    if impossible:
        message = (
            f"{len(impossible):,} episodes have a start or a goal that a robot of radius {robot_radius_m} m cannot "
            f"reach on one floor: {', '.join(impossible[:5])}{', ...' * (len(impossible) > 5)}."
        )
        if not (skip_unreachable and usable):
            raise InputError(f"{message} {SKIP_ADVICE}" if usable else message)
        logger.warning("%s They are left out.", message)
    return usable
