"""Teams of robots: their starts, rewards and metrics, how they get past each other, and how they train."""

import itertools

import numpy as np
import pytest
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
from mapper.robot import FORWARD, LEFT, RIGHT, STOP
from policies.goals import Goals
from tests.support.evaluating import evaluate, table
from tests.support.worlds import TINY, Fixed, Watcher, build, class_at, logged

ROOMS = build(14, 8, blocks=[(4, 2, 4.2, 8, 9), (9, 0, 9.2, 6, 9)])


def team(scene, team_size, *overrides, steps=300, num_teams=1):
    """Return a frontier agent and its environments, with one episode in `scene` for each team."""
    config = load_config("frontier", ["ENV.NUM_ENVS", num_teams, "ENV.NUM_AGENTS", team_size, *overrides])
    episodes = EpisodeQueue([Episode(Fixed(scene), number, 0) for number in range(num_teams)])
    return build_agent(config), build_environments(config, episodes, steps)


def scores(agent, envs, watch=lambda transition: None):
    """Run all episodes, show each transition to `watch`, and return each team's score."""
    by_row = {}
    scorer = Scorer(lambda score, row: by_row.update({row: score}))
    rollout = Rollout(agent, envs, [scorer, Watcher(watch)], Stopwatch())
    while rollout.running:
        rollout.advance()
    return [by_row[row] for row in sorted(by_row)]


def true_positions(score):
    """Return the true positions [step, robot, (x, y)] of an episode."""
    return score.poses[:, :, 0, :2]


def start_at(monkeypatch, *poses):
    monkeypatch.setattr(Explore, "place", lambda self, row, *_: Start(np.array(poses[row], float)))


class AlwaysForward:
    """A local policy that drives straight on."""

    network = None

    def act(self, situation, rows):
        return np.full(len(rows), FORWARD), None


class FixedGoals:
    """A global policy that always sends each robot to the same point."""

    network = None

    def __init__(self, points):
        self.points = points

    def choose(self, situation, rows):
        return Goals(rows, self.points[rows], max_steps=10)


@pytest.mark.parametrize(("start", "min_m", "max_m"), [("apart", 4, 99), ("together", 0.4, 2.5)])
def test_robots_start_apart_or_together_and_their_odometry_shares_the_first_ones_frame(start, min_m, max_m):
    _, envs = team(ROOMS, 3, "TEAM.START", start, "ENV.NOISE", "locobot", num_teams=4)
    _, single_robot_envs = team(ROOMS, 1, num_teams=4)
    step = envs.reset()
    team_poses = step.truth.poses.reshape(4, 3, 3)
    team_odometry = step.observation["odometry"].reshape(4, 3, 3)
    for poses, odometry, first_pose in zip(team_poses, team_odometry, single_robot_envs.reset().truth.poses):
        assert (poses[0] == first_pose).all()
        assert odometry[:, :2] == pytest.approx(into_frame(first_pose, poses))
        assert all(min_m <= np.hypot(*(a - b)[:2]) <= 2 * max_m for a, b in itertools.combinations(poses, 2))
        assert np.linalg.norm((poses - first_pose)[:, :2], axis=1).max() <= max_m

    _, crowded_envs = team(build(2, 2), 16, "TEAM.START", start)
    with pytest.raises(InputError, match="no room for 16 robots"):
        crowded_envs.reset()


def test_robots_that_drive_into_each_other_touch_and_leave_no_wall(monkeypatch):
    start_at(monkeypatch, (2, 2, 0), (3.3, 2, np.pi))
    agent, envs = team(build(6, 4), 2, steps=8)
    agent.local_policy = AlwaysForward()
    transitions = []
    (score,) = scores(agent, envs, transitions.append)
    assert np.diff(true_positions(score)[-1, :, 0]) == pytest.approx(0.2, abs=0.01)
    assert score.metrics["collisions"] >= 10
    assert {class_at(agent_map(transitions[-1], 0), x, 2) for x in np.arange(2, 3.3, 0.05)} == {FREE}


