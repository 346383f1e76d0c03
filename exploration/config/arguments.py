"""Keyword arguments for code that is not ours, from YAML text."""

from __future__ import annotations

from typing import Any

from mapper.io.yaml_files import parse_yaml


def keyword_arguments(text: str) -> dict[str, Any]:
    """Raises ValueError unless the text is a mapping from names."""
    content = parse_yaml(text, "keyword arguments", typed=True) if text.strip() else {}
    if not (isinstance(content, dict) and all(isinstance(name, str) and name.isidentifier() for name in content)):
        raise ValueError
    return content


def are_keyword_arguments(*texts: str) -> bool:
    try:
        return all(keyword_arguments(text) is not None for text in texts)
    except ValueError:
        return False
