"""A model's tensors and operators, whichever file they came from."""

import enum
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from onert_backend.errors import InvalidInputError
from onert_backend.ir.data_type import DataType, size_of
from onert_backend.ir.operand import Shape, StoredQuantization

MAX_OPERANDS = 1_000_000
MAX_OPERATIONS = 250_000


class Role(enum.StrEnum):
    """Where an operand's values come from."""

    ACTIVATION = "activation"  # from the caller or an operator, anew in each run
    CONSTANT = "constant"  # from the file, or from other constants alone
    STATE = "state"  # from the run before


class Storage(enum.StrEnum):
    """Where a model keeps an operand's bytes."""

    NONE = "none"  # It has none: it is computed, be it only from constants.
    INLINE = "inline"  # inside the flatbuffer or the protobuf
    APPENDED = "appended"  # in the same file, past the flatbuffer
    EXTERNAL = "external"  # in another file


class Provenance(enum.Enum):
    """What a constant was in the program that exported the model."""

    PARAMETER = enum.auto()
    BUFFER = enum.auto()  # or anything else that it did not train
    EITHER = enum.auto()
    FOLDED = enum.auto()  # The exporter computed it, perhaps from parameters.


class Origin(NamedTuple):
    """Where in its file an operand or an operation was read.

    A copy has its original's, so a writer gives it whatever the file has and a Graph has not.
    """

    subgraph: int
    position: int  # among that subgraph's tensors or operators; in ONNX, initializers or nodes


class Source(Protocol):
    """The file that a model was read from."""

    path: Path

    def open(self) -> AbstractContextManager[BinaryIO]:
        """Open it, or raise InvalidInputError if it has changed since."""


@dataclass(frozen=True, kw_only=True)
class Operand:
    """One tensor of a model. Copy it with changes by `resized`, `holding` or `replace`.

    Attributes:
        data_type: A lower-case name. Files have more types than `DataType` does.
        size: In bytes.
        data_offset: Where a constant's bytes lie in the model's file, if the reader knows.
        content: The bytes of a new constant, or the function that fetches them from the file.
        stale_shape: The shape in the file, if `shape` corrects it.
        open_axes: Those whose size a TFLite or circle file lets the caller change.
        provenance: None if the file does not tell.
        known_values: Those of a few computed integers or truths, if the reader worked them out.
    """

    name: str
    shape: Shape
    data_type: str
    size: int
    role: Role = Role.ACTIVATION
    quantization: StoredQuantization | None = None
    storage: Storage = Storage.NONE
    data_offset: int | None = field(default=None, compare=False)
    content: bytes | Callable[[], bytes] | None = field(default=None, compare=False, repr=False)
    stale_shape: Shape | None = field(default=None, compare=False, repr=False)
    open_axes: tuple[int, ...] = field(default=(), compare=False, repr=False)
    origin: Origin | None = field(default=None, compare=False, repr=False)
    provenance: Provenance | None = field(default=None, compare=False, repr=False)
    known_values: NDArray[Any] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def constant(cls, name: str, values: NDArray[Any]) -> "Operand":
        """Return a new constant with an array's shape, type and values."""
        empty = cls(name=name, shape=values.shape, data_type=values.dtype.name, size=0)
        return empty.holding(values.tobytes())

    def holding(self, content: bytes) -> "Operand":
        """Return a copy that is a constant with these bytes."""
        return replace(
            self,
            size=len(content),
            role=Role.CONSTANT,
            storage=Storage.INLINE,
            data_offset=None,
            content=content,
        )

    def resized(self, shape: Shape, **changes: Any) -> "Operand":
        """Return a copy with this shape, the size that goes with it, and any other changes."""
        changes.setdefault("stale_shape", None)
        copy = replace(self, shape=shape, **changes)
        return replace(copy, size=size_of(shape, copy.data_type))

    def read(self) -> bytes:
        """Return the stored bytes: little-endian, in row-major order, unless the file packs them.

        Raises:
            InvalidInputError: If there are none, or their file is missing or has changed.
        """
        if self.content is None:
            raise InvalidInputError(f'The model stores no values for "{self.name}".')
        return self.content if isinstance(self.content, bytes) else self.content()

    def array(self) -> NDArray[Any]:
        """Return the stored values, read-only, if their type is one of NumPy's or bfloat16."""
        content = self.read()
        try:
            is_bfloat = self.data_type == DataType.BFLOAT16
            dtype = DataType.BFLOAT16.numpy if is_bfloat else np.dtype(self.data_type)
            return np.frombuffer(content, dtype).reshape(self.shape)
        except (TypeError, ValueError):
            raise InvalidInputError(
                f'The bytes of "{self.name}" are no plain {self.data_type} array of {self.shape}.'
            ) from None

    @property
    def stored_shape(self) -> Shape:
        """The shape in the file, even if that is wrong."""
        return self.shape if self.stale_shape is None else self.stale_shape

    @property
    def is_variable(self) -> bool:
        """Whether it is state that the file lists as a tensor. A resource variable is not."""
        return self.role is Role.STATE and self.origin is not None

    @property
    def is_float(self) -> bool:
        """Whether it holds floating-point values, and so can have a derivative."""
        return "float" in self.data_type


