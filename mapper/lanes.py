"""SIMD vectors for kernels: sixteen numbers, the *lanes*, on which each operator works at once.

numba vectorises only plain loops, and a rasteriser's are short and full of branches. So this module gives kernels
LLVM's vector types, which LLVM maps to whatever the processor has, such as one AVX-512 register or four of NEON.

Lanes hold float32 or int32, and comparing them gives a *mask*, whose lanes are bools. Python's arithmetic, comparison
and bit operators apply, and a plain number beside them is repeated in every lane. All of this works only in kernels.
"""

from __future__ import annotations

import operator
from typing import Any, Callable

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
#: The annotation of a value that has lanes.
Lanes = Any

_VECTOR_BYTES = 4 * LANES
_INT32 = ir.IntType(32)


class _LanesType(types.Type):
    """numba's type of a vector, whose lanes have the type `dtype`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes_{dtype}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: _LanesType) -> None:
        super().__init__(manager, lanes_type, ir.VectorType(manager.lookup(lanes_type.dtype).get_value_type(), LANES))


_FLOATS = _LanesType(types.float32)
_INTS = _LanesType(types.int32)
_MASK = _LanesType(types.boolean)


def aligned_empty(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return `np.empty` of a 4-byte type, placed so that no vector straddles two cache lines. Call it from Python."""
    size = int(np.prod(shape))
    padded: np.ndarray = np.empty(size + LANES, dtype)
    start = -padded.ctypes.data % _VECTOR_BYTES // padded.itemsize
    return padded[start : start + size].reshape(shape)


def _as_lanes(context: Any, builder: Any, value: Any, value_type: Any, lanes_type: _LanesType) -> Any:
    """Return a vector as it is, or a number repeated in every lane."""
    if isinstance(value_type, _LanesType):
        return value
    number = context.cast(builder, value, value_type, lanes_type.dtype)
    blank = context.get_value_type(lanes_type)(ir.Undefined)
    first_lane = ir.VectorType(_INT32, LANES)(None)
    return builder.shuffle_vector(builder.insert_element(blank, number, _INT32(0)), blank, first_lane)


def _common_type(*operand_types: Any) -> _LanesType | None:
    """Return the one type of lanes among some operands, whose others are numbers, or None if there is no such type."""
    lanes_types = {operand for operand in operand_types if not isinstance(operand, types.Number)}
    if len(lanes_types) == 1 and lanes_types <= {_FLOATS, _INTS, _MASK}:
        return lanes_types.pop()
    return None


def _define_binary(function: Callable[..., Any], on_floats: Any, on_ints: Any, gives_mask: bool = False) -> None:
    """Define a function of two operands for lanes, by what emits it as `emit(builder, left, right)`, if anything."""

    @type_callable(function)
    def type_call(_: Any) -> Any:
        def result_type(left: Any, right: Any) -> Any:
            lanes_type = _common_type(left, right)
            if lanes_type is None or (on_floats if lanes_type == _FLOATS else on_ints) is None:
                return None
            return _MASK if gives_mask else lanes_type

        return result_type

    @lower_builtin(function, _LanesType, _LanesType)
    @lower_builtin(function, _LanesType, types.Number)
    @lower_builtin(function, types.Number, _LanesType)
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        lanes_type = _common_type(*signature.args)
        assert lanes_type is not None
        left = _as_lanes(context, builder, operands[0], signature.args[0], lanes_type)
        right = _as_lanes(context, builder, operands[1], signature.args[1], lanes_type)
        return (on_floats if lanes_type == _FLOATS else on_ints)(builder, left, right)


def _fusable(instruction: str) -> Any:
    """Return what emits a float instruction that LLVM may fuse into a multiply-add."""
    return lambda builder, left, right: getattr(builder, instruction)(left, right, flags=["contract"])


def _define_comparison(function: Callable[..., Any], symbol: str) -> None:
    """Define a comparison, which is false in a lane with NaN."""
    _define_binary(
        function,
        lambda builder, left, right: builder.fcmp_ordered(symbol, left, right),
        lambda builder, left, right: builder.icmp_signed(symbol, left, right),
        gives_mask=True,
    )


def _define_choice(function: Callable[..., Any], symbol: str) -> None:
    """Define a function that returns its left operand where the comparison holds, and else its right one."""
    _define_binary(
        function,
        lambda builder, left, right: builder.select(builder.fcmp_ordered(symbol, left, right), left, right),
        lambda builder, left, right: builder.select(builder.icmp_signed(symbol, left, right), left, right),
    )


def minimum(left: Lanes, right: Lanes) -> Lanes:
    """Return the lesser value in each lane, or the right one where either is NaN."""
    raise TypeError("Only kernels have lanes.")


def maximum(left: Lanes, right: Lanes) -> Lanes:
    """Return the greater value in each lane, or the right one where either is NaN."""
    raise TypeError("Only kernels have lanes.")


