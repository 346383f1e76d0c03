"""Colour images of floor plans, by shading the points at which a depth image's rays ended."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from einops import rearrange

from exploration.sim.scene import CELL_M, CM_PER_M, Scene, Thing
from exploration.sim.sensors.camera_rays import INTO_SURFACE_M, ON_PLANE_M, CameraRays, camera_rays, floor_direction
from exploration.sim.sensors.decor import decorate
from exploration.sim.sensors.textures import (
    DECAL_TEXELS,
    DECAL_TEXELS_PER_M,
    FLOOR_DECAL,
    FURNITURE_DECAL,
    NUM_TINTS,
    OPAQUE,
    TEXELS,
    WALL_DECAL,
    Materials,
    blank_materials,
    randomise_materials,
)
from mapper.kernels import Ragged, kernel, parallel_for
from mapper.sensors.camera import Camera

_FLOOR = int(Thing.FLOOR)
_WALL = int(Thing.WALL)
_CEILING = int(Thing.CEILING)
_MAX_CHANNEL = 255

# Floors, walls and ceilings change their tint from one square of this side to the next. The step in the tint's
# number is 1 along y and `_TINT_STEP_X` along x, so that neighbouring squares differ.
_TINT_SQUARE_M = 5.0
_TINT_STEP_X = 3
# An upright face's texture runs along x + `_FACE_Y_WEIGHT` × y, which changes along walls of both usual directions.
_FACE_Y_WEIGHT = 0.6

_LIGHT_TEXELS_PER_M = 4
# The light fades with depth, by a factor of `_FAR_LIGHT` + `_NEAR_LIGHT_M` / (`_FADE_M` + depth).
_FAR_LIGHT = 0.7
_NEAR_LIGHT_M = 0.9
_FADE_M = 3
# Upright faces get only a share of the light, which is least at their foot.
_FOOT_SHADE = 0.68
_SHADE_PER_M = 0.5
_MAX_FACE_SHADE = 0.88
_NO_SHADES = np.zeros((0, 0), np.float32)


class ColourRenderer:
    """Renders RGB images for a batch of robots, with random materials for each building.

    Args:
        rows: The size of the batch.
        camera: The camera that took the depth images.
    """

    def __init__(self, rows: int, camera: Camera) -> None:
        self._rays = camera_rays(camera)
        self._things = Ragged(rows, np.zeros((0, 0), np.uint8))
        self._materials = blank_materials(rows)
        # A plain building has an empty array here.
        self._cell_shades = Ragged(rows, _NO_SHADES)

    def begin(self, row: int, scene: Scene, rng: np.random.Generator) -> None:
        """Put a scene in a row of the batch, with colours, textures and lighting drawn from `rng`."""
        self._things[row] = scene.things
        randomise_materials(self._materials, row, rng)
        self._cell_shades[row] = decorate(self._materials, row, scene, rng) if scene.decorated else _NO_SHADES

    def __call__(
        self, columns: np.ndarray, heights_cm: Ragged, ceilings_m: np.ndarray, poses: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Render the colour images of some rows of the batch.

        Args:
            columns: Depth in metres, float32 [batch, image column, image row], with no limit on its range.
            heights_cm: The `Scene.height_cm` of each row.
            ceilings_m: The `Scene.ceiling_m` of each row, [batch].
            poses: The robots' poses, [batch, (x, y, yaw)], in the grid frame.
            rows: The rows to render.

        Returns:
            RGB images, uint8 [batch, image row, image column, 3]. They are black outside `rows`.
        """
        rgb = np.zeros((*columns.shape, 3), np.uint8)
        parallel_for(
            _render_colours,
            rows,
            columns,
            self._rays,
            poses,
            heights_cm.packed,
            self._things.packed,
            ceilings_m,
            self._materials,
            self._cell_shades.packed,
            rgb,
        )
        return rearrange(rgb, "batch column row channel -> batch row column channel")


