"""Coverage over time."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")


def coverage_figure(curves: Mapping[str, np.ndarray]) -> Figure:
    """For each agent's curves [episode, step], the mean, and a band over the middle half of the episodes."""
    figure = Figure(figsize=(7, 4.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.set_prop_cycle(color=_COLOURS)
    lines = []
    for coverage in curves.values():
        steps = np.arange(coverage.shape[1])
        lines += axes.plot(steps, coverage.mean(axis=0), linewidth=2)
        axes.fill_between(
            steps, *np.percentile(coverage, [25, 75], axis=0), color=lines[-1].get_color(), alpha=0.12, lw=0
        )
    axes.set(
        xlabel="step", ylabel="coverage", ylim=(0, 1.02), title="Mean coverage, and the middle half of the episodes"
    )
    axes.margins(x=0)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    for text in axes.legend(lines, list(curves), loc="lower right", frameon=False).get_texts():
        text.set_parse_math(False)
    return figure
