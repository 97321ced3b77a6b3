"""Placing buffers in a given order, each in the lowest gap that is free for its whole life.

A segment tree over the sections holds the addresses in use as sorted, merged ranges, so a lookup
walks gaps and not buffers. A lifetime is tiled by O(log n) nodes, and each node has two sets:

- `_THROUGHOUT`: the buffers that have this node as one of their tiles.
- `_SOMETIME`: the buffers that have a tile at this node or under it.

A buffer meets the `_SOMETIME` sets of its tiles and the `_THROUGHOUT` sets of the nodes above.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.jit import kernel, step
from onert_backend.planning.sections import FREE, Buffers

_THROUGHOUT, _SOMETIME = 0, 1

# The kernel returns to Python after this much work, so that Ctrl-C is heard.
_SLICE = 20_000_000
STEPS_PER_BUFFER = 400  # that each takes, however few gaps it passes
_STEPS_PER_INSERT = 4
_RANGES_PER_STEP = 4  # Going along one set is this much quicker than going from set to set.

# Alignment leaves many gaps that are too narrow to use, so a lookup passes them a page at a time.
_PAGE = 64
_UNKNOWN = 0


class RangeSets(NamedTuple):
    """Sets of address ranges. Each is a block in one pool, and moves when it outgrows it."""

    first: Int64Array  # where each set's block begins; set 2 * node + kind
    length: Int64Array  # ranges in each set
    room: Int64Array  # ranges that its block can hold
    low: Int64Array  # the pool: where each range begins
    high: Int64Array  # and where it ends
    widest: Int64Array  # for each page of the pool, the widest gap under a range, or _UNKNOWN
    height: int  # the levels of the tree that lifetimes reach
    leaves: int


class Walk(NamedTuple):
    """Scratch: the sets that one buffer reads or joins, and a place in each."""

    sets: Int64Array
    cursor: Int64Array
    stop: Int64Array


class Tally(NamedTuple):
    """How far the kernel has come."""

    placed: int
    pool_used: int
    work: int
    peak: int  # the highest address in use


class Limits(NamedTuple):
    """When the kernel returns, and where it leaves a buffer out."""

    work: int
    size: int
    ceiling: int


def first_fit(
    buffers: Buffers,
    order: Int64Array,
    *,
    max_work: int = INT64_MAX,
    max_size: int = INT64_MAX,
    ceiling: int = INT64_MAX,
    spend: Callable[[int], bool] = lambda work: True,
) -> Int64Array | None:
    """Return offsets, or None once it is on course for over `max_work` steps or `max_size` bytes.

    Pinned buffers go first, wherever they are in `order`. A buffer that would end above `ceiling`
    is left out, and its offset is FREE. `spend` takes the work just done, and may return False to
    give up.
    """
    if STEPS_PER_BUFFER * len(order) > max_work:
        return None
    pinned = buffers.pin[order] != FREE
    order = np.concatenate((order[pinned], order[~pinned]))
    leaves = 1 << (buffers.sections - 1).bit_length()
    height = int((buffers.end - buffers.start).max(initial=1)).bit_length()
    first, length, room = np.zeros((3, 4 * leaves), np.int64)
    low, high = np.empty((2, 8 * len(order)), np.int64)
    sets = RangeSets(first, length, room, low, high, _unknown_gaps(len(low)), height, leaves)
    walk = Walk(*np.empty((3, 6 * height), np.int64))
    offsets = np.empty(len(order), np.int64)

    tally = Tally(placed=0, pool_used=0, work=0, peak=0)
    while True:
        limits = Limits(min(max_work, tally.work + _SLICE), max_size, ceiling)
        before, tally = tally, Tally(*_place(buffers, order, sets, walk, offsets, tally, limits))
        may_go_on = spend(tally.work - before.work)
        if tally.peak > max_size:
            return None
        if tally.placed == len(order):
            return offsets
        # Later buffers have more gaps to pass, so the pace so far is a hopeful one.
        is_too_slow = tally.work * len(order) > max_work * max(tally.placed, 1)
        if is_too_slow or not may_go_on:
            return None
        pool_is_full = tally.work <= limits.work
        if pool_is_full:
            low, high = _doubled(sets.low), _doubled(sets.high)
            sets = sets._replace(low=low, high=high, widest=_unknown_gaps(len(low)))


def _unknown_gaps(ranges: int) -> Int64Array:
    return np.full(ranges // _PAGE + 1, _UNKNOWN, np.int64)


def _doubled(pool: Int64Array) -> Int64Array:
    larger = np.empty(2 * len(pool), np.int64)
    larger[: len(pool)] = pool
    return larger


@kernel
def _place(
    buffers: Buffers,
    order: Int64Array,
    sets: RangeSets,
    walk: Walk,
    offsets: Int64Array,
    tally: Tally,
    limits: Limits,
) -> tuple[int, int, int, int]:
    """Go on until all are placed, a limit is passed or the pool is full. Return the new tally."""
    placed, pool_used, work, peak = tally
    while placed < len(order) and work <= limits.work and peak <= limits.size:
        buffer = order[placed]
        start, end, size = buffers.start[buffer], buffers.end[buffer], buffers.size[buffer]
        met = _sets_met(sets, walk, start, end)
        offset, steps = buffers.pin[buffer], 0
        if offset == FREE:
            offset, steps = _lowest_gap(sets, walk, met, size, buffers.alignment[buffer])
        steps += STEPS_PER_BUFFER
        if offset + size > limits.ceiling:
            offsets[buffer] = FREE
            placed, work = placed + 1, work + steps
            continue

        joined = _sets_joined(walk, met)
        if pool_used + _growth(sets, walk, joined) > len(sets.low):
            break
        for k in range(joined):
            pool_used = _make_room(sets, walk.sets[k], pool_used)
            steps += _insert(sets, walk.sets[k], offset, offset + size)
        offsets[buffer] = offset
        placed, work, peak = placed + 1, work + steps, max(peak, offset + size)
    return placed, pool_used, work, peak


@step
def _sets_met(sets: RangeSets, walk: Walk, start: int, end: int) -> int:
    """List in `walk` the sets of the buffers that meet a lifetime, and return their number."""
    met = 0
    for level in range(sets.height - 1, -1, -1):
        first, last = start >> level, (end - 1) >> level
        # Only the nodes at the two ends of the lifetime can be tiles, or lie above one.
        node = first
        while node <= last:
            if not _is_within(node >> 1, level + 1, start, end):  # Else its parent stands for it.
                is_tile = _is_within(node, level, start, end)
                kind = _SOMETIME if is_tile else _THROUGHOUT
                walk.sets[met] = 2 * ((sets.leaves >> level) + node) + kind
                met += 1
            # After the first two nodes, skip to the last two.
            node = node + 1 if node == first else max(node + 1, last - 1)
    return met


@step
def _is_within(node: int, level: int, start: int, end: int) -> bool:
    """Return whether all the sections of a level's node, counted from 0, lie in `[start, end)`."""
    return start <= (node << level) and ((node + 1) << level) <= end


