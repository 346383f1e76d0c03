"""Sets of a crop's samples, with one bit for each, and the operations that the search needs on them.

A *board* is uint64 [strip, column]. A strip holds 64 lines of samples, so that the column of any mask lies within two
words. The board has a margin of one mask's radius on each side. So the mask around the block (x, y) begins at the
board's column x and line y, and never leaves the board.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64
from numba.extending import intrinsic

from mapper.kernels import inner_kernel, kernel
from policies.goals.lookahead.views import WORD_BITS

# The R2 sequence (Roberts, 2018) spreads any share of a lattice evenly. These are its steps, as shares of 2**16.
_DITHER_LEVELS = 2**16
_DITHER_STEP_X = 49471
_DITHER_STEP_Y = 37345


@intrinsic
def count_bits(typing_context: Any, word: Any) -> Any:
    """Emit the processor's instruction for the number of set bits in a uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return uint64(uint64), generate


@kernel
def dithered_board(shares: np.ndarray, window: np.ndarray, radius: int) -> np.ndarray:
    """Return a board on which the density of samples is `shares`, so that a count of bits is a weighted area.

    Args:
        shares: The weight of each sample, from 0 to 1, float32 [y, x].
        window: The crop's window. Whether a sample is on depends on its weight and its place in the episode frame.
        radius: The radius of the masks, in blocks.
    """
    height, width = shares.shape
    board = np.zeros(((height + 2 * radius) // WORD_BITS + 2, width + 2 * radius), np.uint64)
    for y in range(height):
        strip, line = divmod(y + radius, WORD_BITS)
        words = board[strip, radius:]
        line_shares = shares[y]
        first_level = (window[1] + y) * _DITHER_STEP_Y + window[0] * _DITHER_STEP_X
        for x in range(np.uint64(width)):
            level = np.int32((first_level + np.int64(x) * _DITHER_STEP_X) & (_DITHER_LEVELS - 1))
            is_on = line_shares[x] * np.float32(_DITHER_LEVELS) > np.float32(level)
            words[x] |= np.uint64(is_on) << np.uint64(line)
    return board


@inner_kernel
def read_column(lower_word: np.uint64, upper_word: np.uint64, shift: np.uint64) -> np.uint64:
    """Return the 64 bits that begin at bit `shift` of a word of a board, and go on in the word of the next strip."""
    # A shift by a whole word is undefined, so it is made in two parts.
    return (lower_word >> shift) | (upper_word << np.uint64(1) << (np.uint64(WORD_BITS - 1) - shift))


@inner_kernel
def spill(column: np.uint64, shift: np.uint64) -> np.uint64:
    """Return the part of a mask's column that falls into the next strip, if it begins at bit `shift` of a word."""
    return column >> np.uint64(1) >> (np.uint64(WORD_BITS - 1) - shift)
