"""What more robots gain, and what coordinating them does. Evaluations that are already in FOLDER are not run again."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from tabulate import tabulate

from exploration.builders.stored import find_agent
from exploration.evaluation.evaluate import evaluate
from exploration.evaluation.files import Evaluation, folder_names, read_evaluation
from exploration.metrics.statistics import bootstrap_interval, with_interval

UNCOORDINATED = ("TEAM.SHARED_MAP", "false", "TEAM.ASSIGN", "false")
AGENTS = {
    "`frontier`, uncoordinated": ("frontier", *UNCOORDINATED),
    "`occant_depth`, uncoordinated": ("occant_depth", *UNCOORDINATED),
    "`frontier`": ("frontier",),
    "`team`": ("team",),
}


def measured(folder: Path, words: tuple[str, ...], robots: int, keys: list[object]) -> Evaluation:
    out = folder / folder_names([" ".join([*words, str(robots)])])[0]
    agent = find_agent(words[0], [*words[1:], *keys, "ENV.NUM_AGENTS", robots])
    evaluate(agent, out, overwrite=True, workers=None, again=False)
    return read_evaluation(out)


def row_of(evaluation: Evaluation, alone: Evaluation, uncoordinated: Evaluation) -> list[str]:
    metrics, values = evaluation.summary["metrics"], evaluation.values
    gains = values["coverage_auc"] - uncoordinated.values["coverage_auc"]
    gain = with_interval(gains.mean(), bootstrap_interval(gains, evaluation.scenes), "+.3f")
    return [
        f"{metrics['steps_to_90']['mean']:.0f}",
        f"{metrics['steps_to_90']['mean'] / alone.summary['metrics']['steps_to_90']['mean']:.2f}",
        f"{metrics['steps_to_90']['reached']:.0%}",
        f"{np.mean(values['coverage_auc']):.3f}",
        "" if evaluation is uncoordinated else gain,
        f"{metrics['overlap']['mean']:.2f}" if "overlap" in metrics else "",
    ]


def compare(folder: Path, scenes: list[str], match: str, episodes: int, steps: int, robots: list[int]) -> None:
    named = [str(path) for one in scenes for path in sorted(Path(one).glob(match))] if match else scenes
    keys: list[object] = ["ENV.SCENES", named, "EVAL.EPISODES", episodes, "EVAL.EPISODE_STEPS", steps, "EVAL.VIEWS", 0]
    alone = measured(folder, ("frontier",), 1, keys)
    rows = [["`frontier`", "1", *row_of(alone, alone, alone)]]
    for count in robots:
        teams = [measured(folder, words, count, keys) for words in AGENTS.values()]
        rows += [[title, str(count), *row_of(one, alone, teams[0])] for title, one in zip(AGENTS, teams)]
    headings = ["agent", "robots", "`steps_to_90`", "against one", "reached", "`coverage_auc`", "against the first"]
    print(tabulate(rows, [*headings, "`overlap`"], "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"])
    parser.add_argument("--match", default="", metavar="GLOB", help="only these, of the folders' contents")
    parser.add_argument("--episodes", type=int, default=4, help="per scene")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--robots", type=int, nargs="+", default=[2, 4])
    compare(**vars(parser.parse_args()))
