"""Keyword arguments for a Gymnasium environment, which a config holds as YAML text such as "{port: 2000}"."""

from __future__ import annotations

from typing import Any

from mapper.io.yaml_files import parse_yaml


def keyword_arguments(text: str) -> dict[str, Any]:
    """Return the keyword arguments that a YAML text gives. An empty text gives none.

    Raises:
        ValueError: If the text is not a mapping whose keys are Python names.
    """
    if not text.strip():
        return {}
    content = parse_yaml(text, "keyword arguments", typed=True)
    if not isinstance(content, dict) or not all(isinstance(name, str) and name.isidentifier() for name in content):
        raise ValueError(f"{text!r:.80} is not a mapping of keyword arguments.")
    return content


def are_keyword_arguments(text: str) -> bool:
    """Return whether `keyword_arguments` accepts the text."""
    try:
        keyword_arguments(text)
    except ValueError:
        return False
    return True
