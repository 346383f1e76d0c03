"""Work that numba's compiler can leave out for kernels. None of it changes what the machine code computes.

numba has no options for these, so they override its private methods. CI runs the oldest numba and a recent one.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator
from types import CodeType
from typing import Any

from llvmlite import binding as llvm
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.lowering import Lower
from numba.core.untyped_passes import InlineClosureLikes

#: The names of the variables through which compiled functions reach Python's objects begin with this.
_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"
_PLAIN_RESULTS = (types.Number, types.Boolean, types.NoneType)

#: The signature that numba has found for a built-in function or operator, by that and the types of its arguments.
_known_signatures: dict[tuple[Any, ...], Any] = {}


class KernelCompiler(Compiler):
    """numba's compiler, without the steps that the function at hand does not need."""

    def define_pipelines(self) -> Any:
        """Choose the library that the code is written to, and return the passes to run."""
        state = self.state
        if state.flags.no_cpython_wrapper:
            state.library = _CalleeLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        (pipeline,) = super().define_pipelines()
        has_closures = any(isinstance(constant, CodeType) for constant in state.func_id.code.co_consts)
        if not has_closures:
            pipeline.passes = [(step, text) for step, text in pipeline.passes if step is not InlineClosureLikes]
        return [pipeline]


class _CalleeLibrary(JITCodeLibrary):
    """Holds a function as LLVM's intermediate code, and makes no machine code of it.

    Every caller takes a copy of the intermediate code, so the function's own machine code would never run.
    """

    _final_module: llvm.ModuleRef

    def _finalize_final_module(self) -> None:
        """Set the code aside for the callers, and finish a module of only the variables that numba assigns to."""
        self._finalized = True
        self._get_module_for_linking()
        variables = self._final_module.global_variables
        environments = [str(variable) for variable in variables if variable.name.startswith(_ENVIRONMENT_PREFIX)]
        self._final_module = llvm.parse_assembly("\n".join(environments))
        super()._finalize_final_module()


@contextlib.contextmanager
def taking_shortcuts() -> Iterator[None]:
    """Speed up what is compiled during the block, NumPy's functions included. Hold numba's compiler lock around it."""
    with _collector_paused(), _signatures_remembered(), _c_interfaces_left_out():
        yield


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


def _signatures_remembered() -> contextlib.AbstractContextManager[None]:
    """Have numba look up what an operation such as `int64 + int64` gives.

    Otherwise it tries dozens of rules, and does so several times for each operator in the source.
    """
    find_signature = types.Function.get_call_type

    def look_up_signature(function: Any, context: Any, argument_types: Any, keyword_types: Any) -> Any:
        key = (function, context, tuple(argument_types), tuple(dict(keyword_types).items()))
        signature = _known_signatures.get(key)
        if signature is None:
            signature = find_signature(function, context, argument_types, keyword_types)
            # Code that gives an array depends on whether its caller counts references, so it is not shared.
            if signature is not None and isinstance(signature.return_type, _PLAIN_RESULTS):
                _known_signatures[key] = signature
        return signature

    return _method_replaced(types.Function, "get_call_type", look_up_signature)


def _c_interfaces_left_out() -> contextlib.AbstractContextManager[None]:
    """Compile no interface to C for numba's own versions of `min`, `np.empty` and the like."""
    create_interface = Lower.create_cfunc_wrapper

    def create_unless_internal(lowering: Any) -> None:
        if not lowering.flags.no_cpython_wrapper:
            create_interface(lowering)

    return _method_replaced(Lower, "create_cfunc_wrapper", create_unless_internal)


@contextlib.contextmanager
def _method_replaced(owner: type, name: str, replacement: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)
