"""Exact depth images, worked out apart from the simulator and the mapper."""

import numpy as np


def wall_and_floor(camera, distance_m, slant=0.0):
    """Return the depth image, [1, height, width] in metres, of a floor and of the wall x = distance_m + slant * y."""
    focal = camera.width / 2 / np.tan(np.radians(camera.hfov_deg) / 2)
    v, u = np.mgrid[: camera.height, : camera.width] + 0.5
    right = (u - camera.width / 2) / focal
    down = (v - camera.height / 2) / focal
    pitch = np.radians(camera.pitch_down_deg)
    ahead = np.cos(pitch) - down * np.sin(pitch)
    falling = np.sin(pitch) + down * np.cos(pitch)
    to_floor = np.where(falling > 0, camera.mount_height_m / falling, np.inf)
    to_wall = distance_m / (ahead + slant * right)
    return np.minimum(to_wall, to_floor).astype(np.float32)[None]
