"""Axis-aligned rectangles, from which generated buildings are made."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Box(NamedTuple):
    """A rectangle on the floor, from the corner (x0, y0) to the corner (x1, y1), in metres."""

    x0: float
    y0: float
    x1: float
    y1: float

    @property
    def width(self) -> float:
        """The extent along x."""
        return self.x1 - self.x0

    @property
    def height(self) -> float:
        """The extent along y."""
        return self.y1 - self.y0

    @property
    def area(self) -> float:
        """The area, in square metres."""
        return self.width * self.height

    def corners(self) -> np.ndarray:
        """Return the four corners [corner, (x, y)], counter-clockwise from (x0, y0)."""
        return np.array([[self.x0, self.y0], [self.x1, self.y0], [self.x1, self.y1], [self.x0, self.y1]])

    def grown(self, margin: float) -> Box:
        """Return the box with a margin added on every side. A negative margin shrinks it."""
        return Box(self.x0 - margin, self.y0 - margin, self.x1 + margin, self.y1 + margin)

    def transposed(self) -> Box:
        """Return the box with x and y exchanged."""
        return Box(self.y0, self.x0, self.y1, self.x1)

    def overlaps(self, other: Box) -> bool:
        """Return whether two boxes share some area. Boxes that only touch do not."""
        return self.x0 < other.x1 and other.x0 < self.x1 and self.y0 < other.y1 and other.y0 < self.y1


def bounding_box(points: np.ndarray) -> Box:
    """Return the smallest box that holds some points [n, (x, y)]."""
    xs, ys = points.T.tolist()  # For an outline's few points, NumPy's reductions take several times as long.
    return Box(min(xs), min(ys), max(xs), max(ys))
