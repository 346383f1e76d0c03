"""Where the robots of a team are in a batch.

A team is `size` consecutive rows of a batch. Its first row stands for the team, and all of its robots share that row's
coordinate frame. A single robot is a team of size 1.
"""

from __future__ import annotations

import functools

import numpy as np


def team_of(row: int, size: int) -> slice:
    """Return the rows of the team that `row` belongs to."""
    first_row = row - row % size
    return slice(first_row, first_row + size)


def rows_of(teams: np.ndarray, size: int) -> np.ndarray:
    """Return the rows [len(teams) * size] of all robots in the teams that have these indices."""
    first_rows = teams[:, None] * size
    return (first_rows + np.arange(size)).ravel()


def team_sums(values: np.ndarray, size: int) -> np.ndarray:
    """Return, for each row, the sum of `values` [batch] over that row's team."""
    if size == 1:
        return values + 0  # Like a sum, this copies, and turns booleans into integers.
    return values.reshape(-1, size).sum(axis=1).repeat(size)


@functools.cache
def teammates(rows: int, size: int) -> np.ndarray:
    """Return the other rows [row, size - 1] of each row's team, in a batch of `rows` rows.

    The result is cached, so do not modify it.
    """
    row = np.arange(rows)[:, None]
    first_row = row - row % size
    return first_row + (row + np.arange(1, size)) % size
