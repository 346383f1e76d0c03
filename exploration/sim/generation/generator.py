"""Generating a building from the name of a split and a number.

A style divides an area into spaces, doors connect them into a blueprint, and that is furnished, warped and drawn on a
grid. The splits differ in their recipes:

- `train`, `val` and `test` take the styles in turn, and scatter furniture over them.
- The `_homes` splits are homes alone, with furniture that suits the type of each room.
- `train_varied` adds what the maps of real buildings are like.
- `train_floors` is as varied, and half of its buildings are institutes, with long wings and rooms of many sizes.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, NamedTuple

import numpy as np
from numpy.random import Generator

from exploration.sim.generation.blueprint import Blueprint, Space, connect_spaces
from exploration.sim.generation.furniture import Piece, scatter_furniture
from exploration.sim.generation.institutes import institute, with_window_recesses
from exploration.sim.generation.map_artefacts import distort_elastically, roughen_walls, seen_by_random_scans
from exploration.sim.generation.rasterise import random_warp, rasterise
from exploration.sim.generation.room_furniture import furnish_rooms
from exploration.sim.generation.styles import STYLES, Style, home
from exploration.sim.layout import Layout, find_layout
from exploration.sim.scene import WALL_CM, Scene, Thing
from mapper.grid.occupancy import FREE

#: The names of the splits. A split's place in this tuple is part of its buildings' seeds.
SPLITS = ("train", "val", "test", "train_homes", "val_homes", "test_homes", "train_varied", "train_floors")

# A building is kept if a robot of this radius can reach most of its floor, and that is of a size within this range.
_ROBOT_RADIUS_M = 0.1
_MIN_REACHABLE_SHARE = 0.95
_MIN_AREA_M2 = 30
_MAX_AREA_M2 = 2000

_CEILING_RANGE_M = (2.4, 3.2)
_ROUGH_WALLS_PROBABILITY = 0.35
_FURNISHED_HOME_STYLE = Style(home, min_area_m2=70, max_area_m2=260)
_INSTITUTE_STYLE = Style(institute, min_area_m2=200, max_area_m2=2100)

# The variations of `train_varied`.
_RESCALE_PROBABILITY = 0.5
_SCALE_RANGE = (0.85, 2)
_SHUT_ROOMS_PROBABILITY = 0.4
_SHUT_SHARE_RANGE = (0.1, 0.6)
_THIN_WALLS_PROBABILITY = 0.35
_THIN_WALL_RANGE_M = (0.07, 0.14)
_FITTINGS_PROBABILITY = 0.5
_FURNITURE_AS_WALL_PROBABILITY = 0.45
_FURNITURE_AS_WALL_OR_ABSENT_PROBABILITY = 0.7
_DISTORTION_PROBABILITY = 0.3
_LIDAR_SHADOWS_PROBABILITY = 0.2


class _Recipe(NamedTuple):
    """How one building is made: `build(rng, style, area_m2)` returns an attempt at it."""

    build: Callable[[Generator, Style, float], Scene]
    style: Style


def generate(split: str, number: int) -> Scene:
    """Generate a building, all of whose floor a robot of radius 0.1 m can reach.

    Args:
        split: One of `SPLITS`. It is part of the seed, so no two splits share a building.
        number: The building's number in the split, from 0 on.

    Returns:
        The building, with 30 to 2,000 m² of floor. The same arguments always give the same one.
    """
    rng = _building_rng(split, number)
    build, style = _recipe(split, number)
    while True:
        scene = build(rng, style, _log_uniform(rng, style.min_area_m2, style.max_area_m2))
        layout = find_layout(scene, _ROBOT_RADIUS_M)
        if _is_acceptable(layout):
            _turn_floor_into_wall(scene, layout.map.cells != FREE)
            return Scene(scene.height_cm, scene.things, ceiling_m=rng.uniform(*_CEILING_RANGE_M))


def planned_area_m2(split: str, number: int) -> float:
    """Return roughly the area of a building without generating it: the area that its first attempt aims at."""
    style = _recipe(split, number).style
    return _log_uniform(_building_rng(split, number), style.min_area_m2, style.max_area_m2)


def _building_rng(split: str, number: int) -> Generator:
    return np.random.default_rng([SPLITS.index(split), number])


def _recipe(split: str, number: int) -> _Recipe:
    if split.endswith("homes"):
        return _Recipe(_build_furnished_home, _FURNISHED_HOME_STYLE)
    if split.endswith("floors"):
        turn, is_institute = divmod(number, 2)
        style = _INSTITUTE_STYLE if is_institute else list(STYLES.values())[turn % len(STYLES)]
        return _Recipe(_build_varied, style)
    style = list(STYLES.values())[number % len(STYLES)]
    return _Recipe(_build_varied if split.endswith("varied") else _build_plain, style)


def _is_acceptable(layout: Layout) -> bool:
    """Return whether the robot can reach nearly all of a scene's floor, and that is neither too small nor too large."""
    floor_cells = np.count_nonzero(layout.scene.height_cm == 0)
    is_connected = layout.explorable_cells >= _MIN_REACHABLE_SHARE * floor_cells
    return bool(is_connected and _MIN_AREA_M2 <= layout.explorable_m2 <= _MAX_AREA_M2)


