"""One queue on one device, and the commands that it takes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import psutil
import pyopencl as cl
from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_gpu_cl.programs import Launch, Programs, Variant

SLOT_BYTES = 256 << 10
"""The size of a staging slot. A device keeps one for each operand that it has staged at once."""

# NVIDIA's driver is reported to hang or fail on one fill of 2 GiB or more.
_MOST_BYTES_TO_CLEAR = 1 << 30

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
        self.programs = programs
        self._slots: list[BufferRange] = []
        self._staging = threading.Lock()

    def allocate(self, size: int) -> BufferRange:
        """Return a new buffer of zeros."""
        self.check_room(size)
        with self.reporting(f"allocating {size:,} bytes"):
            # OpenCL has no empty buffer.
            memory = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, max(size, 1))
            # Drivers allocate at first use, so only this shows whether there is room.
            self._enqueue_zeros(BufferRange(memory, 0, memory.size)).wait()
        return BufferRange(memory, 0, size)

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

    def clear(self, target: BufferRange) -> None:
        """Set bytes to zero."""
        with self.reporting("filling"):
            self._enqueue_zeros(target)

    def copy(self, target: BufferRange, source: BufferRange) -> None:
        """Copy bytes within the device."""
        try:
            cl.enqueue_copy(
                self.queue,
                target.memory,
                source.memory,
                dst_offset=target.offset,
                src_offset=source.offset,
                byte_count=target.size,
            )
        except cl.Error as error:
            raise self._failure("copying", error) from error

    def prepare(
        self, variant: Variant, name: str, runs: int, *arguments: Any, most_items: int | None = None
    ) -> Launch:
        """Return a launch for a loop of so many runs. Its kernel is built if need be."""
        with self.reporting(f"building {name}"):
            kernel = self.programs.build(variant)[name]
        return Launch(kernel, kernel.items_for(runs, most_items), arguments)

    def run(self, launch: Launch) -> None:
        """Enqueue a launch."""
        try:
            launch.kernel.enqueue(self.queue, launch)
        except cl.Error as error:
            raise self._failure(f"running {launch.kernel.name}", error) from error

    def finish(self) -> None:
        """Wait for every command so far."""
        try:
            self.queue.finish()
        except cl.Error as error:
            raise self._failure("finishing its commands", error) from error

    def check_room(self, size: int) -> None:
        """Refuse what a CPU device would grant, only for the system to kill us at first touch."""
        if self.programs.device.type & cl.device_type.CPU:
            available = psutil.virtual_memory().available
            if size > available:
                raise self._no_room(f"allocating {size:,} bytes", f"{available:,} are available")

    @contextmanager
    def reporting(self, action: str) -> Iterator[None]:
        """Turn the driver's errors into ours. The quickest commands spare themselves its cost."""
        try:
            yield
        except cl.Error as error:
            raise self._failure(action, error) from error

    def _enqueue_zeros(self, target: BufferRange) -> cl.Event:
        """Return the event of the last piece."""
        end = target.offset + target.size
        for start in range(target.offset, end, _MOST_BYTES_TO_CLEAR):
            size = min(_MOST_BYTES_TO_CLEAR, end - start)
            event = cl.enqueue_fill_buffer(self.queue, target.memory, np.uint8(0), start, size)
        return event

    def _failure(self, action: str, error: cl.Error) -> ob.OnertBackendError:
        if error.code in _NO_ROOM:
            return self._no_room(action, str(error))
        return ob.BackendUnavailableError(
            f"{self.programs.device.name} failed while {action}: {error}. "
            "Update its OpenCL driver, or pass the context= of another device."
        )

    def _no_room(self, action: str, detail: str) -> ob.CapacityError:
        return ob.CapacityError(
            f"{self.programs.device.name} ran out of memory while {action} ({detail}). "
            'Close the arenas that you no longer need, or use a smaller batch or precision="F16".'
        )
