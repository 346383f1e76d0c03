"""How a process uses the machine's cores and memory."""

from __future__ import annotations

import ctypes
import os
import platform

import cv2
import torch

from mapper.kernels import set_kernel_threads

_MAX_AUTOMATIC_THREADS = 4  # the networks and batches are too small to gain from more
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def usable_cores() -> set[int]:
    """Return the numbers of the cores that this process's CPU affinity allows."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def core_count() -> int:
    """Return how many cores this process can keep busy, under its CPU affinity and its container's CPU quota."""
    return min(len(usable_cores()), cv2.getNumberOfCPUs())  # OpenCV reads the cgroup's quota


def allowed_threads() -> int:
    """Return the most threads that this process should use unasked: its cores, or `OMP_NUM_THREADS` if that is less."""
    # OpenMP takes a list, with a number for each level of nesting, and ignores a value that is no positive number.
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        return min(core_count(), int(requested))
    return core_count()


def thread_share(processes: int) -> int:
    """Return the default of THREADS for each of `processes` that share this process's cores."""
    share = max(core_count() // processes, 1)
    return min(share, allowed_threads(), _MAX_AUTOMATIC_THREADS)


def limit_threads(threads: int, processes: int = 1) -> None:
    """Cap the kernels, torch and OpenCV, for the whole process. 0 takes a fair share among `processes` on its cores."""
    threads = threads or thread_share(processes)
    set_kernel_threads(threads)
    torch.set_num_threads(threads)
    cv2.setNumThreads(1)


def limit_threads_as_library(threads: int) -> None:
    """Like `limit_threads`, inside a user's program: 0 only lowers thread counts that exceed what is allowed."""
    if threads:
        limit_threads(threads)
        return
    allowed = allowed_threads()
    if torch.get_num_threads() > allowed:
        torch.set_num_threads(allowed)
    if cv2.getNumThreads() > allowed:
        cv2.setNumThreads(allowed)


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and every minibatch and map would then fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 512 << 20)):
            ctypes.CDLL(None).mallopt(option, size)
