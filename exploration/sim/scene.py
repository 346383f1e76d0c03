"""A building as a grid with a height and a class per cell."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum

import cv2
import numpy as np

from mapper.frames import compose, from_frame

CELL_M = 0.05
WALL_CM = 255  # this height stands for "up to the ceiling"
_BORDER_CELLS = 4


class Thing(IntEnum):
    FLOOR = 0
    WALL = 1
    TABLE = 2
    CHAIR = 3
    SOFA = 4
    BED = 5
    CABINET = 6
    SHELF = 7
    PLANT = 8
    CLUTTER = 9
    CEILING = 10
    BATHTUB = 11
    CHEST_OF_DRAWERS = 12
    COUNTER = 13
    FIREPLACE = 14
    SHOWER = 15
    SINK = 16
    STOOL = 17
    TOILET = 18
    TV_MONITOR = 19


@dataclass(frozen=True)
class Scene:
    """`height_cm` and `things` are uint8 [y, x]. Whatever has a height stops the robot.

    The simulator works in the grid's frame, whose origin is the outer corner of cell [0, 0]; `origin` is that frame's
    pose in the scene's own frame, the one of its file. Kernels rely on the outermost cells being wall.
    """

    height_cm: np.ndarray
    things: np.ndarray
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))
    ceiling_m: float = 2.6
    #: The floor's own level, in a building of several.
    floor_m: float = 0.0

    def __post_init__(self) -> None:
        if (self.height_cm[[0, -1]] != WALL_CM).any() or (self.height_cm[:, [0, -1]] != WALL_CM).any():
            raise ValueError("A scene's outermost cells must be wall; `Scene.enclosing` adds them.")

    @property
    def labelled(self) -> bool:
        """Whether anything in it is known to be furniture. A mesh's has heights, but no classes."""
        return bool(self.things.max() > Thing.WALL)

    @property
    def bare(self) -> bool:
        """Whether it has nothing but floor, and walls up to the ceiling."""
        return not self.labelled and bool(np.isin(self.height_cm, (0, WALL_CM)).all())

    def in_own_frame(self, point: np.ndarray) -> tuple[float, float, float]:
        """From the grid's frame to (x, y, z) on the floor."""
        x, y = from_frame(self.origin, point[:2]).tolist()
        return x, y, self.floor_m

    @classmethod
    def enclosing(
        cls, height_cm: np.ndarray, things: np.ndarray | None = None, origin: np.ndarray | None = None
    ) -> Scene:
        """A scene cropped to what is not wall, with a border of wall around it. Without `things`, all is wall."""
        if things is None:
            things = np.where(height_cm > 0, np.uint8(Thing.WALL), np.uint8(Thing.FLOOR))
        x, y, width, height = cv2.boundingRect((height_cm != WALL_CM).view(np.uint8))
        inside = np.s_[y : y + height, x : x + width]
        shift = np.array([x - _BORDER_CELLS, y - _BORDER_CELLS, 0]) * CELL_M
        return cls(
            np.pad(height_cm[inside], _BORDER_CELLS, constant_values=WALL_CM),
            np.pad(things[inside], _BORDER_CELLS, constant_values=int(Thing.WALL)),
            shift if origin is None else compose(origin, shift),
        )
