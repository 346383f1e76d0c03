"""Explorers against `frontier`, episode by episode. Evaluations that are already in FOLDER are not run again."""

from __future__ import annotations

import argparse
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from tabulate import tabulate

from exploration.builders.stored import find_agent
from exploration.evaluation.evaluate import evaluate
from exploration.evaluation.files import folder_names, read_by_step, read_evaluation
from exploration.metrics.statistics import bootstrap_interval, with_interval

MAP_STEP = 500
CLASSICAL = ("GLOBAL.POLICY", "frontier", "LOCAL.POLICY", "follower")


def explorers(flat: str | None) -> dict[str, tuple[str, ...]]:
    return {
        "`frontier`": ("frontier",),
        "`random`": ("random",),
        "nearest frontier": ("frontier", "GLOBAL.POLICY", "nearest_frontier"),
        "`frontier`, anticipated map": ("occant_depth", *CLASSICAL),
        **({"`explore_flat`": (flat, "MAPPER.POSE", "scan")} if flat else {}),
        **{f"`{name}`": (name,) for name in ("ans_depth", "occant_depth", "oracle")},
    }


def trained(folder: Path, name: str, config: str, *keys: object) -> str:
    """A finished run. One that is in the folder already is resumed, or left as it is."""
    run = str(folder / "trained" / name)
    words = ["train", config, "--out", run, *map(str, keys), "THREADS", "1"]
    subprocess.run([sys.executable, "-m", "exploration", *words], stdout=sys.stderr, check=True)
    return run


def measured(
    words: tuple[str, ...], keys: list[object], out: Path, workers: int | None
) -> tuple[np.ndarray, list[str]]:
    """[episode, (coverage_auc, accuracy and error at MAP_STEP)], and the episodes' scenes."""
    evaluate(find_agent(words[0], [*words[1:], *keys]), out, overwrite=True, workers=workers, again=False)
    evaluation = read_evaluation(out)
    by_step = [read_by_step(evaluation.folder_of(episode)) for episode in evaluation.episodes]
    maps = [[one[name][: MAP_STEP + 1][-1] for name in ("map_accuracy_m2", "map_error_m2")] for one in by_step]
    return np.column_stack([evaluation.values["coverage_auc"], maps]), evaluation.scenes


def against(values: np.ndarray, base: np.ndarray, scenes: list[str]) -> str:
    if (values == base).all():
        return ""
    interval = bootstrap_interval(values - base, scenes) / base.mean()
    return with_interval(values.mean() / base.mean() - 1, interval, "+.1%")


def compare(
    agents: Mapping[str, tuple[str, ...]],
    folder: Path,
    scenes: list[str],
    episodes: int,
    noise: str,
    workers: int | None,
) -> None:
    """Each of `agents` is a config or a run, and its keys. All are held against the first."""
    keys: list[object] = ["ENV.SCENES", scenes, "EVAL.EPISODES", episodes, "ENV.NOISE", noise, "EVAL.VIEWS", 0]
    rows, base = [], None
    names = folder_names([" ".join([Path(words[0]).name, *words[1:]]) for words in agents.values()])
    for (title, words), name in zip(agents.items(), names):
        values, places = measured(words, keys, folder / f"{Path(scenes[0]).name}-{episodes}-{noise}" / name, workers)
        base = values if base is None else base
        auc, accuracy_m2, error_m2 = values.mean(axis=0)
        gains = [against(values[:, column], base[:, column], places) for column in (0, 1)]
        rows.append([title, f"{auc:.3f}", gains[0], f"{accuracy_m2:.1f}", gains[1], f"{error_m2 / accuracy_m2:.1%}"])
    headings = ["agent", "`coverage_auc`", "against `frontier`", "`map_accuracy_m2`", "against `frontier`", "error"]
    print(tabulate(rows, headings, "github", disable_numparse=True))


def common_arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"])
    parser.add_argument("--episodes", type=int, default=4, help="per scene")
    parser.add_argument("--noise", default="none")
    parser.add_argument("--workers", type=int)
    return parser


if __name__ == "__main__":
    parser = common_arguments(__doc__)
    parser.add_argument("--flat", action="store_true", help="also train explore_flat, which has no shipped weights")
    arguments = vars(parser.parse_args())
    flat = trained(arguments["folder"], "flat", "explore_flat") if arguments.pop("flat") else None
    compare(explorers(flat), **arguments)
