"""Straight from two small tensors to compiled code.

At 4 KiB the general checks, and Numba's choice among a kernel's versions, each take longer than
the work. Both depend only on the tensors' forms, so they are settled once for each pair of forms.
A shortcut covers only what is plainly valid. For the rest there is None, and the general way.
"""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

import onert_backend as ob
from onert_backend_cpu_numba.threads import SPLIT_FROM
from onert_backend_cpu_numba.views import CONVERTIBLE, Form, Views, matrix_of

Shortcut: TypeAlias = Callable[[Views, Views], None]
"""Takes a target and a source that share no byte."""

SMALL_BYTES = 64 << 10  # Up to here the way that is quickest to start is quickest of all.

# The first of the source's axes that move to the front, by the layouts of source and target.
_FIRST_MOVED = {(ob.Layout.NHWC, ob.Layout.NCHW): 3, (ob.Layout.NCHW, ob.Layout.NHWC): 2}


@cache
def operations() -> Any:
    """Import the kernels, and so Numba, only when one is needed."""
    from onert_backend_cpu_numba import operations

    return operations


def for_fill(views: Views) -> Callable[[float], None]:
    """Return what fills one tensor with a plain number. It holds arrays, and not the views."""
    values = views.values
    if values.dtype == views.form.kernel_type and views.size < SPLIT_FROM:
        return partial(operations().compiled_fill(values.dtype), values)
    if views.size <= SMALL_BYTES:  # Kernels cannot round to 16 bits straight from 64.
        return values.fill
    bits = views.bits
    return lambda value: operations().fill(bits, np.array(value, values.dtype).view(bits.dtype)[()])


@lru_cache(maxsize=4096)
def for_descent(weights: Form) -> Callable[..., None]:
    """Return `arithmetic.descend`, for weights and a gradient of this form."""
    descend: Callable[..., None] = operations().compiled_descend(weights.kernel_type)
    return descend


@lru_cache(maxsize=4096)
def for_copy(target: Form, source: Form) -> Shortcut | None:
    if target.quantization != source.quantization or 0 in source.shape:
        return None
    moved = _FIRST_MOVED.get((source.layout, target.layout)) if len(source.shape) == 4 else None
    if moved:
        return _transposer(target, source, moved)
    if target.shape != source.shape:
        return None
    if target.data_type is source.data_type:
        return _copy_bits
    if {target.data_type, source.data_type} <= CONVERTIBLE:
        convert = operations().compiled_convert(target.kernel_type, source.kernel_type)
        return lambda target, source: convert(target.numbers, source.numbers)
    return None


@lru_cache(maxsize=4096)
def for_accumulate(target: Form, source: Form) -> Shortcut | None:
    data_type = target.data_type
    holds_numbers = not (
        data_type.is_packed or data_type is ob.DataType.BOOL or target.quantization
    )
    if not holds_numbers or for_copy(target, source) is not _copy_bits:
        return None
    if data_type.is_float:
        add_floats = operations().compiled_add_floats(target.kernel_type)
        return lambda target, source: add_floats(target.numbers, source.numbers)
    add_integers = operations().compiled_add_integers(target.bits_type)
    return lambda target, source: add_integers(target.bits, source.bits)


def _copy_bits(target: Views, source: Views) -> None:
    target.bits[...] = source.bits


def _transposer(target: Form, source: Form, moved: int) -> Shortcut | None:
    shape = source.shape
    fits = target.shape == (shape[0], *shape[moved:], *shape[1:moved])
    if not fits or target.data_type is not source.data_type or target.data_type.is_packed:
        return None
    transpose = operations().compiled_transpose(target.bits_type)
    rows, columns = matrix_of(shape, moved)
    all_rows = shape[0] * rows
    return lambda target, source: transpose(target.bits, source.bits, rows, columns, 0, all_rows)
