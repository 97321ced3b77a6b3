"""Which image a tensor needs, and whether a device can make it."""

import math
from collections.abc import Mapping, Set
from typing import NamedTuple

import onert_backend as ob
from onert_backend_gpu_cl.storage import BHWC, StorageType, texel_size


class Extent(NamedTuple):
    """The size of an image, in texels."""

    width: int
    height: int = 1
    depth: int = 1

    def covers(self, other: "Extent") -> bool:
        """Return whether the other is no larger along any axis."""
        return all(ours >= theirs for ours, theirs in zip(self, other, strict=True))


class ImageSpec(NamedTuple):
    """All that it takes to create an image."""

    storage_type: StorageType
    data_type: ob.DataType
    extent: Extent

    @property
    def size(self) -> int:
        """The bytes of its texels. A driver may add padding of its own."""
        return math.prod(self.extent) * texel_size(self.data_type)

    def covers(self, other: "ImageSpec") -> bool:
        """Return whether the other's texels could lie in a corner of this image."""
        alike = (self.storage_type, self.data_type) == (other.storage_type, other.data_type)
        return alike and self.extent.covers(other.extent)


class ImageLimit(NamedTuple):
    """What a device allows for one storage type."""

    extent: Extent
    data_types: Set[ob.DataType]


def extent_of(shape: BHWC, storage_type: StorageType) -> Extent:
    """Return the texels that a shape takes along each axis."""
    match storage_type:
        case StorageType.TEXTURE_2D:
            return Extent(shape.w * shape.b, shape.h * shape.slices)
        case StorageType.TEXTURE_3D | StorageType.TEXTURE_ARRAY:
            return Extent(shape.w * shape.b, shape.h, shape.slices)
        case _:
            return Extent(shape.texels)


def choose_image(
    shape: BHWC,
    data_type: ob.DataType,
    wanted: StorageType,
    limits: Mapping[StorageType, ImageLimit],
    max_allocation: int,
) -> ImageSpec | None:
    """Return the first image that fits, from the type wanted onwards, or None for a buffer."""
    order = list(StorageType)
    for storage_type in order[order.index(wanted) : order.index(StorageType.BUFFER)]:
        image = ImageSpec(storage_type, data_type, extent_of(shape, storage_type))
        limit = limits.get(storage_type)
        if (
            limit is not None
            and data_type in limit.data_types
            and limit.extent.covers(image.extent)
            and 0 < image.size <= max_allocation  # OpenCL has no empty image.
        ):
            return image
    return None
