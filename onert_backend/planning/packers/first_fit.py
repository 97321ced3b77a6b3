"""Placing buffers in a given order, each in the lowest gap that is free for its whole life.

A segment tree over the sections holds the addresses in use as sorted, merged ranges, so a lookup
walks gaps and not buffers. A lifetime is tiled by O(log n) nodes, and each node has two sets:

- `_THROUGHOUT`: the buffers that have this node as one of their tiles.
- `_SOMETIME`: the buffers that have a tile at this node or under it.

A buffer meets the `_SOMETIME` sets of its tiles and the `_THROUGHOUT` sets of the nodes above.

In order of birth, and with no pins, a buffer meets just those that are live when it is born. The
one set `_LIVE` then takes the place of the tree, and is much quicker to walk.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.jit import kernel, step
from onert_backend.planning.sections import FREE, Buffers

_THROUGHOUT, _SOMETIME = 0, 1
_LIVE = 0  # A set that is no node's, since the root is node 1.

# The kernel returns to Python after this much work, so that Ctrl-C is heard.
_SLICE = 20_000_000
TREE_STEPS = 400  # that a buffer takes to join the tree, however few gaps it passes
_LIVE_STEPS = 40  # and to join the _LIVE set
_STEPS_PER_INSERT = 4
_PASSES_PER_STEP = 4  # Going along one set is this much quicker than going from set to set.
_MOVES_PER_STEP = 8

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


class Order(NamedTuple):
    """The buffers to place."""

    buffers: Int64Array
    uses_tree: bool
    deaths: Int64Array  # if not, the order in which they leave the _LIVE set


class Tally(NamedTuple):
    """How far the kernel has come."""

    placed: int
    buried: int  # of `Order.deaths`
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
    arranged = _arranged(buffers, order)
    if arranged.uses_tree and TREE_STEPS * len(order) > max_work:
        return None
    sets = _empty_sets(buffers, arranged)
    walk = Walk(*np.empty((3, 6 * sets.height), np.int64))
    offsets = np.empty(len(order), np.int64)

    tally = Tally(placed=0, buried=0, pool_used=int(sets.room[_LIVE]), work=0, peak=0)
    while True:
        before, limits = tally, Limits(min(max_work, tally.work + _SLICE), max_size, ceiling)
        tally = Tally(*_place(buffers, arranged, sets, walk, offsets, tally, limits))
        may_go_on = spend(tally.work - before.work)
        if tally.peak > max_size:
            return None
        if tally.placed == len(order):
            return offsets
        if not may_go_on:
            return None
        pool_is_full = tally.work <= limits.work
        if pool_is_full:
            low, high = _doubled(sets.low), _doubled(sets.high)
            sets = sets._replace(low=low, high=high, widest=_unknown_gaps(len(low)))
            continue
        # Later buffers have more gaps to pass, so the pace of the last slice is a hopeful one.
        pace = (tally.work - before.work) // (tally.placed - before.placed)
        if tally.work + pace * (len(order) - tally.placed) > max_work:
            return None


def _arranged(buffers: Buffers, order: Int64Array) -> Order:
    is_pinned = buffers.pin[order] != FREE
    is_by_birth = (np.diff(buffers.start[order]) >= 0).all()
    if is_by_birth and not is_pinned.any():
        return Order(order.copy(), uses_tree=False, deaths=order[np.argsort(buffers.end[order])])
    pins_first = np.concatenate((order[is_pinned], order[~is_pinned]))
    return Order(pins_first, uses_tree=True, deaths=pins_first[:0])


def _empty_sets(buffers: Buffers, order: Order) -> RangeSets:
    leaves = 1 << (buffers.sections - 1).bit_length()
    height = int((buffers.end - buffers.start).max(initial=1)).bit_length()
    first, length, room = np.zeros((3, 4 * leaves), np.int64)
    room[_LIVE] = len(order.deaths)
    low, high = np.empty((2, 8 * len(order.buffers)), np.int64)
    return RangeSets(first, length, room, low, high, _unknown_gaps(len(low)), height, leaves)


def _unknown_gaps(ranges: int) -> Int64Array:
    return np.full(ranges // _PAGE + 1, _UNKNOWN, np.int64)


def _doubled(pool: Int64Array) -> Int64Array:
    larger = np.empty(2 * len(pool), np.int64)
    larger[: len(pool)] = pool
    return larger


@kernel
def _place(
    buffers: Buffers,
    order: Order,
    sets: RangeSets,
    walk: Walk,
    offsets: Int64Array,
    tally: Tally,
    limits: Limits,
) -> tuple[int, int, int, int, int]:
    """Go on until all are placed, a limit is passed or the pool is full. Return the new tally."""
    placed, buried, pool_used, work, peak = tally
    while placed < len(order.buffers) and work <= limits.work and peak <= limits.size:
        buffer = order.buffers[placed]
        start, end, size = buffers.start[buffer], buffers.end[buffer], buffers.size[buffer]
        if order.uses_tree:
            met, steps = _sets_met(sets, walk, start, end), TREE_STEPS
        else:
            walk.sets[0], met, steps = _LIVE, 1, _LIVE_STEPS
            while buffers.end[order.deaths[buried]] <= start:
                dead, buried = order.deaths[buried], buried + 1
                if offsets[dead] != FREE:
                    steps += _erase_live(sets, offsets[dead], offsets[dead] + buffers.size[dead])

        offset = buffers.pin[buffer]
        if offset == FREE:
            offset, looked = _lowest_gap(sets, walk, met, size, buffers.alignment[buffer])
            steps += looked
        if offset + size > limits.ceiling:
            offsets[buffer] = FREE
            placed, work = placed + 1, work + steps
            continue

        joined = _sets_joined(walk, met) if order.uses_tree else met
        if pool_used + _growth(sets, walk, joined) > len(sets.low):
            break
        for k in range(joined):
            pool_used = _make_room(sets, walk.sets[k], pool_used)
            steps += _insert(sets, walk.sets[k], offset, offset + size)
        offsets[buffer] = offset
        placed, work, peak = placed + 1, work + steps, max(peak, offset + size)
    return placed, buried, pool_used, work, peak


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
    steps = _splice(sets, which, at, after, at + 1)
    sets.low[at], sets.high[at] = low, high
    return steps


@step
def _erase_live(sets: RangeSets, low: int, high: int) -> int:
    """Take a range out of the live one that it was merged into. Return the steps taken."""
    at = _first_reaching(sets, sets.first[_LIVE], sets.first[_LIVE] + sets.length[_LIVE], high)
    bottom, top = sets.low[at], sets.high[at]
    pieces = int(bottom < low) + int(high < top)
    steps = _splice(sets, _LIVE, at, at + 1, at + pieces)
    if bottom < low:
        sets.low[at], sets.high[at] = bottom, low
    if high < top:
        sets.low[at + pieces - 1], sets.high[at + pieces - 1] = high, top
    return steps


@step
def _splice(sets: RangeSets, which: int, at: int, old_end: int, new_end: int) -> int:
    """Make way for `[at, new_end)` in place of a set's `[at, old_end)`. Return the steps taken."""
    stop, shift = sets.first[which] + sets.length[which], new_end - old_end
    if shift > 0:
        for k in range(stop - 1, old_end - 1, -1):
            _move(sets, k, k + 1)
    elif shift < 0:
        for k in range(old_end, stop):
            _move(sets, k, k + shift)
    moved = int(stop - old_end) if shift else 0
    if sets.length[which] >= _PAGE:
        for page in range(at // _PAGE, (old_end + moved) // _PAGE + 1):
            sets.widest[page] = _UNKNOWN
    sets.length[which] += shift
    return _STEPS_PER_INSERT + moved // _MOVES_PER_STEP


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
