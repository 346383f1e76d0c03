"""A shipped agent on a robot of another size, with another camera.

python examples/own_robot.py runs/robot/map.yaml
"""

import sys
from typing import Any

import gymnasium

import exploration
from mapper import Camera

STOP = 0
BODY = ["ROBOT.RADIUS_M", 0.17, "ROBOT.FORWARD_M", 0.2, "ROBOT.TURN_DEG", 15]


class Robot:
    """Put your drivers here. This one is simulated, with a LoCoBot's noise."""

    def __init__(self) -> None:
        camera = ["CAMERA.WIDTH", 160, "CAMERA.HEIGHT", 120, "CAMERA.HFOV_DEG", 87, "CAMERA.MOUNT_HEIGHT_M", 0.6]
        keys = [*BODY, *camera, "ENV.NOISE", "locobot", "ENV.SCENES", "generated:val/0"]
        self._world = gymnasium.make("exploration.gym:exploration/Explore-v0", overrides=keys)
        self._seen = self._world.reset(seed=0)[0]

    def sense(self) -> dict[str, Any]:
        """Depth [height, width] in metres, and odometry (x, y, yaw): x forward, y left, radians counter-clockwise."""
        return {"depth": self._seen["depth"], "odometry": self._seen["odometry"]}

    def drive(self, action: int) -> None:
        """1 forward, 2 left or 3 right. It returns once the robot stands still again."""
        self._seen = self._world.step(action - 1)[0]


if __name__ == "__main__":
    robot = Robot()
    agent = exploration.load_agent("frontier", Camera(160, 120, hfov_deg=87, mount_height_m=0.6), BODY)
    for _ in range(500):
        if (action := agent.act(robot.sense())) == STOP:
            break
        robot.drive(action)
    agent.map.save(sys.argv[1])
