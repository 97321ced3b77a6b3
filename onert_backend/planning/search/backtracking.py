"""The kernel of the search: can these buffers be packed within one capacity?

If any packing fits, so does one in which nothing can move down, and only those are searched. Each
unplaced buffer has a `low`, the lowest offset that it can still get, and each section has a
`floor`, the least `low` in it. Where the floor forms a valley, a buffer that lies on it either goes
exactly there or *floats*: it must then come to rest on a buffer that is not placed yet. Those are
the two branches. One fails when a floor plus the bytes still to go there pass the capacity.

A failure is blamed on a range of sections. A decision that changed no buffer in that range cannot
be the cause, so the search jumps back past it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.jit import kernel, step
from onert_backend.planning.sections import FREE, Buffers

PAUSED, SOLVED, EXHAUSTED, GAVE_UP = range(4)

PLACED = INT64_MAX  # as a buffer's low, and as the floor of a section with nothing left to place
_NO_SECTION = -1
_WORK_PER_STEP = 40

# A buffer that reaches a wall of its valley, or ends level with it, leaves fewer ledges to waste.
_FLUSH_BONUS = 10.0
_LEVEL_BONUS = 4.0

DECISION = np.dtype(
    [
        ("buffer", np.int64),
        ("floats", np.bool_),  # False while the other branch is still to be tried
        ("trail_mark", np.int64),
        ("changed_start", np.int64),  # the sections of the buffers that it changed
        ("changed_end", np.int64),
        ("reason_start", np.int64),  # the sections that justify it
        ("reason_end", np.int64),
    ],
    align=True,
)
COUNTERS = np.dtype([(name, np.int64) for name in ("depth", "trail", "steps", "work")])


class Index(NamedTuple):
    """What never changes. The buffers are sorted by their start."""

    born: Int64Array  # the first buffer that starts at or after each section
    first: Int64Array  # where each section's buffers are listed in `live`
    live: Int64Array
    padded: Int64Array  # each size, with the padding that alignment forces above it
    overhang: Int64Array  # for each section, the padding that its top buffer may do without


class State(NamedTuple):
    """All that must be undone is in the rows of `cells`, so that one trail serves for it."""

    cells: Int64Array
    trail: Int64Array  # the row, the column and the old value of each change
    decisions: NDArray[np.void]
    counters: NDArray[np.void]
    candidates: Int64Array  # scratch, for each section
    offsets: Int64Array


# The rows: two for buffers, and three for sections. LOWEST is a buffer that lies on the floor.
# As plain ints, Numba would compile each step that takes one again for every value.
LOW, FLOATING, FLOOR, REMAINING, LOWEST = np.arange(5)


class Guide(NamedTuple):
    """What one attempt aims for, and tries first."""

    capacity: int
    priority: NDArray[np.float64]  # of each buffer
    failures: NDArray[np.float64]  # of each section; it grows


@kernel
def advance(
    buffers: Buffers, index: Index, state: State, guide: Guide, max_steps: int, max_work: int
) -> int:
    """Search on from where the last call paused."""
    counters = state.counters[0]
    while counters["work"] < max_work:
        buffer = _choose(buffers, index, state, guide)
        if buffer < 0:
            return SOLVED
        floats = state.cells[FLOATING, buffer] != 0
        start, end = buffers.start[buffer], buffers.end[buffer]
        while True:
            full = counters["trail"] + state.cells.size > len(state.trail)
            if full or counters["depth"] == len(state.decisions) or counters["steps"] == max_steps:
                return GAVE_UP
            start, end = _decide(buffers, index, state, guide, buffer, floats, start, end)
            if start == _NO_SECTION:
                break
            buffer, start, end = _jump_back(state, start, end)
            if buffer < 0:
                return EXHAUSTED
            floats = True
    return PAUSED


@step
def _choose(buffers: Buffers, index: Index, state: State, guide: Guide) -> int:
    """Return the buffer to branch on, or -1 if all are placed.

    It covers the valley section with the fewest ways on for its number of failures.
    """
    floor, low, candidates = state.cells[FLOOR], state.cells[LOW], state.candidates
    fewest, chosen, valley = np.inf, _NO_SECTION, (0, 0)
    start, left = 0, PLACED
    while start < buffers.sections:
        height, end = floor[start], start + 1
        while floor[end] == height and end < buffers.sections:
            end += 1
        if height < left and height < floor[end]:
            for section in range(start, end):
                candidates[section] = 0
            for buffer in range(index.born[start], index.born[end]):
                if low[buffer] == height and not state.cells[FLOATING, buffer]:
                    candidates[buffers.start[buffer]] += 1
                    candidates[buffers.end[buffer]] -= 1
            count = 0
            for section in range(start, end):
                count += candidates[section]
                can_waste = count and height + state.cells[REMAINING, section] < guide.capacity
                ways = (count + (1 if can_waste else 0)) / guide.failures[section]
                if ways < fewest:
                    fewest, chosen, valley = ways, section, (start, end)
            state.counters[0]["work"] += index.born[end] - index.born[start] + 2 * (end - start)
        start, left = end, height
    state.counters[0]["work"] += buffers.sections
    return -1 if chosen < 0 else _best_candidate(buffers, index, state, guide, chosen, *valley)


@step
def _best_candidate(
    buffers: Buffers, index: Index, state: State, guide: Guide, section: int, start: int, end: int
) -> int:
    """Return the best buffer that rests on a section's floor or, if none does, a floating one."""
    floor = state.cells[FLOOR]
    best, best_priority = state.cells[LOWEST, section], -1.0
    for k in range(index.first[section], index.first[section + 1]):
        buffer = index.live[k]
        if state.cells[LOW, buffer] == floor[section] and not state.cells[FLOATING, buffer]:
            priority, top = guide.priority[buffer], floor[section] + index.padded[buffer]
            if buffers.start[buffer] == start:
                priority *= _FLUSH_BONUS * (
                    _LEVEL_BONUS if start and floor[start - 1] == top else 1
                )
            if buffers.end[buffer] == end:
                priority *= _FLUSH_BONUS * (_LEVEL_BONUS if floor[end] == top else 1)
            if priority > best_priority:
                best, best_priority = buffer, priority
    return best


