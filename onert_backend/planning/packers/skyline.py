"""Packing from the floor up.

The skyline is the height in use over each section. Take a valley, a level run with higher ground
on both sides, and put there the best-ranked buffer whose lifetime lies inside it. If there is
none, raise the valley to its lower neighbour. Valleys do not affect each other, so they are taken
from left to right, which needs no priority queue and stays in the cache.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.jit import kernel, step
from onert_backend.planning.sections import Buffers

_NONE = np.iinfo(np.int32).max
_ROOT = 1  # The children of node k are 2k and 2k + 1.


class Skyline(NamedTuple):
    """Level runs of sections. `height` and `run_end` hold at the first section of a run."""

    height: Int64Array
    run_end: Int64Array  # one past the last section of the run that starts here
    run_start: Int64Array  # the first section of the run that ends just before here


class Waiting(NamedTuple):
    """A binary tree over the unplaced buffers, where those with like lifetimes are neighbours."""

    best_rank: NDArray[np.int32]  # under each node; _NONE once all there are placed
    latest_start: NDArray[np.int32]
    earliest_end: NDArray[np.int32]
    by_rank: Int64Array
    leaf: Int64Array  # of each buffer
    stack: Int64Array  # scratch for a walk of the tree


class SkylinePacker:
    """Packs one set of buffers onto `ground`, a height for each section, as often as asked."""

    def __init__(self, buffers: Buffers, ground: Int64Array) -> None:
        self._buffers = buffers
        self._ground = np.append(ground, INT64_MAX)  # A wall closes the last run.
        count = len(buffers.size)
        self._leaves = 1 << (count - 1).bit_length()
        z_order = _spread_bits(buffers.start) << 1 | _spread_bits(buffers.end)
        self._leaf = np.empty(count, np.int64)
        self._leaf[np.argsort(z_order)] = np.arange(self._leaves, self._leaves + count)

    def pack(self, by_rank: Int64Array) -> Int64Array:
        """Return offsets, preferring the buffers that come first in `by_rank`."""
        waiting = Waiting(
            best_rank=np.full(2 * self._leaves, _NONE, np.int32),
            latest_start=np.full(2 * self._leaves, -1, np.int32),
            earliest_end=np.full(2 * self._leaves, _NONE, np.int32),
            by_rank=by_rank,
            leaf=self._leaf,
            stack=np.empty(self._leaves.bit_length() + 1, np.int64),
        )
        run_end, run_start = np.zeros((2, len(self._ground)), np.int64)
        skyline = Skyline(self._ground.copy(), run_end, run_start)
        offsets = np.empty(len(by_rank), np.int64)
        _pack(self._buffers, waiting, skyline, offsets)
        return offsets


def _spread_bits(values: Int64Array) -> Int64Array:
    """Move bit k to bit 2k. Two spread numbers interleave into a place on the Z-order curve."""
    values = (values | values << 16) & 0x0000FFFF0000FFFF
    values = (values | values << 8) & 0x00FF00FF00FF00FF
    values = (values | values << 4) & 0x0F0F0F0F0F0F0F0F
    values = (values | values << 2) & 0x3333333333333333
    return (values | values << 1) & 0x5555555555555555


@kernel
def _pack(buffers: Buffers, waiting: Waiting, skyline: Skyline, offsets: Int64Array) -> None:
    _enter_all(waiting, buffers)
    _find_runs(skyline)
    start = 0
    while waiting.best_rank[_ROOT] != _NONE:
        # The runs to the left of `start` descend towards it, so a valley is here or further right.
        while skyline.height[skyline.run_end[start]] < skyline.height[start]:
            start = skyline.run_end[start]
        end, floor = skyline.run_end[start], skyline.height[start]

        rank = _best_inside(waiting, buffers, start, end)
        if rank == _NONE:
            left = skyline.height[skyline.run_start[start]] if start else INT64_MAX
            start = _raise(skyline, start, start, end, min(left, skyline.height[end]))
        else:
            chosen = waiting.by_rank[rank]
            offsets[chosen] = floor + -floor % buffers.alignment[chosen]
            top = offsets[chosen] + buffers.size[chosen]
            start = _raise(skyline, start, buffers.start[chosen], buffers.end[chosen], top)
            _remove(waiting, chosen)


@step
def _find_runs(skyline: Skyline) -> None:
    start = 0
    for section in range(1, len(skyline.height)):
        if skyline.height[section] != skyline.height[start]:
            skyline.run_end[start], skyline.run_start[section] = section, start
            start = section


@step
def _level(skyline: Skyline, start: int, end: int, height: int) -> None:
    """Make `[start, end)` one run."""
    skyline.height[start] = height
    skyline.run_end[start] = end
    skyline.run_start[end] = start


@step
def _raise(skyline: Skyline, valley: int, start: int, end: int, height: int) -> int:
    """Raise a part of a valley. Return a run that the runs to its left descend towards."""
    valley_end, floor = skyline.run_end[valley], skyline.height[valley]

    # On the right, some of the valley is left, or else the next run may join the raised part.
    if end < valley_end:
        _level(skyline, end, valley_end, floor)
    elif skyline.height[end] == height:
        end = skyline.run_end[end]

    # The same on the left.
    if start > valley:
        _level(skyline, start, end, height)
        _level(skyline, valley, start, floor)
        return valley
    left, has_left = skyline.run_start[start], start > 0
    if has_left and skyline.height[left] == height:
        _level(skyline, left, end, height)
        return int(left)
    _level(skyline, start, end, height)
    return left if has_left and skyline.height[left] < height else start


@step
def _best_inside(waiting: Waiting, buffers: Buffers, start: int, end: int) -> int:
    """Return the best rank among the waiting buffers that lie within `[start, end)`."""
    best = _NONE
    waiting.stack[0] = _ROOT
    depth = 1
    while depth:
        depth -= 1
        node = waiting.stack[depth]
        rank = waiting.best_rank[node]
        if rank >= best or _all_stick_out(waiting, node, start, end):
            continue
        leader = waiting.by_rank[rank]
        if buffers.start[leader] >= start and buffers.end[leader] <= end:
            best = rank
        else:
            # Visit first the child that holds the leader: it may rule its sibling out.
            leader_is_right = waiting.best_rank[2 * node] != rank
            child = 2 * node + leader_is_right
            sibling = child ^ 1
            waiting.stack[depth], waiting.stack[depth + 1] = sibling, child
            depth += 2
    return best


@step
def _all_stick_out(waiting: Waiting, node: int, start: int, end: int) -> bool:
    """Return whether the buffers under a node all start too early, or all end too late."""
    return bool(waiting.latest_start[node] < start or waiting.earliest_end[node] > end)


@step
def _enter_all(waiting: Waiting, buffers: Buffers) -> None:
    for rank in range(len(waiting.by_rank)):
        buffer = waiting.by_rank[rank]
        leaf = waiting.leaf[buffer]
        waiting.best_rank[leaf] = rank
        waiting.latest_start[leaf] = buffers.start[buffer]
        waiting.earliest_end[leaf] = buffers.end[buffer]
    for node in range(len(waiting.best_rank) // 2 - 1, 0, -1):
        _summarize(waiting, node)


@step
def _remove(waiting: Waiting, buffer: int) -> None:
    node = waiting.leaf[buffer]
    waiting.best_rank[node] = _NONE
    waiting.latest_start[node] = -1
    waiting.earliest_end[node] = _NONE
    while node > _ROOT and _summarize(waiting, node >> 1):
        node >>= 1


@step
def _summarize(waiting: Waiting, node: int) -> bool:
    """Bring a node up to date with its children, and return whether that changed it."""
    left, right = 2 * node, 2 * node + 1
    old = waiting.best_rank[node], waiting.latest_start[node], waiting.earliest_end[node]
    new = (
        min(waiting.best_rank[left], waiting.best_rank[right]),
        max(waiting.latest_start[left], waiting.latest_start[right]),
        min(waiting.earliest_end[left], waiting.earliest_end[right]),
    )
    waiting.best_rank[node], waiting.latest_start[node], waiting.earliest_end[node] = new
    return new != old
