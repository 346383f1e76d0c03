"""The records that the mapper works on: the state of a batch of maps, and what one frame added to it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mapper.grid.contact import ContactState
from mapper.grid.grids import ANTICIPATED, Grids
from mapper.pose.tracking import PoseUpdate, TrackState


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
    """

    grids: Grids
    merged: Grids
    poses: np.ndarray
    frames: np.ndarray
    track: TrackState
    contact: ContactState
    swept: np.ndarray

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


@dataclass(frozen=True)
class MapUpdate:
    """What the mapper made of one frame. Its egocentric maps are float32 [batch, (occupied, explored), cells, cells].

    Attributes:
        projection: The projection of the range readings.
        visible: The anticipator's estimate of that projection, if it made one.
        anticipation: The anticipator's prediction of the whole egocentric map, if it made one.
        pose: The estimated poses, and what went into them.
        windows: The windows [batch, 4] in which cells of the grids may have changed.
        anticipated_rows: The rows that the anticipator was run on. Its two maps are zero in the others.
    """

    projection: np.ndarray
    visible: np.ndarray | None
    anticipation: np.ndarray | None
    pose: PoseUpdate
    windows: np.ndarray
    anticipated_rows: np.ndarray

    @property
    def best(self) -> np.ndarray:
        """The most complete of the three egocentric maps: the anticipation, the visible map or the projection."""
        if self.anticipation is not None:
            return self.anticipation
        if self.visible is not None:
            return self.visible
        return self.projection
