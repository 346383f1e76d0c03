"""Seeded buildings: a floor plan, bent, furnished, drawn on the grid and roughened."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Callable

import cv2
import numpy as np
from numpy.random import Generator

from exploration.sim.generation.floor_plans import STYLES, FloorPlan, Style, connect, home
from exploration.sim.generation.furniture import Piece, furnish, outline_of
from exploration.sim.generation.rooms import furnished
from exploration.sim.generation.surveys import surveyed, wavering
from exploration.sim.layout import find_layout
from exploration.sim.scene import CELL_M, WALL_CM, Scene, Thing
from mapper.frames import from_frame
from mapper.grid.occupancy import FREE

SPLITS = ("train", "val", "test", "train_homes", "val_homes", "test_homes", "train_varied")
AREA_M2 = (30, 2000)
_HOME_M2 = (70, 260)
_ROBOT_RADIUS_M = 0.1
_MIN_REACHABLE_SHARE = 0.95
_SUBPIXEL_BITS = 4


def generate(split: str, number: int) -> Scene:
    """Building `number` of a split. The split is part of the seed, so no two splits share a building."""
    rng, (style, *areas_m2) = np.random.default_rng([SPLITS.index(split), number]), _style(split, number)
    while True:
        build = _home if split.endswith("homes") else _varied if split.endswith("varied") else _plain
        scene = build(rng, style, _area_m2(rng, areas_m2))
        layout, free = find_layout(scene, _ROBOT_RADIUS_M), scene.height_cm == 0
        in_range = AREA_M2[0] <= layout.explorable_m2 <= AREA_M2[1]
        if in_range and layout.explorable_cells >= _MIN_REACHABLE_SHARE * np.count_nonzero(free):
            _fill(scene, layout.map.cells != FREE)
            return Scene(scene.height_cm, scene.things, ceiling_m=rng.uniform(2.4, 3.2))


def planned_area_m2(split: str, number: int) -> float:
    """Roughly that of the building, without making it."""
    return _area_m2(np.random.default_rng([SPLITS.index(split), number]), _style(split, number)[1:])


def _home(rng: Generator, style: Style, area_m2: float) -> Scene:
    plan = connect(rng, style(rng, area_m2))
    return furnished(Scene.enclosing(*_draw(plan, [], _random_bend(rng, plan))), rng)[0]


def _plain(rng: Generator, style: Style, area_m2: float) -> Scene:
    plan = connect(rng, style(rng, area_m2))
    return Scene.enclosing(*_built(rng, plan, furnish(rng, plan)))


def _built(
    rng: Generator, plan: FloorPlan, furniture: list[Piece], scale: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    bend = _random_bend(rng, plan)
    height_cm, things = _draw(plan, furniture, lambda points: scale * bend(points))
    if rng.random() < 0.35:
        _roughen(rng, height_cm, things)
    return height_cm, things


def _varied(rng: Generator, style: Style, area_m2: float) -> Scene:
    """Also what maps are like: drawn larger or with thin walls, with rooms that were shut, with furniture as walls or
    left out, and as a robot would record them."""
    scale = np.exp(rng.uniform(np.log(0.85), np.log(2))) if rng.random() < 0.5 else 1.0
    least_m2 = next(least for one, least, _ in STYLES.values() if one is style)
    spaces, shut_share = style(rng, max(area_m2 / scale**2, least_m2)), rng.uniform(0.1, 0.6) * (rng.random() < 0.4)
    plan = connect(rng, [one for one in spaces if one.kind != "room" or rng.random() >= shut_share] or spaces)
    if rng.random() < 0.35:
        plan = replace(plan, wall_m=rng.uniform(0.07, 0.14) / scale)
    height_cm, things = _built(rng, plan, furnish(rng, plan, fittings=rng.random() < 0.5), scale)
    furniture, fate = things > Thing.WALL, rng.random()
    if fate < 0.7:
        height_cm[furniture], things[furniture] = (WALL_CM, Thing.WALL) if fate < 0.45 else (0, Thing.FLOOR)
    scene = Scene.enclosing(*wavering(rng, height_cm, things) if rng.random() < 0.3 else (height_cm, things))
    if rng.random() < 0.2 and (layout := find_layout(scene, _ROBOT_RADIUS_M)).explorable_cells:
        _fill(scene, ~surveyed(rng, layout))
        _fill(scene, find_layout(scene, _ROBOT_RADIUS_M).map.cells != FREE)
    return scene


def _fill(scene: Scene, where: np.ndarray) -> None:
    """Turn floor into wall."""
    floor = where & (scene.height_cm == 0)
    scene.height_cm[floor], scene.things[floor] = WALL_CM, Thing.WALL


def _style(split: str, number: int) -> tuple[Style, float, float]:
    return (home, *_HOME_M2) if split.endswith("homes") else list(STYLES.values())[number % len(STYLES)]


def _area_m2(rng: Generator, range_m2: Sequence[float]) -> float:
    return np.exp(rng.uniform(np.log(range_m2[0]), np.log(range_m2[1])))


def _random_bend(rng: Generator, plan: FloorPlan) -> Callable[[np.ndarray], np.ndarray]:
    """A smooth map of the plane that makes some buildings oblique, some curved, and turns some off the grid's axes."""
    length = max(space.box.x1 for space in plan.spaces)
    breadth = max(space.box.y1 for space in plan.spaces)
    shear = rng.uniform(-0.45, 0.45) if rng.random() < 0.15 else 0.0
    radius = max(length / rng.uniform(0.4, 1.4), 1.5 * breadth) if rng.random() < 0.15 else None
    turn = np.array([0, 0, rng.uniform(-np.pi, np.pi) if rng.random() < 0.3 else 0])

    def bend(points: np.ndarray) -> np.ndarray:
        x, y = points[:, 0] - length / 2 + shear * points[:, 1], points[:, 1]
        if radius is not None:
            x, y = (radius + y) * np.sin(x / radius), (radius + y) * np.cos(x / radius)
        return from_frame(turn, np.column_stack([x, y]))

    return bend


