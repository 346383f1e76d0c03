"""PointNav agents, with and without noise. Evaluations that are already in FOLDER are not run again."""

from __future__ import annotations

import argparse
from pathlib import Path

from tabulate import tabulate

from exploration.builders.stored import find_agent
from exploration.evaluation.evaluate import evaluate
from exploration.evaluation.files import read_evaluation
from exploration.metrics.statistics import with_interval

AGENTS = ("frontier", "occant_depth", "pointnav_ddppo")
NOISES = ("none", "locobot")


def compare(folder: Path, scenes: list[str], episodes: int) -> None:
    keys, rows = ["ENV.TASK", "pointnav", "ENV.SCENES", scenes, "EVAL.EPISODES", episodes, "EVAL.VIEWS", 0], []
    for agent in AGENTS:
        for noise in NOISES:
            out = folder / f"{agent}-{noise}"
            evaluate(find_agent(agent, [*keys, "ENV.NOISE", noise]), out, overwrite=True, workers=None, again=False)
            metrics = read_evaluation(out).summary["metrics"]
            spl = with_interval(metrics["spl"]["mean"], metrics["spl"]["ci95"], ".3f")
            success = f"{metrics['success']['mean']:.3f}"
            rows.append([f"`{agent}`", f"`{noise}`", success, spl])
    print(tabulate(rows, ["agent", "noise", "`success`", "`spl`"], "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"])
    parser.add_argument("--episodes", type=int, default=4, help="per scene")
    compare(**vars(parser.parse_args()))
