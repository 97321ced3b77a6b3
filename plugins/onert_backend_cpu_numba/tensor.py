"""Tensors in host memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import onert_backend as ob


class CpuTensor(ob.Tensor):
    """Runs the Numba kernels, which are imported at first use."""

    _bytes: NDArray[np.uint8]

    def _bind(self, buffer: ob.Buffer | None) -> None:
        if buffer is None:
            self._bytes = np.empty(0, np.uint8)
        elif isinstance(buffer.arena, ob.HostArena):
            self._bytes = buffer.arena.view(buffer.offset, self.total_size)
        else:
            raise ob.InvalidInputError(f"{self} needs host memory, but this buffer is on a device.")
        super()._bind(buffer)

    def _fill(self, element: NDArray[Any]) -> None:
        from onert_backend_cpu_numba import kernels

        bits = np.dtype(f"u{element.itemsize}")
        kernels.fill(self._bytes.view(bits), element.view(bits)[()])
