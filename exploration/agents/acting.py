"""What every kind of agent is to the loop that runs it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch import nn

from exploration.runtime.stopwatch import Stopwatch
from mapper.mapping import Mapper, MapState, MapUpdate
from policies.goals import Goals
from policies.networks.actor_critic import PolicyOutput
from policies.planning.planner import Plans, Waypoints

#: Arrays with a row per robot: "depth" [batch, height, width] in metres and "odometry" [batch, (x, y, yaw)]; perhaps
#: "rgb" [batch, height, width, 3], and a "goal" [batch, (x, y)] relative to the start, or "semantic" labels
#: [batch, height, width] and a "target" label [batch].
Observation = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Decision:
    """What a batch of robots did in one step, and from which estimated poses. `first` marks an episode's first step.

    `policy_output` is that of the network which picked the actions, if one did. `plans` change with the next decision.
    """

    first: np.ndarray
    poses: np.ndarray
    actions: np.ndarray
    policy_output: PolicyOutput | None = None
    goals: Goals | None = None
    waypoints: Waypoints | None = None
    plans: Plans | None = None


class ActorState(Protocol):
    """All that a batch of robots remembers within an episode."""

    steps: np.ndarray
    last_actions: np.ndarray

    @property
    def poses(self) -> np.ndarray: ...

    @property
    def maps(self) -> MapState | None: ...


class Actor(Protocol):
    """Settings and weights. Every method works on some `rows` of a state that `new_state` made."""

    sample_actions: bool

    @property
    def mapper(self) -> Mapper | None: ...

    @property
    def sensors(self) -> frozenset[str]:
        """What its observations must hold beside odometry."""

    @property
    def networks(self) -> dict[str, nn.Module]:
        """The parts that have weights."""

    def new_state(self, rows: int) -> ActorState: ...

    def reset(self, state: Any, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        """Start new episodes, each with its own random stream."""

    def perceive(self, state: Any, observation: Observation, rows: np.ndarray) -> MapUpdate | None: ...

    def decide(self, state: Any, observation: Observation, rows: np.ndarray, watch: Stopwatch) -> Decision:
        """Choose actions, once `perceive` has had the same observation."""
