"""A team is `size` rows of a batch that follow each other. Its first row stands for it, and all share its frame."""

from __future__ import annotations

import functools

import numpy as np


def team_of(row: int, size: int) -> slice:
    first = row - row % size
    return slice(first, first + size)


def rows_of(teams: np.ndarray, size: int) -> np.ndarray:
    return (teams[:, None] * size + np.arange(size)).ravel()


def team_sums(values: np.ndarray, size: int) -> np.ndarray:
    """For each row, the sum over its team."""
    return values.reshape(-1, size).sum(axis=1).repeat(size)


@functools.cache
def teammates(rows: int, size: int) -> np.ndarray:
    """The other rows of each row's team: [row, size - 1]."""
    row = np.arange(rows)[:, None]
    return row - row % size + (row + np.arange(1, size)) % size
