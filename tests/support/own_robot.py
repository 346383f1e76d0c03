"""A robot outside the simulator, in a world of boxes, for driving `load_agent` as a user's program does."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import FREE
from mapper.robot import FORWARD, LEFT, STOP
from mapper.sensors.camera import Camera

_RADIUS_M = 0.1
_STEP_M = 0.25
_TURN_RAD = math.radians(10)


class Box(NamedTuple):
    """An obstacle on the floor, in metres. A "black" `surface` reads 0, and a "glass" one is seen through."""

    x0: float
    y0: float
    x1: float
    y1: float
    height_m: float = 2.5
    surface: str = "plain"

    def distance_m(self, x, y):
        """Return the distance from a point on the floor to the box."""
        return math.hypot(max(self.x0 - x, 0, x - self.x1), max(self.y0 - y, 0, y - self.y1))


def room(width_m, depth_m, east="plain"):
    """Return walls round the floor from (0, 0) to (width_m, depth_m). `east` is one wall's surface."""
    return [
        Box(-1, -1, 0, depth_m + 1),
        Box(width_m, -1, width_m + 1, depth_m + 1, surface=east),
        Box(0, -1, width_m, 0),
        Box(0, depth_m, width_m, depth_m + 1),
    ]


def depth_of(boxes, pose, camera):
    """Return the depth image from `pose` (x, y, yaw), by intersecting each ray with the floor and with each box."""
    x, y, yaw = pose
    pitch = math.radians(camera.pitch_down_deg)
    axis = np.array([math.cos(yaw) * math.cos(pitch), math.sin(yaw) * math.cos(pitch), -math.sin(pitch)])
    right = np.array([math.sin(yaw), -math.cos(yaw), 0])
    down = np.cross(axis, right)
    focal = camera.width / 2 / math.tan(math.radians(camera.hfov_deg) / 2)
    rows, columns = np.mgrid[: camera.height, : camera.width]
    across = (columns - (camera.width - 1) / 2) / focal
    below = (rows - (camera.height - 1) / 2) / focal
    rays = axis[:, None, None] + across * right[:, None, None] + below * down[:, None, None]
    rays[rays == 0] = 1e-12
    eye = np.array([x, y, camera.mount_height_m])[:, None, None]

    nearest = np.where(rays[2] < 0, -camera.mount_height_m / rays[2], np.inf)
    black = np.zeros(nearest.shape, bool)
    for box in boxes:
        if box.surface == "glass":
            continue
        low = (np.array([box.x0, box.y0, 0])[:, None, None] - eye) / rays
        high = (np.array([box.x1, box.y1, box.height_m])[:, None, None] - eye) / rays
        enters = np.minimum(low, high).max(axis=0)
        leaves = np.maximum(low, high).min(axis=0)
        hit = (enters > 0) & (enters <= leaves) & (enters < nearest)
        nearest[hit] = enters[hit]
        black[hit] = box.surface == "black"
    return np.where(black | (nearest >= camera.max_depth_m), 0, nearest).astype(np.float32)


@dataclass
class Trip:
    """What happened in an episode: the final pose, the actions, the collisions, and whether the agent stopped."""

    pose: tuple
    actions: list = field(default_factory=list)
    collisions: int = 0
    stopped: bool = False


def drive(agent, boxes, start, steps, camera=None, sense=None, **observed):
    """Run an episode on wheels that stall at what they hit.

    `boxes` may be a function of the step. `sense(depth, step)` may alter what the agent is given.
    """
    agent.reset()
    trip = Trip(start)
    for step in range(steps):
        present = boxes(step) if callable(boxes) else boxes
        depth = depth_of(present, trip.pose, camera or Camera(64, 64))
        action = agent.act({"depth": sense(depth, step) if sense else depth, "odometry": trip.pose, **observed})
        if action == STOP:
            trip.stopped = True
            break
        trip.actions.append(action)
        x, y, yaw = trip.pose
        if action != FORWARD:
            trip.pose = (x, y, yaw + (_TURN_RAD if action == LEFT else -_TURN_RAD))
            continue
        for length_m in np.linspace(0, _STEP_M, 26):
            ahead = (x + length_m * math.cos(yaw), y + length_m * math.sin(yaw))
            if any(box.distance_m(*ahead) < _RADIUS_M for box in present):
                trip.collisions += 1
                break
            trip.pose = (*ahead, yaw)
    return trip


def free_m2(agent):
    """Return the area that the agent's map shows as free."""
    return np.count_nonzero(agent.map.cells == FREE) * agent.map.cell_m**2
