"""Agents as a user would write them, for `module:Class`."""

import os
import random
import signal

import exploration


class Mute:
    def reset(self):
        pass


class Spinner(Mute):
    def act(self, observation):
        return 2


class Quitter(Mute):
    def act(self, observation):
        return 0


class Wordy(Mute):
    def act(self, observation):
        return "forward"


class Needy(Spinner):
    def __init__(self, weights):
        pass


class Dice(Mute):
    def act(self, observation):
        return random.choice([1, 1, 2, 3])


class Fragile(Dice):
    episodes = 0

    def reset(self):
        if str(self.episodes) == os.environ.get("CRASH_AFTER"):
            raise TimeoutError
        if str(self.episodes) == os.environ.get("KILLED_AFTER"):
            os.kill(os.getpid(), signal.SIGKILL)
        self.episodes += 1


def Wrapped():
    return exploration.load_agent("frontier", overrides=["MAPPER.POSE", "odometry"])
