"""Numba's simulator, which runs the kernels as Python on host memory. It is for tests."""

import threading
from typing import Any

import numpy as np

# By name, because the simulator swaps any global that holds `numba.cuda` while a kernel runs.
from numba.cuda import devicearray, jit

import onert_backend as ob
from onert_backend_cuda_numba.device import Bytes, DeviceRange, Kernel, check_ordinal, no_room
from onert_backend_cuda_numba.kernels.simulated import THREADS

_MOST_BLOCKS = 2  # A small grid is quick, and makes even small tensors go round the loops.
_ALIGNMENT = 256  # as the driver's

_launching = threading.Lock()  # The simulator keeps the running kernel in a global.


class Simulator:
    """The `Device` behind NUMBA_ENABLE_CUDASIM=1. Each operation is done when it returns."""

    stream: int | None = None

    def __init__(self, ordinal: int | None) -> None:
        self.ordinal = check_ordinal(0 if ordinal is None else ordinal, 1)

    def allocate(self, size: int) -> DeviceRange:
        try:
            block = np.zeros(size + _ALIGNMENT, np.uint8)
        except (MemoryError, ValueError):
            raise no_room(size, "the simulator is out of memory") from None
        return DeviceRange(block.ctypes.data + -block.ctypes.data % _ALIGNMENT, size, block)

    def borrow(self, memory: Any) -> DeviceRange:
        simulated = isinstance(memory, devicearray.FakeCUDAArray)
        if not (simulated and memory.flags.forc and memory.flags.writeable):
            raise ob.InvalidInputError(
                "The simulator wraps only its own contiguous arrays. Use numba.cuda.to_device."
            )
        return DeviceRange(memory.ctypes.data, memory.nbytes, memory)

    def read(self, source: DeviceRange, out: Bytes) -> None:
        out[:] = source.as_array()

    def write(self, target: DeviceRange, data: Bytes) -> None:
        target.as_array()[:] = data

    def copy(self, target: DeviceRange, source: DeviceRange) -> None:
        self.write(target, source.as_array())

    def launch(self, kernel: Kernel, work: int, *arguments: Any) -> None:
        # A pointer becomes an array of just the tensor, so that a stray index raises.
        values = [
            value.as_array().view(parameter.dtype.name) if isinstance(value, DeviceRange) else value
            for parameter, value in zip(kernel.parameters, arguments, strict=True)
        ]
        body = jit(kernel.function, device=True)

        def run_thread() -> None:
            with np.errstate(all="ignore"):  # A GPU overflows in silence.
                body(*values)

        blocks = min(-(-work // kernel.block_work), _MOST_BLOCKS)
        with _launching:
            jit(run_thread)[blocks, THREADS]()

    def hand_over(self, stream: int) -> None:
        """Nothing is ever queued."""

    def synchronize(self) -> None:
        """Nothing is ever queued."""
