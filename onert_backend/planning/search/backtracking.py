"""The kernel of the search: can these buffers be packed within one capacity?

If any packing fits, so does one in which nothing can move down, and only those are searched. Each
unplaced buffer has a `low`, the lowest offset that it can still get, and each section has a
`floor`, the least `low` in it. Where the floor forms a valley, a buffer that lies on it either goes
exactly there or *floats*: it must then come to rest on a buffer that is not placed yet. Those are
the two branches. One fails when a floor plus the bytes still to go there pass the capacity.

A failure is blamed on a range of sections. A decision that changed no buffer in that range cannot
be the cause, so the search jumps back past it.

The records are in `state`. Here `b` is the number of a buffer, and `s` that of a section.
"""

from typing import NamedTuple

import numpy as np

from onert_backend.jit import kernel, step
from onert_backend.planning.search.state import PLACED, Guide, SectionIndex, State
from onert_backend.planning.sections import FREE, Buffers

PAUSED, SOLVED, EXHAUSTED, GAVE_UP = range(4)

_NONE = -1  # as the number of a buffer or a section
_WORK_PER_STEP = 40

# A buffer that reaches a wall of its valley, or ends level with it, leaves fewer ledges to waste.
_FLUSH_BONUS = 10.0
_LEVEL_BONUS = 4.0


class Span(NamedTuple):
    """The sections `[start, end)`."""

    start: int
    end: int


@kernel
def advance(
    buffers: Buffers, index: SectionIndex, state: State, guide: Guide, max_steps: int, max_work: int
) -> int:
    """Search on from where the last call paused."""
    counters = state.counters[0]
    while counters.work < max_work:
        s, valley = _tightest_section(buffers, index, state, guide)
        if s == _NONE:
            return SOLVED
        b = _best_candidate(buffers, index, state, guide, s, valley)
        floats, reason = state.buffers[b].floating, _lifetime(buffers, b)

        # Decide. After each failure, go back to its cause and take the other branch there.
        while True:
            if counters.steps == max_steps or _is_out_of_room(state):
                return GAVE_UP
            failed, blame = _decide(buffers, index, state, guide, b, floats, reason)
            if not failed:
                break
            b, reason = _jump_back(buffers, index, state, blame)
            if b == _NONE:
                return EXHAUSTED
            floats = True
    return PAUSED


# Choosing where to branch


@step
def _tightest_section(
    buffers: Buffers, index: SectionIndex, state: State, guide: Guide
) -> tuple[int, Span]:
    """Return the valley section with the fewest ways on for its failures, and its valley.

    The section is _NONE once all the buffers are placed.
    """
    fewest, tightest, its_valley = np.inf, _NONE, Span(0, 0)
    start, left_floor = 0, PLACED
    while start < buffers.sections:
        floor, end = state.sections[start].floor, start + 1
        while state.sections[end].floor == floor and end < buffers.sections:
            end += 1
        if floor < left_floor and floor < state.sections[end].floor:
            valley = Span(start, end)
            ways, s = _tightest_in_valley(buffers, index, state, guide, valley)
            if ways < fewest:
                fewest, tightest, its_valley = ways, s, valley
        start, left_floor = end, floor
    _count_work(state, buffers.sections)
    return tightest, its_valley


@step
def _tightest_in_valley(
    buffers: Buffers, index: SectionIndex, state: State, guide: Guide, valley: Span
) -> tuple[float, int]:
    """Return the fewest ways on, for its failures, that a section of a valley has, and which."""
    floor = state.sections[valley.start].floor
    born_from, born_until = index.born[valley.start], index.born[valley.end]
    _count_work(state, born_until - born_from + 2 * (valley.end - valley.start))

    # Note where each candidate starts and ends, so that a running sum counts them.
    for s in range(valley.start, valley.end):
        state.candidates[s] = 0
    for b in range(born_from, born_until):
        if _rests_at(state, b, floor):
            state.candidates[buffers.start[b]] += 1
            state.candidates[buffers.end[b]] -= 1

    fewest, tightest, candidates = np.inf, _NONE, 0
    for s in range(valley.start, valley.end):
        candidates += state.candidates[s]
        # With room to spare, floating all the candidates is one more way on.
        can_leave_gap = candidates > 0 and floor + state.sections[s].remaining < guide.capacity
        ways = (candidates + can_leave_gap) / guide.failures[s]
        if ways < fewest:
            fewest, tightest = ways, s
    return fewest, tightest


@step
def _best_candidate(
    buffers: Buffers, index: SectionIndex, state: State, guide: Guide, s: int, valley: Span
) -> int:
    """Return the best buffer that rests on a section's floor or, if none does, a floating one."""
    section = state.sections[s]
    left_wall = state.sections[valley.start - 1].floor if valley.start else PLACED
    right_wall = state.sections[valley.end].floor
    best, best_priority = section.lowest, -1.0
    for k in range(index.first[s], index.first[s + 1]):
        b = index.live[k]
        if _rests_at(state, b, section.floor):
            priority, top = guide.priority[b], section.floor + index.padded[b]
            if buffers.start[b] == valley.start:
                priority *= _wall_bonus(top, left_wall)
            if buffers.end[b] == valley.end:
                priority *= _wall_bonus(top, right_wall)
            if priority > best_priority:
                best, best_priority = b, priority
    return int(best)


