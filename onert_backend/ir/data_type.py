"""Data types and layouts."""

import enum
import math
from functools import cache
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from onert_backend.errors import InvalidInputError


class Packing(NamedTuple):
    """The smallest whole group of a data type's values, and the bytes that it takes."""

    values: int
    size: int


# By name, since model files have more types than tensors do. A resource is a handle.
PACKINGS = {
    **dict.fromkeys(("int2", "uint2"), Packing(4, 1)),
    **dict.fromkeys(("int4", "uint4", "mxfp4"), Packing(2, 1)),
    **dict.fromkeys(("int8", "uint8", "bool", "mxint8"), Packing(1, 1)),
    **dict.fromkeys(("float8_e4m3fn", "float8_e5m2"), Packing(1, 1)),
    **dict.fromkeys(("int16", "uint16", "float16", "bfloat16"), Packing(1, 2)),
    **dict.fromkeys(("int32", "uint32", "float32", "resource"), Packing(1, 4)),
    **dict.fromkeys(("int64", "uint64", "float64", "complex64"), Packing(1, 8)),
    "complex128": Packing(1, 16),
    **dict.fromkeys(("q4_0", "ggml_q4_0"), Packing(32, 18)),
    "ggml_q4_1": Packing(32, 20),
    **dict.fromkeys(("q8_0", "ggml_q8_0"), Packing(32, 34)),
    "ggml_q8_1": Packing(32, 36),
}


def size_of(shape: tuple[int, ...], data_type: str) -> int:
    """Return the bytes that a tensor takes. Its type must be in PACKINGS."""
    values, size = PACKINGS[data_type]
    return -(-math.prod(shape) // values) * size


class DataType(enum.StrEnum):
    """How a tensor's values are stored. A name or a NumPy type does wherever one is expected."""

    FLOAT64 = "float64"
    FLOAT32 = "float32"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    INT64 = "int64"
    INT32 = "int32"
    UINT32 = "uint32"
    INT16 = "int16"
    INT8 = "int8"
    UINT8 = "uint8"
    BOOL = "bool"
    INT4 = "int4"  # two values a byte, the first in the low half
    Q4_0 = "q4_0"  # ggml's: a float16 scale, then 32 values of 4 bits
    Q8_0 = "q8_0"  # ggml's: a float16 scale, then 32 values of 8 bits

    @classmethod
    def _missing_(cls, value: object) -> "DataType":
        name = value.lower() if isinstance(value, str) else _numpy_name(value)
        if name.upper() not in cls.__members__:
            _refuse(value, "data type", cls)
        return cls[name.upper()]

    @property
    def is_packed(self) -> bool:
        """Whether several values share their bytes. Such tensors are read and written as bytes."""
        return self.block.values > 1

    @property
    def is_float(self) -> bool:
        """Whether this is a floating-point type."""
        return "float" in self.value

    @property
    def numpy(self) -> np.dtype[Any]:
        """The type of the arrays that hold such a tensor: uint8 if it is packed."""
        return _numpy_type(self)

    @property
    def block(self) -> Packing:
        """The smallest whole group of values, and its bytes."""
        return PACKINGS[self]

    @property
    def alignment(self) -> int:
        """What the address of such a tensor must be a multiple of."""
        return 2 if self in (DataType.Q4_0, DataType.Q8_0) else self.block.size


class Layout(enum.StrEnum):
    """What the axes of a rank-4 tensor mean. Its shape is given in this order."""

    UNKNOWN = "UNKNOWN"
    NHWC = "NHWC"
    NCHW = "NCHW"

    @classmethod
    def _missing_(cls, value: object) -> "Layout":
        if str(value).upper() not in cls.__members__:
            _refuse(value, "layout", cls)
        return cls[str(value).upper()]


DataTypeLike: TypeAlias = DataType | DTypeLike
LayoutLike: TypeAlias = Layout | str


@cache
def _numpy_type(data_type: DataType) -> np.dtype[Any]:
    if data_type is DataType.BFLOAT16:
        import ml_dtypes  # It takes longer to import than all the rest of this package.

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(np.uint8 if data_type.is_packed else data_type.value)


def _numpy_name(value: Any) -> str:
    try:
        return "" if value is None else np.dtype(value).name
    except (TypeError, ValueError):
        return ""


def _refuse(value: object, what: str, choices: type[enum.StrEnum]) -> NoReturn:
    raise InvalidInputError(f"{value!r} is not a {what}. Use one of: {', '.join(choices)}.")
