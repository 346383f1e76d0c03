"""Train `occant_depth` briefly, and compare the result and the best explorer, `lookahead_learned`, with `frontier`."""

from __future__ import annotations

import argparse
from pathlib import Path

from exploration.cli import main

METRICS = ("coverage", "coverage_auc", "map_accuracy_m2", "iou", "collisions")
TEST_EPISODES = ("--scenes", "generated:test:8", "--episodes", 1, "--steps", 500)


def explore(*words: object) -> None:
    """Print an `explore` command and run it. If it fails, exit with its status."""
    print("\n$ explore", *words, flush=True)
    status = main([str(word) for word in words])
    if status:
        raise SystemExit(status)


def demo(out: Path, steps: int) -> None:
    """Train for `steps` environment steps, then evaluate, draw and compare. Everything is written below `out`."""
    run = out / "run"
    explore("train", "occant_depth", "--out", run, "TRAIN.TOTAL_STEPS", steps)
    agents = {"frontier": "frontier", "lookahead_learned": "lookahead_learned", "just-trained": run}
    for name, agent in agents.items():
        explore("eval", agent, "--out", out / name, *TEST_EPISODES, "--overwrite")
        explore("viz", out / name, "--overwrite")
    explore("viz", run, "--overwrite")
    evaluations = [out / name for name in agents]
    explore("compare", *evaluations, "--out", out / "comparison", "--overwrite", "--metrics", *METRICS)
    print("\nOpen in a browser:")
    for folder in [*evaluations, run]:
        print(f"  {folder / 'report.html'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the run, the evaluations and the reports")
    parser.add_argument("--steps", type=int, default=48_000, help="the environment steps to train for")
    demo(**vars(parser.parse_args()))
