"""The lines of a CARMEN log, which may be compressed, and the two kinds of record that hold a front laser's scan.

    FLASER       n ranges... laser_pose robot_pose timestamp host logger_timestamp
    ROBOTLASER1  type first_bearing field_of_view bearing_step max_range accuracy remission_mode n ranges...
                 m remissions... laser_pose robot_pose speeds_and_margins... timestamp host logger_timestamp

A pose is three numbers, x y yaw. Units are metres, radians and seconds.
"""

from __future__ import annotations

import bz2
import gzip
import logging
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from mapper.errors import InputError
from mapper.recordings.logs import MAX_BEAMS, MAX_COORDINATE_M

logger = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1_000_000

_GZIP_MAGIC = b"\x1f\x8b"
_BZIP2_MAGIC = b"BZh"
_POSE_WORDS = 6
_TIME_WORDS = 3
# Between the poses and the times, ROBOTLASER1 has two speeds, two safety margins and, in later releases, a turn axis.
_SPEED_AND_MARGIN_WORDS = (4, 5)
_ROBOTLASER_COUNT_WORD = 8
_DECIMAL_NUMBER = re.compile(r"-?\d+\.\d*")


class LaserSettings(NamedTuple):
    """What a record says about its laser. Angles are in radians."""

    first_bearing: float
    field_of_view: float
    bearing_step: float
    max_range_m: float


class LaserRecord(NamedTuple):
    """The numbers of one scan's line.

    Attributes:
        ranges_m: The ranges [beam], as they are written.
        laser_pose: The laser's pose (x, y, yaw). In a log that a SLAM program wrote, it is the corrected pose.
        robot_pose: The robot's pose (x, y, yaw) by odometry.
        time_s: When the scan was published.
        logger_time_s: When the logger got it, counted from the logger's start.
        settings: The laser's settings, which only ROBOTLASER1 has.
    """

    ranges_m: np.ndarray
    laser_pose: np.ndarray
    robot_pose: np.ndarray
    time_s: float
    logger_time_s: float
    settings: LaserSettings | None


def read_lines(path: Path, warn: bool) -> Iterator[tuple[int, str]]:
    """Yield each line's number and text. A compressed file that was cut short is read as far as it goes.

    Args:
        path: A plain, gzip or bzip2 file. Its content says which, whatever its name.
        warn: Whether to warn if the file was cut short.

    Raises:
        InputError: If the file cannot be read, is no text, or has a line that is too long.
    """
    line_number = 0
    try:
        with _open_text(path) as file:
            while line := file.readline(MAX_LINE_CHARACTERS + 1):
                line_number += 1
                if line_number == 1 and "\0" in line:
                    raise InputError(f"{path}: neither a ROS bag nor a CARMEN log, which is ASCII or UTF-8 text.")
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(f"{path}, line {line_number}: longer than {MAX_LINE_CHARACTERS:,} characters.")
                yield line_number, line
    except EOFError:
        if warn:
            logger.warning("%s: the compressed file is cut short. Its first %d lines are read.", path, line_number)
    except (OSError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def parse_flaser(words: list[str]) -> LaserRecord:
    """Return the record in the words of a FLASER line, or raise a ValueError that says what is wrong with them."""
    ranges_m, rest = _counted_numbers(words[1:])
    if len(rest) != _POSE_WORDS + _TIME_WORDS:
        raise ValueError(f"{len(rest)} words follow its ranges, and not two poses, a time, a host and a time")
    return _record(ranges_m, rest, settings=None)


def parse_robotlaser(words: list[str]) -> LaserRecord:
    """Return the record in the words of a ROBOTLASER1 line, or raise a ValueError that says what is wrong with them."""
    ranges_m, rest = _counted_numbers(words[_ROBOTLASER_COUNT_WORD:])
    _remissions, rest = _counted_numbers(rest)
    # With two lengths allowed, a line that lost its last word is known only by a number in the place of the host.
    if len(rest) - _POSE_WORDS - _TIME_WORDS not in _SPEED_AND_MARGIN_WORDS or _DECIMAL_NUMBER.fullmatch(rest[-2]):
        raise ValueError("it does not end in two poses, speeds and margins, a time, a host and a time")
    first_bearing, field_of_view, bearing_step, max_range_m = _finite_numbers(words[2:6])
    if not (bearing_step or field_of_view):
        raise ValueError("it has neither a field of view nor an angular resolution")
    settings = LaserSettings(
        first_bearing=first_bearing, field_of_view=field_of_view, bearing_step=bearing_step, max_range_m=max_range_m
    )
    return _record(ranges_m, rest, settings)


def _open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        start = file.read(len(_BZIP2_MAGIC))
    # Only comments and host names can be other than ASCII, and neither is used.
    if start.startswith(_GZIP_MAGIC):
        return gzip.open(path, "rt", encoding="utf-8-sig", errors="replace")
    if start == _BZIP2_MAGIC:
        return bz2.open(path, "rt", encoding="utf-8-sig", errors="replace")
    return path.open(encoding="utf-8-sig", errors="replace")


def _counted_numbers(words: list[str]) -> tuple[np.ndarray, list[str]]:
    """Return the numbers that the first word counts, and the words after them."""
    if not words or not words[0].isdecimal():
        raise ValueError("the count of its readings is missing")
    count = int(words[0])
    if count > MAX_BEAMS:
        raise ValueError(f"it has {count:,} beams, and a scan may have {MAX_BEAMS:,}")
    if len(words) <= count:
        raise ValueError(f"it ends after {len(words) - 1} of its {count} readings")
    return np.array(words[1 : count + 1], float), words[count + 1 :]


def _finite_numbers(words: list[str]) -> np.ndarray:
    numbers = np.array(words, float)
    if not np.isfinite(numbers).all():
        raise ValueError(f"`{' '.join(words)}` is not finite")
    return numbers


def _record(ranges_m: np.ndarray, last_words: list[str], settings: LaserSettings | None) -> LaserRecord:
    """Complete a record from the words that begin with its poses and end with its times."""
    if len(ranges_m) < 2:
        raise ValueError("it has fewer than two beams")
    laser_pose, robot_pose = _finite_numbers(last_words[:_POSE_WORDS]).reshape(2, 3)
    if max(np.abs(laser_pose).max(), np.abs(robot_pose).max()) > MAX_COORDINATE_M:
        raise ValueError(f"a pose is further than {MAX_COORDINATE_M:,.0f} m from the origin")
    time, _host, logger_time = last_words[-_TIME_WORDS:]
    time_s, logger_time_s = _finite_numbers([time, logger_time])
    return LaserRecord(
        ranges_m=ranges_m,
        laser_pose=laser_pose,
        robot_pose=robot_pose,
        time_s=time_s,
        logger_time_s=logger_time_s,
        settings=settings,
    )
