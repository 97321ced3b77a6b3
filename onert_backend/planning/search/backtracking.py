"""The kernel of the search: can these buffers be packed within one capacity?

This is schedule-or-postpone branching with conflict-directed backjumping, over `state`'s records.

1. If any packing fits, so does one in which nothing can move down. Only those are searched.
2. So a buffer on the floor of a valley either goes exactly there, or is *postponed*: it must then
   come to rest on a buffer that is not placed yet. These two branches cover all cases.
3. A branch fails when a section's floor, plus the bytes still to go there, passes the capacity.
4. A failure is blamed on a range of sections. A decision that changed no buffer in that range
   cannot be the cause, so its other branch would fail too, and the search jumps back past it.
5. Buffers that could swap places are postponed together.

Nothing that fits is ruled out, so EXHAUSTED is a proof.
"""

from onert_backend.jit import kernel, step
from onert_backend.planning.search.branching import next_buffer
from onert_backend.planning.search.state import (
    NONE,
    PLACED,
    SearchState,
    SectionIndex,
    SectionRange,
    add_remaining,
    count_work,
    is_out_of_room,
    set_floor,
    set_min_offset,
    undo_changes,
)
from onert_backend.planning.sections import FREE, Buffers

PAUSED, SOLVED, EXHAUSTED, GAVE_UP = range(4)

_WORK_PER_STEP = 40


@kernel
def advance(
    buffers: Buffers, index: SectionIndex, state: SearchState, max_steps: int, max_work: int
) -> int:
    """Search on from where the last call paused."""
    counters = state.counters[0]
    while counters.work < max_work:
        b = next_buffer(buffers, index, state)
        if b == NONE:
            return SOLVED
        postpones = state.buffers[b].postponed
        reason = _lifetime(buffers, b)

        # Decide. After each failure, go back to its cause and take the other branch there (2).
        while True:
            if counters.steps == max_steps or is_out_of_room(state):
                return GAVE_UP
            failed, blame = _decide(buffers, index, state, b, postpones, reason)
            if not failed:
                break
            b, reason = _jump_back(buffers, index, state, blame)
            if b == NONE:
                return EXHAUSTED
            postpones = True
    return PAUSED


@step
def _decide(
    buffers: Buffers,
    index: SectionIndex,
    state: SearchState,
    b: int,
    postpones: bool,
    reason: SectionRange,
) -> tuple[bool, SectionRange]:
    """Take one branch. Return whether it failed and, if so, the sections to blame."""
    counters = state.counters[0]
    decision = state.decisions[counters.depth]
    decision.buffer = b
    decision.postpones = postpones
    decision.reason_start, decision.reason_end = reason
    decision.buffer_changes = counters.buffer_changes
    decision.section_changes = counters.section_changes
    counters.depth += 1
    counters.steps += 1
    count_work(state, _WORK_PER_STEP)

    if postpones:
        possible = _postpone(buffers, index, state, b)
        changed = _lifetime(buffers, b)
    else:
        possible, changed = _place(buffers, index, state, b)
    decision.changed_start, decision.changed_end = changed
    if not possible:
        return True, changed

    overfull = _raise_floors(index, state, changed)
    if overfull == NONE:
        return False, changed
    state.failures[overfull] += 1
    return True, SectionRange(overfull, overfull + 1)


@step
def _jump_back(
    buffers: Buffers, index: SectionIndex, state: SearchState, blame: SectionRange
) -> tuple[int, SectionRange]:
    """Undo the decisions back to the last placement that a failure rests on (4).

    Return its buffer, or NONE if there is none, and the sections that rule that placement out.
    """
    counters = state.counters[0]
    while counters.depth:
        counters.depth -= 1
        decision = state.decisions[counters.depth]
        if not decision.postpones:
            add_remaining(state, _lifetime(buffers, decision.buffer), index.padded[decision.buffer])
        is_cause = decision.changed_start < blame.end and blame.start < decision.changed_end
        if is_cause:
            blame = _hull(blame, SectionRange(decision.reason_start, decision.reason_end))
            if not decision.postpones:
                undo_changes(state, decision.buffer_changes, decision.section_changes)
                return decision.buffer, blame
    return NONE, blame


@step
def _place(
    buffers: Buffers, index: SectionIndex, state: SearchState, b: int
) -> tuple[bool, SectionRange]:
    """Put a buffer as low as it goes, and rest its neighbours on it.

    Return whether that is possible, and the sections of the buffers that it changed.
    """
    state.offsets[b] = state.buffers[b].min_offset
    top = state.offsets[b] + buffers.size[b]
    changed = _lifetime(buffers, b)
    set_min_offset(state, b, PLACED, postponed=False)
    add_remaining(state, changed, -index.padded[b])

    possible = top <= state.capacity
    for k in range(_count_neighbours(buffers, index, state, b)):
        other = _neighbour(buffers, index, b, k)
        neighbour = state.buffers[other]
        on_top = _aligned(top, buffers.alignment[other])
        is_in_the_way = neighbour.min_offset < on_top
        if is_in_the_way or (neighbour.min_offset == on_top and neighbour.postponed):
            possible &= buffers.pin[other] == FREE
            set_min_offset(state, other, on_top, postponed=False)
            changed = _hull(changed, _lifetime(buffers, other))
    return possible, changed


