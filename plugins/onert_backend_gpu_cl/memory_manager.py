"""onert's ClMemoryManager."""

import logging
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import onert_backend as ob
from onert_backend_gpu_cl.limits import ImageLimit, ImageSpec, choose_image
from onert_backend_gpu_cl.pool import PooledImage, Request, plan_pool
from onert_backend_gpu_cl.reserver import Reservation, TensorReserver
from onert_backend_gpu_cl.storage import Precision, StorageType, stored_data_type, to_bhwc
from onert_backend_gpu_cl.stored import StoredTensor, StoredTrainableTensor

# Under the core's logger, so that one setting shows every binding.
_logger = logging.getLogger("onert_backend.gpu_cl")

_Stored = TypeVar("_Stored", bound=StoredTensor)


class ClAllocator(Protocol):
    """What the manager needs of a `ClBackend`."""

    tensor_types: ob.TensorTypes
    max_allocation: int
    alignment: int
    precision: Precision
    storage_type: StorageType
    image_limits: dict[StorageType, ImageLimit]

    def allocate(self, size: int) -> ob.Arena: ...

    def _allocate_image(self, spec: ImageSpec) -> ob.Arena: ...


class ClMemoryManager(ob.MemoryManager):
    """Builds tensors in slices. Buffers share a planned arena, and images a pool.

    A `precision` or `storage_type` of None means the backend's, except that what an optimizer
    reads or writes is never narrowed.

    Attributes:
        reserver: The largest shape and the descriptor of each tensor built, by index.
    """

    def __init__(self, backend: ClAllocator, *, planner: Any = "auto") -> None:
        super().__init__(backend, planner=planner)
        self._allocator = backend
        self.alignment = backend.alignment
        self.reserver = TensorReserver()
        self._images: dict[Hashable, ImageSpec] = {}

    @property
    def capacity(self) -> int:
        """The bytes in all the arenas and images, for the claims so far."""
        return super().capacity + sum(image.spec.size for image in self._plan_images())

    def build_tensor(
        self,
        index: Hashable,
        info: ob.OperandInfo,
        *,
        layout: ob.Layout | str = ob.Layout.UNKNOWN,
        precision: Precision | str | None = None,
        storage_type: StorageType | str | None = None,
    ) -> StoredTensor:
        """Make a tensor, which `allocate` will bind. Its descriptor tells how it is stored."""
        return self._build(StoredTensor, index, info, precision, storage_type, layout=layout)

    def build_trainable_tensor(
        self,
        index: Hashable,
        info: ob.OperandInfo,
        *,
        layout: ob.Layout | str = ob.Layout.UNKNOWN,
        trainable: bool = True,
        precision: Precision | str | None = None,
        storage_type: StorageType | str | None = None,
    ) -> StoredTrainableTensor:
        """Make a weight, which `allocate` will bind."""
        if precision is None and trainable:
            precision = self._training_precision(info)
        options = {"layout": layout, "trainable": trainable}
        return self._build(StoredTrainableTensor, index, info, precision, storage_type, **options)

    def build_gradient(
        self, index: Hashable, info: ob.OperandInfo, *, layout: ob.Layout | str = ob.Layout.UNKNOWN
    ) -> StoredTensor:
        """Make the gradient of a weight, which `allocate` will bind."""
        precision = self._training_precision(info)
        return self.build_tensor(index, info, layout=layout, precision=precision)

    def build_variable(self, index: Hashable, weight: ob.TrainableTensor) -> StoredTensor:
        """Make an optimizer variable, never in halves: squared gradients underflow them."""
        wide = weight.data_type is ob.DataType.FLOAT64
        return self.build_tensor(
            index,
            ob.OperandInfo(weight.shape, ob.DataType.FLOAT64 if wide else ob.DataType.FLOAT32),
            layout=weight.layout,
            precision=Precision.F32,
            storage_type=weight._storage_type if isinstance(weight, StoredTensor) else None,
        )

    def _training_precision(self, info: ob.OperandInfo) -> Precision | None:
        """Keep float32 whole: a half drops a step under 1/4096 of a weight, and tiny gradients."""
        is_float32 = isinstance(info, ob.OperandInfo) and info.data_type is ob.DataType.FLOAT32
        return Precision.F32 if self.trains and is_float32 else None

    def _build(
        self,
        tensor_type: type[_Stored],
        index: Hashable,
        info: ob.OperandInfo,
        precision: Precision | str | None,
        storage_type: StorageType | str | None,
        **options: Any,
    ) -> _Stored:
        if not isinstance(info, ob.OperandInfo):
            raise ob.InvalidInputError(f"A tensor is described by an OperandInfo, not by {info!r}.")
        backend = self._allocator
        precision = Precision(backend.precision if precision is None else precision)
        wanted = StorageType(backend.storage_type if storage_type is None else storage_type)
        if info.dynamic and info.max_shape is None:
            wanted = StorageType.BUFFER  # It could outgrow any image.
        shape = to_bhwc(info if info.max_shape is None else replace(info, shape=info.max_shape))
        stored_type = stored_data_type(info.data_type, precision)
        limits = backend.image_limits
        image = choose_image(shape, stored_type, wanted, limits, backend.max_allocation)

        tensor = tensor_type(info, stored_type, image, **options)
        self.add_tensor(index, tensor, apart=image is not None)
        self.reserver[index] = Reservation(shape, tensor.descriptor._replace(layout=shape.layout))
        if image is not None:
            self._images[index] = image
        return tensor

    def _plan_images(self) -> list[PooledImage]:
        return plan_pool(
            Request(index, self._images[index], ticks.start, ticks.stop)
            for index, ticks in self.lifetimes.items()
            if index in self._images
        )

    def _allocate_apart(self) -> Iterator[tuple[Hashable, ob.Buffer]]:
        for number, image in enumerate(self._plan_images()):
            arena = self._allocator._allocate_image(image.spec)
            for turn in image.turns:
                _logger.debug("Bound %r to %s %d", turn.key, image.spec.storage_type, number)
                yield turn.key, arena.buffer(0, arena.size)
