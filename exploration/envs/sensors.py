"""What a robot senses, and how clean images become its observation on any backend."""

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
    """Depth and odometry are always there. `names` may add "rgb", "semantic" (labels of `classes`) and, for oracles,
    "true_layout" (the classes under the egocentric map) and "true_floor" (an `OccupancyMap` of all floor, in the
    episode frame).
    """

    camera: Camera | Lidar = field(default_factory=Camera)
    names: frozenset[str] = frozenset()
    ego_cells: int = 65
    ego_cell_m: float = 0.05
    min_depth_m: float = 0.0
    classes: Sequence[str] = ()

    def observation(
        self,
        columns: np.ndarray,
        images: Mapping[str, np.ndarray],
        exact_odometry: np.ndarray,
        truth: Truth,
        noise_model: NoiseModel,
        rows: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """`columns` is depth [batch, column, row]."""
        extras = {name: images[name] for name in images.keys() & self.names}
        if isinstance(self.camera, Lidar):
            columns = noise_model.add_range_noise(columns, self.camera.max_depth_m, rows)
        else:
            columns = noise_model.add_depth_noise(columns, rows)
        if self.min_depth_m:
            columns *= columns > self.min_depth_m
        if "semantic" in extras:
            extras["semantic"] = noise_model.add_label_noise(extras["semantic"], len(self.classes), rows)
        if "rgb" in extras:
            extras["rgb"] = noise_model.add_rgb_noise(extras["rgb"], rows)
        if "true_layout" in self.names:
            layouts = extras["true_layout"] = np.zeros((len(columns), self.ego_cells, self.ego_cells), np.uint8)
            for row in rows:
                layouts[row] = truth.layouts[row].map.seen_from(truth.poses[row], self.ego_cells, self.ego_cell_m)
        if "true_floor" in self.names:
            floors = extras["true_floor"] = np.full(len(columns), None)
            for row in rows:
                floors[row] = truth.layouts[row].floor.placed_at(relative(truth.starts[row], np.zeros(3)))
        odometry = noise_model.odometry.copy() if noise_model.noise.odometry else exact_odometry
        return {"depth": rearrange(columns, "batch column row -> batch row column"), "odometry": odometry, **extras}
