"""What a robot senses, and how a simulator's clean images become its observation on any backend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from einops import rearrange

from exploration.envs.records import Truth
from exploration.sim.noise import NoiseModel
from mapper.frames import relative
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar


@dataclass(frozen=True)
class Sensors:
    """A robot's sensors. It always has depth and odometry.

    Attributes:
        camera: The depth camera, or the lidar that takes its place.
        names: The further sensors. "rgb" and "semantic" are images. Two more show the ground truth to oracles:
            "true_layout" is the true class of each cell of the egocentric map, and "true_floor" is an `OccupancyMap`
            of all the floor, in the episode frame.
        ego_cells: The side of "true_layout", in cells.
        ego_cell_m: The size of those cells.
        min_depth_m: Depths up to this give no reading.
        classes: The classes of the "semantic" image. Label 1 is the first, and 0 is none of them.
        second_lidar: A lidar beside the camera, whose ranges are the observation's "scan".
    """

    camera: Camera | Lidar = field(default_factory=Camera)
    names: frozenset[str] = frozenset()
    ego_cells: int = 65
    ego_cell_m: float = 0.05
    min_depth_m: float = 0.0
    classes: Sequence[str] = ()
    second_lidar: Lidar | None = None

    def observation(
        self,
        columns: np.ndarray,
        images: Mapping[str, np.ndarray],
        exact_odometry: np.ndarray,
        truth: Truth,
        noise_model: NoiseModel,
        rows: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """Add noise to what a simulator has rendered, and return the observation of the batch.

        Args:
            columns: Depth in metres, as [batch, width, height]: a column of the image at a time. It may be changed.
            images: Clean images by name: "rgb" [batch, height, width, 3] and "semantic" [batch, height, width]. With
                a second lidar, "scan" holds its ranges, [batch, beam, 1].
            exact_odometry: [batch, 3] true poses in the episode frame.
            truth: The ground truth, for the oracles' sensors.
            noise_model: Draws the noise, and holds the noisy odometry.
            rows: The indices of the rows that have been rendered.

        Returns:
            "depth" [batch, height, width], "odometry" [batch, 3], "elevation_m" [batch], which is the height of the
            floor under the robot above the origin of its odometry, an array [batch, ...] for each of `names`, and
            "scan" [batch, beam] if there is a second lidar.
        """
        observation = {
            "depth": self._noisy_depth(columns, noise_model, rows),
            "odometry": noise_model.odometry.copy() if noise_model.noise.odometry else exact_odometry,
            "elevation_m": truth.heights_m - truth.start_heights_m,
        }
        for name in images.keys() & self.names:
            observation[name] = images[name]
        if "semantic" in observation:
            observation["semantic"] = noise_model.add_label_noise(observation["semantic"], len(self.classes), rows)
        if "rgb" in observation:
            observation["rgb"] = noise_model.add_rgb_noise(observation["rgb"], rows)
        if self.second_lidar:
            ranges_m = noise_model.add_range_noise(images["scan"], self.second_lidar.max_depth_m, rows)
            observation["scan"] = rearrange(ranges_m, "batch beam 1 -> batch beam")
        if "true_layout" in self.names:
            observation["true_layout"] = self._true_layouts(truth, rows)
        if "true_floor" in self.names:
            observation["true_floor"] = _true_floors(truth, rows)
        return observation

    def _noisy_depth(self, columns: np.ndarray, noise_model: NoiseModel, rows: np.ndarray) -> np.ndarray:
        """Return depth [batch, height, width] as the sensor reports it, with 0 for no reading."""
        if isinstance(self.camera, Lidar):
            columns = noise_model.add_range_noise(columns, self.camera.max_depth_m, rows)
        else:
            columns = noise_model.add_depth_noise(columns, rows)
        if self.min_depth_m:
            columns *= columns > self.min_depth_m  # Zeroes the nearer readings, faster than an assignment by mask.
        return columns.swapaxes(1, 2)

    def _true_layouts(self, truth: Truth, rows: np.ndarray) -> np.ndarray:
        """Return [batch, ego_cells, ego_cells] true classes of the cells in front of each robot."""
        layouts = np.zeros((len(truth.poses), self.ego_cells, self.ego_cells), np.uint8)
        for row in rows:
            layouts[row] = truth.layouts[row].map.seen_from(truth.poses[row], self.ego_cells, self.ego_cell_m)
        return layouts


def _true_floors(truth: Truth, rows: np.ndarray) -> np.ndarray:
    """Return [batch] objects: the `OccupancyMap` of each robot's whole floor, in the episode frame."""
    floors = np.full(len(truth.poses), None)
    for row in rows:
        grid_origin = relative(truth.starts[row], np.zeros(3))
        floors[row] = truth.layouts[row].floor.placed_at(grid_origin)
    return floors
