"""An agent's map over the truth, as pixels. Here and in the page's script, grids are flipped so that y points up."""

from __future__ import annotations

import cv2
import numpy as np

from exploration.envs.records import EpisodeResult
from exploration.evaluation.recorder import seen_classes
from exploration.evaluation.recording import Recording
from exploration.metrics.map_confusion import SOLID, true_kinds
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from exploration.viz.palette import CELL_RGB, GREY, LOOKS, rgb, robot_colours
from mapper.frames import join_windows, window_around
from mapper.grid.occupancy import FREE, OccupancyMap

_MARGIN_CELLS, _CONTEXT_CELLS = 12, 600
_SUBPIXEL_BITS = 4
_BOARD_PIXELS = (480, 360)


class Canvas:
    """A `window` of the scene's grid, which may reach beyond it. `classes` are the map's, and `kinds` the true ones."""

    def __init__(self, kinds: np.ndarray, window: np.ndarray) -> None:
        self.window = window
        self.kinds = SOLID - OccupancyMap(SOLID - kinds, CELL_M).resampled(window, CELL_M).cells
        self.classes = np.zeros_like(self.kinds)
        self._pixels = CELL_RGB[LOOKS[0]].take(self.kinds, axis=0)

    @classmethod
    def around(cls, recording: Recording) -> Canvas:
        """Holds all that the episode touched, and the building up to 30 m from that."""
        changes = np.concatenate(recording.changes).T.astype(np.int64)
        touched = window_around(np.array(recording.poses)[..., :2].reshape(-1, 2), CELL_M)
        if changes.size:
            touched = join_windows(touched, np.concatenate([changes[:2].min(axis=1), changes[:2].max(axis=1) + 1]))
        near = np.clip(
            floor_window(recording.kinds),
            np.tile(touched[:2] - _CONTEXT_CELLS, 2),
            np.tile(touched[2:] + _CONTEXT_CELLS, 2),
        )
        return cls(recording.kinds, join_windows(near, touched))

    @property
    def looks(self) -> np.ndarray:
        return LOOKS.take(self.classes * np.uint16(LOOKS.shape[1]) + self.kinds)

    def places(self, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat indices and the new classes of the changes that lie within the window."""
        (x0, y0, x1, y1), (x, y, classes) = self.window, changes.T.astype(np.int64)
        inside = (x >= x0) & (x < x1) & (y >= y0) & (y < y1)
        return ((y - y0) * (x1 - x0) + x - x0)[inside], classes[inside].astype(np.uint8)

    def apply(self, changes: np.ndarray) -> None:
        """Of several changes to a cell, the last holds."""
        self._paint(*self.places(changes))

    def fill(self, classes: np.ndarray) -> None:
        places = np.flatnonzero(classes)
        self._paint(places, classes.ravel()[places])

    def picture(self, width: int, height: int) -> Picture:
        """As large as fits, in the middle."""
        scale = min(width / self.kinds.shape[1], height / self.kinds.shape[0])
        size = [max(round(side * scale), 1) for side in self.kinds.shape[::-1]]
        left, top = (width - size[0]) // 2, (height - size[1]) // 2
        pixels = np.tile(rgb(GREY), (width, 1))[None].repeat(height, axis=0)
        pixels[top : top + size[1], left : left + size[0]] = cv2.resize(
            self._pixels, size, interpolation=cv2.INTER_AREA
        )[::-1]
        return Picture(pixels, scale / CELL_M, np.array([left - self.window[0] * scale, top + self.window[3] * scale]))

    def _paint(self, places: np.ndarray, classes: np.ndarray) -> None:
        self.classes.put(places, classes)
        self._pixels.reshape(-1, 3)[places] = CELL_RGB[LOOKS[self.classes.take(places), self.kinds.take(places)]]


class Picture:
    """RGB pixels to draw on, in metres. `zero` is the pixel of the frame's origin."""

    def __init__(self, pixels: np.ndarray, pixels_per_m: float, zero: np.ndarray) -> None:
        self.pixels, self.pixels_per_m, self._zero = pixels, pixels_per_m, zero

    def line(self, points_m: np.ndarray, colour: str, width: int = 1) -> None:
        cv2.polylines(
            self.pixels, [self._fixed(points_m)], False, rgb(colour)[0].tolist(), width, cv2.LINE_AA, _SUBPIXEL_BITS
        )

    def polygon(self, points_m: np.ndarray, colour: str) -> None:
        cv2.fillPoly(self.pixels, [self._fixed(points_m)], rgb(colour)[0].tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)

    def heat(self, places: np.ndarray, colour: str) -> None:
        """Discs [place, (x, y, side_m, weight)], the heaviest the most opaque."""
        opacity = np.zeros(self.pixels.shape[:2], np.float32)
        for centre, (side_m, weight) in zip(self._fixed(places) >> _SUBPIXEL_BITS, places[:, 2:].tolist()):
            radius = max(round(side_m * self.pixels_per_m / 2), 2)
            cv2.circle(opacity, centre.tolist(), radius, 0.8 * weight / float(places[:, 3].max()), cv2.FILLED)
        tinted = opacity > 0.02
        self.pixels[tinted] = self.pixels[tinted] + opacity[tinted, None] * (
            rgb(colour).astype(float) - self.pixels[tinted]
        )

    def _fixed(self, points_m: np.ndarray) -> np.ndarray:
        pixels = self._zero - 0.5 + points_m[:, :2] * [self.pixels_per_m, -self.pixels_per_m]
        return (pixels.clip(-1e4, 1e4) * 2**_SUBPIXEL_BITS).round().astype(np.int32)


def floor_window(kinds: np.ndarray) -> np.ndarray:
    """Around the explorable cells."""
    x, y, width, height = cv2.boundingRect((kinds == FREE).view(np.uint8))
    return np.array([x, y, x + width, y + height]) + _MARGIN_CELLS * np.array([-1, -1, 1, 1])


def episode_picture(layout: Layout, result: EpisodeResult, made: OccupancyMap | None) -> np.ndarray:
    """The final map, or without one what was seen, and the true path."""
    kinds = true_kinds(layout)
    canvas, made = Canvas(kinds, floor_window(kinds)), made or OccupancyMap(result.seen * seen_classes(kinds), CELL_M)
    canvas.fill(made.resampled(canvas.window, CELL_M).cells)
    picture = canvas.picture(*_BOARD_PIXELS)
    for path, colour in zip(result.poses.swapaxes(0, 1), robot_colours(result.poses.shape[1]).values()):
        picture.line(path, colour)
    return picture.pixels
