"""An agent sees only its observations, and takes parts of a user's own."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from exploration.agents.goal_sources import GoalSource
from exploration.agents.traffic import NoTraffic
from exploration.builders.agents import AGENTS, RobotSetup, build_agent, build_flat_agent
from exploration.builders.environments import build_environments
from exploration.builders.stored import open_agent
from exploration.config import load_config
from exploration.envs.datasets.episodes import EpisodeQueue, evaluation_episodes
from exploration.envs.datasets.scenes import find_scenes
from exploration.envs.records import StepTruth
from exploration.rollout.loop import Rollout
from exploration.runtime.stopwatch import Stopwatch
from mapper.errors import InputError
from mapper.frames import from_frame
from mapper.robot import LEFT, STOP, Robot
from mapper.sensors.camera import Camera
from policies.goals import Goals
from policies.planning.planner import Waypoints
from tests.support.worlds import Watcher, build, run


class Scrambled:
    """Environments whose truth and rewards are nonsense, or, as a check of the test itself, whose depth is."""

    def __init__(self, envs, scrambled_part):
        self.envs = envs
        self.scrambled_part = scrambled_part
        self.send = envs.send
        self.rng = np.random.default_rng(0)
        self.other_layout = find_scenes(["generated:val/7"])[0].load(0.1)

    def reset(self):
        return self.scramble(self.envs.reset())

    def receive(self):
        return self.scramble(self.envs.receive())

    def scramble(self, step):
        if self.scrambled_part == "depth":
            observation = {**step.observation, "depth": step.observation["depth"] * 0.5}
            return replace(step, observation=observation, final_observation=observation)
        if self.scrambled_part == "truth":
            poses, starts = self.rng.normal(size=(2, *step.truth.poses.shape))
            layouts = dict.fromkeys(step.truth.layouts, self.other_layout)
            truth = replace(step.truth, layouts=layouts, poses=poses, starts=starts, collided=poses[:, 0] > 0)
            return replace(step, ground_truth=StepTruth(current=truth, final=truth), reward=poses[:, 1])
        return step


def actions_of(name, scrambled_part):
    config, agent = open_agent(name, ["ENV.NUM_ENVS", 2])
    episodes = evaluation_episodes(find_scenes(["generated:val:3"]), 1, 0)
    envs = Scrambled(build_environments(config, EpisodeQueue(episodes), 60), scrambled_part)
    actions = []
    watcher = Watcher(lambda transition: actions.append(transition.decision.actions.tolist()))
    rollout = Rollout(agent, envs, [watcher], Stopwatch())
    while rollout.running:
        rollout.advance()
    return actions


@pytest.mark.parametrize("learned", [False, True])
def test_actions_do_not_change_when_the_truth_is_scrambled(learned, tiny_run):
    name = str(tiny_run) if learned else "frontier"
    unscrambled = actions_of(name, None)
    assert actions_of(name, "truth") == unscrambled
    assert actions_of(name, "depth") != unscrambled


class ReturnHome(GoalSource):
    """Leaves the first 40 steps to the global policy, and then sends the robot back to stop where it started."""

    sensors = frozenset({"rgb"})

    def new_state(self, num_robots):
        return np.full(num_robots, -1000)

    def reset(self, frames, rows):
        frames[rows] = 0

    def update(self, frames, task, grids, map_update, rows):
        frames[rows] += 1
        return rows[frames[rows] == 41]

    def choose(self, frames, situation, rows):
        assert "rgb" in situation.observation
        late_rows = rows[frames[rows] > 40]
        if len(late_rows) == 0:
            return None
        return Goals(late_rows, np.zeros((len(late_rows), 2)), max_steps=10, stop_within_m=0.2)


def test_a_goal_source_takes_over_from_the_global_policy_when_it_wants_to():
    def with_source(agent):
        return replace(agent, goal_sources=[ReturnHome()])

    def run_with_colour(change_agent):
        return run(build(14, 8), (3, 3, 0), 150, ["ENV.SENSORS", "rgb"], change_agent=change_agent)

    explored = run_with_colour(None)
    returned = run_with_colour(with_source)
    assert returned["actions"][:40] == explored["actions"][:40]
    assert np.hypot(*(returned["poses"][39, :2] - 3)) > 1
    assert returned["actions"][-1] == STOP
    assert returned["poses"][-1, :2] == pytest.approx([3, 3], abs=0.2)
    assert "rgb" in with_source(build_agent(load_config("frontier"))).sensors


class AlwaysSwerving(NoTraffic):
    """Traffic rules that put every waypoint to the robot's left."""

    def steer(self, waypoints, costmap, poses, rows):
        return Waypoints.seen_from(poses, from_frame(poses, np.array([0.0, 1.0])))


def test_the_traffic_rules_have_the_last_word_on_the_waypoint():
    def with_rules(agent):
        return replace(agent, traffic=AlwaysSwerving(Robot()))

    assert run(build(14, 8), (3, 3, 0), 20, change_agent=with_rules)["actions"] == [LEFT] * 20


def test_a_registered_agent_is_told_of_the_real_robot_and_its_weights_depend_on_the_seed(monkeypatch):
    setups = []

    def build_mine(config, setup):
        setups.append(setup)
        agent = build_flat_agent(config, setup)
        torch.nn.init.normal_(agent.network.actor.weight)
        return agent

    def weights(seed):
        config = load_config("explore_flat", ["MODE", "mine", "SEED", seed, "DEVICE", "cpu"])
        return build_agent(config, camera, real_robot=True).network.actor.weight

    monkeypatch.setitem(AGENTS, "mine", build_mine)
    camera = Camera(64, 64)
    assert torch.equal(weights(seed=1), weights(seed=1))
    assert not torch.equal(weights(seed=1), weights(seed=2))
    assert setups[0] == RobotSetup(Robot(), camera, wheels_slip=True, odometry_drifts=True)


def test_a_mode_that_is_not_registered_is_refused_with_those_that_are():
    with pytest.raises(InputError, match="MODE must be hierarchical or flat, not 'flatt'"):
        build_agent(load_config("frontier", ["MODE", "flatt"]))
