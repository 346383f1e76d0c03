"""Reading text and YAML files as people save them."""

from __future__ import annotations

import codecs
import os
from pathlib import Path
from typing import Any

import yaml

from mapper.errors import InputError

MAX_YAML_BYTES = 1_000_000


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text, since only the reader knows whether `no`, `010` or `1e6` is a word or a number."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def user_path(typed: str) -> Path:
    """With ~ as the home folder. `Path.expanduser` would raise on a name such as ~draft.yaml."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def parse_yaml(text: str, source: str) -> Any:
    """Mappings, lists and strings only; nothing in the text is ever run."""
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{source}: not a YAML text file.") from None


def read_text(path: Path, max_bytes: int = MAX_YAML_BYTES) -> str:
    """Takes UTF-8, UTF-16 and Windows-1252."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the {max_bytes:,} bytes that such a file may have.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def read_yaml_mapping(path: Path) -> dict[str, Any]:
    content = parse_yaml(read_text(path).replace("\N{NO-BREAK SPACE}", " ").expandtabs(4), str(path)) or {}
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of the form `key: value`.")
    return content
