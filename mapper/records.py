"""The records of the mapper: the maps that it keeps, and what it makes of one frame."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from mapper.grid.contact import ContactState
from mapper.grid.evidence import Evidence
from mapper.grid.grids import ANTICIPATED, Grids
from mapper.grid.keyframes import Keyframes
from mapper.pose.tracking import PoseUpdate, TrackState
from mapper.sensors.interface import SensorGroup
from mapper.sensors.rays import Rays


@dataclass
class MapState:
    """A batch of maps, and where each robot believes that it stands. `Mapper.new_state` makes one.

    Attributes:
        grids: The grid that each robot writes to and plans on.
        merged: Each team's grid. This is `grids` itself, unless the robots keep separate maps.
        poses: The estimated poses [batch, 3] in the episode frame.
        frames: How many frames [batch] each map has received.
        track: The pose tracker's state.
        contact: The counts of failed forward steps.
        swept: The window [batch, 4] around the egocentric maps since each map was last completed.
        evidence: The counts of hits behind `grids`, if readings go in as rays.
        rays: The last frame's rays, by the name of each sensor's reading.
        keyframes: What each robot has kept for redrawing its map. The list is empty if the mapper keeps nothing.
    """

    grids: Grids
    merged: Grids
    poses: np.ndarray
    frames: np.ndarray
    track: TrackState
    contact: ContactState
    swept: np.ndarray
    evidence: Evidence
    rays: dict[str, Rays]
    keyframes: list[Keyframes]

    @property
    def started(self) -> np.ndarray:
        """Which maps [batch] have received a frame since they were last reset."""
        return self.frames > 0

    def reset(self, rows: np.ndarray) -> None:
        """Empty the maps of `rows`, for a new episode."""
        self.grids.clear(rows)
        self.merged.clear(rows)
        self.frames[rows] = 0
        self.contact.failed_pushes[rows] = 0
        self.swept[rows] = 0
        self.evidence.clear(rows)
        if self.keyframes:
            for row in rows:
                self.keyframes[row] = Keyframes()

    def take_row(self, row: int, source: MapState, source_row: int) -> None:
        """Move here from another batch the map and the past poses of a robot without a team. Nothing is copied."""
        self.grids.take_row(row, source.grids, source_row)
        self.evidence.take_row(row, source.evidence, source_row)
        self.frames[row] = source.frames[source_row]
        self.swept[row] = source.swept[source_row]
        if source_row in source.track.slams:
            self.track.slams[row] = source.track.slams[source_row]
        if self.keyframes:
            self.keyframes[row] = source.keyframes[source_row]

    def enable_predictions(self) -> None:
        """Tell the kernels that read the grids that the predicted layers are in use."""
        self.grids.prediction_layer = ANTICIPATED
        self.merged.prediction_layer = ANTICIPATED

    def finish_frame(self, poses: np.ndarray, windows: np.ndarray, rows: np.ndarray) -> None:
        """Take on the new poses, bring the teams' grids up to date within the changed windows, and count the frame."""
        self.poses = poses
        if self.merged is not self.grids:
            self.merged.merge(self.grids, windows, rows)
        self.frames[rows] += 1


@dataclass
class ProjectedFrame:
    """One frame's depth as the kernels read it, and its rows by the sensor's height.

    Attributes:
        depth_columns: The readings [batch, column, row].
        groups: The rows, each with the projector that suits its sensor's height.
    """

    depth_columns: np.ndarray
    groups: list[SensorGroup]

    @cached_property
    def projection(self) -> np.ndarray:
        """The frame's egocentric maps. They are made only when they are asked for, since rays do without them."""
        # Each group's maps are zero in the rows of the other groups, so they can be added up.
        maps = (group.projector.project_columns(self.depth_columns, group.rows) for group in self.groups)
        return reduce(np.add, maps)


@dataclass(frozen=True)
class MapUpdate:
    """What the mapper made of one frame. Its egocentric maps are float32 [batch, (occupied, explored), cells, cells].

    Attributes:
        frame: The range readings.
        visible: The anticipator's estimate of their projection, if it made one.
        anticipation: The anticipator's prediction of the whole egocentric map, if it made one.
        pose: The estimated poses, and what went into them.
        windows: The windows [batch, 4] in which cells of the grids may have changed. They need not hold the view.
        changed_pieces: Piece masks that say where in those windows; see `mapper.grid.pieces`.
        anticipated_rows: The rows that the anticipator was run on. Its two maps are zero in the others.
    """

    frame: ProjectedFrame
    visible: np.ndarray | None
    anticipation: np.ndarray | None
    pose: PoseUpdate
    windows: np.ndarray
    changed_pieces: np.ndarray
    anticipated_rows: np.ndarray

    @property
    def projection(self) -> np.ndarray:
        """The projection of the range readings."""
        return self.frame.projection

    @property
    def best(self) -> np.ndarray:
        """The most complete of the three egocentric maps: the anticipation, the visible map or the projection."""
        if self.anticipation is not None:
            return self.anticipation
        if self.visible is not None:
            return self.visible
        return self.projection
