"""The fixed light that falls on a mesh's lit materials, in our renderer and in the copies that Habitat gets."""

from __future__ import annotations

import numpy as np

#: A lit surface has ambient light, and on both sides the light of a sun. That shines at a different angle to each axis,
#: so that the floor and two walls can be told apart where they meet.
AMBIENT_LIGHT = 0.55
SUNLIGHT = 0.5
TOWARDS_SUN = (0.168, 0.466, 0.869)
#: Light also fades with depth, so that a wall stands out from a parallel one behind it. Half of this share of it is
#: gone at `FADE_M`.
FADING_SHARE = 0.3
FADE_M = 4.0


def brightness(normals: np.ndarray, depth_m: float) -> np.ndarray:
    """Return the factors [...] on the colours of lit surfaces that are seen at a depth, given normals [..., 3]."""
    lengths = np.maximum(np.linalg.norm(normals, axis=-1), np.finfo(np.float32).tiny)
    cosines = np.abs(normals @ TOWARDS_SUN) / lengths
    fade = 1 - FADING_SHARE / (1 + FADE_M / depth_m)
    return (AMBIENT_LIGHT + SUNLIGHT * cosines) * fade
