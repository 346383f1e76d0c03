"""A CARMEN log's scans land on the walls that they were taken of, whatever the quirks of its file."""

import bz2
import gzip

import numpy as np
import pytest

from mapper.errors import InputError
from mapper.recordings import logs
from mapper.recordings.carmen import CarmenLog
from tests.support.logs import START_S, carmen_lines, distances_to_walls, drive, echoes_in_world, transform_of_pose
from tests.support.worlds import DATA, needs_data

POSES = drive()[1][:12]
LINES = carmen_lines(poses=POSES)


def read(tmp_path, content):
    path = tmp_path / "run.log"
    path.write_bytes(content if isinstance(content, bytes) else "".join(content).encode())
    log = CarmenLog(path)
    return list(log.readings(log.sensors))


def with_words(line, start, words):
    """Return a line with the words from the place `start` on replaced."""
    old = line.split()
    old[start : start + len(words) or None] = map(str, words)
    return " ".join(old) + "\n"


def assert_on_the_walls(readings):
    assert np.allclose([reading.robot_to_world for reading in readings], [*map(transform_of_pose, POSES)], atol=1e-5)
    points = np.vstack([echoes_in_world(reading) for reading in readings])
    assert len(points) > 0.99 * len(POSES) * len(readings[0].measurement.ranges_m)
    assert distances_to_walls(points).max() < 0.002


@pytest.mark.parametrize(
    ("beams", "degrees", "parameter"),
    [
        (180, (-90, 1), ""),
        (181, (-90, 1), ""),
        (360, (-90, 0.5), ""),
        (361, (-90, 0.5), ""),
        (401, (-50, 0.25), ""),
        (91, (-90, 2), ""),
        (181, (-45, 0.5), "laser_front_laser_resolution 0.5"),
        (181, (-135, 1.5), "laser_front_laser_fov 270"),
        (181, (-135, 1.5), "laser_front_laser_fov 4.712389"),
        (360, (-180, 1), "laser_front_laser_fov 360"),
    ],
)
def test_the_bearings_follow_from_the_parameters_or_else_from_the_number_of_beams(tmp_path, beams, degrees, parameter):
    lines = carmen_lines(beams=beams, degrees=degrees, poses=POSES)
    assert_on_the_walls(read(tmp_path, [f"PARAM {parameter} nohost 0\n", *lines]))


def test_an_unusual_number_of_beams_is_announced(tmp_path, caplog):
    read(tmp_path, carmen_lines(beams=91, poses=POSES))
    assert "91 beams span; assuming 180°" in caplog.text


@pytest.mark.parametrize("kind", ["FLASER", "ROBOTLASER1"])
@pytest.mark.parametrize("offset", [(0.3, -0.1, 0.2), (-0.3, 0, np.pi)])
def test_the_mounting_is_the_difference_of_the_two_poses_and_the_parameter_is_not_added_to_it(tmp_path, kind, offset):
    lines = carmen_lines(kind, offset=offset, poses=POSES)
    assert_on_the_walls(read(tmp_path, [f"PARAM robot_frontlaser_offset {offset[0]} nohost 0\n", *lines]))


@pytest.mark.parametrize("first_pose", [lambda pose: pose, lambda pose: 0.9 * pose], ids=["same", "corrected"])
def test_the_parameter_gives_the_mounting_where_the_two_poses_do_not(tmp_path, first_pose):
    lines = carmen_lines(offset=(0.25, 0, 0), poses=POSES)
    lines = [with_words(line, -9, first_pose(pose)) for line, pose in zip(lines, POSES)]
    assert_on_the_walls(read(tmp_path, ["PARAM robot_frontlaser_offset 0.25 nohost 0\n", *lines]))


def test_a_log_without_odometry_or_timestamps_is_read_by_the_lasers_poses_and_the_loggers_clock(tmp_path):
    readings = read(tmp_path, [with_words(line, -6, [0, 0, 0, 0]) for line in LINES])
    assert_on_the_walls(readings)
    assert [reading.time_s for reading in readings] == pytest.approx(np.arange(12) / 5)


