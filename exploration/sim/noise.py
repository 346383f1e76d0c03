"""Imperfect wheels, odometry and cameras. Each kind of noise has its own random stream in each robot's episode."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Callable, NamedTuple

import numpy as np

from mapper.frames import compose, relative
from mapper.kernels import kernel, parallel_for
from mapper.robot import FORWARD, LEFT, RIGHT, STOP, Robot

# A LoCoBot under each controller, as measured for PyRobot: the means, then the variances, of metres ahead, metres right
# and radians.
CONTROLLERS = {
    "ILQR": {
        "forward": ((0.014, 0.009, 0.008), (0.006, 0.005, 0.004)),
        "turn": ((0.003, 0.003, 0.023), (0.002, 0.003, 0.012)),
    },
    "Proportional": {
        "forward": ((0.017, 0.042, 0.031), (0.007, 0.023, 0.026)),
        "turn": ((0.001, 0.005, 0.043), (0.001, 0.004, 0.017)),
    },
    "Movebase": {
        "forward": ((0.074, 0.036, 0.189), (0.019, 0.033, 0.038)),
        "turn": ((0.002, 0.003, 0.219), (0.0, 0.002, 0.019)),
    },
}
_ODOMETRY_BIAS = np.array([0.025, 0.0157])
# A Kinect measures disparity, in eighths of a pixel, so its error grows with the square of the depth.
_DISPARITY_AT_1_M, _DISPARITY_SIGMA, _DISPARITY_STEP = 35.13, 0.0278, 0.125
_JITTER_PIXELS, _EDGE_LOSS, _PATCHES, _PATCH_SHARE = 0.25, 0.5, 6, 0.15
_RANGE_SIGMA_M = 0.015
_TABLE = 2**16


@dataclass(frozen=True)
class Noise:
    """Each number multiplies a kind of noise, but for `rgb`, a standard deviation as a share of the full range.

    Odometry has the published constant bias, unless it is `rough`: a bias drawn per episode, and white noise.
    """

    actuation: float = 0.0
    odometry: float = 0.0
    rough: bool = False
    depth: float = 0.0
    rgb: float = 0.0
    controller: str = "ILQR"
    #: The chance that a class gets a wrong label, or none, in a frame.
    labels: float = 0.0


class NoiseStreams(NamedTuple):
    """One robot's random streams for one episode.

    No two kinds of noise share a stream. Adding a sensor, or changing one kind of noise, therefore leaves every other
    kind as it was, and two evaluations that differ in that way can still be compared episode by episode.
    """

    wheels: np.random.Generator
    odometry: np.random.Generator
    depth: np.random.Generator
    lidar: np.random.Generator
    rgb: np.random.Generator
    labels: np.random.Generator

    @classmethod
    def by_kind(cls, make_stream: Callable[[str], np.random.Generator]) -> NoiseStreams:
        """Call `make_stream` with the name of each kind of noise."""
        return cls(**{kind: make_stream(kind) for kind in cls._fields})


class NoiseModel:
    """The noise of a batch of robots, and the poses that their odometry reports."""

    def __init__(self, rows: int, noise: Noise, robot: Robot) -> None:
        self.noise, self._robot = noise, robot
        self._streams: dict[int, NoiseStreams] = {}
        self._biases, self.odometry = np.zeros((rows, 2)), np.zeros((rows, 3))
        # Reading a table from a random place is many times cheaper than drawing a number for every pixel.
        table_rng = np.random.default_rng(0)
        self._normals = table_rng.standard_normal(_TABLE, np.float32)
        self._jitters = np.rint(table_rng.normal(0, _JITTER_PIXELS * noise.depth, (_TABLE, 2))).astype(np.int8)

    def begin(self, streams_by_row: Mapping[int, NoiseStreams]) -> None:
        """Start a new episode in each of these rows, with its odometry at zero."""
        self._streams.update(streams_by_row)
        for row, streams in streams_by_row.items():
            self._biases[row] = _ODOMETRY_BIAS * (streams.odometry.uniform(-2, 2, 2) if self.noise.rough else 1)
            self.odometry[row] = 0

    def slips(self, actions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """What each robot does on top of its action: [batch, (ahead, left, yaw)]."""
        if actions.ndim == 2:  # speeds slip as the actions do of which they are shares
            driving, turning = np.full(len(actions), FORWARD), np.where(actions[:, 1] < 0, RIGHT, LEFT)
            return actions[:, :1] * self.slips(driving, rows) + np.abs(actions[:, 1:2]) * self.slips(turning, rows)
        slips = np.zeros((len(actions), 3))
        for row in rows[actions[rows] != STOP] if self.noise.actuation else ():
            drives = actions[row] == FORWARD
            kind, axis, command = ("forward", 0, self._robot.forward_m) if drives else ("turn", 2, self._robot.turn_rad)
            means, variances = CONTROLLERS[self.noise.controller][kind]
            while True:
                draws = self._streams[row].wheels.standard_normal(3)
                slip = means + draws * np.sqrt(variances)
                if np.abs(draws).max() <= 3 and slip[axis] >= -0.95 * command:
                    break
            slips[row] = self.noise.actuation * slip * (1, -1, -1 if actions[row] == RIGHT else 1)
        return slips

    def count_motion(self, before: np.ndarray, after: np.ndarray, rows: np.ndarray) -> None:
        """Add the move between two true poses to the odometry."""
        moves = relative(before[rows], after[rows])
        draws = np.array([self._streams[row].odometry.standard_normal(3) for row in rows])
        rough, scale = self.noise.rough, self.noise.odometry
        sizes = np.column_stack([np.hypot(moves[:, 0], moves[:, 1]), np.abs(moves[:, 2])])
        told = np.maximum(sizes + scale * (self._biases[rows] + (0 if rough else 1e-3 * draws[:, :2])), 0)
        moves *= np.divide(told, sizes, out=np.zeros_like(sizes), where=sizes > 1e-9)[:, [0, 0, 1]]
        self.odometry[rows] = compose(self.odometry[rows], moves + rough * scale * draws * (0.01, 0.01, 0.005))

    def add_depth_noise(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Depth [batch, column, row] with jitter, disparity noise, ragged edges and blind patches."""
        if not self.noise.depth:
            return columns
        spoiled, draws = np.zeros_like(columns), np.zeros((len(columns), 1 + _PATCHES, 4))
        for row in rows:
            draws[row] = self._streams[row].depth.random(draws.shape[1:])
        parallel_for(_spoil_depth, rows, columns, draws, self._normals, self._jitters, float(self.noise.depth), spoiled)
        return spoiled

    def add_range_noise(self, ranges_m: np.ndarray, max_range_m: float, rows: np.ndarray) -> np.ndarray:
        """A lidar's [batch, beam, 1], with white noise on what it hits."""
        for row in rows if self.noise.depth else ():
            errors_m = self._streams[row].lidar.normal(0, _RANGE_SIGMA_M * self.noise.depth, ranges_m.shape[1:])
            ranges_m[row] += errors_m * (ranges_m[row] < np.float32(max_range_m))
        return ranges_m.clip(0, max_range_m)

    def add_label_noise(self, labels: np.ndarray, classes: int, rows: np.ndarray) -> np.ndarray:
        """Whole objects are mistaken, as a segmenter mistakes them; specks would be easier to live with."""
        for row in rows if self.noise.labels else ():
            rng = self._streams[row].labels
            table = np.arange(classes + 1, dtype=np.uint8)
            if len(wrong := 1 + np.flatnonzero(rng.random(classes) < self.noise.labels)):
                table[wrong] = (wrong + rng.integers(1, classes + 1, len(wrong))) % (classes + 1)
                labels[row] = table[labels[row]]
        return labels

    def add_rgb_noise(self, rgb: np.ndarray, rows: np.ndarray) -> np.ndarray:
        for row in rows if self.noise.rgb else ():
            grain = self._streams[row].rgb.standard_normal(rgb.shape[1:], np.float32) * (255 * self.noise.rgb)
            rgb[row] = np.clip(np.rint(rgb[row] + grain), 0, 255)
        return rgb


