"""The description of a tensor, apart from its memory."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from onert_backend._values import INT64_MAX, whole_number
from onert_backend.errors import InvalidInputError
from onert_backend.ir.data_type import DataType, DataTypeLike

Shape: TypeAlias = tuple[int, ...]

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
class OperandInfo:
    """A tensor's shape and data type, and whether it is a constant, such as a weight."""

    shape: Shape
    data_type: DataType
    constant: bool

    def __init__(
        self, shape: Iterable[int] | int, data_type: DataTypeLike, *, constant: bool = False
    ) -> None:
        self.__dict__.update(
            shape=to_shape(shape),
            data_type=DataType(data_type),  # type: ignore[arg-type]
            constant=bool(constant),
        )
        in_blocks = self.data_type in (DataType.Q4_0, DataType.Q8_0)
        if in_blocks and (not self.shape or self.shape[-1] % self.data_type.block.values):
            raise InvalidInputError(
                f"The last dimension of a {self.data_type} tensor must be a multiple of "
                f"{self.data_type.block.values}, but the shape is {self.shape}."
            )

    @property
    def count(self) -> int:
        """The number of values."""
        return math.prod(self.shape)

    @property
    def total_size(self) -> int:
        """The bytes that the values take."""
        values, size = self.data_type.block
        return -(-self.count // values) * size
