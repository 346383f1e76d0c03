"""Compare the ObjectNav agents, episode by episode. Evaluations that are already in FOLDER are not run again."""

from __future__ import annotations

import argparse
from pathlib import Path

from cached_runs import Variant, evaluate_once
from tabulate import tabulate

from exploration.evaluation.files import Evaluation
from exploration.evaluation.tables import group_tables
from exploration.metrics.statistics import bootstrap_interval, with_interval

VARIANTS = {
    "frontier": Variant("frontier", {"ENV.TASK": "objectnav", "ENV.FURNISH": True, "MAPPER.EGO_SIZE_M": 5}),
    "objectnav_frontier": Variant("objectnav_frontier"),
    "objectnav_semantic": Variant("objectnav_semantic"),
}


def spl_gain(evaluation: Evaluation, baseline: Evaluation) -> str:
    """Return the mean gain in SPL over the baseline on the same episodes, with its 95% interval."""
    gains = evaluation.values["spl"] - baseline.values["spl"]
    return with_interval(gains.mean(), bootstrap_interval(gains, evaluation.scenes), "+.3f")


def print_by_class(evaluation: Evaluation) -> None:
    """Print an agent's success and SPL for each target class."""
    by_target = group_tables(evaluation.summary)[-1]
    rows = [{column: row[column] for column in ("target", "success", "spl")} for row in by_target]
    print(tabulate(rows, "keys", "github", disable_numparse=True))


def compare(folder: Path, scenes: list[str], episodes: int, by_class: bool) -> None:
    """Print a row for each agent, with its gain over each agent above it."""
    keys = {"ENV.SCENES": scenes, "EVAL.EPISODES": episodes, "EVAL.VIEWS": 0}
    evaluations: list[Evaluation] = []
    rows = []
    for name, variant in VARIANTS.items():
        evaluation = evaluate_once(variant, keys, folder / name)
        values = evaluation.values
        means = [f"{values['success'].mean():.3f}", f"{values['steps'].mean():.0f}", f"{values['spl'].mean():.3f}"]
        gains = [spl_gain(evaluation, earlier) for earlier in evaluations]
        rows.append([f"`{name}`", *means, *gains])
        evaluations.append(evaluation)
    headings = ["agent", "`success`", "`steps`", "`spl`"]
    headings += [f"against `{name}`" for name in list(VARIANTS)[:-1]]
    print(tabulate(rows, headings, "github", disable_numparse=True))
    if by_class:
        print()
        print_by_class(evaluations[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the evaluations are kept")
    parser.add_argument("--scenes", nargs="+", default=["generated:test_homes"], help="the scenes to evaluate in")
    parser.add_argument("--episodes", type=int, default=4, help="the number of episodes in each scene")
    parser.add_argument("--by-class", action="store_true", help="also split the last agent's results by target class")
    compare(**vars(parser.parse_args()))
