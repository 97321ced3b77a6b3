"""Bytes on a device, and ranges of them: the half of `Arena` that needs no tensor."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from onert_backend._values import ByteArray, whole_number
from onert_backend.errors import InvalidInputError, StateError
from onert_backend.tensors.values import host_bytes

_HOST = object()  # the address space of this process


class Buffer(NamedTuple):
    """`size` bytes at `offset` in an arena. Get one from `Arena.buffer`, which checks the range."""

    arena: "Memory"
    offset: int
    size: int


class _Tenant(Protocol):
    def _leave(self, arena: "Memory") -> None: ...


class Memory(ABC):
    """One allocation. Every instance is an `Arena`, which documents the arguments."""

    _allocate_beside: Callable[[int], Any] | None = None
    """The `allocate` of the backend that made this arena."""

    def __init__(self, size: int, *, address: int = 0, space: object = None) -> None:
        self._space = object() if space is None else space
        self._size = size
        self._address = address
        self._closed = False
        self._tensors: weakref.WeakSet[_Tenant] = weakref.WeakSet()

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
        offset = whole_number(offset, "The offset")
        size = whole_number(size, "The size")
        if offset + size > self._size:
            raise InvalidInputError(
                f"Bytes [{offset}, {offset + size}) are out of range for an arena of {self._size}."
            )
        return Buffer(self, offset, size)

    def close(self) -> None:
        """Unbind every tensor and free the memory. An array handed out keeps its bytes alive."""
        if self._closed:
            return
        self._closed = True
        for tensor in list(self._tensors):
            tensor._leave(self)
        self._free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _host_view(self, offset: int, size: int) -> ByteArray | None:
        """Return a range as an array with no copy, if it is in host memory."""
        return None

    def _reaches(self, other: "Memory") -> bool:
        """Return whether this arena's kernels can read the other, in the order of operations."""
        allocate = self._allocate_beside
        same_backend = allocate is not None and allocate == other._allocate_beside
        return other is self or same_backend

    @abstractmethod
    def _read(self, offset: int, out: ByteArray) -> None:
        """Copy the bytes from `offset` into `out`, once earlier operations are done."""

    @abstractmethod
    def _write(self, offset: int, data: ByteArray) -> None:
        """Copy `data` to `offset`. The caller may change `data` once this returns."""

    def _free(self) -> None:  # noqa: B027 - garbage collection is enough for some arenas.
        """Let go of the memory."""


class HostMemory(Memory):
    """The bytes of a `HostArena`."""

    def __init__(self, memory: Any) -> None:
        self._memory = host_bytes(memory)
        if not self._memory.flags.writeable:
            raise InvalidInputError("An arena needs writable memory, but this is read-only.")
        super().__init__(len(self._memory), address=self._memory.ctypes.data, space=_HOST)

    def _host_view(self, offset: int, size: int) -> ByteArray:
        return self._memory[offset : offset + size]

    def _reaches(self, other: Memory) -> bool:
        return other._space is _HOST

    def _read(self, offset: int, out: ByteArray) -> None:
        out[:] = self._memory[offset : offset + len(out)]

    def _write(self, offset: int, data: ByteArray) -> None:
        self._memory[offset : offset + len(data)] = data

    def _free(self) -> None:
        self._memory = np.empty(0, np.uint8)
