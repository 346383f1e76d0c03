"""An agent for one robot, with a plain `reset` and `act`. This is what `load_agent` returns."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exploration.agents.acting import Actor, Decision
from exploration.agents.observations import ObservationChecker
from exploration.runtime.stopwatch import Stopwatch
from mapper.errors import InputError
from mapper.frames import from_frame
from mapper.grid.occupancy import FREE, OccupancyMap
from mapper.robot import LEFT, RIGHT, STOP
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
    """

    def __init__(self, agent: Actor, seed: int = 0, class_names: Sequence[str] = ()) -> None:
        if agent.mapper is None:
            raise InputError(
                "load_agent is for agents that keep a map. "
                "A class of your own needs no load_agent: make an instance of it."
            )
        self._agent = agent
        self._mapper = agent.mapper
        self._sensor = agent.mapper.projector.sensor
        self._reads_depth = "depth" in agent.sensors
        self._checker = ObservationChecker(agent.mapper, agent.sensors, class_names)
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

    def act(self, observation: Mapping[str, Any]) -> int:
        """Add an observation to the map, and choose the next action. Carry it out before the next call.

        Args:
            observation: The robot's readings, by name. "depth" is [height, width] in metres, or a lidar's ranges.
                "odometry" is (x, y, yaw), with x forward, y to the left, and yaw in radians counter-clockwise. Some
                agents also need "rgb" or "semantic" images. To navigate, give a "goal" (x, y) relative to the start,
                or the name of a "target" class, with the episode's first observation.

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
        self._blind_steps = self._blind_steps + 1 if self._is_blind(batch["depth"]) else 0

        self._agent.perceive(self._state, batch, self._rows)
        if is_first and "goal" in arrays:
            self._task_goal = from_frame(self.pose, arrays["goal"])
        if self._blind_steps > _MAX_BLIND_STEPS:
            logger.warning("The depth image has no reading, or next to none.")
            if is_frame_blank:
                return self._turn_on_the_spot()

        self._last_decision = self._agent.decide(self._state, batch, self._rows, self._watch)
        action = int(self._last_decision.actions[0])
        if self._mounting_check and not is_frame_blank:
            self._mounting_check.add(arrays["depth"], arrays["odometry"], stopping=action == STOP)
        is_exploring = self._checker.goal is None and self._checker.target is None
        if action == STOP and is_exploring:
            self._check_that_floor_was_found()
        return action

    @property
    def map(self) -> OccupancyMap:
        """A copy of the map so far."""
        return self._maps.grids.snapshot(0)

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

    def _new_mounting_check(self) -> MountingCheck | None:
        """Return a check of the camera's height and tilt, if the agent reads a depth camera."""
        projector = self._mapper.projector
        if not (isinstance(projector, CameraProjector) and self._reads_depth):
            return None
        lowest_obstacle_m, _ = projector.obstacle_band_m
        return MountingCheck(projector.sensor, projector.cells * projector.cell_m, lowest_obstacle_m)

    def _is_blind(self, depth_m: np.ndarray) -> bool:
        """Return whether a frame [1, height, width] has too few readings to tell what is left to see."""
        return self._reads_depth and reading_shares(depth_m, self._sensor)[0] <= blind_share(self._sensor)

    def _turn_on_the_spot(self) -> int:
        """Return a turn, which is safe if the sensor has failed, and brings something into view if it has not."""
        turn = RIGHT if self._state.last_actions[0] == RIGHT else LEFT
        self._state.last_actions[0] = turn
        return turn

    def _check_that_floor_was_found(self) -> None:
        """Raise an error if the agent has finished before seeing any room, since its sensor must have misled it."""
        occupancy_map = self.map
        floor_m2 = np.count_nonzero(occupancy_map.cells == FREE) * occupancy_map.cell_m**2
        if floor_m2 < _MIN_EXPLORED_M2:
            raise InputError(
                f"The agent finds nothing to explore, but has mapped only {floor_m2:.1f} m² of floor. Unless the robot "
                f"is shut in, check that depth is in metres and not scaled from 0 to 1, that the sensor is as declared "
                f"({self._sensor}), and that it sees the floor within MAPPER.EGO_SIZE_M."
            )
