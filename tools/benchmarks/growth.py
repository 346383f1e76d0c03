"""Measure how the cost of a step grows with the size of the building and the length of the episode, on one core."""

from __future__ import annotations

import argparse

from speed import evaluation_workload, measure
from tabulate import tabulate

from exploration.builders.episodes import build_scenes
from exploration.config import load_config
from exploration.config.overrides import as_overrides

SMALL_AREA_M2 = 200
LARGE_AREA_M2 = 2000


def step_cost(agent: str, scene: str, episodes: int, steps: int) -> float:
    """Return the cost of one step in warps (see speed.py), since the machine's speed may change between two calls."""
    keys = {
        "THREADS": 1,
        "DEVICE": "cpu",
        "ENV.SCENES": [scene],
        "EVAL.EPISODES": episodes,
        "EVAL.EPISODE_STEPS": steps,
    }
    return 1 / measure(evaluation_workload(agent, as_overrides(keys)))["steps per warp"]


def benchmark(scenes: list[str], episodes: int) -> None:
    """Print how much more a step costs in a large building than in a small one, and a long episode than a short one."""
    config = load_config("frontier", ["ENV.SCENES", scenes])
    areas_m2 = {scene.path: scene.rough_area_m2(config.ROBOT.RADIUS_M) for scene in build_scenes(config)}
    small = min(areas_m2, key=lambda path: abs(areas_m2[path] - SMALL_AREA_M2))
    large = min(areas_m2, key=lambda path: abs(areas_m2[path] - LARGE_AREA_M2))
    rows = []
    for agent in ("frontier", "occant_depth"):
        step_cost(agent, small, episodes, steps=10)  # This compiles the kernels.
        in_small = step_cost(agent, small, episodes, steps=1000)
        in_large = step_cost(agent, large, episodes, steps=1000)
        in_long_episode = step_cost(agent, large, episodes, steps=10_000)
        # The last column compares whole episodes, and the long one has ten times the steps.
        rows.append([f"`{agent}`", in_large / in_small, 10 * in_long_episode / in_large])
    headings = [
        "cost",
        f"a step in {areas_m2[large]:,.0f} against {areas_m2[small]:,.0f} m²",
        "10,000 against 1,000 steps",
    ]
    print(tabulate(rows, headings, "github", floatfmt=".2f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", default=["generated:test:200"], help="where to find the two buildings")
    parser.add_argument("--episodes", type=int, default=4, help="the number of episodes in each of the two buildings")
    benchmark(**vars(parser.parse_args()))
