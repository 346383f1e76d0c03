"""Clipping a line of a grid to a rotated rectangle, one pair of its sides at a time."""

from __future__ import annotations

import numpy as np

from mapper.kernels import kernel

_MIN_SLOPE = 1e-9


@kernel
def clip_steps(start: float, slope: float, limit: float, first_step: int, end_step: int) -> tuple[int, int]:
    """Return the part of `range(first_step, end_step)` in which `start + slope * step` lies between 0 and `limit`.

    The result is a new pair (first_step, end_step). It is empty if its end is not above its first step.
    """
    if abs(slope) < _MIN_SLOPE:
        return (first_step, end_step) if 0 <= start <= limit else (0, 0)
    step_at_zero = -start / slope
    step_at_limit = (limit - start) / slope
    first_inside = int(np.ceil(min(step_at_zero, step_at_limit)))
    last_inside = int(np.floor(max(step_at_zero, step_at_limit)))
    return max(first_step, first_inside), min(end_step, last_inside + 1)
