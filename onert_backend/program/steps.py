"""An instruction as two plain lists, which is how plans are stored and shown to hosts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from onert_backend._values import whole_number
from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import Operation
from onert_backend.program.program import Access, Instruction, Phase, Slots, Value, present
from onert_backend.program.rules import Reuse, rule_for

_SLICES = ("SLICE", "STRIDED_SLICE")  # whose output can be a view of a part of their input


@dataclass(frozen=True, kw_only=True)
class Step:
    """What happens at one time of the problem.

    `reads` and `writes` are positions in `ModelPlan.tensors`. None stands for a tensor that is
    absent, not needed or not in the arena. By phase, they are:

    - "start": nothing; the inputs and, for training, then the labels and then the weights, each
      with its optimizer variables. Last come the gradients, if they are accumulated over runs.
    - "forward": the operation's inputs; its outputs.
    - "body": a step inside a subgraph. The two lists say only what must be live.
    - "loss": the outputs, and then their labels; the outputs' derivatives.
    - "recompute": as "forward". It runs an operation again, and writes new tensors.
    - "backward": the inputs, the outputs, and the outputs' derivatives; a derivative for each
      input. The step may overwrite the outputs' derivatives.
    - "accumulate": a disposable tensor; the derivative that it is added to.
    - "update": a gradient; the weight and its optimizer variables.
    - "end": all that must last to the end; nothing.

    The other three fields tell of a kernel, so only a plan for a target or for operators has any.

    Attributes:
        scratch: The tensors that it needs only while it runs.
        lead: Its first output may overlap its first input, from this many bytes below it.
        view_start: Its output is the bytes of its first input from here on.
    """

    phase: str
    label: str
    operation: int | None
    reads: tuple[int | None, ...]
    writes: tuple[int | None, ...]
    scratch: tuple[int, ...] = ()
    lead: int | None = None
    view_start: int | None = None

    def __str__(self) -> str:
        return self.label if self.operation is None else f"{self.label}, operator {self.operation}"


def step_of(instruction: Instruction, numbers: Mapping[Value, int]) -> Step:
    """Flatten an instruction, given the position of each value."""

    def listed(slots: Slots) -> tuple[int | None, ...]:
        return tuple(None if value is None else numbers[value] for value in slots)

    return Step(
        phase=instruction.phase.value,
        label=instruction.label,
        operation=instruction.position,
        reads=listed(instruction.reads),
        writes=listed(instruction.writes),
        scratch=tuple(numbers[value] for value in instruction.scratch),
        lead=instruction.access.lead,
        view_start=instruction.access.view_start,
    )


def instruction_of(step: Step, values: Sequence[Value]) -> Instruction:
    """Name the parts of a step's lists again."""

    def named(positions: tuple[int | None, ...]) -> Slots:
        if any(k is not None and not 0 <= k < len(values) for k in positions):
            raise InvalidInputError(f"the step {step} names a tensor that the plan lacks")
        return tuple(None if k is None else values[k] for k in positions)

    phase = Phase(step.phase)
    reads = named(step.reads)
    writes = named(step.writes)
    # The loss and a backward step write a derivative for each input, which tells their count.
    count = len(writes) if phase in (Phase.LOSS, Phase.BACKWARD) else len(reads)
    inputs = reads[:count]
    rest = reads[count:]
    is_backward = phase is Phase.BACKWARD
    is_change = phase in (Phase.ACCUMULATE, Phase.UPDATE)
    return Instruction(
        phase=phase,
        label=step.label,
        position=step.operation,
        access=_access(step) if phase in (Phase.FORWARD, Phase.BODY, Phase.RECOMPUTE) else Access(),
        inputs=inputs,
        saved=rest[: len(rest) // 2] if is_backward else (),
        derivatives=rest[len(rest) // 2 :] if is_backward else (),
        labels=() if is_backward else rest,
        outputs=() if is_change else writes,
        updates=writes if is_change else (),
        scratch=tuple(present(named(step.scratch))),
    )


def _access(step: Step) -> Access:
    lead = None if step.lead is None else whole_number(step.lead, "A lead")
    if step.view_start is not None and step.label in _SLICES:
        return Access(Reuse.VIEW, whole_number(step.view_start, "The start of a view"), lead)
    return Access(rule_for(Operation(type=step.label, inputs=(), outputs=())).reuse, lead=lead)
