"""A cache on disk for arrays that are slow to compute from a file, such as the floor plan of a mesh."""

from __future__ import annotations

import hashlib
import io
import os
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Callable

import numpy as np

from mapper.io.atomic import write_atomically

#: Arrays by name, as an .npz file holds them.
Arrays = dict[str, np.ndarray]
_KEY_DIGITS = 32
# zipfile raises a RuntimeError if damage makes an entry look encrypted, or packed in an unknown way.
_UNREADABLE = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def user_cache_folder() -> Path:
    """Return the folder in which programs keep this user's caches: `XDG_CACHE_HOME`, or else ~/.cache."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def cached(source: Path, recipe: str, make: Callable[[], Arrays]) -> Arrays:
    """Return arrays from the cache, or compute and store them. A cache that cannot be read or written costs only time.

    Args:
        source: The file that the arrays are computed from. They are computed anew when its size or its time changes.
        recipe: A text that names everything else that the arrays depend on, such as settings and a version number.
        make: Computes the arrays.
    """
    path = cache_path(source, recipe)
    with suppress(*_UNREADABLE), path.open("rb") as file:
        return dict(np.load(file, allow_pickle=False))

    arrays = make()
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)  # type: ignore[arg-type]
    with suppress(OSError):
        write_atomically(path, buffer.getvalue(), shared=True)
    return arrays


def cache_path(source: Path, recipe: str) -> Path:
    """Return the file in which the cache keeps what a recipe gives for a source, as that is at present."""
    status = source.stat()
    identity = f"{source.resolve()} {status.st_size} {status.st_mtime_ns} {recipe}"
    key = hashlib.sha256(os.fsencode(identity)).hexdigest()[:_KEY_DIGITS]
    return user_cache_folder() / "active-exploration" / f"{key}.npz"
