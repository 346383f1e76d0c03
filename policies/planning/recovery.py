"""Noticing that a robot makes no progress, and getting it going again.

Recovery watches the actions and the poses, so it serves every global and local policy. Its remedies escalate:

1. The robot drives clear of the place, and its policies try again from there.
2. If it keeps getting stuck in one place, that place is closed in the planner's costmap, so another way or another
   goal is chosen. A robot that is as near to a given goal as it can get stops there.
3. Before the robot stops for want of anywhere to go, it reopens what it closed and tries once more.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Callable

import numpy as np

from mapper.frames import from_frame
from mapper.grid.contact import push_failed
from mapper.grid.occupancy import FREE
from mapper.robot import FORWARD, LEFT, RIGHT, STOP
from policies.planning.costmap import SEEN, Costmap
from policies.planning.escape import Escape
from policies.planning.planner import Planner, Plans, Waypoints

#: A robot has made progress once it is this far from where it last did. No square of 1 m holds both places.
PROGRESS_M = 1.5
_CONFINED_M = 1.1  # a robot that stays in a square of this side is about to count as stalled
_MAX_REVERSALS = 4  # of the turning direction, with no move in between
_MAX_FAILED_PUSHES = 4  # likewise
_PATIENCE_CIRCLES = 1.5  # looking all round, and back, is no failure
_LEAST_PATIENCE_STEPS = 50
_PATIENCES_TO_PROGRESS = 3  # for a robot that moves about, but gets nowhere
_FIRST_ESCAPE_M = 0.5
_SAME_PLACE_M = 0.75
_FAILURES_TO_CLOSE = 3
_CLOSED_RADIUS_M = 0.35
# A black surface comes into view little by little. Blindness straight after this share of readings is an outage.
_SHARE_BEFORE_OUTAGE = 0.4
_RETRY_GAIN_M2 = 1.0  # a further try is made only if the map has grown by this since the last


@dataclass
class RecoveryHistory:
    """What recovery has done for one robot in its episode."""

    escape: Escape | None = None
    #: Where it has been stuck, each (x, y).
    failures: list[np.ndarray] = field(default_factory=list)
    #: The centres of the cells that are closed, each [cell, (x, y)].
    closed: list[np.ndarray] = field(default_factory=list)
    #: Whether a goal was chosen during an outage of the sensor, so that what lay in view was wrongly given up.
    chose_blind: bool = False
    floor_at_last_retry_m2: float = -math.inf


class RecoveryState:
    """Each robot's symptoms of being stuck, and its history."""

    def __init__(self, rows: int, patience_steps: int) -> None:
        #: A ring of the last places [row, (x, y), step], with NaN where there is none yet.
        self.recent_places = np.full((rows, 2, patience_steps), np.nan)
        self.steps = np.zeros(rows, np.int64)
        #: Where each robot last made progress, and how many steps ago.
        self.anchors = np.zeros((rows, 2))
        self.idle_steps = np.zeros(rows, np.int64)
        self.reversals = np.zeros(rows, np.int64)
        self.failed_pushes = np.zeros(rows, np.int64)
        self.last_push_failed = np.zeros(rows, bool)
        self.last_turns = np.full(rows, STOP)
        self.last_places = np.zeros((rows, 2))
        #: The share of readings in the last frame that was not blind.
        self.last_seen_shares = np.ones(rows)
        self.escaping = np.zeros(rows, bool)
        self.histories = [RecoveryHistory() for _ in range(rows)]

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`."""
        self.clear_symptoms(rows)
        self.anchors[rows] = np.inf  # so that wherever the robot stands next is progress
        self.idle_steps[rows] = 0
        self.recent_places[rows] = np.nan
        self.last_seen_shares[rows] = 1
        self.escaping[rows] = False
        for row in rows:
            self.histories[row] = RecoveryHistory()

    def clear_symptoms(self, rows: np.ndarray | int) -> None:
        """Count reversals and failed pushes anew."""
        self.reversals[rows] = 0
        self.failed_pushes[rows] = 0
        self.last_turns[rows] = STOP


@dataclass(frozen=True)
class RecoverySituation:
    """What recovery may use, for the whole batch."""

    costmap: Costmap
    plans: Plans
    waypoints: Waypoints
    poses: np.ndarray
    #: STOP before an episode's first step.
    last_actions: np.ndarray
    #: The share of each range sensor's pixels that have a reading.
    reading_shares: np.ndarray
    #: Whose range sensor gave next to no readings.
    blind: np.ndarray
    #: The rows that have just been given a goal.
    renewed: np.ndarray
    #: Who is held up by a teammate, which is for `Traffic` to solve.
    in_traffic: np.ndarray
    rngs: list[np.random.Generator]
    #: Given a row, has the global policy look again for all that it has given up on seeing.
    forget_views: Callable[[int], None]


@dataclass(frozen=True)
class Recovery:
    """Overrules the actions of robots that are stuck, and those that would end an episode too soon."""

    planner: Planner

    def new_state(self, rows: int) -> RecoveryState:
        """Return the state of a batch of robots."""
        return RecoveryState(rows, self.patience_steps)

    def revise(
        self, state: RecoveryState, situation: RecoverySituation, actions: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Return the actions to take, given those [batch] that the policies chose for `rows`."""
        actions = actions.copy()
        self._watch(state, situation, rows)
        in_outage = situation.blind & (state.last_seen_shares >= _SHARE_BEFORE_OUTAGE)
        for row in situation.renewed[in_outage[situation.renewed]]:
            state.histories[row].chose_blind = True
        for row in rows[(self._stuck(state) & ~state.escaping & (actions != STOP))[rows]]:
            if not self._respond(state, situation, row):
                actions[row] = STOP
        for row in rows[(state.escaping & (actions != STOP))[rows]]:
            actions[row] = self._escape_action(state, situation, row, actions[row])
        for row in rows[actions[rows] == STOP]:
            if not self._may_stop(state, situation, row):
                actions[row] = LEFT
        for row in rows[(situation.blind & (actions == FORWARD))[rows]]:
            if not self._floor_ahead(situation, row):
                actions[row] = LEFT
        return actions

    @property
    def patience_steps(self) -> int:
        """The steps for which a robot may stay in one place."""
        robot = self.planner.robot
        looking_round = _PATIENCE_CIRCLES * 2 * math.pi / robot.turn_rad
        driving = 2 * PROGRESS_M / robot.forward_m
        return max(round(looking_round + driving), _LEAST_PATIENCE_STEPS)

    def _watch(self, state: RecoveryState, situation: RecoverySituation, rows: np.ndarray) -> None:
        """Count what came of the last actions."""
        places = situation.poses[rows, :2]
        actions = situation.last_actions[rows]
        moved_m = np.hypot(*(places - state.last_places[rows]).T)
        state.last_places[rows] = places
        sighted = rows[~situation.blind[rows]]
        state.last_seen_shares[sighted] = situation.reading_shares[sighted]

        pushed = actions == FORWARD
        failed = pushed & push_failed(moved_m, self.planner.robot.forward_m)
        state.last_push_failed[rows] = failed
        state.failed_pushes[rows] += failed

        turned = (actions == LEFT) | (actions == RIGHT)
        last_turns = state.last_turns[rows]
        state.reversals[rows] += turned & (last_turns != STOP) & (last_turns != actions)
        state.last_turns[rows[turned]] = actions[turned]

        waiting = (actions == STOP) | situation.in_traffic[rows]
        state.clear_symptoms(rows[waiting | (pushed & ~failed)])
        progressed = rows[waiting | (np.hypot(*(places - state.anchors[rows]).T) > PROGRESS_M)]
        state.recent_places[rows, :, state.steps[rows] % self.patience_steps] = places
        state.recent_places[rows[waiting]] = np.nan
        state.steps[rows] += 1
        state.idle_steps[rows] += 1
        state.idle_steps[progressed] = 0
        state.anchors[progressed] = situation.poses[progressed, :2]

    def _stuck(self, state: RecoveryState) -> np.ndarray:
        swinging = state.reversals >= _MAX_REVERSALS
        ramming = state.failed_pushes >= _MAX_FAILED_PUSHES
        return swinging | ramming | self._getting_nowhere(state)

    def _getting_nowhere(self, state: RecoveryState) -> np.ndarray:
        confined = np.ptp(state.recent_places, axis=2).max(axis=1) <= _CONFINED_M
        return confined | (state.idle_steps >= _PATIENCES_TO_PROGRESS * self.patience_steps)

    def _respond(self, state: RecoveryState, situation: RecoverySituation, row: int) -> bool:
        """Choose the remedy for a robot that is stuck. Return False if it should stop where it is."""
        plans = situation.plans
        pose = situation.poses[row]
        history = state.histories[row]
        if plans.stop_within_m[row] > 0 and self.planner.arrived(plans, situation.poses)[row]:
            if self.planner.ends_near_goal(plans)[row] or plans.any_detour[row]:
                return False
            plans.any_detour[row] = True

        history.failures.append(pose[:2].copy())
        failures_here = sum(math.dist(place, pose[:2]) < _SAME_PLACE_M for place in history.failures)
        waypoint_yaw = pose[2] + situation.waypoints.bearing[row]
        if failures_here >= _FAILURES_TO_CLOSE:
            ahead = from_frame(np.array([*pose[:2], waypoint_yaw]), np.array([self.planner.robot.radius_m, 0]))
            radius_m = self.planner.robot.radius_m + _CLOSED_RADIUS_M
            history.closed.append(situation.costmap.close(row, ahead, radius_m))

        length_m = min(_FIRST_ESCAPE_M * failures_here, PROGRESS_M)
        if self._getting_nowhere(state)[row]:
            length_m = PROGRESS_M
        failed_yaws = [pose[2]] if state.last_push_failed[row] else []
        history.escape = Escape(self.planner.robot, pose[:2], length_m, failed_yaws)
        state.escaping[row] = True
        return True

    def _escape_action(self, state: RecoveryState, situation: RecoverySituation, row: int, chosen: int) -> int:
        """Return the escape's next action or, if it is over, the one that the policies have `chosen`."""
        escape = state.histories[row].escape
        assert escape is not None
        pose = situation.poses[row]
        waypoint_yaw = pose[2] + situation.waypoints.bearing[row]
        action = escape.act(
            situation.costmap, row, pose, waypoint_yaw, state.last_push_failed[row], situation.rngs[row]
        )
        if action is not None:
            return action
        state.escaping[row] = False
        state.clear_symptoms(row)
        if self._getting_nowhere(state)[row]:  # the policies get a turn before the next escape
            state.idle_steps[row] = 0
            state.recent_places[row] = np.nan
        return chosen

    def _may_stop(self, state: RecoveryState, situation: RecoverySituation, row: int) -> bool:
        """Return whether a stop stands. If it does not, what was given up is reopened."""
        plans = situation.plans
        costmap = situation.costmap
        history = state.histories[row]
        if plans.stop_within_m[row] > 0 and self.planner.ends_near_goal(plans)[row]:
            return True
        if situation.blind[row]:
            return False
        if not (history.closed or history.chose_blind):
            return True
        floor_m2 = np.count_nonzero(costmap.layers[row][SEEN] == FREE) * costmap.cell_m**2
        if floor_m2 < history.floor_at_last_retry_m2 + _RETRY_GAIN_M2:
            return True
        for cells in history.closed:
            costmap.reopen(row, cells)
        if history.chose_blind:
            situation.forget_views(row)
        state.reset(np.array([row]))
        state.histories[row].floor_at_last_retry_m2 = floor_m2
        return False

    def _floor_ahead(self, situation: RecoverySituation, row: int) -> bool:
        """Return whether a step would end on mapped floor, the only ground that a blind robot may drive on."""
        ahead = from_frame(situation.poses[row], np.array([self.planner.robot.forward_m, 0]))
        return bool(situation.costmap.cells_at(row, ahead)[SEEN] == FREE)
