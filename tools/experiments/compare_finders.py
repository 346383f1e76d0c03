"""ObjectNav agents, episode by episode. Evaluations that are already in FOLDER are not run again."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from tabulate import tabulate

from exploration.builders.stored import find_agent
from exploration.evaluation.evaluate import evaluate
from exploration.evaluation.files import read_evaluation
from exploration.evaluation.tables import group_tables
from exploration.metrics.statistics import bootstrap_interval, with_interval

AGENTS = {
    "frontier": ("frontier", "ENV.TASK", "objectnav", "ENV.FURNISH", "true", "MAPPER.EGO_SIZE_M", "5"),
    "objectnav_frontier": ("objectnav_frontier",),
    "objectnav_semantic": ("objectnav_semantic",),
}


def compare(folder: Path, scenes: list[str], episodes: int, by_class: bool) -> None:
    keys, rows, earlier = ["ENV.SCENES", scenes, "EVAL.EPISODES", episodes, "EVAL.VIEWS", 0], [], list[np.ndarray]()
    for name, (agent, *own) in AGENTS.items():
        evaluate(find_agent(agent, [*own, *keys]), folder / name, overwrite=True, workers=None, again=False)
        evaluation = read_evaluation(folder / name)
        values, gains = evaluation.values, []
        for base in earlier:
            paired = values["spl"] - base
            gains.append(with_interval(paired.mean(), bootstrap_interval(paired, evaluation.scenes), "+.3f"))
        means = [f"{values[metric].mean():.{places}f}" for metric, places in (("success", 3), ("steps", 0), ("spl", 3))]
        rows.append([f"`{name}`", *means, *gains])
        earlier.append(values["spl"])
    headings = ["agent", "`success`", "`steps`", "`spl`", *(f"against `{name}`" for name in list(AGENTS)[:-1])]
    print(tabulate(rows, headings, "github", disable_numparse=True))
    if by_class:
        classes = [
            {key: row[key] for key in ("target", "success", "spl")} for row in group_tables(evaluation.summary)[-1]
        ]
        print("", tabulate(classes, "keys", "github", disable_numparse=True), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--scenes", nargs="+", default=["generated:test_homes"])
    parser.add_argument("--episodes", type=int, default=4, help="per scene")
    parser.add_argument("--by-class", action="store_true", help="also split the last agent's results")
    compare(**vars(parser.parse_args()))
