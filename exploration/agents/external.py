"""Any class with `reset` and `act`, as an agent."""

from __future__ import annotations

import inspect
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

from exploration.agents.acting import Decision, Observation
from exploration.runtime.stopwatch import Stopwatch
from exploration.runtime.user_modules import import_user_module
from mapper.errors import InputError, did_you_mean
from mapper.robot import RIGHT, STOP


def is_class_name(name: str) -> bool:
    return re.fullmatch(r".+:[^\W\d]\w*", name) is not None and not Path(name).exists()


@dataclass
class ExternalState:
    """`poses` are the odometry's, since such an agent tells nothing of its own estimate."""

    instance: Any
    poses: np.ndarray
    steps: np.ndarray
    last_actions: np.ndarray
    maps: None = None


class ExternalAgent:
    """A batch of one robot, so that the global generators can be seeded for its episode."""

    mapper, sample_actions = None, True

    def __init__(self, name: str) -> None:
        module_name, _, class_name = name.rpartition(":")
        module = import_user_module(module_name)
        self._name, self._make = name, getattr(module, class_name, None)
        if not callable(self._make):
            raise InputError(f"{module_name} has no class {class_name}.{did_you_mean(class_name, dir(module))}")
        try:
            inspect.signature(self._make).bind()
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must take no arguments ({error}). Name a function that gives them.") from None
        self.sensors = frozenset({"depth"})
        self.networks: dict[str, nn.Module] = {}

    def new_state(self, rows: int) -> ExternalState:
        if rows > 1:
            raise InputError(f"{self._name} drives one robot in each process. Use --workers in place of ENV.NUM_ENVS.")
        _seed_globally(0)
        instance = self._call(self._make)
        for method in ("reset", "act"):
            if not callable(getattr(instance, method, None)):
                raise InputError(f"{self._name} has no method {method}. An agent needs reset() and act(observation).")
        return ExternalState(instance, np.zeros((1, 3)), np.zeros(1, np.int64), np.zeros(1, np.int64))

    def reset(self, state: ExternalState, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        state.steps[0] = 0
        _seed_globally(int(rngs[0].integers(2**32)))
        self._call(state.instance.reset)

    def perceive(self, state: ExternalState, observation: Observation, rows: np.ndarray) -> None:
        state.poses = observation["odometry"].copy()

    def decide(self, state: ExternalState, observation: Observation, rows: np.ndarray, watch: Stopwatch) -> Decision:
        own = {name: array[0].copy() for name, array in observation.items()}
        state.last_actions[0] = self._checked(self._call(state.instance.act, own))
        state.steps += 1
        return Decision(state.steps == 1, state.poses, state.last_actions.copy())

    def _call(self, function: Any, *arguments: object) -> Any:
        try:
            return function(*arguments)
        except Exception as error:  # which might pass for a mistake in the command, or fail to cross a pipe
            raise RuntimeError(f"{self._name} raised {error!r}.") from error

    def _checked(self, action: Any) -> int:
        try:
            if STOP <= operator.index(action) <= RIGHT:
                return operator.index(action)
        except TypeError:
            pass
        raise InputError(f"{self._name}.act gave {action!r}. An action is 0 stop, 1 forward, 2 left or 3 right.")


def _seed_globally(seed: int) -> None:
    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(seed)
