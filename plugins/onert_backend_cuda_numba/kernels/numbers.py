"""How each data type is stored, and how a kernel computes with it."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba.cuda import types

import onert_backend as ob
from onert_backend_cuda_numba.kernels.dialect import dialect

Pointer: TypeAlias = Any
"""A kernel's parameter that is indexed like an array, but has no length and no checks."""

_BFLOAT16_NAN = 0x7FC0


class Number(NamedTuple):
    """A type in memory, a type in registers, and the way from each to the other."""

    stored: Any
    computed: Any
    widen: Callable[[Any], Any]
    narrow: Callable[[Any], Any]


@dialect.step
def _unchanged(value: Any) -> Any:
    return value


@dialect.step
def _widen_bfloat16(bits: Any) -> Any:
    return np.uint32(np.uint32(bits) << 16).view(np.float32)


@dialect.step
def _narrow_bfloat16(value: Any) -> Any:
    """Round to the nearest even. The instruction for this would rule out GPUs before Ampere."""
    bits = np.float32(value).view(np.uint32)
    rounded = np.uint16((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)
    # Rounding can carry a NaN into infinity or zero.
    return rounded if value == value else np.uint16(_BFLOAT16_NAN)


_FLOATS = {
    ob.DataType.FLOAT64: Number(np.float64, np.float64, _unchanged, _unchanged),
    ob.DataType.FLOAT32: Number(np.float32, np.float32, _unchanged, _unchanged),
    ob.DataType.FLOAT16: Number(
        np.uint16, np.float32, dialect.widen_float16, dialect.narrow_float16
    ),
    ob.DataType.BFLOAT16: Number(np.uint16, np.float32, _widen_bfloat16, _narrow_bfloat16),
}


def number_of(data_type: ob.DataType) -> Number:
    """Describe a data type. Integers count as unsigned, whose sums wrap to the same bits."""
    if data_type.is_float:
        return _FLOATS[data_type]
    bits = unsigned(data_type.numpy.itemsize)
    return Number(bits, bits, _unchanged, _unchanged)


def unsigned(width: int) -> Any:
    """Return the NumPy type that holds the bits of any value of `width` bytes."""
    return np.dtype(f"u{width}").type


def pointers(*stored: Any) -> tuple[Any, ...]:
    """Return Numba's type for a pointer to each NumPy type."""
    return tuple(types.CPointer(getattr(types, np.dtype(each).name)) for each in stored)
