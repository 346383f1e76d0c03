"""A cache on disk for arrays that are too large to unpack for each episode, and are mapped into memory instead.

An entry is one file: a run of .npy files, of which the first holds the others' names, and then a checksum of it all.
"""

from __future__ import annotations

import io
import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Callable

import numpy as np
from isal.isal_zlib import crc32

from exploration.runtime.cache import Arrays, cache_path
from mapper.io.atomic import write_atomically

#: When the entries take more than this, those that have gone unused for longest are deleted.
MAX_CACHE_BYTES = 20_000_000_000

_SUFFIX = ".arrays"
# An .npy file's header is a multiple of this long, so each array starts on a cache line if its .npy file does.
_ALIGNMENT_BYTES = 64
_CHECKSUM_BYTES = 4


def cached_mapped(source: Path, recipe: str, make: Callable[[], Arrays]) -> Arrays:
    """Return arrays like `cached`, but mapped from an uncompressed file. Writing to them does not change that."""
    path = cache_path(source, recipe).with_suffix(_SUFFIX)
    with suppress(OSError, ValueError):
        return _map(path)

    arrays = make()
    with suppress(OSError, ValueError):
        _make_room(path.parent, sum(array.nbytes for array in arrays.values()))
        write_atomically(path, _pieces(arrays), shared=True)
        return _map(path, is_new=True)
    return arrays


def _pieces(arrays: Arrays) -> Iterator[memoryview]:
    """Yield the contents of an entry, without copying the arrays."""
    checksum = 0
    for array in (np.array(list(arrays)), *arrays.values()):
        array = np.asarray(array, order="C")
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
        padding = memoryview(bytes(-array.nbytes % _ALIGNMENT_BYTES))
        for piece in (header.getbuffer(), array.reshape(-1).view(np.uint8).data, padding):
            checksum = crc32(piece, checksum)
            yield piece
    yield memoryview(checksum.to_bytes(_CHECKSUM_BYTES, "little"))


def _map(path: Path, is_new: bool = False) -> Arrays:
    """Return the arrays of an entry, and note that it has been used.

    A new entry is not checked, since that would bring it into memory while the arrays that it was made of are there.

    Raises:
        ValueError: If it is damaged. Kernels check no index, so a damaged array could crash them.
    """
    with path.open("rb") as file:
        contents = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    checksum = int.from_bytes(contents[-_CHECKSUM_BYTES:], "little")
    if not is_new and crc32(memoryview(contents)[:-_CHECKSUM_BYTES]) != checksum:
        raise ValueError(f"{path} is damaged.")
    with suppress(OSError):
        os.utime(path)
    return {name: _next_array(contents) for name in _next_array(contents).tolist()}


def _next_array(contents: mmap.mmap) -> np.ndarray:
    """Return the array at the current position in an entry, and move on to the next."""
    np.lib.format.read_magic(contents)
    shape, _, dtype = np.lib.format.read_array_header_1_0(contents)
    array = np.frombuffer(contents, dtype, count=int(np.prod(shape)), offset=contents.tell()).reshape(shape)
    contents.seek(array.nbytes + -array.nbytes % _ALIGNMENT_BYTES, io.SEEK_CUR)
    return array


def _make_room(folder: Path, needed_bytes: int) -> None:
    """Delete the entries that have gone unused for longest, until a new one fits. Whoever has one mapped keeps it."""
    entries = []
    # A process that is killed while it writes an entry leaves its temporary file behind.
    for path in (*folder.glob(f"*{_SUFFIX}"), *folder.glob(f".*{_SUFFIX}.*.partial")):
        with suppress(FileNotFoundError):  # another process may be deleting it
            entries.append((path.stat(), path))
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime_ns, reverse=True):
        needed_bytes += status.st_size
        if needed_bytes > MAX_CACHE_BYTES:
            path.unlink(missing_ok=True)
