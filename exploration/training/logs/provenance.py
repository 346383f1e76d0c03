"""Recording how a run was started: its command, its config, the packages' versions and the state of the code."""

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

_GIT_TIMEOUT_S = 60


def record_launch(run: Path, step: int, num_workers: int, config_text: str) -> None:
    """Add a numbered record to the run's `launches` folder, with any uncommitted changes to the code beside it.

    Args:
        run: The run's folder.
        step: The step from which this launch goes on.
        num_workers: The number of workers in this launch.
        config_text: The config, as YAML.
    """
    folder = run / "launches"
    number = len(list(folder.glob("*.json"))) + 1
    repositories = [
        _describe_repository(root, diff_path=folder / f"{number:03d}-{index}.diff")
        for index, root in enumerate(_repository_roots())
    ]
    record = {
        "time": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "step": step,
        "command": sys.argv,
        "folder": str(Path.cwd()),
        "host": platform.node(),
        "workers": num_workers,
        "python": platform.python_version(),
        "repositories": repositories,
        "packages": _package_versions(),
        "config": config_text,
    }
    write_atomically(folder / f"{number:03d}.json", json.dumps(record, indent=2) + "\n")


@functools.cache
def _package_versions() -> dict[str, str]:
    packages = [distribution.metadata for distribution in metadata.distributions()]
    return dict(sorted((str(package["Name"]), str(package["Version"])) for package in packages))


def _repository_roots() -> list[Path]:
    """Return the git checkout that holds this package and the one that the user works in, as far as they exist."""
    roots = []
    for folder in (Path(__file__).parent, Path.cwd()):
        root = _git(folder, "rev-parse", "--show-toplevel").decode().strip()
        if root and Path(root) not in roots:
            roots.append(Path(root))
    return roots


def _describe_repository(root: Path, diff_path: Path) -> dict[str, Any]:
    """Return a checkout's commit and untracked files, and write its uncommitted changes, if any, to `diff_path`."""
    diff = _git(root, "diff", "--no-ext-diff", "--no-textconv", "--no-color", "HEAD")
    if diff:
        write_atomically(diff_path, diff)
    untracked = _git(root, "ls-files", "-z", "--others", "--exclude-standard", "--directory").decode(errors="replace")
    return {
        "path": str(root),
        "commit": _git(root, "rev-parse", "--verify", "HEAD").decode().strip(),
        "diff": diff_path.name if diff else None,
        "untracked": [name for name in untracked.split("\0") if name],
    }


def _git(folder: Path, *arguments: str) -> bytes:
    """Run git in a folder and return what it prints, or nothing if there is no git or no repository."""
    try:
        result = subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, check=True, timeout=_GIT_TIMEOUT_S
        )
    except (OSError, subprocess.SubprocessError):
        return b""
    return result.stdout
