"""Projecting depth images into egocentric maps. `mapper.sensors.sectors` has the algorithm."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mapper.errors import InputError
from mapper.frames import NUM_CHANNELS
from mapper.kernels import parallel_for
from mapper.sensors.camera import Camera
from mapper.sensors.interface import SensorGroup
from mapper.sensors.sector_geometry import sector_geometry
from mapper.sensors.sectors import project_depth

_BLIND_MARGIN_CELLS = 2
_MIN_SLOPE = 1e-6


class CameraProjector:
    """The `RangeProjector` of a depth camera. The robot is in the middle of the map's bottom edge, facing up.

    Args:
        camera: The camera whose images are projected.
        cells: The side of the egocentric map, in cells.
        cell_m: The side of a cell.
        obstacle_band_m: Points between these two heights above the floor are obstacles. Lower ones are floor, and
            higher ones are ignored.
    """

    def __init__(
        self, camera: Camera, cells: int = 65, cell_m: float = 0.05, obstacle_band_m: tuple[float, float] = (0.2, 1.5)
    ) -> None:
        self.sensor = camera
        self.cells = cells
        self.cell_m = cell_m
        self.obstacle_band_m = obstacle_band_m
        self.behind_m = 0.0
        lowest_obstacle_m, _ = obstacle_band_m
        self.blind_m = _blind_range_m(camera, lowest_obstacle_m) + _BLIND_MARGIN_CELLS * cell_m
        self._geometry = sector_geometry(camera, cells, cell_m, obstacle_band_m)
        self._projector_by_height_cm: dict[int, CameraProjector] = {}

    def __call__(self, depth_m: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Project depth images.

        Args:
            depth_m: Depth [batch, height, width]. 0, NaN and anything from the camera's range on mean no reading.
            rows: The rows of the batch to work on; by default, all. The maps of the others are zero.

        Returns:
            Maps of 0 and 1, float32 [batch, (occupied, explored), cells, cells].
        """
        if rows is None:
            rows = np.arange(len(depth_m))
        return self.project_columns(self.columns_of(depth_m), rows)

    def columns_of(self, depth_m: np.ndarray) -> np.ndarray:
        """Return depth images [batch, height, width] as the kernels read them: float32 [batch, column, row]."""
        image_shape = (self.sensor.height, self.sensor.width)
        if depth_m.shape[1:] != image_shape:
            raise InputError(
                f"The depth image has shape {depth_m.shape[1:]}, but the camera's height and width are {image_shape}."
            )
        # This copies nothing for the embedded simulator, which renders by columns.
        return np.ascontiguousarray(depth_m.swapaxes(1, 2), np.float32)

    def project_columns(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return maps [batch, (occupied, explored), cells, cells] of 0 and 1, which are zero outside `rows`."""
        maps = np.zeros((len(columns), NUM_CHANNELS, self.cells, self.cells), np.float32)
        parallel_for(project_depth, rows, columns, self._geometry, maps)
        return maps

    def group_by_height(self, rows: np.ndarray, heights_m: np.ndarray) -> list[SensorGroup]:
        """Group the rows by the heights [batch] of their cameras above the floor, to the nearest centimetre."""
        heights_cm = np.rint(100 * heights_m[rows]).astype(np.int64)
        return [
            SensorGroup(rows=rows[heights_cm == height_cm], projector=self._at_height(height_cm))
            for height_cm in np.unique(heights_cm).tolist()
        ]

    def _at_height(self, height_cm: int) -> CameraProjector:
        """Return a projector like this one, for the same camera at another height above the floor."""
        if height_cm not in self._projector_by_height_cm:
            camera = replace(self.sensor, mount_height_m=max(height_cm, 1) / 100)
            self._projector_by_height_cm[height_cm] = CameraProjector(
                camera, self.cells, self.cell_m, self.obstacle_band_m
            )
        return self._projector_by_height_cm[height_cm]


def _blind_range_m(camera: Camera, lowest_obstacle_m: float) -> float:
    """Return the distance ahead within which the lowest obstacles pass under the image's bottom row."""
    ahead_slopes, up_slopes = camera.row_slopes()
    drop_per_m = -up_slopes[-1] / max(ahead_slopes[-1], _MIN_SLOPE)
    return max(camera.mount_height_m - lowest_obstacle_m, 0) / max(drop_per_m, _MIN_SLOPE)
