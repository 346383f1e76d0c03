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
from typing import Callable, NamedTuple

import numpy as np

from mapper.frames import from_frame
from mapper.grid.contact import MIN_MOVED_SHARE
from mapper.grid.occupancy import FREE
from mapper.kernels import inner_kernel, kernel
from mapper.robot import FORWARD, LEFT, STOP
from policies.planning.costmap import Costmap
from policies.planning.escape import Escape
from policies.planning.layers import SEEN
from policies.planning.planner import Planner, Plans, Waypoints

#: A robot has made progress once it is this far from where it last did. No square of 1 m holds both places.
PROGRESS_M = 1.5
_CONFINED_M = 1.1  # a robot that stays in a square of this side is about to count as stalled
# A robot is stuck after this many changes of turning direction, or failed forward steps, with no move in between.
_MAX_REVERSALS = 4
_MAX_FAILED_PUSHES = 4
_PATIENCE_CIRCLES = 1.5  # looking all round, and back, is no failure
_MIN_PATIENCE_STEPS = 50
_PATIENCES_TO_PROGRESS = 3  # a robot that moves about but gets nowhere is given this many times as long
_FIRST_ESCAPE_M = 0.5
_SAME_PLACE_M = 0.75
_FAILURES_TO_CLOSE = 3
_CLOSED_RADIUS_M = 0.35
# A black surface comes into view little by little. Blindness straight after this share of readings is an outage.
_SHARE_BEFORE_OUTAGE = 0.4
_RETRY_GAIN_M2 = 1.0  # a further try is made only if the map has grown by this since the last


@dataclass
class RecoveryHistory:
    """What recovery has done for one robot in its episode.

    Attributes:
        escape: The latest escape, or None before the first.
        failures: Where the robot has been stuck, each (x, y).
        failed_yaws: The headings in which its forward steps have failed since it last made progress.
        closed: For each place that is closed in the costmap, the centres [cell, (x, y)] of its cells.
        chose_blind: Whether a goal was chosen during an outage of the sensor. What lay in view then was wrongly given
            up as impossible to see.
        floor_at_last_retry_m2: The area of mapped floor when the robot last reopened what it had given up.
    """

    escape: Escape | None = None
    failures: list[np.ndarray] = field(default_factory=list)
    failed_yaws: list[float] = field(default_factory=list)
    closed: list[np.ndarray] = field(default_factory=list)
    chose_blind: bool = False
    floor_at_last_retry_m2: float = -math.inf


class _Symptoms(NamedTuple):
    """The arrays of a `RecoveryState` that are brought up to date at every step."""

    recent_places: np.ndarray
    steps: np.ndarray
    last_places: np.ndarray
    progress_places: np.ndarray
    idle_steps: np.ndarray
    reversals: np.ndarray
    last_turns: np.ndarray
    failed_pushes: np.ndarray
    last_push_failed: np.ndarray
    getting_nowhere: np.ndarray


