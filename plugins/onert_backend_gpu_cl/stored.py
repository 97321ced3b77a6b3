"""Tensors as onert's kernels expect them: in slices of four channels, in a buffer or an image."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onert_backend as ob
from onert_backend_gpu_cl import kernels
from onert_backend_gpu_cl.device import Span
from onert_backend_gpu_cl.images import ImageBufferArena, TextureArena
from onert_backend_gpu_cl.limits import Extent, ImageSpec, extent_of
from onert_backend_gpu_cl.storage import BHWC, StorageType, TensorDescriptor, texel_size, to_bhwc
from onert_backend_gpu_cl.tensor import ClTensor, ClTrainableTensor


class StoredTensor(ClTensor):
    """An operation unpacks it into dense scratch on the device, and packs the result back.

    Args:
        stored_type: The type of the values in memory. `data_type` stays that of `info`.
        image: The smallest image that holds its largest shape, or None for a buffer.
    """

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
    def _corner(self) -> Extent:
        return extent_of(self.bhwc, self._storage_type)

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

    def _values(self) -> Span:
        dense, texels = self._device.scratch(self.total_size, self.data_type), self._texels()
        if isinstance(self._arena, TextureArena):
            self._arena._download(texels, self._corner)
        kernels.unpack(self._device, dense, texels, self.bhwc, self._storage_type)
        return dense

    @contextmanager
    def _editing(self, *, keep: bool) -> Iterator[Span]:
        dense = self._values() if keep else self._device.scratch(self.total_size, self.data_type)
        yield dense
        texels = self._texels()
        kernels.pack(self._device, texels, dense, self.bhwc, self._storage_type)
        if isinstance(self._arena, TextureArena):
            self._arena._upload(texels, self._corner)

    def _texels(self) -> Span:
        """Return where kernels find the texels: in place or, for a texture, in new scratch."""
        size = self._stored_size(self.info)
        if isinstance(self._arena, TextureArena):
            return self._device.scratch(size, self._stored_type)
        return Span(self.cl_buffer, self.cl_offset, size, self._stored_type)


class StoredTrainableTensor(StoredTensor, ClTrainableTensor):
    """A weight in slices."""
