"""Plots of curves: the metrics along an evaluation's episodes, and the progress of a training run."""

from __future__ import annotations

import io
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from exploration.evaluation.curves import CURVES, CurveKey, Curves
from exploration.metrics.descriptions import describe_metric
from exploration.viz.palette import AGENT_COLOURS
from mapper.io.atomic import write_atomically

_X_LABELS = {"step": "Steps", "path_m": "Distance travelled (m)"}
#: The limits of the vertical axis, for the metrics that do not simply start at 0.
_Y_LIMITS = {"coverage": (0, 1), "return": (None, None)}
_LINE_STYLES = ("-", "--", "-.", ":")
_MAX_PANEL_COLUMNS = 4
_MAX_LEGEND_COLUMNS = 5
_TRUETYPE = 42  # Matplotlib's number for this type of font

#: What a training run's figure shows of the episodes, in this order, and of each learner.
_EPISODE_METRICS = ("success", "spl", "coverage", "coverage_auc", "return", "map_accuracy_m2", "collisions", "stalled")
_LEARNER_METRICS = ("loss", "iou", "pose_loss", "imitation_loss", "reward", "value_loss", "entropy", "kl")
#: A training curve with more points than this gets a moving average, whose window is a fifteenth of its length.
_MAX_UNSMOOTHED_POINTS = 30
_SMOOTHING_WINDOWS = 15


def curves_figure(curves: Mapping[str, Curves]) -> Figure:
    """Return a figure with a panel for each curve, and in it each agent's mean and 95% interval.

    Args:
        curves: the curves of each agent, by the agent's name.
    """
    keys = curves_to_show({key for agent_curves in curves.values() for key in agent_curves})
    figure, panels = figure_with_panels(len(keys), panel_width_inches=3.0, panel_height_inches=2.9)
    for axes, key in zip(panels, keys):
        for index, agent_curves in enumerate(curves.values()):
            if key in agent_curves:
                curve = agent_curves[key]
                style = line_style(index)
                axes.plot(curve.x, curve.mean, **style)
                axes.fill_between(curve.x, *curve.interval, color=style["color"], alpha=0.15, linewidth=0)
        label_curve_axes(axes, key)
    add_legend(figure, list(curves))
    return figure


def curves_to_show(available: Collection[CurveKey]) -> list[CurveKey]:
    """Return the curves that get a panel in an overview."""
    keys = [key for key in CURVES if key in available]
    if CurveKey("distance_to_goal_m", "step") in keys:
        return keys[:2]  # For navigation, the distance to the goal and the coverage are enough.
    return keys


def line_style(index: int) -> dict[str, Any]:
    """Return the arguments of `plot` for an agent's line. The dashes tell the agents apart in a grey print too."""
    return {
        "color": AGENT_COLOURS[index % len(AGENT_COLOURS)],
        "linestyle": _LINE_STYLES[index % len(_LINE_STYLES)],
        "linewidth": 1.6,
    }


def label_curve_axes(axes: Axes, key: CurveKey) -> None:
    """Give a panel the titles and the limits of a curve. Call this after plotting."""
    y_limits = _Y_LIMITS.get(key.metric, (0, None))
    axes.set(xlabel=_X_LABELS[key.against], ylabel=describe_metric(key.metric).title, ylim=y_limits)


def add_legend(
    figure: Figure, names: Sequence[str], max_columns: int = _MAX_LEGEND_COLUMNS, handles: Sequence[Line2D] = ()
) -> None:
    """Put a legend above a figure. Without `handles`, each name gets the `line_style` of its position."""
    handles = handles or [Line2D([], [], **line_style(index)) for index in range(len(names))]
    labels = [plain_text(name) for name in names]
    columns = min(len(names), max_columns)
    legend = figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False, fontsize=9)
    for text in legend.get_texts():
        text.set_parse_math(False)  # A name may hold dollar signs that are not mathematics.


def plain_text(name: str) -> str:
    """Return a name without the bytes that are not text, which it may have if it comes from a path."""
    return name.encode(errors="replace").decode()


