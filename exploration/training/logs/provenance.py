"""What is needed to tell, later, how a run was made."""

from __future__ import annotations

import functools
import json
import platform
import subprocess
import sys
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path
from typing import Any

from mapper.io.atomic import write_atomically


def record_launch(run: Path, step: int, workers: int, config_text: str) -> None:
    """Add a numbered record to the run's `launches`, with the uncommitted changes beside it."""
    number = len(list(run.glob("launches/*.json"))) + 1
    # This package's checkout, and the one that the user works in.
    folders = (Path(__file__).parent, Path.cwd())
    roots = dict.fromkeys(_git(folder, "rev-parse", "--show-toplevel").decode().strip() for folder in folders)
    stem = run / "launches" / f"{number:03d}"
    record = {
        "time": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "step": step,
        "command": sys.argv,
        "folder": str(Path.cwd()),
        "host": platform.node(),
        "workers": workers,
        "python": platform.python_version(),
        "repositories": [
            _repository(Path(root), Path(f"{stem}-{i}.diff")) for i, root in enumerate(filter(None, roots))
        ],
        "packages": _packages(),
        "config": config_text,
    }
    write_atomically(stem.with_suffix(".json"), json.dumps(record, indent=2) + "\n")


@functools.cache
def _packages() -> dict[str, str]:
    headings = (one.metadata for one in metadata.distributions())
    return dict(sorted((str(one["Name"]), str(one["Version"])) for one in headings))


def _repository(root: Path, diff_path: Path) -> dict[str, Any]:
    diff = _git(root, "diff", "--no-ext-diff", "--no-textconv", "--no-color", "HEAD")
    if diff:
        write_atomically(diff_path, diff)
    untracked = _git(root, "ls-files", "-z", "--others", "--exclude-standard", "--directory").decode(errors="replace")
    return {
        "path": str(root),
        "commit": _git(root, "rev-parse", "--verify", "HEAD").decode().strip(),
        "diff": diff_path.name if diff else None,
        "untracked": untracked.split("\0")[:-1],
    }


def _git(folder: Path, *words: str) -> bytes:
    """Nothing where there is no git, or no repository."""
    try:
        return subprocess.run(["git", *words], cwd=folder, capture_output=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return b""
