"""A whole team as one flat agent: the robots' observations joined, and one action for all of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from exploration.agents.acting import Observation
from exploration.agents.flat import FlatAgent, FlatState
from policies.flat.arrays import ArrayNetwork, ObservationSpec
from policies.flat.robot import shrink_images
from policies.flat.settings import FlatSettings
from policies.networks.actor_critic import PolicyOutput
from policies.networks.teammates import POSE_FEATURES, teammate_poses


def joined_observations(settings: FlatSettings, robots: int) -> dict[str, ObservationSpec]:
    """The robots' images are channels of one. Poses are as the first robot sees them."""
    channels = {"depth": robots, "rgb": 3 * robots}
    return {
        **{name: ObservationSpec((*settings.image_shape, channels[name]), np.uint8) for name in settings.sensors},
        "poses": ObservationSpec(((robots - 1) * POSE_FEATURES,), np.float32),
        "last_actions": ObservationSpec((4 * robots,), np.float32),
    }


@dataclass
class JointAgent(FlatAgent):
    """Its choices are those of each team's first row. An action's digits are the robots' moves."""

    network: ArrayNetwork  # type: ignore[assignment]

    def choose(self, state: FlatState, observation: Observation, rows: np.ndarray) -> PolicyOutput:
        robots, settings = self.team_size, self.network.settings
        leaders, now = rows[::robots], {}
        for name in settings.sensors:
            images = shrink_images(observation[name], settings.image_shape, rows)
            by_team = (images >> 7 if name == "depth" else images).reshape(
                len(leaders), robots, *settings.image_shape, -1
            )
            now[name] = np.moveaxis(by_team, 1, 3).reshape(len(leaders), *settings.image_shape, -1).astype(np.uint8)
        now["poses"] = teammate_poses(state.poses, robots)[leaders].reshape(len(leaders), -1)
        now["last_actions"] = np.eye(4, dtype=np.float32)[state.last_actions[rows]].reshape(len(leaders), -1)
        return self._choose_from(now, state, leaders)

    def _moves(self, policy_output: PolicyOutput) -> np.ndarray:
        moves = self.network.settings.actions
        return np.take(
            moves, np.transpose(np.unravel_index(policy_output.actions, [len(moves)] * self.team_size))
        ).ravel()
