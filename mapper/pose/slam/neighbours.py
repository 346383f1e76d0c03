"""Finding the older submaps near the newest one, and aligning it with those from which it cannot have drifted far."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mapper.frames import YAW, from_frame, relative
from mapper.pose.scans import evenly_spaced
from mapper.pose.slam.alignment import Alignment, align
from mapper.pose.slam.pose_graph import Edge, PoseGraph, rotation_matrices
from mapper.pose.slam.submaps import Submap
from mapper.pose.slam.surfels import LEVER_ARM_M, SurfelMap

#: The newest submaps, which the front end always matches scans to. They are nobody's neighbours yet.
RECENT_SUBMAPS = 3
#: Submaps may overlap if their centres are this close.
OVERLAP_M = 8.0
#: Alignment alone is trusted where the drift has a smaller standard deviation. More drift calls for a search.
MAX_ALIGNED_SIGMA_M = 0.15
#: Drift is taken to stay within this many standard deviations, since it has heavy tails, and within this distance.
DRIFT_SIGMAS = 6.0
MAX_DRIFT_M = 10.0
#: How far a submap may be bent, as a standard deviation.
BEND_M = 0.01

# These limits keep the work for each submap from growing with the map.
_MAX_NEIGHBOURS = 12
_MAX_ALIGNED = 4
_MAX_POINTS = 400

_MIN_DRIFT_ROUNDNESS = 0.3
_MIN_FIT_SHARE = 0.25
# However many points fit, an edge is no more certain than this, since a bend moves them together.
_EDGE_COVARIANCE = np.diag(np.square([0.015, 0.015, 0.003]))


class Neighbour(NamedTuple):
    """An older submap that may show the same place as the newest.

    Attributes:
        node: Its number.
        distance_m: The distance between the two submaps' centres.
        guess: The newest submap's pose in the older one's frame, according to the pose graph.
        drift: The covariance [3, 3] of that pose.
        sigma_m: The standard deviation of its position, in the worst direction.
    """

    node: int
    distance_m: float
    guess: np.ndarray
    drift: np.ndarray
    sigma_m: float


def find_neighbours(graph: PoseGraph, centres: np.ndarray) -> list[Neighbour]:
    """Return the newest submap's neighbours, the nearest first. `centres` [node, 2] are in the submaps' own frames."""
    map_centres = from_frame(graph.poses, centres)
    distances_m = np.linalg.norm(map_centres[:-RECENT_SUBMAPS] - map_centres[-1], axis=1)
    nearest = np.argsort(distances_m)[:_MAX_NEIGHBOURS]
    nearest = nearest[distances_m[nearest] < OVERLAP_M + MAX_DRIFT_M]
    if not len(nearest):
        return []

    predecessors = graph.chains_from(len(centres) - 1)
    neighbours = []
    for node, guess in zip(nearest.tolist(), relative(graph.poses[nearest], graph.poses[-1])):
        rotation = rotation_matrices(-graph.poses[node, YAW])
        drift = rotation @ graph.relative_covariance(predecessors, node) @ rotation.T
        sigma_m = float(np.sqrt(np.linalg.eigvalsh(drift[:YAW, :YAW])[-1]))
        if distances_m[node] < OVERLAP_M + DRIFT_SIGMAS * sigma_m:
            neighbours.append(Neighbour(node, distances_m[node], guess, drift, sigma_m))
    return neighbours


def align_neighbours(neighbours: Sequence[Neighbour], submaps: Sequence[Submap], scratch: SurfelMap) -> list[Edge]:
    """Return edges from some of the neighbours to the newest submap. `scratch` is overwritten.

    An edge says nothing about a direction in which the drift may be large. Along a corridor, for example, the door
    that fits may be the next one, but the walls still fix the heading and the way across.
    """
    scan = sample_walls(submaps[-1])
    edges: list[Edge] = []
    for neighbour in neighbours:
        if len(edges) == _MAX_ALIGNED or neighbour.distance_m > OVERLAP_M:
            break
        variances, directions = np.linalg.eigh(neighbour.drift[:YAW, :YAW])
        is_uncertain = variances > MAX_ALIGNED_SIGMA_M**2
        if is_uncertain.all():
            continue
        scratch.clear()
        scratch.insert(submaps[neighbour.node].surfels, np.zeros(3))
        alignment = align(scratch, scan, neighbour.guess, slack_m=BEND_M)
        is_plausible = is_within_drift(alignment.pose, neighbour, margin_m=DRIFT_SIGMAS * BEND_M)
        if alignment.fit_share >= _MIN_FIT_SHARE and is_plausible:
            ignored = np.zeros((3, 3))
            ignored[:YAW, :YAW] = MAX_DRIFT_M**2 * (directions * is_uncertain) @ directions.T
            edges.append(edge_from(alignment, neighbour.node, len(submaps) - 1, ignored))
    return edges


def sample_walls(submap: Submap) -> np.ndarray:
    """Return enough of a submap's surfels to match it, as a scan [point, field]."""
    return submap.surfels[evenly_spaced(len(submap.surfels), _MAX_POINTS)]


def is_within_drift(pose: np.ndarray, neighbour: Neighbour, margin_m: float) -> bool:
    """Return whether drift, and an error of `margin_m`, can explain that the newest submap is at `pose`."""
    shift = pose - neighbour.guess
    # The covariance can be a thin ellipse, but real drift does not follow its model that closely.
    sideways_m = _MIN_DRIFT_ROUNDNESS * neighbour.sigma_m
    limits = DRIFT_SIGMAS**2 * (neighbour.drift[:YAW, :YAW] + sideways_m**2 * np.eye(2)) + margin_m**2 * np.eye(2)
    max_turn = DRIFT_SIGMAS * np.sqrt(neighbour.drift[YAW, YAW]) + margin_m / LEVER_ARM_M
    return bool(shift[:YAW] @ np.linalg.solve(limits, shift[:YAW]) < 1 and abs(shift[YAW]) < max_turn)


def edge_from(alignment: Alignment, first: int, second: int, covariance: np.ndarray | float = 0.0) -> Edge:
    """Return the edge that aligning the submap `second` with `first` has measured, with `covariance` added to it."""
    widening = np.eye(3) + alignment.information @ (_EDGE_COVARIANCE + covariance)
    return Edge(first, second, alignment.pose, np.linalg.solve(widening, alignment.information))