@step
def _wall_bonus(top: int, wall: int) -> float:
    return _FLUSH_BONUS * _LEVEL_BONUS if top == wall else _FLUSH_BONUS


@step
def _rests_at(state: State, b: int, offset: int) -> bool:
    buffer = state.buffers[b]
    return buffer.low == offset and not buffer.floating


# Making a decision, and taking it back


@step
def _decide(
    buffers: Buffers,
    index: SectionIndex,
    state: State,
    guide: Guide,
    b: int,
    floats: bool,
    reason: Span,
) -> tuple[bool, Span]:
    """Take one branch. Return whether it failed and, if so, the sections to blame."""
    counters = state.counters[0]
    decision = state.decisions[counters.depth]
    decision.buffer, decision.floats = b, floats
    decision.reason_start, decision.reason_end = reason
    decision.low_changes = counters.low_changes
    decision.floor_changes = counters.floor_changes
    counters.depth += 1
    counters.steps += 1
    _count_work(state, _WORK_PER_STEP)

    if floats:
        possible, changed = _float(buffers, index, state, guide.capacity, b)
    else:
        possible, changed = _place(buffers, index, state, guide.capacity, b)
    decision.changed_start, decision.changed_end = changed
    if not possible:
        return True, changed

    overfull = _raise_floors(index, state, guide.capacity, changed)
    if overfull == _NONE:
        return False, changed
    guide.failures[overfull] += 1
    return True, Span(overfull, overfull + 1)


@step
def _jump_back(
    buffers: Buffers, index: SectionIndex, state: State, blame: Span
) -> tuple[int, Span]:
    """Undo the decisions back to the last placement that a failure rests on.

    Return its buffer, or _NONE if there is none, and the sections that rule that placement out.
    """
    counters = state.counters[0]
    while counters.depth:
        counters.depth -= 1
        decision = state.decisions[counters.depth]
        if not decision.floats:
            _restore_remaining(buffers, index, state, decision.buffer)
        is_cause = decision.changed_start < blame.end and blame.start < decision.changed_end
        if is_cause:
            blame = _hull(blame, Span(decision.reason_start, decision.reason_end))
            if not decision.floats:
                _restore_lows(state, decision.low_changes)
                _restore_floors(state, decision.floor_changes)
                return decision.buffer, blame
    return _NONE, blame


@step
def _is_out_of_room(state: State) -> bool:
    """Return whether one more decision might not fit on the stack or on a trail."""
    counters = state.counters[0]
    return bool(
        counters.depth == len(state.decisions)
        or counters.low_changes + len(state.buffers) > len(state.low_trail)
        or counters.floor_changes + len(state.sections) > len(state.floor_trail)
    )


# The two branches. Each returns whether it is possible, and the sections of the buffers changed.


@step
def _place(
    buffers: Buffers, index: SectionIndex, state: State, capacity: int, b: int
) -> tuple[bool, Span]:
    """Put a buffer at its low, and rest its neighbours on it."""
    state.offsets[b] = state.buffers[b].low
    top = state.offsets[b] + buffers.size[b]
    _set_low(state, b, PLACED, floating=False)
    _reduce_remaining(buffers, index, state, b)

    possible, changed = top <= capacity, _lifetime(buffers, b)
    for k in range(_count_neighbours(buffers, index, state, b)):
        other = _neighbour(buffers, index, b, k)
        neighbour, on_top = state.buffers[other], _aligned(top, buffers.alignment[other])
        is_in_the_way = neighbour.low < on_top
        if is_in_the_way or (neighbour.low == on_top and neighbour.floating):
            possible &= buffers.pin[other] == FREE
            _set_low(state, other, on_top, floating=False)
            changed = _hull(changed, _lifetime(buffers, other))
    return possible, changed


@step
def _float(
    buffers: Buffers, index: SectionIndex, state: State, capacity: int, b: int
) -> tuple[bool, Span]:
    """Rule out a buffer's low, for its twins too: it must rest on something still to be placed."""
    low, size, lifetime = state.buffers[b].low, buffers.size[b], _lifetime(buffers, b)
    least_low = least_top = PLACED
    for k in range(_count_neighbours(buffers, index, state, b)):
        other = _neighbour(buffers, index, b, k)
        neighbour = state.buffers[other]
        if neighbour.low != PLACED and not _is_twin(buffers, state, b, low, other):
            least_low = min(least_low, neighbour.low)
            least_top = min(least_top, neighbour.low + buffers.size[other])
    # If nothing else can come in its way, it could always move down, so it need not float.
    if buffers.pin[b] != FREE or least_low >= low + size:
        return False, lifetime

    support = _aligned(least_top, buffers.alignment[b])
    for other in range(index.born[lifetime.start], index.born[lifetime.start + 1]):
        if _is_twin(buffers, state, b, low, other):
            _set_low(state, other, support, floating=True)
    return support <= capacity - size, lifetime