def _draw(
    plan: FloorPlan, furniture: list[Piece], bend: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    # OpenCV fills every cell that an outline touches, so the floors are drawn half a cell smaller.
    floors = [space.box.grown(-plan.wall_m / 2) for space in plan.spaces] + plan.doors
    pieces = [Piece(outline_of(box.grown(-CELL_M / 2)), Thing.FLOOR, 0) for box in floors] + furniture
    outlines = [_subdivided(piece.outline) for piece in pieces]
    points = bend(np.vstack(outlines)) / CELL_M
    points -= points.min(axis=0) - 4
    shape = tuple(points.max(axis=0)[::-1].astype(int) + 5)
    height_cm, things = np.full(shape, WALL_CM, np.uint8), np.full(shape, Thing.WALL, np.uint8)
    polygons = np.split((points * 2**_SUBPIXEL_BITS).astype(np.int32), np.cumsum([len(line) for line in outlines]))
    for piece, polygon in zip(pieces, polygons):
        cv2.fillPoly(height_cm, [polygon], (piece.height_cm,), shift=_SUBPIXEL_BITS)
        cv2.fillPoly(things, [polygon], (int(piece.thing),), shift=_SUBPIXEL_BITS)
    return height_cm, things


def _subdivided(outline: np.ndarray) -> np.ndarray:
    """The same outline with a corner about every metre, so that it can be bent."""
    parts = int(np.ptp(outline, axis=0).max()) + 1
    edges = np.roll(outline, -1, axis=0) - outline
    return (outline[:, None] + edges[:, None] * (np.arange(parts) / parts)[:, None]).reshape(-1, 2)


def _roughen(rng: Generator, height_cm: np.ndarray, things: np.ndarray) -> None:
    """Ragged walls and stray specks, as in a map that a robot recorded."""
    free = height_cm == 0
    beside_wall = np.flatnonzero(free & (cv2.dilate(height_cm, np.ones((3, 3), np.uint8)) == WALL_CM))
    specks = np.zeros(free.shape, np.uint8)
    specks.flat[rng.choice(np.flatnonzero(free), rng.poisson(free.sum() * CELL_M**2 * rng.uniform(0, 0.25)))] = 1
    specks.flat[beside_wall[rng.random(len(beside_wall)) < 0.03]] = 1
    solid = cv2.dilate(specks, np.ones((2, 2), np.uint8)).view(bool) & free
    solid.flat[beside_wall[rng.random(len(beside_wall)) < rng.uniform(0.1, 0.5)]] = True
    height_cm[solid], things[solid] = WALL_CM, Thing.WALL
