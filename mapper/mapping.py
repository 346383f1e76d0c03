"""The mapper, which adds each new observation of a batch of robots to their maps. Start at `Mapper.update`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import compress
from typing import Callable, NamedTuple

import numpy as np
import torch

from mapper.anticipation import Anticipator
from mapper.completion import Completer
from mapper.completion.layout import LayoutPredictor
from mapper.completion.sweeping import sweep
from mapper.devices import to_device
from mapper.errors import InputError
from mapper.frames import EXPLORED_CHANNEL, OCCUPIED_CHANNEL, compose, join_windows, window_around
from mapper.grid.contact import ContactState, erase_bumps, mark_contact, redraw_contact
from mapper.grid.evidence import Evidence
from mapper.grid.fusion import Fusion
from mapper.grid.grids import ANTICIPATED, LAYERS, OBSERVED, Grids
from mapper.grid.keyframes import Bump, Keyframes
from mapper.grid.occupancy import FREE, OCCUPIED
from mapper.grid.pieces import mark_windows, new_piece_masks
from mapper.grid.registration import register
from mapper.grid.semantics import SemanticMapper
from mapper.pose.tracking import PoseTracker, PoseUpdate, TrackState
from mapper.pose.walls import walls_only
from mapper.records import MapState, MapUpdate, ProjectedFrame
from mapper.sensors.camera import Camera
from mapper.sensors.interface import RangeProjector, SensorGroup
from mapper.sensors.rays import RayTracer
from mapper.teams import team_of

Observation = Mapping[str, np.ndarray]


class _Prediction(NamedTuple):
    """The anticipator's two egocentric maps of a frame, where it makes them, and the rows that it was run on."""

    visible: np.ndarray | None
    anticipated: np.ndarray | None
    rows: np.ndarray


