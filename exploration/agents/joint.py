"""A whole team as one flat agent: a single network sees all robots' observations, and picks a joint action."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from exploration.agents.acting import Observation
from exploration.agents.flat import FlatAgent, FlatState
from policies.flat.arrays import ArrayNetwork, ObservationSpec
from policies.flat.robot import IMAGE_CHANNELS, NUM_ACTIONS, shrink_images
from policies.flat.settings import FlatSettings
from policies.networks.actor_critic import PolicyOutput
from policies.networks.teammates import POSE_FEATURES, teammate_poses

_DEPTH_BITS_DROPPED = 7  # inverse depth has 15 bits, and a byte keeps the highest 8


def joint_observation_specs(settings: FlatSettings, team_size: int) -> dict[str, ObservationSpec]:
    """Return the form of a team's joint observation.

    For each sensor, the robots' images are the channels of one image. "poses" describes the other robots as the first
    one sees them, and "last_actions" holds a one-hot vector for each robot.
    """
    height, width = settings.image_shape
    specs = {
        name: ObservationSpec((height, width, team_size * IMAGE_CHANNELS[name]), np.uint8) for name in settings.sensors
    }
    specs["poses"] = ObservationSpec(((team_size - 1) * POSE_FEATURES,), np.float32)
    specs["last_actions"] = ObservationSpec((team_size * NUM_ACTIONS,), np.float32)
    return specs


@dataclass
class JointAgent(FlatAgent):
    """A flat agent that makes one choice for each team, and stores it in the team's first row.

    A joint action is a number with one digit for each robot, in the base of the number of a robot's actions.

    Attributes:
        network: The policy, which reads the inputs of `joint_observation_specs`.
    """

    network: ArrayNetwork  # type: ignore[assignment]

    def choose(self, state: FlatState, observation: Observation, rows: np.ndarray) -> PolicyOutput:
        """Run the network once for each team in `rows`, without advancing its memory."""
        team_size = self.traffic.team_size
        first_rows = rows[::team_size]
        num_teams = len(first_rows)
        inputs = {name: self._team_images(name, observation, rows) for name in self.network.settings.sensors}
        inputs["poses"] = teammate_poses(state.poses, team_size)[first_rows].reshape(num_teams, -1)
        one_hot_actions = np.eye(NUM_ACTIONS, dtype=np.float32)[state.last_actions[rows]]
        inputs["last_actions"] = one_hot_actions.reshape(num_teams, -1)
        return self._run_network(state, inputs, first_rows)

    def _team_images(self, name: str, observation: Observation, rows: np.ndarray) -> np.ndarray:
        """Return one sensor's images as uint8 [team, y, x, robot and channel]."""
        height, width = self.network.settings.image_shape
        team_size = self.traffic.team_size
        num_teams = len(rows) // team_size
        images = shrink_images(observation[name], (height, width), rows)
        if name == "depth":
            images = images >> _DEPTH_BITS_DROPPED
        by_team = images.reshape(num_teams, team_size, height, width, -1)
        return np.moveaxis(by_team, 1, 3).reshape(num_teams, height, width, -1).astype(np.uint8)

    def _robot_actions(self, policy_output: PolicyOutput) -> np.ndarray:
        """Split each team's joint action into its robots' actions."""
        possible_actions = self.network.settings.actions
        digits = np.unravel_index(policy_output.actions, [len(possible_actions)] * self.traffic.team_size)
        return np.take(possible_actions, np.column_stack(digits)).ravel()
