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
    """Return the steps a second of each training run that has logged any, in all and by stage."""
    speeds: dict[str, dict[str, float]] = {}
    for run in sorted(scratch.glob("runs/*")):
        # The first entry includes loading the kernels and starting CUDA. All entries cover equally many steps.
        if entries := read_entries(run)[1:]:
            speeds[run.name] = {"whole run": 1 / mean(1 / entry["fps"] for entry in entries)}
            for name in sorted({name for entry in entries for name in entry if name.startswith("time_ms/")}):
                milliseconds = mean(entry.get(name, 0) for entry in entries)
                speeds[run.name][name.removeprefix("time_ms/")] = 1000 / milliseconds
    row_names = dict.fromkeys(name for column in speeds.values() for name in column)
    rows = [[name, *(column.get(name) for column in speeds.values())] for name in row_names]
    caption = "Steps a second: of all workers for the whole run, and of one worker if it did nothing but that stage."
    return f"{caption}\n\n{tabulate(rows, ['stage', *speeds], floatfmt=',.0f')}" if rows else "No speeds were measured."


def _stage(function: str, *arguments: object) -> Stage:
    """By name, so that torch is imported only in the child process, where a broken install fails like any stage."""
    return partial(_call, function, *arguments)


def _call(function: str, *arguments: object) -> str:
    return getattr(importlib.import_module("gpu_check.stages"), function)(*arguments)
