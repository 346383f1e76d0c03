"""Decorating a building, so that a network that learns from its images cannot rely on the plain look.

In the plain look, every edge in the image is an edge of the layout, the light fades with depth, and a wall is darker
at its foot. None of that holds in a photograph. A decorated building has pictures, doors, skirting boards, rugs and
shadows that are only paint, and its own kind of light.
"""

from __future__ import annotations

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from exploration.sim.scene import CELL_M, Scene, Thing
from exploration.sim.sensors.textures import (
    DECAL_TEXELS,
    DECAL_TEXELS_PER_M,
    FLOOR_DECAL,
    FURNITURE_DECAL,
    OPAQUE,
    WALL_DECAL,
    Lighting,
    Materials,
    value_noise,
)

_DECAL_SIDE_M = DECAL_TEXELS / DECAL_TEXELS_PER_M

# How often a building has each of these.
_UNTEXTURED_PROBABILITY = 0.3
_MUTED_PROBABILITY = 0.5
_PALE_WALLS_PROBABILITY = 0.4
_ONE_COLOUR_PROBABILITY = 0.15
_NO_CEILING_PROBABILITY = 0.15
_MOTTLED_PROBABILITY = 0.25
_BAND_PROBABILITY = 0.4
_LIGHT_EFFECT_PROBABILITY = 0.4
_PATTERNED_PANEL_PROBABILITY = 0.5

_MAX_MUTED_SATURATION = 0.5
_PALE_RANGE = (190, 255)
_EXPOSURE_RANGE = (0.5, 1.25)
_MAX_SHADOW = 0.5
_SHADOW_BLUR_RANGE_M = (0.05, 0.4)
_MAX_SUN_CONTRAST = 0.3
# A face's direction is found over this distance, so that the steps of a diagonal wall do not show.
_NORMAL_BLUR_M = 0.12


def decorate(materials: Materials, row: int, scene: Scene, rng: Generator) -> np.ndarray:
    """Decorate the plain materials of one row of the batch, in place.

    Returns:
        A factor on the light in each cell of the scene, float32 [y, x]. It shades the faces by their direction, and
        the floor by its nearness to them.
    """
    _vary_colours(materials, row, rng)
    materials.lighting[row] = _random_lighting(rng)
    materials.decals[row, FLOOR_DECAL] = _floor_decal(rng)
    materials.decals[row, WALL_DECAL] = _wall_decal(rng)
    materials.decals[row, FURNITURE_DECAL] = _furniture_decal(rng)
    return _cell_shades(scene, rng)


def _vary_colours(materials: Materials, row: int, rng: Generator) -> None:
    """Bring in the looks of real rooms and of untextured models, which plain materials never have."""
    colours = materials.colours[row]
    if rng.random() < _MUTED_PROBABILITY:
        greys = colours.mean(axis=-1, keepdims=True)
        colours[:] = greys + rng.uniform(0, _MAX_MUTED_SATURATION) * (colours - greys)
    if rng.random() < _PALE_WALLS_PROBABILITY:
        colours[[Thing.WALL, Thing.CEILING]] = rng.uniform(*_PALE_RANGE)
    if rng.random() < _ONE_COLOUR_PROBABILITY:
        colours[:] = colours[Thing.WALL, 0].copy()
    if rng.random() < _NO_CEILING_PROBABILITY:
        colours[Thing.CEILING] = rng.choice([0, 255])
    is_untextured = rng.random(len(Thing)) < _UNTEXTURED_PROBABILITY
    materials.textures[row, is_untextured] = 1
    materials.light_maps[row] *= rng.uniform(*_EXPOSURE_RANGE)


def _random_lighting(rng: Generator) -> Lighting:
    """Return lighting in which each effect of the plain look is absent, or has a random strength."""
    fade, dark_foot = rng.random(2) * (rng.random(2) < _LIGHT_EFFECT_PROBABILITY)
    return Lighting(fade=fade, dark_foot=dark_foot, face_shade=rng.uniform(0.65, 1.1))


def _floor_decal(rng: Generator) -> np.ndarray:
    """Return rugs and mats, as RGBA [y, x, channel]."""
    decal = _background(rng)
    for _ in range(rng.integers(14)):
        _paint_panel(decal, rng, corner_m=rng.uniform(0, _DECAL_SIDE_M, 2), size_m=rng.uniform(0.4, 3, 2))
    return decal


