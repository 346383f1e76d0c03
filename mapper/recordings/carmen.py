"""Reading the front laser of a CARMEN log, the format of the Radish data sets.

Much of what a scan means is not in its line: where the laser sits, which range stands for no echo, and which of its
two poses and two clocks were really recorded. So the log is surveyed once when it is opened.

The scans keep the order of the file. A logger writes them as they arrive, and where timestamps run backwards, as they
do 631 times in the Intel Research Lab's log, it is the timestamps that are wrong.
"""

from __future__ import annotations

import logging
import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mapper.errors import InputError
from mapper.frames import YAW, compose, relative
from mapper.recordings.carmen_records import LaserRecord, parse_flaser, parse_robotlaser, read_lines
from mapper.recordings.logs import Reading, Scan, SensorInfo, check_length
from mapper.recordings.transforms import transform_of
from mapper.sensors.intrinsics import Intrinsics

logger = logging.getLogger(__name__)

# A log that has both kinds has each scan twice. The first kind says more.
_PARSERS = {"ROBOTLASER1": parse_robotlaser, "FLASER": parse_flaser}
_MAX_DAMAGED_SHARE = 0.1
_MAX_LINES_WITHOUT_A_SCAN = 1_000_000

_OFFSET_PARAMETERS = ("robot_frontlaser_offset", "robot_frontlaser_side_offset", "robot_frontlaser_angular_offset")
_RESOLUTION_PARAMETER = "laser_front_laser_resolution"
_FIELD_OF_VIEW_PARAMETER = "laser_front_laser_fov"
_MAX_RANGE_PARAMETER = "robot_front_laser_max"
_PARAMETERS = (*_OFFSET_PARAMETERS, _RESOLUTION_PARAMETER, _FIELD_OF_VIEW_PARAMETER, _MAX_RANGE_PARAMETER)

# The degrees between the beams of SICK's scanners, by their number. An even number lacks the last beam.
_SICK_STEP_DEG = {180: 1.0, 181: 1.0, 360: 0.5, 361: 0.5, 400: 0.25, 401: 0.25, 540: 0.5, 541: 0.5}
_USUAL_FIELD_OF_VIEW_DEG = 180.0
_MAX_FIELD_OF_VIEW_DEG = 361.0
# SICK's scanners write their error codes as ranges just above this.
_SICK_MAX_RANGE_M = 80.0
# A log's largest range stands for no echo if the share of the beams that have exactly that range is between these.
_NO_ECHO_SHARES = (0.001, 0.9)

# The two poses of a record differ by the laser's mounting if this share of the records agree on that difference.
_STEADY_SHARE = 0.9
_STEADY_WITHIN = np.array([0.05, 0.05, math.radians(3)])
_MAX_LASER_OFFSET_M = 2.0


