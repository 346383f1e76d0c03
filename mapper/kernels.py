"""How numba kernels are compiled, fed a batch of grids, and spread over threads.

Kernels are serial, because `parallel=True` does not survive a fork.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic
from numba.typed import List

from mapper.kernel_cache import KernelCache

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGES = ("exploration", "mapper", "policies")
_MIN_ROWS_PER_THREAD = 4  # with fewer, waking a thread costs more than it saves
_CACHE_LINE = 64  # bytes
#: How far ahead of its use `fetch_line` is asked for a line.
LINES_AHEAD = 6
_threads = 1
_helpers: ThreadPoolExecutor | None = None


class _Compiling(event.Listener):
    """Explains the wait, once."""

    message = "Compiling kernels, which takes a minute or two. They are kept, so later runs start at once."

    def on_start(self, started: Any) -> None:
        if _Compiling.message and started.data["dispatcher"].py_func.__module__.partition(".")[0] in _PACKAGES:
            logger.info(_Compiling.message)
            _Compiling.message = ""

    def on_end(self, ended: Any) -> None:
        """Nothing is left to say."""


event.register("numba:compile", _Compiling())


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and run without the GIL.

    The kernel is compiled again after an edit to its file, or to a constant or kernel that it uses from any other.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    try:
        compiled._cache = KernelCache(function)  # what `enable_caching` does, with numba's own class
    except RuntimeError:
        _Compiling.message = "Compiling kernels. No folder can keep them for next time; NUMBA_CACHE_DIR names one."
    return cast(Function, compiled)


def inline_kernel(function: Function) -> Function:
    """For a kernel's inner loop, where a call that passes arrays would cost more than its work."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


@intrinsic
def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, word = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        to_read, into_every_cache, as_data = word(0), word(3), word(1)
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, to_read, into_every_cache, as_data])

    return numba.void(array, numba.int64), generate


@inline_kernel
def fetch_line(grid: np.ndarray, first_layer: int, end_layer: int, y: int, x0: int, x1: int) -> None:
    """Have part of a line of bytes [layer, y, x] brought into the cache. It is a hint, and safe out of bounds.

    A window's lines lie too far apart for the processor to foresee, and waiting for them would be most of a pass.
    """
    for layer in range(first_layer, end_layer):
        line = (layer * grid.shape[-2] + y) * grid.shape[-1]
        for x in range(x0, x1 + _CACHE_LINE - 1, _CACHE_LINE):
            _prefetch(grid, line + min(x, x1 - 1))


def set_kernel_threads(count: int) -> None:
    """Let `parallel_for` use this many threads, the caller's included."""
    global _threads, _helpers
    if count != _threads:
        if _helpers is not None:
            _helpers.shutdown()
        _threads, _helpers = count, ThreadPoolExecutor(count - 1) if count > 1 else None


def parallel_for(batch_kernel: Callable[..., None], rows: np.ndarray, *arguments: Any, together: int = 1) -> None:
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