@dataclass
class Mapper:
    """The settings and weights of the mapping pipeline.

    The maps themselves are in a `MapState`, so one mapper can serve any number of them.

    Attributes:
        projector: Turns the range sensor's readings into egocentric maps.
        anticipator: Predicts an egocentric map from one frame.
        fusion: How observations are fused into the grid.
        anticipation_fusion: How the anticipator's predictions are fused into the grid. With None, they are left out.
        threshold: The probability from which a cell counts as occupied or explored.
        robot_radius_m: The robots' radius, for the trails and bumps that they leave.
        tracker: Estimates the poses from the odometry. By default, the odometry is believed.
        pushes_per_bump: How many forward steps must fail in a row to make a bump. Wheels that slip need more than one.
        always_use_depth: Register the depth's projection even if the anticipator estimates the visible map from RGB.
        anticipate_every: The number of frames between predictions. Consecutive views give nearly the same ones, and
            the network is most of a step's cost.
        device: Where the networks run.
        classes: Maps object labels, if the task needs them.
        team_size: The number of consecutive rows that make up a team.
        shared_map: Whether a team's robots write to one grid. Otherwise each keeps its own, and they are merged.
        completer: Predicts from the map so far, in place of an anticipator.
        tracers: Turn readings into rays, by the names of those readings in an observation. With any, the observed map
            comes from their rays, and not from the projector's egocentric maps and `fusion`.
        obstacle_band_m: The heights above the floor between which those tracers take points for obstacles.
        keeps_keyframes: Whether to keep some of the rays, so that `redraw` can follow a correction of the poses.
        layout_predictor: Predicts the layout when a policy asks, in place of an anticipator. It leaves the map alone.
    """

    projector: RangeProjector
    anticipator: Anticipator | None = None
    fusion: Fusion = field(default_factory=Fusion)
    anticipation_fusion: Fusion | None = field(default_factory=lambda: Fusion("entropy_moving_average"))
    threshold: float = 0.6
    robot_radius_m: float = 0.1
    tracker: PoseTracker = field(default_factory=PoseTracker)
    pushes_per_bump: int = 1
    always_use_depth: bool = False
    anticipate_every: int = 1
    device: torch.device | str = "cpu"
    classes: SemanticMapper | None = None
    team_size: int = 1
    shared_map: bool = True
    completer: Completer | None = None
    tracers: Mapping[str, RayTracer] = field(default_factory=dict)
    obstacle_band_m: tuple[float, float] = (0.2, 1.5)
    keeps_keyframes: bool = False
    layout_predictor: LayoutPredictor | None = None

    @property
    def range_m(self) -> float:
        """How far ahead of the robot its readings are mapped."""
        if self.tracers:
            return max(tracer.range_m for tracer in self.tracers.values())
        projector = self.projector
        return min(projector.cells * projector.cell_m - projector.behind_m, projector.sensor.max_depth_m)

    @property
    def sensors(self) -> frozenset[str]:
        """The names of the images that the maps depend on, such as "depth" and "rgb"."""
        inputs = frozenset(self.anticipator.inputs if self.anticipator is not None else ())
        names = inputs - {"projection"}
        if inputs != {"rgb"} or self.always_use_depth or self.tracker.scanner is not None:
            names |= {"depth"}
        if self.classes is not None:
            names |= self.classes.sensors
        return names.union(self.tracers)

    @property
    def networks(self) -> dict[str, torch.nn.Module]:
        """The parts that have weights, by the names under which checkpoints store them."""
        map_reader = self.completer or self.layout_predictor
        predictor = self.anticipator if map_reader is None else map_reader.network
        parts = {"mapper": predictor, "pose": self.tracker.estimator}
        return {name: network for name, network in parts.items() if network is not None and list(network.parameters())}

    def new_state(self, rows: int = 1) -> MapState:
        """Return empty maps for a batch of `rows` robots."""
        team_grids = self._new_grids(rows, sharing=self.team_size)
        has_separate_grids = self.team_size > 1 and not self.shared_map
        grids = self._new_grids(rows, sharing=1) if has_separate_grids else team_grids
        return MapState(
            grids=grids,
            merged=team_grids,
            poses=np.zeros((rows, 3)),
            frames=np.zeros(rows, np.int64),
            track=TrackState(rows),
            contact=ContactState(
                self.robot_radius_m,
                self.pushes_per_bump,
                failed_pushes=np.zeros(rows, np.int64),
                bump_bearings=np.full(rows, np.nan),
            ),
            swept=np.zeros((rows, 4), np.int64),
            evidence=Evidence(grids, self.obstacle_band_m),
            rays={name: tracer.new_rays(rows) for name, tracer in self.tracers.items()},
            keyframes=[Keyframes() for _ in range(rows)] if self.keeps_keyframes and self.tracers else [],
        )

    def update(self, state: MapState, observation: Observation, pushed_m: np.ndarray, rows: np.ndarray) -> MapUpdate:
        """Add one frame to the maps of `rows`.

        Args:
            state: The maps and poses, which are updated in place.
            observation: Arrays for the whole batch: "depth" [batch, height, width] in metres, "odometry" [batch, 3] and
                the other images in `sensors`. A "camera_height_m" [batch] replaces the camera's mounting height. The
                poses of robots that are "on_stairs" [batch] are corrected by walls alone.
            pushed_m: How far [batch] each robot was told to drive forward since its last frame.
            rows: The rows of the batch to work on.

        Returns:
            The frame's egocentric maps, the new poses, and the windows in which the maps may have changed.
        """
        odometry = _checked_odometry(observation, rows)
        frame = self._project(observation, rows)
        prediction = self._anticipate(state, observation, frame, rows)
        tracked_columns = self.tracked_columns(observation, frame)
        pose = self.tracker.update(state.track, state.poses, state.started, tracked_columns, odometry, rows)
        map_poses = self._ego_map_poses(pose.poses)

        redrawn = {row: self.redraw(state, row, state.track.past_poses) for row in pose.moved_rows.tolist()}
        windows = _register_contact(state, pose, pushed_m, rows)
        for row, window in redrawn.items():
            windows[row] = join_windows(windows[row], window)
        changed_pieces = new_piece_masks(len(windows))
        if self.tracers:
            observed_windows = self._add_rays(state, observation, pose.poses, rows, changed_pieces)
        else:
            observed_windows = [self._register_observed(state.grids, frame, prediction, map_poses, changed_pieces)]
        if self.classes is not None:
            labelled = _register_classes(self.classes, state.grids, observation, frame, pose.poses, rows)
            windows = join_windows(windows, labelled)
        if prediction.anticipated is not None and self.anticipation_fusion is not None:
            predicted = register(
                state.grids, prediction.anticipated, pose.poses, prediction.rows, self.anticipation_fusion, ANTICIPATED
            )
            windows = join_windows(windows, predicted)
        if self.completer is not None:
            self._complete(self.completer, state, map_poses, rows, windows)

        # Observations mark the pieces that they change. All else may have changed the whole of its window.
        mark_windows(rows, changed_pieces, windows)
        windows = reduce(join_windows, observed_windows, windows)
        state.finish_frame(pose.poses, windows, rows)
        return MapUpdate(
            frame=frame,
            visible=prediction.visible,
            anticipation=prediction.anticipated,
            pose=pose,
            windows=windows,
            changed_pieces=changed_pieces,
            anticipated_rows=prediction.rows,
        )

    def redraw(self, state: MapState, row: int, poses_of_frames: Callable[[int, np.ndarray], np.ndarray]) -> np.ndarray:
        """Draw a robot's map again from its keyframes, trail and bumps, after its past poses have been corrected.

        A grid that a team shares is drawn from all of its robots. Predictions are dropped, and object classes stay.

        Args:
            state: The maps, which are changed in place. Without keyframes, nothing is.
            row: The robot's row.
            poses_of_frames: Given a row and the numbers [n] of frames in its episode, returns their poses [n, 3].

        Returns:
            The window [4] in which cells may have changed.
        """
        grids = state.grids
        if not state.keyframes or not state.started[row]:
            return window_around(state.poses[row, None], grids.cell_m)
        team = np.arange(len(state.frames))[team_of(row, grids.sharing)]
        grids.part(row, grids.written[row])[:LAYERS] = 0
        state.evidence.clear(team)

        poses = {member: poses_of_frames(member, np.arange(state.frames[member])) for member in team.tolist()}
        kept = [(keyframe, member) for member in poses for keyframe in state.keyframes[member].kept]
        for keyframe, member in sorted(kept, key=lambda entry: entry[0].frame):
            for rays in keyframe.readings:
                state.evidence.add_one(rays, poses[member][keyframe.frame], member)
        for member, member_poses in poses.items():
            redraw_contact(grids, member, member_poses, state.keyframes[member].bumps, self.robot_radius_m)
        return grids.written[row].copy()

    def take_back_bumps(self, state: MapState, rows: np.ndarray) -> None:
        """Erase the bumps that the robots of `rows` are touching, because nothing had stopped them after all."""
        erase_bumps(state.grids, state.poses, self.robot_radius_m, rows)
        if not state.keyframes:
            return
        for row in rows.tolist():
            bumps = state.keyframes[row].bumps
            places = state.track.past_poses(row, np.array([bump.frame for bump in bumps], np.int64))[:, :2]
            is_here = np.linalg.norm(places - state.poses[row, :2], axis=1) < self.robot_radius_m
            bumps[:] = compress(bumps, ~is_here)

    def classify(self, ego_maps: np.ndarray) -> np.ndarray:
        """Return egocentric maps [batch, (occupied, explored), cells, cells] as UNKNOWN, FREE or OCCUPIED per cell."""
        is_set = ego_maps >= self.threshold
        is_explored = is_set[:, EXPLORED_CHANNEL]
        classes = np.zeros(is_explored.shape, np.uint8)
        classes[is_explored] = FREE
        classes[is_explored & is_set[:, OCCUPIED_CHANNEL]] = OCCUPIED
        return classes

    def _new_grids(self, rows: int, sharing: int) -> Grids:
        return Grids(
            rows,
            self.projector.cell_m,
            threshold=self.threshold,
            classes=0 if self.classes is None else len(self.classes.names),
            sharing=sharing,
            has_predictions=False,
        )

    def _project(self, observation: Observation, rows: np.ndarray) -> ProjectedFrame:
        """Prepare the range readings for being projected into egocentric maps."""
        depth_columns = self.projector.columns_of(observation["depth"])
        if "camera_height_m" in observation and len(rows):
            groups = self.projector.group_by_height(rows, observation["camera_height_m"])
        else:
            groups = [SensorGroup(rows=rows, projector=self.projector)]
        return ProjectedFrame(depth_columns=depth_columns, groups=groups)

    def tracked_columns(self, observation: Observation, frame: ProjectedFrame) -> np.ndarray:
        """Return the readings [batch, column, row] that the pose tracker works on."""
        if self.tracker.reading != "depth":
            ranges_m = observation[self.tracker.reading]
            return np.asarray(ranges_m, np.float32).reshape(len(ranges_m), -1, 1)
        sensor = self.projector.sensor
        if "on_stairs" in observation and self.tracker.scanner is not None and isinstance(sensor, Camera):
            return walls_only(frame.depth_columns, sensor, np.flatnonzero(observation["on_stairs"]))
        return frame.depth_columns

    def _add_rays(
        self, state: MapState, observation: Observation, poses: np.ndarray, rows: np.ndarray, changed_pieces: np.ndarray
    ) -> list[np.ndarray]:
        """Add each sensor's reading to the grids as rays, and return for each the windows in which cells changed."""
        windows = []
        for name, tracer in self.tracers.items():
            tracer.trace(observation[name], rows, state.rays[name], observation.get("camera_height_m"))
            windows.append(state.evidence.add(state.rays[name], poses, rows, changed_pieces))
        if state.keyframes:
            _keep_for_redrawing(state, poses, rows)
        return windows

    def _anticipate(
        self, state: MapState, observation: Observation, frame: ProjectedFrame, rows: np.ndarray
    ) -> _Prediction:
        """Run the anticipator, if there is one, on the rows for which a prediction is due."""
        if self.anticipator is None:
            return _Prediction(visible=None, anticipated=None, rows=rows)
        state.enable_predictions()
        # An anticipator that reads only RGB also supplies the observed map, so it cannot skip a frame.
        supplies_observed_map = self.anticipator.inputs == ("rgb",) and not self.always_use_depth
        period = 1 if supplies_observed_map else self.anticipate_every
        due_rows = rows[state.frames[rows] % period == 0]
        if not len(due_rows):
            return _Prediction(visible=None, anticipated=None, rows=due_rows)

        arrays = {**observation, "projection": frame.projection}
        with torch.inference_mode():
            inputs = {name: to_device(arrays[name][due_rows], self.device) for name in self.anticipator.inputs}
            visible_logits, anticipated_logits = self.anticipator(inputs)
            return _Prediction(
                visible=_batch_probabilities(visible_logits, due_rows, frame.projection.shape),
                anticipated=_batch_probabilities(anticipated_logits, due_rows, frame.projection.shape),
                rows=due_rows,
            )

    def _ego_map_poses(self, poses: np.ndarray) -> np.ndarray:
        """Return the poses of the middle of the egocentric maps' bottom edges, for robots at `poses`."""
        if not self.projector.behind_m:
            return poses
        return compose(poses, np.array([-self.projector.behind_m, 0, 0]))

    def _register_observed(
        self,
        grids: Grids,
        frame: ProjectedFrame,
        prediction: _Prediction,
        map_poses: np.ndarray,
        changed_pieces: np.ndarray,
    ) -> np.ndarray:
        """Register the projection, or the anticipator's estimate of it, and return the windows that may have changed.

        Each group is registered with its own blind range, which grows with the camera's height.
        """
        observed = frame.projection if prediction.visible is None or self.always_use_depth else prediction.visible
        is_projection = observed is frame.projection
        windows = None
        for rows, projector in frame.groups:
            group_windows = register(
                grids,
                observed,
                map_poses,
                rows,
                self.fusion,
                OBSERVED,
                projector.blind_m,
                is_projection,
                changed_pieces,
            )
            if windows is None:
                windows = group_windows
            else:
                windows[rows] = group_windows[rows]
        assert windows is not None
        return windows

    def _complete(
        self, completer: Completer, state: MapState, map_poses: np.ndarray, rows: np.ndarray, windows: np.ndarray
    ) -> None:
        """Run the completer on the rows for which a prediction is due, and widen their `windows` in place."""
        state.enable_predictions()
        sweep(state.grids, map_poses, self.projector.cells, rows, state.swept)
        is_scheduled = state.frames[rows] % self.anticipate_every == 0
        due_rows = rows[is_scheduled | completer.exceeds_tile(state.swept[rows])]
        if len(due_rows):
            completed = completer.complete(state.grids, state.swept, due_rows, self.device)
            windows[due_rows] = join_windows(windows[due_rows], completed)
            state.swept[due_rows] = 0


