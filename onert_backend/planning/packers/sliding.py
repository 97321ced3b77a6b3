"""Placing buffers that die a part at a time, or that may overlap the input they are made from.

Along a chain of such operators each output slides a little further down, until one has to jump
back to the top. So buffers are placed in order of birth, each at an end of a gap: as high as it can
go, which leaves most room to slide, or as low, which leaves most room to jump.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

_STEPS_PER_CAPACITY = 20_000
_STEPS_PER_BUFFER = 4


class Part(NamedTuple):
    """The bytes `[start, end)` of a buffer, which live over the times `[lower, upper)`."""

    lower: int
    upper: int
    start: int
    end: int


class Lead(NamedTuple):
    """A buffer may overlap another, if it starts at least `distance` below it."""

    output: int
    input: int
    distance: int


class _Placed(NamedTuple):
    """A part at its addresses."""

    buffer: int
    upper: int
    start: int
    end: int


_Live: TypeAlias = tuple[_Placed, ...]


def slide(
    shapes: Sequence[Sequence[Part]], leads: Iterable[Lead], offsets: list[int], grain: int
) -> list[int]:
    """Return offsets no higher than these.

    A buffer's parts are in order of address, and are all born together. Every size and distance is
    a multiple of `grain`.
    """
    placer = _Placer(shapes, leads)
    best, low, high = offsets, max(placer.sizes, default=0), placer.height(offsets)
    while low < high:
        capacity = (low + high) // 2 // grain * grain
        if found := placer.fit(capacity):
            best, high = found, placer.height(found)
        else:
            low = capacity + grain
    return best


class _Placer:
    def __init__(self, shapes: Sequence[Sequence[Part]], leads: Iterable[Lead]) -> None:
        self._shapes = shapes
        self._births = [parts[0].lower for parts in shapes]
        self.sizes = [parts[-1].end for parts in shapes]
        solid = (buffer for buffer, size in enumerate(self.sizes) if size)
        self._order = sorted(solid, key=lambda buffer: (self._births[buffer], -self.sizes[buffer]))
        self._distances = {
            (output, source): min(distance, self.sizes[output])
            for output, source, distance in leads
        }

    def height(self, offsets: list[int]) -> int:
        return max(map(sum, zip(offsets, self.sizes, strict=True)), default=0)

    def fit(self, capacity: int) -> list[int] | None:
        """Search depth first, never entering the same placement of live parts twice."""
        offsets, order = [0] * len(self.sizes), self._order
        seen: set[tuple[int, _Live]] = set()
        stack: list[tuple[_Live, Iterator[int]]] = [((), self._choices(order[0], (), capacity))]
        for _ in range(_STEPS_PER_CAPACITY + _STEPS_PER_BUFFER * len(order)):
            if not stack:
                break
            live, choices = stack[-1]
            buffer, offset = order[len(stack) - 1], next(choices, None)
            if offset is None:
                stack.pop()
                continue
            offsets[buffer] = offset
            if len(stack) == len(order):
                return offsets
            following = order[len(stack)]
            parts = (
                _Placed(buffer, part.upper, offset + part.start, offset + part.end)
                for part in self._shapes[buffer]
            )
            live = tuple(part for part in (*live, *parts) if part.upper > self._births[following])
            if (following, live) not in seen:
                seen.add((following, live))
                stack.append((live, self._choices(following, live, capacity)))
        return None

    def _choices(self, buffer: int, live: _Live, capacity: int) -> Iterator[int]:
        """Return the lowest and the highest offset in each gap, the highest first."""
        size = self.sizes[buffer]
        barred = sorted(
            (part.start - self._distances.get((buffer, part.buffer), size), part.end)
            for part in live
        )
        ends, low = set(), 0
        for last, following in (*barred, (capacity, capacity)):
            if low <= (high := min(last, capacity - size)):
                ends |= {low, high}
            low = max(low, following)
        return iter(sorted(ends, reverse=True))
