"""Compare evaluations with the first one, episode by episode."""

from __future__ import annotations

import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from exploration.runtime.locks import locked
from exploration.runtime.outputs import Output
from mapper.errors import InputError

if TYPE_CHECKING:
    from exploration.evaluation.comparison_table import ComparisonTable
    from exploration.evaluation.pooling import AgentResults

_TABLE_FILES = ("comparison.md", "comparison.tex", "comparison.csv")
_CURVE_FILES = ("curves.csv", "curve_differences.csv", "curves.png", "curves.pdf")


class _Pool(NamedTuple):
    """The evaluation folders of one agent."""

    name: str
    folders: list[Path]


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `explore compare`."""
    parser.add_argument(
        "folders",
        nargs="+",
        metavar="DIR",
        help="An evaluation's folder, or a sweep's for one setting. Write [NAME=]DIR,DIR,... to pool several seeds "
        "of one agent.",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FOLDER",
        help="The folder for the tables and curves. The default is `comparison` in the last DIR.",
    )
    parser.add_argument(
        "--json", action="store_true", help="Print the differences as JSON. Files are then written only with --out."
    )
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="KEY",
        help="Let the evaluations differ in this config key, as in a study of noise. This may be given several times.",
    )
    parser.add_argument(
        "--metrics",
        nargs="+",
        default=[],
        metavar="NAME",
        help="Show only these metrics in the printed, Markdown and LaTeX tables, and draw a figure for each.",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="Replace files in FOLDER even if you made or edited them."
    )


def run(arguments: Namespace) -> None:
    """Check that the evaluations are comparable, print their differences, and write the tables and curves."""
    from exploration.evaluation.comparability import check_comparable, leave_out_redefined_metrics
    from exploration.evaluation.comparison_table import ComparisonTable
    from exploration.evaluation.files import read_evaluation
    from exploration.evaluation.pooling import AgentResults

    if len(arguments.folders) < 2:
        raise InputError("Name two evaluations or more: the others are compared with the first.")
    pools = _with_distinct_names([_parse_pool(word) for word in arguments.folders])
    agents = [AgentResults(pool.name, [read_evaluation(folder) for folder in pool.folders]) for pool in pools]
    check_comparable(agents, arguments.allow)

    out = arguments.out
    if out is None and not arguments.json:
        out = pools[-1].folders[0] / "comparison"
    output = Output("compare", arguments.overwrite)
    if out is not None:
        _check_output_folder(out, output)

    leave_out_redefined_metrics(agents)
    table = ComparisonTable(agents, arguments.metrics)
    if arguments.json:
        print(_differences_as_json(table))
    else:
        print("\n\n".join(table.text(name) for name in table.differences))
    if out is not None:
        _write_files(table, agents, out, output)
        if not arguments.json:
            print(f"\nTables and curves: {out}")


def _check_output_folder(out: Path, output: Output) -> None:
    from exploration.evaluation.files import UNFINISHED

    if any((out / name).exists() for name in ("summary.json", "metrics.jsonl", UNFINISHED)):
        raise InputError(f"{out} holds an evaluation or a run, whose curves would be replaced. Choose another --out.")
    output.check(out / name for name in _TABLE_FILES + _CURVE_FILES)


def _differences_as_json(table: ComparisonTable) -> str:
    from exploration.metrics.statistics import interval_as_json

    content = {}
    for name, differences in table.differences.items():
        content[name] = {
            metric: {"difference": difference.mean, "ci95": interval_as_json(difference.interval)}
            for metric, difference in differences.items()
        }
    return json.dumps(content, indent=2)


def _write_files(table: ComparisonTable, agents: Sequence[AgentResults], out: Path, output: Output) -> None:
    from exploration.evaluation.compared_curves import compare_curves, write_compared_curves
    from exploration.viz.curves import save_figure
    from exploration.viz.paper_figures import (
        Point,
        comparison_figures,
        overview_figure,
        replacing_figures,
        save_figures,
    )

    curves = compare_curves(agents)
    points = [Point(agent.name, agent, table.differences.get(agent.name, {})) for agent in agents]
    with locked(out):
        with replacing_figures(output, out) as staging:
            table.write(staging)
            save_figures(comparison_figures(points, curves, table.paper_metrics), staging)
            if curves:
                write_compared_curves(staging, curves)
                save_figure(overview_figure(curves), staging / "curves")
            stale_files = [out / name for name in _CURVE_FILES if not (staging / name).exists()]
        # If no metric that has a curve is defined alike for all, the curves of an earlier comparison would mislead.
        output.remove(stale_files)


def _parse_pool(word: str) -> _Pool:
    """Parse [NAME=]DIR,DIR,... A folder that exists is taken as it is, even if its name holds "=" or ",".

    A NAME may hold "=" too. Without one, the agent is named after its first folder.
    """
    splits = [(word[:index], word[index + 1 :]) for index, character in enumerate(word) if character == "="]
    readings = [("", word), *splits]
    existing = [(name, text) for name, text in readings if _starts_with_folder(text)]
    name, folders_text = (existing or splits or readings)[0]
    folder_texts = [folders_text] if Path(folders_text).exists() else folders_text.split(",")
    named_folders = [Path(text) for text in folder_texts]
    # The path is made absolute so that "." and ".." get the names of their folders.
    default_name = Path(os.path.normpath(named_folders[0].absolute())).name
    return _Pool(name or default_name, [folder for named in named_folders for folder in _evaluations_in(named)])


def _starts_with_folder(text: str) -> bool:
    """Return whether a text is a folder, or a list DIR,DIR,... whose first folder exists."""
    first_part, _, _ = text.partition(",")
    return any(Path(candidate).is_dir() for candidate in (text, first_part) if candidate)


def _evaluations_in(folder: Path) -> list[Path]:
    """Return the evaluation of each seed if the folder is one setting of a sweep, and otherwise the folder itself."""
    if (folder / "summary.json").exists():
        return [folder]
    return sorted(path for path in folder.glob("seed-[0-9]*") if path.is_dir()) or [folder]


def _with_distinct_names(pools: Sequence[_Pool]) -> list[_Pool]:
    """Return the pools. Those that would share a name are named after the whole path of their first folder."""
    baseline, *others = pools
    other_names = [pool.name for pool in others]
    # The baseline has no entry in the JSON output. So if it shares a name with one other, only it is renamed.
    if baseline.name in other_names:
        path = str(baseline.folders[0])
        baseline = baseline._replace(name=f"{path} (first)" if path == baseline.name else path)

    renamed = [baseline]
    for pool in others:
        name = str(pool.folders[0]) if other_names.count(pool.name) > 1 else pool.name
        if any(earlier.name == name for earlier in renamed):
            raise InputError(f"{name} is given twice.")
        renamed.append(pool._replace(name=name))
    return renamed
