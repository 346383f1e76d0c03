"""A table of results for a paper. It needs only the LaTeX package booktabs."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from exploration.evaluation.compare import Difference
from exploration.evaluation.pooling import AgentResults
from exploration.evaluation.tables import rounded_for_display
from exploration.metrics.descriptions import Better, describe_metric

_ARROWS = {Better.HIGHER: r" $\uparrow$", Better.LOWER: r" $\downarrow$", Better.NEITHER: ""}
#: Unlike `\textbf`, this bold face has digits as wide as the plain ones, so that a column stays aligned.
_BOLD = r"\fontseries{b}\selectfont"
_SMALL_NUMBERS_BELOW = 10  # A column of such numbers has three decimals, and any other has one.

_OPENING_QUOTE = re.compile(r'(?<![^ (\[=])"(?=\S)')
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # After a line break, these would be taken for its options.
    **{character: f"{{{character}}}" for character in "[]*"},
    **{character: f"${character}$" for character in "<>|"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    '"': "''",
    "\N{LEFT DOUBLE QUOTATION MARK}": "``",
    "\N{RIGHT DOUBLE QUOTATION MARK}": "''",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "`": r"\textasciigrave{}",
    "²": "$^2$",
    "°": r"$^\circ$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "\N{MICRO SIGN}": r"$\mu$",
    "\N{EN DASH}": "--",
    "\N{EM DASH}": "---",
}
#: The letters beyond ASCII that LaTeX's default font can set.
_ACCENTED_LETTERS = "àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿćčěğłńňőœřśşšůűźżžß"
#: The Greek letters that LaTeX has a command for, in the order of Unicode's.
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau upsilon phi "
    "chi psi omega"
)
_GREEK_LETTERS = {
    chr(ord("\N{GREEK SMALL LETTER ALPHA}") + index): f"$\\{name}$"
    for index, name in enumerate(_GREEK_NAMES.split())
    if name != "-"
}


class TableRow(NamedTuple):
    """One agent, or one setting of a sweep.

    Attributes:
        labels: the texts of the row's first columns.
        agent: its results.
        differences: its paired difference from the first row, for each metric that has one.
    """

    labels: Sequence[str]
    agent: AgentResults
    differences: Mapping[str, Difference]


class _Column(NamedTuple):
    """One metric's cells. Each list has one for each row."""

    heading: str
    means: list[str]
    differences: list[str]
    intervals: list[str]


def latex_table(
    label_headings: Sequence[str], rows: Sequence[TableRow], metrics: Sequence[str], unranked: Collection[str] = ()
) -> str:
    """Return a `tabular` with the rows' means, and below them their paired differences from the first row.

    A mean over several seeds has their standard deviation beside it. The best mean of each metric is in bold.

    Args:
        label_headings: the headings of the columns that name a row.
        rows: the rows.
        metrics: the metrics, one for each further column.
        unranked: the metrics whose definition differs between the rows, so that none is the best.
    """
    columns = [_column(rows, metric, is_ranked=metric not in unranked) for metric in metrics]
    lines = [
        "% This table needs \\usepackage{booktabs}. The best mean is in bold, and $\\pm$ gives the standard deviation",
        "% over seeds where there are several.",
        f"\\begin{{tabular}}{{{'l' * len(label_headings)}{'r' * len(metrics)}}}",
        r"\toprule",
        _line(label_headings, [column.heading for column in columns]),
        r"\midrule",
        *(_line(row.labels, [column.means[index] for column in columns]) for index, row in enumerate(rows)),
    ]
    compared = [index for index, row in enumerate(rows) if any(metric in row.differences for metric in metrics)]
    if compared:
        title = r"\emph{Paired difference from the first row, with its 95\% interval}"
        lines += [r"\midrule", f"\\multicolumn{{{len(label_headings) + len(metrics)}}}{{l}}{{{title}}} \\\\"]
    for index in compared:
        lines.append(_line(rows[index].labels, [column.differences[index] for column in columns]))
        intervals = [column.intervals[index] for column in columns]
        if any(intervals):
            lines.append(_line([""] * len(label_headings), intervals))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def escape(text: str) -> str:
    """Return LaTeX that prints a text. A character that the default font lacks is printed as its code, like U+4E2D."""
    one_line = " ".join(unicodedata.normalize("NFC", text).split())
    one_line = _OPENING_QUOTE.sub("\N{LEFT DOUBLE QUOTATION MARK}", one_line)
    # Two hyphens would be joined into a dash.
    return "{}".join("".join(map(_escape_character, part)) for part in one_line.replace("--", "-\n-").split("\n"))


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if (character.isascii() and character.isprintable()) or character in _ACCENTED_LETTERS + _ACCENTED_LETTERS.upper():
        return character
    return _GREEK_LETTERS.get(character, f"U+{ord(character):04X}")