@kernel
def _render_colours(
    rows: np.ndarray,
    columns: np.ndarray,
    rays: CameraRays,
    poses: np.ndarray,
    heights_cm: Sequence[np.ndarray],
    things_by_row: Sequence[np.ndarray],
    ceilings_m: np.ndarray,
    materials: Materials,
    cell_shades_by_row: Sequence[np.ndarray],
    rgb: np.ndarray,
) -> None:
    """Fill in `rgb` [batch, image column, image row, channel] for some rows."""
    left_slopes, up_slopes = rays.left_slopes, rays.up_slopes
    camera_height_m = rays.height_m
    texel_mask = np.uint32(TEXELS - 1)
    decal_mask = np.uint32(DECAL_TEXELS - 1)

    for row in rows:
        height_cm = heights_cm[row]
        things = things_by_row[row]
        ceiling_m = ceilings_m[row]
        colours = materials.colours[row]
        textures = materials.textures[row]
        texels_per_m = materials.texels_per_m[row]
        light_map = materials.light_maps[row]
        fade, dark_foot, face_shade = materials.lighting[row]
        decals = materials.decals[row]
        cell_shades = cell_shades_by_row[row]
        is_decorated = cell_shades.size > 0
        cos, sin = np.cos(poses[row, 2]), np.sin(poses[row, 2])

        for column in range(len(left_slopes)):
            dx, dy = cos - sin * left_slopes[column], sin + cos * left_slopes[column]
            depths = columns[row, column]
            pixels = rgb[row, column]
            last_depth = -1.0
            x = y = light = 0.0
            cell_thing = cell_height_cm = square = 0

            for pixel in range(len(up_slopes)):
                depth = depths[pixel]
                if not rays.is_level:
                    dx, dy = floor_direction(cos, sin, rays.ahead_slopes[pixel], left_slopes[column])
                # To a level camera, the pixels of one upright face have the same depth, and all that follows from it.
                if depth != last_depth or not rays.is_level:
                    last_depth = depth
                    x = poses[row, 0] + dx * (depth + INTO_SURFACE_M)
                    y = poses[row, 1] + dy * (depth + INTO_SURFACE_M)
                    cell_y = min(np.uint32(max(y / CELL_M, 0)), height_cm.shape[0] - 1)
                    cell_x = min(np.uint32(max(x / CELL_M, 0)), height_cm.shape[1] - 1)
                    cell_thing = things[cell_y, cell_x]
                    cell_height_cm = height_cm[cell_y, cell_x]
                    square = _TINT_STEP_X * int(x / _TINT_SQUARE_M) + int(y / _TINT_SQUARE_M)
                    faded = _FAR_LIGHT + _NEAR_LIGHT_M / (_FADE_M + depth)
                    light = _light_at(light_map, x, y) * (fade * faded + (1 - fade))
                    if is_decorated:
                        light *= cell_shades[cell_y, cell_x]

                z = camera_height_m + depth * up_slopes[pixel]
                if z > ceiling_m - ON_PLANE_M:
                    thing = _CEILING
                elif z < ON_PLANE_M:
                    thing = _FLOOR
                elif cell_thing == _FLOOR:
                    thing = _WALL
                else:
                    thing = cell_thing

                if thing in (_FLOOR, _CEILING) or abs(z - cell_height_cm / CM_PER_M) < ON_PLANE_M:
                    u, v = x, y
                    shade = light
                else:
                    u, v = x + _FACE_Y_WEIGHT * y, z
                    by_height = min(_FOOT_SHADE + _SHADE_PER_M * z, _MAX_FACE_SHADE)
                    shade = light * face_shade * (dark_foot * by_height + (1 - dark_foot))
                scale = texels_per_m[thing]
                textured = shade * textures[thing, np.uint32(v * scale) & texel_mask, np.uint32(u * scale) & texel_mask]

                # A piece of furniture has one height all over, so its height gives it one tint.
                tint = (square if thing in (_FLOOR, _WALL, _CEILING) else cell_height_cm) % NUM_TINTS
                for channel in range(3):
                    pixels[pixel, channel] = min(textured * colours[thing, tint, channel], _MAX_CHANNEL)

                if is_decorated and thing != _CEILING:
                    decal = FLOOR_DECAL if thing == _FLOOR else WALL_DECAL if thing == _WALL else FURNITURE_DECAL
                    decal_v = np.uint32(v * DECAL_TEXELS_PER_M) & decal_mask
                    decal_u = np.uint32(u * DECAL_TEXELS_PER_M) & decal_mask
                    alpha = decals[decal, decal_v, decal_u, 3] / OPAQUE
                    for channel in range(3):
                        painted = min(shade * decals[decal, decal_v, decal_u, channel], _MAX_CHANNEL)
                        pixels[pixel, channel] = alpha * painted + (1 - alpha) * pixels[pixel, channel]


@kernel
def _light_at(light_map: np.ndarray, x: float, y: float) -> float:
    """Return the brightness of the light at a point of the floor plan, in metres."""
    return light_map[np.uint32(_LIGHT_TEXELS_PER_M * y) % TEXELS, np.uint32(_LIGHT_TEXELS_PER_M * x) % TEXELS]
