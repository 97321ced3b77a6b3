"""The description of a tensor, apart from its memory."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from onert_backend._values import INT64_MAX, frozen_integers, whole_number
from onert_backend.errors import InvalidInputError
from onert_backend.ir.data_type import DataType, DataTypeLike, size_of

Shape: TypeAlias = tuple[int, ...]
Resizing: TypeAlias = Mapping[int, Mapping[int, int]]  # by operand, the new sizes of some axes

MAX_RANK = 32


def to_shape(dimensions: Any) -> Shape:
    """Return a checked shape. A lone number is a vector, as in NumPy."""
    listed = dimensions if np.iterable(dimensions) else (dimensions,)
    shape = tuple(whole_number(dimension, "A dimension") for dimension in listed)
    if len(shape) > MAX_RANK:
        raise InvalidInputError(f"A tensor has at most {MAX_RANK} dimensions, not {len(shape)}.")
    if math.prod(filter(None, shape)) > INT64_MAX // 8:
        raise InvalidInputError(f"A tensor of shape {shape} is too large for 64-bit offsets.")
    return shape


@dataclass(frozen=True, init=False)
class Quantization:
    """A stored integer `q` stands for `scale * (q - zero_point)`.

    Give one scale for the whole tensor, or one for each index along `axis`.
    """

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int

    def __init__(self, scales: ArrayLike, zero_points: ArrayLike = 0, *, axis: int = 0) -> None:
        try:
            scale, zero = np.broadcast_arrays(np.ravel(scales).astype(float), np.ravel(zero_points))
        except (TypeError, ValueError):
            raise InvalidInputError("Give one zero point, or one for each scale.") from None
        if not (scale.size and np.isfinite(scale).all() and (scale > 0).all()):
            raise InvalidInputError(f"Scales must be positive numbers, not {scales!r}.")
        self.__dict__.update(
            scales=tuple(scale.tolist()),
            zero_points=tuple(frozen_integers(zero, "zero_points").tolist()),
            axis=whole_number(axis, "The axis"),
        )


@dataclass(frozen=True, init=False, repr=False)
class StoredQuantization:
    """Quantization as a model's file has it, where scales may be zero and counts may not match.

    The values stay packed until they are asked for, since a large model has millions of them.
    """

    _scales: bytes
    _zero_points: bytes
    axis: int

    def __init__(self, scales: ArrayLike, zero_points: ArrayLike = 0, *, axis: int = 0) -> None:
        self.__dict__.update(
            _scales=np.asarray(scales, np.float32).tobytes(),
            _zero_points=np.asarray(zero_points, np.int64).tobytes(),
            axis=axis,
        )

    @cached_property
    def scales(self) -> tuple[float, ...]:
        """One for the whole tensor, or one for each index along `axis`."""
        return tuple(np.frombuffer(self._scales, np.float32).tolist())

    @cached_property
    def zero_points(self) -> tuple[int, ...]:
        """As many as the file has: usually one for each scale."""
        return tuple(np.frombuffer(self._zero_points, np.int64).tolist())

    def __repr__(self) -> str:
        return f"StoredQuantization({self.scales}, {self.zero_points}, axis={self.axis})"


@dataclass(frozen=True, init=False)
class OperandInfo:
    """What a tensor is, apart from its memory.

    Attributes:
        constant: Whether it belongs to the model, as a weight does.
        dynamic: Whether `apply_shape` may change its shape. Giving `max_shape` implies it.
        max_shape: The largest that each dimension can get. The tensor is planned at that size.
    """

    shape: Shape
    data_type: DataType
    constant: bool
    quantization: Quantization | None
    dynamic: bool
    max_shape: Shape | None

    def __init__(
        self,
        shape: Iterable[int] | int,
        data_type: DataTypeLike,
        *,
        constant: bool = False,
        quantization: Quantization | None = None,
        dynamic: bool = False,
        max_shape: Iterable[int] | None = None,
    ) -> None:
        self.__dict__.update(
            shape=to_shape(shape),
            data_type=DataType(data_type),  # type: ignore[arg-type]
            constant=bool(constant),
            quantization=quantization,
            dynamic=bool(dynamic) or max_shape is not None,
            max_shape=None if max_shape is None else to_shape(max_shape),
        )
        self._check_shape()
        self._check_quantization()

    def _check_shape(self) -> None:
        if self.constant and self.dynamic:
            raise InvalidInputError("A constant cannot be dynamic: its values would be lost.")
        limit = self.shape if self.max_shape is None else self.max_shape
        if len(limit) != len(self.shape) or any(map(int.__gt__, self.shape, limit)):
            raise InvalidInputError(f"The shape {self.shape} is not within max_shape {limit}.")
        in_blocks = self.data_type in (DataType.Q4_0, DataType.Q8_0)
        if in_blocks and (not self.shape or self.shape[-1] % self.data_type.block.values):
            raise InvalidInputError(
                f"The last dimension of a {self.data_type} tensor must be a multiple of "
                f"{self.data_type.block.values}, but the shape is {self.shape}."
            )

    def _check_quantization(self) -> None:
        if self.quantization is None:
            return
        if not isinstance(self.quantization, Quantization) or "int" not in self.data_type:
            raise InvalidInputError("Quantizing takes a Quantization and an integer data type.")
        count = len(self.quantization.scales)
        axis = self.quantization.axis
        if count > 1 and self.shape[axis : axis + 1] != (count,):
            raise InvalidInputError(f"{count} scales do not match axis {axis} of {self.shape}.")

    @property
    def count(self) -> int:
        """The number of values."""
        return math.prod(self.shape)

    @property
    def total_size(self) -> int:
        """The bytes that the values take."""
        return size_of(self.shape, self.data_type)
