"""Which buffer backtracking decides on next.

It takes the valley section with the fewest branches for its number of failures, as the dom/wdeg
heuristic of constraint solvers does, and there the buffer of the highest priority.
"""

import numpy as np

from onert_backend.jit import step
from onert_backend.planning.search.state import (
    NONE,
    PLACED,
    SearchState,
    SectionIndex,
    SectionRange,
    count_work,
)
from onert_backend.planning.sections import Buffers

# A buffer that reaches a wall of its valley, or ends level with it, leaves fewer ledges to waste.
_FLUSH_BONUS = 10.0
_LEVEL_BONUS = 4.0


@step
def next_buffer(buffers: Buffers, index: SectionIndex, state: SearchState) -> int:
    """Return a buffer on the floor of a valley, or NONE once all are placed."""
    fewest = np.inf
    tightest = NONE
    its_valley = SectionRange(0, 0)
    start = 0
    left_floor = PLACED
    while start < buffers.sections:
        floor = state.sections[start].floor
        end = start + 1
        while state.sections[end].floor == floor and end < buffers.sections:
            end += 1
        if floor < left_floor and floor < state.sections[end].floor:
            branches, s = _tightest_section(buffers, index, state, SectionRange(start, end))
            if branches < fewest:
                fewest = branches
                tightest = s
                its_valley = SectionRange(start, end)
        start = end
        left_floor = floor
    count_work(state, buffers.sections)
    if tightest == NONE:
        return NONE
    return _best_candidate(buffers, index, state, tightest, its_valley)


@step
def _tightest_section(
    buffers: Buffers, index: SectionIndex, state: SearchState, valley: SectionRange
) -> tuple[float, int]:
    """Return the fewest branches, for its failures, that a section of a valley has, and which."""
    floor = state.sections[valley.start].floor
    born_from, born_until = index.born[valley.start], index.born[valley.end]
    count_work(state, born_until - born_from + 2 * (valley.end - valley.start))

    # Note where each candidate starts and ends, so that a running sum counts them.
    for s in range(valley.start, valley.end):
        state.candidates[s] = 0
    for b in range(born_from, born_until):
        if _rests_at(state, b, floor):
            state.candidates[buffers.start[b]] += 1
            state.candidates[buffers.end[b]] -= 1

    fewest = np.inf
    tightest = NONE
    candidates = 0
    for s in range(valley.start, valley.end):
        candidates += state.candidates[s]
        # With room to spare, postponing all the candidates is one more branch.
        can_leave_gap = candidates > 0 and floor + state.sections[s].remaining < state.capacity
        branches = (candidates + can_leave_gap) / state.failures[s]
        if branches < fewest:
            fewest = branches
            tightest = s
    return fewest, tightest


@step
def _best_candidate(
    buffers: Buffers, index: SectionIndex, state: SearchState, s: int, valley: SectionRange
) -> int:
    """Return the best buffer that rests on a section's floor or, if none does, a postponed one."""
    section = state.sections[s]
    left_wall = state.sections[valley.start - 1].floor if valley.start else PLACED
    right_wall = state.sections[valley.end].floor
    best = section.lowest
    best_priority = -1.0
    for k in range(index.first[s], index.first[s + 1]):
        b = index.live[k]
        if _rests_at(state, b, section.floor):
            priority = state.priority[b]
            top = section.floor + index.padded[b]
            if buffers.start[b] == valley.start:
                priority *= _wall_bonus(top, left_wall)
            if buffers.end[b] == valley.end:
                priority *= _wall_bonus(top, right_wall)
            if priority > best_priority:
                best = b
                best_priority = priority
    return int(best)


@step
def _wall_bonus(top: int, wall: int) -> float:
    return _FLUSH_BONUS * _LEVEL_BONUS if top == wall else _FLUSH_BONUS


@step
def _rests_at(state: SearchState, b: int, offset: int) -> bool:
    buffer = state.buffers[b]
    return buffer.min_offset == offset and not buffer.postponed
