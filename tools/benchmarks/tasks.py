"""Measure what a robot's step costs in a team, and with a semantic map, compared with a plain step.

The two setups of each comparison take turns on one core, so that a change in the machine's speed affects both alike.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Sequence

from tabulate import tabulate

from exploration.builders.environments import build_environments
from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import open_agent
from exploration.envs.datasets.episodes import EpisodeQueue
from exploration.metrics.scorer import Scorer
from exploration.rollout.loop import Rollout
from exploration.runtime.machine import keep_freed_memory, limit_threads
from exploration.runtime.stopwatch import Stopwatch

NUM_ROBOTS = 32
TEAM_SIZE = 4
WARM_UP_STEPS = 30


def frontier_rollout(overrides: Sequence[object], steps: int) -> Rollout:
    """Return a rollout of `frontier`, with metrics, that has enough episodes to keep its batch full."""
    config, agent = open_agent("frontier", ["ENV.NUM_ENVS", NUM_ROBOTS, "EVAL.EPISODES", 100, *overrides])
    # In this order, the batch is spread over all the scenes.
    episodes = EpisodeQueue(sorted(plan_episodes(config), key=lambda episode: episode.number))
    environments = build_environments(config, episodes, steps, agent.sensors)
    return Rollout(agent, environments, [Scorer()], Stopwatch())


def microseconds_per_step(setups: Sequence[Sequence[object]], steps: int) -> list[float]:
    """Return the CPU time of one robot's step for each setup, which is a list of overrides."""
    rollouts = [frontier_rollout(overrides, steps) for overrides in setups]
    seconds = [0.0] * len(setups)
    robot_steps = [0] * len(setups)
    for _ in range(steps - 1):
        for index, rollout in enumerate(rollouts):
            start = time.process_time()
            robot_steps[index] += rollout.advance()
            seconds[index] += time.process_time() - start
    return [1e6 * total / count for total, count in zip(seconds, robot_steps)]


def benchmark(scenes: list[str], steps: int) -> None:
    """Print a row for teams and a row for ObjectNav."""
    limit_threads(1)
    keep_freed_memory()
    buildings = ["ENV.SCENES", scenes]
    teams = [*buildings, "ENV.NUM_AGENTS", TEAM_SIZE, "ENV.NUM_ENVS", NUM_ROBOTS // TEAM_SIZE]
    homes = ["ENV.SCENES", "generated:test_homes"]
    objectnav = [*homes, "ENV.TASK", "objectnav"]
    comparisons: dict[str, Sequence[Sequence[object]]] = {
        "in a team of four": (buildings, teams),
        "ObjectNav, with 21 classes": (homes, objectnav),
    }
    rows = []
    for title, setups in comparisons.items():
        microseconds_per_step(setups, WARM_UP_STEPS)  # This compiles the kernels.
        plain_us, task_us = microseconds_per_step(setups, steps)
        rows.append([title, plain_us, task_us, task_us / plain_us])
    headings = ["`frontier`", "plain, µs a step", "µs a step", "ratio"]
    print(tabulate(rows, headings, "github", floatfmt=("", ".0f", ".0f", ".2f")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", default=["generated:test:8"], help="the scenes for the team")
    parser.add_argument("--steps", type=int, default=400, help="the number of steps that each setup is timed for")
    benchmark(**vars(parser.parse_args()))
