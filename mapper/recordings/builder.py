"""Building a map from depth images and the camera's poses, frame by frame."""

from __future__ import annotations

import logging

import numpy as np

from mapper.errors import InputError
from mapper.frames import crop_to_window, join_windows, window_around, window_origin
from mapper.grid.grids import extent_for, padded_to_extent
from mapper.grid.occupancy import FREE, OCCUPIED, OccupancyMap
from mapper.recordings.evidence import CROSSED, FLOOR_SEEN, HIT, NUM_EVIDENCE_KINDS, Z, frame_evidence
from mapper.recordings.floor import Floor
from mapper.sensors.camera import has_readings
from mapper.sensors.intrinsics import Intrinsics

logger = logging.getLogger(__name__)

_MIN_CELL_M = 0.005
_MAX_CELL_M = 1
_MAX_RANGE_M = 100
# A camera that is higher above the floor than this, or below it, is on another storey.
STOREY_M = 2.5
# A cell is occupied unless its floor was seen more than this many times for each time that it held an obstacle.
_FLOOR_SIGHTINGS_PER_HIT = 2
_ONE_CELL_MARGIN = np.array([-1, -1, 1, 1])


class MapBuilder:
    """Builds a map from a depth camera in any pose. Call `add` with each frame, and read `map` at any time.

    Args:
        intrinsics: The depth camera's calibration.
        floor: Where the floor is in the world of the poses. By default the world's z is up, and 0 at the floor.
        cell_m: The side of a map cell.
        obstacle_band_m: Points between these two heights above the floor are obstacles.
        max_depth_m: Readings from further away are not mapped.

    Attributes:
        path: The camera's position (x, y, z) in the map's frame, for each frame that was used.
        frames_off_the_floor: How many frames were left out because they were taken on another storey.
        blank_frames: How many frames were left out because they have no reading within range.
    """

    def __init__(
        self,
        intrinsics: Intrinsics,
        floor: Floor | None = None,
        cell_m: float = 0.05,
        obstacle_band_m: tuple[float, float] = (0.2, 1.5),
        max_depth_m: float = 6.0,
    ) -> None:
        if not (_MIN_CELL_M <= cell_m <= _MAX_CELL_M and 0 < max_depth_m <= _MAX_RANGE_M):
            raise InputError(
                f"Cells must be {_MIN_CELL_M} to {_MAX_CELL_M} m and depths up to {_MAX_RANGE_M} m, not {cell_m} and "
                f"{max_depth_m}."
            )
        self._intrinsics = intrinsics
        self._world_to_map = (floor or Floor()).world_to_map()
        self._cell_m = cell_m
        self._lowest_obstacle_m, self._highest_obstacle_m = obstacle_band_m
        self._max_depth_m = max_depth_m
        # For each cell, the number of frames that gave each kind of evidence. The array covers the window `_extent`.
        self._counts = np.zeros((NUM_EVIDENCE_KINDS, 0, 0), np.uint32)
        self._extent = np.zeros(4, np.int64)
        self._written: np.ndarray | None = None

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
        depth_m = np.asarray(depth_m)
        camera_to_world = np.asarray(camera_to_world, float)
        if depth_m.ndim != 2 or depth_m.dtype.kind != "f":
            raise InputError(f"Depth must be [height, width] floats in metres, not {depth_m.dtype} {depth_m.shape}.")
        if camera_to_world.shape != (4, 4) or not np.isfinite(camera_to_world).all():
            raise InputError("A pose must be a finite 4×4 matrix, from camera to world.")

        camera_to_map = self._world_to_map @ camera_to_world
        camera_position = camera_to_map[:3, 3]
        if not has_readings(depth_m, self._max_depth_m):
            self._count_blank_frame()
            return
        if not 0 < camera_position[Z] < STOREY_M:
            self._count_frame_off_the_floor(camera_position[Z])
            return

        points = self._floor_and_obstacle_points(depth_m, camera_to_map)
        window = window_around(np.vstack([points[:, :Z], camera_position[:Z]]), self._cell_m) + _ONE_CELL_MARGIN
        self._make_room(window)
        counts = crop_to_window(self._counts, self._extent, window)
        counts += frame_evidence(points, camera_position, window, self._cell_m, self._lowest_obstacle_m)
        self.path.append(camera_position)

    @property
    def map(self) -> OccupancyMap:
        """The map so far.

        A cell that held an obstacle is occupied, unless its floor was seen more than twice as often. So a passer-by
        leaves no mark.
        """
        hits = self._counts[HIT]
        floor_sightings = self._counts[FLOOR_SEEN]
        cells = np.zeros(hits.shape, np.uint8)
        cells[(floor_sightings > 0) | (self._counts[CROSSED] > 0)] = FREE
        cells[(hits > 0) & (_FLOOR_SIGHTINGS_PER_HIT * hits >= floor_sightings)] = OCCUPIED
        return OccupancyMap(cells, self._cell_m, window_origin(self._extent, self._cell_m)).trimmed()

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

    def _floor_and_obstacle_points(self, depth_m: np.ndarray, camera_to_map: np.ndarray) -> np.ndarray:
        """Return a frame's points [n, 3] in the map's frame, up to the height of the highest obstacle.

        The floor is taken to reach as far below 0 as it does above, so anything deeper is dropped too.
        """
        points = self._intrinsics.points(depth_m, camera_to_map, self._max_depth_m).reshape(-1, 3)
        middle_m = (self._highest_obstacle_m - self._lowest_obstacle_m) / 2
        half_span_m = (self._lowest_obstacle_m + self._highest_obstacle_m) / 2
        return points[np.abs(points[:, Z] - middle_m) <= half_span_m]

    def _make_room(self, window: np.ndarray) -> None:
        """Grow the array of counts, if necessary, so that it covers `window`."""
        self._written = window if self._written is None else join_windows(self._written, window)
        is_covered = self._counts.size and (join_windows(self._extent, window) == self._extent).all()
        if not is_covered:
            extent = extent_for(self._written, self._cell_m)
            self._counts = padded_to_extent(self._counts, self._extent, extent)
            self._extent = extent
