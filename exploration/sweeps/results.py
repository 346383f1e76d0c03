"""A finished sweep as tables, and as figures of each metric against the first varied key."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tabulate import tabulate

from exploration.evaluation.comparability import check_comparable
from exploration.evaluation.compare import Difference, differences
from exploration.evaluation.comparison_table import escape_markdown, estimate_row, measured_metrics
from exploration.evaluation.definitions import definition_change
from exploration.evaluation.files import Evaluation, read_evaluation, write_table
from exploration.evaluation.latex import TableRow, latex_table
from exploration.evaluation.pooling import AgentResults
from exploration.evaluation.tables import format_estimate, headline_metrics
from exploration.sweeps.plan import Setting, Trial, value_text
from exploration.viz.paper_figures import Point, save_figures, values_figure
from mapper.errors import InputError
from mapper.io.atomic import write_atomically

logger = logging.getLogger(__name__)

TABLE_FILES = ("sweep.csv", "means.csv", "sweep.md", "sweep.tex")


class _SettingResults(NamedTuple):
    """One setting's evaluations, pooled over its seeds, and its paired differences from the first setting."""

    setting: Setting
    agent: AgentResults
    differences: Mapping[str, Difference]

    @property
    def labels(self) -> list[str]:
        """The texts that name the setting in a table."""
        return [value_text(value) for value in self.setting.values()] or [self.agent.name]


class SweepResults:
    """The results of a sweep whose trials have all finished.

    Args:
        trials: The trials, setting by setting.
        metrics: The metrics of the figures and of the tables for readers. By default, they are the three main ones.
        titles: What those figures and tables call a varied key, in place of its dotted name.
    """

    def __init__(
        self, trials: Sequence[Trial], metrics: Sequence[str] = (), titles: Mapping[str, str] | None = None
    ) -> None:
        self._trials = trials
        self._keys = list(trials[0].setting)
        self._titles = {key: (titles or {}).get(key, key) for key in self._keys}
        self._evaluations = [read_evaluation(trial.folder) for trial in trials]
        settings = {trial.folder.parent: trial.setting for trial in trials}
        agents = [
            AgentResults(folder.name, [result for result in self._evaluations if result.folder.parent == folder])
            for folder in settings
        ]
        measured = measured_metrics(agents, required=metrics)
        self._metrics = list(metrics or headline_metrics(measured))
        self._redefined = _redefined_metrics(agents, self._metrics)
        self._rows = [
            _SettingResults(setting, agent, _differences_if_paired(agents[0], agent, self._keys))
            for setting, agent in zip(settings.values(), agents)
        ]
        for key in self._keys:
            if _has_no_effect(key, self._rows):
                logger.warning("Every value of %s gave exactly the same results. Does this agent use the key?", key)

    def text(self, markdown: bool = False) -> str:
        """Return a table with a row for each setting, for the terminal or as Markdown."""
        has_differences = any(row.differences for row in self._rows)
        headings = [escape_markdown(heading) if markdown else heading for heading in self._label_headings]
        for metric in self._metrics:
            headings += [metric, "difference"] if has_differences else [metric]
        lines = []
        for row in self._rows:
            cells = [escape_markdown(label) if markdown else label for label in row.labels]
            for metric in self._metrics:
                is_measured = metric in row.agent.metrics
                cells.append(format_estimate(row.agent.estimate(metric).mean, None) if is_measured else "")
                difference = row.differences.get(metric)
                if has_differences:
                    cells.append(format_estimate(difference.mean, difference.interval, True) if difference else "")
            lines.append(cells)
        table = tabulate(lines, headings, "github" if markdown else "simple", disable_numparse=True)
        if not has_differences:
            return table
        return f"{table}\n\nDifferences are paired, and against the first row, with 95% intervals."

    def write(self, folder: Path) -> None:
        """Write the `TABLE_FILES`, and a figure for each metric."""
        write_table(folder / "sweep.csv", list(map(self._trial_row, self._trials, self._evaluations)))
        write_table(folder / "means.csv", self._mean_rows())
        write_atomically(folder / "sweep.md", f"{self.text(markdown=True)}\n".encode(errors="replace"))
        table_rows = [TableRow(row.labels, row.agent, row.differences) for row in self._rows]
        latex = latex_table(self._label_headings, table_rows, self._metrics, unranked=self._redefined)
        write_atomically(folder / "sweep.tex", latex.encode())
        x_label = self._titles[self._keys[0]] if self._keys else ""
        save_figures({metric: values_figure(metric, self._series(), x_label) for metric in self._metrics}, folder)

    @property
    def _label_headings(self) -> list[str]:
        return list(self._titles.values()) or ["Setting"]

    def _trial_row(self, trial: Trial, evaluation: Evaluation) -> dict[str, str | float]:
        means = {metric: entry["mean"] for metric, entry in evaluation.summary["metrics"].items()}
        all_metrics = dict.fromkeys(metric for result in self._evaluations for metric in result.summary["metrics"])
        return {
            **{key: _number_or_text(value) for key, value in trial.setting.items()},
            "seed": trial.seed,
            "episodes": len(evaluation.episodes),
            **{metric: means.get(metric, math.nan) for metric in all_metrics},
            "folder": trial.name,
        }

    def _mean_rows(self) -> list[dict[str, str | float]]:
        return [
            {
                **{key: _number_or_text(value) for key, value in row.setting.items()},
                **estimate_row(metric, row.agent.estimate(metric), row.differences.get(metric)),
            }
            for row in self._rows
            for metric in row.agent.metrics
        ]

    def _series(self) -> dict[str, list[Point]]:
        """Return a series of points along the first key for each combination of the other keys' values."""
        series: dict[str, list[Point]] = {}
        for row in self._rows:
            name = ", ".join(f"{self._titles[key]} {value_text(row.setting[key])}" for key in self._keys[1:])
            x = _number_or_text(row.setting[self._keys[0]]) if self._keys else row.agent.name
            series.setdefault(name, []).append(Point(x, row.agent, row.differences))
        return series


