"""Running out of memory: refusing what cannot fit, and explaining an allocation that has failed."""

from __future__ import annotations

import errno
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from mapper.errors import InputError

if TYPE_CHECKING:
    from yacs.config import CfgNode

#: For one frame of each image, in bytes a pixel.
_PIXEL_BYTES = {"depth": 4, "rgb": 3, "semantic": 1}
#: When an episode ends, a rollout holds the frame before, the last one, and the next episode's first.
_FRAMES_HELD = 3
#: torch, its GPU libraries and OpenCV have no common exception for a failed allocation.
_FAILED_ALLOCATION = re.compile(
    r"DefaultCPUAllocator|out of memory|_STATUS_ALLOC_FAILED|std::bad_alloc|Insufficient memory|Failed to allocate"
)
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

EVALUATION_ADVICE = (
    "Lower ENV.NUM_ENVS or --workers, and the same command goes on from the finished episodes; or lower CAMERA.WIDTH "
    "and CAMERA.HEIGHT, or EVAL.VIEWS."
)
TRAINING_ADVICE = (
    "Lower ENV.NUM_ENVS, --workers, CAMERA.WIDTH and CAMERA.HEIGHT, TRAIN.ROUND_STEPS or MAPPER.REPLAY_SIZE, or make "
    "the batches of an update smaller (PPO.MINIBATCHES, MAPPER.BATCH_SIZE)."
)


def image_bytes(config: CfgNode, environments: int, sensors: frozenset[str] = frozenset()) -> int:
    """Return the least memory that one process needs for the camera images of so many environments.

    Args:
        config: gives the camera, and the robots in each environment.
        environments: how many the process steps together.
        sensors: the images that the agent needs beside those of ENV.SENSORS.
    """
    if config.ENV.RANGE_SENSOR != "camera":
        return 0
    pixel_bytes = sum(_PIXEL_BYTES.get(name, 0) for name in {"depth", *sensors, *config.ENV.SENSORS})
    robots = environments * config.ENV.NUM_AGENTS
    return _FRAMES_HELD * robots * config.CAMERA.WIDTH * config.CAMERA.HEIGHT * pixel_bytes


def check_images_fit(config: CfgNode, environments: int, processes: int, sensors: frozenset[str] = frozenset()) -> None:
    """Raise an InputError if the camera images of `processes` on this machine cannot fit into its memory.

    Linux grants more memory than it has, and later kills the process without a word, so this must be foreseen.
    """
    per_process = image_bytes(config, environments, sensors)
    for needed, room in ((per_process * processes, available_bytes()), (per_process, _address_space_left())):
        if room is not None and needed > room:
            workers = f" in each of {processes} workers" if processes > 1 else ""
            raise InputError(
                f"Not enough memory: {config.CAMERA.WIDTH} × {config.CAMERA.HEIGHT} images for "
                f"{environments * config.ENV.NUM_AGENTS} robots{workers} need at least {needed / 1e9:,.1f} GB, and "
                f"{room / 1e9:,.1f} GB are available. Lower ENV.NUM_ENVS, --workers, or CAMERA.WIDTH and CAMERA.HEIGHT."
            )


def available_bytes() -> int:
    """Return the memory that the machine can still give, within the limit of a container or a SLURM job."""
    return min([psutil.virtual_memory().available, *_cgroup_limits()])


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
        detail = str(cause).strip().partition("\n")[0].rstrip(".")[:300] or type(cause).__name__
        where = "GPU memory" if re.search("CUDA|CUBLAS|CUDNN", detail) else "memory"
        raise _OutOfMemory(f"Out of {where} ({detail}). {advice}".strip()) from error


class _OutOfMemory(InputError):
    """A failed allocation that has been explained already, perhaps in a worker."""


def _failed_allocation(error: BaseException | None) -> BaseException | None:
    found = None
    while error is not None:
        if isinstance(error, OSError):
            is_failed_allocation = error.errno == errno.ENOMEM
        elif isinstance(error, RuntimeError) or type(error).__module__ == "cv2":
            is_failed_allocation = _FAILED_ALLOCATION.search(str(error)) is not None
        else:
            is_failed_allocation = isinstance(error, MemoryError)
        if is_failed_allocation:
            found = error
        error = error.__context__
    return found


def _cgroup_limits() -> Iterator[int]:
    """Yield the memory limits of this process's control groups and of those above them, in cgroups v2 and v1."""
    if not _OWN_CGROUPS.exists():
        return
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        group = Path(name.lstrip("/"))
        limit_file = "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # a group without a limit has no such file, or "max" in it
                yield int((_CGROUPS / controllers / folder / limit_file).read_text())


def _address_space_left() -> int | None:
    """Return what `ulimit -v` leaves to this process, or None without such a limit."""
    if sys.platform != "linux":
        return None
    process = psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0]
    return None if limit == psutil.RLIM_INFINITY else max(limit - process.memory_info().vms, 0)
