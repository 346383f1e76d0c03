"""The folder layouts in which recordings come; docs/recordings.md describes them."""

from __future__ import annotations

import json
import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from mapper.errors import InputError
from mapper.io.text_files import read_bytes, read_text
from mapper.recordings.conventions import PoseConvention, WrittenPoses
from mapper.recordings.frames import Recording
from mapper.sensors.intrinsics import Intrinsics

logger = logging.getLogger(__name__)

_MAX_LIST_BYTES = 200_000_000
_MAX_POSE_GAP_S = 0.05
_TUM_INTRINSICS, _TUM_UNITS_PER_M = Intrinsics(525, 525, 319.5, 239.5), 5000.0
_MATRIX_FILES = ("intrinsic/intrinsic_depth.txt", "camera-intrinsics.txt", "intrinsics.txt")
_WORD = r'[^\s,;"\[\]]+'
_POSE_FIELDS = ["tx", "ty", "tz", "qx", "qy", "qz", "qw"]


def read_recording(
    folder: Path,
    intrinsics: Intrinsics | None = None,
    units_per_m: float | None = None,
    convention: PoseConvention | None = None,
) -> Recording:
    """List a recording's frames. `intrinsics` and `units_per_m` replace the folder's own."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    timestamped = (folder / "depth.txt").is_file()
    files, poses = _timestamped_frames(folder) if timestamped else _numbered_frames(folder)
    try:
        own_intrinsics, own_units = _read_intrinsics(folder)
    except InputError as error:
        if intrinsics is None:
            raise InputError(f"{error} Or give --intrinsics.") from None
        own_intrinsics = own_units = None
    intrinsics, units_per_m = intrinsics or own_intrinsics, own_units if units_per_m is None else units_per_m
    if intrinsics is None and timestamped:
        logger.warning("%s has no intrinsics; assuming TUM's default, %s.", folder, intrinsics := _TUM_INTRINSICS)
    if intrinsics is None:
        raise InputError(f"{folder} has no intrinsics.json with fx, fy, cx and cy. Add one, or give --intrinsics.")
    if units_per_m is None:
        units_per_m = _TUM_UNITS_PER_M if timestamped else 1000.0
        logger.warning("%s does not give its depth's unit; assuming %g to the metre.", folder, units_per_m)
    if not 0 < units_per_m < np.inf:
        raise InputError(f"{folder}: the depth's units per metre must be a positive number, not {units_per_m}.")
    tracked = np.array([np.isfinite(numbers).all() for numbers in poses.numbers], bool)
    if not tracked.any():
        raise InputError(f"{folder}: none of its {len(files)} frames has a pose. Do both lists use the same clock?")
    if not tracked.all():
        logger.warning("%s: %d of %d frames have no pose, and are left out.", folder, (~tracked).sum(), len(files))
    convention = convention or PoseConvention()
    if convention.quaternion_order and not poses.quaternion_order:
        raise InputError(f"{folder}: its poses are matrices, so --quaternion-order does not apply. Leave it out.")
    return Recording(
        files=[file for file, keep in zip(files, tracked) if keep],
        written_poses=poses.of_frames(tracked),
        convention=replace(convention, quaternion_order=convention.quaternion_order or poses.quaternion_order),
        intrinsics=intrinsics,
        units_per_m=units_per_m,
    )


def _timestamped_frames(folder: Path) -> tuple[list[Path], WrittenPoses]:
    times, files, listing = [], [], folder / "depth.txt"
    for number, line in _lines(listing):
        time, *name = re.split(r"[\s,;]+", line, maxsplit=1)
        times.append(_numbers(listing, number, time)[0])
        files.append(folder / "".join(name).strip('"').replace("\\", "/"))
        if not files[-1].is_file():
            raise InputError(f"{listing}, line {number}: {files[-1]} is missing.")
    rows, quaternion_order = _pose_rows(folder / "groundtruth.txt", ["timestamp", *_POSE_FIELDS])
    rows = rows[np.argsort(rows[:, 0])]
    nearest = rows[np.searchsorted((rows[1:, 0] + rows[:-1, 0]) / 2, times)]
    nearest[np.abs(nearest[:, 0] - times) > _MAX_POSE_GAP_S] = np.nan
    return files, WrittenPoses(nearest[:, 1:], quaternion_order)


def _numbered_frames(folder: Path) -> tuple[list[Path], WrittenPoses]:
    images = [file for file in folder.glob("depth/*") if file.suffix.lower() in (".png", ".pgm", ".tif", ".tiff")]
    files = _in_order(images or list(folder.glob("*.depth.png")))
    if not files:
        raise InputError(f"{folder}: no depth images. Expected depth.txt, a folder named depth, or *.depth.png files.")
    if (folder / "pose.txt").is_file():
        rows, quaternion_order = _pose_rows(folder / "pose.txt", _POSE_FIELDS)
        if len(rows) != len(files):
            raise InputError(f"{folder}: pose.txt has {len(rows)} poses, but there are {len(files)} depth images.")
        return files, WrittenPoses(rows, quaternion_order)
    pose_files = _in_order([*folder.glob("pose/*.txt"), *folder.glob("poses/*.txt"), *folder.glob("*.pose.txt")])
    if not pose_files:
        raise InputError(f"{folder}: no poses. Expected pose.txt, a folder named pose, or *.pose.txt files.")
    by_frame, frames = {_frame_name(file): file for file in pose_files}, set(map(_frame_name, files))
    for group, others, lacking in ((files, by_frame, "pose file"), (pose_files, frames, "depth image")):
        if alone := [file for file in group if _frame_name(file) not in others]:
            raise InputError(f"{alone[0]} has no {lacking} of the same name ({len(alone)} in all).")
    return files, WrittenPoses(np.array([_read_pose(by_frame[_frame_name(file)]) for file in files]))


def _frame_name(file: Path) -> str:
    return file.stem.removesuffix(".depth").removesuffix(".pose")


def _in_order(files: list[Path]) -> list[Path]:
    """2 before 10, and without the hidden files that macOS leaves behind."""
    shown = [file for file in files if not file.name.startswith(".")]
    return sorted(shown, key=lambda file: re.sub(r"\d+(\.\d+)?", lambda n: f"{float(n[0]):030.6f}", file.name))


def _lines(path: Path) -> list[tuple[int, str]]:
    """Numbered, and without comments, empty lines or the headings above the first number."""
    lines = [line.partition("#")[0].strip(" \t,;") for line in read_text(path, _MAX_LIST_BYTES).splitlines()]
    first = next((index for index, line in enumerate(lines) if _is_data(line)), None)
    if first is None:
        raise InputError(f"{path}: no line begins with a number.")
    return [(index + 1, line) for index, line in enumerate(lines) if line and index >= first]


def _is_data(line: str) -> bool:
    """Also true of a row whose first value is damaged, which must not pass for a heading."""
    numeric = [bool(re.match(r"[-+]?(\.?\d|inf$|nan$)", word, re.IGNORECASE)) for word in re.findall(_WORD, line)]
    return any(numeric[:1]) or sum(numeric) > max(len(numeric) / 2, 2)


def _column_names(path: Path, heading: str, fields: list[str]) -> list[str] | None:
    """Those of a heading that has each field once, or None if the line is not one."""
    words = re.findall(r"[a-z\d]+", re.sub(r"\[.*?\]|\(\w*\)|[_.]", "", heading.lower().rpartition(":")[2]))
    names = ["index"] * heading.startswith((",", ";")) + [_field_of(word) for word in words]
    if names.count("tx") == 2:  # x y z x y z w
        second = names.index("tz") + 1 if "tz" in names else len(names)
        names[second:] = [re.sub("^t(?=[xyz]$)", "q", name) for name in names[second:]]
    if all(names.count(field) == 1 for field in fields):
        return names
    if "q0" in names or ("qw" in names and "qx" in names[names.index("qw") :]):
        raise InputError(
            f"{path}: its heading puts qw first, or may. Name the columns, in their order, from `{' '.join(fields)}`."
        )
    return None


def _field_of(word: str) -> str:
    """From a heading's word, without its dots and underscores."""
    if axis := re.fullmatch(r"(?:.*(?:quat|orient|rot).*|q(?:rs)?|r)([xyzw])|(w)", word):
        return "q" + (axis[1] or axis[2])
    if axis := re.fullmatch(r"(?:.*(?:pos|trans).*|prsr|[pt]?)([xyz])", word):
        return "t" + axis[1]
    return "timestamp" if word in ("t", "time") else word


