"""Agents as a user would write them, for `module:Class` on the command line. Some are faulty on purpose."""

import os
import random
import signal

import exploration
from mapper.kernels import announce_compilation
from mapper.robot import FORWARD, LEFT, RIGHT, STOP


class Mute:
    """Lacks the method `act`."""

    def reset(self):
        pass


class Spinner(Mute):
    """Turns on the spot for ever."""

    def act(self, observation):
        return LEFT


class Rammer(Mute):
    """Drives ahead for ever, whatever is in its way."""

    def act(self, observation):
        return FORWARD


class Quitter(Mute):
    """Stops at once."""

    def act(self, observation):
        return STOP


class Wordy(Mute):
    """Returns a word where an action's number is expected."""

    def act(self, observation):
        return "forward"


class Needy(Spinner):
    """Cannot be constructed without an argument."""

    def __init__(self, weights):
        pass


class Dice(Mute):
    """Acts at random, from Python's global stream."""

    def act(self, observation):
        return random.choice([FORWARD, FORWARD, LEFT, RIGHT])


class Compiling(Dice):
    """Behaves as if it compiled kernels when it is reset."""

    def reset(self):
        announce_compilation()
        super().reset()


class Fragile(Dice):
    """Raises after CRASH_AFTER episodes, or kills its own process after KILLED_AFTER, if those variables are set."""

    episodes = 0

    def reset(self):
        if str(self.episodes) == os.environ.get("CRASH_AFTER"):
            raise TimeoutError
        if str(self.episodes) == os.environ.get("KILLED_AFTER"):
            os.kill(os.getpid(), signal.SIGKILL)
        self.episodes += 1


def Wrapped():
    """Return a shipped agent. A function can stand in for a class."""
    return exploration.load_agent("frontier", overrides=["MAPPER.POSE", "odometry"])
