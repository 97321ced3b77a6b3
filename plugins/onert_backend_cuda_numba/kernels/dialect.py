"""The few things that a kernel does differently on a GPU and in the simulator."""

from typing import TYPE_CHECKING

from numba import cuda

if TYPE_CHECKING or not cuda.config.ENABLE_CUDASIM:
    from onert_backend_cuda_numba.kernels import ptx as dialect
else:
    from onert_backend_cuda_numba.kernels import simulated as dialect

__all__ = ["dialect"]