def test_a_scan_that_is_logged_in_both_kinds_counts_once_and_by_its_own_angles(tmp_path):
    both = [carmen_lines(kind, beams=100, degrees=(120, -2), poses=POSES) for kind in ("FLASER", "ROBOTLASER1")]
    assert_on_the_walls(read(tmp_path, [line for pair in zip(*both) for line in pair]))


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        bz2.compress,
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b" \r\n\r\n"),
        lambda text: b"# Universit\xe4t\nSYNC start\n" + text.replace(b" ", b"\t").replace(b"\n", b"\nODOM 0 0 0\n"),
        lambda text: text.rstrip(),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, save, caplog):
    assert_on_the_walls(read(tmp_path, save("".join(LINES).encode())))
    assert "WARNING" not in caplog.text


def test_scans_keep_the_order_of_the_file_when_timestamps_run_backwards(tmp_path):
    lines = list(LINES)
    lines[3] = with_words(lines[3], -3, [START_S + 1.5])
    readings = read(tmp_path, lines)
    assert_on_the_walls(readings)
    assert readings[3].time_s == START_S + 1.5


@pytest.mark.parametrize(
    ("code", "parameter"), [(81.83, ""), (50.0, ""), (0.0, ""), ("nan", ""), (25.5, "robot_front_laser_max 25")]
)
def test_a_beam_without_an_echo_is_no_reading(tmp_path, code, parameter):
    lines = [f"PARAM {parameter}\n", with_words(LINES[0], 2, [code] * (1 if parameter else 20)), *LINES[1:]]
    first, *others = read(tmp_path, lines)
    assert np.isnan(first.measurement.ranges_m[0])
    assert distances_to_walls(np.vstack([echoes_in_world(reading) for reading in [first, *others]])).max() < 0.002


@pytest.mark.parametrize("kind", ["FLASER", "ROBOTLASER1"])
def test_a_last_line_that_is_cut_anywhere_is_left_out_or_read_rightly(tmp_path, kind, caplog):
    first, last = carmen_lines(kind, beams=3, poses=POSES[:2])
    for length in range(len(kind), len(last)):
        caplog.clear()
        readings = read(tmp_path, [first, last[:length]])
        assert ("1 of 2" in caplog.text) == (len(readings) == 1)
        assert [reading.time_s for reading in readings] == [START_S, START_S + 0.2][: len(readings)]


def test_a_compressed_log_that_is_cut_short_is_read_as_far_as_it_goes(tmp_path, caplog):
    packed = gzip.compress("".join(carmen_lines()).encode())
    assert 20 < len(read(tmp_path, packed[: len(packed) * 2 // 3])) < 60
    assert "cut short" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "no line begins with FLASER"),
        (["ODOM 0 0 0 0 0 0 1 robot 1\n"], "no line begins with FLASER"),
        (b"\x89PNG\0\0", "neither a ROS bag nor a CARMEN log"),
        (b"BZh9 and then nonsense", "cannot be read"),
        ([line.replace(".", ",") for line in LINES], "12 of 12 FLASER records are damaged.*line 1: could not convert"),
        ([*LINES[:8], *(with_words(line, -6, ["nan"]) for line in LINES[8:])], "4 of 12 .* line 9"),
        (["FLASER 999999999 1 2 3\n"], "a scan may have 20,000"),
        (["FLASER " + "1 " * 600_000], "line 1: longer than"),
        (["PARAM robot_frontlaser_offset far\n", *LINES], "line 1: robot_frontlaser_offset must be a number"),
        (["PARAM laser_front_laser_resolution 5\n", *LINES], "181 beams span 900°"),
        ([with_words(line, -6, [1e30 * index]) for index, line in enumerate(LINES)], "further than"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_log_that_is_too_long_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MAX_READINGS", 11)
    with pytest.raises(InputError, match="more than the 11 readings"):
        read(tmp_path, LINES)


@needs_data
def test_a_real_log_has_its_scans_and_none_of_its_error_codes():
    log = CarmenLog(DATA / "laser_logs/csail/mit-csail.clf.bz2")
    ranges_m = np.array([reading.measurement.ranges_m for reading in log.readings(log.sensors)])
    assert ranges_m.shape == (1988, 361)
    assert np.nanmax(ranges_m) == 42.4
