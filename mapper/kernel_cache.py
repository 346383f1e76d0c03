"""A disk cache for kernels that notices edits in other files.

numba compiles the constants that a kernel reads, and the kernels that it calls, into its machine code. Its own cache
only watches the file in which the kernel is defined. This one adds a digest of those dependencies to each entry's key.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Callable

import filelock
import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile

logger = logging.getLogger(__name__)

# numba has its own implementations of what these offer, so their source says nothing about the compiled code.
_LIBRARIES = ("numpy", "numba", "llvmlite", "math", "random")
_CONSTANT_TYPES = (int, float, complex, str, bytes, slice, np.generic, np.dtype, enum.Enum, numba.types.Type)
# These files define operators for kernels, and a kernel's code does not lead to an operator's definition.
_OPERATOR_FILES = [Path(__file__).with_name(name) for name in ("kernel_arrays.py", "lanes.py")]
_LOCK_SUFFIX = ".nbl"  # numba's own files end in .nbi and .nbc.
_MAX_WAIT_S = 120.0  # A process that holds a lock for longer has probably been suspended.


class _CacheFiles(IndexDataCacheFile):
    """A kernel's index and code files. One that cannot be read counts as absent, and is written anew.

    A power cut can damage them, and they name classes that may since have been renamed. Unpickling can raise anything.
    """

    def load(self, key: Any) -> Any:
        """Return what is kept under this key, or None."""
        with contextlib.suppress(Exception):
            return super().load(key)
        return None

    def _load_index(self) -> Any:
        with contextlib.suppress(Exception):
            return super()._load_index()
        return {}


class KernelCache(FunctionCache):
    """A numba cache that returns a compiled kernel only if everything that went into it is unchanged.

    Args:
        function: The kernel's Python function.
        options: The options with which numba compiles it.

    Raises:
        RuntimeError: If no folder can be written.
    """

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        super().__init__(function)
        self._options = options
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CacheFiles(self.cache_path, self._impl.filename_base, source_stamp)

    def is_empty(self) -> bool:
        """Return whether nothing is kept for the kernel since its file was last changed, or numba was."""
        return not self._cache_file._load_index()

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Keep a compiled kernel, after deleting the code of the kernel's outdated versions.

        numba reuses their file names and writes its index first, so a process that was killed in between would leave
        an entry that leads to outdated code. If the disk is full, the kernel is used without being kept.
        """
        index_path = Path(self._cache_file._index_path)
        try:
            if self.is_empty():
                for path in index_path.parent.glob(f"{index_path.stem}.*.nbc"):
                    path.unlink(missing_ok=True)
            super().save_overload(signature, compiled)
        except OSError as error:
            _warn_once(self.cache_path, error.strerror)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes from this kernel's files, so that one compiles it and the others load the result."""
        path = Path(self._cache_file._index_path).with_suffix(_LOCK_SUFFIX)
        lock = filelock.FileLock(path, timeout=_MAX_WAIT_S)
        with contextlib.ExitStack() as stack:
            # The lock only saves work, so a file system that has no locks is no reason to stop.
            with contextlib.suppress(OSError, NotImplementedError):
                stack.enter_context(lock)
            yield

    def _index_key(self, signature: Sequence[Any], codegen: Any) -> tuple[Any, ...]:
        """Return numba's own key for a kernel, followed by a digest of what numba overlooks."""
        description = list(_describe(self._py_func, visited=set()))
        for argument_type in signature:
            description.extend(_field_names(argument_type))
        description.extend(path.read_text(encoding="utf-8") for path in _OPERATOR_FILES)
        description.append(f"NUMBA_BOUNDSCHECK={bool(numba.config.BOUNDSCHECK)} NUMBA_OPT={int(numba.config.OPT)}")
        description.append(repr(sorted(self._options.items())))
        digest = hashlib.sha256("\n".join(description).encode()).hexdigest()
        return (*super()._index_key(signature, codegen), digest)


@functools.cache
def _warn_once(folder: str, reason: str | None) -> None:
    logger.warning("Compiled kernels cannot be kept in %s: %s. NUMBA_CACHE_DIR names another folder.", folder, reason)


def _describe(value: Any, visited: set[Any]) -> Iterator[str]:
    """Yield lines that change when `value` would compile differently, and that are the same in every process."""
    if isinstance(value, _CONSTANT_TYPES):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, frozenset):
        yield repr(sorted(map(repr, value)))
    elif isinstance(value, tuple):
        yield f"tuple of {len(value)} {getattr(value, '_fields', '')}"
        for item in value:
            yield from _describe(item, visited)
    elif isinstance(value, CodeType):
        yield f"{value.co_code.hex()} {value.co_names} {value.co_varnames}"
        yield from _describe(value.co_consts, visited)
    elif isinstance(value, enum.EnumMeta):
        yield repr(dict(value.__members__))
    elif isinstance(value, type):
        yield f"{value.__qualname__} {getattr(value, '_fields', '')}"
        yield from _describe(tuple(getattr(value, "_field_defaults", {}).values()), visited)
    elif isinstance(value, FunctionType) and not _is_library(value.__module__):
        yield from _describe_function(value, visited)
    elif callable(value) and hasattr(value, "__wrapped__"):  # a kernel, an intrinsic or a vectorised function
        yield repr(sorted(getattr(value, "targetoptions", {}).items()))
        yield from _describe(value.__wrapped__, visited)
    else:
        yield getattr(value, "__name__", type(value).__name__)


def _describe_function(function: FunctionType, visited: set[Any]) -> Iterator[str]:
    """Yield lines that describe a function's code, and all the globals and closure variables that it can reach."""
    yield f"{function.__module__}.{function.__qualname__}"
    if function in visited:
        return
    visited.add(function)
    yield from _describe((function.__code__, function.__defaults__), visited)
    names = sorted(set(_names_in(function.__code__)))
    reachable = [function.__globals__[name] for name in names if name in function.__globals__]
    reachable += [cell.cell_contents for cell in function.__closure__ or ()]
    visited_modules = set()
    # The list grows as it is read, so that `package.module.CONSTANT` is followed to its end.
    for value in reachable:
        yield from _describe(value, visited)
        if isinstance(value, ModuleType) and value not in visited_modules and not _is_library(value.__name__):
            visited_modules.add(value)
            reachable += [vars(value)[name] for name in names if name in vars(value)]


def _names_in(code: CodeType) -> Iterator[str]:
    """Yield the globals and attributes that the code names, with those of its inner functions and comprehensions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _field_names(argument_type: Any) -> Iterator[str]:
    """Yield the field names of the named tuples within the type of a kernel's argument.

    numba knows a named tuple by its class alone, and would read the wrong field after two have changed places.
    """
    if isinstance(argument_type, numba.types.BaseNamedTuple):
        yield repr(argument_type.fields)
    if isinstance(argument_type, numba.types.BaseTuple):
        for item_type in argument_type:
            yield from _field_names(item_type)
    elif isinstance(argument_type, (numba.types.List, numba.types.ListType)):
        yield from _field_names(argument_type.dtype)


def _is_library(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] in _LIBRARIES
