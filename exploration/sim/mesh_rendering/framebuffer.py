"""The images that the rasteriser draws into, which are stored in tiles of 4 × 4 pixels with a lane for each pixel."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mapper.kernels import inner_kernel
from mapper.lanes import LANES, Lanes, aligned_empty, lane_numbers, to_floats

#: A tile's side in pixels, and its logarithm to base 2. A pixel's lane is `TILE * column + row` within its tile.
TILE = 4
TILE_BITS = 2

# One column of a tile, as a single element for NumPy to copy.
_TILE_COLUMN = np.dtype((np.void, 4 * TILE))


class Framebuffer(NamedTuple):
    """Images of the shape [tile column, tile row, lane]. They are rounded up to whole tiles, to the right and below.

    Attributes:
        inverse_depths: One over the depth in metres, float32. Unlike depth, it is linear across a triangle.
        slots: The visibility buffer: the slot in its `Bvh` of the triangle that each pixel shows, int32.
        colours: The bytes (red, green, blue, unused), int32.
    """

    inverse_depths: np.ndarray
    slots: np.ndarray
    colours: np.ndarray

    @classmethod
    def empty(cls, width: int, height: int) -> Framebuffer:
        """Return a framebuffer for an image of this many pixels, with undefined contents."""
        shape = (len(cls._fields), math.ceil(width / TILE), math.ceil(height / TILE), LANES)
        inverse_depths, slots, colours = aligned_empty(shape, np.int32)
        return cls(inverse_depths.view(np.float32), slots, colours)


def untile(tiles: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return a copy of one of a framebuffer's images as [image column, image row]."""
    columns = np.ascontiguousarray(tiles.view(_TILE_COLUMN).swapaxes(1, 2)).view(tiles.dtype)
    return columns.reshape(TILE * len(tiles), -1)[:width, :height]


@inner_kernel
def lane_pixels() -> tuple[Lanes, Lanes]:
    """Return the column and the row of each lane within its tile, as floats."""
    return to_floats(lane_numbers() >> TILE_BITS), to_floats(lane_numbers() & (TILE - 1))