_define_binary(operator.add, _fusable("fadd"), ir.IRBuilder.add)
_define_binary(operator.sub, _fusable("fsub"), ir.IRBuilder.sub)
_define_binary(operator.mul, _fusable("fmul"), ir.IRBuilder.mul)
_define_binary(operator.truediv, ir.IRBuilder.fdiv, None)
_define_binary(operator.and_, None, ir.IRBuilder.and_)
_define_binary(operator.or_, None, ir.IRBuilder.or_)
_define_binary(operator.lshift, None, ir.IRBuilder.shl)
_define_binary(operator.rshift, None, ir.IRBuilder.ashr)
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.eq, "==")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.gt, ">")
_define_choice(minimum, "<")
_define_choice(maximum, ">")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return a pointer to the vector at which a call's first arguments point: an array, and a tuple of indices."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = cgutils.unpack_tuple(builder, arguments[1])
    index = [context.cast(builder, value, index_type[axis], types.intp) for axis, value in enumerate(index)]
    index.append(context.get_constant(types.intp, 0))
    first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(first, context.get_value_type(_LanesType(array_type.dtype)).as_pointer())


def _call_llvm(builder: Any, name: str, vector: Any) -> Any:
    """Emit one of LLVM's functions from float lanes to float lanes."""
    function_type = ir.FunctionType(vector.type, [vector.type])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, [vector])


def _reduce(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Emit what combines all lanes of a vector into one number, half with half."""
    distance = LANES // 2
    while distance:
        partners = ir.VectorType(_INT32, LANES)([number ^ distance for number in range(LANES)])
        vector = combine(vector, builder.shuffle_vector(vector, vector, partners))
        distance //= 2
    return builder.extract_element(vector, _INT32(0))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index]`, where the tuple `index` names every axis but the last, which holds the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _LanesType(array.dtype)(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Set `array[index]` to some lanes or to a number, with an index like that of `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _as_lanes(context, builder, arguments[2], value, _LanesType(array.dtype))
        builder.store(vector, _address(context, builder, signature, arguments), align=4)

    return types.void(array, index, value), generate


@intrinsic
def gather(_: Any, array: Any, indices: Any, offset: Any) -> Any:
    """Return `array.flat[indices + offset]` of a contiguous array, for int lanes and a number. Nothing is checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[2]])
        vector = context.get_value_type(signature.return_type)(ir.Undefined)
        for position in map(_INT32, range(LANES)):
            element = builder.load(builder.gep(data, [builder.extract_element(arguments[1], position)]))
            vector = builder.insert_element(vector, element, position)
        return vector

    return _LanesType(array.dtype)(array, indices, types.intp), generate


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between two values in each lane, like `np.where`. One of them may be a number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _as_lanes(context, builder, arguments[1], if_true, signature.return_type)
        second = _as_lanes(context, builder, arguments[2], if_false, signature.return_type)
        return builder.select(arguments[0], first, second)

    lanes_type = _common_type(if_true, if_false)
    return lanes_type and (lanes_type(mask, if_true, if_false), generate)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Return the int lanes 0, 1, 2, ..."""
    return _INTS(), lambda *_: ir.VectorType(_INT32, LANES)(list(range(LANES)))


@intrinsic
def lane(_: Any, lanes: Any, number: Any) -> Any:
    """Return the value in one lane."""
    return lanes.dtype(lanes, types.intp), lambda _, builder, __, arguments: builder.extract_element(*arguments)


@intrinsic
def least(_: Any, lanes: Any) -> Any:
    """Return the least value of some float lanes, none of which is NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def lesser(left: Any, right: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", left, right), left, right)

        return _reduce(builder, arguments[0], lesser)

    return types.float32(lanes), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Return the sum of some float lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _reduce(builder, arguments[0], builder.fadd)

    return types.float32(lanes), generate


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """Return a mask as an integer with a bit for each lane, which is 0 if no lane is true."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def first_lane(_: Any, lane_bits: Any) -> Any:
    """Return the first true lane of a mask's `bits`, of which there must be one. `bits &= bits - 1` then clears it."""
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.cttz(arguments[0], cgutils.true_bit)


@intrinsic
def to_ints(_: Any, lanes: Any) -> Any:
    """Return float lanes as ints, rounded towards zero. A lane that does not fit is undefined."""
    vector_type = ir.VectorType(_INT32, LANES)
    return _INTS(_FLOATS), lambda _, builder, __, arguments: builder.fptosi(arguments[0], vector_type)


@intrinsic
def to_floats(_: Any, lanes: Any) -> Any:
    """Return int lanes as floats."""
    vector_type = ir.VectorType(ir.FloatType(), LANES)
    return _FLOATS(_INTS), lambda _, builder, __, arguments: builder.sitofp(arguments[0], vector_type)


@intrinsic
def float_bits(_: Any, lanes: Any) -> Any:
    """Return the bit patterns of float lanes, as ints."""
    vector_type = ir.VectorType(_INT32, LANES)
    return _INTS(_FLOATS), lambda _, builder, __, arguments: builder.bitcast(arguments[0], vector_type)


@intrinsic
def absolute(_: Any, lanes: Any) -> Any:
    """Return the absolute values of float lanes."""
    return _FLOATS(_FLOATS), lambda _, builder, __, arguments: _call_llvm(builder, "fabs", arguments[0])


@intrinsic
def floor(_: Any, lanes: Any) -> Any:
    """Return float lanes rounded down."""
    return _FLOATS(_FLOATS), lambda _, builder, __, arguments: _call_llvm(builder, "floor", arguments[0])


@intrinsic
def ceil(_: Any, lanes: Any) -> Any:
    """Return float lanes rounded up."""
    return _FLOATS(_FLOATS), lambda _, builder, __, arguments: _call_llvm(builder, "ceil", arguments[0])


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    """Return the square roots of float lanes."""
    return _FLOATS(_FLOATS), lambda _, builder, __, arguments: _call_llvm(builder, "sqrt", arguments[0])