def _checked_odometry(observation: Observation, rows: np.ndarray) -> np.ndarray:
    odometry = observation["odometry"]
    if not np.isfinite(odometry[rows]).all():
        raise InputError(f"The odometry must be three finite numbers (x, y, yaw), not {odometry[rows].tolist()}.")
    return odometry


def _batch_probabilities(logits: torch.Tensor | None, rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return the logits of `rows` as probabilities, in a batch of this shape whose other rows are zero."""
    if logits is None:
        return None
    probabilities = np.zeros(shape, np.float32)
    probabilities[rows] = logits.sigmoid().cpu().numpy()
    return probabilities


def _register_contact(state: MapState, pose: PoseUpdate, pushed_m: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Mark the trails and bumps of the last moves, and return the windows. No move precedes a first frame."""
    pushed_m = np.where(state.started, pushed_m, 0)
    return mark_contact(state.grids, state.contact, pose.previous_poses, pose.poses, pushed_m, rows)


def _keep_for_redrawing(state: MapState, poses: np.ndarray, rows: np.ndarray) -> None:
    """Offer this frame's rays as keyframes, and note its bumps."""
    readings = list(state.rays.values())
    for row, frame, pose in zip(rows.tolist(), state.frames[rows].tolist(), poses[rows].tolist()):
        state.keyframes[row].offer(frame, pose, readings, row)
    bearings = state.contact.bump_bearings
    for row in rows[np.isfinite(bearings[rows])]:
        state.keyframes[row].bumps.append(Bump(frame=int(state.frames[row]), bearing=float(bearings[row])))


def _register_classes(
    classes: SemanticMapper,
    grids: Grids,
    observation: Observation,
    frame: ProjectedFrame,
    poses: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """Project and register the object labels, and return the windows that may have changed."""
    labels = classes.labels_of(observation, rows)
    masks_by_group = (
        classes.project(labels, frame.depth_columns, group.rows, group.projector.sensor.mount_height_m)
        for group in frame.groups
    )
    return classes.register(grids, reduce(np.add, masks_by_group), frame.projection, poses, rows)
