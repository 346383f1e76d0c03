"""Any class with `reset` and `act`, as an agent."""

from __future__ import annotations

import operator
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from exploration.acting import Decision, Observation
from exploration.stopwatch import Stopwatch
from exploration.user_modules import import_user_module
from mapper.errors import InputError, did_you_mean
from policies.robot import RIGHT, STOP


def names_class(name: str) -> bool:
    return re.fullmatch(r".+:[^\W\d]\w*", name) is not None and not Path(name).exists()


@dataclass
class OutsideState:
    """`poses` are the odometry's, since such an agent tells nothing of its own estimate."""

    instances: list[Any]
    poses: np.ndarray
    steps: np.ndarray
    last_actions: np.ndarray
    maps: None = None


class OutsideAgent:
    """Each robot is an instance of the class, made without arguments."""

    mapper, sample_actions = None, True

    def __init__(self, name: str) -> None:
        module_name, _, class_name = name.rpartition(":")
        module = import_user_module(module_name)
        self._name, self._make = name, getattr(module, class_name, None)
        if not callable(self._make):
            raise InputError(f"{module_name} has no class {class_name}.{did_you_mean(class_name, dir(module))}")
        self.sensors = frozenset({"depth"})
        self.networks: dict[str, nn.Module] = {}

    def new_state(self, rows: int) -> OutsideState:
        assert self._make is not None
        instances = [self._make() for _ in range(rows)]
        for method in ("reset", "act"):
            if not callable(getattr(instances[0], method, None)):
                raise InputError(f"{self._name} has no method {method}. An agent needs reset() and act(observation).")
        return OutsideState(instances, np.zeros((rows, 3)), np.zeros(rows, np.int64), np.zeros(rows, np.int64))

    def reset(self, state: OutsideState, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        state.steps[rows] = 0
        for row, rng in zip(rows, rngs):
            seed = int(rng.integers(2**32))
            for set_seed in (random.seed, np.random.seed, torch.manual_seed):
                set_seed(seed)
            state.instances[row].reset()

    def perceive(self, state: OutsideState, observation: Observation, rows: np.ndarray) -> None:
        state.poses = state.poses.copy()
        state.poses[rows] = observation["odometry"][rows]

    def decide(self, state: OutsideState, observation: Observation, rows: np.ndarray, watch: Stopwatch) -> Decision:
        actions, first = np.full(len(state.steps), STOP), state.steps == 0
        for row in rows:
            own = {name: array[row].copy() for name, array in observation.items()}
            actions[row] = state.last_actions[row] = self._checked(state.instances[row].act(own))
        state.steps[rows] += 1
        return Decision(first, state.poses, actions)

    def _checked(self, action: Any) -> int:
        try:
            if STOP <= operator.index(action) <= RIGHT:
                return operator.index(action)
        except TypeError:
            pass
        raise InputError(f"{self._name}.act gave {action!r}. An action is 0 stop, 1 forward, 2 left or 3 right.")
