"""The mapper: project, anticipate, register."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from mapper.contact import mark_contact
from mapper.errors import InputError
from mapper.frames import join_windows
from mapper.grid import ANTICIPATED, OBSERVED, Grids
from mapper.occupancy import FREE
from mapper.projection import Projector
from mapper.registration import Fusion, register


@dataclass
class MapState:
    """A batch of maps, and where each robot believes it stands (episode frame)."""

    grids: Grids
    poses: np.ndarray
    started: np.ndarray

    def reset(self, rows: np.ndarray) -> None:
        self.grids.clear(rows)
        self.started[rows] = False


@dataclass(frozen=True)
class MapUpdate:
    """One frame's egocentric maps [batch, (occupied, explored), cells, cells], and the windows that they changed."""

    projection: np.ndarray
    anticipation: np.ndarray | None
    windows: np.ndarray


@dataclass
class Mapper:
    """Settings and weights. The maps are in a `MapState`, so one mapper can serve any number of them."""

    projector: Projector
    anticipator: nn.Module | None = None
    fusion: Fusion = field(default_factory=Fusion)
    anticipation_fusion: Fusion = field(default_factory=lambda: Fusion("entropy_moving_average"))
    threshold: float = 0.6
    robot_radius_m: float = 0.1

    def new_state(self, rows: int = 1) -> MapState:
        return MapState(Grids(rows, self.projector.cell_m, self.threshold), np.zeros((rows, 3)), np.zeros(rows, bool))

    def update(
        self, state: MapState, depth_m: np.ndarray, odometry: np.ndarray, pushed_m: np.ndarray, rows: np.ndarray
    ) -> MapUpdate:
        """Add a frame to the maps of `rows`. `pushed_m` is how far each robot was told to go since its last frame."""
        if not np.isfinite(odometry[rows]).all():
            raise InputError(f"The odometry must be three finite numbers (x, y, yaw), not {odometry[rows].tolist()}.")
        projection = self.projector(depth_m, rows)
        poses = state.poses.copy()
        poses[rows] = odometry[rows]
        before = np.where(state.started[:, None], state.poses, poses)
        touched = mark_contact(state.grids, before, poses, pushed_m * state.started, rows, self.robot_radius_m)
        viewed = register(
            state.grids, projection, poses, rows, self.fusion, OBSERVED, self.projector.blind_m, surfaces=True
        )
        anticipation = self._anticipate(projection, rows)
        if anticipation is not None:
            register(state.grids, anticipation, poses, rows, self.anticipation_fusion, ANTICIPATED)
        state.poses, state.started[rows] = poses, True
        return MapUpdate(projection, anticipation, join_windows(touched, viewed))

    def classify(self, ego_maps: np.ndarray) -> np.ndarray:
        """Egocentric maps as UNKNOWN, FREE or OCCUPIED per cell."""
        true = ego_maps >= self.threshold
        return true[:, 1] * (true[:, 0] + np.uint8(FREE))

    def _anticipate(self, projection: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
        if self.anticipator is None:
            return None
        device = next(self.anticipator.parameters()).device
        anticipation = np.zeros_like(projection)
        with torch.inference_mode():
            anticipation[rows] = self.anticipator(torch.from_numpy(projection[rows]).to(device)).sigmoid().cpu().numpy()
        return anticipation
