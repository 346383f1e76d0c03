"""Reading what a run has logged."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path


def read_entries(run: Path) -> list[dict[str, float]]:
    """Of metrics.jsonl. A line that a crash has cut short is left out."""
    path, entries = run / "metrics.jsonl", []
    for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path.exists() else []:
        with suppress(ValueError):
            entries.append(json.loads(line))
    return [entry for entry in entries if isinstance(entry, dict) and "step" in entry]
