"""Reading the numbers that a training run has logged."""

from __future__ import annotations

import json
from pathlib import Path


def read_entries(run: Path) -> list[dict[str, float]]:
    """Return the entries of a run's metrics.jsonl, oldest first, or none if it has no such file.

    Each entry maps "step" and the names of the logged numbers to their values. A line that is no such entry, as one
    that a crash has cut short, is left out. So is a value that is no number.
    """
    path = run / "metrics.jsonl"
    if not path.exists():
        return []
    entries = []
    for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        try:
            entry = json.loads(line)
        except ValueError:
            continue
        if isinstance(entry, dict):
            numbers = {name: value for name, value in entry.items() if isinstance(value, (int, float))}
            if "step" in numbers:
                entries.append(numbers)
    return entries
