"""Mapping a whole recording: open it, find the floor, correct the poses, and draw the readings at the final poses."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

import numpy as np

from mapper.errors import InputError
from mapper.grid.occupancy import OccupancyMap
from mapper.recordings.agreement import check_agreement
from mapper.recordings.bags.log import BagTopics
from mapper.recordings.builder import MAX_RANGE_M, MapBuilder
from mapper.recordings.conventions import PoseConvention
from mapper.recordings.correction import correct_odometry
from mapper.recordings.drawing import LogDrawer
from mapper.recordings.floor import Floor
from mapper.recordings.folder_log import FolderLog
from mapper.recordings.log_floor import floor_of
from mapper.recordings.opening import ReaderOptions, open_log
from mapper.recordings.self_filter import SelfFilteredLog
from mapper.recordings.trajectory import Trajectory
from mapper.sensors.intrinsics import Intrinsics

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MappedRecording:
    """The result of `map_recording`.

    Attributes:
        map: The map, in a frame whose z is up and 0 at the floor.
        floor: The floor in the world of the poses. Its `world_to_map()` leads from there to the map's frame.
        path: Positions [n, (x, y, z)] in the map's frame: the camera's at each frame that was used or, if there is a
            lidar, the robot's at each scan.
        trajectory: The robot's final pose at each scan or, without a lidar, at each depth image.
        has_lidar: Whether scans went into the map.
    """

    map: OccupancyMap
    floor: Floor
    path: np.ndarray
    trajectory: Trajectory
    has_lidar: bool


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
    correct_poses: bool = False,
    topics: BagTopics | None = None,
    mounting: Sequence[float] | None = None,
    max_range_m: float = 30.0,
    on_correction: Callable[[int, int], None] | None = None,
) -> MappedRecording:
    """Map a folder of depth images, a ROS bag or a CARMEN log, as `explore map` does.

    Args:
        folder: The recording's folder or file, in one of the forms of docs/recordings.md.
        intrinsics: Replaces the recording's own.
        units_per_m: The depth images' units per metre. Replaces the recording's own.
        up: The vertical direction in the poses' world. By default it is found from the data.
        floor_m: The floor's level along `up`. By default it is found from the data.
        cell_m: The side of a map cell.
        max_depth_m: A camera's readings from further away are not mapped.
        on_frame: Called as the readings are drawn, with the number done and the total.
        camera_axes: How a folder's poses name the camera's axes: "opencv", "opengl", "ros-body" or "unity".
        quaternion_order: "xyzw" or "wxyz". By default the pose file's heading decides, or else it is "xyzw".
        pose_direction: "camera-to-world" or "world-to-camera".
        trust_poses: Map with the poses as they are. A folder's are not checked, and odometry is not corrected.
        correct_poses: Correct the poses by SLAM even if they are given as accurate, as a folder's are.
        topics: What to read from a bag, where there is a choice.
        mounting: Where the only sensor of a bag or a CARMEN log is on the robot, in place of what the log says: x, y
            and z in metres, and roll, pitch and yaw in degrees. With all six 0, it is level and faces forward.
        max_range_m: A lidar's readings from further away are not mapped.
        on_correction: Like `on_frame`, but called while the poses are corrected, which comes first.

    Returns:
        The map, the floor that it lies on, and the robot's trajectory.

    Raises:
        InputError: If the recording cannot be read, leaves a choice, or has frames that do not agree with each other.
    """
    if floor_m is not None and up is None:
        raise InputError("The floor's level needs the axis that it is measured along: give --up too.")
    if trust_poses and correct_poses:
        raise InputError("--trust-poses takes the poses as they are, and --correct-poses does not. Give only one.")
    if not 0 < max_range_m <= MAX_RANGE_M:
        raise InputError(f"A lidar's range must be above 0 and up to {MAX_RANGE_M} m, not {max_range_m}.")
    convention = PoseConvention(
        camera_axes=camera_axes, quaternion_order=quaternion_order, pose_direction=pose_direction
    )
    options = ReaderOptions(
        intrinsics=intrinsics,
        units_per_m=units_per_m,
        convention=convention,
        topics=topics or BagTopics(),
        mounting=mounting,
    )

    with open_log(Path(folder), options) as log:
        builder = MapBuilder(log.intrinsics, cell_m=cell_m, max_depth_m=max_depth_m)
        if isinstance(log, FolderLog):
            _check_folder(log, max_depth_m, trust_poses)
        floor = floor_of(log, max_depth_m, up, floor_m)
        world_to_map = floor.world_to_map()
        filtered_log = SelfFilteredLog(log)

        corrections = None
        if correct_poses or (log.has_odometry and not trust_poses):
            progress = _Progress(on_correction, total=log.sensors[0].num_readings)
            corrections = correct_odometry(filtered_log, world_to_map, max_depth_m, progress.reach)
            progress.finish()

        progress = _Progress(on_frame, total=sum(sensor.num_readings for sensor in log.sensors))
        drawer = LogDrawer(filtered_log, builder, max_depth_m, max_range_m)
        trajectory = drawer.draw(world_to_map, corrections, progress.reach)
        progress.finish()

    has_lidar = not log.sensors[0].is_camera
    path = trajectory.positions_m if has_lidar else np.array(builder.path)
    return MappedRecording(map=builder.map, floor=floor, path=path, trajectory=trajectory, has_lidar=has_lidar)


class _Progress:
    """Tells a user's callback how far a pass is. It ends on the total even if readings without a pose were left out."""

    def __init__(self, callback: Callable[[int, int], None] | None, total: int) -> None:
        self._callback = callback
        self._total = total
        self._done = 0

    def reach(self, done: int) -> None:
        self._done = done
        if self._callback:
            self._callback(done, self._total)

    def finish(self) -> None:
        if self._done < self._total:
            self.reach(self._total)


def _check_folder(log: FolderLog, max_depth_m: float, trust_poses: bool) -> None:
    """Check the poses of a folder, whose files say nothing of their convention or their unit."""
    if not trust_poses:
        check_agreement(log.recording, log.path, max_depth_m)
    positions = log.recording.poses[:, :3, 3]
    moves_m = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if len(moves_m) and np.median(moves_m) > max_depth_m:
        logger.warning("%s: its frames lie %.0f m apart. Are the poses in metres?", log.path, np.median(moves_m))
