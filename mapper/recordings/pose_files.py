"""Reading pose files: a list with a position and a quaternion on each line, or one matrix to a file."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mapper.errors import InputError
from mapper.recordings.number_files import read_matrix, read_number_file

#: The columns of a pose list that has no heading.
POSE_FIELDS = ["tx", "ty", "tz", "qx", "qy", "qz", "qw"]

# The pose is always at the end of a row, after the timestamp if there is one.
_POSE_COLUMNS = slice(-len(POSE_FIELDS), None)
_QUATERNION_COLUMNS = slice(-4, None)
# Files round their numbers, so a quaternion or a rotation may be this far from exact.
_ROTATION_TOLERANCE = 0.02

# Units in brackets, and the punctuation within names such as pose.position.x or q_RS_w.
_HEADING_DECORATION = re.compile(r"\[.*?\]|\(\w*\)|[_.]")
# These match a heading's word once that has been removed. "rs" is from EuRoC's q_RS_x and p_RS_R_x.
_QUATERNION_NAME = re.compile(r"(?:.*(?:quat|orient|rot).*|q(?:rs)?|r)(?P<axis>[xyzw])")
_POSITION_NAME = re.compile(r"(?:.*(?:pos|trans).*|prsr|[pt]?)(?P<axis>[xyz])")
_OTHER_NAMES = {"w": "qw", "t": "timestamp", "time": "timestamp"}
_POSITION_TO_QUATERNION = {"tx": "qx", "ty": "qy", "tz": "qz"}


class PoseList(NamedTuple):
    """The content of a list of poses.

    Attributes:
        rows: The numbers [line, field], in the order of the fields that were asked for. The exception is that qw comes
            before qx if the file has it so. A pose is NaN where tracking was lost.
        quaternion_order: "xyzw" or "wxyz", which says where qw is.
    """

    rows: np.ndarray
    quaternion_order: str


def read_pose_list(path: Path, fields: list[str]) -> PoseList:
    """Read a file that has a pose on each line.

    Args:
        path: The file.
        fields: The columns that it is expected to have, ending in POSE_FIELDS. A heading that names all of them may
            give another order, and further columns, which may hold numbers or single words.

    Raises:
        InputError: If a line has the wrong number of values, or no unit quaternion.
    """
    content = read_number_file(path)
    columns = fields
    for heading in content.headings:
        columns = _column_names(path, heading, fields) or columns
    if len(content.lines[0].words()) == len(fields):
        # There are no further columns, so any other words of the heading were prose.
        columns = [name for name in columns if name in fields]
    field_columns = [columns.index(field) for field in fields]

    rows = []
    for line in content.lines:
        num_values = len(line.words())
        if num_values != len(columns):
            raise InputError(
                f"{line.place}: expected `{' '.join(columns)}` with decimal points, not {num_values} values. "
                "A heading can name other columns."
            )
        row = np.array(line.numbers(field_columns))
        if not row[_POSE_COLUMNS].any():  # Some trackers write zeros where they are lost.
            row[_POSE_COLUMNS] = np.nan
        if abs(np.linalg.norm(row[_QUATERNION_COLUMNS]) - 1) > _ROTATION_TOLERANCE:
            raise InputError(
                f"{line.place}: qx qy qz qw is not a unit quaternion. Expected `{' '.join(fields)}`; "
                "a heading that names the columns can give another order."
            )
        rows.append(row)

    table = np.array(rows)
    if columns.index("qw") > columns.index("qx"):
        return PoseList(rows=table, quaternion_order="xyzw")
    # The file's own order is restored, so that the user can still overrule a heading that is wrong.
    table[:, _QUATERNION_COLUMNS] = np.roll(table[:, _QUATERNION_COLUMNS], 1, axis=1)
    return PoseList(rows=table, quaternion_order="wxyz")


def read_pose_matrix(path: Path) -> np.ndarray:
    """Return the pose [4, 4] in a file that has a 4×4 or a 3×4 matrix.

    It is not finite where tracking was lost, which is how ScanNet writes that.
    """
    last_row = [0, 0, 0, 1]
    pose = read_matrix(path, shapes=[(4, 4), (3, 4)])
    if len(pose) == 3:
        pose = np.vstack([pose, last_row])
    if np.isfinite(pose).all():
        rotation = pose[:3, :3]
        is_orthonormal = np.allclose(rotation @ rotation.T, np.eye(3), atol=_ROTATION_TOLERANCE)
        if not (is_orthonormal and np.allclose(pose[3], last_row)):
            raise InputError(f"{path}: not a rotation with the translation in its last column.")
    return pose


def _column_names(path: Path, heading: str, fields: list[str]) -> list[str] | None:
    """Return the names of the columns, if this line is a heading that names each of the fields once.

    Raises:
        InputError: If the line is no such heading but suggests that qw comes first, which must not be ignored.
    """
    after_label = heading.lower().rpartition(":")[2]
    words = re.findall(r"[a-z\d]+", _HEADING_DECORATION.sub("", after_label))
    names = [_field_name(word) for word in words]
    if heading.startswith((",", ";")):  # A table's index column often has no name.
        names.insert(0, "index")
    if names.count("tx") == 2 and "tz" in names:  # In "x y z x y z w", the second three belong to the quaternion.
        after_position = names.index("tz") + 1
        names[after_position:] = [_POSITION_TO_QUATERNION.get(name, name) for name in names[after_position:]]

    if all(names.count(field) == 1 for field in fields):
        return names
    has_qw_before_qx = "qw" in names and "qx" in names[names.index("qw") :]
    if has_qw_before_qx or "q0" in names:
        raise InputError(
            f"{path}: its heading puts qw first, or may. Name the columns, in their order, from `{' '.join(fields)}`."
        )
    return None


def _field_name(word: str) -> str:
    """Return our name for a word of a heading, such as "qw" for "poseorientationw", or else the word itself."""
    quaternion_match = _QUATERNION_NAME.fullmatch(word)
    if quaternion_match:
        return "q" + quaternion_match["axis"]
    position_match = _POSITION_NAME.fullmatch(word)
    if position_match:
        return "t" + position_match["axis"]
    return _OTHER_NAMES.get(word, word)
