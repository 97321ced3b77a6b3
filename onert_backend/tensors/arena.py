"""One allocation, which tensors share."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from onert_backend._values import ByteArray, whole_number
from onert_backend.errors import InvalidInputError, StateError
from onert_backend.ir.data_type import DataTypeLike, Layout, LayoutLike
from onert_backend.ir.operand import OperandInfo
from onert_backend.tensors.buffer import Buffer
from onert_backend.tensors.tensor import Tensor
from onert_backend.tensors.values import host_bytes

_HOST = object()  # the address space of this process


class Arena(ABC):
    """Bytes on a device. A backend implements `_read` and `_write`, which get checked ranges.

    Args:
        size: The bytes in the arena.
        address: Where it starts, if it may be misaligned or share bytes with another arena.
        space: What the address counts in. Arenas can overlap only if their spaces are equal.
    """

    tensor_type: type[Tensor] = Tensor
    """What `tensor` makes. The backend sets it."""

    _allocate_beside: "Callable[[int], Arena] | None" = None
    """The `allocate` of the backend that made this arena."""

    def __init__(self, size: int, *, address: int = 0, space: object = None) -> None:
        self._space = object() if space is None else space
        self._size = size
        self._address = address
        self._closed = False
        self._tensors: weakref.WeakSet[Tensor] = weakref.WeakSet()

    @property
    def size(self) -> int:
        """The bytes in the arena."""
        return self._size

    @property
    def address(self) -> int:
        """Where the arena starts, or 0 on a device that does not tell."""
        return self._address

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._closed

    def buffer(self, offset: int, size: int) -> Buffer:
        """Return a range of the arena."""
        if self._closed:
            raise StateError("The arena is closed. Allocate a new one.")
        offset, size = whole_number(offset, "The offset"), whole_number(size, "The size")
        if offset + size > self._size:
            raise InvalidInputError(
                f"Bytes [{offset}, {offset + size}) are out of range for an arena of {self._size}."
            )
        return Buffer(self, offset, size)

    def tensor(
        self,
        offset: int,
        shape: Iterable[int] | int,
        data_type: DataTypeLike,
        *,
        layout: LayoutLike = Layout.UNKNOWN,
    ) -> Tensor:
        """Return a view of the bytes from `offset`, with no copy."""
        tensor = self.tensor_type(OperandInfo(shape, data_type), layout=layout)
        tensor.set_buffer(self.buffer(offset, tensor.total_size))
        return tensor

    def close(self) -> None:
        """Unbind every tensor and free the memory. An array handed out keeps its bytes alive."""
        if self._closed:
            return
        self._closed = True
        for tensor in list(self._tensors):
            if tensor.buffer is not None and tensor.buffer.arena is self:
                tensor._unbind("Its arena is closed.")
        self._free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _host_view(self, offset: int, size: int) -> ByteArray | None:
        """Return a range as an array with no copy, if it is in host memory."""
        return None

    def _reaches(self, other: "Arena") -> bool:
        """Return whether this arena's kernels can read the other, in the order of operations."""
        beside = self._allocate_beside
        return other is self or (beside is not None and beside == other._allocate_beside)

    def _scratch(self, size: int) -> "Arena":
        """Return a temporary arena that this one reaches."""
        if self._allocate_beside is None:
            return HostArena(np.empty(size, np.uint8))
        return self._allocate_beside(size)

    @abstractmethod
    def _read(self, offset: int, out: ByteArray) -> None:
        """Copy the bytes from `offset` into `out`, once earlier operations are done."""

    @abstractmethod
    def _write(self, offset: int, data: ByteArray) -> None:
        """Copy `data` to `offset`. The caller may change `data` once this returns."""

    def _free(self) -> None:  # noqa: B027 - garbage collection is enough for some arenas.
        """Let go of the memory."""


class HostArena(Arena):
    """An arena over writable host memory, such as an array, a bytearray or an mmap."""

    def __init__(self, memory: Any) -> None:
        self._memory = host_bytes(memory)
        if not self._memory.flags.writeable:
            raise InvalidInputError("An arena needs writable memory, but this is read-only.")
        super().__init__(len(self._memory), address=self._memory.ctypes.data, space=_HOST)

    def _host_view(self, offset: int, size: int) -> ByteArray:
        return self._memory[offset : offset + size]

    def _reaches(self, other: Arena) -> bool:
        return other._space is _HOST

    def _read(self, offset: int, out: ByteArray) -> None:
        out[:] = self._memory[offset : offset + len(out)]

    def _write(self, offset: int, data: ByteArray) -> None:
        self._memory[offset : offset + len(data)] = data

    def _free(self) -> None:
        self._memory = np.empty(0, np.uint8)
