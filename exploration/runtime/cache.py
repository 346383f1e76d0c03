"""Arrays that are slow to work out from a file, kept on disk until that file changes."""

from __future__ import annotations

import hashlib
import io
import os
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Callable

import numpy as np

from mapper.io.atomic import write_atomically

Arrays = dict[str, np.ndarray]


def cached(source: Path, recipe: str, make: Callable[[], Arrays]) -> Arrays:
    """`recipe` names all else that the result depends on. A cache that cannot be read or written costs only time."""
    status = source.stat()
    key = hashlib.sha256(os.fsencode(f"{source.resolve()} {status.st_size} {status.st_mtime_ns} {recipe}"))
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = home / "active-exploration" / f"{key.hexdigest()[:32]}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path, allow_pickle=False) as stored:
        return dict(stored)
    arrays, buffer = make(), io.BytesIO()
    np.savez_compressed(buffer, **arrays)  # type: ignore[arg-type]
    with suppress(OSError):
        write_atomically(path, buffer.getvalue(), shared=True)
    return arrays
