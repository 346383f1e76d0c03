"""The colours of all pictures.

Colours that lie side by side differ in lightness or along the blue-yellow axis, so that most colour-blind readers can
tell them apart.
"""

from __future__ import annotations

import itertools

import cv2
import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb

from exploration.evaluation.recording import LAST_OCCUPANCY_CLASS, Recording
from exploration.metrics.map_confusion import NUM_TRUE_KINDS, SOLID
from mapper.grid.occupancy import FREE, OCCUPIED, PREDICTED_FREE, PREDICTED_OCCUPIED, UNKNOWN
from mapper.grid.semantics import MAX_CLASSES

BLACK = "#1a1a1a"
WHITE = "#ffffff"
GREY = "#e4e4e4"
SAND = "#f3e3b5"
#: The outline of a colour's swatch in a legend.
SWATCH_OUTLINE = "#888888"

#: The colours of a map's cells, by their names in a legend. The first five are the occupancy classes, in their order.
CELL_COLOURS = {
    "unknown": GREY,
    "free": WHITE,
    "occupied": BLACK,
    "anticipated free": "#b5ddf5",
    "anticipated wall": "#0072b2",
    "wrongly free": "#f6a986",
    "wrong wall": "#c44500",
    "floor not mapped": SAND,
    "wall not mapped": "#a8a8a8",
}
#: The colours of what is drawn on top of a map, by their names in a legend.
OVERLAY_COLOURS = {
    "true path": "#009e73",
    "estimated path": "#aa3377",
    "goal and plan": "#332288",
    "goal heat map": "#8856d8",
}
#: The agents in a plot of curves take these in turn.
AGENT_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
#: The ring round the place of a stall, and its steps on the player's timeline.
STALL_COLOUR = "#e6002e"

# The colours of robots and object classes are chosen in CIELAB, where a distance of about 2 is just noticeable.
_MIN_DISTANCE_FROM_MAP = 28
_LEVELS_PER_CHANNEL = 12
_MIN_LIGHTNESS = 30
_MAX_LINE_LIGHTNESS = 70  # A thin line that is any lighter is lost on white.
_MAX_AREA_LIGHTNESS = 85
_MAX_CHROMA = 85
_NUM_ROBOT_COLOURS = 8


def rgb(*colours: str) -> np.ndarray:
    """Return colours such as "#ff0000" as uint8 [colour, (red, green, blue)]."""
    return (np.array([to_rgb(colour) for colour in colours]) * 255).round().astype(np.uint8)


def _cielab(colours: np.ndarray) -> np.ndarray:
    """Convert RGB [colour, 3], from 0 to 1, to [colour, (lightness, a, b)]."""
    return cv2.cvtColor(colours[None].astype(np.float32), cv2.COLOR_RGB2Lab)[0]


def _distinct_colours(count: int, max_lightness: float) -> list[str]:
    """Return colours that are far from all of the map's. Each is as far as can be from those before it."""
    candidates = np.array(list(itertools.product(np.linspace(0, 1, _LEVELS_PER_CHANNEL), repeat=3)))
    lab = _cielab(candidates)
    map_lab = _cielab(rgb(*CELL_COLOURS.values(), *OVERLAY_COLOURS.values(), STALL_COLOUR) / 255)
    distances = np.linalg.norm(lab[:, None] - map_lab, axis=2).min(axis=1)
    lightness = lab[:, 0]
    chroma = np.linalg.norm(lab[:, 1:], axis=1)
    is_legible = (lightness >= _MIN_LIGHTNESS) & (lightness <= max_lightness) & (chroma <= _MAX_CHROMA)
    distances[~is_legible | (distances < _MIN_DISTANCE_FROM_MAP)] = 0

    colours = []
    for _ in range(count):
        farthest = distances.argmax()
        colours.append(to_hex(candidates[farthest]))
        distances = np.minimum(distances, np.linalg.norm(lab - lab[farthest], axis=1))
    return colours


def _colour_index_table() -> np.ndarray:
    occupancy_indices = range(LAST_OCCUPANCY_CLASS + 1)
    object_indices = range(len(CELL_COLOURS), len(CELL_COLOURS) + MAX_CLASSES)
    index_by_class = np.array([*occupancy_indices, *object_indices], np.uint8)
    table = index_by_class[:, None].repeat(NUM_TRUE_KINDS, axis=1)

    names = list(CELL_COLOURS)
    table[UNKNOWN, FREE] = names.index("floor not mapped")
    table[UNKNOWN, OCCUPIED] = names.index("wall not mapped")
    # The wrong cells are exactly those that `map_error_m2` counts.
    table[np.ix_([FREE, PREDICTED_FREE], [OCCUPIED, SOLID])] = names.index("wrongly free")
    table[[OCCUPIED, PREDICTED_OCCUPIED], FREE] = names.index("wrong wall")
    return table


def _depth_colours() -> np.ndarray:
    # Most readings are a few metres away, at low values of the inverse depth, so those get most of the contrast.
    brightness = np.interp(np.arange(256), [0, 20, 60, 130, 255], [0, 0.1, 0.45, 0.8, 1])
    rgba = colormaps["bone"](brightness, bytes=True)
    return rgba[:, :3]


#: The true paths of a team's robots take these in turn.
ROBOT_COLOURS = (OVERLAY_COLOURS["true path"], *_distinct_colours(_NUM_ROBOT_COLOURS - 1, _MAX_LINE_LIGHTNESS))
#: The colour of each object class; label 1 has the first. So many are hard to tell apart, so the legend names them, and
#: the wanted class is also marked with a star.
OBJECT_COLOURS = _distinct_colours(MAX_CLASSES, _MAX_AREA_LIGHTNESS)
#: All colours that a cell can have, as uint8 [colour index, 3].
CELL_RGB = rgb(*CELL_COLOURS.values(), *OBJECT_COLOURS)
#: A cell's index into `CELL_RGB`, by [class on the agent's map, true kind].
COLOUR_INDEX = _colour_index_table()
#: The colour of each value of a snapshot's inverse depth, as uint8 [256, 3]. Near things are light.
DEPTH_RGB = _depth_colours()


def cell_names(mapped: bool) -> list[str]:
    """Return the legend's names for `CELL_COLOURS`. For an agent without a map, they speak of what it has seen."""
    if mapped:
        return list(CELL_COLOURS)
    return [name.replace("mapped", "seen") for name in CELL_COLOURS]


def object_colours(recording: Recording) -> dict[str, str]:
    """Return the colour of each object class that appears on the agent's map, by the class's name."""
    return {recording.class_names[label - 1]: OBJECT_COLOURS[label - 1] for label in recording.labels}


def robot_colours(num_robots: int) -> dict[str, str]:
    """Return the colour of each robot's true path, by the path's name in a legend."""
    if num_robots == 1:
        return {"true path": ROBOT_COLOURS[0]}
    return {f"robot {robot}": ROBOT_COLOURS[robot % len(ROBOT_COLOURS)] for robot in range(num_robots)}
