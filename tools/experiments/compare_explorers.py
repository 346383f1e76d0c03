"""Compare the shipped explorers with `frontier`, episode by episode.

Evaluations that are already in FOLDER are not run again.
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cached_runs import Variant, evaluate_once, train_once
from tabulate import tabulate

from exploration.evaluation.files import Evaluation, folder_names, read_by_step
from exploration.metrics.statistics import bootstrap_interval, with_interval

#: Maps are compared at this step, or at the last step of a shorter episode.
MAP_STEP = 500


class Scores(NamedTuple):
    """One agent's scores, each with a value for every episode. The two areas are those of the map at `MAP_STEP`."""

    coverage_auc: np.ndarray
    map_accuracy_m2: np.ndarray
    map_error_m2: np.ndarray


def explorers(flat_run: str | None) -> dict[str, Variant]:
    """Return the agents to compare, by the titles of their rows. `flat_run` is a run of `explore_flat`, if wanted."""
    variants = {
        "`frontier`": Variant("frontier"),
        "`lookahead`": Variant("lookahead"),
        "`lookahead`, told the layout": Variant("lookahead", {"LOOKAHEAD.LAYOUT": "truth"}),
        "`frontier`, egocentric window": Variant("frontier", {"MAPPER.METHOD": "window"}),
        "`random`": Variant("random"),
        "nearest frontier": Variant("frontier", {"GLOBAL.POLICY": "nearest_frontier"}),
        "`frontier`, anticipated map": Variant(
            "occant_depth", {"GLOBAL.POLICY": "frontier", "LOCAL.POLICY": "follower"}
        ),
    }
    if flat_run:
        variants["`explore_flat`"] = Variant(flat_run)
    for name in ("ans_depth", "occant_depth", "oracle"):
        variants[f"`{name}`"] = Variant(name)
    return variants


def read_scores(evaluation: Evaluation) -> Scores:
    """Return the scores of an evaluation's episodes."""
    curves = [read_by_step(evaluation.folder_of(episode)) for episode in evaluation.episodes]

    def at_map_step(metric: str) -> np.ndarray:
        return np.array([curve[metric][: MAP_STEP + 1][-1] for curve in curves], dtype=float)

    return Scores(
        coverage_auc=evaluation.values["coverage_auc"],
        map_accuracy_m2=at_map_step("map_accuracy_m2"),
        map_error_m2=at_map_step("map_error_m2"),
    )


def relative_gain(values: np.ndarray, baseline: np.ndarray, scenes: list[str]) -> str:
    """Return the gain over the baseline in percent, with its 95% interval, or nothing if the two are identical."""
    if (values == baseline).all():
        return ""
    interval = bootstrap_interval(values - baseline, scenes) / baseline.mean()
    return with_interval(values.mean() / baseline.mean() - 1, interval, "+.1%")


def compare(
    variants: Mapping[str, Variant], folder: Path, scenes: list[str], episodes: int, noise: str, workers: int | None
) -> None:
    """Evaluate the variants on the same episodes, and print a row for each. The first is the baseline."""
    keys = {"ENV.SCENES": scenes, "EVAL.EPISODES": episodes, "ENV.NOISE": noise, "EVAL.VIEWS": 0}
    setting_folder = folder / f"{Path(scenes[0]).name}-{episodes}-{noise}"
    names = folder_names([variant.description for variant in variants.values()])
    evaluations = [
        evaluate_once(variant, keys, setting_folder / name, workers) for variant, name in zip(variants.values(), names)
    ]
    baseline = read_scores(evaluations[0])
    rows = []
    for title, evaluation in zip(variants, evaluations):
        scores = read_scores(evaluation)
        row = [
            title,
            f"{scores.coverage_auc.mean():.3f}",
            relative_gain(scores.coverage_auc, baseline.coverage_auc, evaluation.scenes),
            f"{scores.map_accuracy_m2.mean():.1f}",
            relative_gain(scores.map_accuracy_m2, baseline.map_accuracy_m2, evaluation.scenes),
            f"{scores.map_error_m2.mean() / scores.map_accuracy_m2.mean():.1%}",
        ]
        rows.append(row)
    headings = ["agent", "`coverage_auc`", "against `frontier`", "`map_accuracy_m2`", "against `frontier`", "error"]
    print(tabulate(rows, headings, "github", disable_numparse=True))


def comparison_parser(description: str) -> argparse.ArgumentParser:
    """Return a parser for all arguments of `compare` but the variants."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where runs and evaluations are kept")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"], help="the scenes to evaluate in")
    parser.add_argument("--episodes", type=int, default=4, help="the number of episodes in each scene")
    parser.add_argument("--noise", default="none", help="the value of ENV.NOISE")
    parser.add_argument("--workers", type=int, help="the number of processes for each evaluation")
    return parser


if __name__ == "__main__":
    parser = comparison_parser(__doc__)
    parser.add_argument("--flat", action="store_true", help="also train explore_flat, which has no shipped weights")
    parser.add_argument("--only", default="", metavar="TEXT", help="beside `frontier`, only the rows with this text")
    arguments = vars(parser.parse_args())
    wanted_text = arguments.pop("only")
    with_flat = arguments.pop("flat")
    flat_run = train_once(arguments["folder"], "flat", "explore_flat", keys={}) if with_flat else None
    chosen = {
        title: variant
        for title, variant in explorers(flat_run).items()
        if title == "`frontier`" or wanted_text in title
    }
    compare(chosen, **arguments)
