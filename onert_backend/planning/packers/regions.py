"""Lifting a region out of a plan, so that it can be packed again while the rest stays.

A plan is usually too high in only a few places. The region around them is a *cone*: the buffers
that live there, and every buffer that lies above one already taken. Nothing that stays is above
anything taken, so what stays is just uneven ground to pack on.

Here `offsets` are always those of the whole timeline.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onert_backend._values import Int64Array
from onert_backend.jit import kernel
from onert_backend.planning.sections import FREE, Buffers, ProblemTimeline


class PlanRegion(NamedTuple):
    """Buffers to pack, over just the sections that they live in."""

    members: Int64Array  # where each is in the timeline
    buffers: Buffers
    lifetimes: NDArray[np.float64]
    ground: Int64Array  # the height of what stays, in each section

    def tops(self, offsets: Int64Array) -> Int64Array:
        """Return the address at which each member ends."""
        return offsets[self.members] + self.buffers.size


def whole(timeline: ProblemTimeline) -> PlanRegion:
    """Return all the buffers, on level ground."""
    buffers = timeline.buffers
    ground = np.zeros(buffers.sections, np.int64)
    return PlanRegion(np.arange(len(buffers.size)), buffers, timeline.lifetimes, ground)


def unpinned(timeline: ProblemTimeline) -> PlanRegion:
    """Return the unpinned buffers, on top of the pinned ones."""
    is_free = timeline.buffers.pin == FREE
    if is_free.all():
        return whole(timeline)
    return _lift(whole(timeline), timeline.buffers.pin, is_free)


def topmost(region: PlanRegion, offsets: Int64Array, count: int) -> tuple[PlanRegion, int]:
    """Return the `count` buffers that reach highest, and the height of those that stay."""
    tops = region.tops(offsets)
    taken = np.zeros(len(tops), np.bool_)
    taken[np.argsort(tops, kind="stable")[-count:]] = True
    return _lift(region, offsets, taken), int(tops[~taken].max())


def parts(region: PlanRegion, offsets: Int64Array) -> Iterator[tuple[int, PlanRegion]]:
    """Yield the independent parts of a region with their heights, the highest first."""
    # The buffers are in order of birth, so those of one part are neighbours.
    edges = np.flatnonzero(np.diff(region.buffers.parts(), prepend=-1, append=-1))
    heights = np.maximum.reduceat(region.tops(offsets), edges[:-1])
    for k in np.argsort(-heights, kind="stable"):
        own = np.arange(edges[k], edges[k + 1])
        part = region.buffers.take(own)
        first, last = int(part.start[0]), int(part.end.max())
        part = part._replace(start=part.start - first, end=part.end - first, sections=last - first)
        ground = region.ground[first:last]
        yield int(heights[k]), PlanRegion(region.members[own], part, region.lifetimes[own], ground)


def lower_of(buffers: Buffers, part: Int64Array, old: Int64Array, new: Int64Array) -> Int64Array:
    """Return the lower of two packings for each independent part, as `part` numbers them."""
    old_heights, new_heights = np.zeros((2, part.max() + 1), np.int64)
    np.maximum.at(old_heights, part, old + buffers.size)
    np.maximum.at(new_heights, part, new + buffers.size)
    is_lower = new_heights < old_heights
    return np.where(is_lower[part], new, old)


def cone(region: PlanRegion, offsets: Int64Array, height: int, margin: int) -> PlanRegion:
    """Return the cone of the buffers that reach above `height`, and of `margin` on each side."""
    too_high = region.tops(offsets) > height
    window = 2 * margin + 1
    running_count = np.cumsum(np.pad(too_high, (margin + 1, margin)))
    taken = running_count[window:] > running_count[:-window]

    # The buffers to start from go first, so that the cone is as deep as the plan under them.
    order = np.append(np.flatnonzero(taken), np.argsort(offsets[region.members]))
    latest_end = np.zeros(region.buffers.sections + 1, np.int64)
    _take_those_that_meet(region.buffers, order, latest_end, taken)
    return _lift(region, offsets, taken)


@kernel
def _take_those_that_meet(
    buffers: Buffers, order: Int64Array, latest_end: Int64Array, taken: NDArray[np.bool_]
) -> None:
    """Go through `order`, and take each buffer that meets a taken one before it.

    `latest_end` is a Fenwick tree over the starts, of the latest end among the taken buffers.
    """
    for buffer in order:
        start, end = buffers.start[buffer], buffers.end[buffer]
        node = end
        while node and not taken[buffer]:
            taken[buffer] = latest_end[node] > start
            node &= node - 1
        node = start + 1
        while taken[buffer] and node < len(latest_end) and latest_end[node] < end:
            latest_end[node] = end
            node += node & -node


def _lift(region: PlanRegion, offsets: Int64Array, taken: NDArray[np.bool_]) -> PlanRegion:
    """Return the taken buffers as a region, whose ground is the top of those that stay."""
    # Drop the sections in which nothing is taken.
    in_use = region.buffers.load(taken.astype(np.int64)) > 0
    renumbered = np.append(0, np.cumsum(in_use))
    start, end = renumbered[region.buffers.start], renumbered[region.buffers.end]
    narrowed = region.buffers._replace(start=start, end=end, sections=int(renumbered[-1]))

    under = np.flatnonzero(~taken & (start < end))  # The others that stay have no section left.
    ground = _highest(narrowed.take(under), region.tops(offsets)[under])
    ground = np.maximum(ground, region.ground[in_use])
    own = np.flatnonzero(taken)
    return PlanRegion(region.members[own], narrowed.take(own), region.lifetimes[own], ground)


def _highest(buffers: Buffers, tops: Int64Array) -> Int64Array:
    """Return the highest top in each section, by a sparse table in reverse.

    Two windows of a power of two cover each lifetime. Each window hands its top to its halves.
    """
    _, bit_length = np.frexp(buffers.end - buffers.start)
    highest = np.zeros(buffers.sections, np.int64)  # over the window that starts at each section
    for level in reversed(range(bit_length.max(initial=0))):
        width = 1 << level
        highest[width:] = np.maximum(highest[width:], highest[:-width])
        chosen = np.flatnonzero(bit_length == level + 1)
        np.maximum.at(highest, buffers.start[chosen], tops[chosen])
        np.maximum.at(highest, buffers.end[chosen] - width, tops[chosen])
    return highest
