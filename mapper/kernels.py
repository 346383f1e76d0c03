"""How numba kernels are compiled, fed a batch of grids, and spread over threads.

numba's cache misses edits to a callee in another file, so kernels that call each other share a module. They are
serial, because `parallel=True` does not survive a fork.
"""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, TypeVar, cast

import numba
import numpy as np
from numba.typed import List

Function = TypeVar("Function", bound=Callable[..., Any])

_MIN_ROWS_PER_THREAD = 4  # with fewer, waking a thread costs more than it saves
_threads = 1
_helpers: ThreadPoolExecutor | None = None


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inline_kernel(function: Function) -> Function:
    """For a kernel's inner loop, where a call that passes arrays would cost more than its work."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def set_kernel_threads(count: int) -> None:
    """Let `spread` use this many threads, the caller's included."""
    global _threads, _helpers
    if count != _threads:
        if _helpers is not None:
            _helpers.shutdown()
        _threads, _helpers = count, ThreadPoolExecutor(count - 1) if count > 1 else None


def spread(batch_kernel: Callable[..., None], rows: np.ndarray, *arguments: Any, together: int = 1) -> None:
    """Run `batch_kernel(rows, *arguments)`, with the rows shared out among the threads.

    Rows stay in groups of `together`, which write to the same arrays.
    """
    count = min(_threads, len(rows) // max(_MIN_ROWS_PER_THREAD, together))
    if _helpers is None or count < 2:
        batch_kernel(rows, *arguments)
        return
    shares = [rows.reshape(-1, together)[first::count].flatten() for first in range(count)]
    others = [_helpers.submit(batch_kernel, share, *arguments) for share in shares[1:]]
    batch_kernel(shares[0], *arguments)
    for other in others:
        other.result()


class Ragged:
    """One array per batch row, each of its own size. Python indexes this object; kernels take `packed`."""

    def __init__(self, rows: int, placeholder: np.ndarray) -> None:
        self._arrays = [placeholder] * rows
        self.packed: Sequence[np.ndarray] = _repeat(placeholder, rows)

    def __getitem__(self, row: int) -> np.ndarray:
        return self._arrays[row]

    def __setitem__(self, row: int, array: np.ndarray) -> None:
        self._arrays[row] = np.ascontiguousarray(array)
        _replace(self.packed, row, self._arrays[row])

    def share(self, rows: slice, array: np.ndarray) -> None:
        """Make it the one array of all these rows."""
        array = np.ascontiguousarray(array)
        for row in range(rows.start, rows.stop):
            self[row] = array


# A typed list's own methods are compiled anew in every process; these two come from the cache.
@kernel
def _repeat(array: np.ndarray, count: int) -> Any:
    arrays = List()
    for _ in range(count):
        arrays.append(array)
    return arrays


@kernel
def _replace(arrays: Any, row: int, array: np.ndarray) -> None:
    arrays[row] = array
