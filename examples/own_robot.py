"""A shipped agent on a robot of another size, with another camera.

python examples/own_robot.py runs/robot/map.yaml
"""

import sys
from typing import Any

import gymnasium

import exploration
from mapper import Camera

STOP = 0
MAX_STEPS = 500
BODY = ["ROBOT.RADIUS_M=0.17", "ROBOT.FORWARD_M=0.2", "ROBOT.TURN_DEG=15"]
CAMERA = Camera(width=160, height=120, hfov_deg=87, mount_height_m=0.6)


class Robot:
    """Put your drivers here. This robot is simulated, with the noise of a LoCoBot."""

    def __init__(self) -> None:
        overrides = [
            *BODY,
            f"CAMERA.WIDTH={CAMERA.width}",
            f"CAMERA.HEIGHT={CAMERA.height}",
            f"CAMERA.HFOV_DEG={CAMERA.hfov_deg}",
            f"CAMERA.MOUNT_HEIGHT_M={CAMERA.mount_height_m}",
            "ENV.NOISE=locobot",
            "ENV.SCENES=generated:val/0",
        ]
        self._world = gymnasium.make("exploration.gym:exploration/Explore-v0", overrides=overrides)
        self._observation, _ = self._world.reset(seed=0)

    def sense(self) -> dict[str, Any]:
        """Return the depth image [height, width] in metres, and the odometry (x, y, yaw).

        In the odometry, x is forward, y is to the left, and yaw is in radians counter-clockwise.
        """
        return {"depth": self._observation["depth"], "odometry": self._observation["odometry"]}

    def drive(self, action: int) -> None:
        """Carry out an action (1 forward, 2 left or 3 right), and return once the robot stands still again."""
        # The simulated world has no action for stopping, and counts the other three from 0.
        self._observation, *_ = self._world.step(action - 1)


if __name__ == "__main__":
    robot = Robot()
    agent = exploration.load_agent("frontier", camera=CAMERA, overrides=BODY)
    for _ in range(MAX_STEPS):
        action = agent.act(robot.sense())
        if action == STOP:
            break
        robot.drive(action)
    agent.map.save(sys.argv[1])
