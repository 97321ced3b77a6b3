"""The template for a backend's tensor type."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onert_backend._values import ByteArray
from onert_backend.errors import InvalidInputError, StateError
from onert_backend.ir.data_type import Layout, LayoutLike
from onert_backend.ir.operand import OperandInfo, Shape
from onert_backend.tensors.buffer import Buffer
from onert_backend.tensors.interface import ITensor
from onert_backend.tensors.values import bytes_of, to_values


class Tensor(ITensor):
    """A tensor that works in any arena.

    The public methods check their arguments and then call a method with an underscore. Those do
    the work through the arena's read and write, and a backend overrides them with its kernels.
    """

    def __init__(self, info: OperandInfo, *, layout: LayoutLike = Layout.UNKNOWN) -> None:
        if not isinstance(info, OperandInfo):
            raise InvalidInputError(f"A tensor is described by an OperandInfo, not by {info!r}.")
        self._info = info
        self._layout = Layout(layout)
        self._buffer: Buffer | None = None
        self._why_unbound = "It has no memory yet: allocate it, or call set_buffer."

    @property
    def info(self) -> OperandInfo:
        return self._info

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def buffer(self) -> Buffer | None:
        return self._buffer

    def set_buffer(self, buffer: Buffer) -> None:
        """Bind the tensor to the start of a buffer, without a copy."""
        arena, offset, size = buffer.arena.buffer(buffer.offset, buffer.size)
        if size < self.total_size:
            raise InvalidInputError(f"{self} needs {self.total_size} bytes, but got {size}.")
        if (arena.address + offset) % self.data_type.alignment:
            raise InvalidInputError(
                f"{self} is misaligned at offset {offset}: its address must be a multiple of "
                f"{self.data_type.alignment}. Plan with that alignment."
            )
        self._bind(buffer)
        arena._tensors.add(self)

    def read(self) -> NDArray[Any]:
        self._bound()
        values = np.empty(self._array_shape, self.data_type.numpy)
        if values.size:
            self._read(bytes_of(values))
        return values

    def write(self, array: ArrayLike) -> None:
        self._bound()
        values = to_values(array, self.data_type)
        if values.shape != self._array_shape:
            raise InvalidInputError(
                f"{self} takes an array of shape {self._array_shape}, not {values.shape}."
            )
        if values.size:
            self._write(bytes_of(values))

    def fill(self, value: float) -> None:
        self._bound()
        element = to_values(value, self.data_type)
        if element.ndim:
            raise InvalidInputError("fill takes one number. To set each value, use write.")
        if self.total_size:
            self._fill(element)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.data_type}{list(self.shape)}>"

    @property
    def _array_shape(self) -> Shape:
        return (self.total_size,) if self.data_type.is_packed else self.shape

    def _bound(self) -> Buffer:
        """Return the tensor's memory, or raise StateError."""
        if self._buffer is None:
            raise StateError(f"{self} cannot be used. {self._why_unbound}")
        return self._buffer

    def _bind(self, buffer: Buffer | None) -> None:
        """Take a checked buffer, or let go of one. Override it to keep a view of the memory."""
        self._buffer = buffer

    def _unbind(self, reason: str) -> None:
        self._bind(None)
        self._why_unbound = reason

    def _read(self, out: ByteArray) -> None:
        arena, offset, _ = self._bound()
        arena._read(offset, out)

    def _write(self, data: ByteArray) -> None:
        arena, offset, _ = self._bound()
        arena._write(offset, data)

    def _fill(self, element: NDArray[Any]) -> None:
        self._write(bytes_of(np.broadcast_to(element, self._array_shape)))
