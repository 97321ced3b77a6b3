"""Proof that a program runs right at given addresses. Shares no code with any pass or planner.

It walks the instructions and tracks which write each byte holds. Every read must find the write
that was meant for it. An instruction may write over what it reads only as its `Access` allows. The
program's own aliases and overlaps are not consulted: only the addresses count.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from onert_backend.errors import PlanError
from onert_backend.program.program import Instruction, Phase, Program, Value, present
from onert_backend.program.rules import Reuse


def verify_program(program: Program, addresses: Mapping[Value, int]) -> None:
    """Raise PlanError, naming a tensor that would be overwritten, unless the run is safe."""
    interpreter = _Interpreter(addresses)
    for instruction in program.instructions:
        interpreter.run(instruction)


class _Write(NamedTuple):
    """One writing of a value. It is compared by identity."""

    value: Value
    writer: Instruction


class _Read(NamedTuple):
    """The addresses `[start, end)` are read, as a part of a value or all of it."""

    value: Value
    start: int
    end: int


class _ShadowMemory:
    """What each address holds: `_holders[k]` from `_starts[k]` up to the next start."""

    def __init__(self) -> None:
        self._starts = [0]
        self._holders: list[_Write | None] = [None]

    def write(self, start: int, end: int, write: _Write) -> None:
        if start < end:
            first = bisect_left(self._starts, start)
            past = bisect_right(self._starts, end)
            self._holders[first:past] = write, self._holders[past - 1]
            self._starts[first:past] = start, end

    def holders(self, start: int, end: int) -> list[_Write | None]:
        first = bisect_right(self._starts, start) - 1
        past = bisect_left(self._starts, end)
        return self._holders[first:past] if start < end else []


class _Interpreter:
    def __init__(self, addresses: Mapping[Value, int]) -> None:
        self._addresses = addresses
        self._memory = _ShadowMemory()
        self._meant: dict[Value, _Write] = {}  # A view is meant to find its source's write.
        self._updated: set[Value] = set()

    def run(self, instruction: Instruction) -> None:
        reads = self._reads(instruction)
        outputs = list(dict.fromkeys(present(instruction.outputs)))
        updates = list(present(instruction.updates))
        # A loop lists what it carries as written again, to say that it must last until then.
        carried = [value for value in outputs if value in self._meant]
        self._expect([*reads, *map(self._whole, carried + updates)], instruction)

        self._updated.update(updates)
        if instruction.phase is Phase.RECOMPUTE:
            for value in self._updated.intersection(present(instruction.inputs)):
                raise PlanError(f'{instruction} is run again after "{value.name}" has changed.')

        # Only the result may touch what is read. So all else is written first, and spoils nothing.
        result = None if instruction.result in self._meant else instruction.result
        fresh = [value for value in outputs if value not in self._meant and value is not result]
        for value in (*fresh, *updates, *instruction.scratch):
            self._write(value, instruction)
        if fresh or updates or instruction.scratch:
            self._expect(reads, instruction)
        if result is not None:
            self._write_result(result, reads, instruction)
        self._expect(map(self._whole, (*outputs, *updates, *instruction.scratch)), instruction)

        for value in present(instruction.derivatives):
            _, start, end = self._whole(value)
            self._memory.write(start, end, _Write(value, instruction))

    def _reads(self, instruction: Instruction) -> list[_Read]:
        reads = [self._whole(value) for value in present(instruction.reads)]
        source = instruction.source
        result = instruction.result
        skipped = instruction.access.view_start
        if source is not None and result is not None and skipped is not None:
            if not 0 <= skipped <= source.size - result.size:
                raise PlanError(f'{instruction} reads past the end of "{source.name}".')
            start = self._addresses[source] + skipped
            reads[0] = _Read(source, start, start + result.size)
        return reads

    def _write_result(self, result: Value, reads: list[_Read], instruction: Instruction) -> None:
        access = instruction.access
        _, start, end = self._whole(result)
        first = reads[0] if instruction.source is not None else None
        if first and access.reuse is Reuse.VIEW and (first.start, first.end) == (start, end):
            self._meant[result] = self._meant[first.value]
            return
        for read in reads:
            if max(start, read.start) >= min(end, read.end):
                continue
            is_in_place = (
                access.reuse is Reuse.IN_PLACE
                and (read.start, read.end) == (start, end)
                and math.prod(read.value.shape) == math.prod(result.shape)
            )
            lead = access.lead if read is first else None
            stays_behind = lead is not None and start + lead <= read.start
            if not (is_in_place or stays_behind):
                remedy = "" if lead is None else f" It must start {lead:,} bytes below it, or more."
                raise PlanError(
                    f'Tensor "{read.value.name}" is overwritten by "{result.name}" while '
                    f"{instruction} still reads it, which that operator does not allow.{remedy}"
                )
        self._write(result, instruction)

    def _write(self, value: Value, instruction: Instruction) -> None:
        _, start, end = self._whole(value)
        self._meant[value] = _Write(value, instruction)
        self._memory.write(start, end, self._meant[value])

    def _expect(self, reads: Iterable[_Read], instruction: Instruction) -> None:
        for value, start, end in reads:
            if value not in self._meant:
                raise PlanError(f'{instruction} reads "{value.name}", which nothing has written.')
            for found in self._memory.holders(start, end):
                if found is not None and found is not self._meant[value]:
                    raise PlanError(
                        f'Tensor "{value.name}" is overwritten by "{found.value.name}" '
                        f"({found.writer}), but is still needed ({instruction})."
                    )

    def _whole(self, value: Value) -> _Read:
        return _Read(value, self._addresses[value], self._addresses[value] + value.size)
