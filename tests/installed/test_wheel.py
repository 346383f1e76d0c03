"""The installed command, outside the checkout. `make test-habitat` installs the wheel for it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import exploration
from tests.support.worlds import TINY

PACKAGE = Path(exploration.__file__).parent
pytestmark = pytest.mark.skipif("site-packages" not in PACKAGE.parts, reason="needs the wheel: `make test-habitat`")


def explore(folder, *words):
    """Run the installed `explore` in a folder, with nothing of the checkout on the path."""
    command = [Path(sys.executable).with_name("explore"), *map(str, words)]
    return subprocess.run(command, cwd=folder, env={**os.environ, "PYTHONPATH": ""}, check=True)


def test_it_trains_evaluates_a_shipped_agent_and_writes_a_report(tmp_path):
    explore(tmp_path, "train", "occant_depth", "--out", "run", *TINY)
    explore(tmp_path, "eval", "occant_depth", "--out", "test", "--scenes", "generated:val/0", "--steps", 200)
    explore(tmp_path, "viz", "test", "--no-video")
    assert (tmp_path / "run/checkpoints/latest.pt").is_file()
    assert json.loads((tmp_path / "test/summary.json").read_text())["metrics"]["coverage"]["mean"] > 0.3
    assert "<script" in (tmp_path / "test/report.html").read_text(encoding="utf-8")
