"""Building a map from depth images or laser scans with known poses, one at a time."""

from __future__ import annotations

import logging

import numpy as np

from mapper.errors import InputError
from mapper.frames import X, Y
from mapper.grid.evidence import Evidence
from mapper.grid.grids import Grids
from mapper.grid.occupancy import OccupancyMap
from mapper.recordings.floor import Floor
from mapper.recordings.floor_tracking import FloorTracker, Z
from mapper.sensors.camera import has_readings
from mapper.sensors.camera_rays import CameraTracer
from mapper.sensors.fans import tilted_fan
from mapper.sensors.intrinsics import Intrinsics
from mapper.sensors.lidar import is_echo
from mapper.sensors.lidar_rays import LidarTracer
from mapper.sensors.rays import RayTracer

logger = logging.getLogger(__name__)

_MIN_CELL_M = 0.005
_MAX_CELL_M = 1
MAX_RANGE_M = 100
# A camera that is higher above the floor than this, or below it, is on another storey.
STOREY_M = 2.5
# An image is subsampled to no fewer columns than the first for the map, and than the second for finding the floor.
_MAPPED_COLUMNS = 320
_FLOOR_COLUMNS = 32
_MIN_ROWS = 16
_MAX_SCALE_ERROR = 0.2
_MAX_BEARING_RAD = 4 * np.pi
_ONLY_ROW = np.arange(1)


