"""Colour images, from the points at which the depth camera's rays ended."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from einops import rearrange

from exploration.sim.scene import CELL_M, Scene, Thing
from mapper.kernels import Ragged, kernel, parallel_for
from mapper.sensors.camera import Camera

_TEXELS = 64
_TINTS = 8  # per class: each part of a building, and each height of furniture, has one of them
_TINT_BLOCK_M = 5.0
_FLOOR, _WALL, _CEILING = int(Thing.FLOOR), int(Thing.WALL), int(Thing.CEILING)


class ColourRenderer:
    """Colours and patterns are drawn anew for every building and class, so that none of them gives a class away."""

    def __init__(self, rows: int, camera: Camera) -> None:
        self._lens = camera.column_slopes(), camera.row_slopes()[1], float(camera.mount_height_m)
        self._things = Ragged(rows, np.zeros((0, 0), np.uint8))
        self._colours = np.zeros((rows, len(Thing), _TINTS, 3), np.float32)
        #: A pattern per class, and one more for the light that falls on the floor plan.
        self._patterns = np.zeros((rows, len(Thing) + 1, _TEXELS, _TEXELS), np.float32)
        self._texels_per_m = np.zeros((rows, len(Thing)))

    def begin(self, row: int, scene: Scene, rng: np.random.Generator) -> None:
        self._things[row] = scene.things
        shades = rng.uniform(70, 235, (len(Thing), 1, 1)) + rng.normal(0, 28, (len(Thing), 1, 3))
        self._colours[row] = np.clip(shades + rng.normal(0, rng.uniform(4, 25), self._colours.shape[1:]), 20, 255)
        for thing in Thing:
            self._patterns[row, thing] = 1 + rng.uniform(0.05, 0.45) * (_random_pattern(rng) - 0.5)
        self._patterns[row, -1] = rng.uniform(0.55, 0.85) + 0.45 * _clouds(rng, 6)
        self._texels_per_m[row] = _TEXELS / rng.uniform(1, 4, len(Thing))

    def __call__(
        self, columns: np.ndarray, heights_cm: Ragged, ceilings_m: np.ndarray, poses: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """From unlimited depth [batch, column, row] to RGB, uint8 [batch, row, column, 3]."""
        pixels = np.zeros((*columns.shape, 3), np.uint8)
        scenes, looks = (heights_cm.packed, self._things.packed), (self._colours, self._patterns, self._texels_per_m)
        parallel_for(_paint, rows, columns, self._lens, poses, *scenes, ceilings_m, looks, pixels)
        return rearrange(pixels, "batch column row value -> batch row column value")


def _clouds(rng: np.random.Generator, knots: int) -> np.ndarray:
    """Smooth noise from 0 to 1 that tiles."""
    tiled = cv2.resize(np.tile(rng.random((knots, knots)), (3, 3)), (3 * _TEXELS,) * 2, interpolation=cv2.INTER_CUBIC)
    return tiled[_TEXELS:-_TEXELS, _TEXELS:-_TEXELS].clip(0, 1)


def _random_pattern(rng: np.random.Generator) -> np.ndarray:
    """Plaster, tiles, planks, a chequerboard or stripes, from 0 to 1."""
    (y, x), size = np.mgrid[:_TEXELS, :_TEXELS], 2 ** rng.integers(2, 5)
    shapes = [
        _clouds(rng, 8),
        (x % size > 0) & (y % size > 0),
        rng.random((_TEXELS, 3))[y // 4, (x + 23 * (y // 4)) // 32 % 2],
        (x // size + y // size) % 2,
        x // size % 2,
    ]
    return 0.7 * shapes[rng.integers(len(shapes))] + 0.3 * _clouds(rng, 16)


@kernel
def _paint(
    rows: np.ndarray,
    columns: np.ndarray,
    lens: tuple[np.ndarray, np.ndarray, float],
    poses: np.ndarray,
    heights_cm: Sequence[np.ndarray],
    all_things: Sequence[np.ndarray],
    ceilings_m: np.ndarray,
    looks: tuple[np.ndarray, np.ndarray, np.ndarray],
    pixels: np.ndarray,
) -> None:
    (left_slopes, up_slopes, eye_m), wrap = lens, np.uint32(_TEXELS - 1)
    for row in rows:
        heights, things, colours, patterns = heights_cm[row], all_things[row], looks[0][row], looks[1][row]
        texels_per_m, ceiling_m = looks[2][row], ceilings_m[row]
        cos, sin = np.cos(poses[row, 2]), np.sin(poses[row, 2])
        for column in range(len(left_slopes)):
            dx, dy = cos - sin * left_slopes[column], sin + cos * left_slopes[column]
            depths, out, last = columns[row, column], pixels[row, column], -1.0
            x = y = light = 0.0
            thing = height_cm = block = 0
            for pixel in range(len(up_slopes)):
                depth = depths[pixel]
                if depth != last:  # a wall's pixels share all this
                    # A hair further on, the point is inside the cell that the ray hit.
                    last, x, y = depth, poses[row, 0] + dx * (depth + 2e-5), poses[row, 1] + dy * (depth + 2e-5)
                    cell_y = min(np.uint32(max(y / CELL_M, 0)), heights.shape[0] - 1)
                    cell_x = min(np.uint32(max(x / CELL_M, 0)), heights.shape[1] - 1)
                    thing, height_cm = things[cell_y, cell_x], heights[cell_y, cell_x]
                    block = 3 * int(x / _TINT_BLOCK_M) + int(y / _TINT_BLOCK_M)
                    light = _light_at(patterns[-1], x, y) * (0.7 + 0.9 / (3 + depth))
                z = eye_m + depth * up_slopes[pixel]
                kind = _CEILING if z > ceiling_m - 1e-4 else _FLOOR if z < 1e-4 else thing or _WALL
                if kind in (_FLOOR, _CEILING) or abs(z - height_cm / 100) < 1e-4:
                    along, across, shade = x, y, light
                else:  # upright faces get less light, least of all at their foot
                    along, across, shade = x + 0.6 * y, z, light * min(0.68 + 0.5 * z, 0.88)
                scale = texels_per_m[kind]
                shade *= patterns[kind, np.uint32(across * scale) & wrap, np.uint32(along * scale) & wrap]
                tint = (block if kind in (_FLOOR, _WALL, _CEILING) else height_cm) % _TINTS
                for channel in range(3):
                    out[pixel, channel] = min(shade * colours[kind, tint, channel], 255)


@kernel
def _light_at(pattern: np.ndarray, x: float, y: float) -> float:
    return pattern[np.uint32(4 * y) % _TEXELS, np.uint32(4 * x) % _TEXELS]
