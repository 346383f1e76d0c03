"""Which axis of a mesh file is up, and what its unit of length is. Most files do not say, or cannot be believed.

Each pair of an axis and a unit gets a score, which is the logarithm of its odds: how common the pair is, how much the
rooms' heights then look like those of real rooms, and whether things then stand on the floor. The best pair wins if it
is clearly ahead.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from exploration.sim.meshes.profiles import Profile, measure_profiles
from mapper.errors import InputError

logger = logging.getLogger(__name__)

#: The rotation that brings each axis to z. A y-up mesh is taken to be in Habitat's world frame.
TO_Z_UP = {
    "x": [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
    "y": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "z": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "-x": [[0, -1, 0], [0, 0, 1], [-1, 0, 0]],
    "-y": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-z": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
}

_AXES = "xyz"
_FOOT_M = 0.3048
_INCH_M = 0.0254
_SAME_UNIT_SHARE = 1e-4

# The scores from which the axes and the units start. Scans are z-up, and most other models are y-up.
_UP_PRIORS = {"x": -6.0, "y": 0.0, "z": 0.3}
_UNIT_PRIORS = {1.0: 0.0, 0.01: -1.5, 0.001: -1.5, _INCH_M: -2.5, _FOOT_M: -3.0}
# The scores of the axis and the unit that the file states. Exporters often leave their defaults there.
_STATED_UP_SCORE = 2.0
_STATED_UNIT_SCORE = 2.5
# The winner must be this far ahead of any other axis, and of any other unit.
_MIN_UP_LEAD = 1.0
_MIN_UNIT_LEAD = 2.0

# The share of all rooms, their median height in metres and the spread of its logarithm: in homes, and elsewhere.
_ROOM_HEIGHTS = ((0.5, 2.6, 0.1), (0.35, 3.1, 0.22))
# The rest are halls, of any height in a wide range.
_HALL_SHARE = 0.15
_HALL_HEIGHTS_M = (1.8, 30.0)
_LEAST_DENSITY = 3e-3
# Halls of more than this height are seldom stacked on each other.
_TALL_M = 6.0
_STACKED_HALLS_SCORE = -4.0
_BUILDING_LENGTHS_M = (2.0, 2000.0)
_NO_BUILDING_SCORE = -5.0

# A model whose sizes are whole centimetres only if it is in feet or inches was converted to those.
_DESIGN_STEP_M = 0.01
_DESIGN_TOLERANCE_M = 0.0002
_ROUND_SIZES_SCORE = 5.0

# The weights of a profile's signs of being upright.
_LOWNESS_WEIGHT = 1.2
_OPEN_TOP_WEIGHT = 3.0
_LOW_CONTENTS_WEIGHT = 6.0
_SQUARE_WEIGHT = 8.0
_STANDS_ON_ZERO_WEIGHT = 1.0
_FLAT_WEIGHT = 4.0
# A mesh that is this many times as wide as it is high is flat.
_FLAT_LOWNESS = 15.0


class Frame(NamedTuple):
    """How a file's coordinates are meant: the axis that is up, a key of `TO_Z_UP`, and the unit in metres."""

    up: str
    unit_m: float


def infer_frame(
    path: Path, triangles: np.ndarray, given: Frame, stated_up: str | None = None, stated_unit_m: float | None = None
) -> Frame:
    """Return the frame of a mesh file.

    Args:
        path: The file, for messages.
        triangles: Its triangles, [triangle, corner, (x, y, z)], in its own axes and unit.
        given: What the user says, which is obeyed. An `up` of "auto" and a `unit_m` of 0 say nothing.
        stated_up: The axis that the file says is up. It is believed unless the shape clearly contradicts it.
        stated_unit_m: Likewise, the unit that the file or its format states.

    Raises:
        InputError: If two axes, or two units, fit about equally well.
    """
    profiles = measure_profiles(triangles)
    if given.unit_m and not _has_building_length(profiles, given.unit_m):
        # Such a unit says nothing of the axis. The size that it gives is reported when the scene is made.
        scores = _scores(profiles, Frame(given.up, 0.0), stated_up, stated_unit_m)
        return Frame(max(scores, key=lambda frame: scores[frame]).up, given.unit_m)

    scores = _scores(profiles, given, stated_up, stated_unit_m)
    best, *others = sorted(scores, key=lambda frame: -scores[frame])
    for rival in others:
        if rival.up != best.up and scores[best] - scores[rival] < _MIN_UP_LEAD:
            raise InputError(
                f"{path}: its shape does not show whether {best.up} or {rival.up} is up. "
                f"Give MESH.UP {best.up} or MESH.UP {rival.up}."
            )

    # A stated unit is never refused, but the user hears of a rival that only the statement keeps behind.
    is_stated = stated_unit_m is not None and np.isclose(best.unit_m, stated_unit_m, rtol=_SAME_UNIT_SHARE)
    min_lead = _MIN_UNIT_LEAD + _STATED_UNIT_SCORE * is_stated
    rival_units_m = [
        rival.unit_m for rival in others if rival.up == best.up and scores[best] - scores[rival] < min_lead
    ]
    if rival_units_m:
        height = float(np.ptp(triangles[..., _AXES.index(best.up[-1])]))
        choice = " and ".join(
            f"{height * unit_m:.1f} m high with MESH.UNIT_M {unit_m:g}" for unit_m in (best.unit_m, rival_units_m[0])
        )
        if not is_stated:
            raise InputError(f"{path}: its shape does not show its unit. It is {choice}. Give one of those.")
        logger.warning("%s: it is %s. The first is taken, since the file states it.", path, choice)
    return best


