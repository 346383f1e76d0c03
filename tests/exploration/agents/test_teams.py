import itertools

import numpy as np
import pytest
import torch
from pettingzoo.test import parallel_api_test, parallel_seed_test

from exploration.builders.agents import build_agent
from exploration.builders.environments import build_environments
from exploration.cli import main
from exploration.config import load_config
from exploration.envs.datasets.episodes import Episode, EpisodeQueue
from exploration.envs.explore import Explore
from exploration.envs.records import Start
from exploration.evaluation.recording import read_episode_recording
from exploration.metrics.maps import agent_map, map_metrics
from exploration.metrics.scorer import Scorer
from exploration.parallel_env import TeamEnv
from exploration.rollout.loop import Rollout
from exploration.runtime.stopwatch import Stopwatch
from exploration.training.run import train
from mapper.errors import InputError
from mapper.frames import into_frame
from mapper.grid.occupancy import FREE
from mapper.kernels import set_kernel_threads
from mapper.robot import FORWARD, STOP
from policies.goals import Goals
from policies.networks.teammates import TeammateEncoder
from tests.support.evaluating import evaluate, table
from tests.support.worlds import TINY, Fixed, Watcher, build, class_at, logged

ROOMS = build(14, 8, blocks=[(4, 2, 4.2, 8, 9), (9, 0, 9.2, 6, 9)])


def team(scene, robots, *keys, steps=300, envs=1):
    config = load_config("frontier", ["ENV.NUM_ENVS", envs, "ENV.NUM_AGENTS", robots, *keys])
    episodes = EpisodeQueue([Episode(Fixed(scene), number, 0) for number in range(envs)])
    return build_agent(config), build_environments(config, episodes, steps)


def scores(agent, envs, watch=lambda transition: None):
    found = {}
    rollout = Rollout(agent, envs, [Scorer(lambda score, row: found.update({row: score})), Watcher(watch)], Stopwatch())
    while rollout.running:
        rollout.advance()
    return [found[row] for row in sorted(found)]


def start_at(monkeypatch, *poses):
    monkeypatch.setattr(Explore, "place", lambda self, row, *_: Start(np.array(poses[row], float)))


@pytest.mark.parametrize(("start", "least_m", "most_m"), [("apart", 4, 99), ("together", 0.4, 2.5)])
def test_robots_start_apart_or_together_and_their_odometry_shares_the_first_ones_frame(start, least_m, most_m):
    step = team(ROOMS, 3, "TEAM.START", start, "ENV.NOISE", "locobot", envs=4)[1].reset()
    alone = team(ROOMS, 1, envs=4)[1].reset().truth.poses
    for poses, odometry, first in zip(
        *(one.reshape(4, 3, 3) for one in (step.truth.poses, step.observation["odometry"])), alone
    ):
        assert (poses[0] == first).all()
        assert odometry[:, :2] == pytest.approx(into_frame(first, poses))
        assert all(least_m <= np.hypot(*(a - b)[:2]) <= 2 * most_m for a, b in itertools.combinations(poses, 2))
        assert np.hypot(*(poses - first)[:, :2].T).max() <= most_m
    with pytest.raises(InputError, match="no room for 16 robots"):
        team(build(2, 2), 16, "TEAM.START", start)[1].reset()


def test_robots_that_drive_into_each_other_touch_and_leave_no_wall(monkeypatch):
    start_at(monkeypatch, (2, 2, 0), (3.3, 2, np.pi))
    agent, envs = team(build(6, 4), 2, steps=8)
    agent.local_policy, last = type("Ram", (), {"network": None, "act": lambda *_: (FORWARD, None)})(), []
    (score,) = scores(agent, envs, last.append)
    assert np.diff(score.poses[-1, :, 0, 0]) == pytest.approx(0.2, abs=0.01)
    assert score.metrics["collisions"] >= 10
    assert {class_at(agent_map(last[-1], 0), x, 2) for x in np.arange(2, 3.3, 0.05)} == {FREE}


