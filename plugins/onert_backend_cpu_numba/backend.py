"""The backend. Allocating, viewing, reading and writing need no Numba."""

from typing import Any

import onert_backend as ob
from onert_backend_cpu_numba.memory import allocate_zeros
from onert_backend_cpu_numba.tensor import CpuTensor, CpuTrainableTensor


class CpuBackend(ob.Backend):
    """Host memory. `wrap` takes a writable array, bytearray or mmap."""

    name = "cpu-numba"
    tensor_types = ob.TensorTypes(CpuTensor, CpuTrainableTensor)

    def _allocate(self, size: int) -> ob.Arena:
        return ob.HostArena(allocate_zeros(size))

    def _wrap(self, memory: Any) -> ob.Arena:
        return ob.HostArena(memory)
