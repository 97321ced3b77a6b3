"""Turning what a caller passes into values of a tensor's type, without silent damage."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onert_backend._values import ByteArray
from onert_backend.errors import InvalidInputError
from onert_backend.ir.data_type import DataType

_PLAIN_NUMBERS = (float, int)
_FLOATS = frozenset(kind for kind in DataType if kind.is_float)
_HALF_MAX = 65504.0  # No type of float overflows below this.


def to_element(value: float, data_type: DataType) -> NDArray[Any]:
    """Return one number as an array of rank 0. A plain one is spared the checks of `to_values`."""
    if type(value) in _PLAIN_NUMBERS and data_type in _FLOATS and abs(value) <= _HALF_MAX:
        return np.array(value, data_type.numpy)
    element = to_values(value, data_type)
    if element.ndim:
        raise InvalidInputError("fill takes one number. To set each value, use write.")
    return element


def to_values(data: ArrayLike, data_type: DataType) -> NDArray[Any]:
    """Return `data` as an array of this type. Floats round; integers must be kept exactly."""
    try:
        given = np.asarray(data)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidInputError(f"The data is not an array of numbers: {error}") from None
    if given.dtype == data_type.numpy:
        return given
    if not np.can_cast(given.dtype, np.float64, "same_kind"):
        raise InvalidInputError(f"Values of type {given.dtype} cannot be stored as {data_type}.")
    with np.errstate(all="ignore"):
        values = given.astype(data_type.numpy)
    if not data_type.is_float and not np.array_equal(values, given):
        misfit = given[values != given].flat[0]
        raise InvalidInputError(f"{misfit} cannot be stored exactly as {data_type.numpy}.")
    return values


def bytes_of(array: NDArray[Any]) -> ByteArray:
    """Return an array's bytes in row-major order, without a copy if it is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def host_bytes(memory: Any) -> ByteArray:
    """View contiguous host memory, such as an array, a bytearray or an mmap, as bytes."""
    try:
        if isinstance(memory, np.ndarray) and memory.flags.c_contiguous:
            return bytes_of(memory)  # Unlike the buffer protocol, this takes bfloat16.
        return np.frombuffer(memory, np.uint8)
    except (TypeError, ValueError, BufferError):
        raise InvalidInputError(
            f"Expected contiguous host memory, such as an array or a bytearray, "
            f"but this {type(memory).__name__} is not."
        ) from None
