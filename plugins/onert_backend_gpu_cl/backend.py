"""The backend."""

from typing import Any

import pyopencl as cl

import onert_backend as ob
from onert_backend_gpu_cl.arena import BufferArena, wrap
from onert_backend_gpu_cl.device import Device
from onert_backend_gpu_cl.images import allocate_image, query_limits
from onert_backend_gpu_cl.limits import ImageSpec
from onert_backend_gpu_cl.memory_manager import ClMemoryManager
from onert_backend_gpu_cl.storage import Precision, StorageType
from onert_backend_gpu_cl.tensor import ClTensor
from onert_backend_gpu_cl.trainable import ClTrainableTensor


class ClBackend(ob.Backend):
    """An OpenCL device. `wrap` takes a pyopencl buffer or array of its context.

    Attributes:
        precision: The default for the tensors of its memory managers.
        storage_type: Likewise. Neither affects `Arena.tensor`, which is always dense.
        alignment: The bytes that a sub-buffer must be aligned to, as its managers' tensors are.
        image_limits: What the device allows for each type of image, as later builds will see it.
    """

    name = "gpu_cl"
    tensor_types = ob.TensorTypes(ClTensor, ClTrainableTensor)
    max_allocation: int

    def __init__(self, device: Device, precision: Precision, storage_type: StorageType) -> None:
        self._device = device
        self.precision = precision
        self.storage_type = storage_type
        self.max_allocation = device.queue.device.max_mem_alloc_size
        # A sub-buffer serves every device of the context. OpenCL counts this in bits.
        self.alignment = max(each.mem_base_addr_align for each in device.context.devices) // 8
        self.image_limits = query_limits(device.queue)

    @property
    def context(self) -> cl.Context:
        """The context that owns the memory."""
        return self._device.context

    @property
    def queue(self) -> cl.CommandQueue:
        """The queue of every operation. A host's kernels on it need no other synchronizing."""
        return self._device.queue

    def memory_manager(self, planner: Any = "auto") -> ClMemoryManager:
        """Return a new manager, which stores tensors as onert's gpu_cl does."""
        return ClMemoryManager(self, planner=planner)

    def synchronize(self) -> None:
        self._device.finish()

    def _allocate(self, size: int) -> ob.Arena:
        return BufferArena(self._device, self._device.allocate(size))

    def _allocate_image(self, spec: ImageSpec) -> ob.Arena:
        return self.adopt_arena(allocate_image(self._device, spec))

    def _wrap(self, memory: Any) -> ob.Arena:
        return wrap(self._device, memory)
