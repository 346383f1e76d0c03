"""Figures that compare agents or settings, sized for one column of a paper.

Buildings differ far more than agents do, so an interval over buildings would hide the comparison. The upper panel of a
figure therefore shows the means with the spread over seeds, and the lower one the paired differences.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from exploration.evaluation.compare import Difference
from exploration.evaluation.compared_curves import ComparedCurve, ComparedCurves
from exploration.evaluation.curves import CurveKey
from exploration.evaluation.files import folder_names
from exploration.evaluation.pooling import AgentResults
from exploration.metrics.descriptions import describe_metric
from exploration.runtime.outputs import Output
from exploration.viz.curves import (
    add_legend,
    curves_to_show,
    figure_with_panels,
    label_curve_axes,
    line_style,
    plain_text,
    save_figure,
    style_panel,
)

#: The subfolder of a comparison or a sweep that holds its figures.
FIGURES = "figures"

_COLUMN_INCHES = 3.4
_UPPER_PANEL_INCHES = 2.4
_LOWER_PANEL_INCHES = 1.5
_MAX_SHORT_NAME = 16  # Two names of this many characters fit side by side in a legend.
_BAND_ALPHA = 0.18
_DIFFERENCE_LABEL = "Paired difference\n(95% interval)"
_MARKERS = "osD^vPX"
#: Values that are all positive, and of which the largest is this many times the smallest, get a logarithmic axis.
_LOG_AXIS_RATIO = 30
_MAX_TICKED_NUMBERS = 7
#: Labels along the horizontal axis are slanted if together they have more characters than this.
_MAX_LEVEL_CHARACTERS = 28
_SERIES_OFFSET = 0.025  # of the axis's width, so that error bars at the same value do not cover each other


class Point(NamedTuple):
    """One agent or setting in a figure.

    Attributes:
        x: its place on the horizontal axis: a number, or a name.
        agent: its results.
        differences: its paired difference from the figure's first point, for each metric that has one.
    """

    x: float | str
    agent: AgentResults
    differences: Mapping[str, Difference]


def overview_figure(curves: ComparedCurves) -> Figure:
    """Return a figure with a panel for each curve, and in it each agent's mean and the range of its seeds."""
    keys = curves_to_show(curves)
    names = _agent_names(curves)
    figure, panels = figure_with_panels(len(keys), panel_width_inches=3.0, panel_height_inches=2.9)
    for axes, key in zip(panels, keys):
        _plot_means(axes, curves[key], names)
        label_curve_axes(axes, key)
    add_legend(figure, names)
    return figure


def comparison_figures(agents: Sequence[Point], curves: ComparedCurves, metrics: Sequence[str]) -> dict[str, Figure]:
    """Return each metric's figures by name: one for each of its curves, or else one of its final values.

    Args:
        agents: the agents, with their names as `x`.
        curves: their curves.
        metrics: the metrics to draw.
    """
    figures = {}
    for metric in metrics:
        keys = [key for key in curves if key.metric == metric]
        for key in keys:
            name = metric if key.against == "step" else f"{metric}_by_{key.against}"
            figures[name] = curve_figure(key, curves)
        if not keys:
            figures[metric] = values_figure(metric, {"": agents}, x_label="")
    return figures


def curve_figure(key: CurveKey, curves: ComparedCurves) -> Figure:
    """Return the figure of one curve: the agents' means above, and their differences from the first agent's below."""
    names = _agent_names(curves)
    differences = {name: curve.difference for name, curve in curves[key].items() if curve.difference is not None}
    figure, upper, lower = _column_figure(has_differences=bool(differences))
    _plot_means(upper, curves[key], names)
    label_curve_axes(upper, key)
    if lower is not None:
        lower.set_xlabel(upper.get_xlabel())
        upper.set_xlabel("")
        for name, difference in differences.items():
            style = line_style(names.index(name))
            lower.plot(difference.x, difference.mean, **style)
            lower.fill_between(difference.x, *difference.interval, color=style["color"], alpha=_BAND_ALPHA, linewidth=0)
    add_legend(figure, names, max_columns=2 if max(map(len, names)) <= _MAX_SHORT_NAME else 1)
    return figure


def values_figure(metric: str, series: Mapping[str, Sequence[Point]], x_label: str) -> Figure:
    """Return a figure of a metric's final values: the means and each seed's above, and the paired differences below.

    Args:
        metric: the metric.
        series: the points, by the name of the series that they belong to. Points at numbers are joined by a line.
        x_label: the title of the horizontal axis.
    """
    points = [point for members in series.values() for point in members]
    figure, upper, lower = _column_figure(has_differences=any(metric in point.differences for point in points))
    bottom = lower or upper
    places = _lay_out_x_axis(bottom, list(dict.fromkeys(point.x for point in points)))
    for index, members in enumerate(series.values()):
        measured = sorted((point for point in members if metric in point.agent.metrics), key=lambda p: places[p.x])
        style = {**line_style(index), "marker": _MARKERS[index % len(_MARKERS)], "markersize": 4}
        if isinstance(points[0].x, str):
            style["linestyle"] = "none"
        shift = _SERIES_OFFSET * (index - (len(series) - 1) / 2)
        xs = [_shifted(bottom, places[point.x], shift) for point in measured]
        upper.plot(xs, [point.agent.values(metric).mean() for point in measured], **style)
        for x, point in zip(xs, measured):
            seed_means = point.agent.means_by_seed(point.agent.values(metric))
            if len(seed_means) > 1:
                upper.plot([x] * len(seed_means), seed_means, "_", color=style["color"], alpha=0.6, markersize=7)
            if lower is not None and metric in point.differences:
                difference = point.differences[metric]
                lower.plot([x, x], difference.interval, color=style["color"], linewidth=1.2)
                lower.plot([x], [difference.mean], **style)
    upper.set_ylabel(plain_text(describe_metric(metric).title), parse_math=False)
    bottom.set_xlabel(plain_text(x_label), parse_math=False)
    if len(series) > 1:
        add_legend(figure, list(series), max_columns=1, handles=_series_handles(upper))
    return figure