def test_a_teams_episode_ends_only_when_all_stop_at_once():
    _, envs = team(ROOMS, 2)
    envs.reset()
    for actions, ended in [([STOP, LEFT], False), ([RIGHT, STOP], False), ([STOP, STOP], True)]:
        envs.send(np.array(actions))
        assert envs.receive().ended.tolist() == [ended, ended]


@pytest.mark.parametrize("shared_map", [True, False])
def test_team_metrics_and_rewards_follow_from_what_each_robot_has_seen(shared_map):
    reward_rules = ["TEAM.OWN_SHARE", 0.25, "TEAM.OVERLAP_PENALTY", 0.5]
    agent, envs = team(ROOMS, 3, "TEAM.SHARED_MAP", shared_map, "TEAM.START", "together", *reward_rules, steps=60)
    seen_flag = 4
    seen_by_step = []  # each is [robot, y, x]
    rewards = []
    latest = {}

    def watch(transition):
        seen_by_step.append(np.array([envs._coverage._flags[row] >= seen_flag for row in range(3)]))
        rewards.append(transition.step.reward)
        latest["team_map"] = agent_map(transition, 0)
        latest["first_robots_map"] = transition.maps.grids.snapshot(0)
        latest["layout"] = transition.truth.layouts[0]

    (score,) = scores(agent, envs, watch)
    free = ROOMS.height_cm == 0
    cell_m2 = 0.05**2
    cells_by_robot = (seen_by_step[-1] & free).sum(axis=(1, 2))
    team_cells = (seen_by_step[-1].any(axis=0) & free).sum()
    expected = {
        "coverage": team_cells / free.sum(),
        "overlap": (cells_by_robot.sum() - team_cells) / free.sum(),
        "area_spread_m2": cells_by_robot.std() * cell_m2,
        **map_metrics(latest["team_map"], latest["layout"]),
    }
    assert {name: score.metrics[name] for name in expected} == pytest.approx(expected)
    has_whole_map = np.count_nonzero(latest["first_robots_map"].cells) == np.count_nonzero(latest["team_map"].cells)
    assert has_whole_map == shared_map

    for before, after, reward in zip(seen_by_step, seen_by_step[1:], rewards[1:]):
        # Within a step, a cell is credited to the first robot of the team that sees it.
        seen_earlier = np.array([before.any(axis=0) | after[:robot].any(axis=0) for robot in range(3)])
        new_to_robot_m2 = (after & ~before).sum(axis=(1, 2)) * cell_m2
        new_to_team_m2 = (after & ~seen_earlier).sum(axis=(1, 2)) * cell_m2
        overlap_m2 = new_to_robot_m2 - new_to_team_m2
        assert reward == pytest.approx(0.25 * new_to_team_m2 + 0.75 * new_to_team_m2.mean() - 0.5 * overlap_m2)


@pytest.mark.parametrize("width_m", [0.35, 0.5, 0.7, 1.5])
@pytest.mark.parametrize("noise", ["none", "locobot"])
def test_two_robots_that_meet_in_a_corridor_both_get_through(monkeypatch, width_m, noise):
    scene = build(11, 5, [(0.5, 0.5, 3, 4.5), (3, 2, 8, 2 + width_m), (8, 0.5, 10.5, 4.5)])
    middle_y = 2 + width_m / 2
    start_at(monkeypatch, (3.5, middle_y, 0), (7.5, middle_y, np.pi))
    goals = np.array([[10, 1], [1.5, 3.5]])
    agent, envs = team(scene, 2, "ENV.NOISE", noise, "NOISE.ACTUATION", 0.2, steps=350)
    agent.global_policy = FixedGoals(into_frame(np.array([3.5, middle_y, 0]), goals))

    positions = true_positions(scores(agent, envs)[0])
    gaps_m = np.hypot(*(positions[:, 0] - positions[:, 1]).T)
    nearest_to_goal_m = np.linalg.norm(positions - goals, axis=-1).min(axis=0)
    assert gaps_m.min() >= 0.2
    assert (nearest_to_goal_m < 0.5).all()


