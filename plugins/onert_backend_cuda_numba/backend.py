"""The backend. Numba and the driver are loaded when one is made, and not before."""

from importlib.util import find_spec
from typing import Any

import numpy as np

import onert_backend as ob
from onert_backend_cuda_numba.arena import CudaArena
from onert_backend_cuda_numba.device import INSTALL_ADVICE, Device


class CudaBackend(ob.Backend):
    """Memory on one GPU. `wrap` takes anything with `__cuda_array_interface__`.

    Args:
        device: The GPU's number. The default is this thread's current GPU, or else 0.
        stream: Where all work is queued: a Numba, PyTorch or CuPy stream, or a raw handle.
    """

    name = "cuda-numba"

    def __init__(self, *, device: int | None = None, stream: Any = None) -> None:
        self._device = _open_device(device, stream)
        from onert_backend_cuda_numba.tensor import CudaTensor, CudaTrainableTensor

        self.tensor_types = ob.TensorTypes(CudaTensor, CudaTrainableTensor)

    @property
    def cuda_queue(self) -> tuple[int, int] | None:
        """The GPU's number and the stream's handle, for operators. The simulator has none."""
        stream = self._device.stream
        return None if stream is None else (self._device.ordinal, stream)

    def synchronize(self) -> None:
        self._device.synchronize()

    def _allocate(self, size: int) -> ob.Arena:
        return CudaArena(self._device, self._device.allocate(size))

    def _wrap(self, memory: Any) -> ob.Arena:
        return CudaArena(self._device, self._device.borrow(memory))


def _open_device(ordinal: int | None, stream: Any) -> Device:
    # Numba has an old `numba.cuda` of its own, so importing that would prove nothing.
    if find_spec("numba_cuda") is None:
        raise ob.BackendUnavailableError(f"cuda-numba needs numba-cuda. {INSTALL_ADVICE}")
    # numba-cuda 0.30 names this alias when it first compiles, and NumPy 2.5 has dropped it.
    vars(np).setdefault("row_stack", np.vstack)

    from numba import cuda

    if cuda.config.ENABLE_CUDASIM:
        from onert_backend_cuda_numba.simulator import Simulator

        return Simulator(ordinal)

    from onert_backend_cuda_numba.gpu import Gpu

    return Gpu(ordinal, stream)
