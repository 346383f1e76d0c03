"""What each part of a trained agent has learned, on buildings that it has not seen."""

from __future__ import annotations

import argparse
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from tabulate import tabulate
from yacs.config import CfgNode

from exploration.agents.hierarchical import Agent
from exploration.builders.agents import GLOBAL_POLICIES, build_agent
from exploration.builders.environments import plan_episodes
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

LEAST_RANGE_M = 0.6  # nearer waypoints are all but reached, or only there to be faced
STEPS_PER_WAYPOINT = 40  # an about-turn alone takes 18


@dataclass(frozen=True)
class HoldingPlanner(Planner):
    """A waypoint normally moves on at every step. This planner leaves those in `held` where they are."""

    held: dict[int, np.ndarray] = field(default_factory=dict)

    def waypoints(self, plans: Plans, costmap: Costmap, poses: np.ndarray, rows: np.ndarray) -> Waypoints:
        points = super().waypoints(plans, costmap, poses, rows).points
        for row, point in self.held.items():
            points[row] = point
        return Waypoints.seen_from(poses, points)


class WaypointTrials:
    """Holds each waypoint until the robot is truly within one step of it, or out of time."""

    name = "trials"

    def __init__(self, planner: HoldingPlanner) -> None:
        self._planner = planner
        self._trials: dict[int, tuple[np.ndarray, int, bool]] = {}
        #: Per trial: whether the waypoint was reached, and whether the straight line to it was open floor.
        self.outcomes: list[tuple[bool, bool]] = []

    def observe(self, transition: Transition) -> None:
        decision, before, after = transition.decision, transition.truth, transition.step.final_truth
        assert decision.waypoints is not None
        for row in transition.rows:
            step, point = transition.state.steps[row], decision.waypoints.points[row]
            if row not in self._trials and decision.waypoints.range_m[row] >= LEAST_RANGE_M:
                target = from_frame(before.poses[row], into_frame(decision.poses[row], point))
                layout = before.layouts[row].map
                x, y = cell_of(np.linspace(before.poses[row, :2], target, 60), layout.cell_m).T
                cells = layout.cells.take(np.ravel_multi_index((y, x), layout.cells.shape, mode="clip"))
                self._trials[row] = target, step + STEPS_PER_WAYPOINT - 1, bool((cells == FREE).all())
                self._planner.held[row] = point
            if row in self._trials:
                target, deadline, open_floor = self._trials[row]
                reached = bool(np.hypot(*(after.poses[row, :2] - target)) <= self._planner.robot.forward_m)
                if reached or step >= deadline:
                    self.outcomes.append((reached, open_floor))
                if reached or step >= deadline or transition.step.ended[row]:
                    del self._trials[row], self._planner.held[row]


def waypoint_shares(config: CfgNode, agent: Agent, episodes: list[Episode]) -> list[float]:
    planner = HoldingPlanner(agent.planner.robot, agent.planner.clearance_m, agent.planner.waypoint_m)
    trials = WaypointTrials(planner)
    run_episodes(config, replace(agent, planner=planner), episodes, [trials])
    reached, open_floor = np.array(trials.outcomes).T
    return [len(reached), reached.mean(), open_floor.mean(), reached[open_floor].mean()]


def check(run: str, scenes: list[str], episodes_per_scene: int, overrides: list[str]) -> None:
    config, agent = open_agent(run, ["ENV.SCENES", scenes, "EVAL.EPISODES", episodes_per_scene, *overrides])
    episodes, untrained = (
        plan_episodes(config),
        build_agent(config_from_text(load_checkpoint(Path(run)).config_text, run, ["DEVICE", config.DEVICE])),
    )
    if not (isinstance(agent, Agent) and isinstance(untrained, Agent)):
        raise SystemExit(f"{run} is not a hierarchical agent.")
    frames, trained_scores, untrained_scores = FrameScores(agent.mapper), Scorer(), Scorer()

    run_episodes(config, agent, episodes, [trained_scores, frames] if agent.mapper.anticipator else [trained_scores])
    if scores := frames.take():
        names = ("iou_free", "iou_occupied", "iou")
        maps = {"anticipator": "", "projection": "projection_"}
        table: list[list[object]] = [
            [kind, *(scores[prefix + name] for name in names)] for kind, prefix in maps.items()
        ]
        print(tabulate(table, ["egocentric map", *names], "github", floatfmt=".3f"), end="\n\n")

    run_episodes(config, replace(agent, global_policy=untrained.global_policy), episodes, [untrained_scores])
    table = []
    for name in ("coverage_auc", "explored_m2", "map_accuracy_m2"):
        after, before = (np.array([s.metrics[e][name] for e in episodes]) for s in (trained_scores, untrained_scores))
        low, high = bootstrap_interval(after - before, [episode.scene.name for episode in episodes])
        table.append([name, after.mean(), before.mean(), f"{low:.3f} to {high:.3f}"])
    headings = ["global policy", "trained", "untrained", "95% interval of the difference"]
    print(tabulate(table, headings, "github", floatfmt=".3f"), end="\n\n")

    frontier, firsts = GLOBAL_POLICIES["frontier"](config), [episode for episode in episodes if episode.number == 0]
    drivers = {
        "trained, own goals": agent,
        "trained, frontier goals": replace(agent, global_policy=frontier),
        "untrained, frontier goals": replace(agent, global_policy=frontier, local_policy=untrained.local_policy),
    }
    table = [[name, *waypoint_shares(config, driver, firsts)] for name, driver in drivers.items()]
    headings = ["local policy", "waypoints", "reached", "across open floor", "reached, of those"]
    print(tabulate(table, headings, "github", floatfmt=".3f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("overrides", nargs="*", default=[], metavar="KEY VALUE")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"])
    parser.add_argument("--episodes", dest="episodes_per_scene", type=int, default=2, help="per scene")
    check(**vars(parser.parse_args()))
