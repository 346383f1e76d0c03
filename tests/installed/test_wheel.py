"""The installed command, outside the checkout. `make test-habitat` installs the wheel for it."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import exploration
from tests.support.worlds import ROOT, TINY

PACKAGE = Path(exploration.__file__).parent
PACKAGE_NAMES = ("exploration", "mapper", "policies")
OPTIONAL_LIBRARIES = ("habitat_sim", "pettingzoo", "rosbags")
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


def files_of_packages(folder):
    paths = (path for name in PACKAGE_NAMES for path in (folder / name).rglob("*"))
    return {path.relative_to(folder) for path in paths if path.is_file() and "__pycache__" not in path.parts}


def test_this_python_can_import_every_module():
    for path in sorted(files_of_packages(PACKAGE.parent)):
        if path.suffix == ".py" and path.stem != "__main__":
            try:
                importlib.import_module(".".join(path.with_suffix("").parts).removesuffix(".__init__"))
            except ModuleNotFoundError as error:
                if error.name.partition(".")[0] not in OPTIONAL_LIBRARIES:
                    raise


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git clone")
def test_installing_from_a_git_url_gives_the_wheels_configs_weights_and_pages(tmp_path):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-deps", "--target", tmp_path]
    subprocess.run([*install, f"git+{ROOT.as_uri()}"], check=True)
    not_committed = files_of_packages(PACKAGE.parent) - files_of_packages(tmp_path)
    assert not {path for path in not_committed if path.suffix != ".py"}
    assert (tmp_path / "exploration/weights/occant_depth.pt").is_file()
