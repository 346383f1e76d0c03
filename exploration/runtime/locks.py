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
    """Lock a folder for the block, or raise an InputError. The lock is freed however its process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock_file = folder / ".lock"
    if lock_file.is_file() and lock_file.stat().st_size:  # ours is always empty, and locking would empty this one
        raise InputError(f"{lock_file} is another program's file. Move it away, or choose another --out.")
    lock = FileLock(lock_file)
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder} is read-only. Choose another --out.")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder} is in use by another process. Stop that one, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()
