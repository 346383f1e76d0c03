"""Show what each part of a trained hierarchical agent has learned, in buildings that it has not seen.

There is one table each for the anticipator, the global policy and the local policy. Each compares the trained part
with what the agent would do without that training.
"""

from __future__ import annotations

import argparse
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tabulate import tabulate
from yacs.config import CfgNode

from exploration.agents.hierarchical import Agent
from exploration.builders.agents import GLOBAL_POLICIES, build_agent
from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import open_agent
from exploration.config import config_from_text
from exploration.envs.datasets.episodes import Episode
from exploration.evaluation.running import run_episodes
from exploration.metrics.frame_scores import FrameScores
from exploration.metrics.scorer import Scorer
from exploration.metrics.statistics import bootstrap_interval
from exploration.rollout.loop import Transition
from exploration.runtime.checkpoints import load_checkpoint
from mapper.frames import cell_of, from_frame, into_frame
from mapper.grid.occupancy import FREE
from policies.planning.costmap import Costmap
from policies.planning.planner import Planner, Plans, Waypoints

#: A closer waypoint starts no trial. It is almost reached, or is only there for the robot to turn towards.
MIN_WAYPOINT_RANGE_M = 0.6
#: The time limit of a trial. Turning round alone takes the standard robot 18 steps.
STEPS_PER_TRIAL = 40
#: The number of points at which the straight line to a waypoint is checked for obstacles.
LINE_SAMPLES = 60


@dataclass(frozen=True)
class HoldingPlanner(Planner):
    """A planner that can hold a robot's waypoint still. A normal planner moves it along the path at every step.

    Attributes:
        held: The waypoints to hold, by batch row, as (x, y) in metres in the map's frame.
    """

    held: dict[int, np.ndarray] = field(default_factory=dict)

    def waypoints(self, plans: Plans, costmap: Costmap, poses: np.ndarray, rows: np.ndarray) -> Waypoints:
        """Return the usual waypoints, with the held ones in their place."""
        points = super().waypoints(plans, costmap, poses, rows).points
        for row, point in self.held.items():
            points[row] = point
        return Waypoints.seen_from(poses, points)


class Trial(NamedTuple):
    """One attempt to reach a held waypoint.

    Attributes:
        target: The waypoint's true position, (x, y) in metres in the scene's frame.
        last_step: The step of the episode at which the attempt fails.
        across_open_floor: Whether the straight line from the robot to the waypoint was free of obstacles.
    """

    target: np.ndarray
    last_step: int
    across_open_floor: bool


class WaypointTrials:
    """A rollout observer that holds each waypoint until the robot is truly within one step of it, or out of time.

    Attributes:
        reached: For each finished trial, whether the robot reached its waypoint.
        across_open_floor: For each finished trial, whether the straight line to the waypoint was free.
    """

    name = "trials"

    def __init__(self, planner: HoldingPlanner) -> None:
        self.reached: list[bool] = []
        self.across_open_floor: list[bool] = []
        self._planner = planner
        self._trials: dict[int, Trial] = {}

    def observe(self, transition: Transition) -> None:
        """Start a trial for each robot that has none, and end those that are decided."""
        waypoints = transition.decision.waypoints
        assert waypoints is not None
        for row in transition.rows:
            if row not in self._trials and waypoints.range_m[row] >= MIN_WAYPOINT_RANGE_M:
                self._start_trial(transition, row, waypoints.points[row])
            if row in self._trials:
                self._end_trial_if_decided(transition, row)

    def _start_trial(self, transition: Transition, row: int, waypoint: np.ndarray) -> None:
        true_pose = transition.truth.poses[row]
        target = from_frame(true_pose, into_frame(transition.decision.poses[row], waypoint))
        layout = transition.truth.layouts[row].map
        x, y = cell_of(np.linspace(true_pose[:2], target, LINE_SAMPLES), layout.cell_m).T
        cells_on_line = layout.cells.take(np.ravel_multi_index((y, x), layout.cells.shape, mode="clip"))
        self._trials[row] = Trial(
            target=target,
            last_step=transition.state.steps[row] + STEPS_PER_TRIAL - 1,
            across_open_floor=bool((cells_on_line == FREE).all()),
        )
        self._planner.held[row] = waypoint

    def _end_trial_if_decided(self, transition: Transition, row: int) -> None:
        """Record a success or a timeout. A trial that the episode's end cuts short is dropped."""
        trial = self._trials[row]
        dx, dy = transition.step.final_truth.poses[row, :2] - trial.target
        reached = bool(np.hypot(dx, dy) <= self._planner.robot.forward_m)
        decided = reached or transition.state.steps[row] >= trial.last_step
        if decided:
            self.reached.append(reached)
            self.across_open_floor.append(trial.across_open_floor)
        if decided or transition.step.ended[row]:
            del self._trials[row]
            del self._planner.held[row]