def save_figures(figures: Mapping[str, Figure], folder: Path) -> None:
    """Write each figure as PDF and PNG, under its name, into the folder's subfolder `FIGURES`."""
    (folder / FIGURES).mkdir(exist_ok=True)
    for stem, figure in zip(folder_names(list(figures)), figures.values()):
        save_figure(figure, folder / FIGURES / stem)


@contextmanager
def replacing_figures(output: Output, out: Path) -> Iterator[Path]:
    """Yield a folder like `output.staging(out)`. Then delete the command's earlier figures that are not in it."""
    with output.staging(out) as staging:
        yield staging
        new_names = {path.name for path in (staging / FIGURES).glob("*")}
    output.remove(path for path in list((out / FIGURES).glob("*")) if path.name not in new_names)


def _agent_names(curves: ComparedCurves) -> list[str]:
    """Return the names of all agents, so that each has the same colour in every figure."""
    return list(dict.fromkeys(name for by_agent in curves.values() for name in by_agent))


def _series_handles(axes: Axes) -> list[Line2D]:
    """Return the lines of the means, and not those of the seeds."""
    return [line for line in axes.get_lines() if line.get_marker() != "_"]


def _plot_means(axes: Axes, by_agent: Mapping[str, ComparedCurve], names: Sequence[str]) -> None:
    """Plot each agent's mean. One with several seeds gets a band from its lowest seed to its highest."""
    for name, compared in by_agent.items():
        style = line_style(names.index(name))
        x = compared.curve.x
        axes.plot(x, compared.curve.mean, **style)
        if len(compared.by_seed) > 1:
            lowest, highest = compared.by_seed.min(axis=0), compared.by_seed.max(axis=0)
            axes.fill_between(x, lowest, highest, color=style["color"], alpha=_BAND_ALPHA, linewidth=0)


def _column_figure(has_differences: bool) -> tuple[Figure, Axes, Axes | None]:
    """Return a figure, its panel for the means, and its panel for the differences if it needs one."""
    heights = [_UPPER_PANEL_INCHES, _LOWER_PANEL_INCHES] if has_differences else [_UPPER_PANEL_INCHES]
    figure = Figure(figsize=(_COLUMN_INCHES, sum(heights)), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    for axes in panels:
        style_panel(axes)
    if not has_differences:
        return figure, panels[0], None
    upper, lower = panels
    lower.axhline(0, color="grey", linewidth=0.8)
    lower.set_ylabel(_DIFFERENCE_LABEL)
    figure.align_ylabels()
    return figure, upper, lower


def _lay_out_x_axis(axes: Axes, values: Sequence[float | str]) -> dict[float | str, float]:
    """Set the scale, the limits and the ticks of the horizontal axis, and return the place of each value on it."""
    numbers = [value for value in values if not isinstance(value, str)]
    if len(numbers) < max(len(values), 2):
        labels = [plain_text(str(value)) for value in values]
        is_crowded = sum(map(len, labels)) > _MAX_LEVEL_CHARACTERS
        slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        axes.set_xticks(range(len(values)), labels, parse_math=False, **slant)
        axes.set_xlim(-0.5, len(values) - 0.5)
        return {value: place for place, value in enumerate(values)}

    smallest = min(abs(number) for number in numbers if number)
    if min(numbers) >= 0 and max(numbers) >= _LOG_AXIS_RATIO * smallest:
        if min(numbers) > 0:
            axes.set_xscale("log")
        else:  # This scale is linear from 0 to the smallest other value, and logarithmic beyond.
            axes.set_xscale("symlog", linthresh=smallest)
    scale = axes.xaxis.get_transform()
    low, high = scale.transform(np.array([min(numbers), max(numbers)], float))
    margin = 0.1 * (high - low)
    axes.set_xlim(*scale.inverted().transform(np.array([low - margin, high + margin])))
    if len(numbers) <= _MAX_TICKED_NUMBERS:
        axes.set_xticks(numbers, [f"{number:g}" for number in numbers])
        axes.set_xticks([], minor=True)
    return {number: number for number in numbers}


def _shifted(axes: Axes, x: float, share: float) -> float:
    """Return `x`, moved to the right by a share of the axis's width."""
    scale = axes.xaxis.get_transform()
    place, left, right = scale.transform(np.array([x, *axes.get_xlim()], float))
    return float(scale.inverted().transform(np.array([place + share * (right - left)]))[0])
