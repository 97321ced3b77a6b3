"""An arena in device memory."""

import onert_backend as ob
from onert_backend_cuda_numba.device import Bytes, Device, DeviceRange


class CudaArena(ob.Arena):
    """A span that a backend allocated or borrowed."""

    def __init__(self, device: Device, span: DeviceRange) -> None:
        # CUDA gives all the GPUs of a process one address space.
        super().__init__(span.size, address=span.address, space="cuda")
        self.device = device
        self.span = span

    def _read(self, offset: int, out: Bytes) -> None:
        self.device.read(self.span.part(offset, len(out)), out)

    def _write(self, offset: int, data: Bytes) -> None:
        self.device.write(self.span.part(offset, len(data)), data)

    def _free(self) -> None:
        self.span = DeviceRange(0, 0)
