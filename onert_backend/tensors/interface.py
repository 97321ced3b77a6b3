"""What every tensor offers, whichever backend holds it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

from onert_backend._values import whole_number
from onert_backend.errors import InvalidInputError
from onert_backend.ir.data_type import DataType, Layout
from onert_backend.ir.operand import OperandInfo, Quantization, Shape
from onert_backend.ir.updates import UpdateScheme, UpdateStep
from onert_backend.tensors.memory import Buffer


class ITensor(ABC):
    """A description, and the memory that holds the values in row-major order."""

    @property
    @abstractmethod
    def info(self) -> OperandInfo:
        """The shape and the data type."""

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """What the axes mean."""

    @property
    @abstractmethod
    def buffer(self) -> Buffer | None:
        """The tensor's memory, or None while it has none."""

    @abstractmethod
    def read(self) -> NDArray[Any]:
        """Wait for earlier operations and return a copy of the values. Packed types give bytes."""

    @abstractmethod
    def write(self, array: ArrayLike) -> None:
        """Set the values from an array shaped like the one that `read` returns."""

    @abstractmethod
    def fill(self, value: float) -> None:
        """Set every value or, for a packed type, every byte."""

    @abstractmethod
    def copy_from(self, source: "ITensor") -> None:
        """Take the values of a tensor on any backend, converting the data type and the layout."""

    @abstractmethod
    def accumulate(self, source: "ITensor") -> None:
        """Add a tensor of the same shape, data type and layout to this one."""

    @property
    def shape(self) -> Shape:
        """The dimensions, in the order of the layout."""
        return self.info.shape

    @property
    def array_shape(self) -> Shape:
        """The shape of the array that `read` returns: a row of bytes, for a packed type."""
        return (self.total_size,) if self.data_type.is_packed else self.shape

    @property
    def data_type(self) -> DataType:
        """The type of the values."""
        return self.info.data_type

    @property
    def total_size(self) -> int:
        """The bytes that the values take."""
        return self.info.total_size

    @property
    def is_constant(self) -> bool:
        """Whether the tensor is a constant of the model, such as a weight."""
        return self.info.constant

    @property
    def is_dynamic(self) -> bool:
        """Whether the shape can change."""
        return self.info.dynamic

    @property
    def quantization(self) -> Quantization | None:
        """The scales and zero points, if the tensor is quantized."""
        return self.info.quantization

    def calc_offset(self, coords: Sequence[int]) -> int:
        """Return the byte offset of one value or, for a packed type, of its block."""
        position = tuple(whole_number(coord, "A coordinate") for coord in coords)
        if len(position) != len(self.shape) or any(map(int.__ge__, position, self.shape)):
            raise InvalidInputError(f"{position} is not a position in the shape {self.shape}.")
        flat = 0
        for coord, dimension in zip(position, self.shape, strict=True):
            flat = flat * dimension + coord
        values, size = self.data_type.block
        return flat // values * size


class ITrainableTensor(ITensor):
    """A weight, with the variables that its optimizer keeps."""

    step_count: int = 0
    """The steps of Adam or AdamW that are in its variables. The optimizer keeps the count."""

    @property
    @abstractmethod
    def opt_vars(self) -> tuple[ITensor, ...]:
        """The optimizer's variables, as its `variables` lists them. A frozen weight has none."""

    @abstractmethod
    def apply_update(self, gradient: ITensor, step: UpdateStep, scheme: UpdateScheme) -> None:
        """Take one step of any optimizer in place, in the weight and in its variables.

        Args:
            step: The numbers. Its class gives the formulas.
            scheme: Says which of `opt_vars` are moments, and whether one is a master copy.
        """