@step
def _decide(
    buffers: Buffers,
    index: Index,
    state: State,
    guide: Guide,
    buffer: int,
    floats: bool,
    reason_start: int,
    reason_end: int,
) -> tuple[int, int]:
    """Take one branch. Return the sections to blame if it fails, and else _NO_SECTION."""
    counters = state.counters[0]
    decision = state.decisions[counters["depth"]]
    decision["buffer"], decision["floats"], decision["trail_mark"] = (
        buffer,
        floats,
        counters["trail"],
    )
    decision["reason_start"], decision["reason_end"] = reason_start, reason_end
    counters["depth"] += 1
    counters["steps"] += 1
    counters["work"] += _WORK_PER_STEP

    start, end = buffers.start[buffer], buffers.end[buffer]
    if floats:
        possible = _float(buffers, index, state, guide.capacity, buffer)
    else:
        possible, start, end = _place(buffers, index, state, guide.capacity, buffer)
    decision["changed_start"], decision["changed_end"] = start, end
    if not possible:
        return start, end
    overfull = _raise_floors(index, state, guide.capacity, start, end)
    if overfull != _NO_SECTION:
        guide.failures[overfull] += 1
    return overfull, overfull + 1


@step
def _jump_back(state: State, start: int, end: int) -> tuple[int, int, int]:
    """Undo the last placement that a failure rests on. Return its buffer, or -1, and the blame."""
    counters = state.counters[0]
    while counters["depth"]:
        counters["depth"] -= 1
        decision = state.decisions[counters["depth"]]
        if decision["changed_start"] < end and start < decision["changed_end"]:
            start, end = min(start, decision["reason_start"]), max(end, decision["reason_end"])
            if not decision["floats"]:
                for k in range(counters["trail"] - 1, decision["trail_mark"] - 1, -1):
                    row, column, old = state.trail[k, 0], state.trail[k, 1], state.trail[k, 2]
                    state.cells[row, column] = old
                counters["trail"] = decision["trail_mark"]
                return decision["buffer"], start, end
    return -1, start, end


