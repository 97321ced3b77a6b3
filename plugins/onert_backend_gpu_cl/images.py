"""OpenCL images: what a device allows, creating them, and copying their texels."""

from typing import Any, NoReturn

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_gpu_cl.arena import BufferArena, ClArena
from onert_backend_gpu_cl.device import BufferRange, Device
from onert_backend_gpu_cl.limits import Extent, ImageLimit, ImageSpec
from onert_backend_gpu_cl.storage import TEXEL_CHANNELS, StorageType

_CHANNEL_TYPES = {
    ob.DataType.FLOAT32: cl.channel_type.FLOAT,
    ob.DataType.FLOAT16: cl.channel_type.HALF_FLOAT,
    ob.DataType.INT32: cl.channel_type.SIGNED_INT32,
    ob.DataType.UINT32: cl.channel_type.UNSIGNED_INT32,
    ob.DataType.INT16: cl.channel_type.SIGNED_INT16,
    ob.DataType.INT8: cl.channel_type.SIGNED_INT8,
    ob.DataType.UINT8: cl.channel_type.UNSIGNED_INT8,
    ob.DataType.BOOL: cl.channel_type.UNSIGNED_INT8,
}
_OBJECT_TYPES = {
    StorageType.TEXTURE_3D: cl.mem_object_type.IMAGE3D,
    StorageType.TEXTURE_2D: cl.mem_object_type.IMAGE2D,
    StorageType.TEXTURE_ARRAY: cl.mem_object_type.IMAGE2D_ARRAY,
    StorageType.IMAGE_BUFFER: cl.mem_object_type.IMAGE1D_BUFFER,
}
_AXES = {
    StorageType.TEXTURE_3D: 3,
    StorageType.TEXTURE_2D: 2,
    StorageType.TEXTURE_ARRAY: 3,
    StorageType.IMAGE_BUFFER: 1,
}


class ImageBufferArena(BufferArena):
    """A buffer with an image over it. We use the buffer, as writing the image crashes PoCL."""

    def __init__(self, device: Device, spec: ImageSpec) -> None:
        span = device.allocate(spec.size)
        super().__init__(device, span)
        self.spec = spec
        self._image = _create_image(device, spec, span.memory)

    def _free(self) -> None:
        self._image = None
        super()._free()


class TextureArena(ClArena):
    """A texture. Its texels pass through buffers, which is exact for every format."""

    def __init__(self, device: Device, spec: ImageSpec) -> None:
        device.check_room(spec.size)
        super().__init__(device, _create_image(device, spec), spec.size)
        self.spec = spec
        with device.reporting(f"allocating a texture of {spec.size:,} bytes"):
            # Drivers allocate at first use, so only this shows whether there is room.
            zeros = np.zeros(TEXEL_CHANNELS, np.uint32)
            cl.enqueue_fill_image(
                device.queue, self._cl_object, zeros, (0, 0, 0), spec.extent
            ).wait()

    def upload(self, texels: BufferRange, origin: tuple[int, int, int], extent: Extent) -> None:
        """Copy a buffer's texels to a rectangle."""
        self._transfer(self._cl_object, texels.memory, texels.offset, origin, extent)

    def download(self, texels: BufferRange, origin: tuple[int, int, int], extent: Extent) -> None:
        """Copy a rectangle's texels to a buffer."""
        self._transfer(texels.memory, self._cl_object, texels.offset, origin, extent)

    def _transfer(
        self, target: Any, source: Any, offset: int, origin: tuple[int, int, int], extent: Extent
    ) -> None:
        with self._device.reporting("copying a texture"):
            cl.enqueue_copy(
                self._device.queue, target, source, offset=offset, origin=origin, region=extent
            )

    def _read(self, offset: int, out: NDArray[np.uint8]) -> None:
        _refuse_bytes()

    def _write(self, offset: int, data: NDArray[np.uint8]) -> None:
        _refuse_bytes()


def allocate_image(device: Device, spec: ImageSpec) -> ClArena:
    """Return a zero-filled image."""
    over_buffer = spec.storage_type is StorageType.IMAGE_BUFFER
    return ImageBufferArena(device, spec) if over_buffer else TextureArena(device, spec)


def query_limits(queue: cl.CommandQueue) -> dict[StorageType, ImageLimit]:
    """Return what the device allows for each type of image."""
    device = queue.device
    if not device.image_support:
        return {}
    plane = device.image2d_max_width, device.image2d_max_height
    volume = device.image3d_max_width, device.image3d_max_height, device.image3d_max_depth
    extents = {
        StorageType.TEXTURE_3D: Extent(*volume),
        StorageType.TEXTURE_2D: Extent(*plane),
        StorageType.TEXTURE_ARRAY: Extent(*plane, device.image_max_array_size),
        StorageType.IMAGE_BUFFER: Extent(device.image_max_buffer_size),
    }
    return {
        storage_type: ImageLimit(extent, _supported_data_types(queue.context, storage_type))
        for storage_type, extent in extents.items()
    }


def _supported_data_types(context: cl.Context, storage_type: StorageType) -> set[ob.DataType]:
    formats = cl.get_supported_image_formats(
        context, cl.mem_flags.READ_WRITE, _OBJECT_TYPES[storage_type]
    )
    supported = {f.channel_data_type for f in formats if f.channel_order == cl.channel_order.RGBA}
    return {data_type for data_type, channel in _CHANNEL_TYPES.items() if channel in supported}


def _create_image(device: Device, spec: ImageSpec, buffer: cl.Buffer | None = None) -> cl.Image:
    with device.reporting(f"creating a {spec.storage_type} of {spec.size:,} bytes"):
        return cl.create_image(
            device.context,
            cl.mem_flags.READ_WRITE,
            cl.ImageFormat(cl.channel_order.RGBA, _CHANNEL_TYPES[spec.data_type]),
            shape=spec.extent[: _AXES[spec.storage_type]],
            is_array=spec.storage_type is StorageType.TEXTURE_ARRAY,
            buffer=buffer,
        )


def _refuse_bytes() -> NoReturn:
    raise ob.InvalidInputError(
        "A texture is not a range of bytes. Read and write the tensor that was built in it."
    )
