"""Labelled samples that stay on disk, and are read a few at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onert_backend.errors import InvalidInputError
from onert_backend.ir.operand import Shape

Array: TypeAlias = NDArray[Any]

_BYTES_AT_A_TIME = 1 << 20


def in_parts(count: int, shape: Shape) -> Iterator[slice]:
    """Cut some rows of a shape into parts that take little memory as float32."""
    step = max(_BYTES_AT_A_TIME // (4 * max(math.prod(shape), 1)), 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


@dataclass(frozen=True, kw_only=True)
class Rows:
    """An array in an open file, in row-major order. `shape` is that of one row."""

    file: BinaryIO
    start: int = 0
    count: int
    shape: Shape
    dtype: np.dtype[Any]

    def read(self, rows: Sequence[int]) -> Array:
        values = np.empty((len(rows), math.prod(self.shape)), self.dtype)
        if isinstance(rows, range):
            self._read_into(values, rows.start)
        else:
            for row, target in zip(rows, values, strict=True):
                self._read_into(target, row)
        return values.reshape(len(rows), *self.shape)

    def parts(self) -> Iterator[tuple[int, Array]]:
        """Yield all the rows, a part at a time, each with the number of its first."""
        for part in in_parts(self.count, self.shape):
            yield part.start, self.read(range(self.count)[part])

    def _read_into(self, target: Array, row: int) -> None:
        self.file.seek(self.start + row * math.prod(self.shape) * self.dtype.itemsize)
        if self.file.readinto(target.view(np.uint8)) < target.nbytes:  # type: ignore[attr-defined]
            raise InvalidInputError(f"{self.file.name} is cut short, or has changed.")


@dataclass(frozen=True, kw_only=True)
class Samples:
    """Inputs and their labels.

    Attributes:
        name: The path that they came from.
        checksum: Of all their values.
        classes: For a folder, the name of each class number. One with no folder has "".
        mean, deviation: What is taken from an input, and what it is then divided by.
    """

    name: str
    inputs: Rows
    labels: Rows
    checksum: int
    classes: tuple[str, ...] = ()
    mean: Array | float = 0.0
    deviation: Array | float = 1.0

    def __len__(self) -> int:
        return self.inputs.count

    def read_inputs(self, rows: Sequence[int]) -> Array:
        """Return some inputs as the model takes them."""
        values = self.inputs.read(rows).astype(np.float32, copy=False)
        if self.classes:
            values -= self.mean
            values /= self.deviation
        return values