@step
def _raise_floors(index: SectionIndex, state: State, capacity: int, changed: Span) -> int:
    """Bring floors up to date. Return the first section that is now overfull, or _NONE."""
    _count_work(state, changed.end - changed.start)
    for s in range(changed.start, changed.end):
        section = state.sections[s]
        if state.buffers[section.lowest].low == section.floor:
            continue
        floor, lowest = _find_floor(index, state, s)
        _set_floor(state, s, floor, lowest)
        needed = section.remaining - index.overhang[s]
        if floor != PLACED and needed > capacity - floor:
            return s
    return _NONE


@step
def _find_floor(index: SectionIndex, state: State, s: int) -> tuple[int, int]:
    """Return the least low in a section, and a buffer that has it."""
    section = state.sections[s]
    floor, lowest = state.buffers[section.lowest].low, section.lowest
    visited = 0
    for b in index.live[index.first[s] : index.first[s + 1]]:
        visited += 1
        if state.buffers[b].low < floor:
            floor, lowest = state.buffers[b].low, b
            if floor == section.floor:  # Lows only rise, so none is below the old floor.
                break
    _count_work(state, visited)
    return floor, lowest


# Every update of a buffer or a section, each followed by its restore


@step
def _set_low(state: State, b: int, low: int, floating: bool) -> None:
    buffer, counters = state.buffers[b], state.counters[0]
    old = state.low_trail[counters.low_changes]
    counters.low_changes += 1
    old.buffer, old.low, old.floating = b, buffer.low, buffer.floating
    buffer.low, buffer.floating = low, floating


@step
def _restore_lows(state: State, changes_kept: int) -> None:
    counters = state.counters[0]
    for k in range(counters.low_changes - 1, changes_kept - 1, -1):
        old = state.low_trail[k]
        buffer = state.buffers[old.buffer]
        buffer.low, buffer.floating = old.low, old.floating
    counters.low_changes = changes_kept


@step
def _set_floor(state: State, s: int, floor: int, lowest: int) -> None:
    section, counters = state.sections[s], state.counters[0]
    old = state.floor_trail[counters.floor_changes]
    counters.floor_changes += 1
    old.section, old.floor, old.lowest = s, section.floor, section.lowest
    section.floor, section.lowest = floor, lowest


@step
def _restore_floors(state: State, changes_kept: int) -> None:
    counters = state.counters[0]
    for k in range(counters.floor_changes - 1, changes_kept - 1, -1):
        old = state.floor_trail[k]
        section = state.sections[old.section]
        section.floor, section.lowest = old.floor, old.lowest
    counters.floor_changes = changes_kept


@step
def _reduce_remaining(buffers: Buffers, index: SectionIndex, state: State, b: int) -> None:
    for s in range(buffers.start[b], buffers.end[b]):
        state.sections[s].remaining -= index.padded[b]


@step
def _restore_remaining(buffers: Buffers, index: SectionIndex, state: State, b: int) -> None:
    for s in range(buffers.start[b], buffers.end[b]):
        state.sections[s].remaining += index.padded[b]


# Small questions


@step
def _count_neighbours(buffers: Buffers, index: SectionIndex, state: State, b: int) -> int:
    """Count the buffers that meet one, itself included, and the work of visiting them."""
    start, end = _lifetime(buffers, b)
    live_at_start = index.first[start + 1] - index.first[start]
    born_later = index.born[end] - index.born[start + 1]
    count: int = live_at_start + born_later
    _count_work(state, 2 * count)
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
def _is_twin(buffers: Buffers, state: State, b: int, low: int, other: int) -> bool:
    """Return whether `other` could swap places with a buffer whose low is `low`."""
    return bool(
        buffers.size[other] == buffers.size[b]
        and buffers.start[other] == buffers.start[b]
        and buffers.end[other] == buffers.end[b]
        and buffers.alignment[other] == buffers.alignment[b]
        and buffers.pin[other] == buffers.pin[b]
        and state.buffers[other].low == low
    )


@step
def _lifetime(buffers: Buffers, b: int) -> Span:
    return Span(buffers.start[b], buffers.end[b])


@step
def _hull(first: Span, second: Span) -> Span:
    return Span(min(first.start, second.start), max(first.end, second.end))


@step
def _aligned(offset: int, alignment: int) -> int:
    is_power_of_two = alignment & (alignment - 1) == 0
    if is_power_of_two:  # A mask is much faster than a division.
        return (offset + alignment - 1) & -alignment
    return offset + -offset % alignment


@step
def _count_work(state: State, work: int) -> None:
    state.counters[0].work += work
