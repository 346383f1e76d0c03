"""Warping a blueprint, so that not every wall is straight and square, and drawing it on a grid."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from exploration.sim.generation.blueprint import Blueprint
from exploration.sim.generation.furniture import Piece
from exploration.sim.scene import CELL_M, WALL_CM, Thing
from mapper.frames import from_frame

_SHEAR_PROBABILITY = 0.15
_MAX_SHEAR = 0.45
_BEND_PROBABILITY = 0.15
_BEND_ANGLE_RANGE_RAD = (0.4, 1.4)
_MIN_BEND_RADIUS_BREADTHS = 1.5
_ROTATION_PROBABILITY = 0.3

_BORDER_CELLS = 4
# OpenCV takes a polygon's corners as fixed-point numbers, with this many bits after the point.
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Warp:
    """A smooth map of the plane, which shears, bends, rotates and scales a building, in that order.

    Attributes:
        length_m: The building's extent along x. It is bent about its middle.
        shear: How far a point moves along x for each metre of its y.
        bend_radius_m: The radius of the arc that the x axis is bent into, or None to leave it straight.
        rotation_rad: The angle by which the building is turned off the grid's axes.
        scale: The factor on all lengths.
    """

    length_m: float
    shear: float
    bend_radius_m: float | None
    rotation_rad: float
    scale: float

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return where points [n, (x, y)] of the blueprint go, in metres."""
        y = points[:, 1]
        x = points[:, 0] - self.length_m / 2 + self.shear * y
        if self.bend_radius_m is not None:
            radii_m = self.bend_radius_m + y
            angles = x / self.bend_radius_m
            x, y = radii_m * np.sin(angles), radii_m * np.cos(angles)
        rotated = from_frame(np.array([0, 0, self.rotation_rad]), np.column_stack([x, y]))
        return self.scale * rotated


def random_warp(rng: Generator, blueprint: Blueprint, scale: float = 1.0) -> Warp:
    """Return a warp that makes some buildings oblique, some curved, and turns some off the grid's axes."""
    length_m = max(space.box.x1 for space in blueprint.spaces)
    breadth_m = max(space.box.y1 for space in blueprint.spaces)
    shear = rng.uniform(-_MAX_SHEAR, _MAX_SHEAR) if rng.random() < _SHEAR_PROBABILITY else 0.0
    bend_radius_m = None
    if rng.random() < _BEND_PROBABILITY:
        bend_angle_rad = rng.uniform(*_BEND_ANGLE_RANGE_RAD)
        bend_radius_m = max(length_m / bend_angle_rad, _MIN_BEND_RADIUS_BREADTHS * breadth_m)
    rotation_rad = rng.uniform(-np.pi, np.pi) if rng.random() < _ROTATION_PROBABILITY else 0.0
    return Warp(length_m=length_m, shear=shear, bend_radius_m=bend_radius_m, rotation_rad=rotation_rad, scale=scale)


def rasterise(blueprint: Blueprint, furniture: list[Piece], warp: Warp) -> tuple[np.ndarray, np.ndarray]:
    """Return the `height_cm` and the `things` of a warped, furnished blueprint, each uint8 [y, x].

    The grid starts as solid wall. The floors of the spaces and doors are drawn on it, and then the furniture.
    """
    floors = [space.box.grown(-blueprint.wall_m / 2) for space in blueprint.spaces] + blueprint.doors
    # OpenCV fills every cell that an outline touches, so the floors are drawn half a cell smaller.
    pieces = [Piece(box.grown(-CELL_M / 2).corners(), Thing.FLOOR, height_cm=0) for box in floors] + furniture

    points, ends = _subdivide([piece.outline for piece in pieces])
    points_cells = warp(points) / CELL_M
    points_cells -= points_cells.min(axis=0) - _BORDER_CELLS
    fixed_points = (points_cells * 2**_SUBPIXEL_BITS).astype(np.int32)
    polygons = [fixed_points[start:end] for start, end in zip([0, *ends], ends)]

    num_columns, num_rows = points_cells.max(axis=0).astype(int) + _BORDER_CELLS + 1
    height_cm = np.full((num_rows, num_columns), WALL_CM, np.uint8)
    things = np.full((num_rows, num_columns), Thing.WALL, np.uint8)
    for piece, polygon in zip(pieces, polygons):
        cv2.fillPoly(height_cm, [polygon], (piece.height_cm,), shift=_SUBPIXEL_BITS)
        cv2.fillPoly(things, [polygon], (int(piece.thing),), shift=_SUBPIXEL_BITS)
    return height_cm, things


def _subdivide(outlines: list[np.ndarray]) -> tuple[np.ndarray, list[int]]:
    """Give outlines [corner, (x, y)] a corner about every metre, so that their edges can bend.

    Returns:
        The new corners of all outlines in one array [corner, (x, y)], and the index at which each outline ends.
    """
    corners = np.concatenate(outlines)
    num_corners = np.array([len(outline) for outline in outlines])
    firsts = num_corners.cumsum() - num_corners
    next_corners = np.roll(corners, -1, axis=0)
    next_corners[firsts + num_corners - 1] = corners[firsts]

    # All edges of an outline are cut into the same number of parts.
    extents_m = np.maximum.reduceat(corners, firsts) - np.minimum.reduceat(corners, firsts)
    parts_by_outline = extents_m.max(axis=1).astype(int) + 1
    parts_by_edge = parts_by_outline.repeat(num_corners)
    edges = np.arange(len(corners)).repeat(parts_by_edge)
    parts_before = np.arange(len(edges)) - (parts_by_edge.cumsum() - parts_by_edge)[edges]
    shares = parts_before / parts_by_edge[edges]
    points = corners[edges] + (next_corners - corners)[edges] * shares[:, None]
    return points, (parts_by_outline * num_corners).cumsum().tolist()
