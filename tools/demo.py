"""Train all three parts for a moment, and set the result beside the shipped agent and `frontier`."""

from __future__ import annotations

import argparse
from pathlib import Path

from exploration.cli import main

METRICS = ("coverage", "coverage_auc", "map_accuracy_m2", "iou", "collisions")


def explore(*words: object) -> None:
    print("\n$ explore", *words, flush=True)
    if status := main([str(word) for word in words]):
        raise SystemExit(status)


def demo(out: Path, steps: int) -> None:
    explore("train", "occant_depth", "--out", out / "run", "TRAIN.TOTAL_STEPS", steps)
    agents = {"frontier": "frontier", "shipped": "occant_depth", "just-trained": out / "run"}
    for name, agent in agents.items():
        test = ("--scenes", "generated:test:8", "--episodes", 1, "--steps", 500)
        explore("eval", agent, "--out", out / name, *test, "--overwrite")
        explore("viz", out / name, "--overwrite")
    explore("viz", out / "run", "--overwrite")
    evaluations = [out / name for name in agents]
    explore("compare", *evaluations, "--out", out / "comparison", "--overwrite", "--metrics", *METRICS)
    print("\nOpen in a browser:", *(out / name / "report.html" for name in (*agents, "run")), sep="\n  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=48_000)
    demo(**vars(parser.parse_args()))
