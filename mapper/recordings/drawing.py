"""Drawing a log's readings into a map at their final poses, and telling the user of those that are left out."""

from __future__ import annotations

import logging
from array import array
from collections import Counter
from typing import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from mapper.errors import InputError
from mapper.recordings.builder import STOREY_M, MapBuilder
from mapper.recordings.correction import Corrections
from mapper.recordings.logs import DepthImage, Log, Scan
from mapper.recordings.planar_points import MAX_LIDAR_TILT_DEG, is_level, seen_from_above
from mapper.recordings.trajectory import Trajectory
from mapper.recordings.transforms import planar_pose
from mapper.sensors.camera import has_readings

logger = logging.getLogger(__name__)


class LogDrawer:
    """Feeds the readings of a log to a `MapBuilder` whose world is the map's frame.

    Args:
        log: The log.
        builder: The builder.
        max_depth_m: A depth image with nothing nearer than this is blank.
        max_range_m: How far a lidar's beams are mapped.
    """

    def __init__(self, log: Log, builder: MapBuilder, max_depth_m: float, max_range_m: float) -> None:
        self._log = log
        self._builder = builder
        self._max_depth_m = max_depth_m
        self._max_range_m = max_range_m
        self._num_images = 0
        self._num_blank_images = 0
        self._first_blank_image = ""
        self._num_scans: Counter[str] = Counter()
        self._num_tilted_scans: Counter[str] = Counter()
        self._has_echoes = False

    def draw(
        self, world_to_map: np.ndarray, corrections: Corrections | None, on_reading: Callable[[int], None]
    ) -> Trajectory:
        """Add every reading to the map, and return the robot's poses at those of the first sensor.

        Args:
            world_to_map: The transform [4, 4] from the world of the log's poses to the map's frame.
            corrections: What SLAM has made of the poses, or None to take them as they are.
            on_reading: Called after each reading, with the number done.

        Raises:
            InputError: If no reading could be used.
        """
        times_s = array("d")
        positions_m = array("d")
        quaternions = array("d")
        for index, reading in enumerate(self._log.readings(self._log.sensors)):
            is_first_sensor = reading.sensor == self._log.sensors[0].name
            robot_to_map = world_to_map @ reading.robot_to_world
            if corrections:
                correction = corrections.of_reading(len(times_s)) if is_first_sensor else corrections.at(reading.time_s)
                robot_to_map = correction @ robot_to_map
            if is_first_sensor:
                times_s.append(reading.time_s)
                positions_m.extend(robot_to_map[:3, 3])
                quaternions.extend(Rotation.from_matrix(robot_to_map[:3, :3]).as_quat())

            sensor_to_map = robot_to_map @ reading.sensor_to_robot
            if isinstance(reading.measurement, Scan):
                self._add_scan(reading.sensor, reading.measurement, sensor_to_map)
            else:
                self._add_image(reading.measurement, sensor_to_map)
            on_reading(index + 1)

        self._report_scans()
        self._report_images()
        return Trajectory(
            times_s=np.array(times_s),
            positions_m=np.reshape(positions_m, (-1, 3)),
            quaternions=np.reshape(quaternions, (-1, 4)),
        )

    def _add_scan(self, sensor: str, scan: Scan, lidar_to_map: np.ndarray) -> None:
        self._num_scans[sensor] += 1
        if not is_level(lidar_to_map):
            self._num_tilted_scans[sensor] += 1
            return
        if np.isfinite(scan.ranges_m).any():
            self._has_echoes = True
            ranges_m, bearings = seen_from_above(scan, lidar_to_map)
            self._builder.add_scan(ranges_m, bearings, planar_pose(lidar_to_map), self._max_range_m)

    def _add_image(self, image: DepthImage, camera_to_map: np.ndarray) -> None:
        self._num_images += 1
        depth_m = image.read_depth_m()
        if has_readings(depth_m, self._max_depth_m):
            self._builder.add(depth_m, camera_to_map)
        else:
            self._num_blank_images += 1
            self._first_blank_image = self._first_blank_image or image.name

    def _report_scans(self) -> None:
        for sensor, num_tilted in self._num_tilted_scans.items():
            tilted = (
                f"{self._log.path}: {num_tilted} of {self._num_scans[sensor]} scans of {sensor} are tilted by more "
                f"than {MAX_LIDAR_TILT_DEG}°"
            )
            if num_tilted == self._num_scans[sensor]:
                raise InputError(f"{tilted}. A map needs a lidar that scans parallel to the floor.")
            logger.warning("%s, and are left out.", tilted)
        if self._num_scans and not self._has_echoes:
            raise InputError(f"{self._log.path}: none of its {sum(self._num_scans.values())} scans has an echo.")

    def _report_images(self) -> None:
        path = self._log.path
        if self._num_blank_images:
            logger.warning(
                "%s: %d of %d frames are blank, with no reading nearer than %g m, and are left out. The first is %s.",
                path,
                self._num_blank_images,
                self._num_images,
                self._max_depth_m,
                self._first_blank_image,
            )
        if not self._builder.path:
            raise InputError(
                f"{path}: no frame has readings from within {STOREY_M} m above the floor. Check floor and units."
            )
        if self._builder.frames_off_the_floor:
            logger.warning(
                "%s: %d of %d frames are on another storey.", path, self._builder.frames_off_the_floor, self._num_images
            )
