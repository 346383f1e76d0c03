"""A whole agent of your own, which maps like the shipped ones but picks its actions without a goal or a plan.

explore eval frontier --import examples/own_agent.py --out runs/wanderer MODE wanderer
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from exploration.agents.acting import Decision, Observation
from exploration.builders.agents import AGENTS, build_mapper
from exploration.runtime.stopwatch import Stopwatch
from mapper.mapping import Mapper
from mapper.records import MapState, MapUpdate
from mapper.robot import FORWARD, LEFT, STOP, Robot

CLEAR_AHEAD_M = 0.8


@dataclass
class WandererState:
    """What a batch of robots remembers within an episode. Every array has a row for each robot."""

    maps: MapState
    steps: np.ndarray
    last_actions: np.ndarray

    @property
    def poses(self) -> np.ndarray:
        """The poses [robot, (x, y, yaw)] that the mapper has estimated."""
        return self.maps.poses


@dataclass
class Wanderer:
    """Drives straight on, and turns left while something is in its way. It implements `Actor`."""

    mapper: Mapper
    robot: Robot
    sample_actions: bool = False  # it has no network whose actions could be sampled

    @property
    def sensors(self) -> frozenset[str]:
        """The readings that the simulator must render."""
        return self.mapper.sensors | {"depth"}

    @property
    def networks(self) -> dict[str, nn.Module]:
        """The parts that have weights, which a checkpoint fills in."""
        return self.mapper.networks

    def new_state(self, num_robots: int) -> WandererState:
        """Return the state of a batch of robots."""
        return WandererState(
            maps=self.mapper.new_state(num_robots),
            steps=np.zeros(num_robots, np.int64),
            last_actions=np.full(num_robots, STOP),
        )

    def reset(self, state: WandererState, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        """Start a new episode for the robots in `rows`. Any random choices should come from their `rngs`."""
        state.maps.reset(rows)
        state.steps[rows] = 0
        state.last_actions[rows] = STOP

    def perceive(self, state: WandererState, observation: Observation, rows: np.ndarray) -> MapUpdate:
        """Add an observation to the maps. The mapper marks a bump where a robot drove less far than it was told to."""
        commanded_m = self.robot.commanded_drive_m(state.last_actions)
        return self.mapper.update(state.maps, observation, commanded_m, rows)

    def decide(self, state: WandererState, observation: Observation, rows: np.ndarray, watch: Stopwatch) -> Decision:
        """Choose an action for each robot from the middle columns of its depth image."""
        depth_m = observation["depth"]
        width = depth_m.shape[2]
        ahead_m = depth_m[:, :, width // 3 : 2 * width // 3]
        is_near = (ahead_m > 0) & (ahead_m < CLEAR_AHEAD_M)  # 0 is no reading
        actions = np.where(is_near.any(axis=(1, 2)), LEFT, FORWARD)

        first = state.steps == 0
        state.steps[rows] += 1
        state.last_actions[rows] = actions[rows]
        return Decision(first=first, poses=state.poses, actions=actions)


AGENTS["wanderer"] = lambda config, setup: Wanderer(build_mapper(config, setup), setup.robot)
