"""Mapping a whole recording."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable

import numpy as np

from mapper.errors import InputError
from mapper.grid.occupancy import OccupancyMap
from mapper.recordings.agreement import check_agreement
from mapper.recordings.builder import STOREY_M, MapBuilder
from mapper.recordings.conventions import PoseConvention
from mapper.recordings.floor import Floor, find_floor
from mapper.recordings.frames import Recording
from mapper.recordings.layouts import read_recording
from mapper.sensors.camera import has_readings
from mapper.sensors.intrinsics import Intrinsics

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MappedRecording:
    """The result of `map_recording`.

    Attributes:
        map: The map, in a frame whose z is up and 0 at the floor.
        floor: The floor in the world of the poses. Its `world_to_map()` leads from there to the map's frame.
        path: The camera's positions [frame, (x, y, z)] in the map's frame.
    """

    map: OccupancyMap
    floor: Floor
    path: np.ndarray


def map_recording(
    folder: str | Path,
    intrinsics: Intrinsics | None = None,
    units_per_m: float | None = None,
    up: tuple[float, ...] | None = None,
    floor_m: float | None = None,
    cell_m: float = 0.05,
    max_depth_m: float = 6.0,
    on_frame: Callable[[int, int], None] | None = None,
    *,
    camera_axes: str = "opencv",
    quaternion_order: str | None = None,
    pose_direction: str = "camera-to-world",
    trust_poses: bool = False,
) -> MappedRecording:
    """Map a folder of depth images and poses, as `explore map` does.

    Args:
        folder: A recording in one of the layouts of docs/recordings.md.
        intrinsics: Replaces the folder's own.
        units_per_m: The depth images' units per metre. Replaces the folder's own.
        up: The vertical direction in the poses' world. By default it is found from the data.
        floor_m: The floor's level along `up`. By default it is found from the data.
        cell_m: The side of a map cell.
        max_depth_m: Readings from further away are not mapped.
        on_frame: Called after each frame, with the number done and the total.
        camera_axes: How the poses name the camera's axes: "opencv", "opengl", "ros-body" or "unity".
        quaternion_order: "xyzw" or "wxyz". By default the pose file's heading decides, or else it is "xyzw".
        pose_direction: "camera-to-world" or "world-to-camera".
        trust_poses: Skip the check that the frames agree with each other.

    Returns:
        The map, the floor that it lies on, and the camera's path.

    Raises:
        InputError: If the folder cannot be read, or its frames do not agree with each other.
    """
    if floor_m is not None and up is None:
        raise InputError("The floor's level needs the axis that it is measured along: give --up too.")
    folder = Path(folder)
    convention = PoseConvention(
        camera_axes=camera_axes, quaternion_order=quaternion_order, pose_direction=pose_direction
    )
    recording = read_recording(folder, intrinsics, units_per_m, convention)
    if not trust_poses:
        check_agreement(recording, folder, max_depth_m)
    _warn_if_frames_are_far_apart(recording, folder, max_depth_m)

    if up is not None and floor_m is not None:
        floor = Floor(up=tuple(up), level_m=floor_m)
    else:
        floor = find_floor(recording, max_depth_m, up)
    if _is_left_handed(recording):
        logger.warning("%s: its world is left-handed, so the map's y runs against the world's.", folder)
        floor = replace(floor, left_handed=True)

    builder = MapBuilder(recording.intrinsics, floor, cell_m, max_depth_m=max_depth_m)
    _add_frames(builder, recording, folder, max_depth_m, on_frame)
    return MappedRecording(map=builder.map, floor=floor, path=np.array(builder.path))


def _warn_if_frames_are_far_apart(recording: Recording, folder: Path, max_depth_m: float) -> None:
    positions = recording.poses[:, :3, 3]
    moves_m = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if len(moves_m) and np.median(moves_m) > max_depth_m:
        logger.warning("%s: its frames lie %.0f m apart. Are the poses in metres?", folder, np.median(moves_m))


def _is_left_handed(recording: Recording) -> bool:
    """Return whether the recording's world is mirrored. A negative focal length mirrors it, and so may the poses."""
    return recording.intrinsics.fx * recording.intrinsics.fy * np.linalg.det(recording.poses[0]) < 0


def _add_frames(
    builder: MapBuilder,
    recording: Recording,
    folder: Path,
    max_depth_m: float,
    on_frame: Callable[[int, int], None] | None,
) -> None:
    """Add every frame to the builder, and tell the user about those that were left out."""
    num_frames = len(recording.poses)
    blank_files = []
    for index, pose in enumerate(recording.poses):
        depth_m = recording.depth_m(index)
        if has_readings(depth_m, max_depth_m):
            builder.add(depth_m, pose)
        else:
            blank_files.append(recording.files[index])
        if on_frame:
            on_frame(index + 1, num_frames)

    if blank_files:
        logger.warning(
            "%s: %d of %d frames are blank, with no reading nearer than %g m, and are left out. The first is %s.",
            folder,
            len(blank_files),
            num_frames,
            max_depth_m,
            blank_files[0].name,
        )
    if not builder.path:
        raise InputError(
            f"{folder}: no frame has readings from within {STOREY_M} m above the floor. Check floor and units."
        )
    if builder.frames_off_the_floor:
        logger.warning("%s: %d of %d frames are on another storey.", folder, builder.frames_off_the_floor, num_frames)
