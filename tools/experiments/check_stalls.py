"""Count the episodes in which an explorer stalls, on robots with other sensors, turns, wheels and noise.

The exit status is 1 if any episode stalls. The manual's page on metrics defines `stalled`.
"""

from __future__ import annotations

import argparse
import sys
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import open_agent
from exploration.config.overrides import as_overrides
from exploration.evaluation.running import run_episodes
from exploration.rollout.loop import Transition

_AGENTS = ["frontier", "lookahead", "occant_depth"]
_LIDAR = "ENV.RANGE_SENSOR=lidar METRICS.FOV_DEG=360 METRICS.SIDE_M=3.25"
_SHORT_LIDAR = (
    "ENV.RANGE_SENSOR=lidar METRICS.FOV_DEG=360 METRICS.SIDE_M=2.5 METRICS.AHEAD_M=2.5 "
    "LIDAR.BEAMS=720 LIDAR.RANGE_M=2.5 MAPPER.EGO_SIZE_M=2.5"
)
_LOW_AND_WIDE = "ROBOT.RADIUS_M=0.18 CAMERA.MOUNT_HEIGHT_M=0.88 CAMERA.HFOV_DEG=79 CAMERA.MIN_DEPTH_M=0.5"
_VACUUM_CLEANER = "ROBOT.HEIGHT_M=0.1 ROBOT.RADIUS_M=0.17"
#: The overrides of each robot.
ROBOTS = {
    "the standard robot": "",
    "30° turns": "ROBOT.TURN_DEG=30",
    "45° turns, no sliding": "ROBOT.TURN_DEG=45 ROBOT.SLIDING=false",
    "low and wide, blind within 0.5 m, 30° turns, no sliding": f"{_LOW_AND_WIDE} ROBOT.TURN_DEG=30 ROBOT.SLIDING=false",
    "`locobot` noise": "ENV.NOISE=locobot",
    "`locobot` noise, no sliding": "ENV.NOISE=locobot ROBOT.SLIDING=false",
    "`rough` noise, 15° turns": "ENV.NOISE=rough ROBOT.TURN_DEG=15",
    "lidar": _LIDAR,
    "2.5 m lidar, no sliding": f"{_SHORT_LIDAR} ROBOT.SLIDING=false",
    "lidar, `rough` noise, 30° turns": f"{_LIDAR} ENV.NOISE=rough ROBOT.TURN_DEG=30",
    "camera at 0.6 m, tilted 20° down": "CAMERA.MOUNT_HEIGHT_M=0.6 CAMERA.PITCH_DOWN_DEG=20",
    "vacuum cleaner with a camera": _VACUUM_CLEANER,
    "vacuum cleaner with a lidar": f"{_VACUUM_CLEANER} {_LIDAR}",
    "camera and lidar": "ENV.RANGE_SENSOR=camera_and_lidar MAPPER.METHOD=rays",
    "among 5 people": "ENV.PEOPLE=5",
    "a fifth of all surfaces dark": "ENV.DARK_SHARE=0.2",
    "a fifth of the walls glass": "ENV.GLASS_SHARE=0.2",
}
#: A robot that stops with less coverage than this has given up early.
_DONE_COVERAGE = 0.9


class Outcome(NamedTuple):
    """How one episode went.

    Attributes:
        name: The scene's name and the episode's number.
        stalled: The episode's `stalled` metric.
        stopped_early: Whether the robot chose to stop while much of the building was still unseen.
        coverage_auc: The episode's `coverage_auc` metric.
    """

    name: str
    stalled: bool
    stopped_early: bool
    coverage_auc: float


class OutcomeRecorder:
    """A rollout observer that keeps the outcome of each episode."""

    name = "outcomes"

    def __init__(self) -> None:
        self.episodes: list[Outcome] = []

    def observe(self, transition: Transition) -> None:
        """Note the episodes that this step ended."""
        for row, result in transition.step.results.items():
            episode = transition.truth.episodes[row]
            stopped = bool(transition.step.terminated[row])
            outcome = Outcome(
                name=f"{episode.scene.name}-{episode.number}",
                stalled=bool(result.metrics["stalled"]),
                stopped_early=stopped and result.metrics["coverage"] < _DONE_COVERAGE,
                coverage_auc=result.metrics["coverage_auc"],
            )
            self.episodes.append(outcome)


def run_agent(agent_name: str, overrides: list[object]) -> list[Outcome]:
    """Run an agent's evaluation episodes, without writing any file."""
    config, agent = open_agent(agent_name, overrides)
    recorder = OutcomeRecorder()
    run_episodes(config, agent, plan_episodes(config), [recorder])
    return recorder.episodes


def check(agents: list[str], scenes: list[str], episodes: int, steps: int, seed: int) -> int:
    """Print a row for each agent and robot, and return the number of stalled episodes."""
    table = []
    stalls = 0
    for agent_name in agents:
        for index, (robot, robot_overrides) in enumerate(ROBOTS.items()):
            shared_keys = {
                "ENV.SCENES": scenes,
                "EVAL.MAX_EPISODES": episodes,
                "EVAL.EPISODE_STEPS": steps,
                "SEED": seed + index,  # This gives each robot starts of its own.
            }
            outcomes = run_agent(agent_name, [*as_overrides(shared_keys), *robot_overrides.split()])
            stalled = [outcome.name for outcome in outcomes if outcome.stalled]
            if stalled:
                print(f"{agent_name}, {robot}: {', '.join(stalled)} stalled.", file=sys.stderr)
            stalls += len(stalled)
            early = sum(outcome.stopped_early for outcome in outcomes)
            coverage_auc = np.mean([outcome.coverage_auc for outcome in outcomes])
            table.append([f"`{agent_name}`", robot, len(outcomes), len(stalled), early, coverage_auc])
    headings = ["agent", "robot", "episodes", "stalled", "stopped early", "`coverage_auc`"]
    print(tabulate(table, headings, "github", floatfmt=".3f"))
    return stalls


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="*", default=_AGENTS, help="configs or run folders")
    parser.add_argument("--scenes", nargs="+", default=["generated:val"], help="the scenes to evaluate in")
    parser.add_argument("--episodes", type=int, default=25, help="the number of episodes for each agent and robot")
    parser.add_argument("--steps", type=int, default=1000, help="the step limit of an episode")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first robot")
    num_stalls = check(**vars(parser.parse_args()))
    sys.exit(1 if num_stalls else 0)
