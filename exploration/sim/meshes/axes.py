"""Which axis of a mesh file is up, and what its unit of length is. Most files do not say, so both are guessed."""

from __future__ import annotations

import numpy as np

from exploration.sim.meshes.triangles import Z, area_vectors, level_faces

#: The rotation that brings each axis to z. A y-up mesh is taken to be in Habitat's world frame.
TO_Z_UP = {
    "x": [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
    "y": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "z": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "-x": [[0, -1, 0], [0, 0, 1], [-1, 0, 0]],
    "-y": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-z": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
}

# The prior odds of each axis being up. Scans are z-up, and most other models are y-up.
_UP_PRIORS = {"x": 0.1, "y": 1.0, "z": 1.4}
_UNITS_M = (1.0, 0.01, 0.001)
_TYPICAL_HEIGHT_M = 5.0
_EPSILON = 1e-9


def turn_upright(triangles: np.ndarray, up: str) -> np.ndarray:
    """Return a copy of some triangles, turned so that their axis `up`, a key of `TO_Z_UP`, becomes z."""
    return triangles @ np.array(TO_Z_UP[up], np.float32).T


def guess_up(triangles: np.ndarray) -> str:
    """Return "x", "y" or "z": the axis along which a building is low, and across which much of its surface lies."""
    normals = area_vectors(triangles)
    extents = np.maximum(np.ptp(triangles, axis=(0, 1)), _EPSILON)
    scores = {}
    for axis, (name, prior) in enumerate(_UP_PRIORS.items()):
        level_area = level_faces(triangles, normals, axis).areas.sum()
        scores[name] = prior * (level_area + _EPSILON) / extents[axis]
    return max(scores, key=lambda name: scores[name])


def guess_unit_m(upright: np.ndarray) -> float:
    """Return a metre, a centimetre or a millimetre, in metres: the unit that gives a z-up mesh a building's height."""
    height = max(float(np.ptp(upright[..., Z])), _EPSILON)
    return min(_UNITS_M, key=lambda unit_m: abs(np.log(height * unit_m / _TYPICAL_HEIGHT_M)))
