"""The colours. Those that meet differ in lightness or from blue to yellow, as most colour-blind people need."""

from __future__ import annotations

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb

from exploration.evaluation.recording import Recording
from exploration.metrics.map_confusion import SOLID
from mapper.grid.occupancy import FREE, OCCUPIED, PREDICTED_FREE, PREDICTED_OCCUPIED, UNKNOWN
from mapper.grid.semantics import MAX_CLASSES

INK, PAPER, GREY, SAND = "#1a1a1a", "#ffffff", "#e4e4e4", "#f3e3b5"
CELLS = {
    "unknown": GREY,
    "free": PAPER,
    "occupied": INK,
    "anticipated free": "#b5ddf5",
    "anticipated wall": "#0072b2",
    "wrongly free": "#f6a986",
    "wrong wall": "#c44500",
    "floor not mapped": SAND,
    "wall not mapped": "#a8a8a8",
}
MARKS = {"true path": "#009e73", "estimated path": "#aa3377", "goal and plan": "#332288", "goal heat map": "#8856d8"}
AGENTS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
#: A team's true paths, which take these in turn.
ROBOTS = (MARKS["true path"], "#d55e00", "#0072b2", "#cc79a7", "#e69f00", "#56b4e9")
#: By label, from 1 on. With so many, the legend names them and the wanted class has a star as well.
OBJECTS = [to_hex(colormaps["tab20"](index % 10 * 2 + index // 10 % 2)) for index in range(MAX_CLASSES)]
_WRONGLY_FREE, _WRONG_WALL, _FLOOR, _WALL = range(5, 9)

#: [class on the map, true kind] to a cell's place in `CELL_RGB`. Wrong is what `map_error_m2` counts.
LOOKS = np.array([*range(5), *range(len(CELLS), len(CELLS) + MAX_CLASSES)], np.uint8).repeat(4).reshape(-1, 4)
LOOKS[UNKNOWN, [FREE, OCCUPIED]] = _FLOOR, _WALL
LOOKS[np.ix_([FREE, PREDICTED_FREE], [OCCUPIED, SOLID])] = _WRONGLY_FREE
LOOKS[[OCCUPIED, PREDICTED_OCCUPIED], FREE] = _WRONG_WALL


def rgb(*colours: str) -> np.ndarray:
    return (np.array([to_rgb(colour) for colour in colours]) * 255).round().astype(np.uint8)


CELL_RGB = rgb(*CELLS.values(), *OBJECTS)
#: For a snapshot's depth: light is near.
DEPTH_RGB = colormaps["bone"](np.interp(np.arange(256), [0, 20, 60, 130, 255], [0, 0.1, 0.45, 0.8, 1]), bytes=True)[
    :, :3
]


def cell_names(mapped: bool) -> list[str]:
    """For an agent without a map, the picture is of what it has seen."""
    return [name if mapped else name.replace("mapped", "seen") for name in CELLS]


def object_colours(recording: Recording) -> dict[str, str]:
    return {recording.class_names[label - 1]: OBJECTS[label - 1] for label in recording.labels}


def robot_colours(robots: int) -> dict[str, str]:
    """By what a legend calls each one's path."""
    return {f"robot {robot}" if robots > 1 else "true path": ROBOTS[robot % len(ROBOTS)] for robot in range(robots)}
