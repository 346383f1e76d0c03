"""The height of the surface under a robot, anywhere in a mesh.

Habitat reports positions on its navigation mesh, which floats up to 0.2 m above the surfaces that its cameras see.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from exploration.sim.surface import NOWHERE, Surface


@dataclass(frozen=True)
class Ground:
    """The top of every solid of a mesh, whether or not some robot has room on it.

    Attributes:
        corner_m: The (x, y) of the outer corner of the surface's grid, in the scene's own frame.
        surface: Those tops.
    """

    corner_m: np.ndarray
    surface: Surface

    def height_under(self, point: Sequence[float]) -> float | None:
        """Return the z of the ground under a point (x, y, z) in the scene's own frame, or None over a hole."""
        patch = self.surface.patch_under(np.subtract(point, np.append(self.corner_m, 0)))
        return None if patch == NOWHERE else float(self.surface.heights_m[patch])
