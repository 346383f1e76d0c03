"""The one loop in which an agent meets its environments, for training and evaluation alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from exploration.agents.acting import Actor, ActorState, Decision, Observation
from exploration.envs.records import Environments, Step, Truth
from exploration.runtime.stopwatch import Stopwatch
from mapper.mapping import MapState, MapUpdate


@dataclass(frozen=True)
class StepContext:
    """`rows`, just after they have perceived `observation`."""

    rows: np.ndarray
    truth: Truth
    observation: Observation
    perceived: MapUpdate | None
    state: ActorState


@dataclass(frozen=True)
class Transition:
    """One step of `rows`. `truth` is from before it. `perceived` and `state` include its final observation."""

    rows: np.ndarray
    truth: Truth
    decision: Decision
    step: Step
    perceived: MapUpdate | None
    state: ActorState

    @property
    def after(self) -> StepContext:
        return StepContext(self.rows, self.step.final_truth, self.step.final_observation, self.perceived, self.state)

    @property
    def update(self) -> MapUpdate:
        """`perceived`, of an agent that is known to map."""
        assert self.perceived is not None
        return self.perceived

    @property
    def maps(self) -> MapState:
        assert self.state.maps is not None
        return self.state.maps


class Observer(Protocol):
    #: The stage that its time counts towards.
    name: str

    def observe(self, transition: Transition) -> None: ...


@runtime_checkable
class StartObserver(Protocol):
    """An observer that is also shown the first frame of each episode."""

    def begin(self, context: StepContext) -> None: ...


class Rollout:
    def __init__(self, agent: Actor, envs: Environments, observers: Sequence[Observer], watch: Stopwatch) -> None:
        self._agent, self._envs, self._observers, self._watch = agent, envs, observers, watch
        self._start_observers = [observer for observer in observers if isinstance(observer, StartObserver)]
        self._step = envs.reset()
        self._state = agent.new_state(len(self._step.reward))
        self._begin(self._step.rows)

    @property
    def running(self) -> bool:
        """False once the environments have run out of episodes."""
        return len(self._step.rows) > 0

    def advance(self) -> int:
        """Move every robot once. Returns how many there were."""
        return self.finish(self.start())

    def start(self) -> Decision:
        """Send the robots on their way. The caller is free until it calls `finish`."""
        decision = self._agent.decide(self._state, self._step.observation, self._step.rows, self._watch)
        self._envs.send(decision.actions)
        return decision

    def finish(self, decision: Decision) -> int:
        before, rows, watch = self._step, self._step.rows, self._watch
        with watch("environment"):
            step = self._step = self._envs.receive()
        with watch("mapper"):
            update = self._agent.perceive(self._state, step.final_observation, rows)
        transition = Transition(rows, before.truth, decision, step, update, self._state)
        for observer in self._observers:
            with watch(f"{observer.name}_record"):
                observer.observe(transition)
        if step.results:
            with watch("mapper"):
                self._begin(step.rows[step.ended[step.rows]])
        return len(rows)

    def _begin(self, rows: np.ndarray) -> None:
        if len(rows):
            truth = self._step.truth
            self._agent.reset(
                self._state, rows, [truth.episodes[row].rng("agent", row % truth.team_size) for row in rows]
            )
            update = self._agent.perceive(self._state, self._step.observation, rows)
            for observer in self._start_observers:
                observer.begin(StepContext(rows, self._step.truth, self._step.observation, update, self._state))
