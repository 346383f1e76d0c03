"""Running out of memory: measuring what is left, and explaining an allocation that has failed."""

from __future__ import annotations

import errno
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from mapper.errors import InputError

#: torch, its GPU libraries and OpenCV have no common exception for a failed allocation.
_FAILED_ALLOCATION = re.compile(
    r"DefaultCPUAllocator|out of memory|_STATUS_ALLOC_FAILED|std::bad_alloc|Insufficient memory|Failed to allocate"
)
#: A library's message is cut to this many characters.
_MAX_DETAIL_LENGTH = 300
#: Where Linux shows the control groups, and where it lists those that this process is in.
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_PROCESS_CGROUPS = Path("/proc/self/cgroup")

#: What to tell the user when an evaluation, or a training run, has run out of memory.
EVALUATION_ADVICE = (
    "Lower ENV.NUM_ENVS or --workers, and the same command goes on from the finished episodes; or lower CAMERA.WIDTH "
    "and CAMERA.HEIGHT, or EVAL.VIEWS."
)
TRAINING_ADVICE = (
    "Lower ENV.NUM_ENVS, --workers, CAMERA.WIDTH and CAMERA.HEIGHT, TRAIN.ROUND_STEPS or MAPPER.REPLAY_SIZE, or make "
    "the batches of an update smaller (PPO.MINIBATCHES, MAPPER.BATCH_SIZE)."
)


def available_bytes() -> int:
    """Return the memory that the machine can still give, within the limit of a container or a SLURM job."""
    return min([psutil.virtual_memory().available, *_cgroup_limits()])


def address_space_left() -> int | None:
    """Return what `ulimit -v` leaves to this process, or None without such a limit."""
    if sys.platform != "linux":
        return None
    process = psutil.Process()
    soft_limit, _ = process.rlimit(psutil.RLIMIT_AS)
    if soft_limit == psutil.RLIM_INFINITY:
        return None
    return max(soft_limit - process.memory_info().vms, 0)


@contextmanager
def explaining_memory_errors(advice: str) -> Iterator[None]:
    """Turn a failed allocation, also one behind another exception, into an InputError that ends in `advice`."""
    try:
        yield
    except _OutOfMemory:
        raise
    except Exception as error:
        cause = _failed_allocation(error)
        if cause is None:
            raise
        first_line = str(cause).strip().partition("\n")[0]
        detail = first_line.rstrip(".")[:_MAX_DETAIL_LENGTH] or type(cause).__name__
        where = "GPU memory" if re.search("CUDA|CUBLAS|CUDNN", detail) else "memory"
        raise _OutOfMemory(f"Out of {where} ({detail}). {advice}".strip()) from error


class _OutOfMemory(InputError):
    """A failed allocation that has been explained already, perhaps in a worker."""


def _failed_allocation(error: BaseException | None) -> BaseException | None:
    """Return the earliest failed allocation in the chain of exceptions that led to `error`, if there is one."""
    earliest = None
    while error is not None:
        if _is_failed_allocation(error):
            earliest = error
        error = error.__context__
    return earliest


def _is_failed_allocation(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    if isinstance(error, RuntimeError) or type(error).__module__ == "cv2":
        return _FAILED_ALLOCATION.search(str(error)) is not None
    return isinstance(error, MemoryError)


def _cgroup_limits() -> Iterator[int]:
    """Yield the memory limits of this process's control groups and of those above them, in cgroups v2 and v1."""
    if not _PROCESS_CGROUPS.exists():
        return
    for line in _PROCESS_CGROUPS.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers not in ("", "memory"):  # Version 2 names no controller, and version 1 has a line for each.
            continue
        group = Path(name.lstrip("/"))
        limit_file = "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # A group without a limit has no such file, or "max" in it.
                yield int((_CGROUP_ROOT / controllers / folder / limit_file).read_text())
