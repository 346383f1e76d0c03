"""A map from depth images and the camera's poses."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable

import cv2
import numpy as np

from mapper.errors import InputError
from mapper.frames import cell_of, join_windows, window_around
from mapper.grid.grids import extent_for, regrown
from mapper.grid.occupancy import FREE, OCCUPIED, OccupancyMap
from mapper.recordings.agreement import check_agreement
from mapper.recordings.conventions import PoseConvention
from mapper.recordings.floor import Floor, find_floor
from mapper.recordings.layouts import read_recording
from mapper.sensors.camera import has_readings
from mapper.sensors.intrinsics import Intrinsics

logger = logging.getLogger(__name__)

# Per cell, the number of frames that saw an obstacle there, saw its floor, and looked across it.
_HIT, _FLOOR_SEEN, _CROSSED = range(3)
_SECTORS = 360
_LEAST_POINTS = 3  # fewer in a cell are the flying pixels at an edge
_STOREY_M = 2.5


class MapBuilder:
    """Add frames one by one, and read `map` at any time. Without a `floor`, the world's z is up and 0 at the floor."""

    def __init__(
        self,
        intrinsics: Intrinsics,
        floor: Floor | None = None,
        cell_m: float = 0.05,
        obstacle_band_m: tuple[float, float] = (0.2, 1.5),
        max_depth_m: float = 6.0,
    ) -> None:
        if not (0.005 <= cell_m <= 1 and 0 < max_depth_m <= 100):
            raise InputError(f"Cells must be 0.005 to 1 m and depths up to 100 m, not {cell_m} and {max_depth_m}.")
        self._intrinsics, self._to_map = intrinsics, (floor or Floor()).world_to_map()
        self._cell_m, self._band_m, self._max_depth_m = cell_m, obstacle_band_m, max_depth_m
        self._counts, self._extent = np.zeros((3, 0, 0), np.uint32), np.zeros(4, np.int64)
        self._written: np.ndarray | None = None
        #: Where the camera was, in the map's frame, for each frame that was used.
        self.path: list[np.ndarray] = []
        #: How many frames were left out, because they were taken on another storey or have no reading within range.
        self.frames_off_the_floor = 0
        self.blank_frames = 0

    def add(self, depth_m: np.ndarray, camera_to_world: np.ndarray) -> None:
        """Depth [height, width] in metres along the optical axis (0 or NaN: no reading), and a pose [4, 4]."""
        depth_m, camera_to_world = np.asarray(depth_m), np.asarray(camera_to_world, float)
        if depth_m.ndim != 2 or depth_m.dtype.kind != "f":
            raise InputError(f"Depth must be [height, width] floats in metres, not {depth_m.dtype} {depth_m.shape}.")
        if camera_to_world.shape != (4, 4) or not np.isfinite(camera_to_world).all():
            raise InputError("A pose must be a finite 4×4 matrix, from camera to world.")
        if not has_readings(depth_m, self._max_depth_m):
            if not self.blank_frames:
                logger.warning("A frame has no reading nearer than %g m. Such frames are left out.", self._max_depth_m)
            self.blank_frames += 1
            return
        pose = self._to_map @ camera_to_world
        eye = pose[:3, 3]
        if not 0 < eye[2] < _STOREY_M:
            if not self.frames_off_the_floor:
                logger.warning(
                    "The camera is %.1f m above the floor, so on another storey. Such frames are left out of the map.",
                    eye[2],
                )
            self.frames_off_the_floor += 1
            return
        points = self._intrinsics.points(depth_m, pose, self._max_depth_m).reshape(-1, 3)
        points = points[np.abs(points[:, 2] - (self._band_m[1] - self._band_m[0]) / 2) <= sum(self._band_m) / 2]
        window = window_around(np.vstack([points[:, :2], eye[:2]]), self._cell_m) + np.array([-1, -1, 1, 1])
        self._written = window if self._written is None else join_windows(self._written, window)
        if (join_windows(self._extent, window) != self._extent).any() or not self._counts.size:
            extent = extent_for(self._written, self._cell_m)
            self._counts, self._extent = regrown(self._counts, self._extent, extent), extent
        x0, y0, x1, y1 = window - self._extent[[0, 1, 0, 1]]
        self._counts[:, y0:y1, x0:x1] += self._evidence(points, eye, window)
        self.path.append(eye)

    @property
    def map(self) -> OccupancyMap:
        """A cell is occupied unless its floor was seen more than twice as often: a passer-by leaves no mark."""
        hits, floor_seen, crossed = self._counts
        cells = np.where(floor_seen + crossed > 0, np.uint8(FREE), np.uint8(0))
        cells[(hits > 0) & (2 * hits >= floor_seen)] = OCCUPIED
        return OccupancyMap(cells, self._cell_m, np.array([*self._extent[:2] * self._cell_m, 0.0])).trimmed()

    def _evidence(self, points: np.ndarray, eye: np.ndarray, window: np.ndarray) -> np.ndarray:
        evidence = np.zeros((3, window[3] - window[1], window[2] - window[0]), np.uint8)
        x, y = (cell_of(points, self._cell_m) - window[:2]).T
        cells, raised = y * evidence.shape[2] + x, points[:, 2] >= self._band_m[0]
        hit = np.bincount(cells[raised], minlength=evidence[0].size) >= _LEAST_POINTS
        evidence[_FLOOR_SEEN].flat[cells[~raised]] = 1
        evidence[_HIT].flat[hit], evidence[_FLOOR_SEEN].flat[hit] = 1, 0

        # Each direction is free up to its nearest obstacle or, if it has none, as far as floor was seen.
        offsets = points[:, :2] - eye[:2]
        bearings = np.arctan2(offsets[:, 1], offsets[:, 0]) % (2 * np.pi)
        sectors = (bearings * _SECTORS / (2 * np.pi)).astype(int) % _SECTORS
        ranges, nearest, furthest = np.hypot(*offsets.T), np.full(_SECTORS, np.inf), np.zeros(_SECTORS)
        np.minimum.at(nearest, sectors[hit[cells]], ranges[hit[cells]])
        np.maximum.at(furthest, sectors[~raised], ranges[~raised])
        angles = (np.arange(2 * _SECTORS) + 1) // 2 * 2 * np.pi / _SECTORS
        reach = np.maximum(np.where(nearest < np.inf, nearest - self._cell_m, furthest), 0).repeat(2)
        outline = (eye[:2] + reach[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])) / self._cell_m
        cv2.fillPoly(evidence[_CROSSED], [((outline - window[:2] - 0.5) * 16).round().astype(np.int32)], (1,), shift=4)
        return evidence


