"""The mapper: correct the pose, project, anticipate, register."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch

from mapper.anticipation import Anticipator
from mapper.completion import Completer
from mapper.devices import to_device
from mapper.errors import InputError
from mapper.frames import compose, join_windows
from mapper.grid.contact import ContactState, mark_contact
from mapper.grid.grids import ANTICIPATED, OBSERVED, Grids
from mapper.grid.occupancy import FREE
from mapper.grid.registration import Fusion, register, sweep
from mapper.grid.semantics import ClassMapper
from mapper.pose.tracking import PoseTracker, PoseUpdate, TrackState
from mapper.sensors.lidar import LidarProjector
from mapper.sensors.projection import Projector


@dataclass
class MapState:
    """A batch of maps, and where each robot believes it stands (episode frame)."""

    grids: Grids
    #: Each team's map, which is `grids` unless its robots keep their own.
    merged: Grids
    poses: np.ndarray
    #: How many each map has had.
    frames: np.ndarray
    track: TrackState
    contact: ContactState
    #: The window around the egocentric maps since the map was last completed.
    swept: np.ndarray

    @property
    def started(self) -> np.ndarray:
        return self.frames > 0

    def reset(self, rows: np.ndarray) -> None:
        self.grids.clear(rows)
        self.merged.clear(rows)
        self.frames[rows] = self.contact.failed_pushes[rows] = self.swept[rows] = 0


@dataclass(frozen=True)
class MapUpdate:
    """One frame's egocentric maps [batch, (occupied, explored), cells, cells], and the windows that they changed.

    `visible` is the anticipator's estimate of the projection, if it makes one. Only `anticipated_rows` were put
    through it.
    """

    projection: np.ndarray
    visible: np.ndarray | None
    anticipation: np.ndarray | None
    pose: PoseUpdate
    windows: np.ndarray
    anticipated_rows: np.ndarray

    @property
    def best(self) -> np.ndarray:
        """The most that the mapper makes of this frame."""
        return next(one for one in (self.anticipation, self.visible, self.projection) if one is not None)


class _SensorGroup(NamedTuple):
    """The rows whose sensors are equally high above the floor, and the projector for that height."""

    rows: np.ndarray
    projector: Projector | LidarProjector


@dataclass
class Mapper:
    """Settings and weights. The maps are in a `MapState`, so one mapper can serve any number of them."""

    projector: Projector | LidarProjector
    anticipator: Anticipator | None = None
    fusion: Fusion = field(default_factory=Fusion)
    anticipation_fusion: Fusion | None = field(default_factory=lambda: Fusion("entropy_moving_average"))
    threshold: float = 0.6
    robot_radius_m: float = 0.1
    tracker: PoseTracker = field(default_factory=PoseTracker)
    #: Failed pushes in a row that make a bump. Wheels that slip need more than one.
    pushes_per_bump: int = 1
    #: Register the projection even where the anticipator has its own estimate of it.
    always_use_depth: bool = False
    #: Views that follow each other give nearly the same guesses, and the network is most of a step's cost.
    anticipate_every: int = 1
    device: torch.device | str = "cpu"
    classes: ClassMapper | None = None
    team_size: int = 1
    shared_map: bool = True
    #: Guesses in place of an anticipator, as often.
    completer: Completer | None = None

    @property
    def sensors(self) -> frozenset[str]:
        """The images that it reads."""
        inputs = set(self.anticipator.inputs if self.anticipator else ())
        reads_depth = inputs != {"rgb"} or self.always_use_depth or self.tracker.scanner is not None
        own = frozenset(inputs - {"projection"} | ({"depth"} if reads_depth else set()))
        return own | self.classes.sensors if self.classes else own

    @property
    def networks(self) -> dict[str, torch.nn.Module]:
        """The parts that have weights."""
        guesser = self.completer.network if self.completer else self.anticipator
        parts = {"mapper": guesser, "pose": self.tracker.estimator}
        return {name: network for name, network in parts.items() if network is not None and list(network.parameters())}

    def new_state(self, rows: int = 1) -> MapState:
        sizes = rows, self.projector.cell_m, self.threshold, len(self.classes.names) if self.classes else 0
        merged = Grids(*sizes, self.team_size, guesses=False)
        grids = merged if self.shared_map or self.team_size == 1 else Grids(*sizes, guesses=False)
        contact = ContactState(self.robot_radius_m, self.pushes_per_bump, np.zeros(rows, np.int64))
        poses, frames, swept = np.zeros((rows, 3)), np.zeros(rows, np.int64), np.zeros((rows, 4), np.int64)
        return MapState(grids, merged, poses, frames, TrackState(rows), contact, swept)

    def update(
        self, state: MapState, observation: Mapping[str, np.ndarray], pushed_m: np.ndarray, rows: np.ndarray
    ) -> MapUpdate:
        """Add a frame to the maps of `rows`. `pushed_m` is how far each robot was told to go since its last frame.

        A "camera_height_m" in the observation, for each row, replaces the height at which the camera is mounted.
        """
        odometry, grids = observation["odometry"], state.grids
        if not np.isfinite(odometry[rows]).all():
            raise InputError(f"The odometry must be three finite numbers (x, y, yaw), not {odometry[rows].tolist()}.")
        if self.anticipator or self.completer:
            grids.prediction_layer = state.merged.prediction_layer = ANTICIPATED
        columns = self.projector.columns_of(observation["depth"])
        groups = self._sensor_groups(observation, rows)
        # A group's maps are zero in the rows of the others.
        projection = reduce(np.add, (group.projector.project_columns(columns, group.rows) for group in groups))
        due = rows[state.frames[rows] % self._anticipation_period == 0]
        visible, anticipation = self._anticipate({**observation, "projection": projection}, due)
        pose = self.tracker.update(state.track, state.poses, state.started, columns, odometry, rows)
        before = np.where(state.started[:, None], state.poses, pose.poses)
        touched = mark_contact(grids, state.contact, before, pose.poses, pushed_m * state.started, rows)
        observed = projection if visible is None or self.always_use_depth else visible
        surfaces, behind_m = observed is projection, self.projector.behind_m
        feet = compose(pose.poses, np.array([-behind_m, 0, 0])) if behind_m else pose.poses
        viewed = self._register_observed(grids, observed, feet, groups, surfaces)
        if classes := self.classes:
            own = classes.segmenter is not None
            labels = classes.segment(observation["rgb"], observation["depth"], rows) if own else observation["semantic"]
            class_maps = (
                classes.project(labels, columns, group.rows, group.projector.sensor.mount_height_m) for group in groups
            )
            labelled = classes.register(grids, reduce(np.add, class_maps), projection, pose.poses, rows)
            viewed = join_windows(viewed, labelled)
        if anticipation is not None and self.anticipation_fusion:
            guessed = register(grids, anticipation, pose.poses, due, self.anticipation_fusion, ANTICIPATED)
            viewed = join_windows(viewed, guessed)
        if self.completer:
            sweep(grids, feet, self.projector.cells, rows, state.swept)
            outgrown = (state.swept[rows, 2:] - state.swept[rows, :2]).max(axis=1) > self.completer.tile_cells
            if len(ready := rows[(state.frames[rows] % self.anticipate_every == 0) | outgrown]):
                guessed = self.completer.complete(grids, state.swept, ready, self.device)
                viewed[ready], state.swept[ready] = join_windows(viewed[ready], guessed), 0
        windows, state.poses = join_windows(touched, viewed), pose.poses
        if state.merged is not grids:
            state.merged.merge(grids, windows, rows)
        state.frames[rows] += 1
        return MapUpdate(projection, visible, anticipation, pose, windows, due)

    def classify(self, ego_maps: np.ndarray) -> np.ndarray:
        """Egocentric maps as UNKNOWN, FREE or OCCUPIED per cell."""
        true = ego_maps >= self.threshold
        return true[:, 1] * (true[:, 0] + np.uint8(FREE))

    def _sensor_groups(self, observation: Mapping[str, np.ndarray], rows: np.ndarray) -> list[_SensorGroup]:
        """Split the rows by the height of their cameras, to the nearest centimetre."""
        if "camera_height_m" not in observation or not isinstance(self.projector, Projector) or not len(rows):
            return [_SensorGroup(rows, self.projector)]
        heights_cm = np.rint(100 * observation["camera_height_m"][rows]).astype(np.int64)
        return [
            _SensorGroup(rows[heights_cm == height_cm], self.projector.at_height(height_cm))
            for height_cm in np.unique(heights_cm).tolist()
        ]

    def _register_observed(
        self, grids: Grids, ego_maps: np.ndarray, poses: np.ndarray, groups: list[_SensorGroup], surfaces: bool
    ) -> np.ndarray:
        """Register each group with its own blind range, which grows with the camera's height. Returns the windows."""
        windows = None
        for rows, projector in groups:
            changed = register(grids, ego_maps, poses, rows, self.fusion, OBSERVED, projector.blind_m, surfaces)
            if windows is None:
                windows = changed
            else:
                windows[rows] = changed[rows]
        assert windows is not None
        return windows

    @property
    def _anticipation_period(self) -> int:
        return self.anticipate_every if self.anticipator and self.anticipator.inputs != ("rgb",) else 1

    def _anticipate(self, frame: Mapping[str, np.ndarray], rows: np.ndarray) -> list[np.ndarray | None]:
        maps: list[np.ndarray | None] = [None, None]
        if self.anticipator is not None and len(rows):
            with torch.inference_mode():
                inputs = {name: to_device(frame[name][rows], self.device) for name in self.anticipator.inputs}
                for index, logits in enumerate(self.anticipator(inputs)):
                    if logits is not None:
                        maps[index] = probabilities = np.zeros(frame["projection"].shape, np.float32)
                        probabilities[rows] = logits.sigmoid().cpu().numpy()
        return maps
