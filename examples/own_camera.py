"""The mapper alone, on depth images whose poses are known.

python examples/own_camera.py runs/camera/map.yaml
"""

import sys
from collections.abc import Iterator

import numpy as np

import mapper

WIDTH, HEIGHT = 320, 240
INTRINSICS = mapper.Intrinsics(fx=250, fy=250, cx=159.5, cy=119.5)
CAMERA_HEIGHT_M = 1.0
#: From the camera to the room's walls along x and y, and to its floor and ceiling.
ROOM_HALF_SIZE_M = np.array([3.0, 2.0, CAMERA_HEIGHT_M])


def frames() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield depth images [height, width] in metres, each with its 4 × 4 pose from the camera's frame to the world's.

    The camera's x is to the right, its y down and its z ahead. The world's z is up.

    Put your camera here. This one is simulated: it turns round once in the middle of a room of 6 × 4 m.
    """
    v, u = np.mgrid[:HEIGHT, :WIDTH]
    right = (u - INTRINSICS.cx) / INTRINSICS.fx
    down = (v - INTRINSICS.cy) / INTRINSICS.fy
    camera_rays = np.dstack([right, down, np.ones(u.shape)])
    for yaw in np.radians(range(0, 360, 15)):
        cos, sin = np.cos(yaw), np.sin(yaw)
        camera_to_world = np.array(
            [
                [sin, 0, cos, 0],
                [-cos, 0, sin, 0],
                [0, -1, 0, CAMERA_HEIGHT_M],
                [0, 0, 0, 1],
            ]
        )
        world_rays = camera_rays @ camera_to_world[:3, :3].T
        # A ray ends where the first of its three coordinates reaches the room's boundary.
        depth_m = 1 / np.abs(world_rays / ROOM_HALF_SIZE_M).max(axis=2)
        yield depth_m, camera_to_world


if __name__ == "__main__":
    builder = mapper.MapBuilder(INTRINSICS)
    for depth_m, camera_to_world in frames():
        builder.add(depth_m, camera_to_world)
    builder.map.save(sys.argv[1])