@dataclass(frozen=True)
class MappedRecording:
    """What `map_recording` returns."""

    map: OccupancyMap
    floor: Floor
    #: The camera's positions [frame, (x, y, z)], in the map's frame.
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
    convention = PoseConvention(camera_axes, quaternion_order, pose_direction)
    recording = read_recording(Path(folder), intrinsics, units_per_m, convention)
    if not trust_poses:
        check_agreement(recording, Path(folder), max_depth_m)
    moves_m = np.linalg.norm(np.diff(recording.poses[:, :3, 3], axis=0), axis=1)
    if len(moves_m) and np.median(moves_m) > max_depth_m:
        logger.warning("%s: its frames lie %.0f m apart. Are the poses in metres?", folder, np.median(moves_m))

    if up is not None and floor_m is not None:
        floor = Floor(tuple(up), floor_m)
    else:
        floor = find_floor(recording, max_depth_m, up)
    if recording.intrinsics.fx * recording.intrinsics.fy * np.linalg.det(recording.poses[0]) < 0:
        logger.warning("%s: its world is left-handed, so the map's y runs against the world's.", folder)
        floor = replace(floor, left_handed=True)

    builder = MapBuilder(recording.intrinsics, floor, cell_m, max_depth_m=max_depth_m)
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
            f"{folder}: no frame has readings from within {_STOREY_M} m above the floor. Check floor and units."
        )
    if builder.frames_off_the_floor:
        logger.warning("%s: %d of %d frames are on another storey.", folder, builder.frames_off_the_floor, num_frames)
    return MappedRecording(builder.map, floor, np.array(builder.path))
