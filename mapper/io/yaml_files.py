"""Reading text and YAML files as people save them."""

from __future__ import annotations

import codecs
import os
from pathlib import Path
from typing import Any

import yaml

from mapper.errors import InputError

MAX_YAML_BYTES, MAX_YAML_VALUES, MAX_YAML_DEPTH = 1_000_000, 50_000, 30


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text, since only the reader knows whether `no`, `010` or `1e6` is a word or a number."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth, self._values, self._sizes = 0, 0, dict[int, int]()

    def compose_node(self, parent: Any, index: Any) -> Any:
        """An alias counts as all that it stands for, since a few of them can make a small file a huge one."""
        before, mark = self._values, self.peek_event().start_mark
        self._depth += 1
        if self._depth > MAX_YAML_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"it is nested more than {MAX_YAML_DEPTH} deep", problem_mark=mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        self._values = before + self._sizes.setdefault(id(node), self._values - before + 1)
        if self._values > MAX_YAML_VALUES:
            problem = f"it has more than {MAX_YAML_VALUES:,} values, counting those that its aliases stand for"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in keys:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            keys.add(key.value)
        # BaseLoader knows nothing of merges, which configs use to share lines.
        merged = [one for key, value in node.value if key.value == "<<" for one in _mappings(value)]
        own = yaml.MappingNode(node.tag, [pair for pair in node.value if pair[0].value != "<<"])
        inherited = {key: value for one in merged[::-1] for key, value in self.construct_object(one, True).items()}
        return {**inherited, **super().construct_mapping(own, deep)}


def _mappings(node: yaml.Node) -> list[yaml.Node]:
    nodes = node.value if isinstance(node, yaml.SequenceNode) else [node]
    if not all(isinstance(one, yaml.MappingNode) for one in nodes):
        raise yaml.MarkedYAMLError(problem="<< must be followed by a section", problem_mark=node.start_mark)
    return nodes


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
