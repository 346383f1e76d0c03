"""The samples that lie within the robot's view at each heading, as bit masks, if nothing is in the way.

A *mask* describes the square of samples around the robot's block, out to `radius` blocks on each side. It has a 64-bit
word for each column, from the lowest x on, and bit 0 of a word is the sample with the lowest y.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from policies.goals.coverage import CoverageWindow

WORD_BITS = 64
#: A column of a mask must fit into a word, so no view reaches further than this many blocks.
MAX_RADIUS = WORD_BITS // 2 - 1
#: The number of headings for which there is a mask.
NUM_HEADINGS = 144


class Views(NamedTuple):
    """The view at each of `NUM_HEADINGS` headings, counter-clockwise from the x axis.

    Attributes:
        masks: The samples in view, uint64 [heading, column].
        columns: The range [heading, (first, end)] of the columns that hold any.
    """

    masks: np.ndarray
    columns: np.ndarray

    @property
    def radius(self) -> int:
        """How many blocks a mask reaches to each side."""
        return self.masks.shape[1] // 2


def tabulate_views(window: CoverageWindow, range_m: float, stride: int, block_m: float) -> Views:
    """Return the views from the middle of a block.

    Args:
        window: The region that the robot covers from a pose.
        range_m: The distance at which that region ends in any case.
        stride: The side of a block, in costmap cells.
        block_m: The same in metres.
    """
    range_m = min(range_m, math.hypot(window.ahead_m, window.side_m), MAX_RADIUS * block_m)
    radius = max(round(range_m / block_m), 1)
    sample_offset = (stride // 2 + 0.5) / stride - 0.5
    offsets_m = (np.arange(-radius, radius + 1) + sample_offset) * block_m
    x_m, y_m = np.meshgrid(offsets_m, offsets_m, indexing="ij")
    yaws = np.arange(NUM_HEADINGS) * 2 * np.pi / NUM_HEADINGS
    bearings = (np.arctan2(y_m, x_m) - yaws[:, None, None] + np.pi) % (2 * np.pi) - np.pi
    in_field = np.abs(bearings) <= math.radians(window.fov_deg) / 2
    in_view = in_field & (np.hypot(x_m, y_m) <= np.minimum(window.reach_m(bearings), range_m))

    bits = np.uint64(1) << np.arange(len(offsets_m), dtype=np.uint64)
    masks = (in_view * bits).sum(axis=-1, dtype=np.uint64)
    is_used = masks != 0
    columns = np.column_stack([is_used.argmax(axis=1), len(offsets_m) - is_used[:, ::-1].argmax(axis=1)])
    return Views(masks, columns)
