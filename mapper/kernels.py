"""How numba kernels are compiled, given a batch of grids, and run on several threads.

A *kernel* is a function that numba compiles to machine code. Kernels themselves are serial, because numba's
`parallel=True` does not survive a fork. `parallel_for` divides a batch among ordinary threads instead.

Two habits recur in the project's kernels. Indices are cast to `np.uint64`, which spares numba's handling of negative
indices and lets loops be vectorised. And constants are cast to `np.float32`, since a plain Python number would turn the
arithmetic into double precision.
"""

from __future__ import annotations

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic

from mapper.kernel_arrays import PackedArrays
from mapper.kernel_compiler import InnerDispatcher, KernelDispatcher

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

#: Widens a small integer in a kernel to a signed one. `int` would leave it unsigned, and mixed signs give floats.
as_signed = cast(Callable[[Any], int], np.int64)

_PROJECT_PACKAGES = ("exploration", "mapper", "policies")
_MIN_ROWS_PER_THREAD = 4  # With fewer, waking a thread costs more than it saves.
_CACHE_LINE_BYTES = 64

_num_threads = 1
#: The threads beside the caller's, or None if kernels run on the caller's alone.
_thread_pool: ThreadPoolExecutor | None = None


class _CompilationNotice(event.Listener):
    """Tells the user, once, why the program pauses when the first kernel is compiled."""

    message = "Compiling kernels, which takes up to a minute. They are kept, so later runs start at once."

    def on_start(self, started: Any) -> None:
        """Log the message if the function that is about to be compiled is one of this project's."""
        package = started.data["dispatcher"].py_func.__module__.partition(".")[0]
        if package in _PROJECT_PACKAGES:
            announce_compilation()

    def on_end(self, ended: Any) -> None:
        """Do nothing. numba requires this method."""


event.register("numba:compile", _CompilationNotice())


def announce_compilation() -> None:
    """Log that kernels are being compiled, unless this process has said so before."""
    if _CompilationNotice.message:
        logger.info(_CompilationNotice.message)
        _CompilationNotice.message = ""


def kernel(function: Function) -> Function:
    """Decorate a function so that numba compiles it on first use, keeps it on disk, and runs it without the GIL.

    The kernel is compiled again after an edit to its file, or to a constant or kernel that it uses from any other file.

    Args:
        function: A function that numba can compile in nopython mode.

    Returns:
        The kernel, which is called like the function. Division by zero gives inf or NaN in it, as in NumPy.
    """
    if numba.config.DISABLE_JIT:
        return function
    compiled = KernelDispatcher(function)
    if not compiled.is_cached:
        _CompilationNotice.message = (
            "Compiling kernels. No folder can keep them for next time; NUMBA_CACHE_DIR names one."
        )
    return cast(Function, compiled)


def was_never_compiled(compiled: Callable[..., Any]) -> bool:
    """Return whether a `kernel` is yet to be compiled and kept on disk. It is false if no folder can keep it."""
    return isinstance(compiled, KernelDispatcher) and compiled.is_cache_empty


def inline_kernel(function: Function) -> Function:
    """Decorate a function so that its body is compiled into each kernel that calls it.

    Use it in a kernel's inner loop, where a real call that passes arrays would cost more than the function's work.
    """
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def inner_kernel(function: Function) -> Function:
    """Decorate a function that only kernels call, and that neither makes nor returns an array.

    It does not count references to its arrays, which in a loop with many branches can take longer than the work itself.
    It has no interface to Python, and a call from there raises a `TypeError`.
    """
    if numba.config.DISABLE_JIT:
        return function
    return cast(Function, InnerDispatcher(function, _nrt=False, forceinline=True))


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """In a kernel, `prefetch(array, index)` starts to load the element at a flat index into the processor's cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array_value, index_value = arguments
        data = context.make_array(signature.args[0])(context, builder, array_value).data
        address = builder.bitcast(builder.gep(data, [index_value]), cgutils.voidptr_t)
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        instruction = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        for_reading = int32(0)
        into_every_cache = int32(3)
        as_data = int32(1)
        builder.call(instruction, [address, for_reading, into_every_cache, as_data])

    return numba.void(array, numba.int64), generate


@inline_kernel
def prefetch_line(grid: np.ndarray, first_layer: int, end_layer: int, y: int, x0: int, x1: int) -> None:
    """Prefetch `grid[first_layer:end_layer, y, x0:x1]` of a grid of bytes into the processor's cache.

    The lines of a window lie too far apart in memory for the processor to foresee them, so a loop over a window would
    spend most of its time waiting. Prefetching is only a hint, and is safe out of bounds.
    """
    for layer in range(first_layer, end_layer):
        line_start = (layer * grid.shape[-2] + y) * grid.shape[-1]
        for x in range(x0, x1 + _CACHE_LINE_BYTES - 1, _CACHE_LINE_BYTES):
            prefetch(grid, line_start + min(x, x1 - 1))


def set_kernel_threads(count: int) -> None:
    """Let `parallel_for` use this many threads, the caller's included."""
    global _num_threads, _thread_pool
    if count == _num_threads:
        return
    if _thread_pool is not None:
        _thread_pool.shutdown()
    _num_threads = count
    _thread_pool = ThreadPoolExecutor(count - 1) if count > 1 else None


def parallel_for(batch_kernel: Callable[..., None], rows: np.ndarray, *arguments: Any, together: int = 1) -> None:
    """Run `batch_kernel(rows, *arguments)`, with the rows divided among the threads.

    Args:
        batch_kernel: A kernel that loops over the rows in its first argument, and writes its results into the others.
        rows: The indices of the batch rows to work on.
        *arguments: Passed to every thread's call as they are.
        together: This many consecutive rows stay on one thread, because they write to the same arrays.
    """
    num_threads = min(_num_threads, len(rows) // max(_MIN_ROWS_PER_THREAD, together))
    if _thread_pool is None or num_threads < 2:
        batch_kernel(rows, *arguments)
        return
    groups = rows.reshape(-1, together)
    rows_by_thread = [groups[thread::num_threads].flatten() for thread in range(num_threads)]
    futures = [_thread_pool.submit(batch_kernel, thread_rows, *arguments) for thread_rows in rows_by_thread[1:]]
    batch_kernel(rows_by_thread[0], *arguments)
    for future in futures:
        future.result()


class Ragged(list[np.ndarray]):
    """A ragged batch: one array for each row, each with a size of its own.

    Python code indexes this object, which is a list so that doing so costs no call. Kernels take `packed` instead.

    Args:
        rows: The number of rows in the batch.
        placeholder: The array that every row starts with. Later arrays must have its dtype and number of axes.

    Attributes:
        packed: The same arrays, in a form that kernels can index.
    """

    def __init__(self, rows: int, placeholder: np.ndarray) -> None:
        super().__init__([placeholder] * rows)
        self.packed = PackedArrays(self)

    def __setitem__(self, row: int, array: np.ndarray) -> None:  # type: ignore[override]  # It takes no slices.
        self.packed[row] = array = np.ascontiguousarray(array)
        super().__setitem__(row, array)

    def share(self, rows: slice, array: np.ndarray) -> None:
        """Give all of these rows the same array, so that each sees what the others write."""
        array = np.ascontiguousarray(array)
        for row in range(rows.start, rows.stop):
            self[row] = array