@kernel
def _spoil_depth(
    rows: np.ndarray,
    columns: np.ndarray,
    draws: np.ndarray,
    normals: np.ndarray,
    jitters: np.ndarray,
    scale: float,
    spoiled: np.ndarray,
) -> None:
    width, height = columns.shape[1:]
    full, sigma = (
        np.float32(_DISPARITY_AT_1_M / _DISPARITY_STEP),
        np.float32(scale * _DISPARITY_SIGMA / _DISPARITY_STEP),
    )
    edge_loss = 256 * min(_EDGE_LOSS * scale, 1.0)
    for row in rows:
        clean, image, place = columns[row], spoiled[row], int(draws[row, 0, 0] * _TABLE)
        for u in range(width):
            column, before, beside = image[u], clean[max(u - 1, 0)], clean[u]
            for v in range(height):
                at, depth = np.uint16(place + v), beside[v]
                if jitters[at, 0] or jitters[at, 1]:
                    depth = clean[
                        min(max(u + jitters[at, 0], 0), width - 1), min(max(v + jitters[at, 1], 0), height - 1)
                    ]
                # At an edge, the camera sees what the projector beside it does not light.
                shadowed = abs(beside[v] - before[v]) > 0.25 * depth and (at * 97) & 255 < edge_loss
                column[v] = 0 if shadowed else depth
            for v in range(height):
                column[v] = full / max(np.rint(full / column[v] + sigma * normals[np.uint16(place + v)]), np.float32(1))
            place += height
        for left, top, across, down in draws[row, 1:]:
            u, v, share = int(left * width), int(top * height), _PATCH_SHARE * np.sqrt(scale)
            image[u : u + int(across * share * width), v : v + int(down * share * height)] = 0
