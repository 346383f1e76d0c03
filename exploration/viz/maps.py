"""Maps as figures: for a paper, and to check how a file was read."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from exploration.evaluation.recording import Recording
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M, WALL_CM, Thing
from exploration.viz.canvas import Canvas
from exploration.viz.palette import CELLS, GREY, INK, MARKS, OBJECTS, PAPER, SAND, cell_names, rgb, robot_colours
from exploration.viz.screen import drifts, scale_bar_m
from mapper.frames import into_frame
from mapper.grid.occupancy import FREE, OCCUPIED, OccupancyMap

_SCENE_COLOURS = {"solid": GREY, "explorable": PAPER, "wall": INK, "free, out of reach": SAND}


def episode_figure(recording: Recording) -> Figure:
    """The final map over the truth, with the paths. It has no title, since a paper gives it a caption."""
    canvas, poses = Canvas.around(recording), np.array(recording.poses)
    canvas.apply(np.concatenate(recording.changes))
    figure, axes = _figure(canvas.kinds.shape, inches=6.5)
    corner_m, marks = canvas.window[:2] * CELL_M, []
    paths = (poses[..., :2] - corner_m).transpose(1, 2, 3, 0)
    for robot, (name, colour) in enumerate(robot_colours(len(paths)).items()):
        (true, estimated), label = paths[robot], "estimated path"
        own = axes.plot(*estimated, "--", color=MARKS[label], lw=1, label=label) if drifts(poses) else []
        marks += axes.plot(*true, color=colour, linewidth=1.1, label=name)
        own += axes.plot(*true[:, 0], "o", color=colour, markerfacecolor=PAPER, markeredgewidth=1.5, label="start")
        own += axes.plot(*true[:, -1], "s", color=colour, markeredgecolor=INK, markersize=5, label="end")
        marks += own * (robot == len(paths) - 1)
    if len(recording.targets):
        marks += axes.plot(*(recording.targets - corner_m).T, "*", color=INK, markersize=10, label=recording.wanted)
    names = [*cell_names(recording.mapped), *recording.class_names]
    _draw_cells(axes, canvas.looks, CELL_M, list(zip(names, [*CELLS.values(), *OBJECTS])), marks)
    length_m = scale_bar_m(canvas.kinds.shape[1] * CELL_M / 4)
    place = {"bbox_to_anchor": (1, 0), "bbox_transform": axes.transAxes, "borderpad": 0, "frameon": False}
    axes.add_artist(
        AnchoredSizeBar(
            axes.transData, length_m, f"{length_m:g} m", "upper right", 0.4, size_vertical=length_m / 40, **place
        )
    )
    axes.set_axis_off()
    return figure


def save_scene_picture(layout: Layout, title: str, path: Path) -> None:
    cells = layout.map.cells.copy()
    cells[(layout.scene.height_cm == 0) & (cells != FREE)] = 3
    cells[(layout.scene.height_cm > 0) & (layout.scene.height_cm < WALL_CM)] = OCCUPIED
    things = [thing for thing in Thing if thing > Thing.WALL and (layout.scene.things == thing).any()]
    for index, thing in enumerate(things):
        cells[layout.scene.things == thing] = len(_SCENE_COLOURS) + index
    figure, axes = _figure(cells.shape, inches=11)
    _draw_cells(axes, cells, CELL_M, [*_SCENE_COLOURS.items(), *zip((one.name.lower() for one in things), OBJECTS)], [])
    axes.set_title(title, parse_math=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, format="png")


def save_map_picture(made: OccupancyMap, path_m: np.ndarray, title: str, path: Path) -> None:
    """`path_m` is in the map's frame; the axes count from the map's corner."""
    figure, axes = _figure(made.cells.shape, inches=11)
    marks = axes.plot(*into_frame(made.origin, path_m).T, ".-", color=MARKS["true path"], linewidth=1, label="camera")
    _draw_cells(axes, made.cells, made.cell_m, list(CELLS.items()), marks)
    axes.set_title(title, parse_math=False)
    figure.savefig(path)


def _figure(shape: tuple[int, ...], inches: float) -> tuple[Figure, Axes]:
    """`inches` is the map's longer side."""
    height, width = inches * np.array(shape) / max(shape)
    figure = Figure(figsize=(max(width, 6), height + 1.1), dpi=110, layout="constrained")
    return figure, figure.add_subplot()


def _draw_cells(
    axes: Axes, cells: np.ndarray, cell_m: float, colours: Sequence[tuple[str, str]], marks: Sequence[Artist]
) -> None:
    extent = (0, cells.shape[1] * cell_m, 0, cells.shape[0] * cell_m)
    # "none" puts the cells into a PDF as they are.
    how = "none" if max(cells.shape) < 1200 else "antialiased"
    axes.imshow(rgb(*(colour for _, colour in colours))[cells], origin="lower", extent=extent, interpolation=how)
    axes.tick_params(labelsize=8)
    axes.xaxis.set_major_formatter("{x:g} m")
    axes.yaxis.set_major_formatter("{x:g} m")
    present = np.bincount(cells.ravel(), minlength=len(colours)) > 0
    patches = [Patch(facecolor=colour, edgecolor="#888888", label=name) for name, colour in colours]
    handles = [*(patch for patch, shown in zip(patches, present) if shown), *marks]
    for text in axes.figure.legend(
        handles=handles, loc="outside lower center", ncols=4, fontsize=9, frameon=False
    ).texts:
        text.set_parse_math(False)
