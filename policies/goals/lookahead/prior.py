"""A learned heuristic for which sequences of moves will pay later, so that a narrow search keeps what a wide one would.

The heuristic decides only which sequences are pruned. The best of those that survive is still chosen by its score.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.kernels import inner_kernel
from policies.goals.lookahead.crop import DOUBTFUL, IMPASSABLE

_NUM_PROBES = 6
_PROBE_SPACING_M = 1 / 3
#: The heuristic fades out over this many depths before the horizon, where ever less is left to come.
FADING_DEPTHS = 8


class Prior(NamedTuple):
    """The weights of the features of a sequence's end. Their weighted sum is the heuristic, in m² like a score.

    Attributes:
        free_way: For each metre, up to 2, that the robot could drive straight on.
        distance: For each metre from where the sequence began, as the crow flies.
        recent_gain: For each m² that the last two moves covered.
        value: For each m² of the value past the horizon, which the score holds already.
        turning: If the last move turns.
        turning_back: If it turns the other way than the move before.
    """

    free_way: float = 0.0
    distance: float = 0.0
    recent_gain: float = 0.0
    value: float = 0.0
    turning: float = 0.0
    turning_back: float = 0.0


@inner_kernel
def add_heuristic(
    candidates: np.ndarray,
    parents: np.ndarray,
    root: np.record,
    moves: np.ndarray,
    directions: np.ndarray,
    flags: np.ndarray,
    stride: float,
    block_m: float,
    prior: Prior,
    strength: float,
) -> None:
    """Add the heuristic to each candidate's promise, in samples.

    Args:
        candidates: The `BEAM` records to judge.
        parents: Those that they continue.
        root: The one that all began with.
        moves: The `MOVE` records.
        directions: The unit vector after each number of turns.
        flags: The crop's flags.
        stride: The side of a block, in cells.
        block_m: The same in metres.
        prior: The weights.
        strength: A factor on all weights.
    """
    samples_per_m2 = strength / block_m**2
    per_probe = np.float32(prior.free_way * _PROBE_SPACING_M * samples_per_m2)
    per_block = np.float32(prior.distance * block_m * samples_per_m2)
    per_recent_sample = np.float32(prior.recent_gain * strength)
    per_value = np.float32(prior.value * strength)
    if_turning = np.float32(prior.turning * samples_per_m2)
    if_turning_back = np.float32(prior.turning_back * samples_per_m2)
    cells_per_block = np.float32(stride)
    spacing_cells = np.float32(_PROBE_SPACING_M / block_m * stride)

    for candidate in candidates:
        parent = parents[np.uint32(candidate.parent)]
        heading = np.uint32(candidate.turns)
        num_free = _count_free_probes(
            flags,
            candidate.x * cells_per_block,
            candidate.y * cells_per_block,
            directions[heading, 0] * spacing_cells,
            directions[heading, 1] * spacing_cells,
        )
        along_x, along_y = candidate.x - root.x, candidate.y - root.y
        turns = moves[np.uint32(candidate.move)].turns
        earlier_turns = moves[np.uint32(parent.move)].turns

        heuristic = per_probe * np.float32(num_free)
        heuristic += per_block * np.sqrt(along_x * along_x + along_y * along_y)
        heuristic += per_recent_sample * np.float32(candidate.last_gain + parent.last_gain)
        heuristic += if_turning * np.float32(turns != 0)
        heuristic += if_turning_back * np.float32(turns * earlier_turns < 0)
        discounted_value = candidate.score - candidate.gain
        candidate.promise += candidate.discount * heuristic + per_value * discounted_value


@inner_kernel
def _count_free_probes(flags: np.ndarray, x: np.float32, y: np.float32, dx: np.float32, dy: np.float32) -> int:
    """Return how many of the cells at steps of (`dx`, `dy`) from (`x`, `y`) come before the first barred one."""
    last_x, last_y = np.float32(flags.shape[1] - 1), np.float32(flags.shape[0] - 1)
    count, met = 0, 0
    for _ in range(_NUM_PROBES):  # going on to the last one is faster than a branch which cannot be predicted
        x = min(max(x + dx, np.float32(0)), last_x)
        y = min(max(y + dy, np.float32(0)), last_y)
        met |= flags[np.uint32(y), np.uint32(x)]
        count += (met & (IMPASSABLE | DOUBTFUL)) == 0
    return count