def test_two_robots_in_a_row_leave_a_corridors_ends_to_each_other(monkeypatch):
    def ends_taken(*overrides):
        agent, envs = team(build(31, 3), 2, "TEAM.SHARED_MAP", False, *overrides, steps=90)
        final_x = true_positions(scores(agent, envs)[0])[-1, :, 0]
        return np.sign(final_x - 15).tolist()

    start_at(monkeypatch, (14.6, 1.5, 0), (15.4, 1.5, 0))
    assert sorted(ends_taken()) == [-1, 1]
    assert len(set(ends_taken("TEAM.ASSIGN", False))) == 1


def test_results_depend_on_neither_the_batch_nor_the_threads():
    (alone,) = scores(*team(ROOMS, 3, steps=40))
    set_kernel_threads(2)
    in_batch = scores(*team(ROOMS, 3, steps=40, num_teams=3))[0]
    assert (in_batch.poses == alone.poses).all()


@pytest.mark.parametrize(
    ("name", "overrides"),
    [("heat_map", ["TRAIN.DOUBLE_BUFFER", True]), ("explore_flat", []), ("explore_flat", ["TEAM.JOINT", True])],
    ids=str,
)
def test_every_kind_of_policy_trains_in_teams_and_each_robots_step_counts(tmp_path, name, overrides):
    train(load_config(name, [*TINY, "ENV.NUM_AGENTS", 2, *overrides]), tmp_path / "run")
    assert [(entry["step"], entry.get("episodes")) for entry in logged(tmp_path / "run")] == [(40, None), (80, 2)]
    # A joint policy is bound to the size of its team. The others run in a team of any size.
    team_size = 2 if "TEAM.JOINT" in overrides else 3
    words = ["--scenes", "generated:val/0", "--episodes", 1, "--steps", 3, "ENV.NUM_AGENTS", team_size]
    _, summary = evaluate(tmp_path / "test", *words, agent=tmp_path / "run")
    assert "overlap" in summary["metrics"]


def test_the_shipped_team_writes_and_draws_every_robot(tmp_path):
    words = ["--scenes", "generated:val/0", "--episodes", 1, "--steps", 12, "ENV.NUM_AGENTS", 2]
    (row,), _ = evaluate(tmp_path, *words, agent="team")
    folder = tmp_path / "episodes" / row["episode"]
    lines = table(folder / "trajectory.csv")
    assert [(line["step"], line["agent"]) for line in lines] == [(str(t), robot) for t in range(13) for robot in "01"]
    assert all(float(line["x"]) == pytest.approx(float(line["est_x"]), abs=1e-4) for line in lines)
    assert np.shape(read_episode_recording(folder).poses) == (13, 2, 2, 3)
    assert main(["viz", str(tmp_path)]) == 0


@pytest.mark.parametrize("continuous", [False, True])
def test_pettingzoo_accepts_the_task(continuous):
    overrides = ["ENV.SCENES", "generated:val/0", "EVAL.EPISODE_STEPS", 15]
    parallel_api_test(TeamEnv(3, overrides, continuous), num_cycles=20)
    parallel_seed_test(lambda: TeamEnv(2, overrides, continuous), num_cycles=5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("ENV.NUM_AGENTS 2 ENV.TASK pointnav", "needs ENV.TASK explore"),
        ("ENV.NUM_AGENTS 2 TEAM.JOINT true", "needs MODE flat"),
        ("ENV.RANGE_SENSOR lidar MAPPER.ANTICIPATOR dilated", "none or completion"),
        ("ENV.RANGE_SENSOR lidar ENV.SENSORS rgb", "takes the camera's place"),
        ("ENV.TASK objectnav OBJECTNAV.TARGETS beds", "Did you mean bed"),
    ],
)
def test_keys_that_do_not_go_together_are_named(tmp_path, capsys, overrides, message):
    assert main(["eval", "frontier", "--out", str(tmp_path), "--scenes", "generated:val/0", *overrides.split()]) == 2
    assert message in capsys.readouterr().err
