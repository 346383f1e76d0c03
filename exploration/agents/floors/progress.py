"""Noticing that a floor yields little more. Its last scraps take longer than the rest, so other floors come first."""

from __future__ import annotations

import numpy as np

from mapper.grid.occupancy import FREE
from policies.planning.costmap import Costmap
from policies.planning.layers import COVERED, SEEN

_SAMPLE_EVERY_STEPS = 20
# Progress has dried up when this many steps have covered less than this area.
_PATIENCE_STEPS = 80
_MIN_GAIN_M2 = 2.0
# Each time that this happens on a floor, the robot waits this many times as long there.
_PATIENCE_GROWTH = 2


class Progress:
    """The area that one robot has covered on its floor, sampled every few steps.

    Args:
        step_worth: What one of its steps counts for.
    """

    def __init__(self, step_worth: float) -> None:
        self._step_worth = step_worth
        self._steps = 0.0
        self._covered_m2: list[float] = []

    def has_dried_up(self, costmap: Costmap, row: int, rounds: float) -> bool:
        """Count one step of exploring, and return whether the last many have covered next to nothing.

        Args:
            costmap: The agent's costmap.
            row: The robot's row.
            rounds: How often this has happened on the floor before.
        """
        self._steps += self._step_worth
        if self._steps < _SAMPLE_EVERY_STEPS * len(self._covered_m2):
            return False
        layers = costmap.layers[row]
        self._covered_m2.append(np.count_nonzero((layers[SEEN] == FREE) & (layers[COVERED] > 0)) * costmap.cell_m**2)
        num_samples = _PATIENCE_STEPS / _SAMPLE_EVERY_STEPS * _PATIENCE_GROWTH**rounds
        if len(self._covered_m2) <= num_samples:
            return False
        if self._covered_m2[-1] - self._covered_m2[-1 - int(num_samples)] >= _MIN_GAIN_M2:
            return False
        self._steps = 0
        self._covered_m2.clear()
        return True
