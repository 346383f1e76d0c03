"""Reading users' text files, with a size limit and with errors that name the file.

Plain text is UTF-8, with or without a byte-order mark and with any line ending. YAML and JSON are handed to their
parsers as bytes, because those parsers also recognise UTF-16.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from mapper.errors import InputError

#: The default limit on a file's size. Configs and map descriptions are far smaller.
MAX_TEXT_BYTES = 1_000_000


def read_bytes(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """Return the content of a file.

    Raises:
        InputError: If the file cannot be read, or is larger than `max_bytes`.
    """
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the {max_bytes:,} bytes that such a file may have.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Return the text of a UTF-8 file, without its byte-order mark. Line endings are left as they are.

    Raises:
        InputError: If the file cannot be read, is larger than `max_bytes`, or is not UTF-8.
    """
    try:
        return read_bytes(path, max_bytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text ({error.reason}). Save the file as UTF-8.") from None


def parse_json(content: bytes, path: Path) -> Any:
    """Return the value in the `content` of the JSON file at `path`.

    Raises:
        InputError: If it is not JSON. The message gives the line and the column of a mistake.
    """
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: damaged, or not JSON: {error}.") from None
