"""Data types and layouts."""

import enum
from functools import cache
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from onert_backend.errors import InvalidInputError


class Block(NamedTuple):
    """The unit in which a data type is stored."""

    values: int
    size: int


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
        return self in _PACKED

    @property
    def is_float(self) -> bool:
        """Whether this is a floating-point type."""
        return "float" in self.value

    @property
    def numpy(self) -> np.dtype[Any]:
        """The type of the arrays that hold such a tensor: uint8 if it is packed."""
        return _numpy_type(self)

    @property
    def block(self) -> Block:
        """The smallest whole group of values, and its bytes."""
        return _block(self)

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

_PACKED = {DataType.INT4: Block(2, 1), DataType.Q4_0: Block(32, 18), DataType.Q8_0: Block(32, 34)}


@cache
def _block(data_type: DataType) -> Block:
    if data_type is DataType.BFLOAT16:
        return Block(1, 2)
    return _PACKED.get(data_type) or Block(1, data_type.numpy.itemsize)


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
