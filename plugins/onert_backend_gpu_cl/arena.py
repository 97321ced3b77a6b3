"""Arenas in OpenCL buffers, ours or the host's."""

from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array
from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_gpu_cl.device import BufferRange, Device

_RESTRICTED = (
    cl.mem_flags.READ_ONLY
    | cl.mem_flags.WRITE_ONLY
    | cl.mem_flags.HOST_READ_ONLY
    | cl.mem_flags.HOST_WRITE_ONLY
    | cl.mem_flags.HOST_NO_ACCESS
)


class ClArena(ob.Arena):
    """What buffers and textures have in common."""

    def __init__(self, device: Device, memory: Any, size: int, *, address: int = 0) -> None:
        super().__init__(size, address=address, space=("opencl", memory.int_ptr))
        self._device = device
        self._cl_object = memory

    @property
    def cl_memory(self) -> Any:
        """The pyopencl buffer or image. In a buffer, the arena starts at the byte `address`."""
        if self.closed:
            raise ob.StateError("The arena is closed. Allocate a new one.")
        return self._cl_object

    def _free(self) -> None:
        # pyopencl releases it with the last reference. An explicit release would leave a host
        # that still holds the object with a dangling handle.
        self._cl_object = None


class BufferArena(ClArena):
    """A range of a buffer that is not itself a sub-buffer."""

    def __init__(self, device: Device, span: BufferRange) -> None:
        super().__init__(device, span.memory, span.size, address=span.offset)

    def _span(self, offset: int, size: int) -> BufferRange:
        return BufferRange(self._cl_object, self.address + offset, size)

    def _read(self, offset: int, out: NDArray[np.uint8]) -> None:
        self._device.read(self._span(offset, len(out)), out)

    def _write(self, offset: int, data: NDArray[np.uint8]) -> None:
        self._device.write(self._span(offset, len(data)), data)


def wrap(device: Device, memory: Any) -> BufferArena:
    """Return an arena over a pyopencl buffer, sub-buffer or array."""
    if not isinstance(memory, pyopencl.array.Array):
        _check_buffer(device, memory)
        return _wrap_range(device, memory, 0, memory.size)
    if not memory.flags.forc:
        raise ob.InvalidInputError("This array is not contiguous. Wrap a contiguous one.")
    if not memory.nbytes:  # It has no buffer.
        return BufferArena(device, device.allocate(0))
    _check_buffer(device, memory.base_data)
    memory.finish()  # Its own commands may be on another queue.
    return _wrap_range(device, memory.base_data, memory.offset, memory.nbytes)


def _wrap_range(device: Device, buffer: Any, offset: int, size: int) -> BufferArena:
    # Counting from the parent is what shows that two sub-buffers overlap.
    if (parent := buffer.associated_memobject) is not None:
        buffer, offset = parent, buffer.offset + offset
    return BufferArena(device, BufferRange(buffer, int(offset), int(size)))


def _check_buffer(device: Device, memory: Any) -> None:
    if not isinstance(memory, cl.MemoryObjectHolder) or memory.type != cl.mem_object_type.BUFFER:
        raise ob.InvalidInputError(
            f"gpu_cl wraps a pyopencl Buffer, or an Array in one, not a {type(memory).__name__}. "
            "For other memory, allocate an arena and write to it."
        )
    if memory.context != device.context:
        raise ob.InvalidInputError(
            "This buffer belongs to another OpenCL context. Pass that context= to get_backend."
        )
    if memory.flags & _RESTRICTED:
        raise ob.InvalidInputError(
            "Kernels and the host both read and write an arena, which this buffer's flags forbid. "
            "Create it with READ_WRITE and no limit on host access."
        )
