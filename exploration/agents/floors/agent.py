"""The hierarchical agent in a building of several floors.

On a floor, the 2-D agent works as it does anywhere, on that floor's own map. When it has nothing left to do, or the
goal is on another floor, a `Climber` drives the robot there. Nothing goes on any 2-D map in the meantime.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from exploration.agents.acting import Decision, Observation
from exploration.agents.floors.climber import Climber, ClimberSettings
from exploration.agents.floors.closed_stairs import ClosedStairs
from exploration.agents.floors.outdoors import Exits
from exploration.agents.floors.progress import Progress
from exploration.agents.floors.storeys import Storey, Storeys
from exploration.agents.hierarchical import Agent, AgentState
from exploration.runtime.stopwatch import Stopwatch
from mapper.errors import InputError
from mapper.frames import LOW_CORNER, compose, from_frame, range_and_bearing, relative
from mapper.grid.pieces import new_piece_masks
from mapper.pose.tracking import TrackState
from mapper.records import MapUpdate
from mapper.robot import FORWARD, LEFT, STOP
from policies.local import Follower
from policies.planning.layers import COVERED, MISSES

# A goal that is less far above or below a floor is on it.
_GOAL_ON_FLOOR_M = 1.1
# A 2-D agent that stops further than this from its goal has found no way there on its floor.
_NEAR_GOAL_M = 0.6
_SEARCH_EVERY_STEPS = 8  # for stairs that lead towards a goal
_SLIPPING_COURSE_SLACK_RAD = math.radians(18)  # each turn slips too, so small ones are left out
_RAISED_M = 0.05
_MAX_LEAP_M = 3.0


@dataclass
class Journey:
    """All that one robot remembers of a building, beside the state of its 2-D agent.

    Attributes:
        climber: Its 3-D map, and its travels between floors.
        storeys: Its 2-D maps.
        exits: The ways out of doors that it keeps away from.
        closed_stairs: The stairs that it keeps away from.
        goal_m: The point (x, y, z) that its task has given it, or None.
        progress: How much it has covered since it came to its floor.
        odometry: Its last odometry (x, y, yaw).
        is_mapping: Whether its last frame went on a 2-D map.
    """

    climber: Climber
    storeys: Storeys
    exits: Exits
    closed_stairs: ClosedStairs
    goal_m: np.ndarray | None
    progress: Progress
    odometry: np.ndarray
    is_mapping: bool = True

    @property
    def is_on_stairs(self) -> bool:
        """Whether the robot stands above or below the floor that it is on, or was last on."""
        return abs(self.climber.rise_m) > _RAISED_M

    @property
    def is_off_floor(self) -> bool:
        """Whether the robot is on its way elsewhere, or stands on a step."""
        return not self.is_mapping or self.is_on_stairs

    @property
    def wanted_direction(self) -> int:
        """1 if the goal is on a higher floor, -1 if it is on a lower one, and otherwise 0."""
        rise_m = 0.0 if self.goal_m is None else self.goal_m[2] - self.climber.floor_m
        return int(np.sign(rise_m)) if abs(rise_m) > _GOAL_ON_FLOOR_M else 0


@dataclass
class MultiFloorState(AgentState):
    """The state of the 2-D agents, each on its robot's present floor, and of the robots' travels between floors.

    Attributes:
        journeys: What each robot that has had a frame remembers of its building, by row.
        trip_track: The pose tracking of the robots that their climbers drive. Each trip has walls of its own.
    """

    journeys: dict[int, Journey] = field(default_factory=dict)
    trip_track: TrackState = field(default_factory=lambda: TrackState(0))

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return those of some rows whose last frame went on a 2-D map, and the others."""
        is_mapping = np.array([self.journeys[row].is_mapping for row in rows.tolist()], bool)
        return rows[is_mapping], rows[~is_mapping]


