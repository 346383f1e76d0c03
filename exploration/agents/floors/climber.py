"""The climber, which decides when one robot leaves its floor, and drives it until it is on another.

Positions are (x, y, z) in metres in the episode frame, where z is the elevation of the floor under the robot.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from mapper.grid.voxels import BUMPED, VoxelMap
from mapper.robot import Robot
from mapper.sensors.camera import Camera
from policies.planning.stairs.driving import close_all_but_floor, is_bump, mark_bump, mark_trail, next_aim
from policies.planning.stairs.graph import Body, is_on_a_floor
from policies.planning.stairs.routes import DOWN, OFF_FLOOR_M, ROAMED, TAKEN, TRIED, UP, Routes

_EITHER_WAY = (UP, DOWN)
_LEVEL_M = 0.12
# A way up that ends lower than this may be a sofa, and is left until the robot has to look for stairs.
_ABOVE_SEATS_M = 0.65
# The level of a floor follows slopes that the 2-D mapper takes for floor.
_GENTLE_SLOPE = 0.2
_ROUGHNESS_M = 0.02
# A robot that returns to an area goes to where it was this many moves before it left.
_MOVES_BEFORE_LEAVING = 3
_ARRIVAL_M = 0.4
_NEAR_FLIGHT_M = 0.6
_MOVE_SHARE = 0.5  # of a step; less than this does not count as a move
_MAX_TRAIL_M = 1.5  # places that are further apart say nothing about the ground between them

# The radius and half the height of each kind of mark.
_TRIED_M = (0.3, 0.3)
_GIVEN_UP_M = (0.5, 0.5)
_FURNITURE_M = (1.2, 0.5)
_TAKEN_M = (0.9, 0.2)
_ROAMED_M = (3.0, 0.1)
_ROAMED_EVERY_M = 1.0

# A route is planned again after this many moves.
_MOVES_PER_PLAN_ON_STAIRS = 2
_MOVES_PER_PLAN_ON_FLOOR = 5
_REACH_ON_STAIRS_M = 3.0
# A robot that stays in a square of this side for this many steps is feeling its way along an edge that it cannot see,
# or along furniture that looks like steps. It gives up all ways off the floor in a cylinder round it.
_CONFINED_M = 1.1
_MAX_CONFINED_STEPS = 60
_GIVEN_UP_AROUND_M = (1.3, 0.5)
_MAX_BUMPS_PER_TARGET = 4
# These limits count the steps of a robot that turns by 10° and drives 0.25 m, and are scaled for others.
_MAX_STEPS_WITHOUT_PROGRESS = 150
_MAX_LOOKING_STEPS = 200


class _Purpose(Enum):
    """Why the climber drives."""

    CLIMB = auto()  # to take what looks like a way to another floor
    LOOK = auto()  # to see unseen ground, where such a way may be
    PEEK = auto()  # to see only the ground that is hidden as a stairwell would be
    RETURN = auto()  # to get to an area where the robot has been


@dataclass(eq=False)
class Area:
    """A part of a floor at which the robot has started or arrived.

    Attributes:
        position_m: A place on it, near to where the robot last left it.
        rounds: How often the 2-D agent's progress there has dried up. It is infinite once nothing is left to do.
        has_leads: False once no untried way up or down is known there.
        looking_steps: How many steps the robot has spent there on looking for one.
        is_reachable: False once the robot has failed to return there.
        next_flights_m: By the direction in which the robot came, where the next flight would begin if it lay right
            above or below the last, as in a stairwell. The entry goes once the robot has been there.
        stairs_m: Places [(x, y, z)] on stairs next to it, which the 2-D agent is to keep out of.
    """

    position_m: np.ndarray
    rounds: float = 0
    has_leads: bool = True
    looking_steps: float = 0
    is_reachable: bool = True
    next_flights_m: dict[int, np.ndarray] = field(default_factory=dict)
    stairs_m: list[np.ndarray] = field(default_factory=list)


@dataclass
class _Trip:
    """One stretch in which the climber drives.

    Attributes:
        purpose: What it is for.
        directions: The directions in which the robot may climb.
        destination: The area to return to, if that is the purpose.
        route_m: The present route, or None if there is none.
        moves_left: How many more moves the route stands for.
        bumps: How often the robot has been stopped on the way to its present target.
        idle_steps: The steps since the robot last came to a place where it had not been on this trip.
        trail_m: The places where it has been.
    """

    purpose: _Purpose
    directions: Collection[int] = _EITHER_WAY
    destination: Area | None = None
    route_m: np.ndarray | None = None
    moves_left: int = 0
    bumps: int = 0
    idle_steps: float = 0
    trail_m: list[np.ndarray] = field(default_factory=list)


@dataclass(frozen=True)
class ClimberSettings:
    """What a climber knows of its robot.

    Attributes:
        robot: Its step and turn.
        body: Its size, and the riser that it gets over.
        camera: Its depth camera.
        wheels_slip: Whether a step may fall short without a cause.
    """

    robot: Robot
    body: Body
    camera: Camera
    wheels_slip: bool = False

    @property
    def step_worth(self) -> float:
        """What one of its steps counts for in limits that are given for the standard robot, at most 1."""
        standard = Robot()
        return min(self.robot.forward_m / standard.forward_m, self.robot.turn_rad / standard.turn_rad, 1)


class Climber:
    """One robot's 3-D map and its travels between floors, within one episode.

    Args:
        settings: Describes the robot.
        position_m: Where it starts.

    Attributes:
        voxels: The 3-D map.
        position_m: Where the robot is.
        area: The area that it is on, or was last on.
        floor_m: The elevation of that area's floor, where the robot is or where it left.
        is_leaving: True from when a floor has been explored until the robot has found another, or has no more to try.
    """

    def __init__(self, settings: ClimberSettings, position_m: np.ndarray) -> None:
        self.voxels = VoxelMap(settings.camera)
        self.position_m = position_m
        self.area = Area(position_m)
        self.floor_m = float(position_m[2])
        self.is_leaving = False
        self._settings = settings
        self._yaw = 0.0
        self._areas = [self.area]
        self._trip: _Trip | None = None
        self._recent_m = deque([position_m], maxlen=_MOVES_BEFORE_LEAVING)
        self._stay_m: deque[np.ndarray] = deque(maxlen=round(_MAX_CONFINED_STEPS / settings.step_worth))
        self._last_roamed_m = np.full(3, np.inf)
        self._has_second_try = True
        self._has_failed_climb = False

    @property
    def is_driving(self) -> bool:
        """Whether the climber drives the robot. Otherwise the 2-D agent does, and maps the floor."""
        return self._trip is not None

    @property
    def rise_m(self) -> float:
        """How far the robot is above the floor that it is on, or was last on."""
        return self.position_m[2] - self.floor_m

    def follow(self, position_m: np.ndarray, commanded_m: np.ndarray, wanted_direction: int) -> None:
        """Take note of a move. The climber takes over if that led onto stairs, and hands over if it led to a floor.

        Args:
            position_m: Where the robot is after it.
            commanded_m: The move (x, y) that it was told to make.
            wanted_direction: `UP` or `DOWN` if its goal is on another floor, and otherwise 0.
        """
        last_m, self.position_m = self.position_m, position_m
        if 0 < math.dist(last_m, position_m) < _MAX_TRAIL_M:
            mark_trail(self.voxels, last_m, position_m)
        has_moved = math.dist(self._recent_m[-1], position_m) > _MOVE_SHARE * self._settings.robot.forward_m
        if has_moved:
            self._recent_m.append(position_m)
        self._stay_m.append(position_m)
        if self._trip is None:
            self._follow_floor(last_m, wanted_direction)
        else:
            if not wanted_direction:  # a robot whose goal is on another floor has nothing better to do
                self._give_up_if_confined(self._trip)
            self._follow_trip(self._trip, commanded_m, (position_m - last_m)[:2], has_moved)
        if has_moved and all(abs(recent_m[2] - self.floor_m) < _LEVEL_M for recent_m in self._recent_m):
            self.area.position_m = self._recent_m[0]

    def look(self, depth_m: np.ndarray, pose: np.ndarray, camera_height_m: float) -> None:
        """Add a depth image to the 3-D map. `pose` (x, y, yaw) is the one given to `follow`, after any correction."""
        self.position_m = np.append(pose[:2], self.position_m[2])
        self._yaw = float(pose[2])
        self.voxels.add(depth_m, pose, self.position_m[2], camera_height_m)
        is_roaming = self._trip is None and abs(self.rise_m) < _LEVEL_M
        if is_roaming and math.dist(self.position_m, self._last_roamed_m) > _ROAMED_EVERY_M:
            self._last_roamed_m = self.position_m
            self.voxels.mark(ROAMED, self.position_m[None], *_ROAMED_M)

    def give_up_target(self) -> None:
        """End the present trip at the next step, and do not head for the end of its route again."""
        assert self._trip is not None
        self._trip.idle_steps = math.inf
        self._trip.moves_left = 0

    def leave_if_possible(self, direction: int) -> None:
        """Take over if a way `UP` or `DOWN` has come into view, although the floor is not yet explored."""
        self._start(_Trip(_Purpose.PEEK if direction == DOWN else _Purpose.CLIMB, [direction]))

    def leave_explored_floor(self, wanted_direction: int, is_finished: bool) -> None:
        """Take over from a 2-D agent that finds little more, if anywhere else in the building promises more.

        Args:
            wanted_direction: `UP` or `DOWN` if the robot's goal is on another floor, and otherwise 0.
            is_finished: Whether the 2-D agent has nothing at all left to do. Otherwise the robot may come back.
        """
        self.area.rounds = math.inf if is_finished else self.area.rounds + 1
        self.keep_leaving(wanted_direction)

    def keep_leaving(self, wanted_direction: int) -> None:
        """Start the next trip away from an explored floor, if there is any. Set `is_leaving` accordingly."""
        self.is_leaving = True
        if wanted_direction and self._start_here([wanted_direction], may_look=True):
            return
        if self._start_anywhere():
            return
        if self._has_failed_climb and self._has_second_try:  # a wrong mark may have closed the stairs
            self._has_second_try = False
            self.voxels.unmark(TRIED | BUMPED)
            for area in self._areas:
                area.has_leads = area.is_reachable = True
            self._start_anywhere()
        self.is_leaving = self.is_driving

    def steer(self) -> tuple[np.ndarray, int] | None:
        """Return the route [point, (x, y, z)] and the index of the point to aim at, or None if the trip is over."""
        trip = self._trip
        assert trip is not None
        if trip.moves_left <= 0 and not self._plan(trip):
            trip = self._after_dead_end(trip)
        self._trip = trip
        if trip is None:
            return None
        assert trip.route_m is not None
        return trip.route_m, next_aim(trip.route_m, self.position_m)

    def _is_on_a_floor(self) -> bool:
        return is_on_a_floor(self.voxels, self._settings.body, self.position_m)

    def _give_up_if_confined(self, trip: _Trip) -> None:
        """Close the ways off the floor round a robot that has been in one place on it for too long."""
        if len(self._stay_m) != self._stay_m.maxlen or abs(self.rise_m) > _LEVEL_M:
            return
        if np.ptp(np.array(self._stay_m), axis=0).max() < _CONFINED_M:
            self.voxels.mark(TRIED, self.position_m[None], *_GIVEN_UP_AROUND_M)
            close_all_but_floor(self.voxels, self.position_m, *_GIVEN_UP_AROUND_M)
            self._stay_m.clear()
            self._has_failed_climb = True
            trip.moves_left = 0

    def _follow_floor(self, last_m: np.ndarray, wanted_direction: int) -> None:
        """Keep the floor's level up to date, and take over if the 2-D agent has strayed onto stairs."""
        change_m = self.position_m[2] - last_m[2]
        if abs(change_m) <= _GENTLE_SLOPE * math.dist(last_m[:2], self.position_m[:2]) + _ROUGHNESS_M:
            self.floor_m += change_m
        elif self._is_on_a_floor():
            self.floor_m = self.position_m[2]

        if abs(self.rise_m) > OFF_FLOOR_M:
            self.area.stairs_m.append(self.position_m)
            is_wanted = self.rise_m * wanted_direction > 0
            self._trip = _Trip(_Purpose.CLIMB) if is_wanted else _Trip(_Purpose.RETURN, destination=self.area)

    def _follow_trip(self, trip: _Trip, commanded_m: np.ndarray, moved_m: np.ndarray, has_moved: bool) -> None:
        """Learn from the move (x, y) that was commanded and the one that was made, and see if the trip is over."""
        settings = self._settings
        was_pushed = bool(commanded_m.any())
        trip.idle_steps += settings.step_worth
        if trip.purpose is _Purpose.LOOK:
            self.area.looking_steps += settings.step_worth
        if not trip.trail_m or np.linalg.norm(np.array(trip.trail_m) - self.position_m, axis=1).min() > _TRIED_M[0] / 2:
            trip.trail_m.append(self.position_m)
            trip.idle_steps = 0 if math.isfinite(trip.idle_steps) else math.inf
        if trip.purpose is not _Purpose.RETURN:
            self.voxels.mark(TRIED, self.position_m[None], *_TRIED_M)

        if is_bump(commanded_m, moved_m, settings.wheels_slip):
            mark_bump(self.voxels, self.position_m, commanded_m - moved_m, settings.body.radius_m)
            trip.bumps += 1
            trip.moves_left = 0
        trip.moves_left -= was_pushed or has_moved
        if trip.route_m is not None and math.dist(trip.route_m[-1, :2], self.position_m[:2]) < settings.robot.forward_m:
            trip.moves_left = 0
        if trip.idle_steps > _MAX_STEPS_WITHOUT_PROGRESS:
            trip.moves_left = 0

        if trip.destination is not None:
            offset_m = trip.destination.position_m - self.position_m
            if np.linalg.norm(offset_m) < _ARRIVAL_M and abs(offset_m[2]) < _LEVEL_M:
                self._arrive(trip.destination, trip)
        elif (was_pushed or has_moved) and abs(self.rise_m) > OFF_FLOOR_M and self._is_on_a_floor():
            self._arrive_at_new_area(trip)

    def _arrive_at_new_area(self, trip: _Trip) -> None:
        """Close the stairs that the robot has taken to further searches, and hand over."""
        trail_m = np.array(trip.trail_m)
        from_floors_m = np.abs(trail_m[:, 2, None] - [self.floor_m, self.position_m[2]]).min(axis=1)
        self.voxels.mark(TAKEN, trail_m[from_floors_m > OFF_FLOOR_M], *_TAKEN_M)
        self.is_leaving = False
        next_flight_m = np.append(self.area.position_m[:2], self.position_m[2])
        self._areas.append(Area(self.position_m, next_flights_m={UP if self.rise_m > 0 else DOWN: next_flight_m}))
        self._arrive(self._areas[-1], trip)

    def _arrive(self, area: Area, trip: _Trip) -> None:
        for each_area, level_m in ((self.area, self.floor_m), (area, self.position_m[2])):
            each_area.stairs_m += [
                at_m for at_m in trip.trail_m if OFF_FLOOR_M < abs(at_m[2] - level_m) < 3 * OFF_FLOOR_M
            ]
        self.area = area
        self.floor_m = self.position_m[2]
        self._trip = None

    def _after_dead_end(self, trip: _Trip) -> _Trip | None:
        """Return the trip back to the floor after one that has failed, or None if there is no need or no way."""
        if trip.destination is not None:
            trip.destination.is_reachable = False
        self._has_failed_climb |= trip.purpose in (_Purpose.CLIMB, _Purpose.RETURN)
        if abs(self.rise_m) > _LEVEL_M and trip.destination is not self.area:
            way_back = _Trip(_Purpose.RETURN, destination=self.area)
            if self._plan(way_back):
                return way_back
        if abs(self.rise_m) > _LEVEL_M:  # the robot has to make do with where it is
            self._areas.append(Area(self.position_m))
            self._arrive(self._areas[-1], trip)
        return None

    def _start_anywhere(self) -> bool:
        """Start the most promising trip there is, and return whether there was any."""
        others = [area for area in self._areas if area is not self.area]
        others.sort(key=lambda area: abs(area.position_m[2] - self.floor_m))
        for may_look in (False, True):
            if self._start_here(_EITHER_WAY, may_look):
                return True
            self.area.has_leads = False
            for area in others:
                if area.is_reachable and self._has_prospects(area, may_look) and self._start_return(area):
                    return True
        others.sort(key=lambda area: area.rounds)
        return any(area.rounds < self.area.rounds and area.is_reachable and self._start_return(area) for area in others)

    def _start_return(self, area: Area) -> bool:
        return self._start(_Trip(_Purpose.RETURN, destination=area))

    def _start_here(self, directions: Collection[int], may_look: bool) -> bool:
        return self._start(_Trip(_Purpose.LOOK if may_look else _Purpose.CLIMB, directions))

    def _has_prospects(self, area: Area, may_look: bool) -> bool:
        """Return whether a search for stairs would have anywhere to go in another area."""
        routes = Routes(self.voxels, self._settings.body, area.position_m, area.position_m[2], closed_flags=TAKEN)
        if area.has_leads and routes.off_the_floor(_EITHER_WAY, min_rise_m=_ABOVE_SEATS_M) is not None:
            return True
        return may_look and area.looking_steps < _MAX_LOOKING_STEPS and routes.to_unseen_ground() is not None

    def _start(self, trip: _Trip) -> bool:
        if self._plan(trip):
            self._trip = trip
        return self._trip is trip

    def _plan(self, trip: _Trip) -> bool:
        """Give a trip a new route, and return whether there is one."""
        last_target_m = None if trip.route_m is None else trip.route_m[-1]
        is_hopeless = trip.idle_steps > _MAX_STEPS_WITHOUT_PROGRESS
        is_off_floor = abs(self.rise_m) > OFF_FLOOR_M
        direction = UP if self.rise_m > 0 else DOWN
        is_hopeless |= is_off_floor and direction not in trip.directions
        if last_target_m is not None and (is_hopeless or trip.bumps >= _MAX_BUMPS_PER_TARGET):
            is_furniture = not is_off_floor and last_target_m[2] > self.floor_m + OFF_FLOOR_M
            self.voxels.mark(TRIED, last_target_m[None], *(_FURNITURE_M if is_furniture else _GIVEN_UP_M))
            trip.bumps = 0
        is_on_stairs = abs(self.rise_m) > _LEVEL_M
        trip.moves_left = _MOVES_PER_PLAN_ON_STAIRS if is_on_stairs else _MOVES_PER_PLAN_ON_FLOOR
        if is_hopeless:
            trip.route_m = None
        elif trip.destination is not None:
            trip.route_m = self._routes().to(trip.destination.position_m)
            trip.moves_left *= _MOVES_PER_PLAN_ON_FLOOR  # the way is known
        elif is_off_floor:
            trip.purpose = _Purpose.CLIMB
            directions = [direction]
            trip.route_m = self._routes(_REACH_ON_STAIRS_M, TAKEN).off_the_floor(directions, last_target_m, self._yaw)
            if trip.route_m is None:
                trip.route_m = self._routes(closed_flags=TAKEN).off_the_floor(directions, last_target_m)
        else:
            trip.route_m = self._search_floor(trip, last_target_m)
        return trip.route_m is not None

    def _search_floor(self, trip: _Trip, last_target_m: np.ndarray | None) -> np.ndarray | None:
        """Return the route to a way off the floor or, on a trip to look for one, to unseen ground."""
        routes = self._routes(closed_flags=TAKEN)
        min_rise_m = OFF_FLOOR_M if trip.purpose is _Purpose.LOOK else _ABOVE_SEATS_M
        route_m = routes.off_the_floor(trip.directions, last_target_m, min_rise_m=min_rise_m)
        for direction, flight_m in list(self.area.next_flights_m.items()):
            if trip.bumps or math.dist(flight_m, self.position_m) < _NEAR_FLIGHT_M:
                del self.area.next_flights_m[direction]
            elif route_m is None and direction in trip.directions:
                route_m = routes.to(flight_m)
        if route_m is None and trip.purpose is _Purpose.PEEK:
            return routes.to_unseen_ground(last_target_m, hidden_only=True)
        if route_m is not None or trip.purpose is not _Purpose.LOOK:
            return route_m
        if self.area.looking_steps < _MAX_LOOKING_STEPS:
            route_m = routes.to_unseen_ground(last_target_m)
        if route_m is None:
            self.area.looking_steps = _MAX_LOOKING_STEPS
        return route_m

    def _routes(self, reach_m: float = math.inf, closed_flags: int = 0) -> Routes:
        return Routes(self.voxels, self._settings.body, self.position_m, self.floor_m, reach_m, closed_flags)
