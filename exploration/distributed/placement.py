"""Which worker of which job this process is, according to whatever launched it."""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass

from mapper.errors import InputError

_FIRST_SLURM_PORT, _SLURM_PORTS = 10_000, 20_000  # below the ports that the system hands out


@dataclass(frozen=True)
class Placement:
    """`local_rank` counts within a host. `address` and `port` are where all workers meet."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    address: str = ""
    port: int = 0


def find_placement() -> Placement | None:
    """From torchrun's variables, else from srun's (`srun torchrun` sets both). None if no launcher is at work."""
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        rank, size, local_rank = _number("RANK"), _number("WORLD_SIZE"), _number("LOCAL_RANK", 0)
        if not 0 <= rank < size:
            raise InputError(f"RANK is {rank}, and must be from 0 to below WORLD_SIZE, which is {size}.")
        if size == 1:
            return Placement()
        return Placement(rank, size, local_rank, _text("MASTER_ADDR"), _number("MASTER_PORT"))
    # SLURM_NTASKS would not do: a batch script has it without srun, and would wait for peers that never come.
    if _number("SLURM_STEP_NUM_TASKS", 1) > 1:
        own_port = _FIRST_SLURM_PORT + (64 * _number("SLURM_JOB_ID") + _number("SLURM_STEP_ID", 0)) % _SLURM_PORTS
        ranks = _number("SLURM_PROCID"), _number("SLURM_STEP_NUM_TASKS"), _number("SLURM_LOCALID", 0)
        return Placement(*ranks, os.environ.get("MASTER_ADDR") or _first_host(), _number("MASTER_PORT", own_port))
    return None


def slurm_job() -> str:
    """Return the name by which `scontrol` knows this job, and no other.

    One task of a job array has the array's own number as its SLURM_JOB_ID, and that number stands for all its tasks.
    """
    if os.environ.get("SLURM_ARRAY_TASK_ID"):
        return f"{_number('SLURM_ARRAY_JOB_ID')}_{_number('SLURM_ARRAY_TASK_ID')}"
    return _text("SLURM_JOB_ID")


def scontrol(*words: str) -> str:
    """Run SLURM's `scontrol`, and return what it prints."""
    try:
        return subprocess.run(["scontrol", *words], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        cause = str(getattr(error, "stderr", None) or error).strip()
        raise InputError(f"`scontrol {' '.join(words)}` failed: {cause}") from None


def _first_host() -> str:
    hosts = os.environ.get("SLURM_STEP_NODELIST") or _text("SLURM_JOB_NODELIST")
    return scontrol("show", "hostnames", hosts).split()[0] if "[" in hosts else hosts.split(",")[0]


def _text(name: str) -> str:
    if not os.environ.get(name):
        raise InputError(f"The environment describes a job of several workers, but does not set {name}.")
    return os.environ[name]


def _number(name: str, default: int | None = None) -> int:
    if default is not None and not os.environ.get(name):
        return default
    if not _text(name).strip().isdecimal():
        raise InputError(f"The environment variable {name} must be a whole number, not {os.environ[name]!r}.")
    return int(os.environ[name])
