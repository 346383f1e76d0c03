"""Textures with their mipmaps, and trilinear sampling of them.

A *mipmap* is a texture at half its size, at a quarter, and so on. A pixel takes its colour from the two *levels* whose
texels are nearest to its own size, so that a distant pattern blurs and does not flicker.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from exploration.sim.mesh_rendering.vectors import Vector
from mapper.kernels import inner_kernel
from mapper.lanes import (
    Lanes,
    float_bits,
    floor,
    gather,
    maximum,
    minimum,
    to_floats,
    to_ints,
)

#: The largest textures of a mesh are halved until all together have at most this many texels, of 4 bytes each.
MAX_TEXELS = 2**26
#: The greatest value of a colour channel.
WHITE = 255

# The sides of a texture are powers of two, up to this one.
_MAX_SIDE_BITS = 13
_LEVELS = _MAX_SIDE_BITS + 2  # one to spare, since a sample also reads the level after its own
# A float32's bit pattern is nearly this linear function of its logarithm to base 2.
_BITS_PER_OCTAVE = 2.0**23
_EXPONENT_BIAS = 127


class Mipmaps(NamedTuple):
    """The textures of a mesh.

    Attributes:
        texels: Every level of every texture, row by row, as the bytes (red, green, blue, unused), int32 [texel].
        starts: Each level's first texel, int32 [texture, level]. The last level, of one texel, is repeated.
        sizes: Each texture's (width, height) on level 0, int32 [texture, 2].
    """

    texels: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray


def make_mipmaps(images: Sequence[np.ndarray]) -> Mipmaps:
    """Return the mipmaps of one or more images, each uint8 [row, column, (red, green, blue)]."""
    side_bits = np.ceil(np.log2([image.shape[1::-1] for image in images])).astype(np.int64)
    for max_bits in range(_MAX_SIDE_BITS, -1, -1):
        sizes = 2 ** np.minimum(side_bits, max_bits)
        if sizes.prod(axis=1).sum() <= MAX_TEXELS:
            break

    levels = []
    starts = np.empty((len(images), _LEVELS), np.int32)
    num_texels = 0
    for texture, (image, (width, height)) in enumerate(zip(images, sizes.tolist())):
        for level in range(max(width, height).bit_length()):
            size = max(width >> level, 1), max(height >> level, 1)
            is_enlarged = size[0] >= image.shape[1] and size[1] >= image.shape[0]
            image = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR if is_enlarged else cv2.INTER_AREA)
            levels.append(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA).view(np.int32).ravel())
            starts[texture, level:] = num_texels
            num_texels += len(levels[-1])
    return Mipmaps(np.concatenate(levels), starts, sizes.astype(np.int32))


@inner_kernel
def channels(colours: Lanes) -> Vector:
    """Return the (red, green, blue) of packed colours, as floats from 0 to `WHITE`."""
    return to_floats(colours & WHITE), to_floats(colours >> 8 & WHITE), to_floats(colours >> 16 & WHITE)


@inner_kernel
def sample(mipmaps: Mipmaps, textures: Lanes, u: Vector, v: Vector) -> Vector:
    """Return the (red, green, blue) of some pixels, from 0 to `WHITE`.

    Args:
        mipmaps: The textures.
        textures: Each pixel's texture.
        u: Each pixel's coordinate across its texture, and how much that grows to the next column and to the next row.
        v: The same for the coordinate down the texture.
    """
    width, height = gather(mipmaps.sizes, 2 * textures, 0), gather(mipmaps.sizes, 2 * textures, 1)
    column_step = u[1] * to_floats(width), v[1] * to_floats(height)
    row_step = u[2] * to_floats(width), v[2] * to_floats(height)
    squared_texels = maximum(
        column_step[0] * column_step[0] + column_step[1] * column_step[1],
        row_step[0] * row_step[0] + row_step[1] * row_step[1],
    )
    exact_level = (to_floats(float_bits(squared_texels)) * (1 / _BITS_PER_OCTAVE) - _EXPONENT_BIAS) * 0.5
    exact_level = minimum(maximum(exact_level, 0), _MAX_SIDE_BITS)
    # `maximum` also turns NaN into 0, which keeps the indices within the texture whatever the file holds.
    across, down = maximum(u[0] - floor(u[0]), 0), maximum(v[0] - floor(v[0]), 0)

    red = green = blue = across * 0
    for coarser in range(2):
        level = to_ints(exact_level) + coarser
        start = gather(mipmaps.starts, textures * _LEVELS + level, 0)
        level_width, level_height = maximum(width >> level, 1), maximum(height >> level, 1)
        x, y = across * to_floats(level_width) - 0.5, down * to_floats(level_height) - 0.5
        for neighbour in range(4):
            right, below = neighbour & 1, neighbour >> 1
            column = (to_ints(floor(x)) + right) & (level_width - 1)
            row = (to_ints(floor(y)) + below) & (level_height - 1)
            weight = _share(exact_level, coarser) * _share(x, right) * _share(y, below)
            texel = channels(gather(mipmaps.texels, start + row * level_width + column, 0))
            red, green, blue = red + weight * texel[0], green + weight * texel[1], blue + weight * texel[2]
    return red, green, blue


@inner_kernel
def _share(position: Lanes, is_upper: int) -> Lanes:
    """Return the weight, in linear interpolation, of the whole number below a position or of the one above it."""
    fraction = position - floor(position)
    return fraction if is_upper else 1 - fraction
