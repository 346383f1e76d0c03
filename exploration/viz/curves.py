"""Curves of evaluations and of training."""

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

from exploration.evaluation.curves import CURVES, Curves
from exploration.viz.palette import AGENTS
from mapper.io.atomic import write_atomically

_LABELS = {
    "step": "steps",
    "path_m": "distance travelled (m)",
    "coverage": "coverage",
    "return": "return",
    "distance_to_goal_m": "distance to goal (m)",
    "map_accuracy_m2": "map accuracy (m²)",
    "map_error_m2": "map error (m²)",
}
_LIMITS = {"coverage": (0, 1), "return": (None, None)}
_DASHES = ("-", "--", "-.", ":")
_LEADING = ("success", "spl", "coverage", "coverage_auc", "return", "map_accuracy_m2", "collisions", "stalled")
_OF_LEARNERS = ("loss", "iou", "pose_loss", "imitation_loss", "reward", "value_loss", "entropy", "kl")


def curves_figure(curves: Mapping[str, Curves]) -> Figure:
    """Each agent's mean, in a band that is its 95% interval."""
    keys = [key for key in CURVES if any(key in own for own in curves.values())]
    if ("distance_to_goal_m", "step") in keys:
        keys = keys[:2]
    figure, panels = _panels(len(keys), columns=4, size=(3.0, 2.9))
    lines = {}
    for axes, (metric, against) in zip(panels, keys):
        for index, (agent, own) in enumerate(curves.items()):
            if curve := own.get((metric, against)):
                colour, dashes = AGENTS[index % len(AGENTS)], _DASHES[index % len(_DASHES)]
                (lines[agent],) = axes.plot(curve.x, curve.mean, dashes, color=colour, linewidth=1.8)
                axes.fill_between(curve.x, *curve.interval, color=colour, alpha=0.15, linewidth=0)
        axes.set(xlabel=_LABELS[against], ylabel=_LABELS[metric], ylim=_LIMITS.get(metric, (0, None)))
    names = [name.encode(errors="replace").decode() for name in lines]
    legend = figure.legend(lines.values(), names, loc="outside upper center", ncols=min(len(lines), 5), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def training_figure(entries: Sequence[Mapping[str, float]]) -> Figure:
    """The episodes' metrics with validation's beside them, then each learner's chief numbers, then the speed."""
    logged = dict.fromkeys(name for entry in entries for name in entry)
    learners = [
        name for name in logged if name.partition("/")[2] in _OF_LEARNERS and not name.startswith(("episode", "valid"))
    ]
    episodes = [f"episode/{name}" for name in _LEADING if {f"episode/{name}", f"validation/{name}"} & logged.keys()]
    names = [*episodes, *sorted(learners), "fps"]
    figure, panels = _panels(len(names), columns=4, size=(3.0, 2.3))
    for axes, name in zip(panels, names):
        steps, values = _series(entries, name)
        axes.plot(
            steps,
            values,
            "-" if len(steps) > 1 else "o",
            color=AGENTS[0],
            linewidth=1,
            alpha=0.3 if len(steps) > 30 else 1,
        )
        if len(steps) > 30:
            window = np.full(len(steps) // 15, 1 / (len(steps) // 15))
            axes.plot(*(np.convolve(one, window, "valid") for one in (steps, values)), color=AGENTS[0], linewidth=1.8)
        if (validated := name.replace("episode/", "validation/")) != name and validated in logged:
            axes.plot(*_series(entries, validated), "o--", color=AGENTS[1], markersize=4, label="validation")
            axes.legend(frameon=False, fontsize=8)
        axes.set_title(name, fontsize=10)
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.supxlabel("environment steps", fontsize=10)
    return figure


def save_figure(figure: Figure, stem: Path) -> bytes:
    """As PDF, with the TrueType fonts that publishers ask for, and as PNG. Returns the PNG."""
    for kind in ("pdf", "png"):
        buffer = io.BytesIO()
        with matplotlib.rc_context({"pdf.fonttype": 42}):
            figure.savefig(buffer, format=kind, dpi=200)
        write_atomically(stem.with_name(f"{stem.name}.{kind}"), buffer.getvalue())
    return buffer.getvalue()


def _series(entries: Sequence[Mapping[str, float]], name: str) -> np.ndarray:
    return np.array([(entry["step"], entry[name]) for entry in entries if name in entry]).reshape(-1, 2).T


def _panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    columns, rows = min(columns, count), math.ceil(count / columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes in panels:
        axes.margins(x=0)
        axes.grid(alpha=0.25)
        axes.tick_params(labelsize=9)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels
