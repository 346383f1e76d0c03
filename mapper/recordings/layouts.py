"""Reading a recording's folder, in any of the layouts that docs/recordings.md describes.

There are two families. In TUM's layout, depth.txt and groundtruth.txt list the images and the poses with timestamps. In
the others, the images are numbered, and the poses are either the lines of pose.txt or one file for each image.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mapper.errors import InputError
from mapper.io.text_files import parse_json, read_bytes
from mapper.recordings.conventions import PoseConvention, WrittenPoses
from mapper.recordings.frames import Recording
from mapper.recordings.number_files import read_matrix, read_number_file
from mapper.recordings.pose_files import POSE_FIELDS, read_pose_list, read_pose_matrix
from mapper.sensors.intrinsics import Intrinsics

logger = logging.getLogger(__name__)

# An image has no pose if the nearest one is further away in time than this.
_MAX_POSE_GAP_S = 0.05
_TUM_INTRINSICS = Intrinsics(fx=525, fy=525, cx=319.5, cy=239.5)
_TUM_UNITS_PER_M = 5000.0
_MILLIMETRES_PER_M = 1000.0
_DEPTH_SUFFIXES = (".png", ".pgm", ".tif", ".tiff")
_CAMERA_MATRIX_FILES = ("intrinsic/intrinsic_depth.txt", "camera-intrinsics.txt", "intrinsics.txt")


class _Calibration(NamedTuple):
    """What a folder says about its camera. Either part may be missing."""

    intrinsics: Intrinsics | None = None
    units_per_m: float | None = None


def has_depth_images(folder: Path) -> bool:
    """Return whether a folder has depth images in any of the layouts."""
    return (folder / "depth.txt").is_file() or (folder / "depth").is_dir() or any(folder.glob("*.depth.png"))


def read_recording(
    folder: Path,
    intrinsics: Intrinsics | None = None,
    units_per_m: float | None = None,
    convention: PoseConvention | None = None,
) -> Recording:
    """List a recording's frames. Those without a pose are left out, with a warning.

    Args:
        folder: The recording's folder.
        intrinsics: Replaces the folder's own.
        units_per_m: The depth images' units per metre. Replaces the folder's own.
        convention: What the numbers in the pose files mean. By default, `PoseConvention()`.

    Raises:
        InputError: If files are missing, damaged, or do not match each other.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    is_tum = (folder / "depth.txt").is_file()
    if is_tum:
        files, times_s, poses = _timestamped_frames(folder)
    else:
        files, poses = _numbered_frames(folder)
        times_s = np.arange(len(files), dtype=float)

    try:
        calibration = _read_calibration(folder)
    except InputError as error:
        if intrinsics is None:
            raise InputError(f"{error} Or give --intrinsics.") from None
        calibration = _Calibration()
    if intrinsics is None:
        intrinsics = calibration.intrinsics or _default_intrinsics(folder, is_tum)
    if units_per_m is None:
        units_per_m = calibration.units_per_m
    if units_per_m is None:
        units_per_m = _TUM_UNITS_PER_M if is_tum else _MILLIMETRES_PER_M
        logger.warning("%s does not give its depth's unit; assuming %g to the metre.", folder, units_per_m)
    if not 0 < units_per_m < np.inf:
        raise InputError(f"{folder}: the depth's units per metre must be a positive number, not {units_per_m}.")

    has_pose = _frames_with_a_pose(folder, poses)
    return Recording(
        files=[file for file, is_kept in zip(files, has_pose) if is_kept],
        times_s=times_s[has_pose],
        written_poses=poses.of_frames(has_pose),
        convention=_with_quaternion_order(folder, convention or PoseConvention(), poses),
        intrinsics=intrinsics,
        units_per_m=units_per_m,
    )


def _default_intrinsics(folder: Path, is_tum: bool) -> Intrinsics:
    """Return the intrinsics to assume for a folder that has none. Only TUM's layout has a default."""
    if not is_tum:
        raise InputError(f"{folder} has no intrinsics.json with fx, fy, cx and cy. Add one, or give --intrinsics.")
    logger.warning("%s has no intrinsics; assuming TUM's default, %s.", folder, _TUM_INTRINSICS)
    return _TUM_INTRINSICS


def _frames_with_a_pose(folder: Path, poses: WrittenPoses) -> np.ndarray:
    """Return which frames have a pose, and warn of the others."""
    has_pose = np.array([np.isfinite(numbers).all() for numbers in poses.numbers], bool)
    if not has_pose.any():
        raise InputError(f"{folder}: none of its {len(has_pose)} frames has a pose. Do both lists use the same clock?")
    if not has_pose.all():
        logger.warning("%s: %d of %d frames have no pose, and are left out.", folder, (~has_pose).sum(), len(has_pose))
    return has_pose


def _with_quaternion_order(folder: Path, convention: PoseConvention, poses: WrittenPoses) -> PoseConvention:
    """Return the convention with the file's own quaternion order, unless the user has given one."""
    if convention.quaternion_order is None:
        return replace(convention, quaternion_order=poses.quaternion_order)
    if poses.quaternion_order is None:
        raise InputError(f"{folder}: its poses are matrices, so --quaternion-order does not apply. Leave it out.")
    return convention


