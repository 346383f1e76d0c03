"""The rules by which a new sample of an egocentric map is combined with what a grid's cell already holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapper.grid.grids import CERTAIN
from mapper.kernels import inline_kernel, kernel

FUSIONS = ("max", "overwrite", "moving_average", "entropy_moving_average")

_BISECTION_STEPS = 30
# These are float32, since plain numbers would turn the kernel's arithmetic into double precision.
_ZERO = np.float32(0)
_ONE = np.float32(1)
_CERTAIN = np.float32(CERTAIN)
_MIN_WEIGHT = np.float32(2**-30)
_MAX_FREE_OCCUPANCY = np.float32(1e-4)


@dataclass(frozen=True)
class Fusion:
    """How a new sample is combined with a cell's value.

    Attributes:
        rule: "max" keeps the larger value of each channel. The other rules take only samples that count as explored:
            "overwrite" replaces the cell, "moving_average" blends old and new, and "entropy_moving_average" also skips
            samples whose occupancy is uncertain.
        momentum: The share of the old value that a moving average keeps.
        max_entropy: The largest entropy of a sample's occupancy, in nats, that "entropy_moving_average" accepts.
    """

    rule: str = "moving_average"
    momentum: float = 0.7
    max_entropy: float = 0.5

    def __post_init__(self) -> None:
        if self.rule not in FUSIONS:
            raise ValueError(f"Unknown fusion {self.rule!r}; choose from {', '.join(FUSIONS)}.")

    def kernel_params(self, level: int, surfaces: bool) -> FusionParams:
        """Return the rule as numbers that `fuse_sample` can read. `FusionParams` describes the arguments."""
        filters_by_entropy = self.rule == "entropy_moving_average"
        return FusionParams(
            take_max=self.rule == "max",
            momentum=0.0 if self.rule == "overwrite" else float(self.momentum),
            max_uncertainty=_probability_with_entropy(self.max_entropy) if filters_by_entropy else 0.5,
            level=level,
            surfaces=surfaces,
        )


class FusionParams(NamedTuple):
    """A `Fusion` in the form that kernels take.

    Attributes:
        take_max: Whether the rule is "max". The other three rules are all moving averages.
        momentum: The share of the old value that is kept.
        max_uncertainty: A sample is skipped if its occupancy is further than this from both 0 and 1.
        level: The value, out of 255, from which a sample counts as explored.
        surfaces: Whether occupied cells are the surfaces of things, with unknown space behind them. A sample between
            the two then leans towards explored. Otherwise a wall that falls midway between two cells of the grid would
            appear in neither.
    """

    take_max: bool
    momentum: float
    max_uncertainty: float
    level: int
    surfaces: bool


@inline_kernel
def fuse_sample(
    old_occupied: np.float32,
    old_explored: np.float32,
    sampled_occupied: np.float32,
    sampled_explored: np.float32,
    is_in_blind_zone: bool,
    params: FusionParams,
) -> tuple[np.float32, np.float32]:
    """Return a cell's new values (occupied, explored), from 0 to 255.

    Args:
        old_occupied: The cell's occupied value, from 0 to 255.
        old_explored: The cell's explored value, from 0 to 255.
        sampled_occupied: The sample's occupancy, from 0 to 1. Except for the rule "max", it has been multiplied by
            `sampled_explored`.
        sampled_explored: The probability that the sample is explored.
        is_in_blind_zone: Whether the cell is so near that the sensor only assumes it to be free. A free sample there
            fills an unexplored cell, but erases nothing.
        params: The fusion rule.
    """
    # The conditions use `&` instead of `and`, so that the caller's loop has no branches and is vectorised.
    if params.take_max:
        occupied = np.float32(max(old_occupied, _CERTAIN * sampled_occupied))
        explored = np.float32(max(old_explored, _CERTAIN * sampled_explored))
    else:
        new_explored = min(sampled_explored + sampled_occupied, _ONE) if params.surfaces else sampled_explored
        new_explored = _CERTAIN * new_explored
        occupancy = sampled_occupied / max(sampled_explored, _MIN_WEIGHT)
        uncertainty = min(occupancy, _ONE - occupancy)
        is_confident = (new_explored >= np.float32(params.level)) & (uncertainty <= np.float32(params.max_uncertainty))
        would_erase_blindly = (occupancy < _MAX_FREE_OCCUPANCY) & (old_explored > 0) & is_in_blind_zone

        # A cell's first sample has nothing to be averaged with.
        momentum = np.float32(params.momentum) if old_explored > 0 else _ZERO
        kept = momentum if is_confident & ~would_erase_blindly else _ONE
        occupied = kept * old_occupied + (_ONE - kept) * _CERTAIN * occupancy
        explored = kept * old_explored + (_ONE - kept) * new_explored
    return occupied, explored


@kernel
def _probability_with_entropy(entropy: float) -> float:
    """Return the probability, up to 0.5, that has this binary entropy, so that no cell needs a logarithm."""
    low, high = 0.0, 0.5
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        if -middle * np.log(middle) - (1 - middle) * np.log(1 - middle) < entropy:
            low = middle
        else:
            high = middle
    return high
