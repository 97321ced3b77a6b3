"""Placing buffers that may overlap the input that they are made from.

Along a chain of such operators each output slides a little further down, until one has to jump
back to the top. So buffers are placed in order of birth, each at an end of a gap: as high as it can
go, which leaves most room to slide, or as low, which leaves most room to jump.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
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
    """A buffer at its addresses."""

    buffer: int
    upper: int
    start: int
    end: int


_Live: TypeAlias = tuple[_Placed, ...]


def slide(
    buffers: Sequence[Part],
    leads: Iterable[Lead],
    offsets: list[int],
    grain: int,
    is_over: Callable[[int], bool],
) -> list[int]:
    """Return offsets no higher than these. Every size and distance is a multiple of `grain`.

    Args:
        is_over: Is told the best height so far, and says whether to stop there.
    """
    placer = _Placer(buffers, leads)
    best, low, high = offsets, max(placer.sizes, default=0), placer.height(offsets)
    if placer.floor() >= high:
        return best
    while low < high and not is_over(high):
        capacity = (low + high) // 2 // grain * grain
        if found := placer.fit(capacity):
            best, high = found, placer.height(found)
        else:
            low = capacity + grain
    return best


class _Placer:
    def __init__(self, buffers: Sequence[Part], leads: Iterable[Lead]) -> None:
        self._births = [buffer.lower for buffer in buffers]
        self._deaths = [buffer.upper for buffer in buffers]
        self.sizes = [buffer.end for buffer in buffers]
        solid = (buffer for buffer, size in enumerate(self.sizes) if size)
        self._order = sorted(solid, key=lambda buffer: (self._births[buffer], -self.sizes[buffer]))
        self._distances = {
            (output, source): min(distance, self.sizes[output])
            for output, source, distance in leads
        }

    def height(self, offsets: list[int]) -> int:
        return max(map(sum, zip(offsets, self.sizes, strict=True)), default=0)

    def floor(self) -> int:
        """Return the most bytes live at once, less all that an output can share with its input."""
        changes = [0] * (max(self._deaths) + 1)
        for birth, death, size in zip(self._births, self._deaths, self.sizes, strict=True):
            changes[birth] += size
            changes[death] -= size
        live = list(accumulate(changes))
        for (output, source), distance in self._distances.items():
            live[self._births[output]] -= min(self.sizes[source], self.sizes[output] - distance)
        return max(live)

    def fit(self, capacity: int) -> list[int] | None:
        """Search depth first, never entering the same placement of live buffers twice."""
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
            placed = _Placed(buffer, self._deaths[buffer], offset, offset + self.sizes[buffer])
            live = tuple(part for part in (*live, placed) if part.upper > self._births[following])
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
