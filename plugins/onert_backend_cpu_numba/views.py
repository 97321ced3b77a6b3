"""A tensor's memory in each form that an operation wants. This needs no Numba."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import onert_backend as ob

_HALF_MAX = 65504
_HALVES_AS = {ob.DataType.FLOAT16: np.uint16, ob.DataType.BFLOAT16: np.int16}

CONVERTIBLE = frozenset((ob.DataType.FLOAT32, *_HALVES_AS))


@dataclass(frozen=True, eq=False)
class Form:
    """All that decides how tensors combine. It hashes by identity, to look a kernel up quickly."""

    shape: tuple[int, ...]
    data_type: ob.DataType
    quantization: ob.Quantization | None
    layout: ob.Layout

    @property
    def kernel_type(self) -> np.dtype[Any]:
        """The type in which kernels take the values. A 16-bit float is an integer to them."""
        return np.dtype(_HALVES_AS.get(self.data_type, self.data_type.numpy))

    @property
    def bits_type(self) -> np.dtype[Any]:
        """The unsigned integer that is as wide as a value."""
        return np.dtype(f"u{self.data_type.numpy.itemsize}")


_shared_form = lru_cache(maxsize=4096)(Form)


class Views:
    """Flat arrays over one tensor, made once for each binding.

    Attributes:
        values: In the tensor's own type.
        numbers: In the type that arithmetic kernels take.
        bits: As unsigned integers.
        memory: The same, as a memoryview.
        start, end: The addresses that they lie between.
        plain_types, lowest, highest: The numbers that a value can take with no further check.
        fill: Takes such a number, once the tensor has found its shortcut.
    """

    def __init__(self, tensor: ob.Tensor) -> None:
        self.form = _shared_form(tensor.shape, tensor.data_type, tensor.quantization, tensor.layout)
        self.values: NDArray[Any] = tensor.numpy().ravel()
        self.numbers = self.values.view(self.form.kernel_type)
        self.bits = self.values.view(self.form.bits_type)
        self.memory = self.bits.data
        self.size = tensor.total_size
        self.start = self.values.ctypes.data
        self.end = self.start + self.size
        self.plain_types, self.lowest, self.highest = _plain_numbers(self.values.dtype)
        self.fill: Callable[[float], None] | None = None

    def __deepcopy__(self, memo: object) -> None:
        """Leave a tensor's copy with no views, as these addresses are not its own."""


def _plain_numbers(dtype: np.dtype[Any]) -> tuple[tuple[type, ...], float, float]:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return (int,), limits.min, limits.max
    return () if dtype.kind == "b" else (float, int), -float(_HALF_MAX), float(_HALF_MAX)


def matrix_of(shape: tuple[int, ...], first_moved: int) -> tuple[int, int]:
    """Return an image's rows and columns. The columns are the axes that move to the front."""
    return math.prod(shape[1:first_moved]), math.prod(shape[first_moved:])