@step
def _sets_joined(walk: Walk, met: int) -> int:
    """Turn the sets that a buffer meets into those that it joins, and return their number."""
    joined = met
    # It joins both sets of each of its tiles, and the _SOMETIME set of each node above them.
    for k in range(met):
        node, kind = walk.sets[k] >> 1, walk.sets[k] & 1
        walk.sets[k] = 2 * node + _SOMETIME
        is_tile = kind == _SOMETIME
        if is_tile:
            walk.sets[joined] = 2 * node + _THROUGHOUT
            joined += 1
    return joined


@step
def _lowest_gap(
    sets: RangeSets, walk: Walk, met: int, size: int, alignment: int
) -> tuple[int, int]:
    """Return the lowest offset that is free in all the sets, and the steps taken to find it."""
    active = _rewind(sets, walk, met)
    # Go round the sets, each pushing the offset past its ranges, until all in a row accept it.
    offset = visits = passed = k = agreed = 0
    while agreed < active:
        cursor, before = walk.cursor[k], offset
        while cursor < walk.stop[k] and sets.low[cursor] < offset + size:
            offset = max(offset, sets.high[cursor])
            cursor, passed = cursor + 1, passed + 1
            while cursor % _PAGE == 0 and _is_too_narrow(sets, cursor, walk.stop[k], size):
                cursor, passed = cursor + _PAGE, passed + 2
                offset = max(offset, sets.high[cursor - 1])
        visits += 1
        walk.cursor[k] = cursor
        if offset == before:
            agreed += 1
        else:
            agreed = 0
            if alignment > 1:
                offset += -offset % alignment
        k = k + 1 if k + 1 < active else 0
    return offset, visits + passed // _RANGES_PER_STEP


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
def _rewind(sets: RangeSets, walk: Walk, met: int) -> int:
    """Put a cursor at the first range of each set that has any, and return their number."""
    active = 0
    for k in range(met):
        which = walk.sets[k]
        if sets.length[which]:
            walk.cursor[active] = sets.first[which]
            walk.stop[active] = sets.first[which] + sets.length[which]
            active += 1
    return active


