"""Matplotlib figures of maps: an episode's for a paper, and a scene's or a recording's to check how it was read."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from exploration.evaluation.floor_panels import split_by_panel
from exploration.evaluation.recording import Recording
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M, WALL_CM, Thing
from exploration.viz.canvas import CROPPED_NOTE, Canvas
from exploration.viz.palette import (
    BLACK,
    CELL_COLOURS,
    GREY,
    OBJECT_COLOURS,
    OVERLAY_COLOURS,
    SAND,
    SWATCH_OUTLINE,
    WHITE,
    cell_names,
    rgb,
    robot_colours,
)
from exploration.viz.video_frames import has_visible_drift, scale_bar_m
from mapper.frames import into_frame
from mapper.grid.occupancy import FREE, OCCUPIED, OccupancyMap

#: The colours of a scene's picture. The first three are those of UNKNOWN, FREE and OCCUPIED in its layout.
_SCENE_COLOURS = {"solid": GREY, "explorable": WHITE, "wall": BLACK, "free, out of reach": SAND}
_OUT_OF_REACH = 3
_TITLE_ABOVE_FLOORS_POINTS = 18
_MIN_FIGURE_WIDTH_INCHES = 6  # The legend needs this much.
_LEGEND_HEIGHT_INCHES = 1.1
#: A map with at least this many cells along a side is smoothed. A smaller one goes into a PDF cell by cell.
_SMOOTH_FROM_CELLS = 1200
#: A longer path is drawn as a line alone, since its dots would hide the map.
_MAX_MARKED_POSITIONS = 200
#: Matplotlib takes some 80 bytes for each cell that it draws, so a recording's map is coarsened to this many.
_MAX_DRAWN_CELLS = 2_500_000


def episode_figure(recording: Recording) -> Figure:
    """Return a figure of an episode's final map over the truth, with the paths.

    The figure has no title, since a paper gives it a caption.
    """
    canvas = Canvas.around(recording)
    canvas.apply(np.concatenate(recording.changes))
    figure, axes = _map_figure(canvas.kinds.shape, longer_side_inches=6.5)
    corner_m = canvas.window[:2] * CELL_M

    legend_marks = _plot_paths(axes, np.array(recording.poses), corner_m)
    if len(recording.targets):
        x, y = (recording.targets - corner_m).T
        legend_marks += axes.plot(x, y, "*", color=BLACK, markersize=10, label=recording.wanted)

    colours = [*zip(cell_names(recording.mapped), CELL_COLOURS.values()), *zip(recording.class_names, OBJECT_COLOURS)]
    _draw_cells_and_legend(axes, canvas.colour_indices, CELL_M, colours, legend_marks)
    _name_floors(axes, recording.floor_levels_m, recording.kinds.shape[1] * CELL_M, left_m=-corner_m[0])
    _add_scale_bar(axes, map_width_m=canvas.kinds.shape[1] * CELL_M)
    if canvas.is_cropped:
        axes.set_title(CROPPED_NOTE, loc="right", fontsize=8)
    axes.set_axis_off()
    return figure


def save_scene_picture(layout: Layout, title: str, path: Path) -> None:
    """Write a PNG image of a scene: its explorable floor, walls, furniture, and the floor that is out of reach.

    All floors that the robot can reach are shown side by side.
    """
    floors = layout.floors
    height_cm = np.hstack([floor.scene.height_cm for floor in floors])
    things = np.hstack([floor.scene.things for floor in floors])
    colour_indices = np.hstack([floor.map.cells for floor in floors])
    colour_indices[(height_cm == 0) & (colour_indices != FREE)] = _OUT_OF_REACH
    colour_indices[(height_cm > 0) & (height_cm < WALL_CM)] = OCCUPIED

    colours = list(_SCENE_COLOURS.items())
    furniture = [thing for thing in Thing if thing > Thing.WALL and (things == thing).any()]
    for thing, colour in zip(furniture, OBJECT_COLOURS):
        colour_indices[things == thing] = len(colours)
        colours.append((thing.name.lower(), colour))

    figure, axes = _map_figure(colour_indices.shape, longer_side_inches=11)
    _draw_cells_and_legend(axes, colour_indices, CELL_M, colours, legend_marks=[])
    _name_floors(axes, [floor.scene.floor_m for floor in floors], colour_indices.shape[1] * CELL_M)
    axes.set_title(title, parse_math=False, pad=_TITLE_ABOVE_FLOORS_POINTS if len(floors) > 1 else None)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, format="png")


def save_map_picture(occupancy_map: OccupancyMap, path_m: np.ndarray, title: str, path: Path) -> None:
    """Write an image of a map and of the path along which it was recorded. Its axes count from the map's corner.

    Args:
        occupancy_map: the map.
        path_m: the positions [frame, (x, y, ...)], in the map's frame.
        title: the text above the map.
        path: the image file.
    """
    occupancy_map = _coarsened(occupancy_map)
    figure, axes = _map_figure(occupancy_map.cells.shape, longer_side_inches=11)
    x, y = into_frame(occupancy_map.origin, path_m).T
    style = ".-" if len(x) <= _MAX_MARKED_POSITIONS else "-"
    legend_marks = axes.plot(x, y, style, color=OVERLAY_COLOURS["true path"], linewidth=0.8, label="path")
    _draw_cells_and_legend(axes, occupancy_map.cells, occupancy_map.cell_m, list(CELL_COLOURS.items()), legend_marks)
    axes.set_title(title, parse_math=False)
    figure.savefig(path)


def _coarsened(occupancy_map: OccupancyMap) -> OccupancyMap:
    """Return a map of at most about _MAX_DRAWN_CELLS. A block with an occupied cell is occupied, so walls stay."""
    factor = int(np.ceil(np.sqrt(occupancy_map.cells.size / _MAX_DRAWN_CELLS)))
    cells = occupancy_map.cells
    for axis in (0, 1):
        cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], factor), axis=axis)
    return OccupancyMap(cells, occupancy_map.cell_m * factor, occupancy_map.origin)


def _map_figure(shape: tuple[int, ...], longer_side_inches: float) -> tuple[Figure, Axes]:
    """Return an empty figure for a map of this shape, with room for a legend below it."""
    height_inches, width_inches = longer_side_inches * np.array(shape) / max(shape)
    size_inches = (max(width_inches, _MIN_FIGURE_WIDTH_INCHES), height_inches + _LEGEND_HEIGHT_INCHES)
    figure = Figure(figsize=size_inches, dpi=110, layout="constrained")
    return figure, figure.add_subplot()


def _plot_paths(axes: Axes, poses: np.ndarray, corner_m: np.ndarray) -> list[Artist]:
    """Plot each robot's path from a recording's `poses`, and return the lines that the legend should name."""
    paths = (poses[..., :2] - corner_m).transpose(1, 2, 3, 0)  # [robot, (true, estimated), (x, y), step]
    true_lines: list[Artist] = []
    other_marks: list[Artist] = []
    for (true, estimated), (name, colour) in zip(paths, robot_colours(len(paths)).items()):
        other_marks = []  # The legend explains these once, with the last robot's.
        if has_visible_drift(poses):
            x, y = _with_gaps(estimated)
            drift_colour = OVERLAY_COLOURS["estimated path"]
            other_marks += axes.plot(x, y, "--", color=drift_colour, linewidth=1, label="estimated path")
        x, y = _with_gaps(true)
        true_lines += axes.plot(x, y, color=colour, linewidth=1.1, label=name)
        other_marks += axes.plot(
            x[0], y[0], "o", color=colour, markerfacecolor=WHITE, markeredgewidth=1.5, label="start"
        )
        other_marks += axes.plot(x[-1], y[-1], "s", color=colour, markeredgecolor=BLACK, markersize=5, label="end")
    return true_lines + other_marks


def _with_gaps(path_m: np.ndarray) -> np.ndarray:
    """Return a path [(x, y), step] with NaN between the floors' panels, where Matplotlib then draws no line."""
    gap = np.full((1, 2), np.nan)
    return np.concatenate([part for stretch in split_by_panel(path_m.T) for part in (gap, stretch)][1:]).T


