"""Maps as pictures. Here alone, grids are flipped so that y points up."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from exploration.evaluation.files import EpisodeDrawing
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M, WALL_CM
from mapper.frames import into_frame
from mapper.occupancy import FREE, OCCUPIED, OccupancyMap

# Blue against orange and light against dark stay apart under the common kinds of colour blindness.
_GREY, _WHITE, _INK, _PATH = "#d5d5d5", "#ffffff", "#1a1a1a", "#d55e00"
_MAP_COLOURS = {
    "unknown": _GREY,
    "free": _WHITE,
    "occupied": _INK,
    "guessed free": "#b5ddf5",
    "guessed wall": "#0072b2",
}
_TRUTH_COLOURS = {"out of reach": _GREY, "seen": _WHITE, "wall": _INK, "not seen": "#f7dd9c", "furniture": "#8a8a8a"}
_SCENE_COLOURS = {"solid": _GREY, "explorable": _WHITE, "wall": _INK, "free, out of reach": "#f7dd9c"}


def episode_figure(drawing: EpisodeDrawing, title: str) -> Figure:
    """The agent's map beside the truth, both with the true path."""
    truth = drawing.layout.copy()
    truth[(drawing.layout == FREE) & ~drawing.seen] = 3
    truth[(drawing.height_cm > 0) & (drawing.height_cm < WALL_CM)] = 4
    figure, panels = _figure(truth.shape, panels=2)
    figure.suptitle(title, parse_math=False)
    contents = [("The agent's map", drawing.made, _MAP_COLOURS), ("The truth", truth, _TRUTH_COLOURS)]
    for axes, (heading, cells, colours) in zip(panels, contents):
        marks = [
            *axes.plot(*drawing.path_m.T, color=_PATH, linewidth=1, label="path"),
            *axes.plot(*drawing.path_m[0], "o", color=_PATH, markerfacecolor=_WHITE, label="start"),
            *axes.plot(*drawing.path_m[-1], "s", color=_PATH, markersize=5, label="end"),
        ]
        _draw_cells(axes, cells, float(drawing.cell_m), colours, marks if cells is drawing.made else [])
        axes.set_title(heading, fontsize=10)
    return figure


def save_scene_picture(layout: Layout, title: str, path: Path) -> None:
    cells = layout.map.cells.copy()
    cells[(layout.scene.height_cm == 0) & (cells != FREE)] = 3
    cells[(layout.scene.height_cm > 0) & (layout.scene.height_cm < WALL_CM)] = OCCUPIED
    figure, (axes,) = _figure(cells.shape, panels=1)
    _draw_cells(axes, cells, CELL_M, _SCENE_COLOURS, [])
    axes.set_title(title, parse_math=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, format="png")


def save_map_picture(made: OccupancyMap, path_m: np.ndarray, title: str, path: Path) -> None:
    """`path_m` is in the map's frame; the axes count from the map's corner."""
    figure, (axes,) = _figure(made.cells.shape, panels=1)
    marks = axes.plot(*into_frame(made.origin, path_m).T, ".-", color=_PATH, linewidth=1, label="camera")
    _draw_cells(axes, made.cells, made.cell_m, _MAP_COLOURS, marks)
    axes.set_title(title, parse_math=False)
    figure.savefig(path)


def _figure(shape: tuple[int, ...], panels: int) -> tuple[Figure, list[Axes]]:
    """Long buildings are stacked, all others set side by side."""
    aspect = shape[0] / shape[1]
    rows, columns = (panels, 1) if aspect < 0.45 else (1, panels)
    height = rows * (min(11 / columns * aspect, 7.5) + 1.1) + 0.3
    figure = Figure(figsize=(12, height), dpi=110, layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def _draw_cells(axes: Axes, cells: np.ndarray, cell_m: float, colours: dict[str, str], marks: list[Line2D]) -> None:
    palette = (np.array([to_rgb(colour) for colour in colours.values()]) * 255).round().astype(np.uint8)
    axes.imshow(palette[cells], origin="lower", extent=(0, cells.shape[1] * cell_m, 0, cells.shape[0] * cell_m))
    axes.tick_params(labelsize=8)
    axes.xaxis.set_major_formatter("{x:g} m")
    axes.yaxis.set_major_formatter("{x:g} m")
    present = np.bincount(cells.ravel(), minlength=len(colours)) > 0
    patches = [Patch(facecolor=colour, edgecolor="#777777", label=name) for name, colour in colours.items()]
    handles = [patch for patch, shown in zip(patches, present) if shown] + marks
    axes.legend(
        handles=handles,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=2.2,
        ncols=4,
        fontsize=8,
        frameon=False,
    )