@dataclass
class _Survey:
    """What one pass over a log's scans finds out."""

    num_scans: int = 0
    num_damaged: int = 0
    first_damage: str = ""
    beam_counts: set[int] = field(default_factory=set)
    num_beams: int = 0
    largest_range_m: float = 0.0
    num_largest: int = 0
    first: LaserRecord | None = None
    has_odometry_moved: bool = False
    has_clock_run: bool = False
    poses: array[float] = field(default_factory=lambda: array("d"))

    def add(self, record: LaserRecord) -> None:
        self.first = self.first or record
        self.has_odometry_moved = self.has_odometry_moved or bool((record.robot_pose != self.first.robot_pose).any())
        self.has_clock_run = self.has_clock_run or record.time_s != self.first.time_s
        self.poses.extend([*record.robot_pose, *record.laser_pose])
        self.num_scans += 1
        self.beam_counts.add(len(record.ranges_m))
        self.num_beams += len(record.ranges_m)

        largest_m = np.fmax.reduce(record.ranges_m)
        if largest_m > self.largest_range_m:
            self.largest_range_m = largest_m
            self.num_largest = 0
        self.num_largest += int(np.count_nonzero(record.ranges_m == self.largest_range_m))

    def add_damaged(self, line_number: int, cause: str) -> None:
        self.num_damaged += 1
        self.first_damage = self.first_damage or f"line {line_number}: {cause:.120}"

    def no_echo_range_m(self) -> float:
        """Return the range that the laser writes for a beam without an echo, or infinity if none stands out."""
        min_share, max_share = _NO_ECHO_SHARES
        is_a_code = self.num_largest > 1 and min_share <= self.num_largest / self.num_beams <= max_share
        return self.largest_range_m if is_a_code else math.inf

    def steady_laser_offset(self) -> np.ndarray | None:
        """Return the laser's pose (x, y, yaw) on the robot, if the records' two poses give one that is not zero."""
        robot_poses, laser_poses = np.reshape(self.poses, (-1, 2, 3)).transpose(1, 0, 2)
        offsets = relative(robot_poses, laser_poses)
        # Yaws are compared with one of them, because a laser that faces backwards has both pi and -pi.
        reference = offsets[len(offsets) // 2]
        offset = compose(reference, np.median(relative(reference, offsets), axis=0))
        is_steady = (np.abs(relative(offset, offsets)) < _STEADY_WITHIN).all(axis=1).mean() >= _STEADY_SHARE
        is_on_the_robot = np.linalg.norm(offset[:YAW]) < _MAX_LASER_OFFSET_M
        return offset if is_steady and is_on_the_robot and not np.allclose(offset, 0, atol=1e-4) else None


class CarmenLog:
    """The `Log` of a CARMEN file's front laser. Damaged records are left out, with a warning.

    Args:
        path: The file, which may be compressed with gzip or bzip2.
        laser_to_robot: The laser's mounting [4, 4], in place of what the log says.

    Raises:
        InputError: If the file has no scans, too many, or too many that are damaged.
    """

    has_odometry = True
    intrinsics: Intrinsics | None = None

    def __init__(self, path: Path, laser_to_robot: np.ndarray | None = None) -> None:
        self.path = path
        self._parameters: dict[str, float] = {}
        self._kind = self._skim()
        logger.info("%s: reading its %s records.", path, self._kind)
        survey = self._survey()
        self.sensors = [SensorInfo(name=self._kind, is_camera=False, num_readings=survey.num_scans)]

        self._has_robot_poses = survey.has_odometry_moved
        self._has_timestamps = survey.has_clock_run or survey.num_scans == 1
        offset = survey.steady_laser_offset()
        if offset is None:
            offset = np.array([self._parameters.get(name, 0.0) for name in _OFFSET_PARAMETERS])
        self._robot_from_laser = relative(offset, np.zeros(3))
        self._laser_to_robot = transform_of(offset) if laser_to_robot is None else laser_to_robot

        stated_max_range_m = self._parameters.get(_MAX_RANGE_PARAMETER, 0.0)
        self._max_range_m = min(survey.no_echo_range_m(), stated_max_range_m or math.inf, _SICK_MAX_RANGE_M)
        self._flaser_bearings = {}
        if self._kind == "FLASER":
            self._flaser_bearings = {count: self._bearings_of_flaser(count) for count in sorted(survey.beam_counts)}

    def readings(self, sensors: list[SensorInfo]) -> Iterator[Reading]:
        """Yield the scans in the order of the file. There is only one sensor to ask for."""
        for _, words in self._scan_lines():
            try:
                record = _PARSERS[self._kind](words)
            except ValueError:  # The survey has reported it.
                continue
            pose = record.robot_pose if self._has_robot_poses else compose(record.laser_pose, self._robot_from_laser)
            yield Reading(
                sensor=self._kind,
                time_s=record.time_s if self._has_timestamps else record.logger_time_s,
                robot_to_world=transform_of(pose),
                sensor_to_robot=self._laser_to_robot,
                measurement=self._scan(record),
            )

    def _skim(self) -> str:
        """Read the parameters, and return the kind of record to use. This is quick, since no scan is parsed."""
        counts = dict.fromkeys(_PARSERS, 0)
        last_scan_line = 0
        for line_number, line in read_lines(self.path, warn=True):
            kind = _first_word(line)
            if kind == "PARAM":
                self._read_parameter(line_number, _words(line))
            elif kind in counts:
                last_scan_line = line_number
                counts[kind] += 1
                check_length(self.path, counts[kind])
            if line_number - last_scan_line > _MAX_LINES_WITHOUT_A_SCAN:
                raise InputError(f"{self.path}: {_MAX_LINES_WITHOUT_A_SCAN:,} lines in a row hold no CARMEN scan.")

        most = max(counts.values())
        if not most:
            raise InputError(
                f"{self.path}: neither a ROS bag nor a CARMEN log with laser scans: no line begins with FLASER or "
                "ROBOTLASER1 and a space."
            )
        return next(kind for kind, count in counts.items() if 2 * count >= most)

    def _survey(self) -> _Survey:
        survey = _Survey()
        for line_number, words in self._scan_lines():
            try:
                survey.add(_PARSERS[self._kind](words))
            except ValueError as error:
                survey.add_damaged(line_number, str(error))
        self._report_damage(survey)
        return survey

    def _scan_lines(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the number and the words of each line that holds a scan."""
        for line_number, line in read_lines(self.path, warn=False):
            if _first_word(line) == self._kind:
                yield line_number, _words(line)

    def _read_parameter(self, line_number: int, words: list[str]) -> None:
        _, name, value, *_ = [*words, "", ""]
        if name not in _PARAMETERS:
            return
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"{self.path}, line {line_number}: {name} must be a number, not {value!r:.40}.")
        self._parameters[name] = number

    def _report_damage(self, survey: _Survey) -> None:
        if not survey.num_damaged:
            return
        total = survey.num_scans + survey.num_damaged
        damage = f"{self.path}: {survey.num_damaged} of {total} {self._kind} records are damaged"
        # One is what a logger leaves when it is killed, however short the log.
        if not survey.num_scans or survey.num_damaged > max(_MAX_DAMAGED_SHARE * total, 1):
            raise InputError(f"{damage}. The first is on {survey.first_damage}.")
        logger.warning("%s, and are left out. The first is on %s.", damage, survey.first_damage)

    def _bearings_of_flaser(self, num_beams: int) -> np.ndarray:
        """Return the bearings [beam] of a FLASER record, which run from right to left."""
        # The field of view is in degrees in some logs and in radians in others. No laser sees less than 2 pi degrees.
        field_of_view_deg = self._parameters.get(_FIELD_OF_VIEW_PARAMETER, 0.0)
        if field_of_view_deg <= math.radians(_MAX_FIELD_OF_VIEW_DEG):
            field_of_view_deg = math.degrees(field_of_view_deg)
        step_deg = self._parameters.get(_RESOLUTION_PARAMETER, 0.0)

        num_steps = num_beams if num_beams in _SICK_STEP_DEG and num_beams % 2 == 0 else num_beams - 1
        if field_of_view_deg and abs(step_deg * num_beams - field_of_view_deg) > 2 * step_deg:
            step_deg = field_of_view_deg / num_steps
        sick_step_deg = _SICK_STEP_DEG.get(num_beams, 0.0)
        if step_deg and sick_step_deg and step_deg != sick_step_deg and not field_of_view_deg:
            # A logger copies the parameters of a config file, which need not be those that the scanner ran with.
            logger.warning(
                "%s: its %d beams are taken to be %g° apart, as %s says. Those of a SICK scanner would be %g° apart.",
                self.path,
                num_beams,
                step_deg,
                _RESOLUTION_PARAMETER,
                sick_step_deg,
            )
        step_deg = step_deg or sick_step_deg
        if not step_deg:
            logger.warning(
                "%s does not say what angle its %d beams span; assuming %g°. A line `PARAM %s DEGREES` would say.",
                self.path,
                num_beams,
                _USUAL_FIELD_OF_VIEW_DEG,
                _FIELD_OF_VIEW_PARAMETER,
            )
            step_deg = _USUAL_FIELD_OF_VIEW_DEG / num_steps
        if not 0 < step_deg * num_steps <= _MAX_FIELD_OF_VIEW_DEG:
            raise InputError(f"{self.path}: by its PARAM lines, its {num_beams} beams span {step_deg * num_steps:g}°.")
        return np.radians((np.arange(num_beams) - num_steps / 2) * step_deg)

    def _scan(self, record: LaserRecord) -> Scan:
        num_beams = len(record.ranges_m)
        max_range_m = self._max_range_m
        if record.settings is None:
            bearings = self._flaser_bearings[num_beams]
        else:
            step = record.settings.bearing_step or record.settings.field_of_view / (num_beams - 1)
            bearings = record.settings.first_bearing + step * np.arange(num_beams)
            max_range_m = min(max_range_m, record.settings.max_range_m or math.inf)
        has_echo = (record.ranges_m > 0) & (record.ranges_m < max_range_m)
        return Scan(ranges_m=np.where(has_echo, record.ranges_m, np.nan), bearings=bearings)


def _first_word(line: str) -> str:
    return "".join(line.split(maxsplit=1)[:1])


def _words(line: str) -> list[str]:
    return line.partition("#")[0].split()
