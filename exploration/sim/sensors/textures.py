"""Random colours, textures and lighting for a building.

They are drawn anew for every building and every class, so that a network cannot tell a class by its colour.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from exploration.sim.scene import Thing

#: The side of a texture, in texels. It is a power of two, so that a bit mask wraps a coordinate round.
TEXELS = 64
#: How many tints of its colour each class has.
NUM_TINTS = 8
#: A decal is a tiling RGBA picture that is laid over a texture. Its side is a power of two as well.
DECAL_TEXELS = 256
DECAL_TEXELS_PER_M = 20
#: The alpha at which a decal hides what is below it.
OPAQUE = 255
#: A building has three decals.
FLOOR_DECAL, WALL_DECAL, FURNITURE_DECAL = range(3)

# The classes that belong to the building, which are all that come before people.
_NUM_FIXED_THINGS = int(Thing.PERSON)

# Colours, on a scale from 0 to 255.
_GREY_RANGE = (70, 235)
_HUE_SIGMA = 28
_TINT_SIGMA_RANGE = (4, 25)
_DARKEST = 20
_BRIGHTEST = 255

_CONTRAST_RANGE = (0.05, 0.45)
_TEXTURE_SIZE_RANGE_M = (1, 4)
_AMBIENT_LIGHT_RANGE = (0.55, 0.85)
_LIGHT_VARIATION = 0.45
_LIGHT_KNOTS = 6

# A pattern is a weighted sum of a regular shape and of fine noise.
_SHAPE_WEIGHT = 0.7
_GRAIN_WEIGHT = 0.3
_GRAIN_KNOTS = 16
_PLASTER_KNOTS = 8
_PLANK_WIDTH_TEXELS = 4
_PLANK_LENGTH_TEXELS = 32
_PLANK_STAGGER_TEXELS = 23


class Lighting(NamedTuple):
    """How a building is lit.

    Attributes:
        fade: How strongly the light fades with depth, from 0 for not at all to 1 for the plain look.
        dark_foot: How much darker an upright face is at its foot, on the same scale.
        face_shade: A factor on the light of upright faces.
    """

    fade: float = 1.0
    dark_foot: float = 1.0
    face_shade: float = 1.0


class Materials(NamedTuple):
    """What the buildings of a batch look like.

    Attributes:
        colours: RGB from 0 to 255, float32 [batch, thing, tint, channel].
        textures: A tiling factor of about 1 on the colour, float32 [batch, thing, texel row, texel column].
        texels_per_m: The scale of each texture, [batch, thing].
        light_maps: The tiling brightness of the light over the floor plan, float32 [batch, texel row, texel column].
        lighting: The fields of `Lighting`, [batch, field].
        decals: What is painted on decorated buildings, uint8 [batch, decal, texel row, texel column, RGBA].
    """

    colours: np.ndarray
    textures: np.ndarray
    texels_per_m: np.ndarray
    light_maps: np.ndarray
    lighting: np.ndarray
    decals: np.ndarray


def blank_materials(num_rows: int) -> Materials:
    """Return black materials for a batch of this size."""
    return Materials(
        colours=np.zeros((num_rows, len(Thing), NUM_TINTS, 3), np.float32),
        textures=np.zeros((num_rows, len(Thing), TEXELS, TEXELS), np.float32),
        texels_per_m=np.zeros((num_rows, len(Thing))),
        light_maps=np.zeros((num_rows, TEXELS, TEXELS), np.float32),
        lighting=np.zeros((num_rows, len(Lighting._fields))),
        decals=np.zeros((num_rows, FURNITURE_DECAL + 1, DECAL_TEXELS, DECAL_TEXELS, 4), np.uint8),
    )


def randomise_materials(materials: Materials, row: int, rng: Generator) -> None:
    """Give one row of the batch new materials of the plain look, in place."""
    materials.lighting[row] = Lighting()
    materials.colours[row, :_NUM_FIXED_THINGS] = _random_colours(rng)
    for thing in range(_NUM_FIXED_THINGS):
        contrast = rng.uniform(*_CONTRAST_RANGE)
        materials.textures[row, thing] = 1 + contrast * (_random_pattern(rng) - 0.5)
    ambient_light = rng.uniform(*_AMBIENT_LIGHT_RANGE)
    materials.light_maps[row] = ambient_light + _LIGHT_VARIATION * value_noise(rng, _LIGHT_KNOTS)
    materials.texels_per_m[row, :_NUM_FIXED_THINGS] = TEXELS / rng.uniform(*_TEXTURE_SIZE_RANGE_M, _NUM_FIXED_THINGS)
    # People wear one plain colour.
    materials.colours[row, Thing.PERSON] = rng.uniform(_DARKEST, _BRIGHTEST, 3)
    materials.textures[row, Thing.PERSON] = 1


def _random_colours(rng: Generator) -> np.ndarray:
    """Return RGB colours [thing, tint, channel]. The tints of a class scatter round a colour of its own."""
    greys = rng.uniform(*_GREY_RANGE, size=(_NUM_FIXED_THINGS, 1, 1))
    hues = rng.normal(0, _HUE_SIGMA, (_NUM_FIXED_THINGS, 1, 3))
    tint_sigma = rng.uniform(*_TINT_SIGMA_RANGE)
    tints = rng.normal(0, tint_sigma, (_NUM_FIXED_THINGS, NUM_TINTS, 3))
    return np.clip(greys + hues + tints, _DARKEST, _BRIGHTEST)


def _random_pattern(rng: Generator) -> np.ndarray:
    """Return plaster, tiles, planks, a chequerboard or stripes, [texel row, texel column], from 0 to 1."""
    y, x = np.mgrid[:TEXELS, :TEXELS]
    period = 2 ** rng.integers(2, 5)
    plaster = value_noise(rng, _PLASTER_KNOTS)
    tiles = (x % period > 0) & (y % period > 0)
    plank_shades = rng.random((TEXELS, 3))
    plank_row = y // _PLANK_WIDTH_TEXELS
    plank_in_row = (x + _PLANK_STAGGER_TEXELS * plank_row) // _PLANK_LENGTH_TEXELS % 2
    planks = plank_shades[plank_row, plank_in_row]
    chequerboard = (x // period + y // period) % 2
    stripes = x // period % 2

    shapes = [plaster, tiles, planks, chequerboard, stripes]
    shape = shapes[rng.integers(len(shapes))]
    return _SHAPE_WEIGHT * shape + _GRAIN_WEIGHT * value_noise(rng, _GRAIN_KNOTS)


def value_noise(rng: Generator, knots: int) -> np.ndarray:
    """Return smooth noise from 0 to 1, interpolated between `knots` × `knots` random values, that tiles."""
    # The middle one of three by three copies joins up with itself at its edges.
    copies = np.tile(rng.random((knots, knots)), (3, 3))
    smooth = cv2.resize(copies, (3 * TEXELS, 3 * TEXELS), interpolation=cv2.INTER_CUBIC)
    return smooth[TEXELS:-TEXELS, TEXELS:-TEXELS].clip(0, 1)