@step
def _place(
    buffers: Buffers, index: Index, state: State, capacity: int, buffer: int
) -> tuple[bool, int, int]:
    """Put a buffer at its low, and rest its neighbours on it. Return also the sections changed."""
    state.offsets[buffer] = state.cells[LOW, buffer]
    top = state.offsets[buffer] + buffers.size[buffer]
    start, end = buffers.start[buffer], buffers.end[buffer]
    _set(state, LOW, buffer, PLACED)
    for section in range(start, end):
        _set(state, REMAINING, section, state.cells[REMAINING, section] - index.padded[buffer])

    possible = top <= capacity
    for k in range(_count_neighbours(buffers, index, state, buffer)):
        other = _neighbour(buffers, index, buffer, k)
        low, rest = state.cells[LOW, other], _aligned(top, buffers.alignment[other])
        if low < rest or (low == rest and state.cells[FLOATING, other]):
            possible &= buffers.pin[other] == FREE
            _set(state, LOW, other, rest)
            if state.cells[FLOATING, other]:
                _set(state, FLOATING, other, np.int64(False))
            start, end = min(start, buffers.start[other]), max(end, buffers.end[other])
    return possible, start, end


@step
def _float(buffers: Buffers, index: Index, state: State, capacity: int, buffer: int) -> bool:
    """Rule out a buffer's low, for its twins too: it must rest on something still to be placed."""
    low, size = state.cells[LOW, buffer], buffers.size[buffer]
    lowest = support = PLACED
    for k in range(_count_neighbours(buffers, index, state, buffer)):
        other = _neighbour(buffers, index, buffer, k)
        if state.cells[LOW, other] != PLACED and not _is_twin(buffers, state, buffer, low, other):
            lowest = min(lowest, state.cells[LOW, other])
            support = min(support, state.cells[LOW, other] + buffers.size[other])
    # If nothing else can come in its way, it could always move down, so it need not float.
    if buffers.pin[buffer] != FREE or lowest >= low + size:
        return False
    support = _aligned(support, buffers.alignment[buffer])
    for other in range(index.born[buffers.start[buffer]], index.born[buffers.start[buffer] + 1]):
        if _is_twin(buffers, state, buffer, low, other):
            _set(state, LOW, other, support)
            _set(state, FLOATING, other, np.int64(True))
    return support <= capacity - size


@step
def _raise_floors(index: Index, state: State, capacity: int, start: int, end: int) -> int:
    """Bring floors up to date. Return the first section that is now overfull, or _NO_SECTION."""
    low = state.cells[LOW]
    state.counters[0]["work"] += end - start
    for section in range(start, end):
        old, lowest = state.cells[FLOOR, section], state.cells[LOWEST, section]
        floor, k = low[lowest], index.first[section]
        if floor == old:
            continue
        while k < index.first[section + 1] and floor > old:
            if low[index.live[k]] < floor:
                floor, lowest = low[index.live[k]], index.live[k]
            k += 1
        state.counters[0]["work"] += k - index.first[section]
        _set(state, LOWEST, section, lowest)
        _set(state, FLOOR, section, floor)
        needed = state.cells[REMAINING, section] - index.overhang[section]
        if floor != PLACED and needed > capacity - floor:
            return section
    return _NO_SECTION


@step
def _count_neighbours(buffers: Buffers, index: Index, state: State, buffer: int) -> int:
    """Count the buffers that meet one, itself included: those live at its start, and born later."""
    start, end = buffers.start[buffer], buffers.end[buffer]
    count = index.first[start + 1] - index.first[start] + index.born[end] - index.born[start + 1]
    state.counters[0]["work"] += 2 * count
    return count


@step
def _neighbour(buffers: Buffers, index: Index, buffer: int, k: int) -> int:
    start = buffers.start[buffer]
    past = index.first[start] + k - index.first[start + 1]
    return index.live[index.first[start] + k] if past < 0 else index.born[start + 1] + past


@step
def _is_twin(buffers: Buffers, state: State, buffer: int, low: int, other: int) -> bool:
    """Return whether `other` could swap places with a buffer whose low is `low`."""
    return (
        buffers.size[other] == buffers.size[buffer]
        and buffers.start[other] == buffers.start[buffer]
        and buffers.end[other] == buffers.end[buffer]
        and buffers.alignment[other] == buffers.alignment[buffer]
        and buffers.pin[other] == buffers.pin[buffer]
        and state.cells[LOW, other] == low
    )


@step
def _aligned(offset: int, alignment: int) -> int:
    if alignment & (alignment - 1):
        return offset + -offset % alignment
    return (offset + alignment - 1) & -alignment


@step
def _set(state: State, row: np.integer, column: int, value: int | np.integer) -> None:
    k = state.counters[0]["trail"]
    state.trail[k, 0], state.trail[k, 1], state.trail[k, 2] = row, column, state.cells[row, column]
    state.counters[0]["trail"] = k + 1
    state.cells[row, column] = value
