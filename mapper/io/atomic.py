"""Writing files atomically, so that neither a crash nor a full disk damages what was there before."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Union

#: What a file is to hold. Text is written as UTF-8, and an iterator yields the pieces of a file too large to copy.
Content = Union[bytes, str, Iterator[memoryview]]


def write_atomically(path: Path, data: Content, shared: bool = False) -> None:
    """Replace a file as a whole or not at all. Missing folders are created.

    Args:
        path: The file to write.
        data: Its content.
        shared: Set this if several processes may write the file at once. Each then uses its own temporary file.
    """
    write_together({path: data}, shared)


def write_together(files: Mapping[Path, Content], shared: bool = False) -> None:
    """Write several files like `write_atomically`, and replace none of them until all have been written."""
    suffix = f".{os.getpid()}.partial" if shared else ".partial"
    temporaries = {path: path.with_name(f".{path.name}{suffix}") for path in files}
    try:
        for path, data in files.items():
            _write_to_disk(temporaries[path], data)
        for path, temporary in temporaries.items():
            temporary.replace(path)
    except OSError as error:
        # A full disk names no file, and the user would not recognise the temporary one.
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        for temporary in temporaries.values():
            with suppress(OSError):
                temporary.unlink()


def _write_to_disk(path: Path, data: Content) -> None:
    """Write a file, and wait until the disk has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        if isinstance(data, Iterator):
            file.writelines(data)
        else:
            file.write(data.encode() if isinstance(data, str) else data)
        file.flush()
        os.fsync(file.fileno())
