"""Linear algebra on tiny matrices, for use inside kernels.

numba's own linear algebra needs SciPy, and these few functions spare users that dependency.
"""

from __future__ import annotations

import numpy as np

from mapper.kernels import kernel

# Four sweeps over the three pairs of axes.
_JACOBI_ROTATIONS = 12


@kernel
def matrix_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the product of two square matrices."""
    product = np.zeros_like(left)
    for i in range(len(left)):
        for k in range(len(left)):
            for j in range(len(left)):
                product[i, j] += left[i, k] * right[k, j]
    return product


@kernel
def padded_dot(short: np.ndarray, long: np.ndarray) -> float:
    """Return the dot product of two vectors, as if `short` were padded with zeros to the length of `long`."""
    total = 0.0
    for i in range(len(short)):
        total += short[i] * long[i]
    return total


@kernel
def matrix_times_vector(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Return `matrix @ vector`, as if the vector were padded with zeros to the matrix's width."""
    return np.array([padded_dot(vector, matrix_row) for matrix_row in matrix])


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
