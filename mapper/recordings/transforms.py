"""Converting between transforms [..., 4, 4] in space and the poses [..., (x, y, yaw)] on the floor."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from mapper.errors import InputError
from mapper.frames import YAW, X, Y

#: The index of the height, in a point and among a transform's rows and columns.
Z = 2
# No sensor is mounted further than this from the middle of its robot.
_MAX_MOUNTING_OFFSET_M = 10


def transform_of(poses: np.ndarray) -> np.ndarray:
    """Return the transforms [..., 4, 4] that turn about z and move along the floor as the poses do."""
    cos, sin = np.cos(poses[..., YAW]), np.sin(poses[..., YAW])
    transforms = np.zeros((*poses.shape[:-1], 4, 4))
    transforms[..., X, X] = transforms[..., Y, Y] = cos
    transforms[..., X, Y] = -sin
    transforms[..., Y, X] = sin
    transforms[..., :Z, 3] = poses[..., :YAW]
    transforms[..., Z, Z] = transforms[..., 3, 3] = 1
    return transforms


def planar_pose(transform: np.ndarray) -> np.ndarray:
    """Return the pose (x, y, yaw) of a transform [4, 4] as it is seen from above. The yaw is that of its x axis."""
    return np.array([transform[X, 3], transform[Y, 3], np.arctan2(transform[Y, X], transform[X, X])])


def mounting_transform(mounting: Sequence[float]) -> np.ndarray:
    """Return the transform [4, 4] for a user's (x, y, z, roll, pitch, yaw), in metres and degrees as ROS orders them.

    Raises:
        InputError: If these are not six numbers, or put the sensor far from the robot.
    """
    numbers = np.asarray(mounting, float)
    if numbers.shape != (6,) or not np.isfinite(numbers).all() or np.abs(numbers[:3]).max() > _MAX_MOUNTING_OFFSET_M:
        raise InputError(
            f"A mounting is x, y and z in metres, each within {_MAX_MOUNTING_OFFSET_M} m, and then roll, pitch and yaw "
            f"in degrees, not {mounting}."
        )
    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_euler("xyz", numbers[3:], degrees=True).as_matrix()
    transform[:3, 3] = numbers[:3]
    return transform
