"""Placing buffers when outputs may overlap their inputs.

Along a chain of such operators each output slides a little further down, until one has to jump
back to the top. So buffers are placed in order of birth, each at an end of a gap: as high as it can
go, which leaves most room to slide, or as low, which leaves most room to jump.
"""

from collections.abc import Iterable, Iterator

from onert_backend._values import Int64Array
from onert_backend.planning.overlaps import Overlap
from onert_backend.planning.problem import Problem

_STEPS_PER_CAPACITY = 20_000
_STEPS_PER_BUFFER = 4

_Live = tuple[tuple[int, int], ...]  # buffers and their offsets


def slide(
    problem: Problem, overlaps: Iterable[Overlap], offsets: Int64Array, grain: int
) -> list[int]:
    """Return offsets no higher than these. All sizes and distances are multiples of `grain`."""
    best, placer = offsets.tolist(), _Placer(problem, overlaps)
    low = int(problem.size.max(initial=0))
    high = int((offsets + problem.size).max(initial=0))
    while low < high:
        capacity = (low + high) // 2 // grain * grain
        if found := placer.fit(capacity):
            best, high = found, int((found + problem.size).max())
        else:
            low = capacity + grain
    return best


class _Placer:
    def __init__(self, problem: Problem, overlaps: Iterable[Overlap]) -> None:
        self._lower, self._upper = problem.lower.tolist(), problem.upper.tolist()
        self._size = problem.size.tolist()
        solid = (buffer for buffer, size in enumerate(self._size) if size)
        self._order = sorted(solid, key=lambda buffer: (self._lower[buffer], -self._size[buffer]))
        self._distance = {
            (output, source): min(distance, self._size[output])
            for output, source, distance in overlaps
        }

    def fit(self, capacity: int) -> list[int] | None:
        """Search depth first, never entering the same placement of live buffers twice."""
        offsets, order = [0] * len(self._size), self._order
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
            now = self._lower[following]
            live = tuple(pair for pair in (*live, (buffer, offset)) if self._upper[pair[0]] > now)
            if (following, live) not in seen:
                seen.add((following, live))
                stack.append((live, self._choices(following, live, capacity)))
        return None

    def _choices(self, buffer: int, live: _Live, capacity: int) -> Iterator[int]:
        """Return the lowest and the highest offset in each gap, the highest first."""
        size = self._size[buffer]
        barred = sorted(
            (at - self._distance.get((buffer, other), size), at + self._size[other])
            for other, at in live
        )
        ends, low = set(), 0
        for last, following in (*barred, (capacity, capacity)):
            if low <= (high := min(last, capacity - size)):
                ends |= {low, high}
            low = max(low, following)
        return iter(sorted(ends, reverse=True))
