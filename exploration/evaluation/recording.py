"""What pictures of an episode are made from, and its file. All of it is in the frame of the scene's grid."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from isal import isal_zlib

from mapper.errors import InputError
from mapper.grid.occupancy import PREDICTED_OCCUPIED

_FILE = "recording.npz"
#: In a change, higher classes are this plus an object's label.
LAST_PLAIN_CLASS = PREDICTED_OCCUPIED


@dataclass(frozen=True)
class Snapshot:
    """What the agent saw after `step` actions, and what it was up to.

    `camera` is RGB, or 255 / (1 + depth) with 0 for no reading. `ego` holds the classes of the egocentric map.
    `plan` is [point, (x, y)], `heat` is [place, (x, y, side_m, weight)], and `goal` is NaN if there is none.
    """

    step: int
    camera: np.ndarray
    ego: np.ndarray
    goal: np.ndarray
    plan: np.ndarray
    heat: np.ndarray


@dataclass
class Recording:
    """`kinds` [y, x] are the true ones. `poses` and `changes` have an entry per step, from the start on: each robot's
    true and estimated pose, and the cells [cell, (x, y, class)] whose class on the agent's map changed.

    For an agent that shows no map (`mapped` is false), the changes are the cells that came into view. A team's
    snapshots are its first robot's. `targets` are [target, (x, y)], and `wanted` is what they are.
    """

    kinds: np.ndarray
    targets: np.ndarray
    mapped: bool
    wanted: str = "goal"
    class_names: Sequence[str] = ()
    poses: list[np.ndarray] = field(default_factory=list)
    changes: list[np.ndarray] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)

    @property
    def labels(self) -> list[int]:
        """Those that have been on the map."""
        counts = np.bincount(np.concatenate(self.changes)[:, 2]) if self.class_names else np.zeros(0)
        return (1 + np.flatnonzero(counts[LAST_PLAIN_CLASS + 1 :])).tolist()

    def save(self, folder: Path) -> None:
        changes, shots = np.concatenate(self.changes), self.snapshots
        arrays = {
            "kinds": self.kinds,
            "targets": self.targets,
            "names": np.array([self.wanted, *self.class_names]),
            "mapped": np.array(self.mapped),
            "poses": np.array(self.poses, np.float32),
            # Neighbours follow each other, so the differences compress well and fast.
            "change_steps": np.diff(changes.T, prepend=np.int16(0)),
            "change_counts": np.array([len(one) for one in self.changes]),
            **{name: np.array([getattr(one, name) for one in shots]) for name in ("step", "camera", "ego", "goal")},
            **{
                name: np.concatenate([getattr(one, name) for one in shots], dtype=np.float32)
                for name in ("plan", "heat")
            },
            "sizes": np.array([(len(one.plan), len(one.heat)) for one in shots]),
        }
        with zipfile.ZipFile(folder / _FILE, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    # The same format, several times as fast. A zipfile without this attribute would merely be slower.
                    file._compressor = isal_zlib.compressobj(1, zlib.DEFLATED, -zlib.MAX_WBITS)  # type: ignore[attr-defined]
                    np.save(file, np.ascontiguousarray(array))


def has_recording(folder: Path) -> bool:
    return (folder / _FILE).exists()


def read_episode_recording(folder: Path) -> Recording:
    try:
        with np.load(folder / _FILE, allow_pickle=False) as file:
            changes = _split(file["change_steps"].cumsum(axis=1, dtype=np.int16).T, file["change_counts"])
            plans, heats = map(_split, (file["plan"], file["heat"]), file["sizes"].T)
            shots = map(Snapshot, file["step"].tolist(), file["camera"], file["ego"], file["goal"], plans, heats)
            mapped, (wanted, *names), poses = bool(file["mapped"].item()), file["names"].tolist(), list(file["poses"])
            return Recording(file["kinds"], file["targets"], mapped, wanted, names, poses, changes, list(shots))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{folder / _FILE} is missing or damaged. Run the evaluation again.") from None


def _split(joined: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    return np.split(joined, counts.cumsum()[:-1])
