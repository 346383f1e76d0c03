"""The interface between every kind of agent and the loop that runs it.

An agent drives a batch of robots. Each robot is one row of every array, and each method is told the `rows` to work on,
because episodes begin and end at different steps. Poses are (x, y, yaw) in metres and radians, in the episode frame,
which is the frame of the odometry as it was when the episode began.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch import nn

from exploration.runtime.stopwatch import Stopwatch
from mapper.mapping import Mapper
from mapper.records import MapState, MapUpdate
from policies.goals import Goals
from policies.networks.actor_critic import PolicyOutput
from policies.planning.planner import Plans, Waypoints

#: The sensor readings of a batch, by name:
#:
#: - "depth" [batch, height, width] in metres, and "odometry" [batch, (x, y, yaw)];
#: - "rgb" [batch, height, width, 3] and "semantic" labels [batch, height, width], if the agent asks for them;
#: - in PointNav, "goal" [batch, (x, y)] relative to the start; in ObjectNav, the "target" label [batch].
Observation = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Decision:
    """What a batch of robots chose to do in one step. The last four fields are optional, for training and pictures.

    Attributes:
        first: Booleans [batch] that mark the first step of an episode.
        poses: The estimated poses [batch, 3] from which the actions were chosen.
        actions: An action for every row of the batch. Those of rows that were not asked for are ignored.
        policy_output: The inputs and outputs of the network that picked the actions, if a network did.
        goals: The goals that the global policy chose in this step, if it was asked for any.
        waypoints: The points that the local policy steered towards.
        plans: Each robot's current goal and path. The next decision changes this object in place.
    """

    first: np.ndarray
    poses: np.ndarray
    actions: np.ndarray
    policy_output: PolicyOutput | None = None
    goals: Goals | None = None
    waypoints: Waypoints | None = None
    plans: Plans | None = None


class ActorState(Protocol):
    """All that a batch of robots remembers within an episode. An agent adds whatever fields it needs.

    Attributes:
        steps: How many actions each robot has taken in its episode.
        last_actions: Each robot's latest action.
    """

    steps: np.ndarray
    last_actions: np.ndarray

    @property
    def poses(self) -> np.ndarray:
        """The estimated poses [batch, 3] at the latest observation."""

    @property
    def maps(self) -> MapState | None:
        """The maps that are scored and saved, or None for an agent that keeps none."""


class Actor(Protocol):
    """An agent. It holds only settings and weights, so one agent can drive any number of batches.

    For each episode, the loop calls `reset`, and then `perceive` and `decide` in turn. `perceive` also gets the
    episode's last observation, after which there is no decision.

    Attributes:
        sample_actions: Whether networks sample their actions. Otherwise they take the most likely ones.
    """

    sample_actions: bool

    @property
    def mapper(self) -> Mapper | None:
        """The mapper, or None for an agent that keeps no map."""

    @property
    def sensors(self) -> frozenset[str]:
        """The names of the readings that its observations must hold, beside "odometry"."""

    @property
    def networks(self) -> dict[str, nn.Module]:
        """The parts that have weights, by the names under which a checkpoint stores them."""

    def new_state(self, num_robots: int) -> ActorState:
        """Create the state of a batch.

        Args:
            num_robots: The size of the batch.

        Returns:
            The state that the other methods are given. Each row is reset before it is used.
        """

    def reset(self, state: Any, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        """Start a new episode for some robots.

        Args:
            state: The batch's state, which is changed in place.
            rows: The robots whose episodes begin.
            rngs: A generator for each of `rows`. If all of a robot's random numbers come from it, the episode's result
                does not depend on the rest of the batch.
        """

    def perceive(self, state: Any, observation: Observation, rows: np.ndarray) -> MapUpdate | None:
        """Update some robots' poses and maps from an observation.

        Args:
            state: The batch's state, which is changed in place.
            observation: The readings of the whole batch.
            rows: The robots whose readings are new.

        Returns:
            What `Mapper.update` returned, or None for an agent that keeps no map.
        """

    def decide(self, state: Any, observation: Observation, rows: np.ndarray, watch: Stopwatch) -> Decision:
        """Choose the next action of some robots, and record it in the state's `steps` and `last_actions`.

        Args:
            state: The batch's state, which is changed in place.
            observation: The observation that `perceive` was given last.
            rows: The robots that are to act.
            watch: Times the stages of a step, as in `with watch("planner"):`. Using it is optional.

        Returns:
            The actions, with how they came about.
        """


class RandomStreams(list[np.random.Generator]):
    """A random generator for each robot of a batch, which is replaced at the start of each episode.

    Args:
        num_robots: The size of the batch.
    """

    def __init__(self, num_robots: int) -> None:
        super().__init__(np.random.default_rng(row) for row in range(num_robots))

    def reset(self, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        """Give each of `rows` the generator of its new episode."""
        for row, rng in zip(rows, rngs):
            self[row] = rng
