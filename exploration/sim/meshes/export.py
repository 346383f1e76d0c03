"""A scene as a mesh, for Habitat to render."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from exploration.sim.meshes.files import write_glb
from exploration.sim.scene import CELL_M, WALL_CM, Scene, Thing
from mapper.frames import from_frame

_COLOURS = np.random.default_rng(0).uniform(90, 230, (len(Thing), 3))


def export_scene(scene: Scene, path: Path) -> None:
    """In the scene's own frame. Every face looks into the open, and has the plain colour of its class."""
    tops_m = np.append(np.arange(WALL_CM) / 100, scene.ceiling_m).clip(max=scene.ceiling_m)
    height_cm, things = scene.height_cm.astype(np.int64), scene.things.astype(np.int64)
    quads, colours = [], []

    def add(corners: list[tuple[float, float, float]], thing: int, shade: float, flipped: bool = False) -> None:
        quads.append(corners[::-1] if flipped else corners)
        colours.append(_COLOURS[thing] * shade)

    for x0, y0, x1, y1, key in _rectangles(np.where(height_cm < WALL_CM, 1 + height_cm + (things << 9), 0)):
        top = tops_m[(key - 1) % 512]
        add([(x0, y0, top), (x1, y0, top), (x1, y1, top), (x0, y1, top)], key >> 9, 1.0)
    (rows, columns), roof = height_cm.shape, scene.ceiling_m
    add([(0, 0, roof), (0, rows, roof), (columns, rows, roof), (columns, 0, roof)], Thing.CEILING, 1.0)
    for swapped, (heights, kinds) in enumerate([(height_cm, things), (height_cm.T, things.T)]):
        before, after = heights[:-1], heights[1:]
        keys = (before + (after << 8) + (np.where(before > after, kinds[:-1], kinds[1:]) << 16)) * (before != after)
        for line, start, end, key in _runs(keys):
            near, far = tops_m[key % 256], tops_m[(key >> 8) % 256]
            # It faces the lower side, whichever that is.
            wall = [(start, line + 1, near), (end, line + 1, near), (end, line + 1, far), (start, line + 1, far)]
            add(
                [(y, x, z) if swapped else (x, y, z) for x, y, z in wall],
                key >> 16,
                0.85 - 0.2 * swapped,
                bool(swapped),
            )
    corners = np.array(quads, np.float64)
    corners[..., :2] = from_frame(scene.origin, corners[..., :2] * CELL_M)
    corners[..., 2] += scene.floor_m
    write_glb(path, corners[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3, 3), np.array(colours, np.uint8).repeat(2, axis=0))


def _runs(keys: np.ndarray) -> Iterator[tuple[int, int, int, int]]:
    """Stretches of one key, other than 0, within a row: (row, start, end, key)."""
    padded = np.pad(keys, ((0, 0), (1, 1)))
    rows, edges = np.nonzero(padded[:, 1:] != padded[:, :-1])
    values = padded[rows, edges + 1]
    starts = np.flatnonzero(values)
    return zip(rows[starts].tolist(), edges[starts].tolist(), edges[starts + 1].tolist(), values[starts].tolist())


def _rectangles(keys: np.ndarray) -> list[list[int]]:
    """Equal runs of neighbouring rows, joined: (x0, y0, x1, y1, key)."""
    rectangles: list[list[int]] = []
    latest: dict[tuple[int, int, int], list[int]] = {}
    for row, start, end, key in _runs(keys):
        above = latest.get((start, end, key))
        if above is not None and above[3] == row:
            above[3] += 1
        else:
            latest[start, end, key] = [start, row, end, row + 1, key]
            rectangles.append(latest[start, end, key])
    return rectangles