def training_figure(entries: Sequence[Mapping[str, float]]) -> Figure:
    """Return a figure of a run: the episodes' metrics with their validation, each learner's losses, and the speed.

    Args:
        entries: the lines of the run's metrics.jsonl.
    """
    logged_names = {name for entry in entries for name in entry}
    names = _names_to_plot(logged_names)
    figure, panels = figure_with_panels(len(names), panel_width_inches=3.0, panel_height_inches=2.3)
    for axes, name in zip(panels, names):
        steps, values = _logged_series(entries, name)
        _plot_training_curve(axes, steps, values)
        validation_name = name.replace("episode/", "validation/")
        if name.startswith("episode/") and validation_name in logged_names:
            steps, values = _logged_series(entries, validation_name)
            axes.plot(steps, values, "o--", color=AGENT_COLOURS[1], markersize=4, label="validation")
            axes.legend(frameon=False, fontsize=8)
        axes.set_title(name, fontsize=10)
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.supxlabel("environment steps", fontsize=10)
    return figure


def save_figure(figure: Figure, stem: Path) -> bytes:
    """Write a figure as `stem`.pdf and `stem`.png, and return the content of the PNG file."""
    contents = {}
    for file_format in ("pdf", "png"):
        buffer = io.BytesIO()
        with matplotlib.rc_context({"pdf.fonttype": _TRUETYPE}):  # Publishers ask for these fonts.
            figure.savefig(buffer, format=file_format, dpi=200)
        figure.set_layout_engine("none")  # The layout takes half of the time, and holds for the next format too.
        contents[file_format] = buffer.getvalue()
        write_atomically(stem.with_name(f"{stem.name}.{file_format}"), contents[file_format])
    return contents["png"]


def figure_with_panels(count: int, panel_width_inches: float, panel_height_inches: float) -> tuple[Figure, list[Axes]]:
    """Return a figure with this many empty panels in a grid, and the panels."""
    columns = min(_MAX_PANEL_COLUMNS, count)
    rows = math.ceil(count / _MAX_PANEL_COLUMNS)
    figure = Figure(figsize=(panel_width_inches * columns, panel_height_inches * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes in panels:
        style_panel(axes)
    return figure, panels


def style_panel(axes: Axes) -> None:
    """Give a panel the look that all figures share."""
    axes.margins(x=0)
    axes.grid(alpha=0.25)
    axes.tick_params(labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)


def _names_to_plot(logged_names: set[str]) -> list[str]:
    """Return those of a run's logged names, which have the form "GROUP/METRIC", that get a panel."""
    episode_names = [
        f"episode/{metric}"
        for metric in _EPISODE_METRICS
        if f"episode/{metric}" in logged_names or f"validation/{metric}" in logged_names
    ]
    learner_names = []
    for name in sorted(logged_names):
        group, _, metric = name.partition("/")
        if metric in _LEARNER_METRICS and group not in ("episode", "validation"):
            learner_names.append(name)
    return [*episode_names, *learner_names, "fps"]


def _logged_series(entries: Sequence[Mapping[str, float]], name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the environment steps at which `name` was logged, and its values there."""
    with_name = [entry for entry in entries if name in entry]
    steps = np.array([entry["step"] for entry in with_name], float)
    values = np.array([entry[name] for entry in with_name], float)
    return steps, values


def _plot_training_curve(axes: Axes, steps: np.ndarray, values: np.ndarray) -> None:
    """Plot a logged series. A long one is drawn faintly, under its moving average."""
    colour = AGENT_COLOURS[0]
    if len(steps) <= _MAX_UNSMOOTHED_POINTS:
        style = "-" if len(steps) > 1 else "o"
        axes.plot(steps, values, style, color=colour, linewidth=1)
        return
    axes.plot(steps, values, color=colour, linewidth=1, alpha=0.3)
    window_length = len(steps) // _SMOOTHING_WINDOWS
    window = np.full(window_length, 1 / window_length)
    axes.plot(np.convolve(steps, window, "valid"), np.convolve(values, window, "valid"), color=colour, linewidth=1.8)
