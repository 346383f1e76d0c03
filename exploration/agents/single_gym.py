"""An agent for one Gymnasium environment. `load_agent` returns this for a policy that was trained in one."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from exploration.agents.gym import GymAgent
from exploration.runtime.stopwatch import Stopwatch


class SingleGymAgent:
    """An agent for one environment, which keeps its own state.

    Args:
        agent: The agent to run, as a batch of one.
        to_named_arrays: Splits one of the environment's observations into the arrays that the network reads.
        to_native_actions: Converts a batch of the network's actions to the form that the environment takes.
        seed: Seeds the sampling of actions. The random stream goes on from one episode to the next.
    """

    def __init__(
        self,
        agent: GymAgent,
        to_named_arrays: Callable[[Any], dict[str, np.ndarray]],
        to_native_actions: Callable[[np.ndarray], np.ndarray],
        seed: int = 0,
    ) -> None:
        self._agent = agent
        self._to_named_arrays = to_named_arrays
        self._to_native_actions = to_native_actions
        self._state = agent.new_state(1)
        self._rows = np.arange(1)
        self._rng = np.random.default_rng(seed)
        self._watch = Stopwatch()
        self.reset()

    def reset(self) -> None:
        """Start a new episode."""
        self._agent.reset(self._state, self._rows, [self._rng])

    def act(self, observation: Any) -> Any:
        """Choose the next action.

        Args:
            observation: The observation that the environment's `reset` or `step` returned.

        Returns:
            An action that its `step` takes.
        """
        batch = {name: array[None] for name, array in self._to_named_arrays(observation).items()}
        decision = self._agent.decide(self._state, batch, self._rows, self._watch)
        return self._to_native_actions(decision.actions)[0]

    @property
    def goal(self) -> None:
        """Always None, since the agent has no map on which a goal could lie."""
        return None

    @property
    def path(self) -> None:
        """Always None, since the agent does not plan."""
        return None
