"""Finding out which worker of a job this process is, from the variables that torchrun or SLURM's srun set."""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass

from mapper.errors import InputError

# Under srun the workers meet at a port from this range, which lies below the ports that the system hands out.
_FIRST_SLURM_PORT = 10_000
_NUM_SLURM_PORTS = 20_000
#: Each job has this many ports, one for each of its job steps, before the next job's begin.
_PORTS_PER_JOB = 64


@dataclass(frozen=True)
class Placement:
    """The place of one worker in its job. The defaults describe a job with a single worker.

    Attributes:
        rank: The worker's number in the job, from 0. Worker 0 is the leader.
        size: The number of workers in the job.
        local_rank: The worker's number among those on the same host.
        address: The host on which all workers meet.
        port: The port at which they meet.
    """

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    address: str = ""
    port: int = 0


def find_placement() -> Placement | None:
    """Return this process's place in its job, or None if no launcher has started it.

    torchrun's variables come before srun's, because `srun torchrun` sets both.
    """
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return _torchrun_placement()
    # SLURM_NTASKS would not do: a batch script has it without srun, and would wait for peers that never come.
    if _integer_variable("SLURM_STEP_NUM_TASKS", default=1) > 1:
        return _srun_placement()
    return None


def slurm_job() -> str:
    """Return the name by which `scontrol` knows this job, and no other.

    One task of a job array has the array's own number as its SLURM_JOB_ID, and that number stands for all its tasks.
    """
    if os.environ.get("SLURM_ARRAY_TASK_ID"):
        array = _integer_variable("SLURM_ARRAY_JOB_ID")
        task = _integer_variable("SLURM_ARRAY_TASK_ID")
        return f"{array}_{task}"
    return _required_variable("SLURM_JOB_ID")


def scontrol(*arguments: str) -> str:
    """Run SLURM's `scontrol`, and return what it prints."""
    try:
        return subprocess.run(["scontrol", *arguments], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        cause = str(getattr(error, "stderr", None) or error).strip()
        raise InputError(f"`scontrol {' '.join(arguments)}` failed: {cause}") from None


def _torchrun_placement() -> Placement:
    rank = _integer_variable("RANK")
    size = _integer_variable("WORLD_SIZE")
    local_rank = _integer_variable("LOCAL_RANK", default=0)
    if not 0 <= rank < size:
        raise InputError(f"RANK is {rank}, and must be from 0 to below WORLD_SIZE, which is {size}.")
    if size == 1:
        return Placement()
    return Placement(
        rank=rank,
        size=size,
        local_rank=local_rank,
        address=_required_variable("MASTER_ADDR"),
        port=_integer_variable("MASTER_PORT"),
    )


def _srun_placement() -> Placement:
    job = _integer_variable("SLURM_JOB_ID")
    job_step = _integer_variable("SLURM_STEP_ID", default=0)
    default_port = _FIRST_SLURM_PORT + (_PORTS_PER_JOB * job + job_step) % _NUM_SLURM_PORTS
    return Placement(
        rank=_integer_variable("SLURM_PROCID"),
        size=_integer_variable("SLURM_STEP_NUM_TASKS"),
        local_rank=_integer_variable("SLURM_LOCALID", default=0),
        address=os.environ.get("MASTER_ADDR") or _first_slurm_host(),
        port=_integer_variable("MASTER_PORT", default=default_port),
    )


def _first_slurm_host() -> str:
    hosts = os.environ.get("SLURM_STEP_NODELIST") or _required_variable("SLURM_JOB_NODELIST")
    if "[" in hosts:  # SLURM has shortened the list, as in "node[1-4]".
        return scontrol("show", "hostnames", hosts).split()[0]
    return hosts.split(",")[0]


def _required_variable(name: str) -> str:
    if not os.environ.get(name):
        raise InputError(f"The environment describes a job of several workers, but does not set {name}.")
    return os.environ[name]


def _integer_variable(name: str, default: int | None = None) -> int:
    """Return an environment variable as a whole number. Without a default, it must be set."""
    if default is not None and not os.environ.get(name):
        return default
    text = _required_variable(name)
    if not text.strip().isdecimal():
        raise InputError(f"The environment variable {name} must be a whole number, not {text!r}.")
    return int(text)