class MultiFloorAgent(Agent):
    """An agent that takes stairs and ramps. Its observations hold "elevation_m", and a goal's "goal_elevation_m".

    Args:
        agent: The parts of the agent on each floor. It must explore while it has no goal.
        settings: Describes the robot to its climber.
    """

    def __init__(self, agent: Agent, settings: ClimberSettings) -> None:
        super().__init__(**vars(agent))
        self._settings = settings
        self._trip_tracker = replace(agent.mapper.tracker, close_loops=False)
        self._follower = Follower(settings.robot)

    @property
    def sensors(self) -> frozenset[str]:
        """The names of the readings that any of its parts needs."""
        return super().sensors | {"depth", "elevation_m"}

    def new_state(self, num_robots: int) -> MultiFloorState:
        """Return the state of a batch of robots."""
        return MultiFloorState(**vars(super().new_state(num_robots)), trip_track=TrackState(num_robots))

    def reset(self, state: AgentState, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        """Start a new episode for `rows`, each with its own random generator."""
        assert isinstance(state, MultiFloorState)
        super().reset(state, rows, rngs)
        for row in rows.tolist():
            state.journeys.pop(row, None)

    def perceive(self, state: AgentState, observation: Observation, rows: np.ndarray) -> MapUpdate:
        """Add an observation to the 3-D maps of `rows`, and to the 2-D map of each that is not on its way elsewhere."""
        assert isinstance(state, MultiFloorState)
        _check_readings(observation, rows)
        last_poses = state.poses
        state.maps.poses = last_poses.copy()  # the last decision holds the old array
        actions = state.last_actions.copy()
        was_driving = np.zeros(len(actions), bool)
        on_stairs = np.zeros(len(actions), bool)
        swapped_rows = []
        for row in rows.tolist():
            was_driving[row] = row in state.journeys and not state.journeys[row].is_mapping
            self._follow(state, observation, row)
            journey = state.journeys[row]
            if not journey.climber.is_driving and self._settle(state, row):
                swapped_rows.append(row)
            journey.is_mapping = not journey.climber.is_driving
            if not journey.is_mapping and not was_driving[row]:
                state.trip_track.handovers[row] = state.maps.track.handover(row)
            on_stairs[row] = journey.is_on_stairs

        floor_rows, trip_rows = state.split(rows)
        camera_heights_m = observation.get(
            "camera_height_m", np.full(len(actions), self._settings.camera.mount_height_m)
        )
        readings = {name: values for name, values in observation.items() if name != "goal"}
        readings["on_stairs"] = on_stairs
        readings["camera_height_m"] = _above_floors(state, camera_heights_m, floor_rows)
        map_update = super().perceive(state, readings, floor_rows)
        state.last_actions[:] = actions

        if len(trip_rows):
            columns = self.mapper.tracked_columns(readings, map_update.frame)
            odometry = np.asarray(observation["odometry"], float)
            tracked = self._trip_tracker.update(state.trip_track, last_poses, was_driving, columns, odometry, trip_rows)
            state.poses[trip_rows] = tracked.poses[trip_rows]
            map_update.windows[trip_rows] = np.tile(state.maps.grids.written[trip_rows, LOW_CORNER], 2)  # empty
        for row in swapped_rows:
            self._notice_whole_map(state, map_update, row)
        for row in rows.tolist():
            self._add_to_journey(state, row, observation["depth"][row], camera_heights_m[row])
        return map_update

    def decide(self, state: AgentState, observation: Observation, rows: np.ndarray, watch: Stopwatch) -> Decision:
        """Let the 2-D agent choose the actions of the robots on a floor, and the climbers those of the others."""
        assert isinstance(state, MultiFloorState)
        floor_rows, trip_rows = state.split(rows)
        decision = super().decide(state, observation, floor_rows, watch)
        state.steps[trip_rows] += 1
        with watch("planner"):
            for row in rows.tolist():
                journey = state.journeys[row]
                if journey.is_mapping:
                    decision.actions[row] = self._consider_leaving(state, row, decision.actions[row])
                if journey.climber.is_driving:
                    decision.actions[row] = self._climb(state, row)
        state.last_actions[rows] = decision.actions[rows]
        return decision

    def give_up_goal(self, state: AgentState, row: int) -> None:
        """Have a robot choose another goal, and keep away from this one."""
        assert isinstance(state, MultiFloorState)
        climber = state.journeys[row].climber
        if climber.is_driving:
            climber.give_up_target()
        else:
            super().give_up_goal(state, row)

    def _follow(self, state: MultiFloorState, observation: Observation, row: int) -> None:
        """Show a robot's move to its climber, by dead reckoning from its last pose."""
        odometry = np.array(observation["odometry"][row], float)
        elevation_m = float(observation["elevation_m"][row])
        if row not in state.journeys:
            goal_m = None
            if "goal" in observation:
                goal_m = np.append(from_frame(odometry, observation["goal"][row]), observation["goal_elevation_m"][row])
            climber = Climber(self._settings, np.append(odometry[:2], elevation_m))
            state.journeys[row] = Journey(
                climber=climber,
                storeys=Storeys(elevation_m),
                exits=Exits(self._settings.camera),
                closed_stairs=ClosedStairs(self._settings.robot.radius_m),
                goal_m=goal_m,
                progress=Progress(self._settings.step_worth),
                odometry=odometry,
            )
            return

        journey = state.journeys[row]
        if abs(elevation_m - journey.climber.position_m[2]) > _MAX_LEAP_M:
            raise InputError(
                f'"elevation_m" has gone from {journey.climber.position_m[2]:g} to {elevation_m:g} in one step. '
                "It must be in metres. If the robot has been moved, call reset()."
            )
        last_pose = state.poses[row]
        pose = compose(last_pose, relative(journey.odometry, odometry))
        journey.odometry = odometry
        ahead_m = self._settings.robot.commanded_drive_m(state.last_actions[row, None])
        commanded_m = ahead_m * [math.cos(last_pose[2]), math.sin(last_pose[2])]
        journey.climber.follow(np.append(pose[:2], elevation_m), commanded_m, journey.wanted_direction)

    def _settle(self, state: MultiFloorState, row: int) -> bool:
        """Prepare the 2-D agent for the next frame, and return whether it has been given another floor's map."""
        journey = state.journeys[row]
        storeys = journey.storeys
        storey = storeys.at(journey.climber.floor_m)
        is_other_floor = storey is not storeys.current
        if journey.is_mapping and not is_other_floor:
            return False
        last_track = state.maps.track if journey.is_mapping else state.trip_track
        state.maps.track.handovers[row] = last_track.handover(row)
        if storey is None:
            storey = Storey(journey.climber.floor_m)
            storeys.all.append(storey)
        if is_other_floor:
            self._swap_maps(state, row, storey)
            journey.exits.forget()
            journey.closed_stairs = ClosedStairs(self._settings.robot.radius_m)
        journey.progress = Progress(self._settings.step_worth)

        state.last_actions[row] = STOP  # the move that has led here marks no bump on the map
        rows = np.array([row])
        state.schedule.expire(rows)
        state.sequences.start(rows)
        if state.recovery:
            state.recovery.reset(rows)
        return is_other_floor

    def _swap_maps(self, state: MultiFloorState, row: int, storey: Storey) -> None:
        """Put the map of a robot's last floor aside, and start its 2-D agent afresh on that of another."""
        storeys = state.journeys[row].storeys
        left = storeys.current
        left.maps = self.mapper.new_state(1)
        left.maps.take_row(0, state.maps, row)
        left.costmap_layers = state.costmap.layers[row]

        rows = np.array([row])
        steps, pose, follows_actions = state.steps[row], state.poses[row].copy(), state.follows_actions
        super().reset(state, rows, [state.rngs[row]])
        state.steps[row], state.poses[row], state.follows_actions = steps, pose, follows_actions
        storeys.current = storey
        if storey.maps is not None and storey.costmap_layers is not None:
            state.maps.take_row(row, storey.maps, 0)
            state.costmap.update(state.maps.grids, state.maps.grids.written, rows)
            state.costmap.layers[row][[COVERED, MISSES]] = storey.costmap_layers[[COVERED, MISSES]]
            storey.maps = storey.costmap_layers = None

    def _notice_whole_map(self, state: MultiFloorState, map_update: MapUpdate, row: int) -> None:
        """Say in `map_update` that all of a robot's map has changed, and show that to the goal sources."""
        rows = np.array([row])
        map_update.windows[row] = state.maps.grids.written[row]
        map_update.changed_pieces[row] = new_piece_masks(1, all_changed=True)[0]
        for source, source_state in zip(self.goal_sources, state.source_states):
            source.update(source_state, state.task, state.maps.grids, map_update, rows)

    def _add_to_journey(self, state: MultiFloorState, row: int, depth_m: np.ndarray, camera_height_m: float) -> None:
        """Add a frame to a robot's 3-D map, and tell its 2-D agent of the goal and the stairs on its floor."""
        journey = state.journeys[row]
        climber = journey.climber
        climber.look(depth_m, state.poses[row], camera_height_m)
        if not journey.is_mapping:
            return
        if journey.goal_m is not None:
            state.task.goals[row] = np.nan if journey.wanted_direction else journey.goal_m[:2]
        journey.closed_stairs.close(state.costmap, row, climber.area)
        if journey.goal_m is not None and not journey.wanted_direction:
            journey.exits.reopen(state.costmap, row)
        elif journey.exits.close_if_outdoors(state.costmap, row, state.poses[row], depth_m):
            state.schedule.expire([row])

    def _consider_leaving(self, state: MultiFloorState, row: int, action: int) -> int:
        """Let a robot's climber take over if its floor is done, or if there is a way towards the floor of its goal.

        Returns:
            The `action` of the 2-D agent, or a turn in place of a stop that has come too soon.
        """
        journey = state.journeys[row]
        climber = journey.climber
        direction = journey.wanted_direction
        is_stopping = action == STOP
        has_given_up = is_stopping and math.dist(state.plans.goals[row], state.poses[row, :2]) > _NEAR_GOAL_M
        if state.plans.stop_within_m[row] > 0 and not has_given_up:
            return action
        if is_stopping and journey.closed_stairs.make_room(state.costmap, row, state.poses[row]):
            return _think_again(state, row)
        if is_stopping or journey.progress.has_dried_up(state.costmap, row, climber.area.rounds):
            climber.leave_explored_floor(direction, is_finished=is_stopping and not journey.exits.are_closed)
        elif climber.is_leaving:
            climber.keep_leaving(direction)
        else:
            if direction and state.steps[row] % _SEARCH_EVERY_STEPS == 0:
                climber.leave_if_possible(direction)
            return action
        if climber.is_driving or not journey.exits.reopen(state.costmap, row):
            return action
        return _think_again(state, row)

    def _climb(self, state: MultiFloorState, row: int) -> int:
        """Return the action along a climber's route, and put that route into the plans, for those who show them."""
        course = state.journeys[row].climber.steer()
        if course is None:
            return LEFT  # the 2-D agent takes over with the next frame
        route_m, aim = course
        plans = state.plans
        plans.paths[row] = route_m[:, :2]
        plans.goals[row] = plans.ends[row] = route_m[-1, :2]
        plans.aims[row] = aim
        plans.look_yaws[row] = np.nan
        plans.stop_within_m[row] = 0
        _, bearings = range_and_bearing(state.poses[row, None], route_m[aim, None, :2])
        if self._settings.wheels_slip and abs(bearings[0]) < _SLIPPING_COURSE_SLACK_RAD:
            return FORWARD
        return int(self._follower.towards(bearings)[0])


def _think_again(state: MultiFloorState, row: int) -> int:
    """Have a robot choose a new goal, after a way has been opened for it. Return the turn that it makes meanwhile."""
    state.global_states.forget_views(row)
    state.schedule.expire([row])
    return LEFT


def _above_floors(state: MultiFloorState, camera_heights_m: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the cameras' heights [robot] above their floors. From a first tread, the floor would look like a drop."""
    heights_m = np.array(camera_heights_m, float)
    for row in rows.tolist():
        if state.journeys[row].is_off_floor:
            heights_m[row] = max(heights_m[row] + round(state.journeys[row].climber.rise_m, 2), _RAISED_M)
    return heights_m


def _check_readings(observation: Observation, rows: np.ndarray) -> None:
    for name in ("odometry", "elevation_m"):
        if name not in observation:
            raise InputError(f'With ROBOT.STAIRS true, every observation must hold "{name}".')
        if not np.isfinite(observation[name][rows]).all():
            raise InputError(f'"{name}" must be finite, not {observation[name][rows].tolist()}.')