@dataclass(frozen=True, kw_only=True)
class Operation:
    """One operator of a model. It names operands and subgraphs by their positions in the Graph.

    Attributes:
        type: As the file's format spells it, such as "CONV_2D" or "Conv".
        inputs: None stands for an optional input that is left out. What its bodies read from the
            graph around them comes last.
        bodies: The subgraphs that it runs.
        state: The state that it reads or writes, whether or not that is among its inputs.
        custom: Whether it is from outside the format's own set, so that no rule applies to it.
        options: For TFLite and circle, every field of its options, by the schema's name. The
            exceptions are "activation", "dilation_h", "dilation_w", "filter_h" and "filter_w".
            "padding" and "activation" are words, such as "SAME"; other enumerations are numbers.
            For ONNX, the attributes that the file gives: numbers, text, and tuples of them.
        custom_options: What the file hands to a custom operator, whose name is `type`.
        intermediates: Operands that only carry the quantization of its inner results.
        has_stale_code: Whether the file names this IF or WHILE only in the older of its two fields.
    """

    type: str
    inputs: tuple[int | None, ...]
    outputs: tuple[int, ...]
    bodies: tuple[int, ...] = ()
    state: tuple[int, ...] = ()
    custom: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    custom_options: bytes = field(default=b"", repr=False)
    intermediates: tuple[int, ...] = ()
    has_stale_code: bool = field(default=False, compare=False, repr=False)
    origin: Origin | None = field(default=None, compare=False, repr=False)

    @property
    def given_inputs(self) -> tuple[int, ...]:
        """The inputs that are not left out."""
        return tuple(operand for operand in self.inputs if operand is not None)

    @property
    def used_operands(self) -> tuple[int, ...]:
        """Every operand that it names."""
        return *self.given_inputs, *self.outputs, *self.state, *self.intermediates


@dataclass(frozen=True, kw_only=True)
class Subgraph:
    """Operations in the order that the file runs them.

    Attributes:
        operands: The tensors that a TFLite or circle file lists for it, in order, used or not.
            A resource variable is in no list. After a rewrite, `compacted` renews the lists.
    """

    operations: tuple[Operation, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operands: tuple[int, ...] = ()

    @property
    def used_tensors(self) -> set[int]:
        """The operands that it needs listed."""
        used = {*self.inputs, *self.outputs}
        for operation in self.operations:
            used.update(operation.given_inputs, operation.outputs, operation.intermediates)
        return used


class Batch(NamedTuple):
    """The batch of a model whose shapes can be inferred again at another."""

    size: int  # in the Graph that has this
    is_open: bool  # whether the file leaves it open. If not, its constants may assume this size
    read_at: Callable[[int], "Graph"]


@dataclass(frozen=True, kw_only=True, repr=False)
class Graph:
    """A model. The first subgraph is the main one, and all share one list of operands.

    Attributes:
        notes: What the reader assumed, as sentences for the user.
        format: "tflite", "circle" or "onnx". None if it was not read from a file.
        opset: The version of ONNX's operators that the file uses.
        metadata: A TFLite or circle file's entries. Of several with one name, the last counts.
        source: The file that `load_model` read.
        batch: The way to the file's shapes at another batch. A rewritten copy must drop it.
        lost_parameters: Those that the file says its model had, and has no constant for.

    Raises:
        InvalidInputError: If it is inconsistent, or past the limits.
    """

    operands: tuple[Operand, ...]
    subgraphs: tuple[Subgraph, ...]
    notes: tuple[str, ...] = ()
    format: str | None = None
    opset: int | None = field(default=None, compare=False)
    metadata: Mapping[str, bytes] = field(default_factory=dict, compare=False)
    source: Source | None = field(default=None, compare=False)
    batch: Batch | None = field(default=None, compare=False)
    lost_parameters: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        check_graph_size(len(self.operands), sum(len(sub.operations) for sub in self.subgraphs))
        if not self.subgraphs:
            raise InvalidInputError("The model has no graph.")
        written: set[int] = set()
        for subgraph in self.subgraphs:
            self._check_subgraph(subgraph, written)

    @property
    def state_size(self) -> int:
        """The bytes that persist between runs."""
        return sum(operand.size for operand in self.operands if operand.role is Role.STATE)

    def __repr__(self) -> str:
        return f"<Graph of {len(self.subgraphs[0].operations)} operations>"

    def _check_subgraph(self, subgraph: Subgraph, written: set[int]) -> None:
        listed = *subgraph.inputs, *subgraph.outputs, *subgraph.operands
        self._check_range(listed, len(self.operands), "tensor")
        read = set(subgraph.inputs)
        for operation in subgraph.operations:
            self._check_range(operation.used_operands, len(self.operands), "tensor")
            self._check_range(operation.bodies, len(self.subgraphs), "subgraph")
            read.update(operation.given_inputs)
            for output in operation.outputs:
                operand = self.operands[output]
                if operand.role is not Role.STATE and (output in written or output in read):
                    raise InvalidInputError(
                        f'{operation.type} writes "{operand.name}", which was already read or '
                        "written. The operators must be in an order in which they can run."
                    )
                written.add(output)

    @staticmethod
    def _check_range(positions: tuple[int, ...], count: int, what: str) -> None:
        for position in positions:
            if not 0 <= position < count:
                raise InvalidInputError(f"The model refers to {what} {position}, of only {count}.")


def check_graph_size(operands: int, operations: int) -> None:
    """Refuse a model past the limits. A reader asks before it builds that many objects."""
    if operands > MAX_OPERANDS or operations > MAX_OPERATIONS:
        raise InvalidInputError(
            f"The model has {operands:,} tensors and {operations:,} operators. The limits are "
            f"{MAX_OPERANDS:,} and {MAX_OPERATIONS:,}."
        )