def test_a_teams_episode_ends_only_when_all_stop_at_once():
    envs = team(ROOMS, 2)[1]
    envs.reset()
    ended = [
        (envs.send(np.array(actions)), envs.receive().ended.tolist())[1]
        for actions in ([STOP, 2], [3, STOP], [STOP] * 2)
    ]
    assert ended == [[False] * 2, [False] * 2, [True] * 2]


@pytest.mark.parametrize("shared", [True, False])
def test_team_metrics_and_rewards_follow_from_what_each_robot_has_seen(shared):
    keys = ["TEAM.SHARED_MAP", shared, "TEAM.OWN_SHARE", 0.25, "TEAM.OVERLAP_PENALTY", 0.5, "TEAM.START", "together"]
    (agent, envs), own, rewards, maps = team(ROOMS, 3, *keys, steps=60), [], [], []

    def watch(transition):
        own.append(np.array([envs._coverage._flags[row] >= 4 for row in range(3)]))
        rewards.append(transition.step.reward)
        maps[:] = [agent_map(transition, 0), transition.truth.layouts[0], transition.maps.grids.snapshot(0)]

    (score,), free, cell_m2 = scores(agent, envs, watch), ROOMS.height_cm == 0, 0.05**2
    each, joint = (own[-1] & free).sum(axis=(1, 2)), (own[-1].any(axis=0) & free).sum()
    expected = {"coverage": joint / free.sum(), "overlap": (each.sum() - joint) / free.sum()}
    expected.update(area_spread_m2=each.std() * cell_m2, **map_metrics(*maps[:2]))
    assert {name: score.metrics[name] for name in expected} == pytest.approx(expected)
    assert (np.count_nonzero(maps[2].cells) == np.count_nonzero(maps[0].cells)) == shared
    for before, after, reward in zip(own, own[1:], rewards[1:]):
        earlier = [before.any(axis=0) | after[:robot].any(axis=0) for robot in range(3)]
        new, first = ((after & ~np.array(old)).sum(axis=(1, 2)) * cell_m2 for old in (before, earlier))
        assert reward == pytest.approx(0.25 * first + 0.75 * first.mean() - 0.5 * (new - first))


@pytest.mark.parametrize("width_m", [0.35, 0.5, 0.7, 1.5])
@pytest.mark.parametrize("noise", ["none", "locobot"])
def test_two_robots_that_meet_in_a_corridor_both_get_through(monkeypatch, width_m, noise):
    middle, goals, nearest_m = 2 + width_m / 2, np.array([[10, 1], [1.5, 3.5]]), np.full(2, np.inf)
    start_at(monkeypatch, (3.5, middle, 0), (7.5, middle, np.pi))
    scene = build(11, 5, [(0.5, 0.5, 3, 4.5), (3, 2, 8, 2 + width_m), (8, 0.5, 10.5, 4.5)])
    agent, envs = team(scene, 2, "ENV.NOISE", noise, "NOISE.ACTUATION", 0.2, steps=350)
    wanted = into_frame(np.array([3.5, middle, 0]), goals)
    agent.global_policy = type(
        "Across", (), {"network": None, "choose": lambda _, __, rows: Goals(rows, wanted[rows], 10)}
    )()
    for pose in scores(agent, envs)[0].poses[:, :, 0, :2]:
        nearest_m = np.minimum(nearest_m, np.hypot(*(pose - goals).T))
        assert np.hypot(*(pose[0] - pose[1])) >= 0.2
    assert (nearest_m < 0.5).all()


def test_two_robots_in_a_row_leave_a_corridors_ends_to_each_other(monkeypatch):
    def ends_taken(*keys):
        agent, envs = team(build(31, 3), 2, "TEAM.SHARED_MAP", False, *keys, steps=90)
        return np.sign(scores(agent, envs)[0].poses[-1, :, 0, 0] - 15).tolist()

    start_at(monkeypatch, (14.6, 1.5, 0), (15.4, 1.5, 0))
    assert sorted(ends_taken()) == [-1, 1]
    assert len(set(ends_taken("TEAM.ASSIGN", False))) == 1


