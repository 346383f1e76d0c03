"""Global policies: maps to goals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Callable, Protocol

import numpy as np

from mapper.grid.grids import Grids
from policies.networks.actor_critic import ActorCritic, PolicyOutput
from policies.planning.costmap import Costmap


@dataclass(frozen=True)
class GlobalSituation:
    """What a global policy may use, for the whole batch. `mapped_m` holds the four corners of all that is mapped."""

    costmap: Costmap
    poses: np.ndarray
    mapped_m: np.ndarray
    rngs: Sequence[np.random.Generator]
    sample: bool
    #: Where the task wants each robot to go (episode frame); NaN in exploration.
    task_goals: np.ndarray
    steps: np.ndarray
    #: The goals that are being replaced.
    last_goals: np.ndarray
    observation: Mapping[str, np.ndarray]
    #: The maps that the costmap is made from, with their class channels.
    grids: Grids | None = None
    #: The label of the class that each robot looks for.
    targets: np.ndarray | None = None
    team_size: int = 1

    @property
    def destinations(self) -> np.ndarray:
        """Where each robot is going; before its first goal, where it stands."""
        return np.where(self.steps[:, None] > 0, self.last_goals, self.poses[:, :2])


@dataclass(frozen=True)
class Goals:
    """A goal (episode frame) for each of `rows`. All other fields take one value, or one per goal.

    A goal stands for `max_steps`, or until it is reached if that is no sooner than `min_steps`. On arrival the robot
    turns towards `look_yaws`, unless that is NaN. `nothing_left` ends the episode, and so does coming within
    `stop_within_m` of the goal.
    """

    rows: np.ndarray
    points: np.ndarray
    max_steps: np.ndarray | int
    min_steps: np.ndarray | int = 1
    look_yaws: np.ndarray | float = np.nan
    through_unknown: np.ndarray | bool = True
    nothing_left: np.ndarray | bool = False
    stop_within_m: np.ndarray | float = 0.0
    policy_output: PolicyOutput | None = None
    #: The costmap's flat indices on the way to each goal, from a policy that can spare the planner its search.
    paths: Sequence[np.ndarray] | None = None
    #: For pictures: from a goal's index to the places that were weighed for it, [place, (x, y, side_m, weight)].
    heat: Callable[[int], np.ndarray] | None = None


class GlobalPolicy(Protocol):
    """One that reads the observation may name what it needs there in `sensors`."""

    @property
    def network(self) -> ActorCritic | None: ...

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals: ...
