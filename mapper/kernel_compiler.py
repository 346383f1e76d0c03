"""Dispatchers that compile no more of a kernel than is used, and compile it only once.

A *dispatcher* is the object that numba puts in a function's place. It compiles the function for each new combination of
argument types. numba's own also compiles an interface to Python and one to C for every function, which for arguments
such as named tuples of arrays takes longer than the function itself.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator
from typing import Any, Callable

from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from mapper.kernel_cache import KernelCache

_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class InnerDispatcher(CPUDispatcher):
    """Compiles a function without an interface to Python, for kernels to call.

    Args:
        function: A function that numba can compile in nopython mode.
        **options: Further options of `numba.njit`.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        super().__init__(function, targetoptions={**_OPTIONS, "no_cpython_wrapper": True, **options})

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Refuse a call from Python, which would jump to an interface that does not exist."""
        raise TypeError(f"Only kernels can call {self.__name__}. Decorate it with `kernel` to call it from Python.")


class _CachingDispatcher(CPUDispatcher):
    """Keeps what it compiles on disk, and waits for another process that is compiling the same function."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        super().__init__(function, targetoptions={**_OPTIONS, **options})
        with contextlib.suppress(RuntimeError):  # No folder can be written.
            self._cache = KernelCache(function, self.targetoptions)

    @property
    def is_cached(self) -> bool:
        """Whether a folder was found to keep the machine code in."""
        return isinstance(self._cache, KernelCache)

    def compile(self, signature: Any) -> Any:
        """Load or compile the function for these argument types, and return its entry point."""
        file_lock = self._cache.locked() if self.is_cached else contextlib.nullcontext()
        # Every thread takes numba's lock before the file's, so that no two of them can wait for each other.
        with global_compiler_lock, file_lock, _collector_paused():
            return super().compile(signature)


class _CalleeDispatcher(_CachingDispatcher):
    """Compiles a kernel for the kernels that call it."""

    def get_call_template(self, argument_types: Any, keyword_types: Any) -> Any:
        """Compile for a call, taking each literal integer as any integer.

        numba would compile a function that is given a counter once for the counter's first value and once for the rest.
        """
        general = [
            types.unliteral(type_) if isinstance(type_, types.IntegerLiteral) else type_ for type_ in argument_types
        ]
        return super().get_call_template(tuple(general), keyword_types)


class KernelDispatcher(_CachingDispatcher):
    """Compiles a function that Python and kernels may both call, with an interface to Python only if Python does.

    Args:
        function: A function that numba can compile in nopython mode.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._callee = _CalleeDispatcher(function, no_cpython_wrapper=True)
        super().__init__(function, nogil=True)
        # By this counter numba recognises a function that calls itself.
        self._callee._compiling_counter = self._compiling_counter

    @property
    def _numba_type_(self) -> Any:
        """What numba takes this object for when it meets it in another kernel."""
        return types.Dispatcher(self._callee)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would search the compiler's many live objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
