"""A floor plan: one floor of a building, as a grid with a height and a class for each cell.

Two frames are in use, both in metres. The simulator works in the *grid frame*, whose origin is the outer corner of cell
[0, 0]. Files, such as ROS maps, meshes and episode lists, give positions in the *scene's own frame*, in which z is up.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import cv2
import numpy as np

from mapper.frames import compose, from_frame, into_frame

#: The side of a cell.
CELL_M = 0.05
#: The height that stands for "up to the ceiling".
WALL_CM = 255
#: The height that stands for a drop in the plan of a mesh's floor. It stops the robot, and hides nothing.
EDGE_CM = 1
CM_PER_M = 100
#: A person is an upright cylinder of this size.
PERSON_RADIUS_M = 0.2
PERSON_HEIGHT_M = 1.7
#: The width of the wall round a grid.
BORDER_CELLS = 4


class Thing(IntEnum):
    """The semantic class of a cell or of a pixel."""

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
    PERSON = 20


def to_height_cm(height_m: float) -> int:
    """Return a height above the floor as a value of `Scene.height_cm`."""
    return min(round(CM_PER_M * height_m), WALL_CM)


@dataclass(frozen=True)
class Scene:
    """One floor of a building. `FloorPlanRenderer` renders it, and `FloorPlanSurface` drives robots on it.

    The outermost cells must be wall, because rays and robots rely on them to stay inside the grid.

    Attributes:
        height_cm: The height of what stands on each cell, uint8 [y, x]. It is 0 for free floor and `WALL_CM` for a
            wall. Any height above 0 stops the robot.
        things: The `Thing` on each cell, uint8 [y, x].
        origin: The pose (x, y, yaw) of the grid frame in the scene's own frame.
        ceiling_m: The height of the ceiling above the floor.
        floor_m: The z of the floor in the scene's own frame, for a building with several floors.
        dark: The obstacles that give a range sensor no reading, bool [y, x], or None if there are none.
        glass: The obstacles that every sensor sees through, bool [y, x], or None if there are none.
        decorated: Whether its colour images show pictures, rugs and shadows, as `sensors.decor` draws them.
    """

    height_cm: np.ndarray
    things: np.ndarray
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))
    ceiling_m: float = 2.6
    floor_m: float = 0.0
    dark: np.ndarray | None = None
    glass: np.ndarray | None = None
    decorated: bool = False

    def __post_init__(self) -> None:
        outer_rows = self.opaque_height_cm[[0, -1]]
        outer_columns = self.opaque_height_cm[:, [0, -1]]
        if (outer_rows != WALL_CM).any() or (outer_columns != WALL_CM).any():
            raise ValueError("A scene's outermost cells must be wall, and not glass; `Scene.enclosing` adds them.")

    @cached_property
    def opaque_height_cm(self) -> np.ndarray:
        """The heights that block a line of sight: `height_cm`, with 0 in place of glass."""
        return self.height_cm if self.glass is None else np.where(self.glass, np.uint8(0), self.height_cm)

    @property
    def labelled(self) -> bool:
        """Whether any cell has a class of furniture."""
        return bool(self.things.max() > Thing.WALL)

    @property
    def bare(self) -> bool:
        """Whether the scene has nothing but floor, drops, and walls that reach the ceiling."""
        return not self.labelled and bool(np.isin(self.height_cm, (0, EDGE_CM, WALL_CM)).all())

    def in_own_frame(self, point: np.ndarray) -> tuple[float, float, float]:
        """Return a point (x, y, z) of the grid frame in the scene's own frame."""
        x, y = from_frame(self.origin, point[:2]).tolist()
        return x, y, float(point[2])

    def in_grid_frame(self, points: np.ndarray) -> np.ndarray:
        """Return points [..., (x, y, z)] of the scene's own frame in the grid frame. The two frames share their z."""
        return np.concatenate([into_frame(self.origin, points), points[..., 2:]], axis=-1)

    @classmethod
    def enclosing(
        cls, height_cm: np.ndarray, things: np.ndarray | None = None, origin: np.ndarray | None = None
    ) -> Scene:
        """Make a scene from any grid, by cropping it to what is not wall and putting a border of wall around that.

        Args:
            height_cm: The height of each cell, uint8 [y, x].
            things: The `Thing` on each cell, uint8 [y, x]. By default, every cell with a height is a wall.
            origin: The pose (x, y, yaw) of the given grid's corner in the scene's own frame. By default it is zero.

        Returns:
            A scene whose `origin` makes up for the cropping, so that everything keeps its place in its own frame.
        """
        if things is None:
            things = (height_cm > 0) * np.uint8(Thing.WALL)  # FLOOR is 0.
        x, y, width, height = cv2.boundingRect((height_cm != WALL_CM).view(np.uint8))
        crop = np.s_[y : y + height, x : x + width]
        new_corner = np.array([x - BORDER_CELLS, y - BORDER_CELLS, 0]) * CELL_M
        return cls(
            height_cm=np.pad(height_cm[crop], BORDER_CELLS, constant_values=WALL_CM),
            things=np.pad(things[crop], BORDER_CELLS, constant_values=int(Thing.WALL)),
            origin=new_corner if origin is None else compose(origin, new_corner),
        )
