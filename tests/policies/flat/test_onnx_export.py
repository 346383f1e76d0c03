"""`explore export`: onnxruntime acts as the loaded agent does, step by step."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from exploration import load_agent
from exploration.builders.agents import build_agent
from exploration.builders.environments import build_environments
from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import open_agent
from exploration.cli import main
from exploration.config import dump_config, load_config
from exploration.envs.datasets.episodes import EpisodeQueue
from exploration.runtime.checkpoints import Checkpoint
from exploration.runtime.stopwatch import Stopwatch
from mapper.frames import compose
from mapper.robot import STOP
from tests.support.worlds import ONE

onnxruntime = pytest.importorskip("onnxruntime", reason="needs the extra `onnx`")

LIKE_THE_EXPORT = ["EVAL.SAMPLE_ACTIONS", False, "MAPPER.POSE", "odometry"]


class Exported:
    """A model in onnxruntime, used as the manual shows."""

    def __init__(self, agent, folder):
        assert main(["export", str(agent), "--out", str(folder / "policy.onnx")]) == 0
        self.session = onnxruntime.InferenceSession(str(folder / "policy.onnx"))
        *self.readings, self.state_input = self.session.get_inputs()
        self.reset()

    def reset(self):
        self.state = np.zeros(self.state_input.shape, np.float32)

    def act(self, observation):
        feed = {reading.name: observation[reading.name] for reading in self.readings}
        action, self.state, *self.probabilities = self.session.run(None, {**feed, "policy_state": self.state})
        return action


def random_checkpoint(folder, name, overrides):
    """Return an untrained agent whose actions depend strongly on its inputs and its memory."""
    config = load_config(name, ["FLAT.HIDDEN", 16, *overrides.split()])
    network = build_agent(config).networks["flat"]
    generator = torch.Generator().manual_seed(0)
    network.actor.weight.data.normal_(generator=generator)
    network.actor.bias.data.zero_()
    for moments in network.input_moments.values():
        moments.mean.normal_(std=0.3, generator=generator)
    Checkpoint(folder / "agent.pt", dump_config(config), {"flat": network.state_dict()}, {}).save()
    return folder / "agent.pt"


def test_the_shipped_navigator_takes_the_same_actions_wherever_its_odometry_starts(tmp_path):
    model = Exported("pointnav_ddppo", tmp_path)
    agent = load_agent("pointnav_ddppo", overrides=LIKE_THE_EXPORT)
    config = load_config("pointnav_ddppo", ["ENV.NUM_ENVS", 1, "ENV.SCENES", "generated:val/0", "EVAL.EPISODES", 2])
    envs = build_environments(config, EpisodeQueue(plan_episodes(config)), 60)
    origin = np.array([3.0, -2.0, 2.5])
    actions = []
    step = envs.reset()
    while len(step.rows):
        observation = {name: array[0] for name, array in step.observation.items()}
        observation["odometry"] = compose(origin, observation["odometry"])
        actions.append(agent.act(observation))
        assert model.act({name: array.astype(np.float32) for name, array in observation.items()}) == actions[-1]
        envs.send(np.array(actions[-1:]))
        step = envs.receive()
        if step.results:
            agent.reset()
            model.reset()
    assert actions.count(STOP) == 2
    assert len(actions) > 30


ROBOTS = {
    "stacked rgbd, lstm": "FLAT.SENSORS [depth,rgb] FLAT.STACKED_FRAMES 3 FLAT.RECURRENCE lstm FLAT.LAYERS 2 "
    "FLAT.ELAPSED_TIME true FLAT.COORDINATES true FLAT.LAYER_NORM true FLAT.ACTIONS.TEMPERATURE true",
    "objectnav, frozen": "ENV.TASK objectnav FLAT.FROZEN_ENCODER true FLAT.AUX.TASKS [cpc_1,inverse_dynamics] "
    "FLAT.AUX.FUSION attention",
    "team, lidar": "ENV.TASK explore ENV.NUM_AGENTS 2 ENV.RANGE_SENSOR lidar",
}


@pytest.mark.parametrize("overrides", ROBOTS.values(), ids=ROBOTS)
def test_any_robot_network_has_the_same_probabilities(tmp_path, overrides):
    checkpoint = random_checkpoint(tmp_path, "pointnav_ddppo", overrides)
    model = Exported(checkpoint, tmp_path)
    _, agent = open_agent(str(checkpoint), [*LIKE_THE_EXPORT, "ENV.NUM_AGENTS", 1])
    agent.mapper = None
    state = agent.new_state(1)
    rng = np.random.default_rng(0)
    agent.reset(state, ONE, [rng])
    shape = model.readings[0].shape
    for step in range(8):
        observation = {
            "depth": rng.choice([0, np.nan, *rng.uniform(0.2, 3, 20)], shape).astype(np.float32),
            "rgb": rng.integers(0, 256, (*shape, 3), np.uint8),
            # The robot first turns on the spot, where ObjectNav's goal has no direction.
            "odometry": np.float32([*(rng.normal(size=2) if step > 2 else (0, 0)), 0.9 * step]),
            "goal": np.float32([-2, 0]),
            "target": np.array(2),
        }
        batch = {name: array[None] for name, array in observation.items()}
        agent.perceive(state, batch, ONE)
        decision = agent.decide(state, batch, ONE, Stopwatch())
        assert model.act(observation) == decision.actions[0]
        probabilities = model.probabilities[0][list(agent.network.settings.actions)]
        assert probabilities == pytest.approx(np.exp(decision.policy_output.all_log_probabilities[0]), abs=2e-3)


class Mixed(gymnasium.Env):
    """Only the spaces of an environment, with every kind of array."""

    observation_space = spaces.Dict(
        picture=spaces.Box(0, 255, (3, 40, 32), np.uint8),
        action=spaces.Box(-1, 1, (2, 3)),
        kind=spaces.Discrete(3, start=5),
        secret=spaces.Box(-1, 1, (2,)),
    )

    def __init__(self, discrete=False):
        self.action_space = spaces.Discrete(4, start=-1) if discrete else spaces.Box(-2, 3, (2, 1))


gymnasium.register("toys/Mixed-v0", Mixed, disable_env_checker=True)
MIXED = "GYM.ID toys/Mixed-v0 FLAT.IMAGE_SIZE 20 FLAT.NORMALISE_OBSERVATIONS true FLAT.CRITIC_ONLY [secret] "
ENVIRONMENTS = {
    "discrete, stacked": MIXED + 'GYM.ARGUMENTS {"discrete":true} FLAT.STACKED_FRAMES 2',
    "normal, gru": MIXED + "FLAT.ACTIONS.SCALED true FLAT.RECURRENCE gru",
    "beta": MIXED + "FLAT.ACTIONS.DISTRIBUTION beta",
}


@pytest.mark.parametrize("overrides", ENVIRONMENTS.values(), ids=ENVIRONMENTS)
def test_a_gymnasium_policy_gives_the_environments_own_actions(tmp_path, overrides):
    checkpoint = random_checkpoint(tmp_path, "gym_cartpole", overrides)
    model = Exported(checkpoint, tmp_path)
    agent = load_agent(checkpoint, overrides=LIKE_THE_EXPORT)
    assert {reading.name for reading in model.readings} == {"picture", "observation.action", "kind"}
    Mixed.observation_space.seed(0)
    for _ in range(8):
        observation = Mixed.observation_space.sample()
        feed = {**observation, "observation.action": observation["action"], "kind": np.array(observation["kind"])}
        np.testing.assert_allclose(model.act(feed), agent.act(observation), atol=1e-4, strict=True)


def test_a_hierarchical_agent_and_a_users_file_are_refused(tmp_path, capsys):
    assert main(["export", "frontier", "--out", str(tmp_path / "policy.onnx")]) == 2
    assert "Only a flat policy" in capsys.readouterr().err
    (tmp_path / "policy.onnx").write_text("mine")
    assert main(["export", "pointnav_ddppo", "--out", str(tmp_path / "policy.onnx")]) == 2
    assert (tmp_path / "policy.onnx").read_text() == "mine"
