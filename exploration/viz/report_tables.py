"""The report's tables, as HTML. Each metric has its readable title, and its explanation as a tooltip."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from exploration.evaluation.files import Evaluation
from exploration.evaluation.tables import episode_decimals, format_episode_value, group_tables, summary_rows
from exploration.metrics.descriptions import Better, MetricDescription, describe_metric
from exploration.viz.outcomes import Outcome, explorable_areas_m2, relative_coverage

#: The metrics in the table of episodes, if the evaluation has them.
_EPISODE_METRICS = (
    "success",
    "spl",
    "distance_to_goal_m",
    "coverage",
    "coverage_auc",
    "steps_to_90",
    "map_accuracy_m2",
    "map_error_m2",
    "pose_error_m",
    "overlap",
    "collisions",
    "path_m",
    "steps",
)
#: The columns of the table of episodes that are not among an evaluation's metrics.
_OTHER_COLUMNS = {
    "explorable_m2": MetricDescription("Floor area", "m²", Better.NEITHER, "The area that the robot could explore."),
    "relative_coverage": MetricDescription(
        "Relative coverage",
        "",
        Better.HIGHER,
        "The area explored, as a share of the floor area, or of the most that any episode explored if that is less.",
    ),
}


def summary_table(metrics: Mapping[str, Mapping[str, Any]]) -> str:
    """Return the table of the means, intervals and meanings of the `metrics` in summary.json."""
    rows = []
    for row in summary_rows(metrics):
        metric, mean, interval, note = row.values()
        note_element = f'<div class="muted">{escape(note)}</div>' if note else ""
        meaning = describe_metric(metric).explanation
        rows.append([_title(metric), escape(mean), escape(interval) + note_element, escape(meaning)])
    return _table(["Metric", "Mean", "95% interval", "Meaning"], rows, 'id="summary"')


def tables_by_group(summary: Mapping[str, Any]) -> str:
    """Return the tables by the scenes' size and by target class, where the summary has such groups."""
    tables = []
    for rows in group_tables(summary):
        headings = [_title(key) if key in summary["metrics"] else escape(key.capitalize()) for key in rows[0]]
        cells = [[escape(cell) for cell in row.values()] for row in rows]
        tables.append(f'<div class="wide">{_table(headings, cells)}</div>')
    return "".join(tables)


def glossary(names: Iterable[str]) -> str:
    """Return a folded list that explains metrics or columns, for readers who cannot hover over their titles."""
    entries = []
    for name in dict.fromkeys(names):
        description = _describe(name)
        key = "" if name in _OTHER_COLUMNS else f" <code>{escape(name)}</code>"
        entries.append(f"<dt>{escape(description.title)}{key}</dt><dd>{escape(explanation(description))}</dd>")
    heading = "<summary>Meanings and keys of the metrics</summary>"
    return f'<details id="glossary">{heading}<dl>{"".join(entries)}</dl></details>'


def explanation(description: MetricDescription) -> str:
    """Return what a metric measures, and which direction is better."""
    if description.better is Better.NEITHER:
        return description.explanation
    return f"{description.explanation} {description.better.value.capitalize()} is better."


def episode_columns(evaluation: Evaluation) -> dict[str, np.ndarray]:
    """Return the numbers in the table of episodes, each column [episode] by its name."""
    columns = {}
    if "success" not in evaluation.values:
        columns["relative_coverage"] = relative_coverage(evaluation)
    columns.update({name: evaluation.values[name] for name in _EPISODE_METRICS if name in evaluation.values})
    columns["explorable_m2"] = explorable_areas_m2(evaluation)
    return columns


def episode_table(evaluation: Evaluation, order: Sequence[int], outcomes: Sequence[Outcome]) -> str:
    """Return the table that page/table.js makes sortable. It sorts by a cell's `data-value`, if there is one.

    Args:
        evaluation: the evaluation.
        order: the indices of the episodes, in the order of the rows.
        outcomes: the outcome of each episode.
    """
    columns = episode_columns(evaluation)
    number_cells = [_number_cells(name, values) for name, values in columns.items()]
    rows = []
    for index in order:
        outcome = outcomes[index]
        name_with_breaks = escape(evaluation.episodes[index]).replace("_", "_<wbr>")
        cells = [
            f"<td>{name_with_breaks}</td>",
            f'<td class="{"flag" if outcome.is_failure else ""}">{outcome.label}</td>',
            *(column[index] for column in number_cells),
        ]
        rows.append(f'<tr data-episode="{index}">{"".join(cells)}</tr>\n')
    titles = ["Episode", "Outcome", *(_title(name) for name in columns)]
    headings = "".join(f"<th><button>{title}</button></th>" for title in titles)
    return f'<table id="episodes"><thead><tr>{headings}</tr></thead>\n<tbody>\n{"".join(rows)}</tbody></table>'


def _number_cells(name: str, values: np.ndarray) -> list[str]:
    decimals = episode_decimals(name, values)
    cells = []
    for value in values:
        sort_key = f"{value:.7g}" if np.isfinite(value) else "Infinity"
        cells.append(f'<td data-value="{sort_key}">{format_episode_value(value, decimals)}</td>')
    return cells


def _describe(name: str) -> MetricDescription:
    return _OTHER_COLUMNS.get(name) or describe_metric(name)


def _title(name: str) -> str:
    description = _describe(name)
    return f'<abbr title="{escape(explanation(description))}">{escape(description.title)}</abbr>'


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]], attributes: str = "") -> str:
    """Return a table whose headings and cells are given as HTML."""
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "\n".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<table class="numbers" {attributes}><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