def _numbers(path: Path, number: int, line: str) -> list[float]:
    try:
        return [float(word) for word in re.findall(_WORD, line)]
    except ValueError:
        raise InputError(f"{path}, line {number}: expected numbers, not {line!r:.80}.") from None


def _pose_rows(path: Path, fields: list[str]) -> tuple[np.ndarray, str]:
    """Return rows in the order of `fields`, except that qw comes first if the file has it first, and which it is.

    A heading that names all the fields may give another order, and more columns.
    """
    lines, names = _lines(path), fields
    for heading in read_text(path, _MAX_LIST_BYTES).lower().splitlines()[: lines[0][0] - 1]:
        names = _column_names(path, heading, fields) or names
    rows = []
    for number, line in lines:
        row = _numbers(path, number, line)
        if len(row) == len(fields):  # any other words of the heading are prose
            names = [name for name in names if name in fields]
        if len(row) != len(names):
            raise InputError(
                f"{path}, line {number}: expected `{' '.join(names)}` with decimal points, not {len(row)} numbers. "
                "A heading can name other columns."
            )
        rows.append([row[names.index(field)] for field in fields])
        if not any(rows[-1][-7:]):  # some trackers write zeros where they are lost
            rows[-1][-7:] = [np.nan] * 7
        if abs(np.linalg.norm(rows[-1][-4:]) - 1) > 0.02:
            raise InputError(
                f"{path}, line {number}: qx qy qz qw is not a unit quaternion. Expected `{' '.join(fields)}`; "
                "a heading that names the columns can give another order."
            )
    table = np.array(rows)
    if names.index("qw") > names.index("qx"):
        return table, "xyzw"
    table[:, -4:] = np.roll(table[:, -4:], 1, axis=1)
    return table, "wxyz"


