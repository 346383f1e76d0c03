"""The normals and areas of triangles [triangle, corner, (x, y, z)]."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

#: The axes of a point.
X = 0
Y = 1
Z = 2

# A face is level if it is tilted by less than 15 degrees.
_LEVEL_COSINE = np.cos(np.radians(15))


class LevelFaces(NamedTuple):
    """The triangles of a mesh that are nearly perpendicular to one axis.

    Attributes:
        levels: The position of each along that axis.
        areas: The area of each, seen along that axis.
    """

    levels: np.ndarray
    areas: np.ndarray


def area_vectors(triangles: np.ndarray) -> np.ndarray:
    """Return the triangles' normals [triangle, (x, y, z)], each as long as its triangle's area."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def level_faces(triangles: np.ndarray, normals: np.ndarray, axis: int) -> LevelFaces:
    """Return the triangles that would be level if `axis` were up. `normals` are the triangles' `area_vectors`.

    Which way a triangle faces is ignored, since files get that wrong.
    """
    areas = np.abs(normals[:, axis])
    is_level = areas > _LEVEL_COSINE * np.linalg.norm(normals, axis=1)
    return LevelFaces(
        levels=triangles[is_level, :, axis].mean(axis=1, dtype=np.float64),
        areas=areas[is_level].astype(np.float64),
    )
