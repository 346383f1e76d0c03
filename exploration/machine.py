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
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def thread_share(processes: int) -> int:
    return min(max(len(usable_cores()) // processes, 1), _MAX_AUTOMATIC_THREADS)


def limit_threads(threads: int, processes: int = 1) -> None:
    """Cap the kernels, torch and OpenCV, for the whole process. 0 takes a fair share among `processes` on its cores."""
    threads = threads or thread_share(processes)
    set_kernel_threads(threads)
    torch.set_num_threads(threads)
    cv2.setNumThreads(1)


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and every minibatch and map would then fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 512 << 20)):
            ctypes.CDLL(None).mallopt(option, size)
