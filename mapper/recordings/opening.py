"""Telling which kind of recording a path holds, and opening it with the reader of that kind."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mapper.errors import InputError
from mapper.recordings.bags.log import BagLog, BagTopics
from mapper.recordings.bags.storage import bag_files_in, is_bag, open_bag
from mapper.recordings.carmen import CarmenLog
from mapper.recordings.conventions import PoseConvention
from mapper.recordings.folder_log import FolderLog
from mapper.recordings.layouts import has_depth_images, read_recording
from mapper.recordings.logs import Log
from mapper.recordings.transforms import mounting_transform
from mapper.sensors.intrinsics import Intrinsics


@dataclass(frozen=True)
class ReaderOptions:
    """What the user has said about a recording. `map_recording` describes each of these."""

    intrinsics: Intrinsics | None = None
    units_per_m: float | None = None
    convention: PoseConvention = field(default_factory=PoseConvention)
    topics: BagTopics = field(default_factory=BagTopics)
    mounting: Sequence[float] | None = None


@contextmanager
def open_log(path: Path, options: ReaderOptions) -> Iterator[Log]:
    """Open a folder of depth images, a bag or a CARMEN log, for the length of a `with` block.

    Raises:
        InputError: If it cannot be read, or an option does not apply to its kind.
    """
    if not (path.is_dir() or path.is_file()):  # A pipe is neither, and could not be read twice.
        raise InputError(f"{path}: no such file or folder.")
    if options.units_per_m is not None and not 0 < options.units_per_m < np.inf:
        raise InputError(f"{path}: the depth's units per metre must be a positive number, not {options.units_per_m}.")
    mounting = None if options.mounting is None else mounting_transform(options.mounting)

    if path.is_dir() and (has_depth_images(path) or not is_bag(path)):
        _refuse_loose_bag_files(path)
        _refuse_other_options(path, options, "a folder of depth images", ("intrinsics", "units_per_m", "convention"))
        yield FolderLog(path, read_recording(path, options.intrinsics, options.units_per_m, options.convention))
    elif is_bag(path):
        _refuse_other_options(path, options, "a bag", ("intrinsics", "units_per_m", "topics", "mounting"))
        with open_bag(path) as bag:
            yield BagLog(bag, options.topics, mounting, options.intrinsics, options.units_per_m)
    else:
        _refuse_other_options(path, options, "a CARMEN log", ("mounting",))
        yield CarmenLog(path, mounting)


def _refuse_loose_bag_files(folder: Path) -> None:
    files = [] if has_depth_images(folder) else bag_files_in(folder)
    if files:
        raise InputError(
            f"{folder} has no metadata.yaml, so it is no ROS 2 bag. Name a file in it, such as {files[0]}, or restore "
            "a ROS 2 bag's metadata with `ros2 bag reindex`."
        )


def _refuse_other_options(path: Path, options: ReaderOptions, kind: str, applicable: tuple[str, ...]) -> None:
    """Raise an InputError for an option that would be ignored."""
    spellings = {
        "intrinsics": "--intrinsics",
        "units_per_m": "--depth-units",
        "convention": "--camera-axes, --quaternion-order or --pose-direction",
        "topics": "a topic or --world-frame",
        "mounting": "--mounting",
    }
    defaults = ReaderOptions()
    for name, spelling in spellings.items():
        value, default = getattr(options, name), getattr(defaults, name)
        is_given = value is not None if default is None else value != default
        if is_given and name not in applicable:
            raise InputError(f"{path} is read as {kind}, which does not take {spelling}. Leave that out.")
