"""Global policies, which choose from the map where each robot should go next.

This module has the interface: a `GlobalPolicy` is given a `GlobalSituation` and returns `Goals`. What a policy
remembers between goals goes into a record from `policies.goals.state`. The other modules hold the shipped policies.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Callable, Protocol

import numpy as np

from mapper.completion.layout import LayoutPredictor
from mapper.grid.grids import Grids
from policies.goals.state import GlobalPolicyStates
from policies.networks.actor_critic import ActorCritic, PolicyOutput
from policies.planning.costmap import Costmap
from policies.planning.sequences import ActionSequence


@dataclass(frozen=True)
class GlobalSituation:
    """All that a global policy may use. Arrays cover the whole batch, and positions are in metres in the episode frame.

    A policy may draw from `rngs` and write to its records in `states`. It must change nothing else.

    Attributes:
        costmap: The map as the planner sees it, with the layer of what has been covered.
        poses: The estimated poses [robot, (x, y, yaw)].
        mapped_m: The corners [robot, 4, (x, y)] of the box around all that is mapped, anticlockwise from the lowest.
        rngs: Each robot's random stream.
        sample: Whether a network should sample its action. Otherwise it takes the likeliest.
        task_goals: Where the task wants each robot to go, [robot, (x, y)]. It is NaN in exploration.
        steps: How many steps each robot has taken in its episode.
        last_goals: The goals [robot, (x, y)] that are being replaced.
        observation: The latest sensor readings, by name.
        states: The policy's state records. A policy that remembers nothing ignores them.
        grids: The maps that the costmap is made from, with their class channels.
        targets: The label of the class that each robot looks for.
        team_size: How many consecutive rows form a team.
        follows_actions: False while another controller drives the robot along its paths, in place of the local policy.
        layout_predictor: Predicts the unknown cells of `grids`, if the mapper has one.
    """

    costmap: Costmap
    poses: np.ndarray
    mapped_m: np.ndarray
    rngs: Sequence[np.random.Generator]
    sample: bool
    task_goals: np.ndarray
    steps: np.ndarray
    last_goals: np.ndarray
    observation: Mapping[str, np.ndarray]
    states: GlobalPolicyStates
    grids: Grids | None = None
    targets: np.ndarray | None = None
    team_size: int = 1
    follows_actions: bool = True
    layout_predictor: LayoutPredictor | None = None

    @property
    def destinations(self) -> np.ndarray:
        """A new array [robot, (x, y)] of where each robot is going or, before its first goal, where it stands."""
        return np.where(self.steps[:, None] > 0, self.last_goals, self.poses[:, :2])


@dataclass(frozen=True)
class Goals:
    """A goal for each of some robots. The fields from `max_steps` to `stop_within_m` take one value, or one per goal.

    Attributes:
        rows: The batch rows that the goals are for.
        points: The goals [goal, (x, y)], in metres in the episode frame.
        max_steps: A goal is replaced after this many steps.
        min_steps: A goal is also replaced once it is reached, but no sooner than after this many steps.
        look_yaws: The heading, in radians, towards which the robot turns on arrival. NaN asks for no turn.
        through_unknown: Whether the path may cross cells that are not mapped.
        nothing_left: True if there is nothing left to explore, so that the robot stops.
        stop_within_m: The robot stops once it is this near to the goal.
        policy_output: What a network was shown and what it chose, for training.
        paths: For each goal, the costmap's flat indices on the way there. A policy that has found the paths anyway
            can spare the planner its search.
        heat: For pictures. Given a goal's index, it returns the places that were considered for that goal, as
            [place, (x, y, side_m, weight)].
        sequences: For each goal, the actions to take in place of the local policy's, or None. Such a goal needs a path,
            and is replaced when its sequence ends or cannot go on.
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
    paths: Sequence[np.ndarray] | None = None
    heat: Callable[[int], np.ndarray] | None = None
    sequences: Sequence[ActionSequence | None] | None = None


class GlobalPolicy(Protocol):
    """Chooses goals. A policy that reads the observation may also name what it needs there, in a set `sensors`.

    A policy that sets `explores = True` is stopped by the agent once what is left is not worth the trip.
    """

    @property
    def network(self) -> ActorCritic | None:
        """The network to train and to save, or None if the policy has nothing to learn."""
        ...

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        """Choose the next goal for some robots.

        Args:
            situation: What is known about the whole batch.
            rows: The batch rows that need a new goal.

        Returns:
            A goal for each of `rows`, in the same order.
        """
        ...


def choose_without_side_effects(policy: GlobalPolicy, situation: GlobalSituation, rows: np.ndarray) -> Goals:
    """Return the goals that a policy would choose, and leave its state and the random streams as they are.

    Training uses this to ask for the value of a state in which the robot will not act.

    Args:
        policy: The policy to ask.
        situation: What is known about the whole batch.
        rows: The batch rows to choose for.

    Returns:
        What `policy.choose(situation, rows)` would return.
    """
    rngs = list(situation.rngs)
    for row in rows:
        rngs[row] = copy.deepcopy(rngs[row])
    return policy.choose(replace(situation, states=situation.states.copy(rows), rngs=rngs), rows)
