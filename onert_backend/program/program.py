"""A scheduled model: values, and the instructions that read and write them, in order.

An instruction's place in the list is its time. A value lives from the first instruction that names
it to the last, both included. So an instruction's inputs and outputs lie apart, unless an `Alias`
or an `Overlap` says otherwise.
"""

import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

from onert_backend.ir.graph import Operand, Operation
from onert_backend.ir.kinds import TensorKind
from onert_backend.ir.operand import Shape
from onert_backend.ir.optimizers import Optimizer
from onert_backend.program.rules import Keeps, Reuse


@dataclass(frozen=True, kw_only=True, eq=False, slots=True)
class Value:
    """One tensor in the arena. Two values are equal only if they are the same object.

    Attributes:
        operand: The position in the Graph of the operand that it holds, or that it serves.
        part: Tells apart the values of one kind and operand. It is an optimizer variable's name,
            "expected" for a label, "operation.input" for a disposable tensor, "remade 1" and so on
            for a recomputed one, a number for scratch, and otherwise empty.
    """

    name: str
    kind: TensorKind = TensorKind.NON_CONST
    operand: int
    part: str = ""
    shape: Shape
    data_type: str
    size: int

    @classmethod
    def of(
        cls, operand: Operand, index: int, kind: TensorKind = TensorKind.NON_CONST, part: str = ""
    ) -> Self:
        """Make a value in the shape of an operand, and named after it."""
        is_the_operand = kind in (TensorKind.NON_CONST, TensorKind.TRAINABLE)
        suffix = part if is_the_operand else f"{kind} {part}".strip()
        return cls(
            name=f"{operand.name} [{suffix}]" if suffix else operand.name,
            kind=kind,
            operand=index,
            part=part,
            shape=operand.shape,
            data_type=operand.data_type,
            size=operand.size,
        )


@dataclass(frozen=True, kw_only=True)
class Constant:
    """A floating-point constant of a model, and whether it trains.

    Attributes:
        name: As the file stores it.
        operand: Its position in the Graph or, if the file only reshapes, transposes or converts it
            before its use, that of the result.
        reason: What it was taken for, such as "a bias".
        is_sure: False if the file leaves no way to tell whether it should train.
    """

    name: str
    operand: int
    trains: bool
    reason: str
    is_sure: bool = True


# None keeps the place of a tensor that is left out, not needed, or outside the arena.
Slots: TypeAlias = tuple[Value | None, ...]


def present(*lists: Iterable[Value | None]) -> Iterator[Value]:
    """Yield the values in some slots."""
    return (value for slots in lists for value in slots if value is not None)


class Access(NamedTuple):
    """What an operator's kernel does with memory. The default allows nothing.

    Attributes:
        reuse: Whether the first output may lie exactly on an input.
        view_start: For a view of a part of the first input, the byte at which that part starts.
        lead: The first output may overlap the first input, if it starts at least this far below.
        scratch: The sizes of the buffers that the kernel needs while it runs.
        backward_scratch: The same for its backward step.
        keeps: What that step reads, where it needs less than the operator's rule says.
    """

    reuse: Reuse = Reuse.NONE
    view_start: int | None = None
    lead: int | None = None
    scratch: tuple[int, ...] = ()
    backward_scratch: tuple[int, ...] = ()
    keeps: Keeps | None = None


class Phase(enum.StrEnum):
    """What an instruction does. `Instruction` says which fields each one uses."""

    START = "start"
    FORWARD = "forward"
    BODY = "body"
    LOSS = "loss"
    RECOMPUTE = "recompute"
    BACKWARD = "backward"
    ACCUMULATE = "accumulate"
    UPDATE = "update"
    END = "end"


@dataclass(frozen=True, kw_only=True, slots=True)
class Instruction:
    """One step of a run.

    Attributes:
        position: That of its operation in the main subgraph. Inside a body, that of the call.
        operation: The operator that it runs, forward or backward, if the Graph is at hand.
        inputs: What it reads: an operator's inputs, the model's outputs for the loss, the term to
            accumulate, the gradient to update with, or all that must last to the end.
        saved: The operator's outputs, which a backward step reads.
        derivatives: Those of the operator's outputs. A backward step reads, and may spoil, them.
        labels: What the loss compares its inputs with.
        outputs: What it writes. The loss and a backward step write a derivative for each input.
        updates: What it changes where it lies: a sum, or a weight and its optimizer variables.
        scratch: What it needs only while it runs.
    """

    phase: Phase
    label: str
    position: int | None = None
    operation: Operation | None = None
    access: Access = field(default_factory=Access)
    inputs: Slots = ()
    saved: Slots = ()
    derivatives: Slots = ()
    labels: Slots = ()
    outputs: Slots = ()
    updates: Slots = ()
    scratch: tuple[Value, ...] = ()

    @property
    def reads(self) -> Slots:
        return self.inputs + self.saved + self.derivatives + self.labels

    @property
    def writes(self) -> Slots:
        return self.outputs + self.updates

    @property
    def source(self) -> Value | None:
        """The first input."""
        return self.inputs[0] if self.inputs else None

    @property
    def result(self) -> Value | None:
        """The first output, which is the only one that may share memory with an input."""
        return self.outputs[0] if self.outputs else None

    def __str__(self) -> str:
        return self.label if self.position is None else f"{self.label}, operator {self.position}"


class Alias(NamedTuple):
    """A value lies inside an earlier one, `start` bytes in, as its view or over its dead bytes."""

    value: Value
    base: Value
    start: int = 0


class Overlap(NamedTuple):
    """An output may overlap the input that dies as it is written, from `lead` bytes below it."""

    output: Value
    input: Value
    lead: int


class Use(NamedTuple):
    """An instruction touches the bytes `[start, end)` of a value."""

    time: int
    start: int
    end: int


@dataclass(frozen=True, kw_only=True)
class Program:
    """Instructions in the order that they run, and the relations between their values.

    Attributes:
        order: The positions of all the main subgraph's operations, those that never run included.
        aliases: In the order of their values' births.
        state_size, constant_size: The bytes that the run needs outside the arena.
        optimizer, accumulate, extra_work, constants: For training, as on `ModelPlan`.
        notes: What was assumed or not counted, as sentences.
    """

    instructions: tuple[Instruction, ...]
    aliases: tuple[Alias, ...] = ()
    overlaps: tuple[Overlap, ...] = ()
    order: tuple[int, ...] = ()
    batch: int | None = None
    state_size: int = 0
    constant_size: int = 0
    optimizer: Optimizer | None = None
    accumulate: int | None = None
    extra_work: float = 0
    constants: tuple[Constant, ...] = ()
    notes: tuple[str, ...] = ()

    @cached_property
    def uses(self) -> dict[Value, list[Use]]:
        """When each value is touched, and where. The values come in order of birth."""
        uses: dict[Value, list[Use]] = {}
        for time, instruction in enumerate(self.instructions):
            named = instruction.reads + instruction.writes + instruction.scratch
            start = instruction.access.view_start
            result = instruction.result
            for place, value in enumerate(named):
                if value is None:
                    continue
                if place == 0 and start is not None and result is not None:
                    use = Use(time, start, start + result.size)
                else:
                    use = Use(time, 0, value.size)
                uses.setdefault(value, []).append(use)
        return uses
