"""The twin of `ptx` for the simulator, where a pointer is a NumPy array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onert_backend_cuda_numba.device import DeviceRange

# Each simulated thread is a thread of Python, so keep blocks and tiles small.
THREADS = 4
TILE_SIDE = 16

sqrt = np.sqrt


def step(function: Any) -> Any:
    return function


def widen_float16(bits: np.uint16) -> np.float32:
    return np.float32(bits.view(np.float16))


def narrow_float16(value: np.float32) -> np.uint16:
    return np.float16(value).view(np.uint16)


def pointer_to(stored: Any) -> Any:
    def at(address: int, count: int) -> NDArray[Any]:
        return (
            DeviceRange(int(address), int(count) * np.dtype(stored).itemsize)
            .as_array()
            .view(stored)
        )

    return at


def wide_access(lanes: int) -> tuple[Any, Any, Any]:
    def is_aligned(pointer: NDArray[Any]) -> bool:
        return pointer.ctypes.data % (lanes * pointer.itemsize) == 0

    def load(pack: NDArray[Any], pointer: NDArray[Any], first: int) -> None:
        pack[:] = pointer[first : first + lanes].reshape(lanes)

    def store(pack: NDArray[Any], pointer: NDArray[Any], first: int) -> None:
        pointer[first : first + lanes] = pack

    return is_aligned, load, store