def _name_floors(axes: Axes, levels_m: Sequence[float], width_m: float, left_m: float = 0.0) -> None:
    """Write its number and its height above each of several floors, which together span a width."""
    if len(levels_m) == 1:
        return
    for number, level_m in enumerate(levels_m):
        middle_m = left_m + (number + 0.5) * width_m / len(levels_m)
        name = f"floor {number + 1}, at {level_m:.1f} m"
        axes.text(middle_m, 1.01, name, transform=axes.get_xaxis_transform(), ha="center", va="bottom", fontsize=7)


def _add_scale_bar(axes: Axes, map_width_m: float) -> None:
    """Put a scale bar under the map's lower right corner."""
    length_m = scale_bar_m(map_width_m / 4)
    scale_bar = AnchoredSizeBar(
        axes.transData,
        size=length_m,
        label=f"{length_m:g} m",
        loc="upper right",
        pad=0.4,
        size_vertical=length_m / 40,
        bbox_to_anchor=(1, 0),
        bbox_transform=axes.transAxes,
        borderpad=0,
        frameon=False,
    )
    axes.add_artist(scale_bar)


def _draw_cells_and_legend(
    axes: Axes,
    colour_indices: np.ndarray,
    cell_m: float,
    colours: Sequence[tuple[str, str]],
    legend_marks: Sequence[Artist],
) -> None:
    """Draw a grid [y, x] of indices into `colours`, which are (name, colour). The legend names those that occur."""
    height_cells, width_cells = colour_indices.shape
    palette = rgb(*(colour for _, colour in colours))
    axes.imshow(
        palette[colour_indices],
        origin="lower",
        extent=(0, width_cells * cell_m, 0, height_cells * cell_m),
        interpolation="none" if max(height_cells, width_cells) < _SMOOTH_FROM_CELLS else "antialiased",
    )
    axes.tick_params(labelsize=8)
    axes.xaxis.set_major_formatter("{x:g} m")
    axes.yaxis.set_major_formatter("{x:g} m")

    cell_counts = np.bincount(colour_indices.ravel(), minlength=len(colours))
    swatches = [
        Patch(facecolor=colour, edgecolor=SWATCH_OUTLINE, label=name)
        for (name, colour), count in zip(colours, cell_counts)
        if count > 0
    ]
    handles = [*swatches, *legend_marks]
    legend = axes.figure.legend(handles=handles, loc="outside lower center", ncols=4, fontsize=9, frameon=False)
    for text in legend.texts:
        text.set_parse_math(False)  # A class's name may hold dollar signs.
