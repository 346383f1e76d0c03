"""Maps as figures: for a paper, and to check how a file was read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from exploration.evaluation.recording import Recording
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M, WALL_CM
from exploration.viz.canvas import Canvas
from exploration.viz.palette import CELLS, GREY, INK, MARKS, PAPER, SAND, cell_names, rgb
from exploration.viz.screen import drifts, scale_bar_m
from mapper.frames import into_frame
from mapper.occupancy import FREE, OCCUPIED, OccupancyMap

_SCENE_COLOURS = {"solid": GREY, "explorable": PAPER, "wall": INK, "free, out of reach": SAND}


def episode_figure(recording: Recording) -> Figure:
    """The final map over the truth, with the paths. It has no title, since a paper gives it a caption."""
    canvas, poses = Canvas.around(recording), np.array(recording.poses)
    canvas.apply(np.concatenate(recording.changes))
    figure, axes = _figure(canvas.kinds.shape, inches=6.5)
    path, corner_m = MARKS["true path"], canvas.window[:2] * CELL_M
    true, estimated = (poses[..., :2] - corner_m).transpose(1, 2, 0)
    marks = (
        axes.plot(*estimated, "--", color=MARKS["estimated path"], lw=1, label="estimated path")
        if drifts(poses)
        else []
    )
    marks += axes.plot(*true, color=path, linewidth=1.1, label="true path")
    marks += axes.plot(*true[:, 0], "o", color=path, markerfacecolor=PAPER, markeredgewidth=1.5, label="start")
    marks += axes.plot(*true[:, -1], "s", color=path, markeredgecolor=INK, markersize=5, label="end")
    if np.isfinite(recording.target).all():
        marks += axes.plot(*recording.target - corner_m, "*", color=INK, markersize=10, label="goal")
    _draw_cells(axes, canvas.looks, CELL_M, dict(zip(cell_names(recording.mapped), CELLS.values())), marks)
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
    figure, axes = _figure(cells.shape, inches=11)
    _draw_cells(axes, cells, CELL_M, _SCENE_COLOURS, [])
    axes.set_title(title, parse_math=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, format="png")


def save_map_picture(made: OccupancyMap, path_m: np.ndarray, title: str, path: Path) -> None:
    """`path_m` is in the map's frame; the axes count from the map's corner."""
    figure, axes = _figure(made.cells.shape, inches=11)
    marks = axes.plot(*into_frame(made.origin, path_m).T, ".-", color=MARKS["true path"], linewidth=1, label="camera")
    _draw_cells(axes, made.cells, made.cell_m, CELLS, marks)
    axes.set_title(title, parse_math=False)
    figure.savefig(path)


def _figure(shape: tuple[int, ...], inches: float) -> tuple[Figure, Axes]:
    """`inches` is the map's longer side."""
    height, width = inches * np.array(shape) / max(shape)
    figure = Figure(figsize=(max(width, 6), height + 1.1), dpi=110, layout="constrained")
    return figure, figure.add_subplot()


def _draw_cells(
    axes: Axes, cells: np.ndarray, cell_m: float, colours: Mapping[str, str], marks: Sequence[Artist]
) -> None:
    extent = (0, cells.shape[1] * cell_m, 0, cells.shape[0] * cell_m)
    # "none" puts the cells into a PDF as they are.
    how = "none" if max(cells.shape) < 1200 else "antialiased"
    axes.imshow(rgb(*colours.values())[cells], origin="lower", extent=extent, interpolation=how)
    axes.tick_params(labelsize=8)
    axes.xaxis.set_major_formatter("{x:g} m")
    axes.yaxis.set_major_formatter("{x:g} m")
    present = np.bincount(cells.ravel(), minlength=len(colours)) > 0
    patches = [Patch(facecolor=colour, edgecolor="#888888", label=name) for name, colour in colours.items()]
    handles = [*(patch for patch, shown in zip(patches, present) if shown), *marks]
    axes.figure.legend(handles=handles, loc="outside lower center", ncols=4, fontsize=9, frameon=False)
