"""The templates for a backend's tensors and arenas, which meet here as each makes the other."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onert_backend._values import ByteArray
from onert_backend.errors import InvalidInputError, StateError
from onert_backend.ir.data_type import DataType, DataTypeLike, Layout, LayoutLike
from onert_backend.ir.operand import OperandInfo, to_shape
from onert_backend.tensors.bound import BoundTensor
from onert_backend.tensors.interface import ITensor
from onert_backend.tensors.memory import Buffer, HostMemory, Memory
from onert_backend.tensors.values import bytes_of, to_element, to_values

# The axes of the source, in the order that the target has them.
_AXES = {(Layout.NHWC, Layout.NCHW): (0, 3, 1, 2), (Layout.NCHW, Layout.NHWC): (0, 2, 3, 1)}

_NUMBERS = frozenset(kind for kind in DataType if not (kind.is_packed or kind is DataType.BOOL))


class _Copy(NamedTuple):
    """What a copy between tensors of two forms has to do."""

    forms: object
    axes: tuple[int, ...] | None
    converts: bool


class _Fill(NamedTuple):
    """A number, and the same as an element of a tensor's type."""

    value: float
    element: NDArray[Any]


class Tensor(BoundTensor):
    """A tensor that works in any arena.

    The public methods check their arguments and call the operations at the end of this class.
    Those work through the arena's read and write, and a backend overrides them with kernels. An
    operation gets only tensors that are bound, not empty, apart, and on its own backend.
    """

    _last_copy: _Copy | None = None
    """Kept, since checking a copy takes longer than launching it."""

    _last_fill: _Fill | None = None
    """Likewise, for a host that clears its gradients at each step."""

    def set_buffer(self, buffer: Any) -> None:
        """Bind the tensor to the start of a Buffer, or of writable host memory, with no copy."""
        if not isinstance(buffer, Buffer):
            arena = HostArena(buffer)
            buffer = arena.buffer(0, arena.size)
        super().set_buffer(buffer)

    def apply_shape(self, shape: Iterable[int]) -> None:
        """Give a dynamic tensor its shape, in its planned memory if it has a `max_shape`.

        It keeps its first values in row-major order, and any more are zero. But if the plan may
        give its bytes to another tensor too, that one may be live. Then no byte is touched, and
        the values are undefined, as at any first use.
        """
        shape = to_shape(shape)
        if not self.is_dynamic and shape != self.shape:
            raise StateError(f"{self} is not dynamic, so it cannot be reshaped to {shape}.")
        if shape == self.shape and (self._buffer is not None or not self.is_dynamic):
            return
        info = replace(self._info, shape=shape)
        buffer = self._buffer
        outgrows = buffer is None or self._stored_size(info) > buffer.size
        keeps_values = buffer is not None and buffer == self._private_buffer
        is_row_major = type(self)._read is Tensor._read  # A type that is not reads in its own way.
        moves_values = keeps_values and (outgrows or not is_row_major)
        values = bytes_of(self.read())[: info.total_size] if moves_values else None
        old_size = self.total_size

        if buffer is None or outgrows:
            buffer = self._new_buffer(info)
        self._describe(info)
        self.set_buffer(buffer)

        if values is not None and self.total_size:
            self._write(np.pad(values, (0, self.total_size - len(values))))
        elif keeps_values and self.total_size > old_size:
            added = cast(Arena, buffer.arena).tensor(
                buffer.offset + old_size, self.total_size - old_size, DataType.UINT8
            )
            added.fill(0)

    def read(self) -> NDArray[Any]:
        self.require_buffer()
        values = np.empty(self.array_shape, self.data_type.numpy)
        if values.size:
            self._read(bytes_of(values))
        return values

    def write(self, array: ArrayLike) -> None:
        self.require_buffer()
        values = to_values(array, self.data_type)
        if values.shape != self.array_shape:
            raise InvalidInputError(
                f"{self} takes an array of shape {self.array_shape}, not {values.shape}."
            )
        if values.size:
            self._write(bytes_of(values))

    def fill(self, value: float) -> None:
        self.require_buffer()
        last = self._last_fill
        if last is not None and last.value is value:  # Not ==, which 0.0 and -0.0 pass.
            element = last.element
        else:
            element = to_element(value, self._info.data_type)
            if isinstance(value, float | int):  # An array could change before the next fill.
                self._last_fill = _Fill(value, element)
        if self._size:
            self._fill(element)

    def copy_from(self, source: ITensor) -> None:
        last = self._last_copy
        if last is None or last.forms != (self._form, getattr(source, "_form", None)):
            last = self._check_copy(source)
        _, axes, converts = last
        local = self._local(source)
        if not self._size:
            return
        if axes:
            self._permute(self._staged(local, self.data_type) if converts else local, axes)
        elif converts:
            self._convert(local)
        else:
            self._copy(local)

    def accumulate(self, source: ITensor) -> None:
        self._check_alike(source)
        info = self._info
        if info.data_type not in _NUMBERS or info.quantization:
            raise InvalidInputError(
                f"{self} does not hold plain numbers, so it cannot be added to."
            )
        local = self._local(source)
        if self._size:
            self._accumulate(local)

    def _check_copy(self, source: ITensor) -> _Copy:
        axes = self._axes_from(source)
        converts = source.data_type is not self.data_type
        repacks = (converts or axes) and (self.data_type.is_packed or source.data_type.is_packed)
        if repacks or source.quantization != self.quantization:
            raise InvalidInputError(f"Copying {source} to {self} would need a quantizing operator.")
        if not isinstance(source, Tensor):
            return _Copy(None, axes, converts)
        self._last_copy = _Copy((self._form, source._form), axes, converts)
        return self._last_copy

    def _new_buffer(self, info: OperandInfo) -> Buffer:
        if self._own_memory is None:
            raise StateError(f"{self} has no memory for the shape {info.shape}. Allocate it first.")
        size = self._stored_size(info)
        self._private_buffer = self._own_memory(size).buffer(0, size)
        return self._private_buffer

    def _axes_from(self, source: ITensor) -> tuple[int, ...] | None:
        """Check that the shapes agree, and return the change of axes if there is one."""
        if not isinstance(source, ITensor):
            raise InvalidInputError(f"Expected a tensor, not a {type(source).__name__}.")
        axes = _AXES.get((source.layout, self._layout)) if len(source.shape) == 4 else None
        shape = tuple(source.shape[axis] for axis in axes) if axes else source.shape
        if shape != self.shape:
            raise InvalidInputError(f"{source} gives the shape {shape}, which does not fit {self}.")
        return axes

    def _check_alike(self, source: ITensor) -> None:
        if isinstance(source, Tensor) and source._form == self._form:
            return
        axes = self._axes_from(source)
        same_type = source.data_type is self.data_type and source.quantization == self.quantization
        if axes or not same_type:
            raise InvalidInputError(
                f"{source} differs from {self} in data type or layout. Convert it with copy_from."
            )

    def _local(self, source: ITensor) -> "Tensor":
        """Return the source, or a copy if our kernels cannot reach it or would overwrite it."""
        arena = self.require_buffer().arena
        if isinstance(source, Tensor) and arena._reaches(source.require_buffer().arena):
            return self._staged(source, source.data_type) if self._overlaps(source) else source
        values = source.read()
        copy = self._temporary(source, source.data_type)
        copy.write(values)
        return copy

    def _staged(self, source: "Tensor", data_type: DataType) -> "Tensor":
        copy = self._temporary(source, data_type)
        if copy.total_size:
            take = copy._copy if data_type is source.data_type else copy._convert
            take(source)
        return copy

    def _temporary(self, like: ITensor, data_type: DataType) -> "Tensor":
        size = like.total_size // like.data_type.block.size * data_type.block.size
        allocate = self.require_buffer().arena._allocate_beside
        scratch = allocate(size) if allocate else HostArena(np.empty(size, np.uint8))
        return scratch.tensor(0, like.shape, data_type)

    def _read(self, out: ByteArray) -> None:
        arena, offset, _ = self.require_buffer()
        arena._read(offset, out)

    def _write(self, data: ByteArray) -> None:
        arena, offset, _ = self.require_buffer()
        arena._write(offset, data)

    def _fill(self, element: NDArray[Any]) -> None:
        """Set every value to `element`, an array of rank 0 and of this type. Leave it unchanged."""
        self._write(bytes_of(np.broadcast_to(element, self.array_shape)))

    def _copy(self, source: "Tensor") -> None:
        """Copy a tensor of the same shape and data type."""
        self.write(source.read())

    def _convert(self, source: "Tensor") -> None:
        """Copy a tensor of another data type, rounding to the nearest even."""
        self.write(source.read())

    def _permute(self, source: "Tensor", axes: tuple[int, ...]) -> None:
        """Copy a tensor of the same data type from NHWC to NCHW, (0, 3, 1, 2), or back."""
        self.write(source.read().transpose(axes))

    def _accumulate(self, source: "Tensor") -> None:
        """Add a tensor of the same shape and data type. Integers wrap around."""
        with np.errstate(all="ignore"):
            self.write(self.read() + source.read())


class Arena(Memory):
    """Bytes on a device. A backend implements `_read` and `_write`, which get checked ranges.

    Args:
        size: The bytes in the arena.
        address: Where it starts, if it may be misaligned or share bytes with another arena.
        space: What the address counts in. Arenas can overlap only if their spaces are equal.
    """

    tensor_type: type[Tensor] = Tensor
    """What `tensor` makes. The backend sets it."""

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


class HostArena(HostMemory, Arena):
    """An arena over writable host memory, such as an array, a bytearray or an mmap."""
