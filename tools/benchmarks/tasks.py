"""What a robot's step costs in a team, and with a semantic map, beside a plain one. The two take turns on one core."""

from __future__ import annotations

import argparse
import time
from collections.abc import Sequence

from tabulate import tabulate

from exploration.builders.environments import build_environments, plan_episodes
from exploration.builders.stored import open_agent
from exploration.envs.datasets.episodes import EpisodeQueue
from exploration.metrics.scorer import Scorer
from exploration.rollout.loop import Rollout
from exploration.runtime.machine import keep_freed_memory, limit_threads
from exploration.runtime.stopwatch import Stopwatch

ROWS = 32


def duel(sides: Sequence[Sequence[object]], steps: int) -> list[float]:
    """Microseconds for a robot's step of each, metrics included, while its batch is full."""
    rollouts = []
    for keys in sides:
        config, agent = open_agent("frontier", ["ENV.NUM_ENVS", ROWS, "EVAL.EPISODES", 100, *keys])
        episodes = EpisodeQueue(sorted(plan_episodes(config), key=lambda episode: episode.number))
        rollouts.append(
            Rollout(agent, build_environments(config, episodes, steps, agent.sensors), [Scorer()], Stopwatch())
        )
    seconds, taken = [0.0] * len(sides), [0] * len(sides)
    for _ in range(steps - 1):
        for index, rollout in enumerate(rollouts):
            start = time.process_time()
            taken[index] += rollout.advance()
            seconds[index] += time.process_time() - start
    return [1e6 * spent / count for spent, count in zip(seconds, taken)]


def benchmark(scenes: list[str], steps: int) -> None:
    limit_threads(1)
    keep_freed_memory()
    buildings, homes = ["ENV.SCENES", scenes], ["ENV.SCENES", "generated:test_homes"]
    pairs: dict[str, Sequence[Sequence[object]]] = {
        "in a team of four": (buildings, [*buildings, "ENV.NUM_AGENTS", 4, "ENV.NUM_ENVS", ROWS // 4]),
        "ObjectNav, with 21 classes": (homes, [*homes, "ENV.TASK", "objectnav"]),
    }
    rows = []
    for title, sides in pairs.items():
        duel(sides, 30)  # compiles the kernels
        plain, other = duel(sides, steps)
        rows.append([title, plain, other, other / plain])
    print(tabulate(rows, ["`frontier`", "plain, µs a step", "µs a step", "ratio"], "github", ("", ".0f", ".0f", ".2f")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", default=["generated:test:8"], help="for the team")
    parser.add_argument("--steps", type=int, default=400)
    benchmark(**vars(parser.parse_args()))
