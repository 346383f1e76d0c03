"""Writing files so that neither a crash nor a full disk spoils what was there."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, data: bytes | str, shared: bool = False) -> None:
    """`shared` is for a file that several processes may write at once."""
    write_together({path: data}, shared)


def write_together(files: Mapping[Path, bytes | str], shared: bool = False) -> None:
    """None is replaced until all have been written."""
    temporaries = {path: path.with_name(f".{path.name}{f'.{os.getpid()}' * shared}.partial") for path in files}
    try:
        for path, data in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporaries[path].open("wb") as file:
                file.write(data.encode() if isinstance(data, str) else data)
                file.flush()
                os.fsync(file.fileno())
        for path, temporary in temporaries.items():
            temporary.replace(path)
    except OSError as error:  # a full disk names no file, and the user does not know the temporary one
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        for temporary in temporaries.values():
            with suppress(OSError):
                temporary.unlink()
