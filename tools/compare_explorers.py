"""Explorers against `frontier`, episode by episode. Evaluations that are already in FOLDER are not run again."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from tabulate import tabulate

from exploration.builders.stored import find_agent
from exploration.evaluation.evaluate import evaluate
from exploration.evaluation.files import folder_names, read_by_step, read_evaluation
from exploration.evaluation.statistics import bootstrap_interval

MAP_STEP = 500
CLASSICAL = ("GLOBAL.POLICY", "frontier", "LOCAL.POLICY", "follower")


def explorers(flat: str | None) -> dict[str, tuple[str, ...]]:
    return {
        "`frontier`": ("frontier",),
        "`random`": ("random",),
        "nearest frontier": ("frontier", "GLOBAL.POLICY", "nearest_frontier"),
        "`frontier`, anticipated map": ("occant_depth", *CLASSICAL),
        **({"`explore_flat`": (flat,)} if flat else {}),
        **{f"`{name}`": (name,) for name in ("ans_depth", "occant_depth", "oracle")},
    }


PARTS = {
    "`frontier`": ("frontier",),
    "`occant_depth`": ("occant_depth",),
    "... without its anticipator": ("occant_depth", "MAPPER.ANTICIPATOR", "none"),
    "... with dilation in its place": ("occant_depth", "MAPPER.ANTICIPATOR", "dilated"),
    "... with `frontier`'s goals": ("occant_depth", "GLOBAL.POLICY", "frontier"),
    "... with the follower": ("occant_depth", "LOCAL.POLICY", "follower"),
}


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
    low, high = bootstrap_interval(values - base, scenes) / base.mean()
    return (
        ""
        if values is base or (values == base).all()
        else f"{values.mean() / base.mean() - 1:+.1%} ({low:+.1%} to {high:+.1%})"
    )


def compare(
    folder: Path, scenes: list[str], episodes: int, noise: str, flat: str | None, parts: bool, workers: int | None
) -> None:
    keys: list[object] = ["ENV.SCENES", scenes, "EVAL.EPISODES", episodes, "ENV.NOISE", noise, "EVAL.VIEWS", 0]
    agents, rows, base = PARTS if parts else explorers(flat), [], None
    names = folder_names([" ".join([Path(words[0]).name, *words[1:]]) for words in agents.values()])
    for (title, words), name in zip(agents.items(), names):
        values, places = measured(words, keys, folder / f"{Path(scenes[0]).name}-{episodes}-{noise}" / name, workers)
        base = values if base is None else base
        auc, accuracy_m2, error_m2 = values.mean(axis=0)
        gains = [against(values[:, column], base[:, column], places) for column in (0, 1)]
        rows.append([title, f"{auc:.3f}", gains[0], f"{accuracy_m2:.1f}", gains[1], f"{error_m2 / accuracy_m2:.1%}"])
    headings = ["agent", "`coverage_auc`", "against `frontier`", "`map_accuracy_m2`", "against `frontier`", "error"]
    print(tabulate(rows, headings, "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"])
    parser.add_argument("--episodes", type=int, default=4, help="per scene")
    parser.add_argument("--noise", default="none")
    parser.add_argument("--flat", metavar="RUN", help="a run of explore_flat")
    parser.add_argument("--parts", action="store_true", help="take occant_depth's learned parts away one at a time")
    parser.add_argument("--workers", type=int)
    compare(**vars(parser.parse_args()))
