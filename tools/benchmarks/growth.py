"""How the cost of a step grows with the building and with the episode, on one core."""

from __future__ import annotations

import argparse

from speed import evaluation, measure
from tabulate import tabulate

from exploration.builders.environments import build_scenes
from exploration.config import load_config

SMALL_M2, LARGE_M2 = 200, 2000


def benchmark(scenes: list[str], episodes: int) -> None:
    config = load_config("frontier", ["ENV.SCENES", scenes])
    areas = {scene.path: scene.rough_area_m2(config.ROBOT.RADIUS_M) for scene in build_scenes(config)}
    small, large = (min(areas, key=lambda path: abs(areas[path] - size)) for size in (SMALL_M2, LARGE_M2))
    rows = []
    for agent in ("frontier", "occant_depth"):
        # The first compiles. In warps, since the machine's speed may change between the others.
        _, in_small, in_large, at_length = (
            1 / measure(evaluation(agent, ["THREADS", 1, "ENV.SCENES", [path], *keys]))["steps per warp"]
            for path, steps in ((small, 10), (small, 1000), (large, 1000), (large, 10_000))
            for keys in [["DEVICE", "cpu", "EVAL.EPISODES", episodes, "EVAL.EPISODE_STEPS", steps]]
        )
        rows.append([f"`{agent}`", in_large / in_small, 10 * at_length / in_large])
    headings = ["cost", f"a step in {areas[large]:,.0f} against {areas[small]:,.0f} m²", "10,000 against 1,000 steps"]
    print(tabulate(rows, headings, "github", floatfmt=".2f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", default=["generated:test:200"])
    parser.add_argument("--episodes", type=int, default=4, help="in each of the two buildings")
    benchmark(**vars(parser.parse_args()))
