"""An evaluation's summary as rows of text, for the terminal and for the report."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from exploration.evaluation.files import rounded_as_stored

#: A table with little room shows the first few of these that were measured.
_HEADLINE_METRICS = ("success", "spl", "coverage", "coverage_auc", "map_accuracy_m2", "explored_m2", "return")
_NUM_HEADLINE_METRICS = 3
#: The groupings of episodes in summary.json, each with the heading of its table's first column.
_GROUP_HEADINGS = {"by_size": "explorable area", "by_class": "target"}
#: In a single episode, these metrics are whole numbers.
_COUNTS = ("success", "stalled", "collisions", "steps", "steps_to_90", "steps_to_99")
#: Scaling by a power of ten may move a number off a tie, but only beyond this decimal.
_EXACT_DECIMALS = 6


def summary_rows(metrics: Mapping[str, Mapping[str, Any]]) -> list[dict[str, str]]:
    """Return a row with the mean and the interval for each of the `metrics` in summary.json."""
    rows = []
    for name, entry in metrics.items():
        if entry["ci95"]:
            mean, low, high = _format_numbers([entry["mean"], *entry["ci95"]])
            interval = f"{low} to {high}"
        else:
            (mean,) = _format_numbers([entry["mean"]])
            interval = "none (one episode)"
        note = f"reached in {entry['reached']:.0%}" if "reached" in entry else ""
        rows.append({"metric": name, "mean": mean, "95% interval": interval, "": note})
    return rows


def group_tables(summary: Mapping[str, Any]) -> list[list[dict[str, str]]]:
    """Return the rows of a table by the scenes' size and of one by target class, where the summary has such groups."""
    tables = []
    for key, heading in _GROUP_HEADINGS.items():
        if summary.get(key):
            tables.append([{heading: title, **_group_cells(group)} for title, group in summary[key].items()])
    return tables


def headline_metrics(metrics: Collection[str]) -> list[str]:
    """Return the three most telling of these metrics."""
    return [name for name in _HEADLINE_METRICS if name in metrics][:_NUM_HEADLINE_METRICS]


def format_estimate(mean: float, interval: Sequence[float] | None, signed: bool = False) -> str:
    """Return the text "MEAN (LOW to HIGH)", or the mean alone if the interval is missing or rounds to one number.

    With `signed`, positive numbers get a plus sign.
    """
    if interval is None or math.isnan(interval[0]):
        return _format_numbers([mean], signed)[0]
    mean_text, low_text, high_text = _format_numbers([mean, *interval], signed)
    if low_text == high_text:
        return mean_text
    return f"{mean_text} ({low_text} to {high_text})"


def counted(count: int, noun: str) -> str:
    """Return a phrase such as "1 scene" or "1,000 steps"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def episode_decimals(metric: str, values: np.ndarray) -> int:
    """Return how many decimals to show of a metric that has these values in the episodes. NaN is ignored."""
    known = values[~np.isnan(values)]
    if metric in _COUNTS and (known == known.round()).all():
        return 0
    return _decimals_for(np.abs(known).max(initial=0))


def rounded_for_display(values: np.ndarray, decimals: int) -> np.ndarray:
    """Round numbers as every table and the player show them. A tie goes away from zero, so 70.25 becomes 70.3."""
    # The files keep different numbers of digits. Starting from the fewest makes them agree on what is a tie.
    stored = rounded_as_stored(values)
    scaled = np.round(np.abs(stored) * 10**decimals, _EXACT_DECIMALS)
    # Adding 0.0 turns a negative zero, which rounding may leave, into a plain one.
    return np.copysign(np.floor(scaled + 0.5), stored) / 10**decimals + 0.0


def format_episode_value(value: float, decimals: int) -> str:
    """Return a metric of one episode as text. NaN, for a level of coverage that was not reached, is "never"."""
    if math.isnan(value):
        return "never"
    return f"{rounded_for_display(np.array(value), decimals):.{decimals}f}"


def _decimals_for(largest: float) -> int:
    return 3 if largest < 10 else 1


def _group_cells(group: Mapping[str, Any]) -> dict[str, str]:
    # The interval of a group with a single scene is over its episodes, which the reader should know.
    is_over_episodes = group["scenes"] == 1 and group["episodes"] > 1
    cells = {"scenes": "1 (over episodes)" if is_over_episodes else str(group["scenes"])}
    for metric in headline_metrics(group["metrics"]):
        entry = group["metrics"][metric]
        cells[metric] = format_estimate(entry["mean"], entry["ci95"])
    return cells


def _format_numbers(values: Sequence[float], signed: bool = False) -> list[str]:
    """Return the numbers as text, all with the same number of decimals."""
    decimals = _decimals_for(max(abs(value) for value in values))
    sign = "+" if signed else "-"
    return [f"{value:{sign}.{decimals}f}" for value in rounded_for_display(np.array(values), decimals)]
