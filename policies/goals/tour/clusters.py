"""Grouping the probes of a survey into clusters, by geodesic distance."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from policies.goals.tour.survey import Survey


class Cluster(NamedTuple):
    """Probes that lie near one another.

    Attributes:
        seed: The region of its largest probe, which stands for the cluster.
        members: A mask of its probes.
    """

    seed: int
    members: np.ndarray


def find_clusters(survey: Survey, wanted: np.ndarray, radius_m: float) -> list[Cluster]:
    """Let the largest of a mask of probes take all those within a geodesic radius, and repeat that with the rest."""
    waiting = wanted.copy()
    clusters = []
    while waiting.any():
        seed = int(survey.regions[np.where(waiting, survey.probes.areas_m2, -1).argmax()])
        members = waiting & (survey.distances.from_region_m(seed)[survey.regions] <= radius_m)
        clusters.append(Cluster(seed, members))
        waiting &= ~members
    return clusters
