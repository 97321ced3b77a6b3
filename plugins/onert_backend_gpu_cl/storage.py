"""onert's words for how a tensor is stored. Plain values, which need no device."""

import enum
import math
from typing import NamedTuple, Self

import onert_backend as ob

TEXEL_CHANNELS = 4


class _Choice(enum.StrEnum):
    """An option that can be given by its name, in any letter case."""

    @classmethod
    def _missing_(cls, value: object) -> Self:
        name = str(value).upper()
        if name not in cls.__members__:
            raise ob.InvalidInputError(
                f"{value!r} is not a {cls.__name__}. Use one of: {', '.join(cls)}."
            )
        return cls[name]


class Precision(_Choice):
    """What float32 and float16 tensors are stored as."""

    F32 = "F32"
    F16 = "F16"
    F32_F16 = "F32_F16"  # stores as F16 does, for a host whose kernels sum in float32


class StorageType(_Choice):
    """The OpenCL object that holds a tensor, in the order of fallback."""

    TEXTURE_3D = "TEXTURE_3D"
    TEXTURE_2D = "TEXTURE_2D"
    TEXTURE_ARRAY = "TEXTURE_ARRAY"
    IMAGE_BUFFER = "IMAGE_BUFFER"
    BUFFER = "BUFFER"


class StorageLayout(_Choice):
    """Whether a kernel has to address a batch axis."""

    HWC = "HWC"
    BHWC = "BHWC"


class TensorDescriptor(NamedTuple):
    """What a kernel must know, besides the shape, to address a stored tensor."""

    data_type: ob.DataType
    storage_type: StorageType
    layout: StorageLayout


class BHWC(NamedTuple):
    """A shape as batch, height, width and channels."""

    b: int
    h: int
    w: int
    c: int

    @property
    def slices(self) -> int:
        """The groups of four channels, of which the last may be padded."""
        return -(-self.c // TEXEL_CHANNELS)

    @property
    def texels(self) -> int:
        """The groups of four values that are stored."""
        return self.b * self.h * self.w * self.slices

    @property
    def layout(self) -> StorageLayout:
        """HWC for a batch of one, and otherwise BHWC."""
        return StorageLayout.HWC if self.b == 1 else StorageLayout.BHWC


def to_bhwc(info: ob.OperandInfo) -> BHWC:
    """Return the shape in which a tensor is stored."""
    if info.data_type.is_packed:  # Its values share bytes, so they cannot be dealt into slices.
        return BHWC(1, 1, 1, info.total_size)
    match info.shape:
        case (*leading, h, w, c) if leading:
            return BHWC(math.prod(leading), h, w, c)
        case (b, w, c):
            return BHWC(b, 1, w, c)
        case (b, c):
            return BHWC(b, 1, 1, c)
        case _:
            return BHWC(info.count, 1, 1, 1)


def stored_data_type(data_type: ob.DataType, precision: Precision) -> ob.DataType:
    """Return the type of the stored values. Precision applies to onert's two floats only."""
    if data_type not in (ob.DataType.FLOAT32, ob.DataType.FLOAT16):
        return data_type
    return ob.DataType.FLOAT32 if precision is Precision.F32 else ob.DataType.FLOAT16


def texel_size(data_type: ob.DataType) -> int:
    """Return the bytes of four stored values."""
    return TEXEL_CHANNELS * data_type.numpy.itemsize
