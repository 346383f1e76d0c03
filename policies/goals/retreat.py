"""Goals for robots that give way to a teammate."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from policies.goals import Goals
from policies.planning.traffic import Retreat


def retreat_goals(retreats: Sequence[Retreat]) -> Goals | None:
    """Return goals that send robots to their refuges and keep them there, or None if there are no retreats."""
    if not retreats:
        return None
    steps = np.array([retreat.steps for retreat in retreats])
    return Goals(
        rows=np.array([retreat.row for retreat in retreats]),
        points=np.array([retreat.refuge for retreat in retreats]),
        max_steps=steps,
        min_steps=steps,
        through_unknown=False,
    )
