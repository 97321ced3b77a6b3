"""A model's tensors and operators, whichever file they came from."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from onert_backend.errors import InvalidInputError
from onert_backend.ir.operand import Shape

MAX_OPERANDS = 1_000_000
MAX_OPERATIONS = 250_000


class Role(enum.StrEnum):
    """Where an operand's values come from."""

    ACTIVATION = "activation"  # from the caller or an operator, anew in each run
    CONSTANT = "constant"  # from the file, or from other constants alone
    STATE = "state"  # from the run before


@dataclass(frozen=True, kw_only=True)
class Operand:
    """One tensor of a model.

    Attributes:
        data_type: A lower-case name. Files have more types than `DataType` does.
        size: In bytes.
        data_offset: Where a constant's bytes lie in the model's file, if the reader knows.
    """

    name: str
    shape: Shape
    data_type: str
    size: int
    role: Role = Role.ACTIVATION
    data_offset: int | None = None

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
        options: Such as "stride_h", "padding" and "activation", for TFLite and circle.
    """

    type: str
    inputs: tuple[int | None, ...]
    outputs: tuple[int, ...]
    bodies: tuple[int, ...] = ()
    state: tuple[int, ...] = ()
    custom: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def given_inputs(self) -> tuple[int, ...]:
        """The inputs that are not left out."""
        return tuple(operand for operand in self.inputs if operand is not None)


@dataclass(frozen=True, kw_only=True)
class Subgraph:
    """Operations in the order that the file runs them."""

    operations: tuple[Operation, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class Graph:
    """A model. The first subgraph is the main one, and all share one list of operands.

    Attributes:
        notes: What the reader assumed, as sentences for the user.

    Raises:
        InvalidInputError: If it is inconsistent, or past the limits.
    """

    operands: tuple[Operand, ...]
    subgraphs: tuple[Subgraph, ...]
    notes: tuple[str, ...] = ()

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
        self._check_range((*subgraph.inputs, *subgraph.outputs), len(self.operands), "tensor")
        read = set(subgraph.inputs)
        for operation in subgraph.operations:
            used = *operation.given_inputs, *operation.outputs, *operation.state
            self._check_range(used, len(self.operands), "tensor")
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
