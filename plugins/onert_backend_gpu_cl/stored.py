"""Tensors as onert's kernels expect them: in slices of four channels, in a buffer or an image."""

import warnings
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_gpu_cl import kernels
from onert_backend_gpu_cl.boxes import Strides
from onert_backend_gpu_cl.device import BufferRange
from onert_backend_gpu_cl.images import ImageBufferArena, TextureArena
from onert_backend_gpu_cl.limits import ImageSpec
from onert_backend_gpu_cl.places import InBuffer, InTexture, OnHost, Order, Place
from onert_backend_gpu_cl.storage import BHWC, StorageType, TensorDescriptor, texel_size, to_bhwc
from onert_backend_gpu_cl.tensor import ClTensor
from onert_backend_gpu_cl.trainable import ClTrainableTensor


class StoredTensor(ClTensor):
    """A tensor in slices, of which the last is padded with zeros.

    Args:
        stored_type: The type of the values in memory. `data_type` stays that of `info`.
        image: The smallest image that holds its largest shape, or None for a buffer.
    """

    _is_dense = False

    def __init__(
        self,
        info: ob.OperandInfo,
        stored_type: ob.DataType,
        image: ImageSpec | None,
        **options: Any,
    ) -> None:
        super().__init__(info, **options)
        self._stored_type = stored_type
        self._image = image
        self._storage_type = StorageType.BUFFER if image is None else image.storage_type

    @property
    def bhwc(self) -> BHWC:
        """The shape as it is stored."""
        return to_bhwc(self.info)

    @property
    def descriptor(self) -> TensorDescriptor:
        """How it is stored, which after a fallback differs from what was asked for."""
        return TensorDescriptor(self._stored_type, self._storage_type, self.bhwc.layout)

    @property
    def cl_memory(self) -> Any:
        """The pyopencl buffer or image that holds the tensor, for the host's own kernels."""
        arena = self._arena
        if self._image is not None and isinstance(arena, ImageBufferArena):
            return arena._image
        return arena.cl_memory

    @property
    def cl_buffer(self) -> Any:
        """The pyopencl buffer of a BUFFER or under an IMAGE_BUFFER, and None for a texture."""
        return None if isinstance(self._arena, TextureArena) else self._arena.cl_memory

    @property
    def _is_narrowed(self) -> bool:
        return self._stored_type.numpy.itemsize < self.data_type.numpy.itemsize

    def _stored_size(self, info: ob.OperandInfo) -> int:
        return to_bhwc(info).texels * texel_size(self._stored_type)

    def _check_arena(self, arena: ob.Arena) -> None:
        if self._image is None:
            super()._check_arena(arena)
        elif not (
            isinstance(arena, ImageBufferArena | TextureArena) and arena.spec.covers(self._image)
        ):
            raise ob.InvalidInputError(
                f"{self} needs a {self._storage_type}. Let its memory manager allocate it."
            )

    def _bind(self, buffer: ob.Buffer | None) -> None:
        # The core checks the alignment of `data_type`, which may be narrower than what is stored.
        alignment = self._stored_type.alignment
        if buffer is not None and (buffer.arena.address + buffer.offset) % alignment:
            raise ob.InvalidInputError(
                f"{self} is stored as {self._stored_type}. Align it to {alignment} bytes."
            )
        super()._bind(buffer)

    def _locate(self) -> Place:
        shape = self.bhwc
        if isinstance(self._arena, TextureArena):
            return InTexture(self.data_type, self._arena, shape)
        span = BufferRange(
            self.cl_buffer, self.cl_offset, self._stored_size(self.info), self._stored_type
        )
        strides = Strides.sliced(shape, self._storage_type)
        return InBuffer(self.data_type, shape, span, strides, Order.SLICED)

    def _read(self, out: NDArray[Any]) -> None:
        kernels.move(self._device, OnHost(self.data_type, out, self.bhwc), self._place)

    def _write(self, data: NDArray[Any]) -> None:
        kernels.move(self._device, self._place, OnHost(self.data_type, data, self.bhwc))


class StoredTrainableTensor(StoredTensor, ClTrainableTensor):
    """A weight in slices."""

    def _update(self, update: ob.Update, step: ob.UpdateStep) -> None:
        _warn_if_narrowed([update])
        super()._update(update, step)

    def _batch(self, updates: Sequence[ob.Update]) -> ob.UpdateBatch:
        _warn_if_narrowed(updates)
        return super()._batch(updates)


def _warn_if_narrowed(updates: Sequence[ob.Update]) -> None:
    weights = (update.weight for update in updates)
    if any(isinstance(weight, StoredTensor) and weight._is_narrowed for weight in weights):
        warnings.warn(
            "A float32 weight is stored as float16, so small steps will not change it. Give the "
            'builder its optimizer=, or build the weight with precision="F32".',
            RuntimeWarning,
            stacklevel=1,
        )
