"""Keyword arguments for code that is not ours, from YAML text."""

from __future__ import annotations

import re
from typing import Any

import yaml


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number, which YAML 1.1 does not, and refuses aliases, which can make a small text huge."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError
        return super().compose_node(parent, index)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def keyword_arguments(text: str) -> dict[str, Any]:
    """Raises ValueError unless the text is a mapping from names."""
    try:
        content = yaml.load(text, _Loader) if text.strip() else {}
    except (yaml.YAMLError, RecursionError):
        raise ValueError from None
    if not (isinstance(content, dict) and all(isinstance(name, str) and name.isidentifier() for name in content)):
        raise ValueError
    return content


def are_keyword_arguments(*texts: str) -> bool:
    try:
        return all(keyword_arguments(text) is not None for text in texts)
    except ValueError:
        return False
