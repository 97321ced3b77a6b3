"""Kernels that compute: conversion, accumulation and optimizer steps.

Numba's CPU target has no 16-bit floats, so their bits come as integers: uint16 for float16 and
int16 for bfloat16. `_load` and `_store` choose the conversion by that type at compile time, and
each kernel is written once for all types. The conversions are free of branches, so they vectorize.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from onert_backend.jit import kernel, step

_Values = NDArray[Any]
_Step = tuple[float, ...]  # the fields of an UpdateStep

UpdateArrays = tuple[Any, ...]
"""The weights, the gradient, two moments and the master copy, with None for each that is absent."""

PIECE = np.dtype([(name, np.intp) for name in ("count", "weights", "gradient", "m", "v", "master")])
"""A run of one weight's values, and the address of that run in each of its arrays."""

_INLINE = {"forceinline": True}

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
def update(arrays: UpdateArrays, numbers: _Step) -> None:
    weights, gradient, m, v, master = arrays
    _take_step(weights, gradient, m, v, master, numbers)


@kernel
def descend(weights: _Values, gradient: _Values, rate: float, scale: float, keep: float) -> None:
    """Take a step that has no variables. Having fewer arguments, it starts sooner than `update`."""
    _take_step(weights, gradient, None, None, None, (rate, scale, keep, 0.0, 0.0, 0.0, 0.0, 0.0))


@kernel
def update_pieces(pieces: _Values, like: UpdateArrays, numbers: _Step) -> None:
    """Update each of a table's pieces. `like` gives only the types, and which arrays there are."""
    for piece in pieces:
        weights = _array_at(piece.weights, piece.count, like[0])
        gradient = _array_at(piece.gradient, piece.count, like[1])
        m = _array_at(piece.m, piece.count, like[2])
        v = _array_at(piece.v, piece.count, like[3])
        master = _array_at(piece.master, piece.count, like[4])
        _take_step(weights, gradient, m, v, master, numbers)


@kernel
def square_pieces(pieces: _Values, like: _Values, sums: _Values) -> None:
    """Sum the squares of each piece's gradient. In float64 no float32's square overflows."""
    for k, piece in enumerate(pieces):
        gradient = _array_at(piece.gradient, piece.count, like)
        total = 0.0
        for i in range(len(gradient)):
            g = np.float64(_load(gradient, i))
            total = _add_in_any_order(total, g * g)
        sums[k] = total


@step
def _take_step(
    weights: _Values, gradient: _Values, m: Any, v: Any, master: Any, numbers: _Step
) -> None:
    """Numba compiles away the branches for the arrays that are None."""
    rate, scale, keep, beta1, rest1, beta2, rest2, epsilon = _in_precision_of(weights, numbers)
    for i in range(len(weights)):
        g = scale * _load(gradient, i)
        if m is None:
            change = rate * g
        elif v is None:
            m[i] = velocity = beta1 * m[i] + g
            change = rate * velocity
        else:
            mean = beta1 * m[i] + rest1 * g
            square = beta2 * v[i] + rest2 * (g * g)
            m[i] = mean
            v[i] = square
            change = rate * mean / (np.sqrt(square) + epsilon)
        w = _load(weights, i)
        if master is not None:
            w = master[i] if _nearest(weights, master[i]) == w else w
        w = keep * w - change
        if master is not None:
            master[i] = w
        _store(weights, i, w)


def _load(values: _Values, i: int) -> Any:
    """Return a value as a float32, or as a float64 if it is one."""


def _store(values: _Values, i: int, value: Any) -> None:
    """Store a value, rounding to the nearest even."""


def _nearest(values: _Values, value: Any) -> Any:
    """Return what `_load` would give after a `_store` of this value."""


def _in_precision_of(values: _Values, numbers: _Step) -> Any:
    """Round a step's numbers to the type that `_load` gives."""


def _conversions(values: Any) -> tuple[Any, Any]:
    """Return the functions that widen and narrow the values of a Numba array type."""
    halves = {
        types.uint16: (_from_float16, _to_float16),
        types.int16: (_from_bfloat16, _to_bfloat16),
    }
    return halves.get(values.dtype, (_same, _same))


@overload(_load, jit_options=_INLINE)
def _choose_load(values, i):  # type: ignore[no-untyped-def]
    widen, _ = _conversions(values)
    return lambda values, i: widen(values[i])


@overload(_store, jit_options=_INLINE)
def _choose_store(values, i, value):  # type: ignore[no-untyped-def]
    _, narrow = _conversions(values)

    def store(values, i, value):  # type: ignore[no-untyped-def]
        values[i] = narrow(value)

    return store


@overload(_nearest, jit_options=_INLINE)
def _choose_nearest(values, value):  # type: ignore[no-untyped-def]
    widen, narrow = _conversions(values)
    return lambda values, value: widen(narrow(value))


@overload(_in_precision_of, jit_options=_INLINE)
def _choose_precision(values, numbers):  # type: ignore[no-untyped-def]
    real = np.float64 if values.dtype == types.float64 else np.float32

    def rounded(values, numbers):  # type: ignore[no-untyped-def]
        a, b, c, d, e, f, g, h = numbers  # Numba cannot map over a tuple.
        return real(a), real(b), real(c), real(d), real(e), real(f), real(g), real(h)

    return rounded


@intrinsic  # type: ignore[untyped-decorator]
def _array_at(typing: Any, address: Any, count: Any, like: Any) -> Any:
    """Return `like`, a flat array, moved to an address and a length. None stays None."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if like == types.none:
            return context.get_dummy_value()
        address, count, array = arguments
        field = context.data_model_manager[like].get_field_position
        data = builder.inttoptr(address, context.get_data_type(like.dtype).as_pointer())
        array = builder.insert_value(array, data, field("data"))
        array = builder.insert_value(array, count, field("nitems"))
        return builder.insert_value(array, count, [field("shape"), 0])

    return like(types.intp, types.intp, like), generate


@intrinsic  # type: ignore[untyped-decorator]
def _add_in_any_order(typing: Any, total: Any, term: Any) -> Any:
    """Add, and let the compiler regroup the sum, without which it cannot use vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=("reassoc",))

    return types.float64(types.float64, types.float64), generate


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
