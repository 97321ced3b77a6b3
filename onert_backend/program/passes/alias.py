"""Letting a view lie on its input, and an elementwise result overwrite one."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from onert_backend.program.footprint import Footprint
from onert_backend.program.program import Alias, Instruction, Phase, Program, Value, present
from onert_backend.program.rules import Reuse


def alias(
    program: Program, addresses: Mapping[Value, int] | None = None, *, alignment: int = 1
) -> Program:
    """State every alias that is safe. Given `addresses`, state only those that they make.

    A slice that would not start at a multiple of `alignment` stays a copy.
    """
    footprints: dict[Value, Footprint] = {}
    aliases = []
    for time, instruction in enumerate(program.instructions):
        for found in possible_aliases(instruction):
            footprint = _footprint(program, footprints, found.base)
            is_new = program.uses[found.value][0].time == time
            if addresses is None:
                # A body may run again, so only a plan from elsewhere shares memory there.
                is_wanted = instruction.phase is not Phase.BODY and found.start % alignment == 0
            else:
                is_wanted = addresses[found.value] == addresses[found.base] + found.start
            is_view = instruction.access.reuse is Reuse.VIEW
            if is_new and is_wanted and (is_view or _dies(found.base, footprint, time)):
                start = footprint.members[found.base] + found.start
                footprint.add(found.value, start, program.uses[found.value])
                footprints[found.value] = footprint
                aliases.append(found)
                break
    return replace(program, aliases=tuple(aliases))


def possible_aliases(instruction: Instruction) -> Iterator[Alias]:
    """Yield each way that an instruction's result could lie on an input, were that free."""
    result = instruction.result
    access = instruction.access
    if result is None or access.reuse is Reuse.NONE:
        return
    for base in present(instruction.inputs[: 1 if access.reuse is Reuse.VIEW else None]):
        # Then each value of the result lies exactly on the value that it is made from.
        lines_up = base.size == result.size and math.prod(base.shape) == math.prod(result.shape)
        if base.kind is result.kind and (lines_up or access.view_start is not None):
            yield Alias(result, base, access.view_start or 0)


def _footprint(program: Program, footprints: dict[Value, Footprint], value: Value) -> Footprint:
    if value not in footprints:
        footprints[value] = Footprint()
        footprints[value].add(value, 0, program.uses[value])
    return footprints[value]


def _dies(value: Value, footprint: Footprint, time: int) -> bool:
    """Return whether a value's bytes are free to overwrite: every view of them must be dead too."""
    start = footprint.members[value]
    end = start + value.size
    # Forgetting the past uses keeps a long chain quick.
    footprint.uses = [use for use in footprint.uses if use.time >= time]
    return all(
        use.time == time and (use.start, use.end) == (start, end)
        for use in footprint.uses
        if not value.size or (use.start < end and start < use.end)
    )