def _differences_if_paired(first: AgentResults, other: AgentResults, keys: Sequence[str]) -> dict[str, Difference]:
    """Return a setting's differences from the first in the metrics that both define alike, if their episodes pair."""
    if other is first:
        return {}
    try:
        check_comparable([first, other], allowed=keys)
    except InputError:
        logger.warning("%s has other episodes than %s, so it has no paired differences.", other.name, first.name)
        return {}
    return {
        metric: difference
        for metric, difference in differences(first, other).items()
        if not definition_change(metric, first.evaluations[0].config, other.evaluations[0].config)
    }


def _has_no_effect(key: str, rows: Sequence[_SettingResults]) -> bool:
    """Return whether a key has several values, and the settings that differ only in it are alike in every episode."""
    groups: dict[str, list[AgentResults]] = {}
    for row in rows:
        other_values = [value for other_key, value in row.setting.items() if other_key != key]
        groups.setdefault(value_text(other_values), []).append(row.agent)
    pairs = [(first, other) for first, *others in groups.values() for other in others]
    return bool(pairs) and all(_have_same_results(first, other) for first, other in pairs)


def _have_same_results(first: AgentResults, other: AgentResults) -> bool:
    if first.metrics != other.metrics:
        return False
    return all(np.array_equal(first.values(metric), other.values(metric), equal_nan=True) for metric in first.metrics)


def _redefined_metrics(agents: Sequence[AgentResults], metrics: Sequence[str]) -> set[str]:
    """Return those of the metrics that measure something else in some setting than in the first, and warn of them."""
    redefined = set()
    for metric in metrics:
        for agent in agents[1:]:
            change = definition_change(metric, agents[0].evaluations[0].config, agent.evaluations[0].config)
            if change and metric not in redefined:
                logger.warning("%s is shown but not compared, because its definition differs: %s.", metric, change)
                redefined.add(metric)
    return redefined


def _number_or_text(value: Any) -> float | str:
    return value if type(value) in (int, float) else value_text(value)
