"""A robot's poses over time, and their file in the format of the TUM RGB-D benchmark."""

from __future__ import annotations

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mapper.io.atomic import write_atomically

_HEADING = "timestamp x y z qx qy qz qw"
# Microseconds and micrometres, as logs have them.
_NUMBER_FORMATS = ["%.6f"] * 4 + ["%.9f"] * 4


@dataclass(frozen=True)
class Trajectory:
    """The robot's pose at each reading, in the map's frame and in the order of the log.

    Attributes:
        times_s: The readings' timestamps [n]. Where a folder has none, they are the numbers of its frames, from 0.
        positions_m: The positions [n, (x, y, z)].
        quaternions: The orientations [n, (x, y, z, w)] of the robot's axes: x forward, y left and z up.
    """

    times_s: np.ndarray
    positions_m: np.ndarray
    quaternions: np.ndarray

    @property
    def poses(self) -> np.ndarray:
        """The poses [n, (x, y, yaw)] as they are seen from above."""
        x, y, z, w = self.quaternions.T
        yaws = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        return np.column_stack([self.positions_m[:, :2], yaws])

    def save(self, path: str | Path) -> None:
        """Write a row `timestamp x y z qx qy qz qw` for each pose, below a comment that names the columns."""
        text = io.BytesIO()
        np.savetxt(
            text, np.column_stack([self.times_s, self.positions_m, self.quaternions]), _NUMBER_FORMATS, header=_HEADING
        )
        write_atomically(Path(path), text.getvalue())
