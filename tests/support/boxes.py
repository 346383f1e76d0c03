"""A world of upright boxes with an exact depth camera and lidar, which share no code with the simulator."""

import numpy as np
from scipy.spatial.transform import Rotation

from mapper.mapping import Mapper
from mapper.sensors.camera import Camera
from mapper.sensors.camera_rays import CameraTracer
from mapper.sensors.lidar_rays import LidarTracer
from mapper.sensors.projection import CameraProjector

_OPTICAL_TO_BODY = [[0, 0, 1], [-1, 0, 0], [0, -1, 0]]
_ONE = np.arange(1)


def box(x, y, z=(0, 2.5)):
    """Return the box [(low, high), (x, y, z)] between these pairs of coordinates."""
    return np.array([x, y, z], float).T


def walls(x, y, z=(0, 2.5)):
    """Return the four walls around a rectangle."""
    (x0, x1), (y0, y1) = x, y
    return [box((x0 - 1, x0), y, z), box((x1, x1 + 1), y, z), box(x, (y0 - 1, y0), z), box(x, (y1, y1 + 1), z)]


def ground(x=(-50, 50), y=(-50, 50), level_m=0.0):
    """Return a thick floor."""
    return box(x, y, (-5, level_m))


def first_hits(boxes, origin, directions):
    """Return the multiple of each direction [..., 3] at which its ray from `origin` enters a box, or infinity."""
    inverse = np.ascontiguousarray(1 / (directions.reshape(-1, 3).T + 1e-12), np.float32)
    nearest = np.full(inverse.shape[1], np.inf, np.float32)
    for corners in boxes:
        first, second = (corners - origin).astype(np.float32)[..., None] * inverse
        enters, leaves = np.minimum(first, second).max(axis=0), np.maximum(first, second).min(axis=0)
        np.minimum(nearest, enters, out=nearest, where=(enters > 0) & (enters <= leaves))
    return nearest.reshape(directions.shape[:-1])


def optical_pose(pose, camera, roll_deg=0.0):
    """Return the transform [4, 4] from the optical axes of a robot's camera to the world."""
    x, y, yaw = pose
    transform = np.eye(4)
    body = Rotation.from_euler("ZYX", [yaw, np.radians(camera.pitch_down_deg), np.radians(roll_deg)])
    transform[:3, :3] = body.as_matrix() @ _OPTICAL_TO_BODY
    transform[:3, 3] = [x, y, camera.mount_height_m]
    return transform


def depth_image(boxes, pose, camera, dark=(), roll_deg=0.0):
    """Return the depth [height, width] that a robot at `pose` sees. The `dark` boxes give no reading."""
    focal = camera.width / 2 / np.tan(np.radians(camera.hfov_deg) / 2)
    v, u = np.mgrid[: camera.height, : camera.width]
    rays = np.dstack([u - (camera.width - 1) / 2, v - (camera.height - 1) / 2, np.full(u.shape, focal)]) / focal
    transform = optical_pose(pose, camera, roll_deg)
    origin, directions = transform[:3, 3], rays @ transform[:3, :3].T
    depth_m = first_hits(boxes, origin, directions)
    has_reading = (depth_m < camera.max_depth_m) & (depth_m < first_hits(dark, origin, directions))
    return np.where(has_reading, depth_m, 0).astype(np.float32)


def scan(boxes, pose, bearings, height_m=0.2):
    """Return the ranges [beam] of a planar lidar at `pose`, which are infinite without an echo."""
    x, y, yaw = pose
    directions = np.column_stack([np.cos(yaw + bearings), np.sin(yaw + bearings), np.zeros(len(bearings))])
    return first_hits(boxes, np.array([x, y, height_m]), directions)


def classes_in(occupancy_map, x, y):
    """Return the classes [y, x] of a map's cells in a rectangle, whose sides are rounded to the cells' edges."""
    window = np.rint(np.array([x[0], y[0], x[1], y[1]]) / occupancy_map.cell_m).astype(int)
    return occupancy_map.resampled(window, occupancy_map.cell_m).cells


class Robot:
    """One robot with a camera, a lidar or both, whose exact readings go into its map as rays."""

    def __init__(self, camera=None, lidar=None, band_m=(0.2, 1.5), range_m=np.inf, **settings):
        self.camera = camera
        self.lidar = lidar
        tracers = {}
        if camera:
            tracers["depth"] = CameraTracer.for_camera(camera, obstacle_band_m=band_m, range_m=range_m)
        if lidar:
            tracers["scan"] = LidarTracer(lidar.bearings(), lidar.max_depth_m, range_m=range_m)
        self.true_camera = camera or Camera(width=8, height=8)
        projector = CameraProjector(self.true_camera)
        self.mapper = Mapper(projector, tracers=tracers, obstacle_band_m=band_m, **settings)
        self.state = self.mapper.new_state()

    @property
    def map(self):
        """The map so far."""
        return self.state.grids.snapshot(0)

    def look(self, boxes, pose=(0, 0, 0), times=1, dark=(), spoil=None, odometry=None, pushed_m=0.0):
        """Add what is seen from `pose`, `times` times over. `spoil` may change the depth image first."""
        depth_m = depth_image(boxes, pose, self.true_camera, dark)
        observation = {"odometry": np.array([pose if odometry is None else odometry], float)}
        if self.lidar:
            observation["scan"] = scan(boxes, pose, self.lidar.bearings(), self.lidar.mount_height_m)[None]
        for _ in range(times):
            observation["depth"] = (spoil(depth_m.copy()) if spoil else depth_m)[None]
            update = self.mapper.update(self.state, observation, np.array([pushed_m]), _ONE)
        return update
