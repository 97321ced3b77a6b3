"""cpu-numba: arenas in host memory, with Numba kernels, and operators that train in them."""

from collections.abc import Callable, Iterator

import onert_backend as ob
from onert_backend_cpu_numba.backend import CpuBackend


@ob.hookimpl
def onert_register_backends() -> Iterator[tuple[str, type[ob.Backend]]]:
    yield "cpu-numba", CpuBackend


@ob.hookimpl
def onert_register_operators() -> Iterator[tuple[str, Callable[..., ob.OperatorSet]]]:
    yield "cpu-numba", _operators


def _operators(*, threads: int | None = None) -> ob.OperatorSet:
    from onert_backend_cpu_numba.operators import CpuOperators  # This loads Numba and BLAS.

    return CpuOperators(threads)
