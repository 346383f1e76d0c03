"""What `load_agent` returns for a policy that was trained in Gymnasium."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space

from exploration.agents.gym import GymAgent
from exploration.envs.gym.spaces import named_arrays, native_actions
from exploration.runtime.stopwatch import Stopwatch


class SingleGymAgent:
    def __init__(self, agent: GymAgent, observations: Space, actions: Space, seed: int = 0) -> None:
        self._agent, self._observations, self._actions = agent, observations, actions
        self._state, self._rows, self._rng = agent.new_state(1), np.arange(1), np.random.default_rng(seed)
        self.reset()

    def reset(self) -> None:
        """Start a new episode."""
        self._agent.reset(self._state, self._rows, [self._rng])

    def act(self, observation: Any) -> Any:
        """From what the environment's `reset` or `step` gave to what its `step` takes."""
        batch = {name: array[None] for name, array in named_arrays(self._observations, observation).items()}
        return native_actions(self._actions, self._agent.decide(self._state, batch, self._rows, Stopwatch()).actions)[0]
