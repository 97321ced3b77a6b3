"""Cutting a tensor into boxes of texels, and finding a box's values in a buffer."""

import math
from collections.abc import Iterator
from itertools import product, starmap
from typing import NamedTuple, Self

from onert_backend_gpu_cl.storage import BHWC, TEXEL_CHANNELS, StorageType


class Box(NamedTuple):
    """The rows, slices, columns and batch entries that one launch works on."""

    y: range
    slice: range
    x: range
    b: range

    @classmethod
    def whole(cls, shape: BHWC) -> Self:
        return cls(range(shape.h), range(shape.slices), range(shape.w), range(shape.b))

    def channels(self, shape: BHWC) -> range:
        """Return the channels in its slices, of a tensor of that shape."""
        start, stop = TEXEL_CHANNELS * self.slice.start, TEXEL_CHANNELS * self.slice.stop
        return range(start, min(stop, shape.c))

    def shape_in(self, shape: BHWC) -> BHWC:
        """Return the shape of the part that it takes from a tensor of that shape."""
        return BHWC(len(self.b), len(self.y), len(self.x), len(self.channels(shape)))


def cut(shape: BHWC, most_texels: int) -> Iterator[Box]:
    """Yield boxes that cover a shape.

    An axis is cut only once those before it are down to one entry. That makes each box a
    rectangle in every type of texture, where y and the slice, or x and the batch, share an axis.
    """
    lengths = [len(axis) for axis in Box.whole(shape)]
    parts = []
    for axis, length in enumerate(lengths):
        step = max(1, most_texels // math.prod(lengths[axis + 1 :]))
        parts.append([range(at, min(at + step, length)) for at in range(0, length, step)])
    return starmap(Box, product(*parts))


class Strides(NamedTuple):
    """The values between neighbours along each axis of a `Box`, and within a slice."""

    y: int = 0
    slice: int = 0
    x: int = 0
    b: int = 0
    channel: int = 0

    @classmethod
    def dense(cls, shape: BHWC, axes: tuple[int, ...] = (0, 1, 2, 3)) -> Self:
        """Return those of a row-major array, seen through `numpy.transpose(array, axes)`."""
        b, y, x, channel = (math.prod(shape[axis + 1 :]) for axis in axes)
        return cls(y, TEXEL_CHANNELS * channel, x, b, channel)

    @classmethod
    def sliced(cls, shape: BHWC, storage_type: StorageType) -> Self:
        """Return those of texels in the order [y, slice, x, b] if 2D, or else [slice, y, x, b]."""
        x = TEXEL_CHANNELS * shape.b
        row = x * shape.w
        if storage_type is StorageType.TEXTURE_2D:
            return cls(row * shape.slices, row, x, TEXEL_CHANNELS, 1)
        return cls(row, row * shape.h, x, TEXEL_CHANNELS, 1)

    def offset_of(self, box: Box) -> int:
        """Return the values before the first one of a box."""
        return sum(stride * axis.start for stride, axis in zip(self, box, strict=False))
