"""Small Gymnasium environments, each of which needs one option."""

import os

import gymnasium
import numpy as np
from gymnasium import spaces

from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import open_agent
from exploration.config import load_config
from exploration.evaluation.running import run_episodes
from exploration.metrics.scorer import Scorer
from exploration.training.run import train

QUICK = [
    *("DEVICE", "cpu", "ENV.NUM_ENVS", 16, "TRAIN.ROUND_STEPS", 12, "TRAIN.TOTAL_STEPS", 3800, "TRAIN.LOG_PERIOD", 1),
    *("FLAT.HEAD_LAYERS", [32], "FLAT.HIDDEN", 16, "FLAT.ADAM.LR", 0.01, "FLAT.PPO.EPOCHS", 4, "EVAL.EPISODES", 64),
    *("FLAT.PPO.MINIBATCH_SIZE", 96),
]


def toy_config(name, *overrides):
    return load_config("gym_cartpole", ["GYM.ID", f"toys/{name}-v0", *QUICK, *overrides])


def trained_return(folder, name, *overrides):
    train(toy_config(name, *overrides), folder)
    (config, agent), scorer = open_agent(str(folder)), Scorer()
    run_episodes(config, agent, plan_episodes(config), [scorer])
    return np.mean([metrics["return"] for metrics in scorer.metrics.values()])


class Toy(gymnasium.Env):
    """Lasts `length` steps, and has a `cue` of 0 or 1. By default, it pays for naming the cue at the last step."""

    length, observation_space, action_space = 1, spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

    def __init__(self, render_mode=None, **settings):
        self.__dict__.update(settings, render_mode=render_mode)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.cue, self.taken = 0, int(self.np_random.integers(2)), []
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps, self.taken = self.steps + 1, [*self.taken, action]
        done = self.steps == self.length
        return self.observe(), float(self.pay() if done else 0), done, False, self.last_info() if done else {}

    def observe(self):
        return np.zeros(1, np.float32)

    def pay(self):
        return self.taken[-1] == self.cue

    def last_info(self):
        return {}


class Recall(Toy):
    length = 3

    def observe(self):
        return np.array([(2 * self.cue - 1) * (self.steps == 0)], np.float32)


class Clock(Toy):
    length = 4

    def pay(self):
        return np.mean(np.array(self.taken) == [0, 0, 1, 1])


class Faint(Toy):
    def observe(self):
        return np.array([500 + 0.01 * self.cue], np.float32)


class Secret(Toy):
    observation_space = spaces.Dict(plain=spaces.Box(0, 1, (1,)), secret=spaces.Discrete(2, start=5))

    def observe(self):
        return {"plain": np.zeros(1, np.float32), "secret": 5 + self.cue}

    def pay(self):
        return 3 * self.cue + (self.taken[-1] == self.cue)


class Picture(Toy):
    """A bird's-eye image, channels first, with a mark at the top or the bottom."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space = spaces.Dict(image=spaces.Box(0, 255, (2, 16, 16), np.uint8), speed=spaces.Box(0, 1, (1,)))

    def observe(self):
        image = np.zeros((2, 16, 16), np.uint8)
        image[1, 8 * self.cue : 8 * self.cue + 8] = 255
        return {"image": image, "speed": np.zeros(1, np.float32)}

    def render(self):
        return np.full((32, 48, 3), 200 * self.steps, np.uint8)


class Aim(Toy):
    action_space = spaces.Box(np.float32([10, -3]), np.float32([20, -1]))

    def pay(self):
        return -np.abs((self.taken[0] - [17, -2.5]) / [10, 2]).sum()


class Lock(Toy):
    """One sequence in 4⁸ opens it, and only the hint says which."""

    length, action_space, hint = 8, spaces.Discrete(4), {"steps": 8, "probabilities": [0, 0, 1, 0]}

    def pay(self):
        return self.taken == [2] * 8

    def last_info(self):
        return {"is_success": self.pay(), "exploration_hint": self.hint}


class Counter(Toy):
    """Shows its steps, its `port` and its process, and pays `wage` for each step."""

    length, port, wage, observation_space = 3, 0, 1.0, spaces.Box(0, np.inf, (3,))

    def observe(self):
        return np.float32([self.steps, self.port, os.getpid()])

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.wage, *rest


class Treadmill(Counter):
    def observe(self):
        return np.ones(3, np.float32)


class Broken(Toy):
    def observe(self):
        return np.float32([np.nan if self.steps else 0])


class Levers(Toy):
    action_space = spaces.MultiDiscrete([2, 2])


for toy in (Recall, Clock, Faint, Secret, Picture, Aim, Lock, Counter, Treadmill, Broken, Levers):
    if f"toys/{toy.__name__}-v0" not in gymnasium.registry:
        gymnasium.register(f"toys/{toy.__name__}-v0", f"tests.support.toys:{toy.__name__}", disable_env_checker=True)
