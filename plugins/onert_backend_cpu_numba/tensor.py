"""Tensors in host memory. The kernels, and so Numba, are imported at first use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import onert_backend as ob

_NATIVE_FLOATS = (ob.DataType.FLOAT32, ob.DataType.FLOAT64)


class CpuTensor(ob.Tensor):
    """Runs Numba kernels on its memory."""

    def _check_arena(self, arena: ob.Arena) -> None:
        if not isinstance(arena, ob.HostArena):
            raise ob.InvalidInputError(f"{self} needs host memory, but this buffer is on a device.")

    def _fill(self, element: NDArray[Any]) -> None:
        from onert_backend_cpu_numba import kernels

        bits = np.dtype(f"u{element.itemsize}")
        kernels.fill(_flat(self).view(bits), element.view(bits)[()])

    def _accumulate(self, source: ob.Tensor) -> None:
        from onert_backend_cpu_numba import kernels

        if self.data_type not in _NATIVE_FLOATS:
            return super()._accumulate(source)
        return kernels.accumulate(_flat(self), _flat(source))


class CpuTrainableTensor(CpuTensor, ob.TrainableTensor):
    """Takes each optimizer step in one pass."""

    def _sgd(self, gradient: ob.Tensor, learning_rate: float) -> None:
        from onert_backend_cpu_numba import kernels

        if self.data_type not in _NATIVE_FLOATS:
            return super()._sgd(gradient, learning_rate)
        return kernels.sgd(_flat(self), _flat(gradient), self.data_type.numpy.type(learning_rate))

    def _adam(self, gradient: ob.Tensor, m: ob.Tensor, v: ob.Tensor, step: ob.AdamStep) -> None:
        from onert_backend_cpu_numba import kernels

        if self.data_type not in _NATIVE_FLOATS:
            return super()._adam(gradient, m, v, step)
        rounded = ob.AdamStep(*map(self.data_type.numpy.type, step))
        return kernels.adam(_flat(self), _flat(gradient), _flat(m), _flat(v), rounded)


def _flat(tensor: ob.Tensor) -> NDArray[Any]:
    return tensor.numpy().reshape(-1)
