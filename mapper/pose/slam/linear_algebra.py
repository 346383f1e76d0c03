"""Linear algebra on tiny matrices, for use inside kernels.

At this size, numba's own calls to LAPACK would take longer than the arithmetic, and much longer to compile.
"""

from __future__ import annotations

import numpy as np

from mapper.kernels import kernel

# Four sweeps over the three pairs of axes.
_JACOBI_ROTATIONS = 12


@kernel
def dot(first: np.ndarray, second: np.ndarray) -> float:
    """Return the dot product of two vectors of three numbers."""
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@kernel
def bilinear(left: np.ndarray, matrix: np.ndarray, right: np.ndarray) -> float:
    """Return `left @ matrix @ right` in three dimensions."""
    return left[0] * dot(matrix[0], right) + left[1] * dot(matrix[1], right) + left[2] * dot(matrix[2], right)


@kernel
def symmetric_eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues of a symmetric 3×3 matrix and its eigenvectors, as rows, by Jacobi's method."""
    matrix = matrix.copy()
    vectors = np.eye(3)
    for rotation in range(_JACOBI_ROTATIONS):
        # Rotating the axes p and q by this angle makes matrix[p, q] zero.
        p, q = rotation % 3, (rotation + 1) % 3
        angle = 0.5 * np.arctan(2 * matrix[p, q] / (matrix[p, p] - matrix[q, q] + 1e-30))
        cos, sin = np.cos(angle), np.sin(angle)
        for k in range(3):
            matrix[k, p], matrix[k, q] = _rotate(matrix[k, p], matrix[k, q], cos, sin)
            vectors[k, p], vectors[k, q] = _rotate(vectors[k, p], vectors[k, q], cos, sin)
        for k in range(3):
            matrix[p, k], matrix[q, k] = _rotate(matrix[p, k], matrix[q, k], cos, sin)
    return np.diag(matrix), vectors.T.copy()


@kernel
def _rotate(first: float, second: float, cos: float, sin: float) -> tuple[float, float]:
    return cos * first + sin * second, cos * second - sin * first