def _timestamped_frames(folder: Path) -> tuple[list[Path], np.ndarray, WrittenPoses]:
    """Return the images in depth.txt, their timestamps, and for each the nearest pose in groundtruth.txt."""
    image_times_s = []
    files = []
    for line in read_number_file(folder / "depth.txt").lines:
        timestamp, *rest = re.split(r"[\s,;]+", line.text, maxsplit=1)
        image_times_s.append(line._replace(text=timestamp).numbers()[0])
        file = folder / "".join(rest).strip('"').replace("\\", "/")
        if not file.is_file():
            raise InputError(f"{line.place}: {file} is missing.")
        files.append(file)

    pose_list = read_pose_list(folder / "groundtruth.txt", ["timestamp", *POSE_FIELDS])
    rows = pose_list.rows[np.argsort(pose_list.rows[:, 0])]
    pose_times_s = rows[:, 0]
    poses = rows[:, 1:]
    midpoints_s = (pose_times_s[1:] + pose_times_s[:-1]) / 2
    nearest = np.searchsorted(midpoints_s, image_times_s)
    image_poses = poses[nearest]
    image_poses[np.abs(pose_times_s[nearest] - image_times_s) > _MAX_POSE_GAP_S] = np.nan
    return files, np.array(image_times_s), WrittenPoses(image_poses, pose_list.quaternion_order)


def _numbered_frames(folder: Path) -> tuple[list[Path], WrittenPoses]:
    """Return the images in the order of their numbers, with their poses from pose.txt or from a file each."""
    images = [file for file in folder.glob("depth/*") if file.suffix.lower() in _DEPTH_SUFFIXES]
    files = _in_natural_order(images or list(folder.glob("*.depth.png")))
    if not files:
        raise InputError(f"{folder}: no depth images. Expected depth.txt, a folder named depth, or *.depth.png files.")
    if not (folder / "pose.txt").is_file():
        return files, _poses_from_matrix_files(folder, files)

    pose_list = read_pose_list(folder / "pose.txt", POSE_FIELDS)
    num_poses = len(pose_list.rows)
    if num_poses != len(files):
        raise InputError(f"{folder}: pose.txt has {num_poses} poses, but there are {len(files)} depth images.")
    return files, WrittenPoses(pose_list.rows, pose_list.quaternion_order)


def _poses_from_matrix_files(folder: Path, images: list[Path]) -> WrittenPoses:
    """Read each image's pose from the file of the same name."""
    found = [*folder.glob("pose/*.txt"), *folder.glob("poses/*.txt"), *folder.glob("*.pose.txt")]
    pose_files = _in_natural_order(found)
    if not pose_files:
        raise InputError(f"{folder}: no poses. Expected pose.txt, a folder named pose, or *.pose.txt files.")
    pose_file_by_frame = {_frame_name(file): file for file in pose_files}
    _check_partners(images, pose_file_by_frame, "pose file")
    _check_partners(pose_files, {_frame_name(image) for image in images}, "depth image")
    return WrittenPoses(np.array([read_pose_matrix(pose_file_by_frame[_frame_name(image)]) for image in images]))


def _check_partners(files: list[Path], partner_frames: Container[str], partner_kind: str) -> None:
    """Raise an InputError if a file's frame is not among the `partner_frames`."""
    unmatched = [file for file in files if _frame_name(file) not in partner_frames]
    if unmatched:
        raise InputError(f"{unmatched[0]} has no {partner_kind} of the same name ({len(unmatched)} in all).")


def _frame_name(file: Path) -> str:
    return file.stem.removesuffix(".depth").removesuffix(".pose")


def _in_natural_order(files: list[Path]) -> list[Path]:
    """Sort files so that 2 comes before 10, and drop the hidden ones that macOS leaves behind."""

    def with_padded_numbers(file: Path) -> str:
        return re.sub(r"\d+(\.\d+)?", lambda number: f"{float(number[0]):030.6f}", file.name)

    return sorted((file for file in files if not file.name.startswith(".")), key=with_padded_numbers)


def _read_calibration(folder: Path) -> _Calibration:
    """Read intrinsics.json or, without it, the first file with a camera matrix."""
    if (folder / "intrinsics.json").is_file():
        return _read_calibration_json(folder / "intrinsics.json")
    for name in _CAMERA_MATRIX_FILES:
        if (folder / name).is_file():
            matrix = read_matrix(folder / name, shapes=[(3, 3), (4, 4)]).tolist()
            return _Calibration(Intrinsics(fx=matrix[0][0], fy=matrix[1][1], cx=matrix[0][2], cy=matrix[1][2]))
    return _Calibration()


def _read_calibration_json(path: Path) -> _Calibration:
    content = parse_json(read_bytes(path), path)
    try:
        fields = {key.lower(): value for key, value in content.items()}
        parameters = {key: float(fields[key]) for key in ("fx", "fy", "cx", "cy")}
        units_per_m = float(fields["depth_units_per_m"]) if "depth_units_per_m" in fields else None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f'{path}: expected JSON such as {{"fx": 525, "fy": 525, "cx": 320, "cy": 240}}.') from None
    return _Calibration(intrinsics=Intrinsics(**parameters), units_per_m=units_per_m)
