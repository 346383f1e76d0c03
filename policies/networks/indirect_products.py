"""Products of matrices whose entries are found through tables of offsets, so that none has to be copied together."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.kernels import kernel
from mapper.lanes import LANES, load, store
from policies.networks.own_kernels import multiply_add

#: A product is worked out in tiles of this many rows and columns. Their sums fill half of AVX-512's registers.
TILE_ROWS = 8
TILE_COLUMNS = 2 * LANES
#: The terms of a sum are taken in blocks of at most this many, so that what a tile reads stays in the first cache.
_MAX_BLOCK_TERMS = 72


class Offsets(NamedTuple):
    """Where a matrix lies in a flat array: its entry (i, j) is at `rows[i] + columns[j]`. Both are uint64."""

    rows: np.ndarray
    columns: np.ndarray


@kernel
def add_product(sums: np.ndarray, in_sums: Offsets, left: np.ndarray, in_left: Offsets, panels: np.ndarray) -> None:
    """Add the product of two float32 matrices to a third. Nothing is checked.

    Args:
        sums: The flat array that holds the third. Several entries may lie in one place, which gets all their sums.
        in_sums: Where it lies there. Each group of `TILE_COLUMNS` columns must lie together, at a multiple of that.
        left: The flat array that holds the left factor.
        in_left: Where it lies there.
        panels: The right factor, cut into groups of columns, [group, row, TILE_COLUMNS].
    """
    num_terms = len(in_left.columns)
    num_blocks = -(-num_terms // _MAX_BLOCK_TERMS)
    for block in range(num_blocks):
        first, end = block * num_terms // num_blocks, (block + 1) * num_terms // num_blocks
        _add_block(sums, in_sums, left, Offsets(in_left.rows, in_left.columns[first:end]), panels, first)


@kernel
def _add_block(
    sums: np.ndarray, in_sums: Offsets, left: np.ndarray, in_left: Offsets, panels: np.ndarray, first_term: int
) -> None:
    """Add the product of some columns of the left factor, and the rows of the right one from `first_term` on."""
    rows, columns = in_left
    last_row = len(rows) - 1
    sum_vectors = sums.reshape(-1, 2, LANES)
    zero = load(np.zeros((1, LANES), np.float32), (0,))
    for group in range(len(panels)):
        panel = panels[group, first_term:].reshape(-1, 2, LANES)
        group_offset = in_sums.columns[group * TILE_COLUMNS]
        for row in range(0, last_row + 1, TILE_ROWS):
            # Only variables stay in registers, so the tile's rows are written out. A short tile repeats its last.
            start_0 = rows[row]
            start_1 = rows[min(row + 1, last_row)]
            start_2 = rows[min(row + 2, last_row)]
            start_3 = rows[min(row + 3, last_row)]
            start_4 = rows[min(row + 4, last_row)]
            start_5 = rows[min(row + 5, last_row)]
            start_6 = rows[min(row + 6, last_row)]
            start_7 = rows[min(row + 7, last_row)]
            sum_0 = sum_1 = sum_2 = sum_3 = sum_4 = sum_5 = sum_6 = sum_7 = (zero, zero)
            for term in range(np.uint64(len(columns))):
                factors = load(panel, (term, 0)), load(panel, (term, 1))
                column = columns[term]
                sum_0 = multiply_add(sum_0, left[start_0 + column], factors)
                sum_1 = multiply_add(sum_1, left[start_1 + column], factors)
                sum_2 = multiply_add(sum_2, left[start_2 + column], factors)
                sum_3 = multiply_add(sum_3, left[start_3 + column], factors)
                sum_4 = multiply_add(sum_4, left[start_4 + column], factors)
                sum_5 = multiply_add(sum_5, left[start_5 + column], factors)
                sum_6 = multiply_add(sum_6, left[start_6 + column], factors)
                sum_7 = multiply_add(sum_7, left[start_7 + column], factors)

            tile = (sum_0, sum_1, sum_2, sum_3, sum_4, sum_5, sum_6, sum_7)
            for tile_row in range(TILE_ROWS):
                if row + tile_row <= last_row:
                    place = (in_sums.rows[row + tile_row] + group_offset) // np.uint64(TILE_COLUMNS)
                    low, high = tile[tile_row]
                    store(sum_vectors, (place, 0), load(sum_vectors, (place, 0)) + low)
                    store(sum_vectors, (place, 1), load(sum_vectors, (place, 1)) + high)
