"""A comparison of agents as a table, for the terminal, Markdown, LaTeX and a spreadsheet."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate

from exploration.evaluation.compare import Difference, differences
from exploration.evaluation.files import write_table
from exploration.evaluation.latex import TableRow, escape, latex_table
from exploration.evaluation.pooling import AgentResults, Estimate
from exploration.evaluation.tables import counted, format_estimate, headline_metrics
from mapper.errors import InputError, did_you_mean
from mapper.io.atomic import write_atomically

_MARKDOWN_SPECIAL_CHARACTER = re.compile(r"([\\|*_<>&`\[\]$])")


class ComparisonTable:
    """The means of several agents, and each one's paired differences from the first, the baseline.

    Args:
        agents: the agents, which `check_comparable` has accepted.
        metrics: the metrics to show. By default, text and Markdown show all, and LaTeX the three headline metrics.

    Attributes:
        differences: for each agent but the baseline, by its name, its difference in each metric.
        paper_metrics: the metrics of the LaTeX table, which also get a figure each.
    """

    def __init__(self, agents: Sequence[AgentResults], metrics: Sequence[str] = ()) -> None:
        self._agents = agents
        self._baseline = agents[0]
        measured = measured_metrics(agents, required=metrics)
        self._text_metrics = list(metrics or measured)
        self.paper_metrics = list(metrics or headline_metrics(measured))
        self._estimates = {agent.name: {metric: agent.estimate(metric) for metric in agent.metrics} for agent in agents}
        self.differences = {agent.name: differences(self._baseline, agent) for agent in agents[1:]}

    def text(self, agent_name: str) -> str:
        """Return a table for the terminal, which sets one agent beside the baseline."""
        return self._table_by_metric([self._baseline.name, agent_name], markdown=False)

    def write(self, folder: Path) -> None:
        """Write comparison.md, comparison.tex and comparison.csv, each with all agents."""
        note = self._note()
        table = self._table_by_metric(list(self._estimates), markdown=True)
        markdown = f"{table}\n\n{note} Differences are paired, and against the first agent.\n"
        latex_rows = [TableRow([agent.name], agent, self.differences.get(agent.name, {})) for agent in self._agents]
        latex = f"% {escape(note)}\n{latex_table(['Agent'], latex_rows, self.paper_metrics)}"
        # An agent's name may come from a path, and so hold bytes that are not text.
        write_atomically(folder / "comparison.md", markdown.encode(errors="replace"))
        write_atomically(folder / "comparison.tex", latex.encode(errors="replace"))
        rows = [
            {"agent": name, **estimate_row(metric, estimate, self.differences.get(name, {}).get(metric))}
            for name, estimates in self._estimates.items()
            for metric, estimate in estimates.items()
        ]
        write_table(folder / "comparison.csv", rows)

    def _note(self) -> str:
        """Return the sentences that say what the means are taken over, and what was left out."""
        num_episodes = len(self._baseline.keys)
        num_scenes = len(set(self._baseline.scenes))
        intervals = "with 95% intervals" if num_episodes > 1 else "too few for an interval over scenes"
        note = f"Means over {counted(num_episodes, 'episode')} in {counted(num_scenes, 'scene')}, {intervals}."
        left_out = sorted({metric for agent in self._agents for metric in agent.left_out})
        if left_out:
            note += f" Left out where their definition is not the first evaluation's: {', '.join(left_out)}."
        return note

    def _table_by_metric(self, agent_names: Sequence[str], markdown: bool) -> str:
        """Return a table with a row for each metric."""
        headings = ["metric"]
        for name in agent_names:
            headings.append(escape_markdown(name) if markdown else name)
            if name in self.differences:
                headings += ["difference", "scenes won, lost"]
        rows = []
        for metric in self._text_metrics:
            row = [metric]
            for name in agent_names:
                row.append(self._mean_cell(name, metric))
                if name in self.differences:
                    row += [self._difference_cell(name, metric), self._scenes_cell(name, metric)]
            rows.append(row)
        return tabulate(rows, headings, "github" if markdown else "simple", disable_numparse=True)

    def _mean_cell(self, name: str, metric: str) -> str:
        estimate = self._estimates[name].get(metric)
        return "" if estimate is None else format_estimate(estimate.mean, estimate.interval)

    def _difference_cell(self, name: str, metric: str) -> str:
        difference = self.differences[name].get(metric)
        return "" if difference is None else format_estimate(difference.mean, difference.interval, signed=True)

    def _scenes_cell(self, name: str, metric: str) -> str:
        difference = self.differences[name].get(metric)
        if difference is None or difference.won is None:
            return ""
        return f"{difference.won}, {difference.lost}"


def measured_metrics(agents: Sequence[AgentResults], required: Sequence[str]) -> list[str]:
    """Return the metrics that any of the agents has. Raise an InputError if a `required` one is not among them."""
    measured = list(dict.fromkeys(metric for agent in agents for metric in agent.metrics))
    for metric in required:
        if metric not in measured:
            raise InputError(f"No evaluation has the metric {metric}.{did_you_mean(metric, measured)}")
    return measured


def escape_markdown(text: str) -> str:
    """Return Markdown that shows a text as it is, also inside a table."""
    return _MARKDOWN_SPECIAL_CHARACTER.sub(r"\\\1", text)


def estimate_row(metric: str, estimate: Estimate, difference: Difference | None) -> dict[str, str | float]:
    """Return the cells of a CSV file for one metric: its mean, and its difference from the baseline if it has one."""
    low, high = estimate.interval
    row: dict[str, str | float] = {
        "metric": metric,
        "mean": estimate.mean,
        "ci95_low": low,
        "ci95_high": high,
        "difference": math.nan,
        "difference_low": math.nan,
        "difference_high": math.nan,
        "won": math.nan,
        "lost": math.nan,
    }
    if difference is not None:
        row["difference"] = difference.mean
        row["difference_low"], row["difference_high"] = difference.interval
        if difference.won is not None and difference.lost is not None:
            row["won"] = difference.won
            row["lost"] = difference.lost
    return row
