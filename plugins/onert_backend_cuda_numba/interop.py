"""The protocols by which CUDA libraries share streams and memory."""

import ctypes
import math
from typing import Any

import numpy as np

import onert_backend as ob
from onert_backend_cuda_numba.device import DeviceRange

DEFAULT_STREAM = 1  # CU_STREAM_LEGACY. The protocols forbid 0, whose meaning depends on the build.
DLPACK_CUDA = 2  # kDLCUDA

# Where the DLDevice lies in each of the two structures that a DLPack capsule may hold.
_DEVICE_AT = {b"dltensor": 8, b"dltensor_versioned": 40}


def stream_handle(stream: Any) -> int:
    """Return the driver's handle for the `stream` option."""
    if stream is None:
        return DEFAULT_STREAM
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:  # PyTorch's and CuPy's streams from before that protocol, or a raw handle.
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if isinstance(handle, bool) or not isinstance(handle, int | np.integer) or handle < 0:
        raise ob.InvalidInputError(
            f"stream takes a Numba, PyTorch or CuPy stream, or a raw handle, not {stream!r}."
        )
    return int(handle) or DEFAULT_STREAM


def read_array_interface(memory: Any) -> tuple[DeviceRange, int | None]:
    """Return the bytes of a device array, and the stream that may still be working on them."""
    interface = getattr(memory, "__cuda_array_interface__", None)
    if interface is None:
        raise ob.InvalidInputError(
            f"cuda-numba cannot wrap a {type(memory).__name__} with no __cuda_array_interface__. "
            "Give it a Numba, PyTorch or CuPy array that is on the GPU."
        )
    address, read_only = interface["data"]
    if read_only:
        raise ob.InvalidInputError("An arena needs writable memory, but this is read-only.")
    shape = interface["shape"]
    width = np.dtype(interface["typestr"]).itemsize
    if interface.get("mask") is not None or not _is_dense(shape, interface.get("strides"), width):
        raise ob.InvalidInputError("An arena needs contiguous memory. Wrap a contiguous copy.")
    stream = interface.get("stream")
    span = DeviceRange(int(address), int(math.prod(shape)) * width, memory)
    return span, None if stream is None else stream_handle(stream)


def _is_dense(shape: tuple[int, ...], strides: tuple[int, ...] | None, width: int) -> bool:
    """Return whether the values fill their bytes, in any order of the axes."""
    if strides is None or 0 in shape:
        return True
    for stride, length in sorted(zip(strides, shape, strict=True)):
        if length > 1 and stride != width:
            return False
        width *= length
    return True


def dlpack_capsule(span: DeviceRange, like: ob.Tensor, ordinal: int, max_version: Any) -> Any:
    """Return a capsule that keeps the span alive.

    A capsule needs a deleter written in C. So export the span as if it were host memory, which
    reads none of it and gets NumPy's deleter, and then correct the device.
    """
    disguised = ob.HostArena(span.as_array()).tensor(0, like.shape, like.data_type)
    capsule = disguised.__dlpack__(max_version=max_version)
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    pointer = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    (ctypes.c_int32 * 2).from_address(pointer + _DEVICE_AT[name])[:] = [DLPACK_CUDA, ordinal]
    return capsule
