"""Noting which pieces of a grid a step has changed, so that those who follow the grid need not read a whole window.

A *piece* is `PIECE_CELLS` neighbouring cells of one line. Long rays change a few cells here and there, and the window
around those is mostly unchanged. A *piece mask* has a word for each line of the lattice, with a bit for each piece.
It wraps around in both directions, so it never grows. At worst, that marks a piece which has not changed.
"""

from __future__ import annotations

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from mapper.frames import X0, X1, Y0, Y1, X, Y
from mapper.kernels import as_signed, inner_kernel, kernel

#: With a fixed length, a loop over a piece is vectorised whole.
PIECE_CELLS = 32
#: How many pieces ahead of the one that it works on a kernel prefetches.
PREFETCH_PIECES_AHEAD = 6

_MASK_LINES = 512
_PIECES_PER_WORD = 32


def new_piece_masks(rows: int, all_changed: bool = False) -> np.ndarray:
    """Return a piece mask for each row of a batch, in which either no piece or every piece is marked."""
    masks = np.zeros((rows, _MASK_LINES), np.uint32)
    return ~masks if all_changed else masks


@inner_kernel
def mark_piece(mask: np.ndarray, x: int, y: int) -> None:
    """Mark the piece that holds the lattice cell (x, y)."""
    mask[np.uint64(y % _MASK_LINES)] |= _bit_of(x)


@inner_kernel
def mark_line(mask: np.ndarray, x0: int, x1: int, y: int) -> None:
    """Mark the pieces that hold the lattice cells from (x0, y) up to (x1, y)."""
    for x in range(x0, x1 + PIECE_CELLS - 1, PIECE_CELLS):
        mark_piece(mask, min(x, x1 - 1), y)


@kernel
def mark_windows(rows: np.ndarray, masks: np.ndarray, windows: np.ndarray) -> None:
    """Mark every piece that reaches into the `windows` [batch, 4] of `rows`."""
    for row in rows:
        for y in range(windows[row, Y0], windows[row, Y1]):
            mark_line(masks[row], windows[row, X0], windows[row, X1], y)


@kernel
def marked_pieces(mask: np.ndarray, window: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """Return pieces that together hold all the marked cells of a window, line by line.

    Args:
        mask: One row's piece mask.
        window: The window to look in, on the lattice.
        extent: The window that the grid's array covers. No piece reaches beyond it.

    Returns:
        Each piece's first cell [piece, (x, y)], as indices into the grid's array.
    """
    max_per_line = (window[X1] - window[X0]) // PIECE_CELLS + 2
    pieces = np.empty(((window[Y1] - window[Y0]) * max_per_line, 2), np.uint64)
    count = 0
    for y in range(window[Y0], window[Y1]):
        word = mask[np.uint64(y % _MASK_LINES)]
        x = window[X0] if word else window[X1]
        while x < window[X1]:
            is_marked = word & _bit_of(x) != 0
            # Every piece is written, and overwritten unless it counts. That avoids a branch which cannot be predicted.
            pieces[np.uint64(count), X] = min(x, extent[X1] - PIECE_CELLS) - extent[X0]
            pieces[np.uint64(count), Y] = y - extent[Y0]
            count += is_marked
            x += PIECE_CELLS if is_marked else PIECE_CELLS - x % PIECE_CELLS
    return pieces[:count]


@inner_kernel
def changes_in_piece(new_values: np.ndarray, old_values: np.ndarray, y: np.uint64, first_x: np.uint64) -> int:
    """Return a bit for each cell of a piece, set where `new_values` differs from `old_values[y, first_x:]`.

    Going through these bits with `take_lowest_bit` spares a branch for each cell, which could not be predicted.
    """
    changes = np.uint32(0)
    for offset in range(np.uint64(PIECE_CELLS)):
        changes = np.uint32(changes | np.uint32(new_values[offset] != old_values[y, first_x + offset]) << offset)
    return as_signed(changes)


@inner_kernel
def take_lowest_bit(bits: int) -> tuple[np.uint64, int]:
    """Return the position of the lowest bit that is set, and the other bits."""
    return np.uint64(trailing_zeros(bits)), bits & (bits - 1)


@inner_kernel
def _bit_of(x: int) -> int:
    return 1 << (x // PIECE_CELLS % _PIECES_PER_WORD)
