"""Dispatchers that compile no more of a kernel than is used, and compile it only once.

A *dispatcher* is the object that numba puts in a function's place. It compiles the function for each new combination of
argument types. numba's own also compiles an interface to Python and one to C for every function, which for arguments
such as named tuples of arrays takes longer than the function itself.
"""

from __future__ import annotations

import contextlib
from typing import Any, Callable

from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from mapper.kernel_cache import KernelCache
from mapper.kernel_shortcuts import KernelCompiler, taking_shortcuts

_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class InnerDispatcher(CPUDispatcher):
    """Compiles a function without an interface to Python, for kernels to call. It is kept on disk as part of those.

    Args:
        function: A function that numba can compile in nopython mode.
        **options: Further options of `numba.njit`.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        all_options = {**_OPTIONS, "no_cpython_wrapper": True, **options}
        super().__init__(function, targetoptions=all_options, pipeline_class=KernelCompiler)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Refuse a call from Python, which would jump to an interface that does not exist."""
        raise TypeError(f"Only kernels can call {self.__name__}. Decorate it with `kernel` to call it from Python.")


class _CalleeDispatcher(InnerDispatcher):
    """Compiles a kernel for the kernels that call it."""

    def get_call_template(self, argument_types: Any, keyword_types: Any) -> Any:
        """Compile for a call, taking each literal integer as any integer.

        numba would compile a function that is given a counter once for the counter's first value and once for the rest.
        """
        general = [
            types.unliteral(type_) if isinstance(type_, types.IntegerLiteral) else type_ for type_ in argument_types
        ]
        return super().get_call_template(tuple(general), keyword_types)


class KernelDispatcher(CPUDispatcher):
    """Compiles a function that Python and kernels may both call, with an interface to Python only if Python does.

    It keeps what it compiles on disk, and waits for another process that is compiling the same function.

    Args:
        function: A function that numba can compile in nopython mode.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._callee = _CalleeDispatcher(function)
        super().__init__(function, targetoptions={**_OPTIONS, "nogil": True}, pipeline_class=KernelCompiler)
        # By this counter numba recognises a function that calls itself.
        self._callee._compiling_counter = self._compiling_counter
        with contextlib.suppress(RuntimeError):  # No folder can be written.
            self._cache = KernelCache(function, self.targetoptions)

    @property
    def is_cached(self) -> bool:
        """Whether a folder was found to keep the machine code in."""
        return isinstance(self._cache, KernelCache)

    @property
    def is_cache_empty(self) -> bool:
        """Whether that folder exists, and holds no code from the present version of the kernel's file."""
        return self.is_cached and self._cache.is_empty()

    def compile(self, signature: Any) -> Any:
        """Load or compile the function for these argument types, and return its entry point."""
        file_lock = self._cache.locked() if self.is_cached else contextlib.nullcontext()
        # Every thread takes numba's lock before the file's, so that no two of them can wait for each other.
        with global_compiler_lock, file_lock, taking_shortcuts():
            return super().compile(signature)

    @property
    def _numba_type_(self) -> Any:
        """What numba takes this object for when it meets it in another kernel."""
        return types.Dispatcher(self._callee)
