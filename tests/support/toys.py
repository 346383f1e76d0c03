"""Small Gymnasium environments, each of which can be solved only with one of the trainer's options."""

import os

import gymnasium
import numpy as np
from gymnasium import spaces

from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import open_agent
from exploration.config import load_config
from exploration.config.overrides import as_overrides
from exploration.evaluation.running import run_episodes
from exploration.metrics.scorer import Scorer
from exploration.training.run import train

#: Overrides under which a toy is learned in a few seconds.
QUICK = as_overrides(
    {
        "DEVICE": "cpu",
        "ENV.NUM_ENVS": 16,
        "TRAIN.ROUND_STEPS": 12,
        "TRAIN.TOTAL_STEPS": 3800,
        "TRAIN.LOG_PERIOD": 1,
        "FLAT.HEAD_LAYERS": [32],
        "FLAT.HIDDEN": 16,
        "FLAT.ADAM.LR": 0.01,
        "FLAT.PPO.EPOCHS": 4,
        "FLAT.PPO.MINIBATCH_SIZE": 96,
        "EVAL.EPISODES": 64,
    }
)


def toy_config(name, *overrides):
    """Return a config that trains on the toy whose class has this name."""
    return load_config("gym_cartpole", ["GYM.ID", f"toys/{name}-v0", *QUICK, *overrides])


def trained_return(folder, name, *overrides):
    """Train on a toy, and return the mean return of an evaluation."""
    train(toy_config(name, *overrides), folder)
    config, agent = open_agent(str(folder))
    scorer = Scorer()
    run_episodes(config, agent, plan_episodes(config), [scorer])
    return np.mean([metrics["return"] for metrics in scorer.metrics.values()])


class Toy(gymnasium.Env):
    """An episode of `length` steps with a random `cue` of 0 or 1, and a reward at its end.

    By default, the reward is 1 if the last action equals the cue. Keyword arguments replace class attributes.
    """

    length = 1
    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, render_mode=None, **settings):
        self.__dict__.update(settings, render_mode=render_mode)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        self.cue = int(self.np_random.integers(2))
        self.taken = []
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        self.taken.append(action)
        if self.steps == self.length:
            return self.observe(), float(self.final_reward()), True, False, self.last_info()
        return self.observe(), 0.0, False, False, {}

    def observe(self):
        return np.zeros(1, np.float32)

    def final_reward(self):
        return self.taken[-1] == self.cue

    def last_info(self):
        return {}


class Recall(Toy):
    """Shows the cue only at the first step, so the policy needs a memory."""

    length = 3

    def observe(self):
        signal = 2 * self.cue - 1 if self.steps == 0 else 0
        return np.array([signal], np.float32)


class Clock(Toy):
    """Rewards a fixed sequence of actions and shows nothing, so the policy needs to know the time."""

    length = 4

    def final_reward(self):
        return np.mean(np.array(self.taken) == [0, 0, 1, 1])


class Faint(Toy):
    """Shows the cue as a tiny change in a large number, so observations need to be normalised."""

    def observe(self):
        return np.array([500 + 0.01 * self.cue], np.float32)


class Secret(Toy):
    """Shows the cue only in the entry "secret", on which most of the reward depends."""

    observation_space = spaces.Dict(plain=spaces.Box(0, 1, (1,)), secret=spaces.Discrete(2, start=5))

    def observe(self):
        return {"plain": np.zeros(1, np.float32), "secret": 5 + self.cue}

    def final_reward(self):
        return 3 * self.cue + int(self.taken[-1] == self.cue)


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
    """Rewards a continuous action for being near a point, within bounds that are far from 0."""

    action_space = spaces.Box(np.float32([10, -3]), np.float32([20, -1]))

    def final_reward(self):
        return -np.abs((self.taken[0] - [17, -2.5]) / [10, 2]).sum()


class Lock(Toy):
    """Rewards one of the 4⁸ sequences of actions, and only its exploration hint says which."""

    length = 8
    action_space = spaces.Discrete(4)
    hint = {"steps": 8, "probabilities": [0, 0, 1, 0]}  # noqa: RUF012

    def final_reward(self):
        return self.taken == [2] * 8

    def last_info(self):
        return {"is_success": self.final_reward(), "exploration_hint": self.hint}


class Counter(Toy):
    """Shows its steps, its `port` and its process, and pays `wage` for each step."""

    length = 3
    port = 0
    wage = 1.0
    observation_space = spaces.Box(0, np.inf, (3,))

    def observe(self):
        return np.float32([self.steps, self.port, os.getpid()])

    def step(self, action):
        observation, _, terminated, truncated, info = super().step(action)
        return observation, self.wage, terminated, truncated, info


class Treadmill(Counter):
    """Pays `wage` for each step, and always shows the same observation."""

    def observe(self):
        return np.ones(3, np.float32)


class Broken(Toy):
    """Returns NaN as its observation after the first step."""

    def observe(self):
        return np.float32([np.nan if self.steps else 0])


class Levers(Toy):
    """Has a kind of action space that the trainer does not support."""

    action_space = spaces.MultiDiscrete([2, 2])


for toy in (Recall, Clock, Faint, Secret, Picture, Aim, Lock, Counter, Treadmill, Broken, Levers):
    if f"toys/{toy.__name__}-v0" not in gymnasium.registry:
        gymnasium.register(f"toys/{toy.__name__}-v0", f"tests.support.toys:{toy.__name__}", disable_env_checker=True)
