"""tools/check_gpu.py, without a GPU."""

import importlib
import os
import re
import subprocess
import sys
import time
from functools import partial

import pytest
import tomllib

from tests.support.worlds import ROOT


@pytest.fixture
def tool(monkeypatch):
    """Return a function that imports a module of the tool. What the tool does to the paths is undone afterwards."""
    monkeypatch.syspath_prepend(ROOT / "tools")
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    return importlib.import_module


def test_a_dry_run_passes_every_stage_and_prints_speeds(tmp_path):
    # The limit is long because this machine may be busy, and may have to compile the kernels.
    command = [sys.executable, ROOT / "tools/check_gpu.py", "--dry-run", "--seconds", "1100"]
    environment = dict(os.environ)
    if "NUMBA_CACHE_DIR" in environment:
        environment["NUMBA_CACHE_DIR"] = str(ROOT / environment["NUMBA_CACHE_DIR"])
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    expected = {"machine", "nccl", "cuda tests"}
    for agent in ("flat", "hierarchical"):
        expected |= {f"{agent}, 1 worker", f"{agent}, 2 workers", f"{agent} outputs", f"{agent} checkpoints"}
    assert set(re.findall(r"^passed +\d+ s  (.*?):", result.stdout, re.MULTILINE)) == expected
    for stage, runs in (("whole run", 4), ("environment", 4), ("flat_update", 2), ("global_update", 2)):
        assert re.search(rf"^{stage}( +[\d,]+){{{runs}}}$", result.stdout, re.MULTILINE), stage
    assert not list(tmp_path.iterdir())


def test_the_check_goes_on_after_an_error_and_a_crash_and_ends_with_status_1(tool, monkeypatch, capsys):
    stages = {"error": partial(int, "x"), "crash": partial(os._exit, 7), "sound": partial(str, "all is well")}
    monkeypatch.setattr(tool("gpu_check.plan"), "plan_stages", lambda scratch, dry_run: stages)
    monkeypatch.setattr(sys, "argv", ["check_gpu.py"])
    assert tool("check_gpu").main() == 1
    assert [re.sub(r" +\d+ s ", "", line) for line in capsys.readouterr().out.splitlines()[-3:]] == [
        "FAILED error: ValueError: invalid literal for int() with base 10: 'x'",
        "FAILED crash: its process ended with status 7",
        "passed sound: all is well",
    ]


def test_stages_that_hang_are_stopped(tool):
    stages = dict.fromkeys(("first", "second"), partial(time.sleep, 10_000))
    outcomes = tool("gpu_check.runner").run_stages(stages, deadline=time.monotonic() + 0.5)
    assert [(outcome.passed, outcome.remark[:13]) for outcome in outcomes] == [(False, "stopped after")] * 2


def test_outputs_that_differ_between_devices_fail_the_check(tool, monkeypatch):
    stages = tool("gpu_check.stages")
    open_agent = stages.open_agent
    agents = []

    def open_with_a_fault(*arguments):
        config, agent = open_agent(*arguments)
        if agents:  # Only the second agent, which is the CPU's copy, gets the fault.
            agent.networks["flat"].critic.bias.data += 0.1
        agents.append(agent)
        return config, agent

    monkeypatch.setattr(stages, "open_agent", open_with_a_fault)
    with pytest.raises(stages.CheckFailed, match="flat network's outputs differ"):
        stages.compare_outputs("pointnav_ddppo", "cpu")


def test_missing_packages_are_named_with_a_command_that_fetches_their_wheels(tool, monkeypatch, capsys):
    for module in ("yacs", "cv2"):
        monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(sys, "argv", ["check_gpu.py"])
    assert tool("check_gpu").main() == 2
    assert re.search(r"pip download .* opencv-python-headless==[\d.]+ yacs==[\d.]+\n", capsys.readouterr().err)


def test_the_check_looks_for_every_dependency_and_has_a_version_for_each(tool):
    packages = tool("gpu_check.packages")
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {re.match(r"[\w-]+", dependency)[0] for dependency in dependencies} <= packages.MODULES.keys()
    instructions = packages.download_instructions(list(packages.MODULES), ROOT / "requirements.txt").lower()
    assert all(f" {package}==" in instructions for package in packages.MODULES)
