"""Measure exploration and navigation across floors. Evaluations that are already in FOLDER are not run again."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from cached_runs import Variant, evaluate_once
from tabulate import tabulate

COVERED = 0.9
EXPLORATION_STEPS = 2000
VARIANTS = {
    "explore": Variant("frontier", {"EVAL.EPISODE_STEPS": EXPLORATION_STEPS}),
    "pointnav": Variant("frontier", {"ENV.TASK": "pointnav"}),
    "objectnav": Variant("objectnav_frontier"),
}
COLUMNS = ["task", "scenes", "episodes", "succeeded", "mean `coverage`", "median steps", "`spl`"]


def measure(folder: Path, scenes: list[str], tasks: list[str], episodes: int, noise: str, workers: int | None) -> None:
    """Print a row for each task in each group of scenes. Exploration succeeds if it covers 90% of all floors."""
    rows = []
    for task in tasks:
        for group in scenes:
            name = Path(group).stem.removeprefix("generated:")
            keys = {"ROBOT.STAIRS": True, "ENV.SCENES": [group], "ENV.NOISE": noise, "EVAL.VIEWS": 0}
            keys["EVAL.EPISODES"] = episodes
            values = evaluate_once(VARIANTS[task], keys, folder / f"{task}-{name}-{noise}", workers).values
            if task == "explore":
                succeeded = values["coverage"] >= COVERED
                steps_to_90 = np.nan_to_num(values["steps_to_90"], nan=np.inf)
                figures = [f"{values['coverage'].mean():.3f}", f"{np.median(steps_to_90):.0f} to 90%", ""]
            else:
                succeeded = values["success"] > 0
                figures = ["", f"{np.median(values['steps']):.0f}", f"{values['spl'].mean():.2f}"]
            rows.append([task, name, len(succeeded), f"{succeeded.sum()} ({succeeded.mean():.0%})", *figures])
    print(tabulate(rows, COLUMNS, "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the evaluations are kept")
    parser.add_argument("--scenes", nargs="+", default=["generated:test_storeys"], help="each gets rows of its own")
    parser.add_argument("--tasks", nargs="+", choices=list(VARIANTS), default=["explore", "pointnav"])
    parser.add_argument("--episodes", type=int, default=2, help="the number of episodes in each scene")
    parser.add_argument("--noise", default="none", help="the value of ENV.NOISE")
    parser.add_argument("--workers", type=int, help="the number of processes")
    measure(**vars(parser.parse_args()))
