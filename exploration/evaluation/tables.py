"""Summaries and comparisons as tables, for a terminal, Markdown, LaTeX and a spreadsheet."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from exploration.evaluation.compare import Contender, Difference, Estimate, differences
from exploration.evaluation.files import write_table
from mapper.errors import InputError, did_you_mean
from mapper.io.atomic import write_atomically

_HEADLINES = ("success", "spl", "coverage", "coverage_auc", "map_accuracy_m2", "explored_m2", "return")


def summary_rows(metrics: Mapping[str, Mapping[str, Any]]) -> list[dict[str, str]]:
    rows = []
    for name, entry in metrics.items():
        mean, *ends = rounded(entry["mean"], *(entry["ci95"] or []))
        note = f"reached in {entry['reached']:.0%}" if "reached" in entry else ""
        rows.append({"metric": name, "mean": mean, "95% interval": " to ".join(ends) or "none (one episode)", "": note})
    return rows


def group_tables(summary: Mapping[str, Any]) -> list[list[dict[str, str]]]:
    """By size and by class, where there are any."""
    headings = {"by_size": "explorable area", "by_class": "target"}
    return [_group_rows(summary[key], heading) for key, heading in headings.items() if summary.get(key)]


def _group_rows(groups: Mapping[str, Mapping[str, Any]], heading: str) -> list[dict[str, str]]:
    return [
        {
            heading: title,
            "scenes": "1 (over episodes)" if group["scenes"] == 1 < group["episodes"] else str(group["scenes"]),
            **{name: _with_interval(_stored_estimate(group["metrics"][name])) for name in _headlines(group["metrics"])},
        }
        for title, group in groups.items()
    ]


def _stored_estimate(entry: Mapping[str, Any]) -> Estimate:
    return Estimate(entry["mean"], entry["ci95"] or (math.nan, math.nan))


def rounded(*values: float, sign: str = "-") -> list[str]:
    """All to the same place."""
    largest = max(map(abs, values))
    places = 3 if largest < 10 else 1
    return [f"{round(value, places) + 0.0:{sign}.{places}f}" for value in values]


class ComparisonTable:
    """The others are set against the first contender. Tables show `metrics`, or else all; LaTeX, the chief three."""

    def __init__(self, contenders: Sequence[Contender], metrics: Sequence[str] = ()) -> None:
        base, *others = self._contenders = contenders
        self.differences = {other.name: differences(base, other) for other in others}
        self._metrics = list(dict.fromkeys(metric for one in contenders for metric in one.metrics))
        for metric in metrics:
            if metric not in self._metrics:
                raise InputError(f"No evaluation has the metric {metric}.{did_you_mean(metric, self._metrics)}")
        self._metrics, self._columns = list(metrics or self._metrics), list(metrics or _headlines(self._metrics))
        self._estimates = {one.name: {metric: one.estimate(metric) for metric in one.metrics} for one in contenders}

    def text(self, style: str = "simple", only: str | None = None) -> str:
        """`style` is one of tabulate's. `only` names the one contender to show beside the first."""
        headings, rows = ["metric"], [[metric] for metric in self._metrics]
        for name, estimates in self._estimates.items():
            if only is not None and name not in (only, self._contenders[0].name):
                continue
            shown = re.sub(r"([\\|*_<>&`\[\]$])", r"\\\1", name) if style == "github" else name
            headings += [shown, *(["difference", "scenes won, lost"] if name in self.differences else [])]
            for row in rows:
                row.append(_with_interval(estimates[row[0]]) if row[0] in estimates else "")
                if name in self.differences:
                    row += _difference_cells(self.differences[name].get(row[0]))
        return tabulate(rows, headings, style, disable_numparse=True)

    def write(self, folder: Path) -> None:
        base = self._contenders[0]
        episodes, scenes = counted(len(base.keys), "episode"), counted(len(set(base.scenes)), "scene")
        intervals = "with 95% intervals" if len(base.keys) > 1 else "too few for an interval over scenes"
        note = f"Means over {episodes} in {scenes}, {intervals}."
        if left_out := sorted({metric for contender in self._contenders for metric in contender.left_out}):
            note += f" Left out where their definition is not the first evaluation's: {', '.join(left_out)}."
        markdown = f"{self.text('github')}\n\n{note} Differences are paired, and against the first agent.\n"
        write_atomically(folder / "comparison.md", markdown.encode(errors="replace"))
        write_atomically(
            folder / "comparison.tex", f"% {note} Needs booktabs.\n{self._latex()}\n".encode(errors="replace")
        )
        rows = [
            _csv_row(name, metric, estimate, self.differences.get(name, {}).get(metric))
            for name, estimates in self._estimates.items()
            for metric, estimate in estimates.items()
        ]
        write_table(folder / "comparison.csv", rows)

    def _latex(self) -> str:
        """A row for each agent, as in a paper, and under it its difference from the first."""
        rows = []
        for name, estimates in self._estimates.items():
            rows.append([name, *(_with_interval(estimates[one]) if one in estimates else "" for one in self._columns)])
            if name in self.differences:
                rows.append(
                    ["difference", *(_difference_cells(self.differences[name].get(one))[0] for one in self._columns)]
                )
        aligned = ["left", *["center"] * len(self._columns)]
        table = tabulate(rows, ["agent", *self._columns], "latex_booktabs", disable_numparse=True, colalign=aligned)
        # Signs are set as mathematics, so that a minus is not a hyphen.
        return re.sub(r"(?<=[\s(])([+-])(?=\d+\.\d)", r"$\1$", table).replace("\n difference", "\n \\quad difference")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _headlines(metrics: Collection[str]) -> list[str]:
    return [name for name in _HEADLINES if name in metrics][:3]


def _with_interval(estimate: Estimate, sign: str = "-") -> str:
    if math.isnan(estimate.interval[0]):
        return rounded(estimate.mean, sign=sign)[0]
    mean, low, high = rounded(estimate.mean, *estimate.interval, sign=sign)
    return mean if low == high else f"{mean} ({low} to {high})"


def _difference_cells(difference: Difference | None) -> list[str]:
    if difference is None:
        return ["", ""]
    return [_with_interval(difference, "+"), "" if difference.won is None else f"{difference.won}, {difference.lost}"]


def _csv_row(agent: str, metric: str, own: Estimate, difference: Difference | None) -> dict[str, Any]:
    against = (difference.mean, *difference.interval, difference.won, difference.lost) if difference else (None,) * 5
    names = ("mean", "ci95_low", "ci95_high", "difference", "difference_low", "difference_high", "won", "lost")
    numbers = (math.nan if value is None else value for value in (own.mean, *own.interval, *against))
    return {"agent": agent, "metric": metric, **dict(zip(names, numbers))}
