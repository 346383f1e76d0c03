from dataclasses import replace

import numpy as np
import pytest

from exploration import load_agent
from exploration.builders.environments import build_environments
from exploration.builders.stored import open_agent
from exploration.config import load_config
from exploration.envs.datasets.episodes import EpisodeQueue, evaluation_episodes
from exploration.envs.datasets.scenes import find_scenes
from exploration.rollout.loop import Rollout
from exploration.runtime.stopwatch import Stopwatch
from exploration.sim.motion.driving import move
from exploration.training.run import train
from mapper.errors import InputError
from mapper.frames import relative
from mapper.io.ros_map import read_ros_map
from mapper.kernels import Ragged
from mapper.robot import STOP, Robot
from mapper.sensors.camera import Camera
from tests.support.worlds import ONE, TINY, Watcher, build, depth_at


class Scrambled:
    """Environments whose truth and rewards are nonsense, or, as a check of the test itself, whose depth is."""

    def __init__(self, envs, what):
        self.envs, self.what, self.send, self.rng = envs, what, envs.send, np.random.default_rng(0)
        self.other = find_scenes(["generated:val/7"])[0].load(0.1)

    def reset(self):
        return self.scramble(self.envs.reset())

    def receive(self):
        return self.scramble(self.envs.receive())

    def scramble(self, step):
        if self.what == "depth":
            observation = {**step.observation, "depth": step.observation["depth"] * 0.5}
            return replace(step, observation=observation, final_observation=observation)
        poses, starts = self.rng.normal(size=(2, *step.truth.poses.shape))
        layouts = dict.fromkeys(step.truth.layouts, self.other)
        truth = replace(step.truth, layouts=layouts, poses=poses, starts=starts, collided=poses[:, 0] > 0)
        return replace(step, truth=truth, final_truth=truth, reward=poses[:, 1]) if self.what == "truth" else step


def actions_of(name, scrambled):
    config, agent = open_agent(name, ["ENV.NUM_ENVS", 2])
    episodes, actions = evaluation_episodes(find_scenes(["generated:val:3"]), 1, 0), []
    envs = Scrambled(build_environments(config, EpisodeQueue(episodes), 60), scrambled)
    rollout = Rollout(agent, envs, [Watcher(lambda step: actions.append(step.decision.actions.tolist()))], Stopwatch())
    while rollout.running:
        rollout.advance()
    return actions


@pytest.mark.parametrize("learned", [False, True])
def test_actions_do_not_change_when_the_truth_is_scrambled(learned, tiny_run):
    name = str(tiny_run) if learned else "frontier"
    plain = actions_of(name, None)
    assert actions_of(name, "truth") == plain
    assert actions_of(name, "depth") != plain


def explore_a_room(agent, camera, odometry_frame):
    scene, pose, actions = build(7, 5), np.array([[2.0, 2.0, 0.4]]), []
    agent.reset()
    while STOP not in actions and len(actions) < 300:
        depth = depth_at(scene, pose[0], camera)[0].astype(np.float64, order="C")
        actions.append(agent.act({"depth": depth, "odometry": tuple(relative(odometry_frame, pose[0]))}))
        pose = move(Ragged(1, scene.height_cm), pose, np.array(actions[-1:]), ONE, Robot())[0]
    return actions


@pytest.mark.parametrize("camera", [None, Camera(160, 120, 79, 0.88)])
def test_a_loaded_agent_maps_a_room_from_depth_and_odometry_alone(tmp_path, camera):
    agent, far_away = load_agent("frontier", camera=camera), np.array([-1000.0, 2000.0, 0.0])
    actions = explore_a_room(agent, camera, far_away)
    assert actions[-1] == STOP
    agent.map.save(tmp_path / "map.yaml")
    saved = read_ros_map(tmp_path / "map.yaml")
    assert saved.free.sum() * 0.05**2 == pytest.approx(24, rel=0.03)
    assert np.allclose(
        saved.origin[:2] + np.argwhere(saved.free).mean(axis=0)[::-1] * 0.05, [1003.5, -1997.5], atol=0.06
    )
    assert explore_a_room(agent, camera, far_away) == actions


def test_a_blind_camera_is_announced_and_not_taken_for_a_finished_map(caplog):
    agent, blank = load_agent("frontier"), np.full((128, 128), np.nan)
    assert STOP not in [agent.act({"depth": blank, "odometry": (0, 0, step / 6)}) for step in range(60)]
    assert "no reading" in caplog.text


def test_a_goal_that_changes_is_refused():
    agent, seen = load_agent("frontier"), {"depth": np.full((128, 128), 2.0), "odometry": (0, 0, 0)}
    for _ in range(2):
        agent.act({**seen, "goal": (2, 0)})
    with pytest.raises(InputError, match="relative to the start"):
        agent.act({**seen, "goal": (1.75, 0)})


def test_an_rgb_agent_needs_no_depth_but_the_view_that_it_was_trained_with(tmp_path):
    train(load_config("ans_rgb", [*TINY, "TRAIN.TOTAL_STEPS", 0]), tmp_path)
    agent = load_agent(tmp_path, Camera(256, 256))
    assert agent.act({"rgb": np.zeros((256, 256, 3), np.uint8), "odometry": (0, 0, 0)}) in (1, 2, 3)
    with pytest.raises(InputError, match="view that it was trained with"):
        load_agent(tmp_path, Camera(hfov_deg=60))


def test_a_checkpoint_alone_rebuilds_its_agent(tiny_run, tmp_path):
    (tmp_path / "only.pt").write_bytes((tiny_run / "checkpoints/latest.pt").read_bytes())
    first, second = (explore_a_room(load_agent(path), None, np.zeros(3)) for path in (tiny_run, tmp_path / "only.pt"))
    assert first == second


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"odometry": (0, 0, 0)}, 'no "depth"'),
        ({"depth": np.ones((128, 128), np.uint16), "odometry": (0, 0, 0)}, "metres, not uint16"),
        ({"depth": np.full((128, 128), 1500.0), "odometry": (0, 0, 0)}, "divide millimetres"),
        ({"depth": np.ones((128, 128)), "odometry": (0, 0)}, r"\(x, y, yaw\)"),
        ({"depth": np.ones((48, 64)), "odometry": (0, 0, 0)}, r"\(48, 64\)"),
    ],
)
def test_a_bad_observation_is_refused_with_its_cause(observation, message):
    with pytest.raises(InputError, match=message):
        load_agent("frontier").act(observation)
