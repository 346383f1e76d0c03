"""An agent for one robot, with a plain `reset` and `act`. This is what `load_agent` returns."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exploration.agents.acting import Actor, Decision
from exploration.agents.driver import DriverMonitor
from exploration.agents.floors.agent import MultiFloorState
from exploration.agents.floors.storeys import FloorMap
from exploration.agents.hierarchical import Agent, AgentState
from exploration.agents.observations import ObservationChecker
from exploration.runtime.stopwatch import Stopwatch
from mapper.errors import InputError
from mapper.frames import from_frame, wrap
from mapper.grid.occupancy import FREE, OccupancyMap
from mapper.robot import FORWARD, LEFT, RIGHT, STOP
from mapper.sensors.lidar import Lidar
from mapper.sensors.mounting import MountingCheck
from mapper.sensors.projection import CameraProjector
from mapper.sensors.readings import blind_share, is_blank, reading_shares
from policies.planning.planner import Plans

logger = logging.getLogger(__name__)

_MAX_BLIND_STEPS = 12  # in a row; after more, the sensor may have failed
_MIN_EXPLORED_M2 = 1.0


class SingleAgent:
    """An agent for one robot, which keeps its own state and checks what it is given.

    Positions are in metres in the map's frame, which is the frame of the odometry as it was when the episode began.

    Args:
        agent: The agent to run, as a batch of one robot.
        seed: Seeds the agent's random choices, in the same way for every episode.
        class_names: The object classes that a "target" may name.
        second_lidar: The lidar beside the camera, if the agent reads one.
    """

    def __init__(
        self, agent: Actor, seed: int = 0, class_names: Sequence[str] = (), second_lidar: Lidar | None = None
    ) -> None:
        if agent.mapper is None:
            raise InputError(
                "load_agent is for agents that keep a map. "
                "A class of your own needs no load_agent: make an instance of it."
            )
        if "true_floor" in agent.sensors:
            raise InputError(
                "This agent is told the true layout, which only the simulator knows. "
                "Load one without GLOBAL.POLICY oracle or LOOKAHEAD.LAYOUT truth."
            )
        self._agent = agent
        self._mapper = agent.mapper
        self._sensor = agent.mapper.projector.sensor
        self._reads_depth = "depth" in agent.sensors
        self._checker = ObservationChecker(agent.mapper, agent.sensors, class_names, second_lidar)
        self._seed = seed
        self._rows = np.arange(1)
        self._watch = Stopwatch()
        self._state = agent.new_state(1)
        assert self._state.maps is not None
        self._maps = self._state.maps
        self.reset()

    def reset(self) -> None:
        """Forget the map, and start a new episode."""
        self._agent.reset(self._state, self._rows, [np.random.default_rng(self._seed)])
        self._blind_steps = _MAX_BLIND_STEPS  # a sensor is not trusted until it has shown something
        self._mounting_check = self._new_mounting_check()
        self._last_decision: Decision | None = None
        self._task_goal: np.ndarray | None = None
        self._driver = DriverMonitor(self._agent.planner.robot) if isinstance(self._agent, Agent) else None
        self._uncounted_steps = 0.0

    def act(self, observation: Mapping[str, Any]) -> int:
        """Add an observation to the map, and choose the next action.

        Either carry the action out before the next call, or ignore it and drive along `path` with a controller of your
        own, calling this as often as you like. The agent tells the two apart by how the robot moves.

        Args:
            observation: The robot's readings, by name. "depth" is [height, width] in metres, or a lidar's ranges.
                A lidar that is carried beside a camera gives its ranges as "scan".
                "odometry" is (x, y, yaw), with x forward, y to the left, and yaw in radians counter-clockwise. Some
                agents also need "rgb" or "semantic" images. To navigate, give a "goal" (x, y) relative to the start,
                or the name of a "target" class, with the episode's first observation. With ROBOT.STAIRS true,
                "elevation_m" is the height of the floor under the robot, and "goal_elevation_m" that of a goal.

        Returns:
            0 to stop, 1 to move forward, 2 to turn left, or 3 to turn right.

        Raises:
            InputError: If the observation is malformed, or the readings contradict the sensor's description.
        """
        is_first = not self._maps.started[0]
        arrays = self._checker.checked(observation, is_first)
        is_frame_blank = self._reads_depth and is_blank(arrays["depth"], self._sensor)
        if isinstance(self._sensor, Lidar):  # drivers report a beam without an echo as infinite
            arrays["depth"] = arrays["depth"].clip(max=self._sensor.max_depth_m)
        batch = {name: array[None] for name, array in arrays.items()}
        self._count_blind_steps(batch["depth"])

        self._notice_driver(arrays["odometry"])
        self._agent.perceive(self._state, batch, self._rows)
        if is_first and "goal" in arrays:
            self._task_goal = from_frame(self.pose, arrays["goal"])
        has_working_lidar = "scan" in arrays and (arrays["scan"] > 0).any()
        if is_frame_blank and self._blind_steps > _MAX_BLIND_STEPS and not has_working_lidar:
            return self._turn_on_the_spot()

        action = self._choose_action(batch)
        is_exploring = self._checker.goal is None and self._checker.target is None
        found_no_floor = action == STOP and is_exploring and self._mapped_floor_m2() < _MIN_EXPLORED_M2
        if self._mounting_check and not is_frame_blank and not self._is_off_floor():
            is_stopping = action == STOP and not found_no_floor
            self._mounting_check.add(arrays["depth"], arrays["odometry"], is_stopping)
        return self._look_for_the_floor() if found_no_floor else action

    def give_up_goal(self) -> None:
        """Tell an explorer that your controller cannot reach `goal`. The next `act` chooses one elsewhere.

        The robot does not plan to or through that place again in this episode. The map is not changed.
        """
        plans = self._current_plans()
        if plans is None or plans.stop_within_m[0] > 0 or not isinstance(self._agent, Agent):
            raise InputError("Only a goal that the agent has chosen to explore can be given up, and it has none.")
        assert isinstance(self._state, AgentState)
        self._agent.give_up_goal(self._state, row=0)

    @property
    def map(self) -> OccupancyMap:
        """A copy of the map so far. With ROBOT.STAIRS true, it is that of the floor that the robot was last on."""
        return self._maps.grids.snapshot(0)

    @property
    def floors(self) -> list[FloorMap]:
        """With ROBOT.STAIRS true, the height and the map of each floor that the robot has been on, lowest first."""
        if not isinstance(self._state, MultiFloorState):
            raise InputError("Only a hierarchical agent with a depth camera and ROBOT.STAIRS true maps several floors.")
        journey = self._state.journeys.get(0)
        floor_maps = journey.storeys.maps(self._maps, 0) if journey else []
        return sorted(floor_maps, key=lambda floor_map: floor_map.elevation_m)

    @property
    def objects(self) -> OccupancyMap:
        """In ObjectNav, a map like `map` whose cells hold the label of the class there, or 0."""
        if self._mapper.classes is None:
            raise InputError("Only a hierarchical agent with ENV.TASK objectnav maps objects.")
        return self._maps.grids.objects(0)

    @property
    def pose(self) -> np.ndarray:
        """The (x, y, yaw) at which the robot stood on its map at the last observation."""
        return self._state.poses[0].copy()

    @property
    def goal(self) -> np.ndarray | None:
        """The point (x, y) on the map that the robot is heading for, or None if it has none.

        There is none before the first `act`, or once exploration is finished. An agent that does not plan, such as a
        flat one, has a goal only if its observation gave it one.
        """
        plans = self._current_plans()
        if plans is not None:
            return plans.goals[0].copy()
        return None if self._task_goal is None else self._task_goal.copy()

    @property
    def goal_yaw(self) -> float | None:
        """The heading on the map, in radians, to which the robot should turn at `goal`, or None if any will do."""
        plans = self._current_plans()
        if plans is None or math.isnan(plans.look_yaws[0]):
            return None
        return float(wrap(plans.look_yaws)[0])

    @property
    def path(self) -> np.ndarray | None:
        """The corners [n, (x, y)] of the way that is left to the goal, or None if the agent has no plan.

        The path starts at the robot. It ends at the goal, or as near to it as the map allows.
        """
        plans = self._current_plans()
        if plans is None:
            return None
        # The robot cuts the planned path short by driving straight to the point that it aims at.
        return np.vstack([self.pose[:2], plans.paths[0][plans.aims[0] :]])

    def _current_plans(self) -> Plans | None:
        """Return the plans behind the last action, unless that was a stop for lack of anywhere to go."""
        decision = self._last_decision
        if decision is None or decision.plans is None:
            return None
        is_goal_to_stop_at = decision.plans.stop_within_m[0] > 0
        if decision.actions[0] == STOP and not is_goal_to_stop_at:
            return None
        return decision.plans

    def _choose_action(self, batch: Mapping[str, np.ndarray]) -> int:
        """Return the agent's action, or a turn in place of a step that a waiting controller is not going to take."""
        self._last_decision = self._agent.decide(self._state, batch, self._rows, self._watch)
        action = int(self._last_decision.actions[0])
        if action == FORWARD and self._driver and self._driver.stood_still and not self._driver.follows_actions:
            return self._turn_on_the_spot()  # if the robot obeys after all, and is up against glass, this shows it
        return action

    def _look_for_the_floor(self) -> int:
        """Return a turn for an explorer that has found no floor, or raise an InputError once it has looked round."""
        if self._mounting_check:
            if not self._mounting_check.is_settled:
                return self._turn_on_the_spot()
            self._mounting_check.blame_if_possible()
        raise self._no_floor_error()

    def _notice_driver(self, odometry: np.ndarray) -> None:
        """Keep a move that was not the agent's last action from counting as a bump, or as a sign of being stuck."""
        driver = self._driver
        if driver is None or not np.isfinite(odometry).all():  # the mapper refuses such odometry
            return
        state = self._state
        assert isinstance(self._agent, Agent)
        assert isinstance(state, AgentState)
        driver.update(int(state.last_actions[0]), odometry)
        self._agent.set_driver(state, self._rows, driver.follows_actions)
        if not driver.carried_out:
            state.last_actions[0] = STOP
        if not driver.follows_actions:
            # A goal stands for a number of steps. Those are counted by the motion, and not by the calls.
            whole_steps, self._uncounted_steps = divmod(self._uncounted_steps + driver.steps, 1)
            state.steps[0] = max(state.steps[0] - 1 + int(whole_steps), 1)

    def _new_mounting_check(self) -> MountingCheck | None:
        """Return a check of the camera's height and tilt, if the agent reads a depth camera."""
        projector = self._mapper.projector
        if not (isinstance(projector, CameraProjector) and self._reads_depth):
            return None
        lowest_obstacle_m, _ = projector.obstacle_band_m
        return MountingCheck(
            projector.sensor,
            projector.cells * projector.cell_m,
            lowest_obstacle_m,
            maps_drops=bool(self._mapper.tracers),
        )

    def _is_off_floor(self) -> bool:
        """Return whether the robot may be on stairs, from where the floor does not show its camera's height."""
        return isinstance(self._state, MultiFloorState) and self._state.journeys[0].is_off_floor

    def _count_blind_steps(self, depth_m: np.ndarray) -> None:
        """Count the frames [1, height, width] in a row that have too few readings, and warn once if they go on."""
        is_blind = self._reads_depth and reading_shares(depth_m, self._sensor)[0] <= blind_share(self._sensor)
        self._blind_steps = self._blind_steps + 1 if is_blind else 0
        if self._blind_steps == _MAX_BLIND_STEPS + 1:
            logger.warning("The depth image has no reading, or next to none.")

    def _turn_on_the_spot(self) -> int:
        """Return a turn, which is safe if the sensor has failed, and brings something into view if it has not."""
        turn = RIGHT if self._state.last_actions[0] == RIGHT else LEFT
        self._state.last_actions[0] = turn
        return turn

    def _mapped_floor_m2(self) -> float:
        occupancy_map = self.map
        return np.count_nonzero(occupancy_map.cells == FREE) * occupancy_map.cell_m**2

    def _no_floor_error(self) -> InputError:
        """Return the error for an agent that has finished before seeing any room. Its sensor must have misled it."""
        return InputError(
            f"The agent finds nothing to explore, but has mapped only {self._mapped_floor_m2():.1f} m² of floor. "
            "Unless the robot is shut in, check that depth is in metres and not scaled from 0 to 1, that the sensor "
            f"is as declared ({self._sensor}), and that it sees the floor within {self._mapper.range_m:g} m."
        )