def _wall_decal(rng: Generator) -> np.ndarray:
    """Return panelling, a skirting board, pictures, windows and shut doors, as RGBA [height, along, channel]."""
    decal = _background(rng)
    for band_height_m in (rng.uniform(0.6, 1.4), rng.uniform(0.05, 0.2)):
        if rng.random() < _BAND_PROBABILITY:
            _paint_panel(decal, rng, corner_m=(0, 0), size_m=(_DECAL_SIDE_M, band_height_m))
    for _ in range(rng.integers(8)):
        corner_m = rng.uniform(0, _DECAL_SIDE_M), rng.uniform(0.5, 1.7)
        _paint_panel(decal, rng, corner_m, size_m=(rng.uniform(0.3, 2), rng.uniform(0.3, 1.4)))
    for _ in range(rng.integers(4)):
        corner_m = rng.uniform(0, _DECAL_SIDE_M), 0
        _paint_panel(decal, rng, corner_m, size_m=(rng.uniform(0.7, 1.8), rng.uniform(1.9, 2.4)))
    return decal


def _furniture_decal(rng: Generator) -> np.ndarray:
    """Return drawers, cushions and small things, as RGBA [v, u, channel]."""
    decal = _background(rng)
    for _ in range(rng.integers(200)):
        _paint_panel(decal, rng, corner_m=rng.uniform(0, _DECAL_SIDE_M, 2), size_m=rng.uniform(0.1, 0.9, 2))
    return decal


def _background(rng: Generator) -> np.ndarray:
    """Return a decal that is clear, or mottled all over as stone, wood or wallpaper is."""
    decal = np.zeros((DECAL_TEXELS, DECAL_TEXELS, 4), np.uint8)
    if rng.random() < _MOTTLED_PROBABILITY:
        mottle = value_noise(rng, knots=2 ** int(rng.integers(2, 6)))
        repeats = DECAL_TEXELS // len(mottle)
        decal[..., :3] = _random_colour(rng)
        decal[..., 3] = np.tile(mottle, (repeats, repeats)) * rng.uniform(0, OPAQUE)
    return decal


def _paint_panel(decal: np.ndarray, rng: Generator, corner_m: ArrayLike, size_m: ArrayLike) -> None:
    """Paint a rectangle, plain or with a framed pattern, whose corner and size are given as (u, v)."""
    u, v = (np.asarray(corner_m) * DECAL_TEXELS_PER_M).astype(int)
    width, height = np.ceil(np.asarray(size_m) * DECAL_TEXELS_PER_M).astype(int)
    panel = decal[v : v + height, u : u + width]
    panel[..., :3] = _random_colour(rng)
    panel[..., 3] = OPAQUE
    inside = panel[1:-1, 1:-1, :3]
    if inside.size and rng.random() < _PATTERNED_PANEL_PROBABILITY:
        patches = _random_colour(rng, shape=rng.integers(1, 9, 2))
        interpolation = int(rng.choice([cv2.INTER_NEAREST, cv2.INTER_LINEAR]))
        inside[:] = cv2.resize(patches, (inside.shape[1], inside.shape[0]), interpolation=interpolation)


def _random_colour(rng: Generator, shape: Iterable[int] = ()) -> np.ndarray:
    """Return RGB colours, uint8 [*shape, 3], that range from black to white and from grey to vivid."""
    greys = rng.uniform(0, 255, (*shape, 1))
    hues = rng.normal(0, rng.uniform(0, 60), (*shape, 3))
    return np.clip(greys + hues, 0, 255).astype(np.uint8)


def _cell_shades(scene: Scene, rng: Generator) -> np.ndarray:
    """Return a factor on the light in each cell, for a light from one side and soft shadows on the floor."""
    is_obstacle = scene.opaque_height_cm > 0
    obstacles = is_obstacle.astype(np.float32)

    blurred = cv2.GaussianBlur(obstacles, (0, 0), _NORMAL_BLUR_M / CELL_M)
    normal_yaws = np.arctan2(*np.gradient(blurred))
    # Some renderers light a face and its opposite alike, and others do not.
    sides_lit = rng.integers(1, 3)
    sun_yaw = rng.uniform(0, 2 * np.pi)
    face_shades = 1 + rng.uniform(0, _MAX_SUN_CONTRAST) * np.cos(sides_lit * (normal_yaws - sun_yaw))

    nearness = cv2.GaussianBlur(obstacles, (0, 0), rng.uniform(*_SHADOW_BLUR_RANGE_M) / CELL_M)
    shadow = rng.uniform(0, _MAX_SHADOW) * (rng.random() < _LIGHT_EFFECT_PROBABILITY)
    return np.where(is_obstacle, face_shades, 1 - shadow * nearness).astype(np.float32)
