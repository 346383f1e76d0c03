"""Plots of curves: the metrics along an evaluation's episodes, and the progress of a training run."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from exploration.evaluation.curves import CURVES, CurveKey, Curves
from exploration.viz.palette import AGENT_COLOURS
from mapper.io.atomic import write_atomically

_AXIS_LABELS = {
    "step": "steps",
    "path_m": "distance travelled (m)",
    "coverage": "coverage",
    "return": "return",
    "distance_to_goal_m": "distance to goal (m)",
    "map_accuracy_m2": "map accuracy (m²)",
    "map_error_m2": "map error (m²)",
}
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
    keys = [key for key in CURVES if any(key in agent_curves for agent_curves in curves.values())]
    if CurveKey("distance_to_goal_m", "step") in keys:
        keys = keys[:2]  # For navigation, the distance to the goal and the coverage are enough.
    figure, panels = _figure_with_panels(len(keys), panel_width_inches=3.0, panel_height_inches=2.9)

    lines_by_agent = {}
    for axes, key in zip(panels, keys):
        for index, (agent, agent_curves) in enumerate(curves.items()):
            if key not in agent_curves:
                continue
            curve = agent_curves[key]
            colour = AGENT_COLOURS[index % len(AGENT_COLOURS)]
            line_style = _LINE_STYLES[index % len(_LINE_STYLES)]
            lines_by_agent[agent] = axes.plot(curve.x, curve.mean, line_style, color=colour, linewidth=1.8)[0]
            low, high = curve.interval
            axes.fill_between(curve.x, low, high, color=colour, alpha=0.15, linewidth=0)
        y_limits = _Y_LIMITS.get(key.metric, (0, None))
        axes.set(xlabel=_AXIS_LABELS[key.against], ylabel=_AXIS_LABELS[key.metric], ylim=y_limits)

    # A name may come from a path, so it may hold bytes that are not text, or dollar signs that are not mathematics.
    names = [name.encode(errors="replace").decode() for name in lines_by_agent]
    columns = min(len(names), _MAX_LEGEND_COLUMNS)
    legend = figure.legend(lines_by_agent.values(), names, loc="outside upper center", ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def training_figure(entries: Sequence[Mapping[str, float]]) -> Figure:
    """Return a figure of a run: the episodes' metrics with their validation, each learner's losses, and the speed.

    Args:
        entries: the lines of the run's metrics.jsonl.
    """
    logged_names = {name for entry in entries for name in entry}
    names = _names_to_plot(logged_names)
    figure, panels = _figure_with_panels(len(names), panel_width_inches=3.0, panel_height_inches=2.3)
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
        contents[file_format] = buffer.getvalue()
        write_atomically(stem.with_name(f"{stem.name}.{file_format}"), contents[file_format])
    return contents["png"]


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


def _figure_with_panels(count: int, panel_width_inches: float, panel_height_inches: float) -> tuple[Figure, list[Axes]]:
    columns = min(_MAX_PANEL_COLUMNS, count)
    rows = math.ceil(count / _MAX_PANEL_COLUMNS)
    figure = Figure(figsize=(panel_width_inches * columns, panel_height_inches * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes in panels:
        axes.margins(x=0)
        axes.grid(alpha=0.25)
        axes.tick_params(labelsize=9)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels
