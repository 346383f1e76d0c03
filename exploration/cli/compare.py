"""Compare evaluations with the first, episode by episode."""

from __future__ import annotations

import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from exploration.runtime.locks import locked
from exploration.runtime.outputs import Output
from mapper.errors import InputError

if TYPE_CHECKING:
    from exploration.evaluation.compare import Contender
    from exploration.evaluation.tables import ComparisonTable

_FILES = ("comparison.md", "comparison.tex", "comparison.csv", "curves.csv", "curves.png", "curves.pdf")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", metavar="DIR", help="an evaluation, or [NAME=]DIR,DIR,... to pool seeds")
    parser.add_argument(
        "--out", type=Path, metavar="FOLDER", help="for tables and curves (`comparison` in the last DIR)"
    )
    parser.add_argument(
        "--json", action="store_true", help="print the differences as JSON; write files only with --out"
    )
    parser.add_argument(
        "--allow", action="append", default=[], metavar="KEY", help="a condition that is meant to differ"
    )
    parser.add_argument("--metrics", nargs="+", default=[], metavar="NAME", help="for the Markdown and LaTeX tables")
    parser.add_argument("--overwrite", action="store_true", help="replace files in FOLDER that are yours, or edited")


def run(arguments: Namespace) -> None:
    from exploration.evaluation.compare import Contender, check_comparable, leave_out_redefined_metrics
    from exploration.evaluation.files import UNFINISHED, read_evaluation
    from exploration.evaluation.tables import ComparisonTable
    from exploration.metrics.statistics import interval_as_json

    if len(arguments.folders) < 2:
        raise InputError("Name two evaluations or more: the others are compared with the first.")
    pools = _named_pools(arguments.folders)
    contenders = [Contender(name, [read_evaluation(folder) for folder in pool]) for name, pool in pools.items()]
    check_comparable(contenders, arguments.allow)
    out = arguments.out or (None if arguments.json else contenders[-1].evaluations[0].folder / "comparison")
    if out is not None and any((out / name).exists() for name in ("summary.json", "metrics.jsonl", UNFINISHED)):
        raise InputError(f"{out} holds an evaluation or a run, whose curves would be replaced. Choose another --out.")
    output = Output("compare", arguments.overwrite)
    if out is not None:
        output.check(out / name for name in _FILES)
    leave_out_redefined_metrics(contenders)
    table = ComparisonTable(contenders, arguments.metrics)
    if arguments.json:
        found = {
            name: {
                metric: {"difference": one.mean, "ci95": interval_as_json(one.interval)} for metric, one in own.items()
            }
            for name, own in table.differences.items()
        }
        print(json.dumps(found, indent=2))
    else:
        print("\n\n".join(table.text(only=name) for name in table.differences))
    if out is not None:
        _write(table, contenders, out, output)
        if not arguments.json:
            print(f"\nTables and curves: {out}")


def _write(table: ComparisonTable, contenders: Sequence[Contender], out: Path, output: Output) -> None:
    from exploration.evaluation.curves import write_curves
    from exploration.viz.curves import curves_figure, save_figure

    curves = {contender.name: contender.curves() for contender in contenders}
    with locked(out), output.staging(out) as staging:
        table.write(staging)
        if any(curves.values()):
            write_curves(staging / "curves.csv", curves)
            save_figure(curves_figure(curves), staging / "curves")
        else:  # no metric with a curve has a common definition, and the curves of an earlier comparison would mislead
            output.remove(out / name for name in _FILES if name.startswith("curves."))


def _named_pools(words: Sequence[str]) -> dict[str, list[Path]]:
    """An agent is named after its folder; if two would share a name, after the whole path."""
    given = [_pool(word) for word in words]
    names = [name or Path(os.path.normpath(pool[0].absolute())).name for name, pool in given]
    pools: dict[str, list[Path]] = {}
    for index, (name, (_, pool)) in enumerate(zip(names, given)):
        if index == 0 and name in names[1:]:  # the first has no entry in the JSON, so it is the one to give way
            name = f"{name} (first)" if str(pool[0]) == name else str(pool[0])
        elif names[1:].count(name) > 1:
            name = str(pool[0])
        if name in pools:
            raise InputError(f"{name} is given twice.")
        pools[name] = pool
    return pools


def _pool(word: str) -> tuple[str, list[Path]]:
    if Path(word).exists():
        return "", [Path(word)]
    name, _, folders = word.partition("=") if "=" in word and not Path(word.split(",")[0]).exists() else ("", "", word)
    return name, [Path(one) for one in ([folders] if Path(folders).exists() else folders.split(","))]