def _scores(
    profiles: Sequence[Profile], given: Frame, stated_up: str | None, stated_unit_m: float | None
) -> dict[Frame, float]:
    """Return the score of each frame that agrees with what the user says."""
    up_priors = dict(_UP_PRIORS) if given.up == "auto" else {given.up: 0.0}
    if stated_up in up_priors:
        up_priors[stated_up] = _STATED_UP_SCORE
    unit_priors = {given.unit_m: 0.0} if given.unit_m else _unit_priors(profiles, stated_unit_m)

    scores = {}
    for up, up_prior in up_priors.items():
        axis = _AXES.index(up[-1])
        upright = _upright_score(profiles, axis)
        for unit_m, unit_prior in unit_priors.items():
            scores[Frame(up, unit_m)] = up_prior + unit_prior + upright + _size_score(profiles, axis, unit_m)
    return scores


def _unit_priors(profiles: Sequence[Profile], stated_unit_m: float | None) -> dict[float, float]:
    """Return the score of each unit, as far as that does not depend on the axis."""
    priors = dict(_UNIT_PRIORS)
    if stated_unit_m is not None:
        usual = (unit_m for unit_m in priors if np.isclose(unit_m, stated_unit_m, rtol=_SAME_UNIT_SHARE))
        priors[next(usual, stated_unit_m)] = _STATED_UNIT_SCORE
    if not _has_round_sizes(profiles, unit_m=1.0):
        for unit_m in (_FOOT_M, _INCH_M):
            priors[unit_m] += _ROUND_SIZES_SCORE * _has_round_sizes(profiles, unit_m)
    return priors


def _has_round_sizes(profiles: Sequence[Profile], unit_m: float) -> bool:
    """Return whether most spans along every axis are whole centimetres."""
    for profile in profiles:
        steps = profile.spans * unit_m / _DESIGN_STEP_M
        is_round = np.abs(steps - steps.round()) * _DESIGN_STEP_M < _DESIGN_TOLERANCE_M
        if profile.weights @ is_round < 0.5:
            return False
    return True


def _upright_score(profiles: Sequence[Profile], axis: int) -> float:
    """Return how upright the mesh looks with an axis up, whatever its unit."""
    profile = profiles[axis]
    width = min(other.extent for other in profiles if other is not profile)
    lowness = max(width / profile.extent, 1)
    return float(
        _LOWNESS_WEIGHT * np.log(min(lowness, _FLAT_LOWNESS))
        + _FLAT_WEIGHT * (lowness > _FLAT_LOWNESS)
        + _OPEN_TOP_WEIGHT * profile.open_top
        + _LOW_CONTENTS_WEIGHT * profile.low_contents
        + _STANDS_ON_ZERO_WEIGHT * profile.stands_on_zero
        + _SQUARE_WEIGHT * profile.square_share
    )


def _size_score(profiles: Sequence[Profile], axis: int, unit_m: float) -> float:
    """Return how much the mesh has the size of a building, with an axis up and a unit."""
    profile = profiles[axis]
    heights_m = profile.spans * unit_m
    score = np.log(profile.weights @ _height_density(heights_m) + _LEAST_DENSITY)

    is_hall = (heights_m > _TALL_M) & (profile.closed_rays >= 0)
    halls_on_ray = np.bincount(profile.closed_rays[is_hall])[profile.closed_rays[is_hall]]
    score += _STACKED_HALLS_SCORE * (profile.weights[is_hall] @ (halls_on_ray > 1))
    return float(score if _has_building_length(profiles, unit_m) else score + _NO_BUILDING_SCORE)


def _has_building_length(profiles: Sequence[Profile], unit_m: float) -> bool:
    shortest_m, longest_m = _BUILDING_LENGTHS_M
    return shortest_m <= unit_m * max(profile.extent for profile in profiles) <= longest_m


def _height_density(heights_m: np.ndarray) -> np.ndarray:
    """Return the probability density of the logarithm of a room's height."""
    lowest_m, highest_m = _HALL_HEIGHTS_M
    density = _HALL_SHARE * ((lowest_m <= heights_m) & (heights_m <= highest_m)) / np.log(highest_m / lowest_m)
    for share, median_m, spread in _ROOM_HEIGHTS:
        deviations = np.log(np.maximum(heights_m / median_m, np.finfo(float).tiny)) / spread
        density += share * np.exp(-(deviations**2) / 2) / (spread * np.sqrt(2 * np.pi))
    return density
