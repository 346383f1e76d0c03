"""The ways in which programs write a camera's pose, and how each becomes ours: camera to world, with optical axes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from mapper.errors import InputError

#: For each naming of a camera's axes, the columns are its right, down and forward directions in those axes.
CAMERA_AXES = {
    "opencv": np.eye(3),  # x right, y down, z forward
    "opengl": np.diag([1.0, -1.0, -1.0]),  # x right, y up, z backward
    "ros-body": np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]]),  # x forward, y left, z up
    "unity": np.diag([1.0, -1.0, 1.0]),  # x right, y up, z forward, which is left-handed
}
QUATERNION_ORDERS = ("xyzw", "wxyz")
POSE_DIRECTIONS = ("camera-to-world", "world-to-camera")


@dataclass(frozen=True)
class PoseConvention:
    """What the numbers in a recording's pose files mean. Each field is also an option of `explore map`.

    Attributes:
        camera_axes: How the poses name the camera's axes: "opencv", "opengl", "ros-body" or "unity".
        quaternion_order: "xyzw" or "wxyz". None follows the file's heading, or takes "xyzw" if there is no heading.
            Matrices have no order.
        pose_direction: "camera-to-world" or "world-to-camera".
    """

    camera_axes: str = "opencv"
    quaternion_order: str | None = None
    pose_direction: str = "camera-to-world"

    def __post_init__(self) -> None:
        allowed = {"camera_axes": tuple(CAMERA_AXES), "pose_direction": POSE_DIRECTIONS}
        if self.quaternion_order is not None:
            allowed["quaternion_order"] = QUATERNION_ORDERS
        for name, choices in allowed.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")

    def differences_from(self, other: PoseConvention) -> dict[str, str]:
        """Return the names of the fields that differ from `other`, with the values that they have here."""
        return {name: value for name, value in vars(self).items() if value != getattr(other, name)}


@dataclass(frozen=True)
class WrittenPoses:
    """Poses as their files have them, before any convention is applied.

    Attributes:
        numbers: Matrices [frame, 4, 4], or rows [frame, 7] of a position and a quaternion, with the quaternion in the
            order of the file's columns. They are not finite where tracking was lost.
        quaternion_order: The order that the file's heading gives, or "xyzw" without a heading. None for matrices.
    """

    numbers: np.ndarray
    quaternion_order: str | None = None

    def of_frames(self, frames: np.ndarray) -> WrittenPoses:
        """Return the poses that an array of indices, or a mask, selects."""
        return replace(self, numbers=self.numbers[frames])

    def conventions(self) -> list[PoseConvention]:
        """Return every convention that these numbers could be in."""
        orders = QUATERNION_ORDERS if self.quaternion_order else (None,)
        return [
            PoseConvention(camera_axes=axes, quaternion_order=order, pose_direction=direction)
            for axes, order, direction in product(CAMERA_AXES, orders, POSE_DIRECTIONS)
        ]

    def camera_to_world(self, convention: PoseConvention) -> np.ndarray:
        """Return poses [frame, 4, 4] from the camera's optical axes to the world."""
        poses = self.numbers
        if self.quaternion_order:
            positions = self.numbers[:, :3]
            quaternions = self.numbers[:, 3:]
            if (convention.quaternion_order or self.quaternion_order) == "wxyz":
                quaternions = np.roll(quaternions, -1, axis=1)
            poses = np.array(
                [pose_matrix(position, quaternion) for position, quaternion in zip(positions, quaternions)]
            )
        if convention.pose_direction == "world-to-camera":
            poses = np.linalg.inv(poses)
        optical_to_camera = np.eye(4)
        optical_to_camera[:3, :3] = CAMERA_AXES[convention.camera_axes]
        return poses @ optical_to_camera


def pose_matrix(position: np.ndarray, quaternion_xyzw: np.ndarray) -> np.ndarray:
    """Return the pose [4, 4] with this translation and rotation."""
    x, y, z, w = quaternion_xyzw / np.linalg.norm(quaternion_xyzw)
    cross_product_matrix = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    pose = np.eye(4)
    pose[:3, :3] = np.eye(3) + 2 * w * cross_product_matrix + 2 * cross_product_matrix @ cross_product_matrix
    pose[:3, 3] = position
    return pose