def _read_matrix(path: Path, shapes: dict[int, tuple[int, int]]) -> np.ndarray:
    numbers = [value for number, line in _lines(path) for value in _numbers(path, number, line)]
    if len(numbers) not in shapes:
        wanted = " or ".join(f"{rows}×{columns}" for rows, columns in shapes.values())
        raise InputError(f"{path}: expected a {wanted} matrix, but found {len(numbers)} numbers.")
    return np.reshape(numbers, shapes[len(numbers)])


def _read_pose(path: Path) -> np.ndarray:
    """Not finite where tracking was lost, as ScanNet writes it."""
    pose = np.vstack([_read_matrix(path, {16: (4, 4), 12: (3, 4)}), [0, 0, 0, 1]])
    if np.isfinite(pose).all():
        rigid = np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=0.02) and np.allclose(pose[3], [0, 0, 0, 1])
        if not rigid:
            raise InputError(f"{path}: not a rotation with the translation in its last column.")
    return pose[:4]


def _read_intrinsics(folder: Path) -> tuple[Intrinsics | None, float | None]:
    if (path := folder / "intrinsics.json").is_file():
        text = read_bytes(path)
        try:
            fields = {key.lower(): value for key, value in json.loads(text).items()}
            numbers = [float(fields[key]) for key in ("fx", "fy", "cx", "cy")]
            units = float(fields["depth_units_per_m"]) if "depth_units_per_m" in fields else None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise InputError(f'{path}: expected JSON such as {{"fx": 525, "fy": 525, "cx": 320, "cy": 240}}.') from None
        return Intrinsics(*numbers), units
    for path in map(folder.joinpath, _MATRIX_FILES):
        if path.is_file():
            return Intrinsics(*_read_matrix(path, {9: (3, 3), 16: (4, 4)})[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()), None
    return None, None
