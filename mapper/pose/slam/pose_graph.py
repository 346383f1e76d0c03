"""A sparse pose graph with a robust kernel, solved by Gauss-Newton iterations on SciPy's sparse LU factorisation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import splu

from mapper.frames import YAW, X, Y, relative, wrap
from mapper.pose.slam.alignment import AXIS_SCALES

_MAX_ITERATIONS = 20
_CONVERGED_STEP_M = 0.005
# A loop edge loses its weight once its squared Mahalanobis error exceeds this (dynamic covariance scaling).
_OUTLIER_CHI_SQUARED = 12.0
# An edge that says nothing about a direction is taken to have a standard deviation of 10 m in it.
_LEAST_INFORMATION = np.diag(AXIS_SCALES**2) / 10.0**2

# An `Edge`, and what `add_edge` adds to it. `variance_m2` sums up the covariance in one number.
_EDGE = np.dtype(
    [
        ("first", np.int32),
        ("second", np.int32),
        ("measured", np.float64, 3),
        ("information", np.float64, (3, 3)),
        ("covariance", np.float64, (3, 3)),
        ("variance_m2", np.float64),
        ("is_loop", np.bool_),
    ]
)


class Edge(NamedTuple):
    """A measurement of one node's pose relative to another's.

    Attributes:
        first: The node that the measurement is relative to.
        second: The node that was measured.
        measured: The pose of `second` in the frame of `first`.
        information: The information matrix [3, 3] of that pose, in the same frame. It may be singular.
    """

    first: int
    second: int
    measured: np.ndarray
    information: np.ndarray


class PoseGraph:
    """Poses, and measurements between them. The first pose is fixed.

    Attributes:
        poses: The poses [node, 3].
    """

    def __init__(self) -> None:
        self.poses = np.zeros((0, 3))
        self._storage = np.zeros(1, _EDGE)
        self._num_solved_edges = 0
        self._edge_by_nodes: dict[frozenset[int], int] = {}

    def add_node(self, pose: np.ndarray) -> int:
        """Add a node at its estimated pose, and return its number."""
        self.poses = np.vstack([self.poses, pose])
        return len(self.poses) - 1

    def add_edge(self, edge: Edge, is_loop: bool) -> None:
        """Add the only edge between two nodes. A loop edge may be wrong, and is ignored if the others contradict it."""
        number = self._edge_by_nodes.setdefault(frozenset((edge.first, edge.second)), len(self._edge_by_nodes))
        if number == len(self._storage):
            self._storage = np.resize(self._storage, 2 * number)
        covariance = np.linalg.inv(edge.information + _LEAST_INFORMATION)
        self._storage[number] = (*edge, covariance, covariance.diagonal() @ AXIS_SCALES**2, is_loop)

    def optimise(self) -> None:
        """Move the poses to where they agree best with the edges."""
        edges = self._edges
        if not len(edges):
            return
        # New edges keep their full weight in the first iteration. The robust kernel would otherwise dismiss a true
        # closure just because the drift that it reveals is large.
        is_robust = edges["is_loop"].copy()
        is_robust[self._num_solved_edges :] = False
        self._num_solved_edges = len(edges)
        for _ in range(_MAX_ITERATIONS):
            steps = self._gauss_newton_steps(is_robust)
            self.poses[1:] += steps
            is_robust = edges["is_loop"]
            if np.abs(steps * AXIS_SCALES).max() < _CONVERGED_STEP_M:
                break

    def chains_from(self, node: int) -> np.ndarray:
        """Return the most certain chains of edges from `node` to all others, as each node's predecessor [node]."""
        edges = self._edges
        shape = (len(self.poses), len(self.poses))
        lengths = sparse.csr_matrix((edges["variance_m2"], (edges["first"], edges["second"])), shape)
        _, predecessors = dijkstra(lengths, directed=False, indices=node, return_predecessors=True)
        return predecessors

    def relative_covariance(self, predecessors: np.ndarray, node: int) -> np.ndarray:
        """Return the covariance [3, 3], in the map's frame, of the pose at the chains' start if `node` is held fixed.

        Only the edges of one chain count, so the true covariance is no larger.
        """
        numbers = []
        while predecessors[node] >= 0:
            predecessor = int(predecessors[node])
            numbers.append(self._edge_by_nodes[frozenset((node, predecessor))])
            node = predecessor
        edges = self._edges[numbers]
        levers = lever_jacobians(self.poses[node] - self.poses[edges["second"]])
        jacobians = levers @ rotation_matrices(self.poses[edges["first"], YAW])
        return (jacobians @ edges["covariance"] @ jacobians.swapaxes(1, 2)).sum(axis=0)

    @property
    def _edges(self) -> np.ndarray:
        return self._storage[: len(self._edge_by_nodes)]

    def _gauss_newton_steps(self, is_robust: np.ndarray) -> np.ndarray:
        """Return the changes [node - 1, 3] of all poses but the first that solve the linearised problem."""
        edges = self._edges
        first_poses, second_poses = self.poses[edges["first"]], self.poses[edges["second"]]
        errors = relative(first_poses, second_poses) - edges["measured"]
        errors[:, YAW] = wrap(errors[:, YAW])
        chi_squared = np.einsum("ei,eij,ej->e", errors, edges["information"], errors)
        scales = np.where(is_robust, np.minimum(2 * _OUTLIER_CHI_SQUARED / (_OUTLIER_CHI_SQUARED + chi_squared), 1), 1)

        # Each edge's Jacobian [3, 6] is with respect to the six variables of its two nodes.
        into_first = rotation_matrices(-first_poses[:, YAW])
        jacobians = np.concatenate([-into_first @ lever_jacobians(second_poses - first_poses), into_first], axis=2)
        variables = (3 * np.column_stack([edges["first"], edges["second"]])[..., None] + np.arange(3)).reshape(-1, 6)
        weighted = jacobians.swapaxes(1, 2) @ (edges["information"] * scales[:, None, None] ** 2)

        size = self.poses.size
        rows, columns = np.repeat(variables, 6, axis=1).ravel(), np.tile(variables, 6).ravel()
        hessian = sparse.csc_matrix(((weighted @ jacobians).ravel(), (rows, columns)), (size, size))
        gradient = np.bincount(variables.ravel(), (weighted @ errors[..., None]).ravel(), size)
        # The Hessian is symmetric and positive definite, so it needs no pivoting, which would fill in its factors.
        factors = splu(hessian[3:, 3:], "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        return -factors.solve(gradient[3:]).reshape(-1, 3)


def rotation_matrices(yaws: np.ndarray) -> np.ndarray:
    """Return the matrices [..., 3, 3] that turn a change of pose (x, y, yaw) by `yaws` [...]."""
    matrices = np.zeros((*np.shape(yaws), 3, 3))
    matrices[..., X, X] = matrices[..., Y, Y] = np.cos(yaws)
    matrices[..., Y, X] = np.sin(yaws)
    matrices[..., X, Y] = -matrices[..., Y, X]
    matrices[..., YAW, YAW] = 1
    return matrices


def lever_jacobians(offsets: np.ndarray) -> np.ndarray:
    """Return the matrices [..., 3, 3] that carry a small change of a pose to one that is `offsets` [..., 3] from it."""
    matrices = np.zeros((*offsets.shape[:-1], 3, 3)) + np.eye(3)
    matrices[..., X, YAW] = -offsets[..., Y]
    matrices[..., Y, YAW] = offsets[..., X]
    return matrices
