"""Inputs and comparisons that the parts of the suite share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onert_backend.backend.interface import Backend
from onert_backend.ir.data_type import DataType
from onert_backend.ir.operand import Shape
from onert_backend.tensors.interface import ITensor
from onert_backend.tensors.tensor import Tensor
from onert_backend.tensors.values import bytes_of

PLAIN_TYPES = [
    DataType.FLOAT32,
    *(kind for kind in DataType if not kind.is_packed and kind is not DataType.FLOAT32),
]
SHAPES: list[Shape] = [(), (0,), (3, 0, 2), (1,), (7,), (3, 67), (1031,)]
TOLERANCES = {"float32": 1e-5, "float64": 1e-12, "float16": 4e-3, "bfloat16": 3e-2}

_GUARD_BYTE = 0xA5
_GUARD_BYTES = 128


def random_values(shape: Shape, data_type: DataType | str, seed: int = 0) -> NDArray[Any]:
    """Return normal floats, or integers from the whole range of their type."""
    kind, rng = DataType(data_type), np.random.default_rng(seed)
    if kind.is_float:
        return np.asarray(rng.normal(size=shape)).astype(kind.numpy)
    limit = 2 if kind is DataType.BOOL else 2**63
    return np.asarray(rng.integers(0, limit, shape)).astype(kind.numpy)


@contextmanager
def guarded(
    backend: Backend, values: NDArray[Any], *, skew: int = 1, layout: str = "UNKNOWN"
) -> Iterator[Tensor]:
    """Yield a tensor of these values, and then check that no byte around it has changed.

    It starts `skew` elements past an aligned address.
    """
    offset = _GUARD_BYTES + skew * values.itemsize
    with backend.allocate(offset + values.nbytes + _GUARD_BYTES) as arena:
        whole = arena.tensor(0, arena.size, "uint8")
        whole.write(np.full(arena.size, _GUARD_BYTE, np.uint8))
        tensor = arena.tensor(offset, values.shape, values.dtype, layout=layout)
        tensor.write(values)
        yield tensor
        around = np.delete(whole.read(), slice(offset, offset + values.nbytes))
        assert (around == _GUARD_BYTE).all(), f"A byte outside {tensor} was written."


@contextmanager
def alone(backend: Backend, values: NDArray[Any], *, layout: str = "UNKNOWN") -> Iterator[Tensor]:
    """Yield a tensor of these values, in an arena that has not a byte more."""
    with backend.allocate(values.nbytes) as arena:
        tensor = arena.tensor(0, values.shape, values.dtype, layout=layout)
        tensor.write(values)
        yield tensor


def assert_holds(tensor: ITensor, expected: NDArray[Any]) -> None:
    """Compare bit for bit, except that any NaN will do for a NaN."""
    actual, expected = tensor.read(), np.array(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if tensor.data_type.is_float:
        with np.errstate(invalid="ignore"):
            both_nan = np.isnan(actual) & np.isnan(expected)
        actual[both_nan] = expected[both_nan] = 0
    bits = f"u{expected.itemsize}"
    np.testing.assert_array_equal(bytes_of(actual).view(bits), bytes_of(expected).view(bits))
