"""Placing buffers in a given order, each in the lowest gap that is free for its whole life.

A segment tree over the sections holds the addresses in use as sorted, merged ranges, so a lookup
walks gaps and not buffers. A lifetime is tiled by O(log n) nodes, and each node has two sets:

- `_THROUGHOUT`: the buffers that have this node as one of their tiles.
- `_SOMETIME`: the buffers that have a tile at this node or under it.

A buffer meets the `_SOMETIME` sets of its tiles and the `_THROUGHOUT` sets of the nodes above.
"""

from typing import NamedTuple

import numpy as np

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.jit import kernel, step
from onert_backend.planning.sections import FREE, Buffers

_THROUGHOUT, _SOMETIME = 0, 1

# The kernel returns to Python after this much work, so that Ctrl-C is heard.
_SLICE = 50_000_000


class RangeSets(NamedTuple):
    """Sets of address ranges. Each is a block in one pool, and moves when it outgrows it."""

    first: Int64Array  # where each set's block begins; set 2 * node + kind
    length: Int64Array  # ranges in each set
    room: Int64Array  # ranges that its block can hold
    low: Int64Array  # the pool: where each range begins
    high: Int64Array  # and where it ends
    height: int  # the levels of the tree that lifetimes reach
    leaves: int


class Walk(NamedTuple):
    """Scratch: the sets that one buffer reads or joins, and a place in each."""

    sets: Int64Array
    cursor: Int64Array
    stop: Int64Array


class Progress(NamedTuple):
    """How far the kernel has come."""

    placed: int
    pool_used: int
    work: int
    peak: int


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
) -> Int64Array | None:
    """Return offsets, or None as soon as it takes more than `max_work` steps or `max_size` bytes.

    Pinned buffers go first, wherever they are in `order`. A buffer that would end above `ceiling`
    is left out, and its offset is FREE.
    """
    pinned = buffers.pin[order] != FREE
    order = np.concatenate((order[pinned], order[~pinned]))
    leaves = 1 << (buffers.sections - 1).bit_length()
    height = int((buffers.end - buffers.start).max(initial=1)).bit_length()
    first, length, room = np.zeros((3, 4 * leaves), np.int64)
    low, high = np.empty((2, 8 * len(order)), np.int64)
    sets = RangeSets(first, length, room, low, high, height, leaves)
    walk = Walk(*np.empty((3, 6 * height), np.int64))
    offsets = np.empty(len(order), np.int64)

    progress = Progress(0, 0, 0, 0)
    while progress.work <= max_work and progress.peak <= max_size:
        if progress.placed == len(order):
            return offsets
        pause = min(max_work, progress.work + _SLICE)
        limits = Limits(pause, max_size, ceiling)
        progress = Progress(*_place(buffers, order, sets, walk, offsets, progress, limits))
        if progress.placed < len(order) and progress.work <= pause and progress.peak <= max_size:
            sets = sets._replace(low=_doubled(sets.low), high=_doubled(sets.high))
    return None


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
    progress: Progress,
    limits: Limits,
) -> tuple[int, int, int, int]:
    """Go on until all are placed, a limit is passed or the pool is full. Return the progress."""
    placed, pool_used, work, peak = progress
    while placed < len(order) and work <= limits.work and peak <= limits.size:
        buffer = order[placed]
        start, end, size = buffers.start[buffer], buffers.end[buffer], buffers.size[buffer]
        met = _sets_met(sets, walk, start, end)
        offset, steps = buffers.pin[buffer], 0
        if offset == FREE:
            offset, steps = _lowest_gap(sets, walk, met, size, buffers.alignment[buffer])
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
            inside = node << level >= start and (node + 1) << level <= end
            parent_inside = (node & ~1) << level >= start and ((node | 1) + 1) << level <= end
            if not parent_inside:
                kind = _SOMETIME if inside else _THROUGHOUT
                walk.sets[met] = 2 * ((sets.leaves >> level) + node) + kind
                met += 1
            node = max(node + 1, last - 1) if node > first else node + 1
    return met


@step
def _sets_joined(walk: Walk, met: int) -> int:
    """Turn the sets that a buffer meets into those that it joins, and return their number."""
    joined = met
    for k in range(met):
        if walk.sets[k] % 2 == _SOMETIME:
            walk.sets[joined] = walk.sets[k] - _SOMETIME
            joined += 1
        walk.sets[k] |= _SOMETIME
    return joined


@step
def _lowest_gap(
    sets: RangeSets, walk: Walk, met: int, size: int, alignment: int
) -> tuple[int, int]:
    """Return the lowest offset that is free in all the sets, and the steps taken to find it."""
    active = 0
    for k in range(met):
        if sets.length[walk.sets[k]]:
            walk.cursor[active] = sets.first[walk.sets[k]]
            walk.stop[active] = walk.cursor[active] + sets.length[walk.sets[k]]
            active += 1

    offset = steps = k = agreed = 0
    while agreed < active:
        cursor, before = walk.cursor[k], offset
        while cursor < walk.stop[k] and sets.low[cursor] < offset + size:
            offset = max(offset, sets.high[cursor])
            cursor += 1
        steps += 1 + cursor - walk.cursor[k]
        walk.cursor[k] = cursor
        if offset == before:
            agreed += 1
        else:
            agreed = 0
            if alignment > 1:
                offset += -offset % alignment
        k = k + 1 if k + 1 < active else 0
    return offset, steps


@step
def _growth(sets: RangeSets, walk: Walk, joined: int) -> int:
    """Return how much of the pool it takes to make room in all the sets joined."""
    growth = 0
    for k in range(joined):
        if sets.length[walk.sets[k]] == sets.room[walk.sets[k]]:
            growth += 2 * sets.room[walk.sets[k]] + 1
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
    at, stop = sets.first[which], sets.first[which] + sets.length[which]
    limit = stop
    while at < limit:
        middle = (at + limit) // 2
        if sets.high[middle] < low:
            at = middle + 1
        else:
            limit = middle

    after = at
    while after < stop and sets.low[after] <= high:
        low, high = min(low, sets.low[after]), max(high, sets.high[after])
        after += 1

    shift = at + 1 - after
    if shift > 0:
        for k in range(stop - 1, after - 1, -1):
            _move(sets, k, k + 1)
    elif shift < 0:
        for k in range(after, stop):
            _move(sets, k, k + shift)
    sets.low[at], sets.high[at] = low, high
    sets.length[which] += shift
    return 4 + (int(stop - after) if shift else 0)


@step
def _move(sets: RangeSets, source: int, target: int) -> None:
    sets.low[target], sets.high[target] = sets.low[source], sets.high[source]
