"""The recording of an episode, from which all its pictures are drawn, and the file that holds it.

All positions are in the frame of the scene's grid: in metres, or in the scene's cells where that is said. The floors
of a building lie side by side in it, as `floor_panels` describes.
"""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from isal import isal_zlib

from exploration.metrics.map_confusion import CHANGE_CLASS
from mapper.errors import InputError
from mapper.grid.occupancy import PREDICTED_OCCUPIED

_FILE_NAME = "recording.npz"
_COMPRESSION_LEVEL = 1  # the fastest

#: In a list of changed cells, a class above this one is an object: it is this number plus the object's label.
LAST_OCCUPANCY_CLASS = PREDICTED_OCCUPIED
#: The columns of a snapshot's heat map: the centre of a candidate goal, the side of its square, and its weight.
HEAT_X, HEAT_Y, HEAT_SIDE_M, HEAT_WEIGHT = range(4)
HEAT_COLUMNS = 4


@dataclass(frozen=True)
class Snapshot:
    """What the agent saw at one step, and where it meant to go.

    Attributes:
        step: the number of actions taken so far.
        camera: a small uint8 image. It is RGB [y, x, 3], or inverse depth [y, x] as 255 / (1 + metres), with 0 for no
            reading.
        ego: the class of each cell of the egocentric map, [cells, cells]. It is empty for an agent without a map.
        goal: the global policy's goal (x, y), or NaN if there is none.
        plan: what is left of the planned path, [point, (x, y)].
        heat: the global policy's likeliest goals at its last choice, [goal, (x, y, side_m, weight)].
    """

    step: int
    camera: np.ndarray
    ego: np.ndarray
    goal: np.ndarray
    plan: np.ndarray
    heat: np.ndarray

    @property
    def has_rgb(self) -> bool:
        """Whether `camera` is a colour image, rather than a depth image."""
        return self.camera.ndim == 3


@dataclass
class Recording:
    """All that is needed to draw an episode, without its scene's file.

    Attributes:
        kinds: the true kind of each of the scene's cells, [y, x]; see `true_kinds`.
        targets: the task's goal, or each instance of the wanted object, [target, (x, y)].
        mapped: whether the agent keeps a map. If it does not, `changes` lists the cells that came into view.
        wanted: what the legend calls the targets.
        class_names: the names of the object classes on the agent's map. The first has the label 1.
        floor_levels_m: the height of each floor that `kinds` shows, from left to right.
        poses: for each step from the start on, [robot, (true, estimated), (x, y, yaw)].
        changes: for each step from the start on, the scene's cells whose class on the agent's map changed,
            as int16 [cell, (x, y, class)].
        snapshots: the agent's view at some of the steps. In a team, it is the first robot's.
    """

    kinds: np.ndarray
    targets: np.ndarray
    mapped: bool
    wanted: str = "goal"
    class_names: Sequence[str] = ()
    floor_levels_m: Sequence[float] = (0.0,)
    poses: list[np.ndarray] = field(default_factory=list)
    changes: list[np.ndarray] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)

    @property
    def labels(self) -> list[int]:
        """The labels of the objects that have been on the map at any time, in ascending order."""
        if not self.class_names:
            return []
        counts_by_class = np.bincount(np.concatenate(self.changes)[:, CHANGE_CLASS])
        counts_from_label_1 = counts_by_class[LAST_OCCUPANCY_CLASS + 1 :]
        return (1 + np.flatnonzero(counts_from_label_1)).tolist()

    def save(self, folder: Path) -> None:
        """Write recording.npz into an episode's folder."""
        snapshots = self.snapshots
        changes = np.concatenate(self.changes)
        arrays = {
            "kinds": self.kinds,
            "targets": self.targets,
            "names": np.array([self.wanted, *self.class_names]),
            "mapped": np.array(self.mapped),
            "floor_levels_m": np.array(self.floor_levels_m),
            "poses": np.array(self.poses, np.float32),
            # Neighbouring cells follow each other, so the differences compress well and fast.
            "change_steps": np.diff(changes.T, prepend=np.int16(0)),
            "change_counts": np.array([len(step_changes) for step_changes in self.changes]),
            "step": np.array([snapshot.step for snapshot in snapshots]),
            "camera": np.array([snapshot.camera for snapshot in snapshots]),
            "ego": np.array([snapshot.ego for snapshot in snapshots]),
            "goal": np.array([snapshot.goal for snapshot in snapshots]),
            "plan": np.concatenate([snapshot.plan for snapshot in snapshots], dtype=np.float32),
            "heat": np.concatenate([snapshot.heat for snapshot in snapshots], dtype=np.float32),
            "sizes": np.array([(len(snapshot.plan), len(snapshot.heat)) for snapshot in snapshots]),
        }
        _save_compressed(folder / _FILE_NAME, arrays)


def has_recording(folder: Path) -> bool:
    """Return whether an episode's folder holds a recording."""
    return (folder / _FILE_NAME).exists()


def read_episode_recording(folder: Path) -> Recording:
    """Read the recording of an episode.

    Args:
        folder: the episode's folder, `episodes/EPISODE` in an evaluation.

    Returns:
        The recording.

    Raises:
        InputError: if recording.npz is missing or damaged.
    """
    path = folder / _FILE_NAME
    try:
        with np.load(path, allow_pickle=False) as arrays:
            wanted, *class_names = arrays["names"].tolist()
            changes = arrays["change_steps"].cumsum(axis=1, dtype=np.int16).T
            return Recording(
                kinds=arrays["kinds"],
                targets=arrays["targets"],
                mapped=bool(arrays["mapped"].item()),
                wanted=wanted,
                class_names=class_names,
                floor_levels_m=arrays.get("floor_levels_m", np.zeros(1)).tolist(),
                poses=list(arrays["poses"]),
                changes=_split(changes, arrays["change_counts"]),
                snapshots=_read_snapshots(arrays),
            )
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is missing or damaged. Run the evaluation again.") from None


def _read_snapshots(arrays: Mapping[str, np.ndarray]) -> list[Snapshot]:
    plan_sizes, heat_sizes = arrays["sizes"].T
    plans = _split(arrays["plan"], plan_sizes)
    heats = _split(arrays["heat"], heat_sizes)
    fields = zip(arrays["step"].tolist(), arrays["camera"], arrays["ego"], arrays["goal"], plans, heats)
    return [
        Snapshot(step=step, camera=camera, ego=ego, goal=goal, plan=plan, heat=heat)
        for step, camera, ego, goal, plan, heat in fields
    ]


def _split(joined: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    """Undo the concatenation of arrays with these lengths."""
    return np.split(joined, lengths.cumsum()[:-1])


def _save_compressed(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write the format of `np.savez_compressed`, with Intel's ISA-L, which is several times as fast as zlib."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=_COMPRESSION_LEVEL) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                compressor = isal_zlib.compressobj(_COMPRESSION_LEVEL, zlib.DEFLATED, -zlib.MAX_WBITS)
                # The attribute is private. A zipfile module that stopped using it would merely be slower.
                file._compressor = compressor  # type: ignore[attr-defined]
                np.save(file, np.ascontiguousarray(array))