@step
def _growth(sets: RangeSets, walk: Walk, joined: int) -> int:
    """Return how much of the pool it takes to make room in all the sets joined."""
    growth = 0
    for k in range(joined):
        which = walk.sets[k]
        if sets.length[which] == sets.room[which]:
            growth += 2 * sets.room[which] + 1
    return growth


@step
def _make_room(sets: RangeSets, which: int, pool_used: int) -> int:
    """Move a full set to a larger block. Return the new end of the pool's used part."""
    if sets.length[which] < sets.room[which]:
        return pool_used
    for k in range(sets.length[which]):
        _move(sets, sets.first[which] + k, pool_used + k)
    sets.first[which] = pool_used
    sets.room[which] = 2 * sets.room[which] + 1
    return pool_used + int(sets.room[which])


@step
def _insert(sets: RangeSets, which: int, low: int, high: int) -> int:
    """Add a range to a set, merged with all that it touches. Return the steps taken."""
    stop = sets.first[which] + sets.length[which]
    at = _first_reaching(sets, sets.first[which], stop, low)
    after = at
    while after < stop and sets.low[after] <= high:
        low, high = min(low, sets.low[after]), max(high, sets.high[after])
        after += 1

    # One range takes the place of those in `[at, after)`, so the later ones move.
    shift = at + 1 - after
    if shift > 0:
        for k in range(stop - 1, after - 1, -1):
            _move(sets, k, k + 1)
    elif shift < 0:
        for k in range(after, stop):
            _move(sets, k, k + shift)
    sets.low[at], sets.high[at] = low, high
    moved = int(stop - after) if shift else 0
    if sets.length[which] >= _PAGE:
        for page in range(at // _PAGE, (after + moved) // _PAGE + 1):
            sets.widest[page] = _UNKNOWN
    sets.length[which] += shift
    return _STEPS_PER_INSERT + moved // _RANGES_PER_STEP


@step
def _first_reaching(sets: RangeSets, first: int, stop: int, address: int) -> int:
    """Return the first range in the pool's `[first, stop)` that ends at or above an address."""
    while first < stop:
        middle = (first + stop) >> 1
        if sets.high[np.uint64(middle)] < address:  # unsigned, as in `_move`
            first = middle + 1
        else:
            stop = middle
    return first


@step
def _move(sets: RangeSets, source: int, target: int) -> None:
    # With unsigned positions, Numba leaves out its test for negative ones.
    old, new = np.uint64(source), np.uint64(target)
    sets.low[new], sets.high[new] = sets.low[old], sets.high[old]
