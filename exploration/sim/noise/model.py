"""How much noise there is, and the model that applies it to a batch of robots."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Callable, NamedTuple

import numpy as np

from exploration.sim.noise.actuation import CONTROLLERS, sample_slip
from exploration.sim.noise.depth import DepthNoise
from exploration.sim.noise.odometry import measure_motions, sample_bias
from mapper.frames import compose, relative
from mapper.robot import FORWARD, FORWARD_SHARE, LEFT, LEFT_SHARE, RIGHT, STOP, Robot, is_continuous

_LIDAR_SIGMA_M = 0.015
_MAX_CHANNEL = 255


@dataclass(frozen=True)
class Disturbances:
    """What is added to a scene to mislead a robot's sensors. By default there is nothing.

    Attributes:
        num_people: How many people walk about.
        person_step_m: How far a person walks while the robot takes one action.
        dark_share: The share of the walls and the furniture that gives a range sensor no reading.
        glass_share: The share of the walls that is glass.
        decorated_share: The share of the episodes in which the building is decorated, which changes only its colours.
    """

    num_people: int = 0
    person_step_m: float = 0.25
    dark_share: float = 0.0
    glass_share: float = 0.0
    decorated_share: float = 0.0


@dataclass(frozen=True)
class Noise:
    """How much there is of each kind of noise. By default there is none.

    Attributes:
        actuation: A factor on the errors of a LoCoBot's motion.
        odometry: A factor on the errors of odometry.
        rough: Whether odometry has white noise and a bias that is drawn for each episode, in place of a LoCoBot's
            published constant bias.
        depth: A factor on the errors of the depth camera or the lidar.
        rgb: The standard deviation of the noise on colours, as a share of their full range.
        controller: The PyRobot controller whose errors of motion are used: "ILQR", "Proportional" or "Movebase".
        labels: The probability that a class gets a wrong label, or none, in a frame.
        disturbances: People, dark surfaces and glass. The backend adds these to its scenes, and `NoiseModel` does not.
    """

    actuation: float = 0.0
    odometry: float = 0.0
    rough: bool = False
    depth: float = 0.0
    rgb: float = 0.0
    controller: str = "ILQR"
    labels: float = 0.0
    disturbances: Disturbances = Disturbances()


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
        """Make the streams by calling `make_stream` with the name of each kind of noise."""
        return cls(**{kind: make_stream(kind) for kind in cls._fields})


class NoiseModel:
    """Applies noise to a batch of robots, and keeps the poses that their odometry reports.

    Each method takes arrays for the whole batch, and works on the rows whose indices are in `rows`.

    Args:
        rows: The size of the batch.
        noise: How much there is of each kind of noise.
        robot: The motion model of every robot.

    Attributes:
        noise: How much there is of each kind of noise.
        odometry: The pose that each robot's odometry reports, [batch, (x, y, yaw)], in the frame of its episode.
    """

    def __init__(self, rows: int, noise: Noise, robot: Robot) -> None:
        self.noise = noise
        self.odometry = np.zeros((rows, 3))
        self._robot = robot
        self._streams: dict[int, NoiseStreams] = {}
        self._odometry_biases = np.zeros((rows, 2))
        self._depth_noise = DepthNoise(noise.depth)

    def begin(self, streams_by_row: Mapping[int, NoiseStreams]) -> None:
        """Start a new episode in each of these rows, with its odometry at zero."""
        for row, streams in streams_by_row.items():
            self._streams[row] = streams
            self._odometry_biases[row] = sample_bias(self.noise.rough, streams.odometry)
            self.odometry[row] = 0

    def slips(self, actions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return how each robot moves on top of its action, [batch, (metres ahead, metres left, radians)]."""
        if not is_continuous(actions):
            return self._discrete_slips(actions, rows)
        # A continuous action makes shares of a step and of a turn, and gets the same shares of their errors.
        forward_shares = actions[:, FORWARD_SHARE]
        left_shares = actions[:, LEFT_SHARE]
        step_slips = self._discrete_slips(np.full(len(actions), FORWARD), rows)
        turn_slips = self._discrete_slips(np.where(left_shares < 0, RIGHT, LEFT), rows)
        return forward_shares[:, None] * step_slips + np.abs(left_shares[:, None]) * turn_slips

    def integrate_odometry(self, before: np.ndarray, after: np.ndarray, rows: np.ndarray) -> None:
        """Add to `odometry` a noisy measurement of the motion between two true poses, each [batch, (x, y, yaw)]."""
        measured = measure_motions(
            motions=relative(before[rows], after[rows]),
            biases=self._odometry_biases[rows],
            normals=np.array([self._streams[row].odometry.standard_normal(3) for row in rows]),
            scale=self.noise.odometry,
            is_rough=self.noise.rough,
        )
        self.odometry[rows] = compose(self.odometry[rows], measured)

    def add_depth_noise(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return depth images, in metres as [batch, image column, image row], with the noise of `DepthNoise`."""
        if not self.noise.depth:
            return columns
        return self._depth_noise.apply(columns, rows, rngs=[self._streams[row].depth for row in rows])

    def add_range_noise(self, ranges_m: np.ndarray, max_range_m: float, rows: np.ndarray) -> np.ndarray:
        """Return lidar ranges [batch, beam, 1] with white noise on the beams that hit. It changes its input too."""
        if self.noise.depth:
            sigma_m = _LIDAR_SIGMA_M * self.noise.depth
            for row in rows:
                errors_m = self._streams[row].lidar.normal(0, sigma_m, ranges_m.shape[1:])
                is_hit = (ranges_m[row] > 0) & (ranges_m[row] < np.float32(max_range_m))
                ranges_m[row] += np.where(is_hit, errors_m, 0.0)
        return ranges_m.clip(0, max_range_m)

    def add_label_noise(self, labels: np.ndarray, classes: int, rows: np.ndarray) -> np.ndarray:
        """Mislabel some of the `classes` classes in images [batch, image row, image column], in place, and return them.

        All pixels of a class get the same wrong label, or 0. A segmentation network also mistakes whole objects, and
        single wrong pixels would be easier to filter out.
        """
        if not self.noise.labels:
            return labels
        num_labels = classes + 1
        for row in rows:
            rng = self._streams[row].labels
            mistaken = 1 + np.flatnonzero(rng.random(classes) < self.noise.labels)
            if len(mistaken):
                new_labels = np.arange(num_labels, dtype=np.uint8)
                new_labels[mistaken] = (mistaken + rng.integers(1, num_labels, len(mistaken))) % num_labels
                labels[row] = new_labels[labels[row]]
        return labels

    def add_rgb_noise(self, rgb: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Add Gaussian noise to uint8 images [batch, image row, image column, 3], in place, and return them."""
        if not self.noise.rgb:
            return rgb
        sigma = _MAX_CHANNEL * self.noise.rgb
        for row in rows:
            errors = self._streams[row].rgb.standard_normal(rgb.shape[1:], np.float32) * sigma
            rgb[row] = np.clip(np.rint(rgb[row] + errors), 0, _MAX_CHANNEL)
        return rgb

    def _discrete_slips(self, actions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return `slips` for discrete actions. A robot that stops does not slip."""
        slips = np.zeros((len(actions), 3))
        if self.noise.actuation:
            controller = CONTROLLERS[self.noise.controller]
            for row in rows[actions[rows] != STOP]:
                slip = sample_slip(actions[row], self._robot, controller, self._streams[row].wheels)
                slips[row] = self.noise.actuation * slip
        return slips
