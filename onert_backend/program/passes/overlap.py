"""Letting an output be written over the part of its input that the kernel has finished with."""

from dataclasses import replace

from onert_backend.program.footprint import footprints_of
from onert_backend.program.program import Overlap, Phase, Program, present


def overlap(program: Program) -> Program:
    """State every overlap that the kernels allow. The aliases must be stated already."""
    footprints = footprints_of(program)
    overlaps = []
    for time, instruction in enumerate(program.instructions):
        source = instruction.source
        result = instruction.result
        lead = instruction.access.lead
        if instruction.phase is not Phase.FORWARD or source is None or result is None:
            continue
        if lead is None or footprints[result].owner is not result:
            continue
        dying = footprints[source]
        is_read_twice = any(footprints[other] is dying for other in present(instruction.reads[1:]))
        # Of an input that dies a part at a time, the parts that die now can be overwritten.
        if not is_read_twice and (dying.last == time or not dying.is_whole):
            overlaps.append(Overlap(result, source, lead))
    return replace(program, overlaps=tuple(overlaps))
