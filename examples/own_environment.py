"""A Gymnasium environment of your own, in which a point is pushed to the origin.

explore train gym_pendulum --import examples/own_environment.py --out runs/homing GYM.ID Homing-v0
"""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

STEP_LENGTH = 0.4
HOME_RADIUS = 0.3


class Homing(gymnasium.Env):
    """The observation is the point's position, and the action is the direction in which to push it."""

    observation_space = gymnasium.spaces.Box(-10, 10, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        """Put the point at a random position near the origin."""
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-2, 2, 2).astype(np.float32)
        return self.position, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Push the point. The reward is minus its distance from the origin, and the episode ends when it is home."""
        self.position = self.position + STEP_LENGTH * action
        distance = float(np.linalg.norm(self.position))
        is_home = distance < HOME_RADIUS
        truncated = False  # The step limit that is registered below takes care of this.
        # The last info's "is_success" becomes the metric `success`.
        return self.position, -distance, is_home, truncated, {"is_success": is_home}


gymnasium.register("Homing-v0", f"{__name__}:Homing", max_episode_steps=20)
