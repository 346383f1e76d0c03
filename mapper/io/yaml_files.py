"""The project's one YAML loader. It never runs code, and a small file cannot make it take much time or memory."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from mapper.errors import InputError
from mapper.io.text_files import read_bytes

MAX_YAML_VALUES = 50_000
MAX_YAML_DEPTH = 30


class _Loader(yaml.SafeLoader):
    """PyYAML's safe loader, which also refuses repeated keys and documents that are too deep or too large."""

    def __init__(self, document: str | bytes, typed: bool) -> None:
        super().__init__(document)
        if not typed:
            # Without constructors, PyYAML builds nothing but strings, lists and dicts.
            self.yaml_constructors = {}  # type: ignore[misc]
        self._depth = 0
        self._num_values = 0
        #: How many values each finished node stands for, itself included.
        self._node_sizes: dict[yaml.Node | None, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Read the next node. An alias counts as all that it stands for, since a few can make a small file huge."""
        event = self.peek_event()
        if self._depth >= MAX_YAML_DEPTH:
            raise _error_at(event, f"it is nested more than {MAX_YAML_DEPTH} deep")

        values_before = self._num_values
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1

        if not isinstance(event, yaml.AliasEvent):
            self._num_values += 1
            self._node_sizes[node] = self._num_values - values_before
        elif node in self._node_sizes:
            self._num_values += self._node_sizes[node]
        else:
            raise _error_at(event, f"the alias *{event.anchor} is recursive")
        if self._num_values > MAX_YAML_VALUES:
            problem = f"it has more than {MAX_YAML_VALUES:,} values, counting those that its aliases stand for"
            raise _error_at(event, problem)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Read the next mapping, and refuse a repeated key, of which PyYAML would silently keep the last."""
        node = super().compose_mapping_node(anchor)
        names = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in names:
                    raise _error_at(key, f"{key.value} is given twice")
                names.add(key.value)
        return node


# People write numbers such as 1e-3, which YAML 1.1 takes for text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def _error_at(place: Any, problem: str) -> yaml.MarkedYAMLError:
    """Return an error that points to where a parser event or a node begins."""
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)


def parse_yaml(document: str | bytes, source: str, typed: bool = False) -> Any:
    """Return the content of a YAML document.

    Args:
        document: The text, or its bytes in UTF-8 or in UTF-16 with a byte-order mark.
        source: What error messages call the document, such as its file's name.
        typed: Whether to turn scalars into numbers, booleans and None. By default they all stay strings, since only
            the caller knows whether `no`, `010` or `1e6` is a word or a number.

    Raises:
        InputError: If the document cannot be decoded or parsed. The message gives the source and the cause.
    """
    loader: Any = partial(_Loader, typed=typed)
    try:
        return yaml.load(document, loader)
    except yaml.reader.ReaderError as error:
        cause = f"{error.reason} at position {error.position}"
        raise InputError(f"{source}: not a YAML text file ({cause}). Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = " Use spaces in place of tabs." if repr("\t") in str(error.problem) else ""
        raise InputError(f"{source}{line}: not valid YAML: {error.problem}.{advice}") from None
    except (ValueError, RecursionError) as error:  # such as a date that does not exist
        raise InputError(f"{source}: not valid YAML: {error}.") from None


def read_yaml_mapping(path: Path) -> dict[str, Any]:
    """Return the `key: value` lines of a YAML file, with every scalar as a string. An empty file has none.

    Raises:
        InputError: If the file cannot be read or parsed, or holds something other than a mapping.
    """
    content = parse_yaml(read_bytes(path), str(path)) or {}
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of the form `key: value`.")
    return content
