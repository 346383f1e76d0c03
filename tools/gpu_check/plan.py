"""The stages of the check in their order, and the table of speeds that its training runs give."""

from __future__ import annotations

import importlib
from functools import partial
from pathlib import Path
from statistics import mean

from tabulate import tabulate

from exploration.runtime.log_entries import read_entries
from gpu_check.runner import Stage

_CONFIGS = {"flat": "pointnav_ddppo", "hierarchical": "occant_depth"}


def plan_stages(scratch: Path, dry_run: bool) -> dict[str, Stage]:
    """Return the stages by name. They write below `scratch`."""
    device = "cpu" if dry_run else "cuda"
    stages = {"machine": _stage("describe_machine", device)}
    for kind, config in _CONFIGS.items():
        for workers, label in ((1, "1 worker"), (2, "2 workers")):
            name = f"{kind}, {label}"
            stages[name] = _stage("train_agent", config, scratch / "runs" / name, device, workers, dry_run)
    stages["nccl"] = _stage("average_gradients", device)
    for kind, config in _CONFIGS.items():
        stages[f"{kind} outputs"] = _stage("compare_outputs", config, device)
        stages[f"{kind} checkpoints"] = _stage("exchange_checkpoints", config, scratch / kind, device)
    stages["cuda tests"] = _stage("run_cuda_tests", scratch / "pytest", device)
    return stages


def speed_table(scratch: Path) -> str:
    """Return a table of the steps per second of each training run below `scratch`, in all and by stage of a step."""
    speeds: dict[str, dict[str, float]] = {}
    for run in sorted(scratch.glob("runs/*")):
        entries = read_entries(run)[1:]  # The first entry includes loading the kernels and starting CUDA.
        if entries:
            speeds[run.name] = _steps_per_second(entries)
    if not speeds:
        return "No speeds were measured."
    row_names = dict.fromkeys(name for column in speeds.values() for name in column)
    rows = [[name, *(column.get(name) for column in speeds.values())] for name in row_names]
    caption = "Steps a second: of all workers for the whole run, and of one worker if it did nothing but that stage."
    return f"{caption}\n\n{tabulate(rows, ['stage', *speeds], floatfmt=',.0f')}"


def _steps_per_second(entries: list[dict[str, float]]) -> dict[str, float]:
    """Return a run's speed in all and by stage, from log entries that each cover equally many steps."""
    speeds = {"whole run": 1 / mean(1 / entry["fps"] for entry in entries)}
    timers = {name for entry in entries for name in entry if name.startswith("time_ms/")}
    for timer in sorted(timers):
        milliseconds = mean(entry.get(timer, 0) for entry in entries)
        speeds[timer.removeprefix("time_ms/")] = 1000 / milliseconds
    return speeds


def _stage(function_name: str, *arguments: object) -> Stage:
    """Return a stage that calls a function of `gpu_check.stages`.

    The function is looked up by name, so that torch is imported only in the child process. A broken installation then
    fails like any other stage.
    """
    return partial(_call_stage, function_name, *arguments)


def _call_stage(function_name: str, *arguments: object) -> str:
    function = getattr(importlib.import_module("gpu_check.stages"), function_name)
    return function(*arguments)
