"""Packing from the floor up: the skyline heuristic of strip packing.

The skyline is the height in use over each section. Take a valley, a level run with higher ground
on both sides, and put there the best-ranked buffer whose lifetime lies inside it. If there is
none, raise the valley to its lower neighbour.

1. All that is placed lies under the skyline, so a buffer put on it overlaps none of that.
2. Neighbouring runs differ in height, and a wall closes the last.
3. The runs to the left of the current one descend towards it. So valleys are taken from left to
   right, which needs no priority queue and stays in the cache.
4. The skyline never passes a pin that it has not taken in. A buffer must fit under the pins that it
   meets, and a valley rises no further than the lowest pin over it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.jit import kernel, step
from onert_backend.planning.packers import lifetime_tree
from onert_backend.planning.packers.lifetime_tree import NO_RANK, ROOT, LifetimeTree
from onert_backend.planning.sections import FREE, Buffers

# Among pins the kernel returns to Python after this much work, in the units of `Watch`.
_SLICE = 20_000_000
_WORK_PER_NODE = 20
WORK_PER_BUFFER = 300  # to rank it, and to place it with no pins about
_MAX_WORK_PER_BUFFER = 10_000
_NOT_BEGUN = -1


class Skyline(NamedTuple):
    """Level runs of sections. A run goes by its first section, where `height` holds."""

    height: Int64Array
    run_end: Int64Array  # one past the last section of the run that starts here
    run_start: Int64Array  # the first section of the run that ends just before here


class Pins(NamedTuple):
    """The pins that the skyline has not reached, and what tells quickly who fits under them."""

    tree: LifetimeTree  # ranked from the floor up
    mirrored: Buffers  # with time reversed, which turns "meets a span" into "lies inside one"
    least_size: Int64Array  # under each node of the unpinned buffers' tree


class SkylinePacker:
    """Packs one set of buffers onto `ground`, a height for each section, as often as asked."""

    def __init__(self, buffers: Buffers, ground: Int64Array) -> None:
        self._buffers = buffers
        self._ground = ground
        self._leaf = lifetime_tree.leaves_of(buffers)

    def pack(self, by_rank: Int64Array) -> Int64Array:
        """Return offsets for buffers with no pins, preferring those first in `by_rank`."""
        offsets = np.empty(len(by_rank), np.int64)
        unplaced = lifetime_tree.empty_tree(self._leaf, by_rank)
        _pack(self._buffers, unplaced, _skyline_of(self._ground), offsets)
        return offsets

    def try_to_pack(self, by_rank: Int64Array, spend: Callable[[int], bool]) -> Int64Array | None:
        """Return offsets that keep any pins, or None if that takes too long.

        Args:
            spend: Takes some work, and returns whether to go on.
        """
        buffers = self._buffers
        if not spend(WORK_PER_BUFFER * len(by_rank)):
            return None
        if not buffers.has_pins():
            return self.pack(by_rank)

        offsets = buffers.pin.copy()
        skyline = _skyline_of(self._ground)
        unplaced = lifetime_tree.empty_tree(self._leaf, by_rank[offsets[by_rank] == FREE])
        pinned = np.flatnonzero(offsets != FREE)
        from_floor = pinned[np.argsort(offsets[pinned], kind="stable")]
        last = buffers.sections
        pins = Pins(
            tree=lifetime_tree.empty_tree(self._leaf, from_floor),
            mirrored=buffers._replace(start=last - buffers.start, end=last - buffers.end),
            least_size=np.full(len(unplaced.best_rank), INT64_MAX),
        )
        run = _NOT_BEGUN
        work_left = _MAX_WORK_PER_BUFFER * len(offsets)
        while True:
            run, work = _pack_among_pins(buffers, unplaced, pins, skyline, offsets, run)
            work_left -= work
            may_go_on = spend(work)
            if unplaced.best_rank[ROOT] == NO_RANK:
                return offsets
            if work_left < 0 or not may_go_on:
                return None


def _skyline_of(ground: Int64Array) -> Skyline:
    """Divide the ground into runs (2)."""
    height = np.append(ground, INT64_MAX)
    ends = np.flatnonzero(height[1:] != height[:-1]) + 1
    starts = np.append(0, ends[:-1])
    run_end, run_start = np.zeros((2, len(height)), np.int64)
    run_end[starts] = ends
    run_start[ends] = starts
    return Skyline(height, run_end, run_start)


@kernel
def _pack(buffers: Buffers, unplaced: LifetimeTree, skyline: Skyline, offsets: Int64Array) -> None:
    lifetime_tree.fill(unplaced, buffers)
    run = 0
    while unplaced.best_rank[ROOT] != NO_RANK:
        valley = _next_valley(skyline, run)
        end = skyline.run_end[valley]
        rank = lifetime_tree.best_inside(unplaced, buffers, valley, end)
        if rank == NO_RANK:
            run = _raise(skyline, valley, valley, end, _rim(skyline, valley))
        else:
            chosen = unplaced.by_rank[rank]
            offsets[chosen] = _lowest_offset(buffers, chosen, skyline.height[valley])  # (1)
            top = offsets[chosen] + buffers.size[chosen]
            run = _raise(skyline, valley, buffers.start[chosen], buffers.end[chosen], top)
            lifetime_tree.remove(unplaced, chosen)


@step
def _lowest_offset(buffers: Buffers, buffer: int, floor: int) -> int:
    return floor + -floor % buffers.alignment[buffer]


@step
def _next_valley(skyline: Skyline, run: int) -> int:
    """Return the first valley, which is this run or one to its right (3)."""
    while skyline.height[skyline.run_end[run]] < skyline.height[run]:
        run = skyline.run_end[run]
    return run


@step
def _rim(skyline: Skyline, valley: int) -> int:
    """Return the height of a valley's lower neighbour."""
    left = skyline.height[skyline.run_start[valley]] if valley else INT64_MAX
    return int(min(left, skyline.height[skyline.run_end[valley]]))


