"""Packing from the floor up.

The skyline is the height in use over each section. Take a valley, a level run with higher ground
on both sides, and put there the best-ranked buffer whose lifetime lies inside it. If there is
none, raise the valley to its lower neighbour. Valleys do not affect each other, so they are taken
from left to right, which needs no priority queue and stays in the cache.

Pins hang over the skyline. A buffer must fit under those that it meets, and a valley rises no
further than the lowest pin over it. So the skyline comes level with each pin, and takes it in.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.jit import kernel, step
from onert_backend.planning.sections import FREE, Buffers

_NONE = np.iinfo(np.int32).max
_ROOT = 1  # The children of node k are 2k and 2k + 1.

# Among pins the kernel returns to Python after this much work, in the units of `Watch`.
_SLICE = 20_000_000
_WORK_PER_NODE = 20
WORK_PER_BUFFER = 300  # to rank it, and to place it with no pins about
_MAX_WORK_PER_BUFFER = 10_000
_NOT_BEGUN = -1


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


class Pins(NamedTuple):
    """The pins that the skyline has not reached, and what tells quickly who fits under them."""

    waiting: Waiting  # ranked from the floor up
    mirrored: Buffers  # with time reversed, which turns "meets a span" into "lies inside one"
    least_size: Int64Array  # under each node of the unpinned buffers' tree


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
        """Return offsets for buffers with no pins, preferring those first in `by_rank`."""
        offsets = np.empty(len(by_rank), np.int64)
        _pack(self._buffers, self._waiting(by_rank), self._skyline(), offsets)
        return offsets

    def try_to_pack(self, by_rank: Int64Array, spend: Callable[[int], bool]) -> Int64Array | None:
        """Return offsets that keep any pins, or None if that takes too long.

        Args:
            spend: Takes some work, and returns whether to go on.
        """
        if not spend(WORK_PER_BUFFER * len(by_rank)):
            return None
        if self._buffers.has_pins():
            return self._among_pins(by_rank, spend)
        return self.pack(by_rank)

    def _among_pins(self, by_rank: Int64Array, spend: Callable[[int], bool]) -> Int64Array | None:
        buffers, offsets = self._buffers, self._buffers.pin.copy()
        pinned, last = np.flatnonzero(offsets != FREE), buffers.sections
        waiting, skyline = self._waiting(by_rank[offsets[by_rank] == FREE]), self._skyline()
        pins = Pins(
            waiting=self._waiting(pinned[np.argsort(offsets[pinned], kind="stable")]),
            mirrored=buffers._replace(start=last - buffers.start, end=last - buffers.end),
            least_size=np.full(2 * self._leaves, INT64_MAX),
        )
        start, work_left = _NOT_BEGUN, _MAX_WORK_PER_BUFFER * len(offsets)
        while True:
            start, work = _pack_among_pins(buffers, waiting, pins, skyline, offsets, start)
            may_go_on, work_left = spend(work), work_left - work
            if waiting.best_rank[_ROOT] == _NONE:
                return offsets
            if work_left < 0 or not may_go_on:
                return None

    def _waiting(self, by_rank: Int64Array) -> Waiting:
        return Waiting(
            best_rank=np.full(2 * self._leaves, _NONE, np.int32),
            latest_start=np.full(2 * self._leaves, -1, np.int32),
            earliest_end=np.full(2 * self._leaves, _NONE, np.int32),
            by_rank=by_rank,
            leaf=self._leaf,
            stack=np.empty(self._leaves.bit_length() + 1, np.int64),
        )

    def _skyline(self) -> Skyline:
        run_end, run_start = np.zeros((2, len(self._ground)), np.int64)
        return Skyline(self._ground.copy(), run_end, run_start)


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
        start = _next_valley(skyline, start)
        end, floor = skyline.run_end[start], skyline.height[start]

        rank = _best_inside(waiting, buffers, start, end)
        if rank == _NONE:
            start = _raise(skyline, start, start, end, _rim(skyline, start))
        else:
            chosen = waiting.by_rank[rank]
            offsets[chosen] = floor + -floor % buffers.alignment[chosen]
            top = offsets[chosen] + buffers.size[chosen]
            start = _raise(skyline, start, buffers.start[chosen], buffers.end[chosen], top)
            _remove(waiting, chosen)


@step
def _next_valley(skyline: Skyline, start: int) -> int:
    # The runs to the left of `start` descend towards it, so a valley is here or further right.
    while skyline.height[skyline.run_end[start]] < skyline.height[start]:
        start = skyline.run_end[start]
    return start


@step
def _rim(skyline: Skyline, valley: int) -> int:
    """Return the height of a valley's lower neighbour."""
    left = skyline.height[skyline.run_start[valley]] if valley else INT64_MAX
    return int(min(left, skyline.height[skyline.run_end[valley]]))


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
            depth = _push_children(waiting, node, depth)
    return best