def test_results_depend_on_neither_the_batch_nor_the_threads():
    (alone,) = scores(*team(ROOMS, 3, steps=40))
    set_kernel_threads(2)
    assert (scores(*team(ROOMS, 3, steps=40, envs=3))[0].poses == alone.poses).all()


def test_the_encoder_takes_teammates_in_any_order_and_number():
    encoder, mates = TeammateEncoder(4, 8), torch.randn(5, 3, 4)
    assert torch.allclose(encoder(mates), encoder(mates[:, [2, 0, 1]]))
    assert not torch.allclose(encoder(mates), encoder(mates[:, :1]))
    assert encoder(mates[:, :0]).shape == (5, 8)


@pytest.mark.parametrize(
    ("name", "keys"),
    [("heat_map", ["TRAIN.DOUBLE_BUFFER", True]), ("explore_flat", []), ("explore_flat", ["TEAM.JOINT", True])],
    ids=str,
)
def test_every_kind_of_policy_trains_in_teams_and_each_robots_step_counts(tmp_path, name, keys):
    train(load_config(name, [*TINY, "ENV.NUM_AGENTS", 2, *keys]), tmp_path / "run")
    assert [(entry["step"], entry.get("episodes")) for entry in logged(tmp_path / "run")] == [(40, None), (80, 2)]
    words = [
        "--scenes",
        "generated:val/0",
        "--episodes",
        1,
        "--steps",
        3,
        "ENV.NUM_AGENTS",
        2 if "TEAM.JOINT" in keys else 3,
    ]
    assert "overlap" in evaluate(tmp_path / "test", *words, agent=tmp_path / "run")[1]["metrics"]


def test_the_shipped_team_writes_and_draws_every_robot(tmp_path):
    (row,), _ = evaluate(
        tmp_path, "--scenes", "generated:val/0", "--episodes", 1, "--steps", 12, "ENV.NUM_AGENTS", 2, agent="team"
    )
    lines = table((folder := tmp_path / "episodes" / row["episode"]) / "trajectory.csv")
    assert [(line["step"], line["agent"]) for line in lines] == [(str(t), robot) for t in range(13) for robot in "01"]
    assert all(float(line["x"]) == pytest.approx(float(line["est_x"]), abs=1e-4) for line in lines)
    assert np.shape(read_episode_recording(folder).poses) == (13, 2, 2, 3)
    assert main(["viz", str(tmp_path)]) == 0


@pytest.mark.parametrize("continuous", [False, True])
def test_pettingzoo_accepts_the_task(continuous):
    keys = ["ENV.SCENES", "generated:val/0", "EVAL.EPISODE_STEPS", 15]
    parallel_api_test(TeamEnv(3, keys, continuous), num_cycles=20)
    parallel_seed_test(lambda: TeamEnv(2, keys, continuous), num_cycles=5)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("ENV.NUM_AGENTS 2 ENV.TASK pointnav", "needs ENV.TASK explore"),
        ("ENV.NUM_AGENTS 2 TEAM.JOINT true", "needs MODE flat"),
        ("ENV.RANGE_SENSOR lidar MAPPER.ANTICIPATOR dilated", "none or completion"),
        ("ENV.RANGE_SENSOR lidar ENV.SENSORS rgb", "takes the camera's place"),
        ("ENV.TASK objectnav OBJECTNAV.TARGETS beds", "Did you mean bed"),
    ],
)
def test_keys_that_do_not_go_together_are_named(tmp_path, capsys, keys, said):
    assert main(["eval", "frontier", "--out", str(tmp_path), "--scenes", "generated:val/0", *keys.split()]) == 2
    assert said in capsys.readouterr().err
