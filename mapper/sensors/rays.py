"""What one reading of any range sensor says about the space around it. This is all that the grid is told.

Seen from above, a reading is a fan of *columns*, which are upright planes through the sensor. A lidar has one ray in
each, and a depth camera many. Between two neighbouring columns lies a *wedge*.

    sensor >  blind | floor floor floor | hit: table top | shadow | floor floor | crossed | hit: wall

*Spans* say what the ground in a wedge is, and *hits* where obstacles are. To tell whether rays went through a certain
point, each column also lists its *blockers*: the rays that ended early, and where. A ray's *slope* is the metres that
it rises for each metre of range.
"""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

import numpy as np

#: The rays passed over the ground without showing it.
SHADOW = 0
#: Rays crossed the ground low down, but showed little or none of its floor.
CROSSED = 1
#: The floor was seen.
FLOOR = 2
#: The rays went on below the floor's level: stairs that go down, or a hole.
DROP = 3
#: The same, where it is not certain enough to overrule floor that has been seen.
DOUBTFUL_DROP = 4
#: The rays that should have shown the ground gave no reading, so something dark may stand there.
DARK = 5
#: The ground is too near a camera to be in view. It is taken to be free, unless it was DARK from further away.
BLIND = 6

#: A stretch of the wedge between `column` and the next one. Its far end runs straight from one column to the other.
SPAN = np.dtype(
    [("near_m", "f4"), ("far_m", "f4"), ("next_far_m", "f4"), ("column", "u2"), ("kind", "u1")],
    align=True,
)
#: A piece of an obstacle: a line segment in the sensor's frame, from one height above the floor to another. Rays that
#: are more than `size_m` apart could slip past it. If it `is_thin`, it is too small for this reading to measure, and
#: `size_m` is only an upper bound, at its start. If it `is_speck`, it is so small that it may be a false reading.
HIT = np.dtype(
    [
        ("start_x_m", "f4"),
        ("start_y_m", "f4"),
        ("end_x_m", "f4"),
        ("end_y_m", "f4"),
        ("bottom_m", "f4"),
        ("top_m", "f4"),
        ("size_m", "f4"),
        ("is_thin", "?"),
        ("is_speck", "?"),
    ],
    align=True,
)
#: The rays between two slopes show nothing to be empty from `range_m` on.
BLOCKER = np.dtype([("low_slope", "f4"), ("high_slope", "f4"), ("range_m", "f4")], align=True)
#: The slopes of a column's lowest and highest ray, and the indices from which and up to which its blockers are listed.
VIEW = np.dtype([("low_slope", "f4"), ("high_slope", "f4"), ("first_blocker", "i4"), ("end_blocker", "i4")], align=True)
#: How many spans, hits and blockers a reading has, and the sensor's height above the floor.
READING = np.dtype([("num_spans", "i8"), ("num_hits", "i8"), ("num_blockers", "i8"), ("height_m", "f8")], align=True)
#: The most hits and blockers that one column may give. There is room for as many spans, on average.
MAX_PER_COLUMN = 16
#: Columns that are further apart than this have no wedge between them.
MAX_WEDGE_RAD = math.radians(46)


class Rays(NamedTuple):
    """One reading for each row of a batch, in the sensor's frame. All ranges are horizontal distances from the sensor.

    Attributes:
        directions: Each column's unit vector [column, (x, y)], in the order of their bearings.
        spacing_rad: The angle between neighbouring rays.
        is_planar: Whether the sensor has only one ray in a column. Then all its heights and slopes are 0.
        readings: A READING for each row.
        views: VIEW records [batch, column].
        blockers: BLOCKER records [batch, capacity].
        spans: SPAN records [batch, capacity].
        hits: HIT records [batch, capacity].
    """

    directions: np.ndarray
    spacing_rad: float
    is_planar: bool
    readings: np.ndarray
    views: np.ndarray
    blockers: np.ndarray
    spans: np.ndarray
    hits: np.ndarray


class RayTracer(Protocol):
    """Turns a range sensor's readings into rays. There is one for depth cameras and one for lidars.

    Attributes:
        range_m: How far readings are mapped.
    """

    range_m: float

    def new_rays(self, rows: int) -> Rays:
        """Return room for the rays of a batch of `rows` readings, which `trace` fills again at each step."""

    def trace(self, readings_m: np.ndarray, rows: np.ndarray, rays: Rays, heights_m: np.ndarray | None = None) -> None:
        """Turn a batch of readings into rays.

        Args:
            readings_m: The sensor's readings, with the batch as their first axis.
            rows: The rows of the batch to work on.
            rays: The result of `new_rays`, whose `rows` are overwritten.
            heights_m: Each sensor's height [batch] above the floor. By default it is the height of its mounting.
        """


def empty_rays(rows: int, directions: np.ndarray, spacing_rad: float, is_planar: bool) -> Rays:
    """Return room for `rows` readings of a sensor that has these columns."""
    shape = (rows, len(directions) * MAX_PER_COLUMN)
    return Rays(
        directions=directions,
        spacing_rad=float(spacing_rad),
        is_planar=is_planar,
        readings=np.zeros(rows, READING),
        views=np.empty((rows, len(directions)), VIEW),
        blockers=np.empty(shape, BLOCKER),
        spans=np.empty(shape, SPAN),
        hits=np.empty(shape, HIT),
    )


def copy_of_row(rays: Rays, row: int) -> Rays:
    """Return one row's rays as a batch of one, without the room that they do not use."""
    reading = rays.readings[row]
    return rays._replace(
        readings=_copy_of_records(rays.readings[row : row + 1]),
        views=_copy_of_records(rays.views[row])[None],
        blockers=_copy_of_records(rays.blockers[row, : reading["num_blockers"]])[None],
        spans=_copy_of_records(rays.spans[row, : reading["num_spans"]])[None],
        hits=_copy_of_records(rays.hits[row, : reading["num_hits"]])[None],
    )


def _copy_of_records(records: np.ndarray) -> np.ndarray:
    # NumPy copies records field by field, which takes many times as long as copying their bytes.
    return np.frombuffer(bytearray(records.view(np.uint8)), records.dtype)