def _build_plain(rng: Generator, style: Style, area_m2: float) -> Scene:
    """Return a building with scattered furniture."""
    blueprint = connect_spaces(rng, style.make_spaces(rng, area_m2))
    height_cm, things = _draw(rng, blueprint, scatter_furniture(rng, blueprint))
    return Scene.enclosing(height_cm, things)


def _build_furnished_home(rng: Generator, style: Style, area_m2: float) -> Scene:
    """Return a building whose rooms have types, and furniture that suits them."""
    blueprint = connect_spaces(rng, style.make_spaces(rng, area_m2))
    height_cm, things = rasterise(blueprint, furniture=[], warp=random_warp(rng, blueprint))
    scene, _ = furnish_rooms(Scene.enclosing(height_cm, things), rng)
    return scene


def _build_varied(rng: Generator, style: Style, area_m2: float) -> Scene:
    """Return a building as a map might show it.

    It may be drawn at another scale or with thin walls, lack the rooms that were shut, show its furniture as walls or
    not at all, and have the flaws of a robot's recording.
    """
    scale = _log_uniform(rng, *_SCALE_RANGE) if rng.random() < _RESCALE_PROBABILITY else 1.0
    spaces = style.make_spaces(rng, max(area_m2 / scale**2, style.min_area_m2))
    blueprint = connect_spaces(rng, _without_shut_rooms(rng, spaces))
    if rng.random() < _THIN_WALLS_PROBABILITY:
        blueprint = replace(blueprint, wall_m=rng.uniform(*_THIN_WALL_RANGE_M) / scale)
    furniture = scatter_furniture(rng, blueprint, with_fittings=rng.random() < _FITTINGS_PROBABILITY)
    if style is _INSTITUTE_STYLE:
        blueprint = with_window_recesses(rng, blueprint)

    height_cm, things = _draw(rng, blueprint, furniture, scale)
    _vary_furniture(rng, height_cm, things)
    if rng.random() < _DISTORTION_PROBABILITY:
        height_cm, things = distort_elastically(rng, [height_cm, things])

    scene = Scene.enclosing(height_cm, things)
    if rng.random() < _LIDAR_SHADOWS_PROBABILITY:
        _fill_lidar_shadows(rng, scene)
    return scene


def _draw(
    rng: Generator, blueprint: Blueprint, furniture: list[Piece], scale: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `height_cm` and the `things` of a blueprint, randomly warped and sometimes with rough walls."""
    height_cm, things = rasterise(blueprint, furniture, random_warp(rng, blueprint, scale))
    if rng.random() < _ROUGH_WALLS_PROBABILITY:
        roughen_walls(rng, height_cm, things)
    return height_cm, things


def _without_shut_rooms(rng: Generator, spaces: list[Space]) -> list[Space]:
    """Return the spaces, in some buildings less a share of the rooms, as if those were shut when the map was made."""
    shut_share = rng.uniform(*_SHUT_SHARE_RANGE)
    if rng.random() >= _SHUT_ROOMS_PROBABILITY:
        shut_share = 0.0
    open_spaces = [space for space in spaces if space.kind != "room" or rng.random() >= shut_share]
    return open_spaces or spaces


def _vary_furniture(rng: Generator, height_cm: np.ndarray, things: np.ndarray) -> None:
    """Turn all furniture into wall, remove it, or leave it as it is, in place."""
    is_furniture = things > Thing.WALL
    draw = rng.random()
    if draw < _FURNITURE_AS_WALL_PROBABILITY:
        height_cm[is_furniture] = WALL_CM
        things[is_furniture] = Thing.WALL
    elif draw < _FURNITURE_AS_WALL_OR_ABSENT_PROBABILITY:
        height_cm[is_furniture] = 0
        things[is_furniture] = Thing.FLOOR


def _fill_lidar_shadows(rng: Generator, scene: Scene) -> None:
    """Turn into wall the floor that some random lidar scans miss, and then the floor that this cuts off."""
    layout = find_layout(scene, _ROBOT_RADIUS_M)
    if layout.explorable_cells:
        _turn_floor_into_wall(scene, ~seen_by_random_scans(rng, layout))
        _turn_floor_into_wall(scene, find_layout(scene, _ROBOT_RADIUS_M).map.cells != FREE)


def _turn_floor_into_wall(scene: Scene, mask: np.ndarray) -> None:
    floor = mask & (scene.height_cm == 0)
    scene.height_cm[floor] = WALL_CM
    scene.things[floor] = Thing.WALL


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return np.exp(rng.uniform(np.log(low), np.log(high)))