def _line(labels: Sequence[str], cells: Sequence[str]) -> str:
    return " & ".join([*map(escape, labels), *cells]) + r" \\"


def _column(rows: Sequence[TableRow], metric: str, is_ranked: bool) -> _Column:
    """Return a metric's cells, which all have the same number of decimals and the same width after them."""
    description = describe_metric(metric)
    seed_means = {
        index: row.agent.means_by_seed(row.agent.values(metric))
        for index, row in enumerate(rows)
        if metric in row.agent.metrics
    }
    means = {index: float(rows[index].agent.values(metric).mean()) for index in seed_means}
    decimals = 3 if max(map(abs, means.values()), default=0) < _SMALL_NUMBERS_BELOW else 1
    spreads = {index: _number(values.std(ddof=1), decimals) for index, values in seed_means.items() if len(values) > 1}
    spread_length = max(map(len, spreads.values()), default=0)
    no_spread = f"\\phantom{{{_spread(max(spreads.values(), key=len), spread_length)}}}" if spreads else ""
    best = _best(means, description.better, decimals) if is_ranked else []

    column = _Column(escape(description.title) + _ARROWS[description.better], means=[], differences=[], intervals=[])
    for index, row in enumerate(rows):
        mean = _number(means[index], decimals) if index in means else "--"
        if index in best:
            mean = f"{{{_BOLD} {mean}}}"
        column.means.append(mean + (_spread(spreads[index], spread_length) if index in spreads else no_spread))
        difference = row.differences.get(metric)
        column.differences.append((_number(difference.mean, decimals, "$+$") if difference else "--") + no_spread)
        column.intervals.append(_interval(difference, decimals))
    return column


def _best(means: Mapping[int, float], better: Better, decimals: int) -> list[int]:
    """Return the rows whose mean, as it is printed, is the best. If all are alike, none is."""
    printed = {index: _rounded(mean, decimals) for index, mean in means.items()}
    if better is Better.NEITHER or len(set(printed.values())) < 2:
        return []
    best_mean = max(printed.values()) if better is Better.HIGHER else min(printed.values())
    return [index for index, mean in printed.items() if mean == best_mean]


def _number(value: float, decimals: int, plus_sign: str = "") -> str:
    """Return a number whose sign is set as mathematics, so that a minus does not become a hyphen."""
    rounded = _rounded(value, decimals)
    return f"{'$-$' if rounded < 0 else plus_sign}{abs(rounded):.{decimals}f}"


def _rounded(value: float, decimals: int) -> float:
    return float(rounded_for_display(np.array(value), decimals))


def _spread(number: str, length: int) -> str:
    padding = f"\\phantom{{{'0' * (length - len(number))}}}" if len(number) < length else ""
    return f"{{\\scriptsize\\,$\\pm$\\,{number}{padding}}}"


def _interval(difference: Difference | None, decimals: int) -> str:
    if difference is None or math.isnan(difference.interval[0]):
        return ""
    low, high = (_number(end, decimals, "$+$") for end in difference.interval)
    return f"{{\\scriptsize ({low} to {high})}}"
