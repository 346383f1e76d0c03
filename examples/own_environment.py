"""A Gymnasium environment, in which a point is pushed to the origin.

explore train gym_pendulum --import examples/own_environment.py --out runs/homing GYM.ID Homing-v0
"""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np


class Homing(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-10, 10, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-2, 2, 2).astype(np.float32)
        return self.place, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.place = self.place + 0.4 * action
        distance = float(np.hypot(*self.place))
        return self.place, -distance, distance < 0.3, False, {"is_success": distance < 0.3}


gymnasium.register("Homing-v0", f"{__name__}:Homing", max_episode_steps=20)
