"""Global policies that drive towards the first stop of a route, and plan the route again every few metres."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from mapper.frames import wrap
from mapper.robot import Robot
from policies.goals import GlobalPolicy, GlobalSituation, Goals
from policies.goals.state import GlobalPolicyState
from policies.goals.tour.survey import Survey, Surveyor

_PLANS_PER_TRIP = 4  # the route to a distant stop is planned again after the first of this many parts of the way
_PLANS_BEFORE_DITHERING = 2
_FACING_TURNS = 1.01  # the planner stops turning one turn short


class Course(NamedTuple):
    """What a route planner has decided, in the regions and probes of a survey.

    Attributes:
        stops: The route's stops, in order. There is at least one.
        probes: The probes that the first stop is for.
        heading_for: The region to drive towards. It is the first stop, or lies beyond that.
    """

    stops: list[int]
    probes: np.ndarray
    heading_for: int


class RoutePlanner(Protocol):
    """Plans a route from which a survey's probes are seen."""

    def plan(self, situation: GlobalSituation, row: int, survey: Survey, last_stops: list[int]) -> Course | None:
        """Return a robot's course, given the stops of its last one, or None if nothing is worth the trip."""


@dataclass
class _Leg:
    """The part of a route that a robot is driving. Points are in metres in the episode frame."""

    start: np.ndarray
    goal: np.ndarray
    look_yaw: float
    replan_m: float  # the route stands until the robot is this far from the start
    last_step: int  # and at most until this step
    stops: np.ndarray  # [stop, (x, y)]
    origins: np.ndarray  # [probe, (x, y)], of the probes that the first stop is for


@dataclass
class _Progress:
    """One robot's latest leg, and how many routes it has planned in each square of a step's side."""

    leg: _Leg | None = None
    plans_made: Counter[tuple[int, int]] = field(default_factory=Counter)


class RouteState(GlobalPolicyState):
    """How far each robot has got with its route.

    Args:
        num_robots: The size of the batch.
        sharing: Unused, since each robot has its own route.
    """

    def __init__(self, num_robots: int, sharing: int) -> None:
        self.progress = [_Progress() for _ in range(num_robots)]

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`."""
        for row in rows:
            self.progress[row] = _Progress()

    def forget_views(self, row: int) -> None:
        """Have a robot plan its route anew."""
        self.progress[row].leg = None

    def give_up_goal(self, row: int) -> None:
        """End a robot's leg. The leg itself stays, because the next route starts from its stops."""
        leg = self.progress[row].leg
        if leg is not None:
            leg.last_step = 0


@dataclass(frozen=True)
class RouteGoals:
    """Follows the routes of a `RoutePlanner`.

    Attributes:
        surveyor: Works out what there is to see, and from where.
        planner: Plans the route.
        robot: The robot's step and turn.
        replan_m: The route is planned again after this distance, or later on the way to a distant stop.
        sees_all_round: If false, the robot turns towards its probes at a stop.
        fallback: Is asked when there is no route, since probes can be given up or missed. It may be None.
        network: None, because the policy has nothing to learn.
    """

    explores = True  # so the agent's stop rule applies

    surveyor: Surveyor
    planner: RoutePlanner
    robot: Robot
    replan_m: float
    sees_all_round: bool
    fallback: GlobalPolicy | None
    network: None = None

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        """Return the goal on its route for each of `rows`."""
        points = situation.poses[rows, :2]
        look_yaws = np.full(len(rows), np.nan)
        max_steps = np.ones(len(rows), np.int64)
        nothing_left = np.zeros(len(rows), bool)
        for index, row in enumerate(rows.tolist()):
            progress = situation.states.get(RouteState).progress[row]
            if progress.leg is None or self._is_over(progress.leg, situation, row):
                progress.leg = self._plan_leg(situation, row, progress)
            leg = progress.leg
            if leg is None:
                nothing_left[index] = True
                continue
            points[index] = leg.goal
            look_yaws[index] = leg.look_yaw
            remaining_m = leg.replan_m - math.dist(leg.start, situation.poses[row, :2])
            max_steps[index] = max(round(remaining_m / self.robot.forward_m), 1)
        if self.fallback is not None and nothing_left.any():
            is_asked = nothing_left.copy()
            others = self.fallback.choose(situation, rows[is_asked])
            points[is_asked] = others.points
            look_yaws[is_asked] = others.look_yaws
            max_steps[is_asked] = others.max_steps
            nothing_left[is_asked] = others.nothing_left
        return Goals(rows, points, max_steps, look_yaws=look_yaws, through_unknown=False, nothing_left=nothing_left)

    def _is_over(self, leg: _Leg, situation: GlobalSituation, row: int) -> bool:
        pose = situation.poses[row]
        if math.dist(leg.goal, pose[:2]) < self.robot.forward_m:
            return self._has_looked(leg, pose) or situation.steps[row] >= leg.last_step
        has_driven_it = math.dist(leg.start, pose[:2]) > leg.replan_m - self.robot.forward_m / 2
        return has_driven_it or situation.steps[row] >= leg.last_step

    def _has_looked(self, leg: _Leg, pose: np.ndarray) -> bool:
        return not abs(wrap(leg.look_yaw - pose[2])) > _FACING_TURNS * self.robot.turn_rad

    def _plan_leg(self, situation: GlobalSituation, row: int, progress: _Progress) -> _Leg | None:
        robot = self.robot
        place = situation.poses[row, :2].copy()
        last_leg = progress.leg
        if last_leg is not None:
            has_arrived = math.dist(last_leg.goal, place) < robot.forward_m
            if has_arrived or math.dist(last_leg.start, place) < robot.forward_m / 2:  # or it cannot get any nearer
                self.surveyor.note_visit(situation, row, last_leg.origins)
        survey = self.surveyor.survey(situation, row)
        if survey is None:
            return None
        distances = survey.distances
        last_stops = [] if last_leg is None else [distances.region_near(point) for point in last_leg.stops]
        course = self.planner.plan(situation, row, survey, list(dict.fromkeys(last_stops)))
        if course is None:
            return None

        trip_m = float(distances.from_robot_m[course.stops[0]])
        replan_m = max(min(self.replan_m, trip_m), trip_m / _PLANS_PER_TRIP, robot.forward_m)
        # Two routes of nearly equal length could keep the robot going to and fro. So routes that are planned again and
        # again in one place stand ever longer.
        square = (math.floor(place[0] / self.replan_m), math.floor(place[1] / self.replan_m))
        progress.plans_made[square] += 1
        replan_m += self.replan_m * max(progress.plans_made[square] - _PLANS_BEFORE_DITHERING, 0)

        goal = distances.points[course.heading_for]
        look_yaw = math.nan
        if not self.sees_all_round:
            to_x, to_y = situation.costmap.centres_of(row, survey.probes.cells[course.probes[:1]])[0] - goal
            look_yaw = math.atan2(to_y, to_x)
        return _Leg(
            start=place,
            goal=goal,
            look_yaw=look_yaw,
            replan_m=replan_m,
            last_step=int(situation.steps[row] + 2 * replan_m / robot.forward_m + 2 * math.pi / robot.turn_rad),
            stops=distances.points[course.stops],
            origins=situation.costmap.centres_of(row, survey.probes.origins[course.probes]),
        )
