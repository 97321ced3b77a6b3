"""One queue on one device, and the commands that it takes."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import psutil
import pyopencl as cl
from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_gpu_cl.programs import Programs, Variant

SLOT_BYTES = 256 << 10
"""The size of a staging slot. A device keeps one for each operand that it has staged at once."""

_NO_ROOM = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
    cl.status_code.INVALID_BUFFER_SIZE,
    cl.status_code.INVALID_IMAGE_SIZE,
)


class BufferRange(NamedTuple):
    """`size` bytes of values at the byte `offset` of a buffer."""

    memory: cl.Buffer
    offset: int
    size: int
    data_type: ob.DataType = ob.DataType.UINT8

    @property
    def width(self) -> int:
        """The bytes of one value: 1 for a packed type."""
        return self.data_type.numpy.itemsize

    @property
    def length(self) -> int:
        """The number of values."""
        return self.size // self.width


class Device:
    """An in-order queue. Only `allocate`, `read`, `write` and `finish` always wait for it."""

    def __init__(self, queue: cl.CommandQueue, programs: Programs) -> None:
        self.queue = queue
        self.context = programs.context
        self.has_float64 = "cl_khr_fp64" in programs.device.extensions.split()
        self._programs = programs
        self._slots: list[BufferRange] = []
        self._staging = threading.Lock()

    def allocate(self, size: int) -> BufferRange:
        """Return a new buffer of zeros."""
        self.check_room(size)
        with self.reporting(f"allocating {size:,} bytes"):
            # OpenCL has no empty buffer.
            span = BufferRange(
                cl.Buffer(self.context, cl.mem_flags.READ_WRITE, max(size, 1)), 0, size
            )
            # Drivers allocate at first use, so only this shows whether there is room.
            cl.enqueue_fill_buffer(self.queue, span.memory, np.uint8(0), 0, max(size, 1)).wait()
        return span

    @contextmanager
    def staging(self, count: int) -> Iterator[list[BufferRange]]:
        """Lend slots. The queue is in order, so the next user need not wait for these commands."""
        with self._staging:
            while len(self._slots) < count:
                self._slots.append(self.allocate(SLOT_BYTES))
            yield self._slots[:count]

    def read(self, source: BufferRange, out: NDArray[Any]) -> None:
        """Copy bytes to the host."""
        with self.reporting("reading"):
            cl.enqueue_copy(self.queue, out, source.memory, src_offset=source.offset)

    def write(self, target: BufferRange, data: NDArray[Any]) -> None:
        """Copy bytes from the host."""
        with self.reporting("writing"):
            cl.enqueue_copy(self.queue, target.memory, data, dst_offset=target.offset)

    def fill(self, target: BufferRange, element: NDArray[Any]) -> None:
        """Repeat the bytes of one value."""
        pattern = element.reshape(1).view(np.uint8)
        with self.reporting("filling"):
            cl.enqueue_fill_buffer(self.queue, target.memory, pattern, target.offset, target.size)

    def copy(self, target: BufferRange, source: BufferRange) -> None:
        """Copy bytes within the device."""
        with self.reporting("copying"):
            cl.enqueue_copy(
                self.queue,
                target.memory,
                source.memory,
                dst_offset=target.offset,
                src_offset=source.offset,
                byte_count=target.size,
            )

    def run(self, variant: Variant, name: str, count: int, arguments: Sequence[Any]) -> None:
        """Launch a kernel for a loop of `count` turns. An array is passed by value, as a struct."""
        with self.reporting(f"running {name}"):
            self._programs.launch(self.queue, self._programs.build(variant)[name], count, arguments)

    def finish(self) -> None:
        """Wait for every command so far."""
        with self.reporting("finishing its commands"):
            self.queue.finish()

    def check_room(self, size: int) -> None:
        """Refuse what a CPU device would grant, only for the system to kill us at first touch."""
        if self._programs.device.type & cl.device_type.CPU:
            available = psutil.virtual_memory().available
            if size > available:
                raise self._no_room(f"allocating {size:,} bytes", f"{available:,} are available")

    @contextmanager
    def reporting(self, action: str) -> Iterator[None]:
        """Turn the driver's errors into ours."""
        try:
            yield
        except cl.Error as error:
            if error.code in _NO_ROOM:
                raise self._no_room(action, str(error)) from error
            raise ob.BackendUnavailableError(
                f"{self._programs.device.name} failed while {action}: {error}. "
                "Update its OpenCL driver, or pass the context= of another device."
            ) from error

    def _no_room(self, action: str, detail: str) -> ob.CapacityError:
        return ob.CapacityError(
            f"{self._programs.device.name} ran out of memory while {action} ({detail}). "
            'Close the arenas that you no longer need, or use a smaller batch or precision="F16".'
        )
