"""Placing buffers in a given order, each in the lowest gap that is free for its whole life.

A segment tree over the sections holds the addresses in use as sets of ranges, so a lookup walks
gaps and not buffers. A lifetime's *canonical* nodes are the O(log n) that exactly cover it.

1. A node's `_THROUGHOUT` set has the placed buffers for which it is canonical.
2. Its `_SOMETIME` set has those for which it, or a node under it, is canonical.
3. So the buffers that meet a lifetime are those in the `_SOMETIME` sets of its canonical nodes, and
   in the `_THROUGHOUT` sets of the nodes above them.
4. In order of birth, and with no pins, a buffer meets just those that are live when it is born. The
   one set `_LIVE` then takes the place of the tree, and is much quicker to walk.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.jit import kernel, step
from onert_backend.planning.packers import range_sets
from onert_backend.planning.packers.range_sets import Cursors, RangeSets
from onert_backend.planning.sections import FREE, Buffers

_THROUGHOUT, _SOMETIME = range(2)  # A node's sets have the numbers 2 * node + kind.
_LIVE = 0  # A set that is no node's, since the root is node 1.
_SETS_PER_LEVEL = 6  # the most that a buffer joins on one level of the tree

# The kernel returns to Python after this much work, so that Ctrl-C is heard.
_SLICE = 20_000_000
TREE_STEPS = 400  # that a buffer takes to join the tree, however few gaps it passes
_LIVE_STEPS = 40  # and to join the _LIVE set


class SegmentTree(NamedTuple):
    """The addresses in use over the sections."""

    sets: RangeSets
    leaves: int
    levels: int  # that lifetimes reach, from the leaves up
    chosen: Int64Array  # scratch: the sets that one buffer meets or joins
    cursors: Cursors


class _Queue(NamedTuple):
    """The buffers to place."""

    buffers: Int64Array
    deaths: Int64Array  # the order in which they leave the _LIVE set; empty if the tree is used
    ceiling: int


class _Placed(NamedTuple):
    """How far the kernel has come."""

    buffers: int
    deaths: int
    pool_used: int
    work: int
    height: int  # the highest address in use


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
    queue = _queue_of(buffers, order, ceiling)
    if not len(queue.deaths) and TREE_STEPS * len(order) > max_work:
        return None
    tree = _empty_tree(buffers)
    tree.sets.room[_LIVE] = len(queue.deaths)
    offsets = np.empty(len(order), np.int64)

    placed = _Placed(buffers=0, deaths=0, pool_used=len(queue.deaths), work=0, height=0)
    while True:
        before = placed
        pause_at = min(max_work, before.work + _SLICE)
        placed = _Placed(*_place(buffers, queue, tree, offsets, before, pause_at, max_size))
        may_go_on = spend(placed.work - before.work)
        if placed.height > max_size:
            return None
        if placed.buffers == len(order):
            return offsets
        if not may_go_on:
            return None
        pool_is_full = placed.work <= pause_at
        if pool_is_full:
            tree = tree._replace(sets=range_sets.with_doubled_pool(tree.sets))
            continue
        # Later buffers have more gaps to pass, so the pace of the last slice is a hopeful one.
        pace = (placed.work - before.work) // (placed.buffers - before.buffers)
        if placed.work + pace * (len(order) - placed.buffers) > max_work:
            return None


def _queue_of(buffers: Buffers, order: Int64Array, ceiling: int) -> _Queue:
    is_pinned = buffers.pin[order] != FREE
    pins_first = np.concatenate((order[is_pinned], order[~is_pinned]))
    is_by_birth = (np.diff(buffers.start[order]) >= 0).all()
    if is_by_birth and not is_pinned.any():  # (4)
        return _Queue(pins_first, order[np.argsort(buffers.end[order])], ceiling)
    return _Queue(pins_first, pins_first[:0], ceiling)


def _empty_tree(buffers: Buffers) -> SegmentTree:
    leaves = 1 << (buffers.sections - 1).bit_length()
    levels = int((buffers.end - buffers.start).max(initial=1)).bit_length()
    sets = range_sets.empty_sets(4 * leaves, pool_size=8 * len(buffers.size))
    chosen, at, stop = np.empty((3, _SETS_PER_LEVEL * levels), np.int64)
    return SegmentTree(sets, leaves, levels, chosen, Cursors(at, stop))


@kernel
def _place(
    buffers: Buffers,
    queue: _Queue,
    tree: SegmentTree,
    offsets: Int64Array,
    before: _Placed,
    max_work: int,
    max_size: int,
) -> tuple[int, int, int, int, int]:
    """Go on until all are placed, a limit is passed or the pool is full. Return a `_Placed`."""
    count, deaths, pool_used, work, height = before
    sets = tree.sets
    uses_tree = len(queue.deaths) == 0
    while count < len(queue.buffers) and work <= max_work and height <= max_size:
        buffer = queue.buffers[count]
        size = buffers.size[buffer]
        if uses_tree:
            steps = TREE_STEPS
            met = _sets_met(tree, buffers.start[buffer], buffers.end[buffer])
        else:
            steps = _LIVE_STEPS
            met = 1
            tree.chosen[0] = _LIVE
            while buffers.end[queue.deaths[deaths]] <= buffers.start[buffer]:
                dead = queue.deaths[deaths]
                deaths += 1
                if offsets[dead] != FREE:
                    top = offsets[dead] + buffers.size[dead]
                    steps += range_sets.erase(sets, _LIVE, offsets[dead], top)

        offset = buffers.pin[buffer]
        if offset == FREE:
            offset, looked = range_sets.lowest_gap(
                sets, tree.chosen[:met], tree.cursors, size, buffers.alignment[buffer]
            )
            steps += looked
        if offset + size > queue.ceiling:
            offset = FREE
        else:
            joined = tree.chosen[: _sets_joined(tree, met) if uses_tree else met]
            has_room, pool_used = range_sets.make_room(sets, joined, pool_used)
            if not has_room:
                break
            for which in joined:
                steps += range_sets.insert(sets, which, offset, offset + size)
            height = max(height, offset + size)
        offsets[buffer] = offset
        count += 1
        work += steps
    return count, deaths, pool_used, work, height


@step
def _sets_met(tree: SegmentTree, start: int, end: int) -> int:
    """Choose the sets of the buffers that meet a lifetime (3), and return their number."""
    met = 0
    for level in range(tree.levels - 1, -1, -1):
        first, last = start >> level, (end - 1) >> level
        # Only the nodes at the two ends of the lifetime can be canonical, or lie above such a one.
        node = first
        while node <= last:
            if not _is_within(node >> 1, level + 1, start, end):  # Else its parent stands for it.
                is_canonical = _is_within(node, level, start, end)
                kind = _SOMETIME if is_canonical else _THROUGHOUT
                tree.chosen[met] = 2 * ((tree.leaves >> level) + node) + kind
                met += 1
            # After the first two nodes, skip to the last two.
            node = node + 1 if node == first else max(node + 1, last - 1)
    return met


@step
def _is_within(node: int, level: int, start: int, end: int) -> bool:
    """Return whether all the sections of a level's node, counted from 0, lie in `[start, end)`."""
    return start <= (node << level) and ((node + 1) << level) <= end


@step
def _sets_joined(tree: SegmentTree, met: int) -> int:
    """Turn the sets that a buffer meets into those that it joins, and return their number."""
    joined = met
    for k in range(met):
        node = tree.chosen[k] >> 1
        is_canonical = tree.chosen[k] & 1 == _SOMETIME
        tree.chosen[k] = 2 * node + _SOMETIME  # (2)
        if is_canonical:
            tree.chosen[joined] = 2 * node + _THROUGHOUT  # (1)
            joined += 1
    return joined
