"""Giving kernels the memory that they need while they run."""

from dataclasses import replace

from onert_backend.ir.kinds import TensorKind
from onert_backend.program.footprint import padded
from onert_backend.program.program import Instruction, Phase, Program, Value


def scratch(program: Program, *, joined_at: int | None = None) -> Program:
    """Make a value of each buffer that a kernel asks for.

    With `joined_at`, an operation's buffers are padded to that alignment and made one. That keeps
    a gap for a runtime which places scratch by itself, in whatever order.
    """
    made: dict[int, tuple[Value, ...]] = {}  # A body that is called twice has its scratch once.

    def supplied(instruction: Instruction) -> Instruction:
        sizes = instruction.access.scratch
        if instruction.operation is None or not sizes:
            return instruction
        if joined_at is not None:
            sizes = (sum(padded(size, joined_at) for size in sizes),)
        served = instruction.operation.outputs[0]
        values = tuple(
            Value(
                name=f"scratch of {instruction}",
                kind=TensorKind.LAYER_SCOPE,
                operand=served,
                part=str(number),
                shape=(size,),
                data_type="uint8",
                size=size,
            )
            for number, size in enumerate(sizes)
        )
        is_in_a_body = instruction.phase is Phase.BODY
        return replace(
            instruction, scratch=made.setdefault(served, values) if is_in_a_body else values
        )

    return replace(program, instructions=tuple(map(supplied, program.instructions)))
