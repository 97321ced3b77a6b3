"""How a kernel is described: a row of data, and a formula for what depends on its tensors.

The runtime sets a kernel up in two calls. `Init` takes a structure of a fixed size from the tail.
`Prepare` checks the tensors, takes more buffers from the tail, and asks for scratch in the head.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from onert_backend import Operand, Operation
from onert_backend.targets import Shape, StoredQuantization
from onert_backend_tflm.builds import Build, KernelSet

OUTPUT = -1  # where an input's position is expected, the first output

# The bytes of one value. The runtime knows no other type, and gives a whole byte to an int4.
ITEM_SIZES = {
    **dict.fromkeys(("bool", "int4", "int8", "uint8"), 1),
    **dict.fromkeys(("int16", "uint16", "float16", "bfloat16"), 2),
    **dict.fromkeys(("int32", "uint32", "float32", "resource"), 4),
    **dict.fromkeys(("int64", "uint64", "float64", "complex64"), 8),
    "complex128": 16,
}
INT = 4  # the bytes of a C int


class CannotRunError(Exception):
    """A kernel cannot compute an operation. The message is a clause."""


class Node(NamedTuple):
    """An operation as a kernel sees it."""

    operation: Operation
    inputs: Sequence[Operand | None]
    outputs: Sequence[Operand]
    build: Build

    @property
    def has_helium(self) -> bool:
        """Whether the kernels use Arm's vector extension."""
        return self.build.kernels is KernelSet.HELIUM

    def optional(self, slot: int) -> Operand | None:
        """Return an input, or the OUTPUT. None if it is left out."""
        if slot == OUTPUT:
            return self.outputs[0] if self.outputs else None
        return self.inputs[slot] if slot < len(self.inputs) else None

    def tensor(self, slot: int) -> Operand:
        """Return an input, or the OUTPUT, that must be there."""
        if (operand := self.optional(slot)) is None:
            raise CannotRunError(f"it has no {'output' if slot == OUTPUT else f'input {slot}'}")
        return operand

    def shape(self, slot: int, rank: int) -> Shape:
        """Return the shape of a tensor that must have this rank."""
        operand = self.tensor(slot)
        if len(operand.shape) != rank:
            raise CannotRunError(f'"{operand.name}" must have {rank} dimensions')
        return operand.shape

    def count(self, slot: int) -> int:
        """Return how many values a tensor has."""
        return math.prod(self.tensor(slot).shape)

    def type(self, slot: int) -> str:
        """Return a tensor's data type."""
        return self.tensor(slot).data_type

    def quantization(self, slot: int) -> StoredQuantization:
        """Return the quantization of a tensor that must have one."""
        operand = self.tensor(slot)
        if operand.quantization is None or not channels_of(operand):
            raise CannotRunError(f'"{operand.name}" has no scale and zero point')
        return operand.quantization


Check: TypeAlias = Callable[[Node], None]


class Requests(NamedTuple):
    """What a kernel asks for beyond its fixed structures, in bytes."""

    persistent: tuple[int, ...] = ()  # from the tail, in `Prepare`
    scratch: tuple[int, ...] = ()
    reopened: tuple[int, ...] = ()  # the tensors that `Prepare` opens once more: see `Kernel.opens`
    initial: tuple[int, ...] = ()  # from the tail, already in `Init`
    borrowed: tuple[int, ...] = ()  # only until `Prepare` returns
    overrun: int = 0  # how far it writes past the end of its last scratch buffer


class Scratch(NamedTuple):
    """One scratch buffer, in bytes. `written` need be given only if it can be the larger."""

    asked: int
    written: int = 0


class Struct(NamedTuple):
    """The size and alignment of a C structure, with 32-bit and with 64-bit pointers.

    Attributes:
        wide32: Its size with 32-bit pointers and enumerations of four bytes, if that differs.
    """

    size32: int
    size64: int
    alignment32: int = 4
    alignment64: int = 4
    wide32: int | None = None

    def size(self, build: Build) -> int:
        """Return its size on a target."""
        if build.pointer_size == 8:
            return self.size64
        return self.size32 if build.short_enums or self.wide32 is None else self.wide32

    def alignment(self, build: Build) -> int:
        """Return its alignment on a target."""
        if build.pointer_size == 8:
            return self.alignment64
        return self.alignment32 if build.short_enums or self.wide32 is None else INT


def plain(size: int, alignment: int = 4) -> Struct:
    """Describe a structure that is the same on every target."""
    return Struct(size, size, alignment, alignment)


def with_enums(short: int, wide: int, short_alignment: int = 4) -> Struct:
    """Describe a structure with no pointers, whose size depends on that of its enumerations."""
    return Struct(short, wide, short_alignment, wide32=wide)


class Kernel(NamedTuple):
    """One operator's implementation.

    Attributes:
        types: Those that it computes on. None for any.
        parameters: Its parsed options.
        data: What `Init` always takes.
        prepare: Returns what else it asks for.
        checks: Each raises CannotRunError for something that it cannot do.
        flaws: Each raises it for something that the kernel accepts, and then computes wrongly.
        subject: The tensor whose type and rank count.
        results: The types of its output. None if that is the subject's.
        constants: The inputs whose values must be in the file.
        resizes_output: Whether it works out its output's shape, and ignores the file's.
        opens: The tensors of which `Prepare` makes a full, temporary record. None for all.
    """

    types: tuple[str, ...] | None
    parameters: Struct = plain(0, 1)
    data: Struct = plain(0)
    prepare: Callable[[Node], Requests] | None = None
    checks: tuple[Check, ...] = ()
    flaws: tuple[Check, ...] = ()
    subject: int = 0
    results: tuple[str, ...] | None = None
    max_rank: int | None = None
    constants: tuple[int, ...] = ()
    resizes_output: bool = False
    opens: tuple[int, ...] | None = None


def require(condition: bool, reason: str) -> None:
    """Refuse the operation unless a condition holds."""
    if not condition:
        raise CannotRunError(reason)


def channels_of(operand: Operand) -> int:
    """Return how many scales the runtime finds. It ignores scales that lack a zero point."""
    quantization = operand.quantization
    return len(quantization.scales) if quantization and quantization.zero_points else 0


def bytes_of(operand: Operand) -> int:
    """Return a tensor's size as the runtime counts it."""
    item_size = ITEM_SIZES.get(operand.data_type)
    return operand.size if item_size is None else item_size * math.prod(operand.shape)


def int_array(length: int) -> int:
    """Return the bytes of a TfLiteIntArray, which begins with its length."""
    return INT * (1 + length)