class MapBuilder:
    """Builds a map from a depth camera in any pose, from a lidar, or from both.

    Call `add` with each depth image and `add_scan` with each scan, and read `map` at any time. Readings go into the map
    as rays, just as an agent's do.

    Args:
        intrinsics: The depth camera's calibration. Scans need none.
        floor: Where the floor is in the world of the poses. By default the world's z is up, and 0 at the floor.
        cell_m: The side of a map cell.
        obstacle_band_m: Points between these two heights above the floor are obstacles.
        max_depth_m: Depths from this one on are not mapped.

    Attributes:
        path: The sensor's position (x, y, z) in the map's frame, for each reading that was used. A scan's z is 0.
        frames_off_the_floor: How many frames were left out because they were taken on another storey.
        blank_frames: How many frames were left out because they have no reading within range.
    """

    def __init__(
        self,
        intrinsics: Intrinsics | None = None,
        floor: Floor | None = None,
        cell_m: float = 0.05,
        obstacle_band_m: tuple[float, float] = (0.2, 1.5),
        max_depth_m: float = 6.0,
    ) -> None:
        if not (_MIN_CELL_M <= cell_m <= _MAX_CELL_M and 0 < max_depth_m <= MAX_RANGE_M):
            raise InputError(
                f"Cells must be {_MIN_CELL_M} to {_MAX_CELL_M} m and depths up to {MAX_RANGE_M} m, not {cell_m} and "
                f"{max_depth_m}."
            )
        lowest_obstacle_m, highest_obstacle_m = obstacle_band_m
        if not 0 < lowest_obstacle_m < highest_obstacle_m < np.inf:
            raise InputError(f"The obstacle band must be two heights above 0, the lower first, not {obstacle_band_m}.")
        self._intrinsics = intrinsics
        self._world_to_map = (floor or Floor()).world_to_map()
        self._obstacle_band_m = obstacle_band_m
        self._max_depth_m = max_depth_m
        self._floor_tracker = FloorTracker()
        self._grids = Grids(1, float(cell_m), has_predictions=False)
        self._evidence = Evidence(self._grids, obstacle_band_m)
        # A lidar's tracer is kept for as long as its bearings and range stay the same.
        self._lidar_key: tuple[bytes, float] | None = None
        self._lidar_tracer: LidarTracer

        self.path: list[np.ndarray] = []
        self.frames_off_the_floor = 0
        self.blank_frames = 0

    def add(self, depth_m: np.ndarray, camera_to_world: np.ndarray) -> None:
        """Add a frame to the map. One that is blank, or from another storey, is counted and left out.

        Args:
            depth_m: Floats [height, width], in metres along the optical axis. 0 and NaN mean no reading.
            camera_to_world: The pose [4, 4] of the camera's optical axes: x right, y down and z forward.

        Raises:
            InputError: If either has the wrong form, or the depth cannot be in metres.
        """
        if self._intrinsics is None:
            raise InputError("This MapBuilder was made without intrinsics, so it takes only scans.")
        depth_m = np.asarray(depth_m)
        camera_to_world = np.asarray(camera_to_world, float)
        if depth_m.ndim != 2 or depth_m.dtype.kind != "f":
            raise InputError(f"Depth must be [height, width] floats in metres, not {depth_m.dtype} {depth_m.shape}.")
        if camera_to_world.shape != (4, 4) or not np.isfinite(camera_to_world).all():
            raise InputError("A pose must be a finite 4×4 matrix, from camera to world.")
        if abs(abs(np.linalg.det(camera_to_world[:3, :3])) - 1) > _MAX_SCALE_ERROR:
            raise InputError("The upper left 3×3 part of a pose must be a rotation.")

        camera_to_map = self._world_to_map @ camera_to_world
        camera_position = camera_to_map[:3, 3]
        if not has_readings(depth_m, self._max_depth_m):
            self._count_blank_frame()
            return
        self._intrinsics.check_size(depth_m.shape[1], depth_m.shape[0])
        coarse_m, coarse_intrinsics = _subsampled(depth_m, self._intrinsics, _FLOOR_COLUMNS)
        self._floor_tracker.update(
            coarse_intrinsics.points(coarse_m, camera_to_map, self._max_depth_m), camera_position
        )
        camera_height_m = camera_position[Z] - self._floor_tracker.level_m
        if not 0 < camera_height_m < STOREY_M:
            self._count_frame_off_the_floor(camera_height_m)
            return

        depth_m, intrinsics = _subsampled(depth_m, self._intrinsics, _MAPPED_COLUMNS)
        height, width = depth_m.shape
        tracer = CameraTracer(
            fan=tilted_fan(intrinsics, width, height, camera_to_map[:3, :3]),
            image_shape=(height, width),
            height_m=camera_height_m,
            max_depth_m=self._max_depth_m,
            cell_m=self._grids.cell_m,
            obstacle_band_m=self._obstacle_band_m,
        )
        # The fan is in the map's axes already, so its heading is 0.
        self._add_reading(tracer, depth_m, np.array([camera_position[X], camera_position[Y], 0.0]))
        self.path.append(camera_position)

    def add_scan(self, ranges_m: np.ndarray, bearings: np.ndarray, pose: np.ndarray, max_range_m: float = 30.0) -> None:
        """Add a planar lidar's scan to the map. Its hits are obstacles, at whatever height the lidar is mounted.

        Args:
            ranges_m: Each beam's range [beam]. 0 and NaN mean no reading, and leave the beam's way unknown.
            bearings: Each beam's angle [beam] to the left of the lidar's heading, in radians and in any order.
            pose: The lidar's (x, y, yaw) in the map's frame.
            max_range_m: A beam with this range or more, or an infinite one, is free up to here and hits nothing.
                A scan that has no finite range at all is taken for a dropout, and adds nothing.

        Raises:
            InputError: If any of them has the wrong form.
        """
        ranges_m = np.asarray(ranges_m, float)
        bearings = np.asarray(bearings, float)
        pose = np.asarray(pose, float)
        if ranges_m.ndim != 1 or not ranges_m.size or bearings.shape != ranges_m.shape:
            raise InputError(f"A scan needs one bearing for each range, not {ranges_m.shape} and {bearings.shape}.")
        if not (np.abs(bearings) <= _MAX_BEARING_RAD).all():
            raise InputError("A scan's bearings must be finite, and in radians.")
        if pose.shape != (3,) or not np.isfinite(pose).all():
            raise InputError(f"A scan's pose must be three finite numbers (x, y, yaw), not {pose.tolist()}.")
        if not 0 < max_range_m <= MAX_RANGE_M:
            raise InputError(f"A scan is mapped up to {MAX_RANGE_M} m at most, not {max_range_m}.")

        if not is_echo(ranges_m).any():  # This may be a dropout, which must not clear a whole disc of the map.
            ranges_m = np.zeros_like(ranges_m)
        lidar_key = (bearings.tobytes(), max_range_m)
        if lidar_key != self._lidar_key:
            self._lidar_tracer = LidarTracer(bearings, max_range_m, self._grids.cell_m)
            self._lidar_key = lidar_key
        self._add_reading(self._lidar_tracer, ranges_m, pose)
        self.path.append(np.array([pose[X], pose[Y], 0.0]))

    @property
    def map(self) -> OccupancyMap:
        """The map so far. Stairs that go down, and holes, are occupied."""
        return self._grids.snapshot(0).trimmed()

    def _add_reading(self, tracer: RayTracer, reading_m: np.ndarray, pose: np.ndarray) -> None:
        rays = tracer.new_rays(1)
        tracer.trace(reading_m[None], _ONLY_ROW, rays)
        self._evidence.add_one(rays, pose)

    def _count_blank_frame(self) -> None:
        if not self.blank_frames:
            logger.warning("A frame has no reading nearer than %g m. Such frames are left out.", self._max_depth_m)
        self.blank_frames += 1

    def _count_frame_off_the_floor(self, camera_height_m: float) -> None:
        if not self.frames_off_the_floor:
            logger.warning(
                "The camera is %.1f m above the floor, so on another storey. Such frames are left out of the map.",
                camera_height_m,
            )
        self.frames_off_the_floor += 1


def _subsampled(depth_m: np.ndarray, intrinsics: Intrinsics, min_columns: int) -> tuple[np.ndarray, Intrinsics]:
    """Return every so many pixels of an image, so that at least `min_columns` remain, and their intrinsics."""
    shortest_focal_length = min(abs(intrinsics.fx), abs(intrinsics.fy))
    stride = max(int(min(depth_m.shape[1] / min_columns, depth_m.shape[0] / _MIN_ROWS, shortest_focal_length)), 1)
    return depth_m[::stride, ::stride], intrinsics.subsampled(stride)
