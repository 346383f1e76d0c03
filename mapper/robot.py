"""The robot's body and what it can do."""

from __future__ import annotations

import math
from dataclasses import dataclass

STOP, FORWARD, LEFT, RIGHT = range(4)


@dataclass(frozen=True)
class Robot:
    """A disc that drives straight ahead or turns on the spot."""

    radius_m: float = 0.1
    forward_m: float = 0.25
    turn_rad: float = math.radians(10)

    @property
    def turn_deg(self) -> float:
        return math.degrees(self.turn_rad)
