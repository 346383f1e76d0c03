"""An agent's map, coloured by how it compares with the truth.

Grids are indexed [y, x] with y pointing up, so they are flipped when they become images. The report's player does the
same. A window is (x0, y0, x1, y1), in the scene's cells.
"""

from __future__ import annotations

import cv2
import numpy as np

from exploration.envs.records import EpisodeResult
from exploration.evaluation.recording import Recording
from exploration.evaluation.seen_cells import perfect_map_classes
from exploration.metrics.map_confusion import NUM_TRUE_KINDS, SOLID, true_kinds
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from exploration.viz.palette import CELL_RGB, COLOUR_INDEX, GREY, rgb, robot_colours
from exploration.viz.picture import Picture
from mapper.frames import join_windows, window_around
from mapper.grid.occupancy import FREE, UNKNOWN, OccupancyMap

#: What a picture of a cropped canvas says.
CROPPED_NOTE = "only a part of the building is shown"

_MARGIN_CELLS = 12
_SURROUNDINGS_CELLS = 600  # 30 m


class Canvas:
    """A window of the scene, on which the agent's map is painted as it grows.

    Args:
        kinds: the true kind of each of the scene's cells, [y, x].
        window: the part to show. It may reach beyond the scene, where everything is solid.

    Attributes:
        window: the part that is shown.
        is_cropped: whether some of the explorable floor lies beyond the window.
        kinds: the true kinds within the window, [y, x].
        classes: the classes that the agent's map has within the window, [y, x]. All are unknown at first.
    """

    def __init__(self, kinds: np.ndarray, window: np.ndarray) -> None:
        self.window = window
        # Resampling fills in zeros beyond the scene. The values are mirrored around it, so that these become SOLID.
        mirrored = OccupancyMap(SOLID - kinds, CELL_M).resampled(window, CELL_M).cells
        self.kinds = SOLID - mirrored
        self.is_cropped = np.count_nonzero(self.kinds == FREE) < np.count_nonzero(kinds == FREE)
        self.classes = np.zeros_like(self.kinds)
        self._pixels = CELL_RGB[COLOUR_INDEX[UNKNOWN]].take(self.kinds, axis=0)

    @classmethod
    def around(cls, recording: Recording) -> Canvas:
        """Return a blank canvas that holds all that an episode touched, and the building up to 30 m from that."""
        touched = _touched_window(recording)
        lowest_corner = touched[:2] - _SURROUNDINGS_CELLS
        highest_corner = touched[2:] + _SURROUNDINGS_CELLS
        building_corners = floor_window(recording.kinds).reshape(2, 2)
        nearby_building = building_corners.clip(lowest_corner, highest_corner).ravel()
        return cls(recording.kinds, join_windows(nearby_building, touched))

    @property
    def colour_indices(self) -> np.ndarray:
        """Each cell's index into `CELL_RGB`, [y, x]."""
        # This is COLOUR_INDEX[self.classes, self.kinds], which is slower.
        return COLOUR_INDEX.take(self.classes * np.uint16(NUM_TRUE_KINDS) + self.kinds)

    def locate(self, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the flat indices and the classes of those `changes` [cell, (x, y, class)] that lie in the window."""
        x0, y0, x1, y1 = self.window
        x, y, classes = changes.T.astype(np.int64)
        is_inside = (x >= x0) & (x < x1) & (y >= y0) & (y < y1)
        flat_indices = (y - y0) * (x1 - x0) + x - x0
        return flat_indices[is_inside], classes[is_inside].astype(np.uint8)

    def apply(self, changes: np.ndarray) -> None:
        """Paint `changes` [cell, (x, y, class)]. Of several changes to one cell, the last holds."""
        flat_indices, classes = self.locate(changes)
        self._paint(flat_indices, classes)

    def fill(self, classes: np.ndarray) -> None:
        """Paint the known cells of a map [y, x] that covers exactly the window."""
        flat_indices = np.flatnonzero(classes)
        self._paint(flat_indices, classes.ravel()[flat_indices])

    def picture(self, width: int, height: int) -> Picture:
        """Return a picture with this size in pixels. The canvas is in its middle, as large as fits."""
        height_cells, width_cells = self.kinds.shape
        pixels_per_cell = min(width / width_cells, height / height_cells)
        map_width = max(round(width_cells * pixels_per_cell), 1)
        map_height = max(round(height_cells * pixels_per_cell), 1)
        left = (width - map_width) // 2
        top = (height - map_height) // 2

        grey_line = np.tile(rgb(GREY), (width, 1))
        pixels = grey_line[None].repeat(height, axis=0)
        resized = cv2.resize(self._pixels, (map_width, map_height), interpolation=cv2.INTER_AREA)
        pixels[top : top + map_height, left : left + map_width] = resized[::-1]

        x0, _, _, y1 = self.window
        origin_pixel = np.array([left - x0 * pixels_per_cell, top + y1 * pixels_per_cell])
        return Picture(pixels, pixels_per_cell / CELL_M, origin_pixel)

    def _paint(self, flat_indices: np.ndarray, classes: np.ndarray) -> None:
        self.classes.put(flat_indices, classes)
        colour_indices = COLOUR_INDEX[self.classes.take(flat_indices), self.kinds.take(flat_indices)]
        self._pixels.reshape(-1, 3)[flat_indices] = CELL_RGB[colour_indices]


def floor_window(kinds: np.ndarray) -> np.ndarray:
    """Return the window around the explorable cells of `kinds` [y, x], with a margin."""
    x, y, width, height = cv2.boundingRect((kinds == FREE).view(np.uint8))
    return np.array([x - _MARGIN_CELLS, y - _MARGIN_CELLS, x + width + _MARGIN_CELLS, y + height + _MARGIN_CELLS])


def _touched_window(recording: Recording) -> np.ndarray:
    """Return the window around all true and estimated poses, and all cells that the map has changed."""
    positions_m = np.array(recording.poses)[..., :2].reshape(-1, 2)
    window = window_around(positions_m, CELL_M)
    x, y, _ = np.concatenate(recording.changes).T.astype(np.int64)
    if len(x):
        window = join_windows(window, np.array([x.min(), y.min(), x.max() + 1, y.max() + 1]))
    return window


def episode_picture(layout: Layout, result: EpisodeResult, agent_map: OccupancyMap | None) -> np.ndarray:
    """Draw the final map of a training episode and the true paths, for TensorBoard.

    Args:
        layout: the episode's true layout.
        result: the episode's result.
        agent_map: the agent's map in the frame of the scene's grid. With None, the cells that were seen are drawn.

    Returns:
        An RGB image, uint8 [height, width, 3].
    """
    kinds = true_kinds(layout)
    if agent_map is None:
        agent_map = OccupancyMap(np.where(result.seen, perfect_map_classes(kinds), np.uint8(UNKNOWN)), CELL_M)
    canvas = Canvas(kinds, floor_window(kinds))
    canvas.fill(agent_map.resampled(canvas.window, CELL_M).cells)
    picture = canvas.picture(width=480, height=360)
    paths = result.poses.swapaxes(0, 1)  # [robot, step, (x, y, yaw)]
    for path, colour in zip(paths, robot_colours(len(paths)).values()):
        picture.line(path, colour)
    return picture.pixels
