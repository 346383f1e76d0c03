"""What a global policy remembers during an episode.

A policy holds only weights and settings, so that one policy can serve any number of batches. All that it remembers
goes into a `GlobalPolicyState`, which the agent keeps beside the maps and resets with them.
"""

from __future__ import annotations

import copy
from typing import Callable, TypeVar, cast

import numpy as np

from mapper.grid.grids import padded_to_extent
from policies.planning.costmap import Costmap

State = TypeVar("State", bound="GlobalPolicyState")


class GlobalPolicyState:
    """The base of a global policy's state record, which covers the whole batch.

    A subclass takes `(num_robots, sharing)` in its constructor, where each `sharing` consecutive rows share one map.
    It starts as if every row had just been reset, and it implements `reset`.
    """

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of some robots.

        Args:
            rows: The batch rows that begin a new episode. A team's rows always come together.
        """
        raise NotImplementedError

    def forget_views(self, row: int) -> None:
        """Forget what the policy has given up on seeing. By default there is no such thing.

        Recovery calls this before it lets a robot stop, if goals were chosen while the range sensor gave no readings.

        Args:
            row: The robot's batch row.
        """

    def give_up_goal(self, row: int) -> None:
        """Let go of a robot's goal, which its controller cannot reach. By default, the state holds no goal."""

    def copy(self, rows: np.ndarray) -> GlobalPolicyState:
        """Return a copy that can be changed without changing this state.

        Args:
            rows: The only rows for which the copy will be used. A large state can save time by leaving out the others.

        Returns:
            By default, a deep copy of the whole state.
        """
        return copy.deepcopy(self)


class GlobalPolicyStates:
    """The state records of an agent's global policy, each made when it is first asked for.

    There can be several, because a policy may call other policies without knowing what they remember.

    Args:
        num_robots: The size of the batch.
        sharing: How many consecutive rows share one map.
    """

    def __init__(self, num_robots: int, sharing: int = 1) -> None:
        self._num_robots = num_robots
        self._sharing = sharing
        self._states: dict[Callable[[int, int], GlobalPolicyState], GlobalPolicyState] = {}

    def get(self, new_state: Callable[[int, int], State]) -> State:
        """Return the record that `new_state` makes, which is the same object at every call.

        Args:
            new_state: A subclass of `GlobalPolicyState`, or a method that returns one. It is called once, with
                `(num_robots, sharing)`. It also identifies the record, so it must not be a fresh lambda each time.

        Returns:
            The state record, for the whole batch.
        """
        if new_state not in self._states:
            self._states[new_state] = new_state(self._num_robots, self._sharing)
        return cast(State, self._states[new_state])

    def reset(self, rows: np.ndarray) -> None:
        """Reset `rows` in every record."""
        for state in self._states.values():
            state.reset(rows)

    def forget_views(self, row: int) -> None:
        """Have every record forget what it has given up on seeing for one robot."""
        for state in self._states.values():
            state.forget_views(row)

    def give_up_goal(self, row: int) -> None:
        """Have every record let go of one robot's goal."""
        for state in self._states.values():
            state.give_up_goal(row)

    def copy(self, rows: np.ndarray) -> GlobalPolicyStates:
        """Return independent copies of all records, which are valid for `rows` only."""
        copied = GlobalPolicyStates(self._num_robots, self._sharing)
        copied._states = {new_state: state.copy(rows) for new_state, state in self._states.items()}
        return copied


class GrowingLayer:
    """A value for each cell of each robot's costmap, for use in a state record. It grows as the costmap does.

    Args:
        num_robots: The size of the batch.
        dtype: The type of the values, which all start as zero.
        sharing: How many consecutive rows share one layer. They must also share their map.
    """

    def __init__(self, num_robots: int, dtype: type, sharing: int = 1) -> None:
        self._sharing = sharing
        self._empty: np.ndarray = np.zeros((0, 0), dtype)
        self._arrays = [self._empty] * (num_robots // sharing)
        self._extents = np.zeros((num_robots // sharing, 4), np.int64)

    def over(self, costmap: Costmap, row: int) -> np.ndarray:
        """Return a robot's layer, to be read and written in place.

        Args:
            costmap: The agent's costmap.
            row: The robot's batch row.

        Returns:
            An array [y, x] whose cells are those of `costmap.layers[row]`. Ask again after the map has been updated.
        """
        index = row // self._sharing
        # Within an episode a costmap never shrinks, so the same shape means the same extent.
        if self._arrays[index].shape != costmap.layers[row].shape[1:]:
            self._arrays[index] = padded_to_extent(self._arrays[index], self._extents[index], costmap.extents[row])
            self._extents[index] = costmap.extents[row]
        return self._arrays[index]

    def reset(self, rows: np.ndarray) -> None:
        """Set the layers of `rows` back to zero, and free their memory."""
        for row in rows:
            self._arrays[row // self._sharing] = self._empty

    def copy(self, rows: np.ndarray) -> GrowingLayer:
        """Return an independent copy of the layers of `rows`. In the copy, all other layers are zero."""
        copied = copy.copy(self)
        copied._extents = self._extents.copy()
        copied._arrays = [self._empty] * len(self._arrays)
        for index in np.unique(rows // self._sharing):
            copied._arrays[index] = self._arrays[index].copy()
        return copied
