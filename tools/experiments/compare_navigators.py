"""Compare the PointNav agents, with and without noise. Evaluations that are already in FOLDER are not run again."""

from __future__ import annotations

import argparse
from pathlib import Path

from cached_runs import Variant, evaluate_once
from tabulate import tabulate

from exploration.metrics.statistics import with_interval

AGENTS = ("frontier", "occant_depth", "pointnav_ddppo")
NOISES = ("none", "locobot")


def compare(folder: Path, scenes: list[str], episodes: int) -> None:
    """Print the success rate and the SPL of each agent under each kind of noise."""
    keys = {"ENV.TASK": "pointnav", "ENV.SCENES": scenes, "EVAL.EPISODES": episodes, "EVAL.VIEWS": 0}
    rows = []
    for agent in AGENTS:
        for noise in NOISES:
            evaluation = evaluate_once(Variant(agent, {"ENV.NOISE": noise}), keys, folder / f"{agent}-{noise}")
            metrics = evaluation.summary["metrics"]
            success = f"{metrics['success']['mean']:.3f}"
            spl = with_interval(metrics["spl"]["mean"], metrics["spl"]["ci95"], ".3f")
            rows.append([f"`{agent}`", f"`{noise}`", success, spl])
    print(tabulate(rows, ["agent", "noise", "`success`", "`spl`"], "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the evaluations are kept")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"], help="the scenes to evaluate in")
    parser.add_argument("--episodes", type=int, default=4, help="the number of episodes in each scene")
    compare(**vars(parser.parse_args()))
