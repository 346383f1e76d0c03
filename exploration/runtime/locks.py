"""Keeping a second process out of a folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mapper.errors import InputError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create a folder if need be, and hold its lock during the block. The lock is freed however the process ends.

    Raises:
        InputError: If another process holds the lock, or if the folder is read-only.
    """
    folder.mkdir(parents=True, exist_ok=True)
    lock_file = folder / ".lock"
    # Our own lock file is always empty. Locking one that has content would empty it.
    if lock_file.is_file() and lock_file.stat().st_size > 0:
        raise InputError(f"{lock_file} is another program's file. Move it away, or choose another --out.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder} is read-only. Choose another --out.")

    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder} is in use by another process. Stop that one, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()
