"""Kernels that compute: conversion, accumulation and optimizer steps.

Numba's CPU target has no 16-bit floats, so their bits come as integers: uint16 for float16 and
int16 for bfloat16. `_load` and `_store` choose the conversion by that type at compile time, and
each kernel is written once for all types. The conversions are free of branches, so they vectorize.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from onert_backend.jit import kernel, step

_Values = NDArray[Any]

_INFINITY = 0x7F800000
_REBIAS = (127 - 15) << 23  # from float16's exponent to float32's
_HALF_MIN_NORMAL = 0x38800000  # 2**-14
_HALF_OVERFLOW = 0x47800000  # 2**16


@kernel
def convert(target: _Values, source: _Values) -> None:
    for i in range(len(target)):
        _store(target, i, _load(source, i))


@kernel
def add_floats(target: _Values, source: _Values) -> None:
    for i in range(len(target)):
        _store(target, i, _load(target, i) + _load(source, i))


@kernel
def add_integers(target: _Values, source: _Values) -> None:
    for i in range(len(target)):
        target[i] += source[i]


@kernel
def sgd(weights: _Values, gradient: _Values, rate: float) -> None:
    for i in range(len(weights)):
        _store(weights, i, _load(weights, i) - rate * _load(gradient, i))


@kernel
def adam(weights: _Values, gradient: _Values, m: _Values, v: _Values, numbers: _Values) -> None:
    """`numbers` is an AdamStep as an array, which Numba takes in faster than a named tuple."""
    beta1, rest1, beta2, rest2, rate, epsilon = numbers
    for i in range(len(weights)):
        g = _load(gradient, i)
        mean = beta1 * m[i] + rest1 * g
        square = beta2 * v[i] + rest2 * (g * g)
        m[i], v[i] = mean, square
        _store(weights, i, _load(weights, i) - rate * mean / (np.sqrt(square) + epsilon))


def _load(values: _Values, i: int) -> Any:
    """Return a value as a float32, or as a float64 if it is one."""
    return values[i]


def _store(values: _Values, i: int, value: Any) -> None:
    """Store a value, rounding to the nearest even."""
    values[i] = value


@overload(_load, jit_options={"forceinline": True})
def _choose_load(values, i):  # type: ignore[no-untyped-def]
    widen = {types.uint16: _from_float16, types.int16: _from_bfloat16}.get(values.dtype, _same)
    return lambda values, i: widen(values[i])


@overload(_store, jit_options={"forceinline": True})
def _choose_store(values, i, value):  # type: ignore[no-untyped-def]
    narrow = {types.uint16: _to_float16, types.int16: _to_bfloat16}.get(values.dtype, _same)

    def store(values, i, value):  # type: ignore[no-untyped-def]
        values[i] = narrow(value)

    return store


@step
def _same(value: Any) -> Any:
    return value


@step
def _bits(value: Any) -> Any:
    return np.float32(value).view(np.uint32)


@step
def _float(bits: Any) -> Any:
    return np.uint32(bits).view(np.float32)


@step
def _from_bfloat16(half: Any) -> Any:
    return _float(half << 16)


@step
def _to_bfloat16(value: Any) -> Any:
    bits = _bits(value)
    # Adding just under a half, and one more if the result would be odd, rounds ties to even.
    rounded = np.uint32(bits + 0x7FFF + (bits >> 16 & 1))
    return np.int16((rounded if value == value else np.uint32(bits | 0x00400000)) >> 16)


@step
def _from_float16(half: Any) -> Any:
    magnitude = np.int32(half & 0x7FFF)
    normal = np.uint32((magnitude << 13) + _REBIAS)
    special = np.uint32(normal | _INFINITY)
    subnormal = _bits(np.float32(magnitude) * np.float32(2**-24))
    bits = subnormal if magnitude < 0x0400 else normal if magnitude < 0x7C00 else special
    return _float(bits | (half & 0x8000) << 16)


@step
def _to_float16(value: Any) -> Any:
    bits = _bits(value)
    magnitude = np.int32(bits & 0x7FFFFFFF)
    normal = np.uint32(np.uint32(magnitude - _REBIAS + 0xFFF + (magnitude >> 13 & 1)) >> 13)
    # Next to 0.5, a float32 counts in float16's smallest steps, so the adder does the rounding.
    subnormal = np.uint32(_bits(_float(magnitude) + np.float32(0.5)) - _bits(0.5))
    special = np.uint32(0x7E00 if magnitude > _INFINITY else 0x7C00)
    finite = subnormal if magnitude < _HALF_MIN_NORMAL else normal
    return np.uint16((finite if magnitude < _HALF_OVERFLOW else special) | bits >> 16 & 0x8000)
