"""Lifting a part out of a plan, so that it can be packed again while the rest stays.

A plan is usually too high in only a few places. The region around them is a cone: the buffers
that live there, and every buffer that lies above one already taken. Nothing that stays is above
anything taken, so what stays is just uneven ground to pack on.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onert_backend._values import Int64Array
from onert_backend.jit import kernel, step
from onert_backend.planning.sections import FREE, Buffers, Timeline


class Region(NamedTuple):
    """Buffers to pack, over just the sections that they live in."""

    members: Int64Array  # where each is in the timeline or region that this one was taken from
    buffers: Buffers
    lifetimes: NDArray[np.float64]
    ground: Int64Array  # the height of what stays, in each section


class Marks(NamedTuple):
    """A growing set of sections."""

    next_clear: Int64Array  # a union-find that leads to the first unmarked section from here
    counts: Int64Array  # a Fenwick tree of the marked ones


def whole(timeline: Timeline) -> Region:
    """Return all the buffers, on level ground."""
    buffers = timeline.buffers
    ground = np.zeros(buffers.sections, np.int64)
    return Region(np.arange(len(buffers.size)), buffers, timeline.lifetimes, ground)


def unpinned(timeline: Timeline) -> Region:
    """Return the unpinned buffers, on top of the pinned ones."""
    free = timeline.buffers.pin == FREE
    if free.all():
        return whole(timeline)
    return _lift(whole(timeline), timeline.buffers.pin, free)


def summit(region: Region, offsets: Int64Array, count: int) -> Region:
    """Return the `count` buffers that reach highest."""
    taken = np.zeros(len(offsets), np.bool_)
    by_top = np.argsort(offsets + region.buffers.size, kind="stable")
    taken[by_top[-count:]] = True
    return _lift(region, offsets, taken)


def parts(region: Region, offsets: Int64Array) -> Iterator[tuple[int, Region]]:
    """Yield the independent parts of a region with their heights, the highest first."""
    buffers = region.buffers
    # The buffers are in order of birth, so those of one part are neighbours.
    edges = np.flatnonzero(np.diff(buffers.parts(), prepend=-1, append=-1))
    heights = np.maximum.reduceat(offsets + buffers.size, edges[:-1])
    for k in np.argsort(-heights, kind="stable"):
        members = np.arange(edges[k], edges[k + 1])
        part = buffers.take(members)
        first, last = int(part.start[0]), int(part.end.max())
        part = part._replace(start=part.start - first, end=part.end - first, sections=last - first)
        ground = region.ground[first:last]
        yield int(heights[k]), Region(members, part, region.lifetimes[members], ground)


def lower_of(buffers: Buffers, part: Int64Array, old: Int64Array, new: Int64Array) -> Int64Array:
    """Return the lower of two packings for each independent part, as `part` numbers them."""

    def part_heights(offsets: Int64Array) -> Int64Array:
        heights = np.zeros(part.max() + 1, np.int64)
        np.maximum.at(heights, part, offsets + buffers.size)
        return heights

    is_lower = part_heights(new) < part_heights(old)
    return np.where(is_lower[part], new, old)


def cone(region: Region, offsets: Int64Array, height: int, margin: int) -> Region:
    """Return the cone of the buffers that reach above `height`, and of `margin` on each side."""
    buffers = region.buffers
    too_high = offsets + buffers.size > height
    taken = _widened(too_high, margin)
    _take_upwards(buffers, np.argsort(offsets), _no_marks(buffers.sections), taken)
    return _lift(region, offsets, taken)


def _widened(chosen: NDArray[np.bool_], margin: int) -> NDArray[np.bool_]:
    """Choose also the `margin` entries on each side of a chosen one."""
    window = 2 * margin + 1
    running_count = np.cumsum(np.pad(chosen, (margin + 1, margin)))
    return running_count[window:] > running_count[:-window]


def _lift(region: Region, offsets: Int64Array, taken: NDArray[np.bool_]) -> Region:
    """Return the taken buffers as a region, whose ground is the top of those that stay."""
    buffers = region.buffers
    members, staying = np.flatnonzero(taken), np.flatnonzero(~taken)

    # Drop the sections in which nothing is taken.
    in_use = buffers.load(taken.astype(np.int64)) > 0
    renumbered = np.concatenate(([0], np.cumsum(in_use)))
    start, end = renumbered[buffers.start], renumbered[buffers.end]
    narrowed = buffers._replace(start=start, end=end, sections=int(renumbered[-1]))

    ground = np.zeros(narrowed.sections, np.int64)
    under = staying[start[staying] < end[staying]]  # The others have no section left.
    if len(under):
        from_top = under[np.argsort(-offsets[under])]
        _survey(narrowed, from_top, offsets, _no_marks(narrowed.sections), ground)
    ground = np.maximum(ground, region.ground[in_use])
    return Region(members, narrowed.take(members), region.lifetimes[members], ground)


def _no_marks(sections: int) -> Marks:
    return Marks(np.arange(sections + 1), np.zeros(sections + 1, np.int64))


@kernel
def _take_upwards(
    buffers: Buffers, from_floor: Int64Array, marks: Marks, taken: NDArray[np.bool_]
) -> None:
    """Add to `taken` the buffers that meet one of them in time, and all that lie above those."""
    for buffer in range(len(taken)):
        if taken[buffer]:
            _mark(marks, buffers.start[buffer], buffers.end[buffer])
    for buffer in from_floor:
        start, end = buffers.start[buffer], buffers.end[buffer]
        if _marked_before(marks, end) > _marked_before(marks, start):
            taken[buffer] = True
            _mark(marks, start, end)


@kernel
def _survey(
    buffers: Buffers, from_top: Int64Array, offsets: Int64Array, marks: Marks, ground: Int64Array
) -> None:
    """Set each section's ground to the top of the highest buffer in it."""
    for buffer in from_top:
        section = _first_clear(marks, buffers.start[buffer])
        while section < buffers.end[buffer]:
            ground[section] = offsets[buffer] + buffers.size[buffer]
            marks.next_clear[section] = section + 1
            section = _first_clear(marks, section)


@step
def _first_clear(marks: Marks, section: int) -> int:
    while marks.next_clear[section] != section:
        marks.next_clear[section] = marks.next_clear[marks.next_clear[section]]
        section = marks.next_clear[section]
    return section


@step
def _mark(marks: Marks, start: int, end: int) -> None:
    section = _first_clear(marks, start)
    while section < end:
        marks.next_clear[section] = section + 1
        _count_mark(marks, section)
        section = _first_clear(marks, section)


@step
def _count_mark(marks: Marks, section: int) -> None:
    node = section + 1
    while node < len(marks.counts):
        marks.counts[node] += 1
        node += node & -node


@step
def _marked_before(marks: Marks, section: int) -> int:
    count = 0
    while section:
        count += marks.counts[section]
        section &= section - 1
    return count
