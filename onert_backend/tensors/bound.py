"""How a tensor gets, keeps and loses its memory."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from onert_backend.errors import InvalidInputError, StateError
from onert_backend.ir.data_type import DataType, Layout, LayoutLike
from onert_backend.ir.operand import OperandInfo, Shape
from onert_backend.tensors import dlpack
from onert_backend.tensors.interface import ITensor
from onert_backend.tensors.memory import Buffer, Memory

_DLPACK_CPU = (1, 0)


class _Extent(NamedTuple):
    """The addresses `[start, end)` that a tensor's values take."""

    space: object = None
    start: int = 0
    end: int = 0


class _Watcher(Protocol):
    def forget(self) -> None: ...


class BoundTensor(ITensor):
    """The half of `Tensor` that deals with memory and not with values."""

    _name = ""
    """What messages call it, once a manager knows it by an index."""

    _own_memory: Callable[[int], Memory] | None = None
    """Gives a dynamic tensor with no `max_shape` a new arena, while its manager is allocated."""

    _private_buffer: Buffer | None = None
    """Memory that its manager gives to no other tensor at any time, if it has such."""

    _watchers: weakref.WeakSet[_Watcher] | None = None
    """Those who keep something that holds only while the tensor stays where it is."""

    def __init__(self, info: OperandInfo, *, layout: LayoutLike = Layout.UNKNOWN) -> None:
        if not isinstance(info, OperandInfo):
            raise InvalidInputError(f"A tensor is described by an OperandInfo, not by {info!r}.")
        self._layout = Layout(layout)
        self._describe(info)
        self._buffer: Buffer | None = None
        self._view: NDArray[Any] | None = None  # of host memory, made at first use
        self._extent = _Extent()
        self._why_unbound = "It has no memory yet: allocate it, or call set_buffer."

    @property
    def info(self) -> OperandInfo:
        return self._info

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def shape(self) -> Shape:
        return self._info.shape

    @property
    def data_type(self) -> DataType:
        return self._info.data_type

    @property
    def total_size(self) -> int:
        return self._size

    @property
    def buffer(self) -> Buffer | None:
        return self._buffer

    def require_buffer(self) -> Buffer:
        """Return the tensor's memory, or raise a StateError that says why it has none."""
        if self._buffer is None:
            raise StateError(f"{self} cannot be used. {self._why_unbound}")
        return self._buffer

    def set_buffer(self, buffer: Buffer) -> None:
        """Bind the tensor to the start of a Buffer, with no copy."""
        arena, offset, size = buffer.arena.buffer(buffer.offset, buffer.size)
        address = arena.address + offset
        needed = self._stored_size(self._info)
        if size < needed:
            raise InvalidInputError(f"{self} needs {needed} bytes, but got {size}.")
        if address % self.data_type.alignment:
            raise InvalidInputError(
                f"{self} is misaligned at offset {offset}: its address must be a multiple of "
                f"{self.data_type.alignment}. Plan with that alignment."
            )
        self._check_arena(arena)
        self._bind(Buffer(arena, offset, size))
        self._extent = _Extent(arena._space, address, address + needed)
        arena._tensors.add(self)
        self._notify_watchers()

    def numpy(self) -> NDArray[Any]:
        """Return a host tensor as an array, with no copy. The array keeps its bytes alive."""
        return self._host_array().view()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return dlpack.export(self.numpy(), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        self._host_array()
        return _DLPACK_CPU

    def __repr__(self) -> str:
        return f"<{self._name or type(self).__name__}: {self.data_type}{list(self.shape)}>"

    def _describe(self, info: OperandInfo) -> None:
        """Take a description, and work out once what every operation asks of it."""
        self._info = info
        self._size = info.total_size
        self._form = info.shape, info.data_type, info.quantization, self._layout

    def _host_array(self) -> NDArray[Any]:
        if self._view is None:
            arena, offset, _ = self.require_buffer()
            memory = arena._host_view(offset, self.total_size)
            if memory is None:
                raise InvalidInputError(f"{self} is not in host memory. Use read for a copy.")
            self._view = memory.view(self.data_type.numpy).reshape(self.array_shape)
        return self._view

    def _overlaps(self, other: "BoundTensor") -> bool:
        """Return whether two bound tensors share a byte."""
        ours = self._extent
        theirs = other._extent
        return ours.start < theirs.end and theirs.start < ours.end and ours.space == theirs.space

    def _leave(self, arena: Memory) -> None:
        """Let go of an arena that is closing, unless the tensor has since moved to another."""
        if self._buffer is not None and self._buffer.arena is arena:
            self._unbind("Its arena is closed.")

    def _unbind(self, reason: str) -> None:
        self._bind(None)
        self._extent = _Extent()  # The space may be an object that holds the memory.
        self._why_unbound = reason
        self._notify_watchers()

    def _watch(self, watcher: _Watcher) -> None:
        if self._watchers is None:
            self._watchers = weakref.WeakSet()
        self._watchers.add(watcher)

    def _notify_watchers(self) -> None:
        for watcher in self._watchers or ():
            watcher.forget()

    def _stored_size(self, info: OperandInfo) -> int:
        """Return the bytes that this type of tensor needs to store `info`."""
        return info.total_size

    def _check_arena(self, arena: Any) -> None:
        """Raise InvalidInputError if this type's kernels cannot work in the arena."""

    def _bind(self, buffer: Buffer | None) -> None:
        """Take a checked buffer, or let go of one. Extend it to drop any view of the old one."""
        self._buffer = buffer
        self._view = None
