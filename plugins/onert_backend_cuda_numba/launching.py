"""Compiling a kernel with Numba, and launching it through the driver.

Numba's own launch works out anew, each time, how to pass each argument. That takes several times
as long as a GPU needs for a small kernel, so here it is worked out once.
"""

import ctypes
import struct
import threading
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from numba import cuda
from numba.cuda import types

from onert_backend_cuda_numba.device import DeviceRange, Kernel
from onert_backend_cuda_numba.driver import call
from onert_backend_cuda_numba.kernels.ptx import THREADS

_MOST_BLOCKS = 1 << 16  # Enough to keep any GPU full. Each kernel loops over what is left.

_SCALAR_CODES = {types.int64: "q", types.uint64: "Q", types.float64: "d"}  # as `struct` has them
_POINTER_CODE = "Q"
_PARAMETER_BYTES = 8


class LoadedKernel:
    """A kernel on one GPU, with the block of memory in which the driver finds its parameters."""

    def __init__(self, kernel: Kernel, compiled: Any) -> None:
        self._compiled = compiled  # It keeps the code loaded.
        self._handle = int(compiled.handle)
        self._block_work = kernel.block_work
        codes = "".join(parameter_codes(kernel.parameters))
        self._format = struct.Struct(codes)
        self._values = (ctypes.c_uint64 * len(codes))()
        first = ctypes.addressof(self._values)
        addresses = range(first, first + self._format.size, _PARAMETER_BYTES)
        self._addresses = (ctypes.c_void_p * len(codes))(*addresses)
        self._parameters = ctypes.addressof(self._addresses)
        self._lock = threading.Lock()  # The driver has copied the values once a launch returns.

    def launch(self, stream: int, work: int, arguments: Iterable[Any]) -> None:
        """Queue it, on a grid that suits `work` elements, tiles or chunks."""
        blocks = min(-(-work // self._block_work), _MOST_BLOCKS)
        values: list[Any] = []
        for argument in arguments:
            if isinstance(argument, DeviceRange):
                values.append(argument.address)
            elif isinstance(argument, tuple):
                values += argument
            else:
                values.append(argument)
        shape = blocks, 1, 1, THREADS, 1, 1, 0  # the grid, a block, and no dynamic shared memory
        with self._lock:
            self._format.pack_into(self._values, 0, *values)
            call("cuLaunchKernel", self._handle, *shape, stream, self._parameters, 0)


@cache
def load(kernel: Kernel, ordinal: int) -> LoadedKernel:
    """Compile for the current GPU. Its ordinal is in the key because GPUs may differ."""
    return LoadedKernel(kernel, _compile(kernel))


def parameter_codes(parameters: Iterable[Any]) -> Iterator[str]:
    """Yield the type of each parameter in the compiled kernel, where a tuple has one an item."""
    for parameter in parameters:
        if isinstance(parameter, types.BaseTuple):
            yield from parameter_codes(parameter)
        elif isinstance(parameter, types.CPointer):
            yield _POINTER_CODE
        else:
            yield _SCALAR_CODES[parameter]


def _compile(kernel: Kernel) -> Any:
    (specialised,) = cuda.jit(kernel.parameters)(kernel.function).overloads.values()
    return specialised.library.get_cufunc()
