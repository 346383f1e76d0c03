"""Train all three parts for a moment, and set the result beside `frontier` and `random`."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from tabulate import tabulate

from exploration.cli import main
from exploration.evaluation.files import read_drawing, read_results
from exploration.viz.curves import coverage_figure
from exploration.viz.report import write_report

COLUMNS = ("coverage", "coverage_auc", "explored_m2", "map_accuracy_m2", "iou", "collisions")


def explore(*words: object) -> None:
    print("\n$ explore", *words, flush=True)
    if status := main([str(word) for word in words]):
        raise SystemExit(status)


def demo(out: Path, steps: int) -> None:
    explore("train", "occant_depth", "--out", out / "run", "TRAIN.TOTAL_STEPS", steps)
    table, curves = [], {}
    for name, agent in {"random": "random", "occant_depth": out / "run", "frontier": "frontier"}.items():
        test = ("--scenes", "generated:test:8", "--episodes", 1, "--steps", 500)
        explore("eval", agent, "--out", out / name, *test, "--overwrite")
        write_report(out / name)
        rows, summary = read_results(out / name)
        table.append([name, *(summary["metrics"][column]["mean"] for column in COLUMNS)])
        curves[name] = np.array([read_drawing(out / name / "episodes" / row["episode"]).coverage for row in rows])
    coverage_figure(curves).savefig(out / "coverage.png")
    print(f"\n500 steps in each of 8 unseen buildings, after {steps:,} steps of training:\n")
    print(tabulate(table, ["agent", *COLUMNS], floatfmt=".2f"))
    print(f"\nCurves: {out / 'coverage.png'}\nMaps:  ", *(out / name / "report.html" for name in curves))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=48_000)
    demo(**vars(parser.parse_args()))
