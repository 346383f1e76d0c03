"""Running a user's class, named as `module:Class`, as an agent. It needs only `reset()` and `act(observation)`."""

from __future__ import annotations

import inspect
import operator
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

import numpy as np
import torch
from torch import nn

from exploration.agents.acting import Decision, Observation
from exploration.runtime.stopwatch import Stopwatch
from exploration.runtime.user_modules import import_user_module
from mapper.errors import InputError, did_you_mean
from mapper.robot import FORWARD, LEFT, RIGHT, STOP

_MODULE_AND_CLASS = re.compile(r".+:[^\W\d]\w*")  # anything, a colon, and a Python identifier
_NUMPY_SEED_LIMIT = 2**32


def is_class_name(name: str) -> bool:
    """Return whether an agent's name has the form `module:Class`, and is not the path of a file or a folder."""
    return _MODULE_AND_CLASS.fullmatch(name) is not None and not Path(name).exists()


@dataclass
class ExternalState:
    """The state of a batch that holds one robot.

    Attributes:
        instance: The user's object, which keeps whatever it remembers to itself.
        poses: The odometry [1, (x, y, yaw)], since the object does not report an estimate of its own.
        steps: How many actions the robot has taken in its episode.
        last_actions: Its latest action.
        maps: Always None.
    """

    instance: Any
    poses: np.ndarray
    steps: np.ndarray
    last_actions: np.ndarray
    maps: None = None


class ExternalAgent:
    """Adapts a user's class to the `Actor` interface.

    It drives only one robot in each process. That way the global random generators, which the class may well use, can
    be seeded for each episode.

    Args:
        name: `module:Class`. The module is a dotted name or a path. In place of a class, it may name any function that
            takes no arguments and returns the object.
    """

    mapper = None
    sample_actions = True

    def __init__(self, name: str) -> None:
        self._name = name
        self._make_instance = _import_factory(name)
        self.sensors = frozenset({"depth"})
        self.networks: dict[str, nn.Module] = {}

    def new_state(self, num_robots: int) -> ExternalState:
        """Make an instance of the user's class, and check that it has the two methods."""
        if num_robots > 1:
            raise InputError(f"{self._name} drives one robot in each process. Use --workers in place of ENV.NUM_ENVS.")
        _seed_global_generators(0)
        instance = self._call(self._make_instance)
        for method in ("reset", "act"):
            if not callable(getattr(instance, method, None)):
                raise InputError(f"{self._name} has no method {method}. An agent needs reset() and act(observation).")
        return ExternalState(
            instance=instance,
            poses=np.zeros((1, 3)),
            steps=np.zeros(1, np.int64),
            last_actions=np.full(1, STOP),
        )

    def reset(self, state: ExternalState, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        """Seed the global random generators for the episode, and call the object's `reset`."""
        state.steps[0] = 0
        _seed_global_generators(int(rngs[0].integers(_NUMPY_SEED_LIMIT)))
        self._call(state.instance.reset)

    def perceive(self, state: ExternalState, observation: Observation, rows: np.ndarray) -> None:
        """Take the odometry for the robot's pose."""
        state.poses = observation["odometry"].copy()

    def decide(self, state: ExternalState, observation: Observation, rows: np.ndarray, watch: Stopwatch) -> Decision:
        """Call the object's `act` with a copy of the observation that has no batch axis."""
        robot_observation = {name: array[0].copy() for name, array in observation.items()}
        action = self._call(state.instance.act, robot_observation)
        first = state.steps == 0
        state.last_actions[0] = self._checked_action(action)
        state.steps += 1
        return Decision(first=first, poses=state.poses, actions=state.last_actions.copy())

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Call the user's code, and turn whatever it raises into a RuntimeError.

        The original error might be mistaken for a fault in the command, or be impossible to send to another process.
        """
        try:
            return function(*arguments)
        except Exception as error:
            raise RuntimeError(f"{self._name} raised {error!r}.") from error

    def _checked_action(self, action: Any) -> int:
        try:
            number = operator.index(action)
        except TypeError:
            number = None
        if number is None or number not in (STOP, FORWARD, LEFT, RIGHT):
            raise InputError(f"{self._name}.act gave {action!r}. An action is 0 stop, 1 forward, 2 left or 3 right.")
        return number


def _import_factory(name: str) -> Callable[[], Any]:
    """Return the class or function that `module:Class` names, after checking that it needs no arguments."""
    module_name, _, class_name = name.rpartition(":")
    module = import_user_module(module_name)
    factory = getattr(module, class_name, None)
    if not callable(factory):
        raise InputError(f"{module_name} has no class {class_name}.{did_you_mean(class_name, dir(module))}")
    try:
        inspect.signature(factory).bind()
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must take no arguments ({error}). Name a function that gives them.") from None
    return factory


def _seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
