"""The mapper alone, on depth images whose poses are known.

python examples/own_camera.py runs/camera/map.yaml
"""

import sys
from collections.abc import Iterator

import numpy as np

import mapper

LENS = mapper.Intrinsics(fx=250, fy=250, cx=159.5, cy=119.5)


def frames() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Put your camera here: depth in metres, and a pose from camera (x right, y down, z ahead) to world (z up).

    This one turns round, 1 m above the middle of a room of 6 × 4 m.
    """
    v, u = np.mgrid[:240, :320]
    rays = np.dstack([(u - LENS.cx) / LENS.fx, (v - LENS.cy) / LENS.fy, np.ones(u.shape)])
    for yaw in np.radians(range(0, 360, 15)):
        cos, sin = np.cos(yaw), np.sin(yaw)
        pose = np.array([[sin, 0, cos, 0], [-cos, 0, sin, 0], [0, -1, 0, 1], [0, 0, 0, 1]])
        yield 1 / np.abs(rays @ pose[:3, :3].T / [3, 2, 1]).max(axis=2), pose


if __name__ == "__main__":
    builder = mapper.MapBuilder(LENS)
    for depth_m, camera_to_world in frames():
        builder.add(depth_m, camera_to_world)
    builder.map.save(sys.argv[1])
