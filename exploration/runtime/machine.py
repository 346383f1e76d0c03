"""How a process uses the machine's cores and memory."""

from __future__ import annotations

import ctypes
import gc
import mmap
import os
import platform

import cv2
import torch

from mapper.kernels import set_kernel_threads

#: The networks and batches are too small to gain from more threads than this.
_MAX_AUTOMATIC_THREADS = 4

# The numbers of two options of glibc's `mallopt`, from <malloc.h>.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
#: Blocks below this size come from the heap, where they can be reused. It is the most that glibc allows.
_MMAP_THRESHOLD_BYTES = 32 * 2**20
#: The heap is not shrunk until this much of its top is free.
_TRIM_THRESHOLD_BYTES = 512 * 2**20
#: This much of the heap asks for huge pages. It is less than the above, or freeing it would shrink the heap again.
_HUGE_PAGE_HEAP_BYTES = 480 * 2**20
_HEAP_BLOCK_BYTES = _MMAP_THRESHOLD_BYTES // 2
#: A collection searches all of torch's and numba's objects now and then, and steps leave next to no garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def usable_cores() -> set[int]:
    """Return the numbers of the cores that this process's CPU affinity allows."""
    if hasattr(os, "sched_getaffinity"):  # macOS and Windows lack it.
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def core_count() -> int:
    """Return how many cores this process can keep busy, under its CPU affinity and its container's CPU quota."""
    return min(len(usable_cores()), cv2.getNumberOfCPUs())  # OpenCV reads the control group's quota.


def allowed_threads() -> int:
    """Return the most threads that this process should use unasked: its cores, or `OMP_NUM_THREADS` if that is less."""
    # OpenMP takes a list, with a number for each level of nesting, and ignores a value that is no positive number.
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        return min(core_count(), int(requested))
    return core_count()


def threads_per_process(processes: int) -> int:
    """Return the default of THREADS for each of `processes` that share this process's cores."""
    share = max(core_count() // processes, 1)
    return min(share, allowed_threads(), _MAX_AUTOMATIC_THREADS)


def limit_threads(threads: int, processes: int = 1) -> None:
    """Set how many threads the compiled kernels and torch use in the whole process. OpenCV gets a single one.

    Args:
        threads: The number of threads, or 0 for a fair share of the cores.
        processes: How many processes share this process's cores, itself included.
    """
    threads = threads or threads_per_process(processes)
    set_kernel_threads(threads)
    torch.set_num_threads(threads)
    cv2.setNumThreads(1)


def keep_freed_memory() -> None:
    """Tell glibc's allocator to keep freed memory for reuse and to use huge pages, and Python to collect seldom.

    By default glibc hands large blocks back to the system, and every minibatch and map then faults them in again.
    `NUMPY_MADVISE_HUGEPAGE=0` turns huge pages off here, as it does for NumPy's own large arrays.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
        if hasattr(mmap, "MADV_HUGEPAGE") and os.environ.get("NUMPY_MADVISE_HUGEPAGE") != "0":
            _advise_huge_pages(libc)


def _advise_huge_pages(libc: ctypes.CDLL) -> None:
    """Grow the heap by addresses that Linux backs with huge pages once they are used, and not before.

    A batch's maps are hundreds of arrays that are each too small for NumPy to ask this for them.
    """
    libc.malloc.restype = ctypes.c_void_p
    num_blocks = _HUGE_PAGE_HEAP_BYTES // _HEAP_BLOCK_BYTES
    blocks = [libc.malloc(ctypes.c_size_t(_HEAP_BLOCK_BYTES)) for _ in range(num_blocks)]
    for address in filter(None, blocks):
        page_start = address - address % mmap.PAGESIZE
        length = ctypes.c_size_t(address + _HEAP_BLOCK_BYTES - page_start)
        libc.madvise(ctypes.c_void_p(page_start), length, mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(address))
