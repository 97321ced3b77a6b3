"""cuda-numba: arenas on an NVIDIA GPU, with numba.cuda kernels."""

from collections.abc import Iterator

import onert_backend as ob
from onert_backend_cuda_numba.backend import CudaBackend


@ob.hookimpl
def onert_register_backends() -> Iterator[tuple[str, type[ob.Backend]]]:
    yield "cuda-numba", CudaBackend
