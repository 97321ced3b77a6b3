"""A real GPU.

Memory comes straight from the driver. Numba's allocator puts off freeing, so a closed arena would
stay out of the host's reach.
"""

import os
import weakref
from typing import Any

from numba.cuda.cudadrv import nvrtc, nvvm

import onert_backend as ob
from onert_backend_cuda_numba import driver, interop
from onert_backend_cuda_numba.device import (
    INSTALL_ADVICE,
    Bytes,
    DeviceRange,
    Kernel,
    check_ordinal,
    no_room,
)
from onert_backend_cuda_numba.driver import Using, call
from onert_backend_cuda_numba.launching import LoadedKernel, load


class Gpu:
    """The `Device` that works in a GPU's primary context, on one stream."""

    def __init__(self, ordinal: int | None, stream: Any) -> None:
        self._handle = interop.stream_handle(stream)
        self._stream_owner = stream  # The host's stream may be destroyed with its last reference.
        self.stream: int | None = self._handle
        driver.start()
        chosen = driver.current_ordinal() if ordinal is None else ordinal
        self.ordinal = check_ordinal(chosen, call("cuDeviceGetCount"))
        _check_compiler(self.ordinal)
        self._loaded: dict[object, LoadedKernel] = {}  # by function, as Numba's types hash slowly
        self._using = Using(self.ordinal)
        with self._using:
            if int(call("cuStreamGetCtx", self._handle)) != int(call("cuCtxGetCurrent")):
                raise ob.InvalidInputError(
                    f"The stream does not belong to GPU {self.ordinal}. Name its GPU with device=."
                )

    def allocate(self, size: int) -> DeviceRange:
        if not size:  # The driver refuses to allocate nothing.
            return DeviceRange(0, 0)
        with self._using:
            try:
                block = _Allocation(self.ordinal, size)
            except ob.CapacityError:
                free, total = call("cuMemGetInfo")
                raise no_room(size, f"GPU {self.ordinal} has {free:,} of {total:,} free") from None
            call("cuMemsetD8Async", block.address, 0, size, self._handle)
        return DeviceRange(block.address, size, block)

    def borrow(self, memory: Any) -> DeviceRange:
        span, producer = interop.read_array_interface(memory)
        with self._using:
            if span.size and driver.ordinal_of(span.address) != self.ordinal:
                raise ob.InvalidInputError(
                    f"This memory is not on GPU {self.ordinal}. Name its GPU with device=."
                )
            if producer is not None:
                driver.order_streams(first=producer, then=self._handle)
        return span

    def read(self, source: DeviceRange, out: Bytes) -> None:
        with self._using:
            call("cuMemcpyDtoHAsync", out.ctypes.data, source.address, source.size, self._handle)
            call("cuStreamSynchronize", self._handle)

    def write(self, target: DeviceRange, data: Bytes) -> None:
        with self._using:
            call("cuMemcpyHtoDAsync", target.address, data.ctypes.data, target.size, self._handle)
            # Pinned memory is read after the call returns, when the caller may have changed it.
            call("cuStreamSynchronize", self._handle)

    def copy(self, target: DeviceRange, source: DeviceRange) -> None:
        with self._using:
            call("cuMemcpyDtoDAsync", target.address, source.address, target.size, self._handle)

    def launch(self, kernel: Kernel, work: int, *arguments: Any) -> None:
        with self._using:
            loaded = self._loaded.get(kernel.function) or self._load(kernel)
            loaded.launch(self._handle, work, arguments)

    def hand_over(self, stream: int) -> None:
        with self._using:
            driver.order_streams(first=self._handle, then=stream)

    def synchronize(self) -> None:
        with self._using:
            call("cuStreamSynchronize", self._handle)

    def _load(self, kernel: Kernel) -> LoadedKernel:
        try:
            loaded = self._loaded[kernel.function] = load(kernel, self.ordinal)
        except Exception as error:  # Numba, NVVM, the linker and the driver share no base class.
            raise ob.BackendUnavailableError(
                f"cuda-numba could not build {kernel.function.__name__} on GPU {self.ordinal}: "
                f"{error}. Check that the GPU has memory free, and that the NVIDIA driver is no "
                "older than the CUDA compiler."
            ) from error
        return loaded


class _Allocation:
    """An allocation, which is freed with its last reference."""

    def __init__(self, ordinal: int, size: int) -> None:
        self.address = int(call("cuMemAlloc", size))
        finalizer = weakref.finalize(self, _free, ordinal, self.address, os.getpid())
        finalizer.atexit = False


def _free(ordinal: int, address: int, process: int) -> None:
    if os.getpid() != process:  # A forked child has the object, but not the memory.
        return
    with Using(ordinal):
        call("cuCtxSynchronize")  # Any stream may still have work queued on these bytes.
        call("cuMemFree", address)


def _check_compiler(ordinal: int) -> None:
    """Refuse a GPU that the driver lists, but that no kernel could be compiled for."""
    missing = f"cuda-numba needs NVIDIA's NVVM and NVRTC. {INSTALL_ADVICE}"
    if not nvvm.is_available():
        raise ob.BackendUnavailableError(missing)
    try:
        oldest = nvrtc.get_lowest_supported_cc()
    except (RuntimeError, OSError) as error:
        raise ob.BackendUnavailableError(missing) from error
    if (found := driver.capability_of(ordinal)) < oldest:
        raise ob.BackendUnavailableError(
            f"GPU {ordinal} has compute capability {found[0]}.{found[1]}, and the CUDA compiler "
            f"needs {oldest[0]}.{oldest[1]} or later. Choose a newer GPU with device=, or use "
            "gpu_cl or cpu-numba."
        )
