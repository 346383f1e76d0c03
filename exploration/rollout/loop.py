"""The one loop in which an agent acts in its environments, for training and evaluation alike.

The loop only moves data between the agent and the environments. Learners, metrics, logs and recordings are observers,
which are shown every transition.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from exploration.agents.acting import Actor, ActorState, Decision, Observation
from exploration.envs.datasets.episodes import Episode
from exploration.envs.records import Environments, Step, Truth
from exploration.runtime.stopwatch import Stopwatch
from mapper.records import MapState, MapUpdate


@dataclass(frozen=True)
class StepContext:
    """Some robots of the batch, just after they have perceived an observation.

    Attributes:
        rows: The indices of their rows.
        ground_truth: The simulator's state at that observation, or None in a Gymnasium environment.
        observation: Arrays [batch, ...] by name.
        perceived: What the mapper made of it, or None if the agent has no mapper.
        state: The agent's state. It changes at the next step, so copy what you keep.
    """

    rows: np.ndarray
    ground_truth: Truth | None
    observation: Observation
    perceived: MapUpdate | None
    state: ActorState

    @property
    def truth(self) -> Truth:
        """The `ground_truth`, in an environment that has one."""
        assert self.ground_truth is not None, "A Gymnasium environment has no ground truth."
        return self.ground_truth


@dataclass(frozen=True)
class Transition:
    """One step of the batch: what the agent decided, and what came of it.

    Attributes:
        before: What the environments had returned when the agent decided.
        decision: The agent's actions, and how it came to them.
        step: What the environments returned for those actions.
        perceived: What the mapper made of `step.final_observation`, or None if the agent has no mapper.
        state: The agent's state after that observation, and before any reset. Copy what you keep.
    """

    before: Step
    decision: Decision
    step: Step
    perceived: MapUpdate | None
    state: ActorState

    @property
    def rows(self) -> np.ndarray:
        """The indices of the rows that acted."""
        return self.before.rows

    @property
    def episodes(self) -> Mapping[int, Episode]:
        """The episode in which each row acted."""
        return self.before.episodes

    @property
    def has_truth(self) -> bool:
        """Whether there are scenes, poses and a ground truth. A Gymnasium environment has none of them."""
        return self.before.ground_truth is not None

    @property
    def truth(self) -> Truth:
        """The ground truth before the step, if `has_truth`. That after the step is `step.final_truth`."""
        return self.before.truth

    @property
    def after(self) -> StepContext:
        """The rows that acted, as the step left them."""
        return StepContext(
            rows=self.rows,
            ground_truth=self.step.final_truth if self.has_truth else None,
            observation=self.step.final_observation,
            perceived=self.perceived,
            state=self.state,
        )

    @property
    def update(self) -> MapUpdate:
        """What was `perceived`, by an agent that is known to have a mapper."""
        assert self.perceived is not None
        return self.perceived

    @property
    def maps(self) -> MapState:
        """The maps of an agent that is known to keep them."""
        assert self.state.maps is not None
        return self.state.maps


class Observer(Protocol):
    """Anything that watches a rollout, such as a learner, a metric or a recorder.

    Attributes:
        name: The stage of the timing report that its time counts towards.
    """

    name: str

    def observe(self, transition: Transition) -> None:
        """Take note of one step.

        Args:
            transition: The step. The agent has not yet been reset in the rows whose episodes it ended.
        """


@runtime_checkable
class StartObserver(Protocol):
    """An observer that is also shown the first observation of each episode."""

    def begin(self, context: StepContext) -> None:
        """Take note of new episodes.

        Args:
            context: The rows whose episodes start, after their first observation.
        """


class Rollout:
    """An agent that acts in a batch of environments, one step at a time. Creating it resets the environments.

    Args:
        agent: Chooses the actions.
        envs: Carry them out.
        observers: Are shown each transition, in this order.
        watch: Adds up the time that each stage takes.
    """

    def __init__(self, agent: Actor, envs: Environments, observers: Sequence[Observer], watch: Stopwatch) -> None:
        self._agent = agent
        self._envs = envs
        self._observers = observers
        self._start_observers = [observer for observer in observers if isinstance(observer, StartObserver)]
        self._watch = watch
        self._step = envs.reset()
        batch_size = len(self._step.reward)
        self._state = agent.new_state(batch_size)
        self._begin_episodes(self._step.rows)

    @property
    def running(self) -> bool:
        """Whether any row still has an episode."""
        return len(self._step.rows) > 0

    def advance(self) -> int:
        """Take one step, and return the number of robots that acted."""
        return self.finish(self.start())

    def start(self) -> Decision:
        """Choose the actions and send them. The caller may do other work before it passes the result to `finish`."""
        decision = self._agent.decide(self._state, self._step.observation, self._step.rows, self._watch)
        self._envs.send(decision.actions)
        return decision

    def finish(self, decision: Decision) -> int:
        """Receive the outcome of `start`, show it to the agent and the observers, and return how many robots acted."""
        before = self._step
        with self._watch("environment"):
            step = self._envs.receive()
        self._step = step
        with self._watch("mapper"):
            perceived = self._agent.perceive(self._state, step.final_observation, before.rows)

        transition = Transition(before=before, decision=decision, step=step, perceived=perceived, state=self._state)
        for observer in self._observers:
            with self._watch(f"{observer.name}_record"):
                observer.observe(transition)

        if step.results:
            restarted_rows = step.rows[step.ended[step.rows]]
            with self._watch("mapper"):
                self._begin_episodes(restarted_rows)
        return len(before.rows)

    def _begin_episodes(self, rows: np.ndarray) -> None:
        """Reset the agent in these rows, and show it and the observers their first observation."""
        if len(rows) == 0:
            return
        step = self._step
        rngs = [step.episodes[row].rng("agent", row % step.team_size) for row in rows]
        self._agent.reset(self._state, rows, rngs)
        perceived = self._agent.perceive(self._state, step.observation, rows)
        context = StepContext(
            rows=rows,
            ground_truth=None if step.ground_truth is None else step.truth,
            observation=step.observation,
            perceived=perceived,
            state=self._state,
        )
        for observer in self._start_observers:
            observer.begin(context)
