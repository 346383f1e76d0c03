from dataclasses import replace

import numpy as np

from exploration.builders.agents import build_agent
from exploration.builders.environments import build_environments
from exploration.config import load_config
from exploration.envs.datasets.episodes import Episode, EpisodeQueue
from exploration.rollout.loop import Rollout
from exploration.runtime.stopwatch import Stopwatch
from mapper.robot import Robot
from policies.goals import Goals, choose_without_side_effects
from policies.goals.frontier import FrontierGoals
from policies.goals.random import RandomGoals
from policies.goals.state import GlobalPolicyState, GrowingLayer
from policies.goals.viewpoints.finder import ViewpointFinder, ViewpointSettings
from policies.goals.viewpoints.state import ViewpointState
from tests.support.costmaps import costmap_of, grids_of
from tests.support.situations import partly_mapped_building
from tests.support.worlds import ONE, Fixed, build


class GoalCounts(GlobalPolicyState):
    def __init__(self, num_robots, sharing):
        self.counts = np.zeros(num_robots, int)

    def reset(self, rows):
        self.counts[rows] = 0


class CountingPolicy:
    """A user's policy, which remembers how many goals it has chosen in the episode."""

    network = None

    def __init__(self):
        self.counts_seen = []

    def choose(self, situation, rows):
        state = situation.states.get(GoalCounts)
        self.counts_seen.extend(state.counts[rows].tolist())
        state.counts[rows] += 1
        return Goals(rows, situation.poses[rows, :2] + [1, 0], max_steps=1)


def frontier_policy():
    return FrontierGoals(ViewpointFinder(Robot(), 3.25, 0.46, ViewpointSettings()))


def test_a_users_state_lasts_for_an_episode_and_is_reset_for_the_next():
    config = load_config("frontier", ["ENV.NUM_ENVS", 1, "DEVICE", "cpu"])
    policy = CountingPolicy()
    agent = replace(build_agent(config), global_policy=policy)
    episodes = [Episode(Fixed(build(20, 20), (5, 10, 0)), number, config.SEED) for number in range(2)]
    steps_per_episode = 3
    environments = build_environments(config, EpisodeQueue(episodes), steps_per_episode, agent.sensors)
    rollout = Rollout(agent, environments, [], Stopwatch())
    while rollout.running:
        rollout.advance()
    assert policy.counts_seen == [0, 1, 2, 0, 1, 2]


def test_choosing_without_side_effects_leaves_a_users_state_as_it_was():
    situation = partly_mapped_building(0)
    policy = CountingPolicy()
    policy.choose(situation, ONE)
    choose_without_side_effects(policy, situation, ONE)
    policy.choose(situation, ONE)
    assert policy.counts_seen == [0, 1, 1]


def test_choosing_without_side_effects_uses_up_no_random_numbers():
    situation = partly_mapped_building(0)
    trial = choose_without_side_effects(RandomGoals(), situation, ONE)
    assert (trial.points == RandomGoals().choose(situation, ONE).points).all()


def test_choosing_without_side_effects_leaves_the_viewpoints_state_as_it_was():
    situation = partly_mapped_building(0)
    policy = frontier_policy()
    policy.choose(situation, ONE)
    layers = [layer.over(situation.costmap, 0) for layer in vars(situation.states.get(ViewpointState)).values()]
    before = [layer.copy() for layer in layers]
    turned_round = replace(situation, poses=situation.poses + np.array([0, 0, np.pi]))

    choose_without_side_effects(policy, turned_round, ONE)
    assert all(map(np.array_equal, layers, before))
    policy.choose(turned_round, ONE)
    assert not all(map(np.array_equal, layers, before))


def test_the_frontier_policy_leaves_the_costmap_as_it_was():
    situation = partly_mapped_building(0)
    before = situation.costmap.layers[0].copy()
    frontier_policy().choose(situation, ONE)
    assert (situation.costmap.layers[0] == before).all()


def test_a_growing_layer_keeps_its_values_in_place_when_the_map_grows():
    grids = grids_of(np.zeros((40, 40), bool))
    costmap = costmap_of(grids)
    point = np.array([1.05, 0.55])
    layer = GrowingLayer(1, np.int32)
    small = layer.over(costmap, 0)
    small.flat[costmap.index_of(0, point)] = 7

    grids.make_room(ONE, np.array([[-500, -300, 40, 40]]))
    costmap.update(grids, grids.written, ONE)
    grown = layer.over(costmap, 0)
    assert grown.size > small.size
    assert grown.flat[costmap.index_of(0, point)] == grown.sum() == 7

    layer.reset(ONE)
    assert not layer.over(costmap, 0).any()
