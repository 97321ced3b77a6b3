"""Sets of address ranges, in which first fit looks for gaps.

1. A set's ranges are sorted, and no two of them touch.
2. Each set is one block of a shared pool. A full set moves to the pool's end, and its old block is
   never used again.
3. A page of the pool has the width of its widest gap noted only while none of its ranges changes.
"""

from typing import NamedTuple

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.jit import step

_STEPS_PER_INSERT = 4
_PASSES_PER_STEP = 4  # Going along one set is this much quicker than going from set to set.
_MOVES_PER_STEP = 8

# Alignment leaves many gaps that are too narrow to use, so a lookup passes them a page at a time.
_PAGE = 64
_UNKNOWN = 0


class RangeSets(NamedTuple):
    """The sets, by number, and the pool of their ranges."""

    first: Int64Array  # where each set's block begins
    length: Int64Array  # ranges in each set
    room: Int64Array  # ranges that its block can hold
    low: Int64Array  # the pool: where each range begins
    high: Int64Array  # and where it ends
    widest: Int64Array  # for each page of the pool, the widest gap under a range, or _UNKNOWN


class Cursors(NamedTuple):
    """Scratch for `lowest_gap`: a place in each set that it looks at, and that set's end."""

    at: Int64Array
    stop: Int64Array


def empty_sets(count: int, pool_size: int) -> RangeSets:
    """Return `count` sets that have no room yet."""
    first, length, room = np.zeros((3, count), np.int64)
    low, high = np.empty((2, pool_size), np.int64)
    widest = np.full(pool_size // _PAGE + 1, _UNKNOWN, np.int64)
    return RangeSets(first, length, room, low, high, widest)


def with_doubled_pool(sets: RangeSets) -> RangeSets:
    """Return the same sets in a pool of twice the size."""
    larger = empty_sets(0, 2 * len(sets.low))
    larger.low[: len(sets.low)] = sets.low
    larger.high[: len(sets.high)] = sets.high
    return larger._replace(first=sets.first, length=sets.length, room=sets.room)


@step
def lowest_gap(
    sets: RangeSets, chosen: Int64Array, cursors: Cursors, size: int, alignment: int
) -> tuple[int, int]:
    """Return the lowest offset that is free in all the chosen sets, and the steps taken."""
    active = 0
    for which in chosen:
        if sets.length[which]:
            cursors.at[active] = sets.first[which]
            cursors.stop[active] = sets.first[which] + sets.length[which]
            active += 1

    # Go round the sets, each pushing the offset past its ranges, until all in a row accept it.
    offset = 0
    visits = 0
    passed = 0
    agreed = 0
    k = 0
    while agreed < active:
        at, stop = cursors.at[k], cursors.stop[k]
        proposed = offset
        while at < stop and sets.low[at] < offset + size:
            offset = max(offset, sets.high[at])
            at += 1
            passed += 1
            while at % _PAGE == 0 and _is_too_narrow(sets, at, stop, size):
                at += _PAGE
                passed += 2
                offset = max(offset, sets.high[at - 1])
        cursors.at[k] = at
        visits += 1
        if offset == proposed:
            agreed += 1
        else:
            agreed = 0
            if alignment > 1:
                offset += -offset % alignment
        k = k + 1 if k + 1 < active else 0
    return offset, visits + passed // _PASSES_PER_STEP


@step
def _is_too_narrow(sets: RangeSets, first: int, stop: int, size: int) -> bool:
    """Return whether a set has all of the page from `first`, with no gap of `size` bytes in it."""
    if first + _PAGE > stop:
        return False
    page = first // _PAGE
    if sets.widest[page] == _UNKNOWN:
        for k in range(first, first + _PAGE):
            sets.widest[page] = max(sets.widest[page], sets.low[k] - sets.high[k - 1])
    return bool(sets.widest[page] < size)


@step
def make_room(sets: RangeSets, chosen: Int64Array, pool_used: int) -> tuple[bool, int]:
    """Give each chosen set room for one more range (2).

    Return whether the pool was large enough, and how much of it is now in use.
    """
    for which in chosen:
        if sets.length[which] == sets.room[which]:
            room = 2 * sets.room[which] + 1
            if pool_used + room > len(sets.low):
                return False, pool_used
            for k in range(sets.length[which]):
                _move(sets, sets.first[which] + k, pool_used + k)
            sets.first[which] = pool_used
            sets.room[which] = room
            pool_used += room
    return True, pool_used


@step
def insert(sets: RangeSets, which: int, low: int, high: int) -> int:
    """Add a range to a set, merged with all that it touches (1). Return the steps taken."""
    stop = sets.first[which] + sets.length[which]
    at = _first_reaching(sets, which, low)
    after = at
    while after < stop and sets.low[after] <= high:
        low, high = min(low, sets.low[after]), max(high, sets.high[after])
        after += 1
    steps = _splice(sets, which, at, after, at + 1)
    sets.low[at], sets.high[at] = low, high
    return steps


@step
def erase(sets: RangeSets, which: int, low: int, high: int) -> int:
    """Take a range out of the one that it was merged into. Return the steps taken."""
    at = _first_reaching(sets, which, high)
    bottom, top = sets.low[at], sets.high[at]
    pieces = int(bottom < low) + int(high < top)
    steps = _splice(sets, which, at, at + 1, at + pieces)
    if bottom < low:
        sets.low[at], sets.high[at] = bottom, low
    if high < top:
        sets.low[at + pieces - 1], sets.high[at + pieces - 1] = high, top
    return steps


@step
def _splice(sets: RangeSets, which: int, at: int, old_end: int, new_end: int) -> int:
    """Make way for `[at, new_end)` in place of a set's `[at, old_end)`. Return the steps taken."""
    stop = sets.first[which] + sets.length[which]
    shift = new_end - old_end
    if shift > 0:
        for k in range(stop - 1, old_end - 1, -1):
            _move(sets, k, k + 1)
    elif shift < 0:
        for k in range(old_end, stop):
            _move(sets, k, k + shift)
    moved = int(stop - old_end) if shift else 0
    if sets.length[which] >= _PAGE:  # A shorter set has no whole page, so nothing is noted (3).
        for page in range(at // _PAGE, (old_end + moved) // _PAGE + 1):
            sets.widest[page] = _UNKNOWN
    sets.length[which] += shift
    return _STEPS_PER_INSERT + moved // _MOVES_PER_STEP


@step
def _first_reaching(sets: RangeSets, which: int, address: int) -> int:
    """Bisect a set for its first range that ends at or above an address (1)."""
    first, stop = sets.first[which], sets.first[which] + sets.length[which]
    while first < stop:
        middle = (first + stop) >> 1
        if sets.high[np.uint64(middle)] < address:  # unsigned, as in `_move`
            first = middle + 1
        else:
            stop = middle
    return int(first)


@step
def _move(sets: RangeSets, source: int, target: int) -> None:
    # With unsigned positions, Numba leaves out its test for negative ones.
    old, new = np.uint64(source), np.uint64(target)
    sets.low[new], sets.high[new] = sets.low[old], sets.high[old]