@step
def _postpone(buffers: Buffers, index: SectionIndex, state: SearchState, b: int) -> bool:
    """Raise a buffer to the lowest top that a neighbour can get. Return whether it can go there."""
    offset = state.buffers[b].min_offset
    least_offset = PLACED
    least_top = PLACED
    for k in range(_count_neighbours(buffers, index, state, b)):
        other = _neighbour(buffers, index, b, k)
        other_offset = state.buffers[other].min_offset
        if other_offset != PLACED and not _can_swap(buffers, state, b, offset, other):
            least_offset = min(least_offset, other_offset)
            least_top = min(least_top, other_offset + buffers.size[other])
    could_always_move_down = least_offset >= offset + buffers.size[b]  # which (1) rules out
    if buffers.pin[b] != FREE or could_always_move_down:
        return False

    raised = _aligned(least_top, buffers.alignment[b])
    for other in range(index.born[buffers.start[b]], index.born[buffers.start[b] + 1]):
        if _can_swap(buffers, state, b, offset, other):  # (5)
            set_min_offset(state, other, raised, postponed=True)
    return bool(raised <= state.capacity - buffers.size[b])


@step
def _raise_floors(index: SectionIndex, state: SearchState, changed: SectionRange) -> int:
    """Bring floors up to date. Return the first section that is now overfull (3), or NONE."""
    count_work(state, changed.end - changed.start)
    for s in range(changed.start, changed.end):
        section = state.sections[s]
        if state.buffers[section.lowest].min_offset == section.floor:
            continue
        floor, lowest = _find_floor(index, state, s)
        set_floor(state, s, floor, lowest)
        needed = section.remaining - index.overhang[s]
        if floor != PLACED and needed > state.capacity - floor:
            return s
    return NONE


@step
def _find_floor(index: SectionIndex, state: SearchState, s: int) -> tuple[int, int]:
    """Return the least `min_offset` in a section, and a buffer that has it."""
    section = state.sections[s]
    lowest = section.lowest
    floor = state.buffers[lowest].min_offset
    visited = 0
    for b in index.live[index.first[s] : index.first[s + 1]]:
        visited += 1
        if state.buffers[b].min_offset < floor:
            lowest = b
            floor = state.buffers[b].min_offset
            if floor == section.floor:  # Offsets only rise, so none is below the old floor.
                break
    count_work(state, visited)
    return floor, lowest


@step
def _count_neighbours(buffers: Buffers, index: SectionIndex, state: SearchState, b: int) -> int:
    """Count the buffers that meet one, itself included, and the work of visiting them."""
    start, end = _lifetime(buffers, b)
    live_at_start = index.first[start + 1] - index.first[start]
    born_later = index.born[end] - index.born[start + 1]
    count: int = live_at_start + born_later
    count_work(state, 2 * count)
    return count


@step
def _neighbour(buffers: Buffers, index: SectionIndex, b: int, k: int) -> int:
    """Return a buffer's k-th neighbour. Those live at its start come before those born later."""
    start = buffers.start[b]
    live_at_start = index.first[start + 1] - index.first[start]
    if k < live_at_start:
        return int(index.live[index.first[start] + k])
    return int(index.born[start + 1] + k - live_at_start)


@step
def _can_swap(buffers: Buffers, state: SearchState, b: int, offset: int, other: int) -> bool:
    """Return whether `other` could swap places with a buffer whose `min_offset` is `offset`."""
    return bool(
        buffers.size[other] == buffers.size[b]
        and buffers.start[other] == buffers.start[b]
        and buffers.end[other] == buffers.end[b]
        and buffers.alignment[other] == buffers.alignment[b]
        and buffers.pin[other] == buffers.pin[b]
        and state.buffers[other].min_offset == offset
    )


@step
def _lifetime(buffers: Buffers, b: int) -> SectionRange:
    return SectionRange(buffers.start[b], buffers.end[b])


@step
def _hull(first: SectionRange, second: SectionRange) -> SectionRange:
    return SectionRange(min(first.start, second.start), max(first.end, second.end))


@step
def _aligned(offset: int, alignment: int) -> int:
    is_power_of_two = alignment & (alignment - 1) == 0
    if is_power_of_two:  # A mask is much faster than a division.
        return (offset + alignment - 1) & -alignment
    return offset + -offset % alignment
