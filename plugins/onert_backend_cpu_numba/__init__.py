"""cpu-numba: arenas in host memory, with Numba kernels."""

from collections.abc import Iterator

import onert_backend as ob
from onert_backend_cpu_numba.backend import CpuBackend


@ob.hookimpl
def onert_register_backends() -> Iterator[tuple[str, type[ob.Backend]]]:
    yield "cpu-numba", CpuBackend
