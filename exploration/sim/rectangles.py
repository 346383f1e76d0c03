"""Covering the cells of a grid with few rectangles, from which meshes are made."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

#: The corners of the two triangles of a quadrilateral.
QUAD_AS_TRIANGLES = [0, 1, 2, 0, 2, 3]


class Rectangle(NamedTuple):
    """The cells from (x0, y0) up to (x1, y1), with those ends excluded."""

    x0: int
    y0: int
    x1: int
    y1: int

    def corners(self) -> list[tuple[int, int]]:
        """Return the four corners (x, y), counter-clockwise from (x0, y0)."""
        return [(self.x0, self.y0), (self.x1, self.y0), (self.x1, self.y1), (self.x0, self.y1)]


class Run(NamedTuple):
    """The cells from `start` up to `end` of one row of a grid, which all hold the same key."""

    row: int
    start: int
    end: int
    key: int


def find_runs(keys: np.ndarray) -> list[Run]:
    """Return the runs of equal keys, other than 0, within each row of a grid."""
    padded = np.pad(keys, ((0, 0), (1, 1)))
    rows, changes = np.nonzero(padded[:, 1:] != padded[:, :-1])
    new_keys = padded[rows, changes + 1]
    # A run starts at a change to a key other than 0, and ends at the next change.
    starts = np.flatnonzero(new_keys)
    table = np.column_stack([rows[starts], changes[starts], changes[starts + 1], new_keys[starts]])
    return [Run(row=row, start=start, end=end, key=key) for row, start, end, key in table.tolist()]


def rectangles(keys: np.ndarray) -> list[Rectangle]:
    """Return rectangles of equal keys that cover all keys other than 0, by merging equal runs of successive rows."""
    end_rows: dict[Run, int] = {}
    first_runs: dict[tuple[int, int, int], Run] = {}  # of the latest rectangle with each start, end and key
    for run in find_runs(keys):
        span = (run.start, run.end, run.key)
        if span not in first_runs or end_rows[first_runs[span]] != run.row:
            first_runs[span] = run
        end_rows[first_runs[span]] = run.row + 1
    return [Rectangle(run.start, run.row, run.end, end_row) for run, end_row in end_rows.items()]