def print_anticipator_table(scores: dict[str, float]) -> None:
    """Compare the anticipator's egocentric maps with the plain projection of depth, by IoU with the true layout."""
    metrics = ("iou_free", "iou_occupied", "iou")
    rows = [
        ["anticipator", *(scores[metric] for metric in metrics)],
        ["projection", *(scores[f"projection_{metric}"] for metric in metrics)],
    ]
    print(tabulate(rows, ["egocentric map", *metrics], "github", floatfmt=".3f"), end="\n\n")


def print_global_policy_table(trained: Scorer, untrained: Scorer, episodes: list[Episode]) -> None:
    """Compare the scores with the trained and the untrained global policy, episode by episode."""
    scene_names = [episode.scene.name for episode in episodes]
    rows = []
    for metric in ("coverage_auc", "explored_m2", "map_accuracy_m2"):
        after = np.array([trained.metrics[episode][metric] for episode in episodes])
        before = np.array([untrained.metrics[episode][metric] for episode in episodes])
        low, high = bootstrap_interval(after - before, scene_names)
        rows.append([metric, after.mean(), before.mean(), f"{low:.3f} to {high:.3f}"])
    headings = ["global policy", "trained", "untrained", "95% interval of the difference"]
    print(tabulate(rows, headings, "github", floatfmt=".3f"), end="\n\n")


def print_local_policy_table(config: CfgNode, trained: Agent, untrained: Agent, episodes: list[Episode]) -> None:
    """Compare how often the trained and the untrained local policy reach a waypoint that is held still."""
    frontier = GLOBAL_POLICIES["frontier"](config)
    agents = {
        "trained, own goals": trained,
        "trained, frontier goals": replace(trained, global_policy=frontier),
        "untrained, frontier goals": replace(trained, global_policy=frontier, local_policy=untrained.local_policy),
    }
    rows = []
    for title, agent in agents.items():
        planner = HoldingPlanner(agent.planner.robot, agent.planner.clearance_m, agent.planner.waypoint_m)
        trials = WaypointTrials(planner)
        run_episodes(config, replace(agent, planner=planner), episodes, [trials])
        reached = np.array(trials.reached)
        is_open = np.array(trials.across_open_floor)
        rows.append([title, len(reached), reached.mean(), is_open.mean(), reached[is_open].mean()])
    headings = ["local policy", "waypoints", "reached", "across open floor", "reached, of those"]
    print(tabulate(rows, headings, "github", floatfmt=".3f"))


def check(run: str, scenes: list[str], episodes_per_scene: int, overrides: list[str]) -> None:
    """Print the tables for the agent in the folder `run`."""
    config, trained = open_agent(run, ["ENV.SCENES", scenes, "EVAL.EPISODES", episodes_per_scene, *overrides])
    episodes = plan_episodes(config)
    # The run's own config has its seed, so this agent has the weights from which the run started.
    training_config = config_from_text(load_checkpoint(Path(run)).config_text, run, ["DEVICE", config.DEVICE])
    untrained = build_agent(training_config)
    if not (isinstance(trained, Agent) and isinstance(untrained, Agent)):
        raise SystemExit(f"{run} is not a hierarchical agent.")

    trained_scorer = Scorer()
    frame_scores = FrameScores(trained.mapper)
    if trained.mapper.anticipator:
        run_episodes(config, trained, episodes, [trained_scorer, frame_scores])
    else:
        run_episodes(config, trained, episodes, [trained_scorer])
    scores = frame_scores.take()
    if scores:
        print_anticipator_table(scores)

    untrained_scorer = Scorer()
    run_episodes(config, replace(trained, global_policy=untrained.global_policy), episodes, [untrained_scorer])
    print_global_policy_table(trained_scorer, untrained_scorer, episodes)

    first_in_each_scene = [episode for episode in episodes if episode.number == 0]
    print_local_policy_table(config, trained, untrained, first_in_each_scene)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run folder or a checkpoint")
    parser.add_argument("overrides", nargs="*", default=[], metavar="KEY VALUE", help="overrides of its config")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"], help="the scenes to evaluate in")
    parser.add_argument("--episodes", dest="episodes_per_scene", type=int, default=2, help="episodes in each scene")
    check(**vars(parser.parse_args()))
