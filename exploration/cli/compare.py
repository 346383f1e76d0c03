"""Compare evaluations with the first, episode by episode."""

from __future__ import annotations

import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from mapper.errors import InputError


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


def run(arguments: Namespace) -> None:
    from exploration.evaluation.compare import Contender, check_comparable
    from exploration.evaluation.curves import write_curves
    from exploration.evaluation.files import UNFINISHED, read_evaluation
    from exploration.evaluation.tables import ComparisonTable

    if len(arguments.folders) < 2:
        raise InputError("Name two evaluations or more: the others are compared with the first.")
    pools = _named_pools(arguments.folders)
    contenders = [Contender(name, [read_evaluation(folder) for folder in pool]) for name, pool in pools.items()]
    check_comparable(contenders, arguments.allow)
    table = ComparisonTable(contenders, arguments.metrics)
    out = arguments.out or (None if arguments.json else contenders[-1].evaluations[0].folder / "comparison")
    if out is not None and any((out / name).exists() for name in ("summary.json", "metrics.jsonl", UNFINISHED)):
        raise InputError(f"{out} holds an evaluation or a run, whose curves would be replaced. Choose another --out.")
    if arguments.json:
        found = {
            name: {metric: {"difference": one.mean, "ci95": one.interval} for metric, one in own.items()}
            for name, own in table.differences.items()
        }
        print(json.dumps(found, indent=2))
    else:
        print("\n\n".join(table.text(only=name) for name in table.differences))
    if out is not None:
        from exploration.viz.curves import curves_figure, save_figure

        curves = {contender.name: contender.curves() for contender in contenders}
        table.write(out)
        write_curves(out / "curves.csv", curves)
        save_figure(curves_figure(curves), out / "curves")
        if not arguments.json:
            print(f"\nTables and curves: {out}")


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
