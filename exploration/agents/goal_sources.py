"""Goal sources: the parts of a hierarchical agent that take over from exploration once they know where to go.

When a robot needs a goal, the agent asks each of its sources in turn. The global policy chooses for the robots that no
source has a goal for.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from exploration.agents.task_state import TaskState
from mapper.grid.grids import Grids
from mapper.records import MapUpdate
from policies.goals import GlobalPolicy, GlobalSituation, Goals
from policies.goals.approach import Approach

_NO_ROWS = np.zeros(0, np.int64)


class GoalSource(Protocol):
    """A source of goals that has priority over the global policy. Like the agent, it keeps its state in a record."""

    @property
    def sensors(self) -> frozenset[str]:
        """The names of the readings that it needs in every observation."""

    def new_state(self, num_robots: int) -> Any:
        """Return the state for a batch of `num_robots`, or None if the source remembers nothing."""

    def reset(self, state: Any, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`."""

    def update(self, state: Any, task: TaskState, grids: Grids, map_update: MapUpdate, rows: np.ndarray) -> np.ndarray:
        """Take note of a new frame. This runs at every step.

        Args:
            state: What `new_state` returned.
            task: What the task has told each robot to go to.
            grids: The maps, which already include the frame.
            map_update: The frame, and the windows of the maps that it has changed.
            rows: The robots that have a new frame.

        Returns:
            Those of `rows` that should drop their current goal and get a new one at once.
        """

    def choose(self, state: Any, situation: GlobalSituation, rows: np.ndarray) -> Goals | None:
        """Choose goals for the robots for which this source knows where to go.

        Args:
            state: What `new_state` returned.
            situation: What is known about the whole batch.
            rows: The robots that need a new goal.

        Returns:
            Goals for some or all of `rows`, or None to leave them all to the next source.
        """


@dataclass(frozen=True)
class PointGoalSource:
    """Sends a robot to the "goal" in its observation, if there is one. It lets any explorer do PointNav.

    Attributes:
        policy: Turns the task's goals into goals for the planner.
    """

    policy: GlobalPolicy
    sensors: frozenset[str] = frozenset()

    def new_state(self, num_robots: int) -> None:
        """Return no state, since the agent's `TaskState` holds the goals."""

    def reset(self, state: None, rows: np.ndarray) -> None:
        """Do nothing."""

    def update(self, state: None, task: TaskState, grids: Grids, map_update: MapUpdate, rows: np.ndarray) -> np.ndarray:
        """Return no rows, since the goal is known from the first step on."""
        return _NO_ROWS

    def choose(self, state: None, situation: GlobalSituation, rows: np.ndarray) -> Goals | None:
        """Return the task's goals for those of `rows` that have one."""
        with_goal = rows[~np.isnan(situation.task_goals[rows, 0])]
        return self.policy.choose(situation, with_goal) if len(with_goal) else None


@dataclass(frozen=True)
class ObjectGoalSource:
    """Sends a robot to its "target" object as soon as that appears on the semantic map, for ObjectNav.

    Its state is the window [robot, (x0, y0, x1, y1)] of map cells around all sightings of each robot's target. The
    window is empty until there is one.

    Attributes:
        approach: Finds the target on the map, and a place from which it is close and in sight.
    """

    approach: Approach
    sensors: frozenset[str] = frozenset({"target"})

    def new_state(self, num_robots: int) -> np.ndarray:
        """Return an empty window for each robot."""
        return np.zeros((num_robots, 4), np.int64)

    def reset(self, state: np.ndarray, rows: np.ndarray) -> None:
        """Forget the sightings of `rows`."""
        state[rows] = 0

    def update(
        self, state: np.ndarray, task: TaskState, grids: Grids, map_update: MapUpdate, rows: np.ndarray
    ) -> np.ndarray:
        """Search the changed part of the maps, and return the rows that see their target for the first time."""
        return self.approach.notice(grids, map_update.windows, task.targets, state, rows)

    def choose(self, state: np.ndarray, situation: GlobalSituation, rows: np.ndarray) -> Goals | None:
        """Return goals for those of `rows` that have seen their target and have a way to it."""
        return self.approach.choose(situation, state, rows)