class RecoveryState:
    """Each robot's symptoms of being stuck, and its history. Places are (x, y) in metres in the episode frame.

    Args:
        num_robots: The size of the batch.
        patience_steps: For how many steps a robot may stay in one place.

    Attributes:
        recent_places: A ring buffer of the last places, [robot, (x, y), step], with NaN where there is none yet.
        steps: How many places have been written to the ring buffer.
        last_places: Where each robot was before its last action.
        progress_places: Where it last made progress.
        idle_steps: How many steps ago that was.
        reversals: How often it has changed its turning direction since it last moved.
        last_turns: Its last turn since it last moved, `LEFT` or `RIGHT`, or `STOP` if there was none.
        failed_pushes: How many forward steps have failed since it last moved.
        last_push_failed: Whether its last action was one of those.
        getting_nowhere: Whether it has stayed in a small square, or has made no progress, for too long.
        symptoms: All of the above, as the kernel takes them.
        last_seen_shares: The share of pixels with a reading, in its last frame that was not blind.
        escaping: Whether an escape chooses its actions.
        histories: What recovery has done for it.
    """

    def __init__(self, num_robots: int, patience_steps: int) -> None:
        self.recent_places = np.full((num_robots, 2, patience_steps), np.nan)
        self.steps = np.zeros(num_robots, np.int64)
        self.last_places = np.zeros((num_robots, 2))
        self.progress_places = np.zeros((num_robots, 2))
        self.idle_steps = np.zeros(num_robots, np.int64)
        self.reversals = np.zeros(num_robots, np.int64)
        self.last_turns = np.full(num_robots, STOP)
        self.failed_pushes = np.zeros(num_robots, np.int64)
        self.last_push_failed = np.zeros(num_robots, bool)
        self.getting_nowhere = np.zeros(num_robots, bool)
        self.symptoms = _Symptoms(**{name: getattr(self, name) for name in _Symptoms._fields})
        self.last_seen_shares = np.ones(num_robots)
        self.escaping = np.zeros(num_robots, bool)
        self.histories = [RecoveryHistory() for _ in range(num_robots)]

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`."""
        self.clear_symptoms(rows)
        self.progress_places[rows] = np.inf  # so that wherever the robot stands next is progress
        self.idle_steps[rows] = 0
        self.recent_places[rows] = np.nan
        self.last_seen_shares[rows] = 1
        self.escaping[rows] = False
        for row in rows:
            self.histories[row] = RecoveryHistory()

    def forget_places(self, costmap: Costmap, row: int, place: np.ndarray) -> None:
        """Reopen and forget all places that one robot remembers, since a loop closure has moved its map.

        Args:
            costmap: The agent's costmap.
            row: The robot's batch row.
            place: Where on the new map the robot was before its last action, (x, y).
        """
        history = self.histories[row]
        for cells in history.closed:
            costmap.reopen(row, cells)
        self.reset(np.array([row]))
        self.histories[row].floor_at_last_retry_m2 = history.floor_at_last_retry_m2
        self.last_places[row] = place

    def clear_symptoms(self, rows: np.ndarray | int) -> None:
        """Count reversals and failed pushes anew."""
        self.reversals[rows] = 0
        self.failed_pushes[rows] = 0
        self.last_turns[rows] = STOP


@dataclass(frozen=True)
class RecoverySituation:
    """What recovery may use, for the whole batch.

    Attributes:
        costmap: The agent's costmap, in which recovery may close places.
        plans: Each robot's goal and path.
        waypoints: Where the planner wants each robot to go next.
        poses: The estimated poses [robot, (x, y, yaw)], in the episode frame.
        last_actions: Each robot's last action, or `STOP` before its episode's first step.
        reading_shares: The share of each range sensor's pixels that have a reading.
        blind: Whether each range sensor gave next to no readings.
        renewed: The rows that have just been given a goal.
        in_traffic: Whether each robot is held up by a teammate, which is for `Traffic` to solve.
        rngs: Each robot's random stream.
        forget_views: Given a row, it has the global policy look again for all that it has given up on seeing.
    """

    costmap: Costmap
    plans: Plans
    waypoints: Waypoints
    poses: np.ndarray
    last_actions: np.ndarray
    reading_shares: np.ndarray
    blind: np.ndarray
    renewed: np.ndarray
    in_traffic: np.ndarray
    rngs: list[np.random.Generator]
    forget_views: Callable[[int], None]


@dataclass(frozen=True)
class Recovery:
    """Overrules the actions of robots that are stuck, and those that would end an episode too soon.

    Attributes:
        planner: The agent's planner.
    """

    planner: Planner

    def new_state(self, num_robots: int) -> RecoveryState:
        """Return the state of a batch of robots."""
        return RecoveryState(num_robots, self.patience_steps)

    def revise(
        self, state: RecoveryState, situation: RecoverySituation, actions: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Decide which actions to take in this step.

        Args:
            state: Recovery's state, which is updated in place.
            situation: What is known about the whole batch.
            actions: The actions [robot] that the policies chose.
            rows: The batch rows that act in this step.

        Returns:
            A copy of `actions`, in which those of some of `rows` may be replaced.
        """
        actions = actions.copy()
        is_stuck = self._update_symptoms(state, situation, rows)
        needs_care = is_stuck | state.escaping | situation.blind | (actions == STOP)
        if not np.count_nonzero(needs_care[rows]):
            return actions

        in_outage = situation.blind & (state.last_seen_shares >= _SHARE_BEFORE_OUTAGE)
        for row in situation.renewed[in_outage[situation.renewed]]:
            state.histories[row].chose_blind = True

        newly_stuck = is_stuck & ~state.escaping & (actions != STOP)
        for row in rows[newly_stuck[rows]]:
            if not self._begin_remedy(state, situation, row):
                actions[row] = STOP

        escaping = state.escaping & (actions != STOP)
        for row in rows[escaping[rows]]:
            actions[row] = self._escape_action(state, situation, row, actions[row])

        # A turn is the safe way to spend a step.
        for row in rows[actions[rows] == STOP]:
            if not self._may_stop(state, situation, row):
                actions[row] = LEFT

        driving_blind = situation.blind & (actions == FORWARD)
        for row in rows[driving_blind[rows]]:
            if not self._floor_ahead(situation, row):
                actions[row] = LEFT
        return actions

    @property
    def patience_steps(self) -> int:
        """The steps for which a robot may stay in one place."""
        robot = self.planner.robot
        looking_round_steps = _PATIENCE_CIRCLES * 2 * math.pi / robot.turn_rad
        driving_steps = 2 * PROGRESS_M / robot.forward_m
        return max(round(looking_round_steps + driving_steps), _MIN_PATIENCE_STEPS)

    def _update_symptoms(self, state: RecoveryState, situation: RecoverySituation, rows: np.ndarray) -> np.ndarray:
        """Count what came of the last actions, and return whether each robot shows any symptom of being stuck."""
        seeing_rows = rows[~situation.blind[rows]]
        state.last_seen_shares[seeing_rows] = situation.reading_shares[seeing_rows]
        is_stuck = np.zeros(len(situation.poses), bool)
        _count_symptoms(
            rows,
            situation.poses,
            situation.last_actions,
            situation.in_traffic,
            float(self.planner.robot.forward_m),
            state.symptoms,
            is_stuck,
        )
        has_failed, idle_steps = state.last_push_failed.tolist(), state.idle_steps.tolist()
        for row in rows.tolist():
            if not idle_steps[row]:
                state.histories[row].failed_yaws.clear()
            elif has_failed[row]:
                state.histories[row].failed_yaws.append(situation.poses[row, 2])
        return is_stuck

    def _begin_remedy(self, state: RecoveryState, situation: RecoverySituation, row: int) -> bool:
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
            facing_waypoint = np.array([pose[0], pose[1], waypoint_yaw])
            ahead = from_frame(facing_waypoint, np.array([self.planner.robot.radius_m, 0]))
            radius_m = self.planner.robot.radius_m + _CLOSED_RADIUS_M
            history.closed.append(situation.costmap.close(row, ahead, radius_m))

        length_m = min(_FIRST_ESCAPE_M * failures_here, PROGRESS_M)
        suspect_yaws = []
        if state.getting_nowhere[row]:
            length_m = PROGRESS_M
            # The map shows glass and black walls only where the robot has touched them, so their rest looks open.
            suspect_yaws = history.failed_yaws
        failed_yaws = [pose[2]] if state.last_push_failed[row] else []
        history.escape = Escape(self.planner.robot, pose[:2], length_m, failed_yaws, suspect_yaws)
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
        # After a long escape, the policies get a turn before the next. A short one must not put the long one off.
        if escape.length_m >= PROGRESS_M and state.getting_nowhere[row]:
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
        pose_after = self.planner.robot.poses_after(situation.poses[[row]], np.array([FORWARD]))[0]
        return bool(situation.costmap.cells_at(row, pose_after[:2])[SEEN] == FREE)


@kernel
def _count_symptoms(
    rows: np.ndarray,
    poses: np.ndarray,
    actions: np.ndarray,
    in_traffic: np.ndarray,
    forward_m: float,
    symptoms: _Symptoms,
    is_stuck: np.ndarray,
) -> None:
    """Bring the symptoms of `rows` up to date after their last `actions`, and fill in `is_stuck`."""
    max_idle_steps = _PATIENCES_TO_PROGRESS * symptoms.recent_places.shape[2]
    for row in rows:
        x_m, y_m = poses[row, 0], poses[row, 1]
        moved_m = math.hypot(x_m - symptoms.last_places[row, 0], y_m - symptoms.last_places[row, 1])
        symptoms.last_push_failed[row] = actions[row] == FORWARD and moved_m < MIN_MOVED_SHARE * forward_m
        is_waiting = actions[row] == STOP or in_traffic[row]
        _count_failures(symptoms, row, actions[row], is_waiting)
        _follow_place(symptoms, row, x_m, y_m, is_waiting)

        is_idle = symptoms.idle_steps[row] >= max_idle_steps
        symptoms.getting_nowhere[row] = is_idle or _is_confined(symptoms.recent_places, row)
        is_swinging = symptoms.reversals[row] >= _MAX_REVERSALS
        is_ramming = symptoms.failed_pushes[row] >= _MAX_FAILED_PUSHES
        is_stuck[row] = is_swinging | is_ramming | symptoms.getting_nowhere[row]


@inner_kernel
def _count_failures(symptoms: _Symptoms, row: int, action: int, is_waiting: bool) -> None:
    """Count a robot's failed pushes and reversed turns since it last moved or waited."""
    has_failed, last_turn = symptoms.last_push_failed[row], symptoms.last_turns[row]
    if is_waiting or (action == FORWARD and not has_failed):
        symptoms.failed_pushes[row] = symptoms.reversals[row] = 0
        symptoms.last_turns[row] = STOP
    elif has_failed:
        symptoms.failed_pushes[row] += 1
    else:
        symptoms.reversals[row] += (last_turn != STOP) & (last_turn != action)
        symptoms.last_turns[row] = action


@inner_kernel
def _follow_place(symptoms: _Symptoms, row: int, x_m: float, y_m: float, is_waiting: bool) -> None:
    """Add a robot's place to its recent ones, and note whether it is progress. Waiting counts as progress."""
    recent_places, progress_places = symptoms.recent_places, symptoms.progress_places
    symptoms.last_places[row, 0], symptoms.last_places[row, 1] = x_m, y_m
    slot = symptoms.steps[row] % recent_places.shape[2]
    recent_places[row, 0, slot], recent_places[row, 1, slot] = x_m, y_m
    if is_waiting:
        for slot in range(recent_places.shape[2]):
            recent_places[row, 0, slot] = recent_places[row, 1, slot] = np.nan
    symptoms.steps[row] += 1
    symptoms.idle_steps[row] += 1
    if is_waiting or math.hypot(x_m - progress_places[row, 0], y_m - progress_places[row, 1]) > PROGRESS_M:
        symptoms.idle_steps[row] = 0
        progress_places[row, 0], progress_places[row, 1] = x_m, y_m


@inner_kernel
def _is_confined(recent_places: np.ndarray, row: int) -> bool:
    """Return whether a robot's ring buffer of places is full, and all of them lie in a small square."""
    for axis in range(2):
        low_m = high_m = recent_places[row, axis, 0]
        for slot in range(recent_places.shape[2]):
            place_m = recent_places[row, axis, slot]
            low_m, high_m = min(low_m, place_m), max(high_m, place_m)
            if math.isnan(place_m) or high_m - low_m > _CONFINED_M:
                return False
    return True
