"""A sequence of arrays of different sizes that kernels can index.

numba's typed list would do, but each of its methods is compiled anew for each type of array, and it counts a reference
at every access. Here a kernel reads an array's address and shape from a table, and Python keeps the array alive.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, lower_builtin, models, register_model, type_callable, unbox

# The table's first word is the number of arrays. Then follows an entry for each: its address, and its shape.
_FIRST_ENTRY = 1
_ADDRESS, _SHAPE = 0, 1


class PackedArrays(Sequence[np.ndarray]):
    """Arrays of one dtype and number of axes. A kernel can take `arrays[row]` and `len(arrays)`.

    A kernel must not return one of the arrays, or a view of one, since it holds no reference to them.

    Args:
        arrays: At least one array. All must be C-contiguous and writeable.
    """

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self._arrays = list(arrays)
        self._dtype = arrays[0].dtype
        self._ndim = arrays[0].ndim
        table = np.zeros(_FIRST_ENTRY + len(arrays) * (_SHAPE + self._ndim), np.intp)
        table[0] = len(arrays)
        self._entries = table[_FIRST_ENTRY:].reshape(len(arrays), -1)
        self._table_address = table.ctypes.data
        self._numba_type_ = _PackedType(types.Array(numba.from_dtype(self._dtype), self._ndim, "C"))
        for row, array in enumerate(arrays):
            self[row] = array

    def __len__(self) -> int:
        return len(self._arrays)

    def __getitem__(self, row: Any) -> Any:
        return self._arrays[row]

    def __setitem__(self, row: int, array: np.ndarray) -> None:
        if array.dtype != self._dtype or array.ndim != self._ndim or not array.flags.carray:
            raise TypeError(f"The array must be a contiguous, writeable one of {self._dtype} with {self._ndim} axes.")
        self._entries[row] = (array.ctypes.data, *array.shape)
        self._arrays[row] = array

    def __reduce__(self) -> tuple[Any, ...]:
        """Have a copy make its own table, as its arrays lie at other addresses."""
        return PackedArrays, (self._arrays,)


class _PackedType(types.Type):
    """What numba takes `PackedArrays` for. In a kernel, its value is the table's address."""

    def __init__(self, array_type: Any) -> None:
        self.array_type = array_type
        super().__init__(f"PackedArrays({array_type})")


register_model(_PackedType)(models.OpaqueModel)


@unbox(_PackedType)
def _unbox(packed_type: _PackedType, packed: Any, unboxing: Any) -> Any:
    address = unboxing.pyapi.object_getattr_string(packed, "_table_address")
    table = unboxing.pyapi.long_as_voidptr(address)
    unboxing.pyapi.decref(address)
    return NativeValue(table)


@type_callable(len)
def _type_of_length(context: Any) -> Any:
    return lambda packed: types.intp if isinstance(packed, _PackedType) else None


@type_callable(operator.getitem)
def _type_of_item(context: Any) -> Any:
    def typer(packed: Any, row: Any) -> Any:
        return packed.array_type if isinstance(packed, _PackedType) and isinstance(row, types.Integer) else None

    return typer


@lower_builtin(len, _PackedType)
def _length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _word(builder, arguments[0], cgutils.intp_t(0))


@lower_builtin(operator.getitem, _PackedType, types.Integer)
def _item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Generate code that makes an array, which owns no memory, from a row's entry."""
    array_type = signature.return_type
    table, row = arguments
    row = context.cast(builder, row, signature.args[1], types.intp)
    is_outside = builder.icmp_unsigned(">=", row, _length(context, builder, signature, arguments))
    with cgutils.if_unlikely(builder, is_outside):
        context.call_conv.return_user_exc(builder, IndexError, ("The packed arrays have no such row.",))

    entry_words = _SHAPE + array_type.ndim
    start = builder.add(row.type(_FIRST_ENTRY), builder.mul(row, row.type(entry_words)))
    entry = [_word(builder, table, builder.add(start, row.type(column))) for column in range(entry_words)]
    item_bytes = row.type(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
    strides = [item_bytes]
    for size in reversed(entry[_SHAPE + 1 :]):
        strides.insert(0, builder.mul(size, strides[0]))

    array = context.make_array(array_type)(context, builder)
    data = builder.inttoptr(entry[_ADDRESS], array.data.type)
    context.populate_array(array, data=data, shape=entry[_SHAPE:], strides=strides, itemsize=item_bytes, meminfo=None)
    return array._getvalue()


def _word(builder: Any, table: Any, index: Any) -> Any:
    """Generate code that reads one word of the table."""
    words = builder.bitcast(table, cgutils.intp_t.as_pointer())
    return builder.load(builder.gep(words, [index]))
