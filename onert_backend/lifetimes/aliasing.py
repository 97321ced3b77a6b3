"""Letting views and in-place operators share a buffer with their input."""

import math
from dataclasses import dataclass

from onert_backend.ir.graph import Operand
from onert_backend.lifetimes.schedule import Action, Schedule, Use
from onert_backend.program.rules import Reuse


@dataclass(eq=False)
class Block:
    """Tensors that take the same bytes. It lives as long as any of them."""

    members: list[Use]
    first: int
    last: int


def can_overwrite(source: Operand, output: Operand) -> bool:
    """Return whether each value of the output lies exactly on the input's value that it needs."""
    return source.size == output.size and math.prod(source.shape) == math.prod(output.shape)


def blocks_of(schedule: Schedule, *, share: bool) -> list[Block]:
    """Group the tensors into blocks, in order of birth. Without `share` each has its own."""
    spans = schedule.spans()
    block_of = {use: Block([use], *span) for use, span in spans.items()}
    for time, action in enumerate(schedule.actions if share else ()):
        if host := _host(schedule, block_of, action, time):
            output = action.writes[0]
            assert output is not None
            host.members.append(output)
            host.last = max(host.last, spans[output][1])
            block_of[output] = host
    return list(dict.fromkeys(block_of.values()))


def _host(
    schedule: Schedule, block_of: dict[Use, Block], action: Action, time: int
) -> Block | None:
    """Return the block that a step's first output may join."""
    if action.reuse is Reuse.NONE or not action.writes:
        return None
    output = action.writes[0]
    if output is None or output not in block_of or block_of[output].first != time:
        return None
    is_view = action.reuse is Reuse.VIEW
    for source in action.reads[:1] if is_view else action.reads:
        if source is None or source not in block_of or source.kind is not output.kind:
            continue
        # Overwriting needs every view of the block to be dead, and not just this input.
        may_join = is_view or block_of[source].last == time
        if may_join and can_overwrite(schedule.tensors[source], schedule.tensors[output]):
            return block_of[source]
    return None