@step
def _push_children(waiting: Waiting, node: int, depth: int) -> int:
    """Put a node's children on the stack, and return its new depth."""
    # Visit first the child that holds the leader: it may rule its sibling out.
    leader_is_right = waiting.best_rank[2 * node] != waiting.best_rank[node]
    child = 2 * node + leader_is_right
    waiting.stack[depth], waiting.stack[depth + 1] = child ^ 1, child
    return depth + 2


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


# Among pins


@kernel
def _pack_among_pins(
    buffers: Buffers,
    waiting: Waiting,
    pins: Pins,
    skyline: Skyline,
    offsets: Int64Array,
    start: int,
) -> tuple[int, int]:
    """Go on from the run at `start` for one slice. Return the run to go on from, and the work."""
    if start == _NOT_BEGUN:
        _enter_all(waiting, buffers)
        _enter_all(pins.waiting, pins.mirrored)
        for buffer in waiting.by_rank:
            _set_least_size(pins, waiting.leaf[buffer], buffers.size[buffer])
        _find_runs(skyline)
        start = 0

    work = 0
    while waiting.best_rank[_ROOT] != _NONE and work < _SLICE:
        start = _next_valley(skyline, start)
        end, floor = skyline.run_end[start], skyline.height[start]
        chosen, ceiling = _lowest_pin(pins, start, end)
        if ceiling == floor:
            _remove(pins.waiting, chosen)
        else:
            rank, visited = _best_under_pins(waiting, pins, buffers, start, end, floor)
            work += _WORK_PER_NODE * visited
            if rank == _NONE:
                start = _raise(skyline, start, start, end, min(_rim(skyline, start), ceiling))
                continue
            chosen = waiting.by_rank[rank]
            offsets[chosen] = floor + -floor % buffers.alignment[chosen]
            _remove(waiting, chosen)
            _set_least_size(pins, waiting.leaf[chosen], INT64_MAX)
        top = offsets[chosen] + buffers.size[chosen]
        start = _raise(skyline, start, buffers.start[chosen], buffers.end[chosen], top)
    return start, work


@step
def _lowest_pin(pins: Pins, start: int, end: int) -> tuple[int, int]:
    """Return the lowest waiting pin that is born before `end` and dies after `start`, and where."""
    last = pins.mirrored.sections
    rank = _best_inside(pins.waiting, pins.mirrored, last - end + 1, last - start - 1)
    if rank == _NONE:
        return _NONE, INT64_MAX
    buffer = pins.waiting.by_rank[rank]
    return buffer, pins.mirrored.pin[buffer]


@step
def _best_under_pins(
    waiting: Waiting, pins: Pins, buffers: Buffers, start: int, end: int, floor: int
) -> tuple[int, int]:
    """As `_best_inside`, for those that fit between `floor` and the pins. Count the nodes too."""
    best, visited = _NONE, 0
    waiting.stack[0] = _ROOT
    depth = 1
    while depth:
        depth, visited = depth - 1, visited + 1
        node = waiting.stack[depth]
        rank = waiting.best_rank[node]
        if rank >= best or _all_stick_out(waiting, node, start, end):
            continue
        # This pin meets every buffer under the node.
        _, ceiling = _lowest_pin(pins, waiting.latest_start[node], waiting.earliest_end[node])
        if floor + pins.least_size[node] > ceiling:
            continue
        leader = waiting.by_rank[rank]
        if node == waiting.leaf[leader]:
            if floor + -floor % buffers.alignment[leader] + buffers.size[leader] <= ceiling:
                best = rank
        else:
            depth = _push_children(waiting, node, depth)
    return best, visited


@step
def _set_least_size(pins: Pins, leaf: int, size: int) -> None:
    node = leaf
    while node and pins.least_size[node] != size:
        pins.least_size[node] = size
        size = min(size, pins.least_size[node ^ 1])
        node >>= 1