@step
def _level(skyline: Skyline, start: int, end: int, height: int) -> None:
    """Make `[start, end)` one run."""
    skyline.height[start] = height
    skyline.run_end[start] = end
    skyline.run_start[end] = start


@step
def _raise(skyline: Skyline, valley: int, start: int, end: int, height: int) -> int:
    """Raise a part of a valley, keeping (2). Return a run for which (3) holds."""
    valley_end = skyline.run_end[valley]
    floor = skyline.height[valley]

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
    has_left = start > 0
    left = skyline.run_start[start]
    if has_left and skyline.height[left] == height:
        _level(skyline, left, end, height)
        return int(left)
    _level(skyline, start, end, height)
    return left if has_left and skyline.height[left] < height else start


# Among pins


@kernel
def _pack_among_pins(
    buffers: Buffers,
    unplaced: LifetimeTree,
    pins: Pins,
    skyline: Skyline,
    offsets: Int64Array,
    run: int,
) -> tuple[int, int]:
    """Go on from a run for one slice. Return the run to go on from, and the work."""
    if run == _NOT_BEGUN:
        lifetime_tree.fill(unplaced, buffers)
        lifetime_tree.fill(pins.tree, pins.mirrored)
        for buffer in unplaced.by_rank:
            _set_least_size(pins, unplaced.leaf[buffer], buffers.size[buffer])
        run = 0

    work = 0
    while unplaced.best_rank[ROOT] != NO_RANK and work < _SLICE:
        valley = _next_valley(skyline, run)
        end = skyline.run_end[valley]
        floor = skyline.height[valley]
        chosen, ceiling = _lowest_pin(pins, valley, end)
        if ceiling == floor:  # The skyline is level with the pin, and takes it in (4).
            lifetime_tree.remove(pins.tree, chosen)
        else:
            rank, visited = _best_under_pins(unplaced, pins, buffers, valley, end, floor)
            work += _WORK_PER_NODE * visited
            if rank == NO_RANK:
                run = _raise(skyline, valley, valley, end, min(_rim(skyline, valley), ceiling))
                continue
            chosen = unplaced.by_rank[rank]
            offsets[chosen] = _lowest_offset(buffers, chosen, floor)
            lifetime_tree.remove(unplaced, chosen)
            _set_least_size(pins, unplaced.leaf[chosen], INT64_MAX)
        top = offsets[chosen] + buffers.size[chosen]
        run = _raise(skyline, valley, buffers.start[chosen], buffers.end[chosen], top)
    return run, work


@step
def _lowest_pin(pins: Pins, start: int, end: int) -> tuple[int, int]:
    """Return the lowest pin left that is born before `end` and dies after `start`, and where."""
    last = pins.mirrored.sections
    rank = lifetime_tree.best_inside(pins.tree, pins.mirrored, last - end + 1, last - start - 1)
    if rank == NO_RANK:
        return NO_RANK, INT64_MAX
    buffer = pins.tree.by_rank[rank]
    return buffer, pins.mirrored.pin[buffer]


@step
def _best_under_pins(
    tree: LifetimeTree, pins: Pins, buffers: Buffers, start: int, end: int, floor: int
) -> tuple[int, int]:
    """As `best_inside`, for those that fit between `floor` and the pins (4). Count nodes too."""
    best = NO_RANK
    visited = 0
    tree.stack[0] = ROOT
    depth = 1
    while depth:
        depth -= 1
        visited += 1
        node = tree.stack[depth]
        rank = tree.best_rank[node]
        if rank >= best or lifetime_tree.all_stick_out(tree, node, start, end):
            continue
        # This pin meets every buffer under the node.
        _, ceiling = _lowest_pin(pins, tree.latest_start[node], tree.earliest_end[node])
        if floor + pins.least_size[node] > ceiling:
            continue
        leader = tree.by_rank[rank]
        if node != tree.leaf[leader]:
            depth = lifetime_tree.push_children(tree, node, depth)
        elif _lowest_offset(buffers, leader, floor) + buffers.size[leader] <= ceiling:
            best = rank
    return best, visited


@step
def _set_least_size(pins: Pins, leaf: int, size: int) -> None:
    node = leaf
    while node and pins.least_size[node] != size:
        pins.least_size[node] = size
        size = min(size, pins.least_size[node ^ 1])
        node >>= 1
