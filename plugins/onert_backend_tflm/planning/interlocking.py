"""Placing buffers that overlap their inputs or die a part at a time, as rigid shapes.

Invariants:

1. For each two shapes, some differences of their offsets are barred. That is all that the search
   knows of them.
2. The buffers before `placed` in the order have offsets that break no bar between them.
3. Nothing here is trusted. The verifier proves the result from the model's own steps.

The search places the buffers in order, each as low or as high as it can go. One that finds no room
moves forward in the order, or it or a neighbour changes sides. By (2), the search can go on from
the first place that changed.

Importing this module loads Numba.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onert_backend.jit import kernel, step
from onert_backend_tflm.builds import ALIGNMENT
from onert_backend_tflm.planning.silhouettes import Lead, Silhouette

_MAX_PAIRS = 2_000_000  # of parts that are live together
_EFFORT = 40_000_000  # the bars that are looked at for one capacity
_TRIES_PER_BUFFER = 200
_CLOSE_ENOUGH = 1 / 1000
_NO_ROOM = -1


class _Bars(NamedTuple):
    """A buffer's offset, less that of `other`, must not lie strictly between `low` and `high`."""

    first: NDArray[np.int64]  # by buffer: where its bars begin in the arrays below
    other: NDArray[np.int64]
    low: NDArray[np.int64]
    high: NDArray[np.int64]


class _Arrangement(NamedTuple):
    """The state of the search. All but `order` are by buffer."""

    order: NDArray[np.int64]
    rank: NDArray[np.int64]  # its place in the order
    goes_high: NDArray[np.bool_]
    size: NDArray[np.int64]
    offset: NDArray[np.int64]


def interlock(
    shapes: Sequence[Silhouette],
    leads: Sequence[Lead],
    offsets: list[int],
    is_over: Callable[[int], bool],
) -> list[int]:
    """Return offsets no higher than these. Every size and distance is a multiple of ALIGNMENT.

    Args:
        is_over: Is told the best height so far, and says whether to stop at the first gain.
    """
    bars = _bars(shapes, leads)
    if bars is None:
        return offsets
    layout = _first_layout(shapes)
    best = offsets
    high = int((layout.size + offsets).max())
    low = capacity = _floor(shapes, leads)
    while high - low > high * _CLOSE_ENOUGH:
        trial = deepcopy(layout)
        effort = min(_EFFORT, _TRIES_PER_BUFFER * len(shapes) * len(bars.other))
        if _search(bars, trial, capacity, effort):
            layout = trial
            best = trial.offset.tolist()
            high = capacity
        else:
            low = capacity + ALIGNMENT
        must_hurry = is_over(high)
        if must_hurry and best is not offsets:
            break
        # The answer is usually near the floor, and a failure costs far more than a success.
        capacity = (low + (high - low) // (2 if must_hurry else 4)) // ALIGNMENT * ALIGNMENT
    return best


def _floor(shapes: Sequence[Silhouette], leads: Sequence[Lead]) -> int:
    """Return the most bytes live at once, less all that an output could share with its input."""
    live = np.zeros(max(part.upper for shape in shapes for part in shape.parts), np.int64)
    for shape in shapes:
        for part in shape.parts:
            live[part.lower : part.upper] += part.end - part.start
    for output, source, distance in leads:
        birth = shapes[output].parts[0].lower
        size = shapes[output].parts[-1].end
        for part in shapes[source].parts:
            if part.upper == birth + 1:
                live[birth] -= max(0, min(part.end, size - distance) - part.start)
    return max(int(live.max()), *(shape.parts[-1].end for shape in shapes))


def _first_layout(shapes: Sequence[Silhouette]) -> _Arrangement:
    """Put what takes most room for longest first, and high if its low end dies first."""
    areas = [
        sum((part.end - part.start) * (part.upper - part.lower) for part in shape.parts)
        for shape in shapes
    ]
    order = np.argsort(-np.array(areas, float), kind="stable")
    goes_high = np.array([shape.parts[0].upper < shape.parts[-1].upper for shape in shapes])
    size = np.array([shape.parts[-1].end for shape in shapes], np.int64)
    return _Arrangement(order, np.argsort(order), goes_high, size, np.zeros_like(size))


def _bars(shapes: Sequence[Silhouette], leads: Sequence[Lead]) -> _Bars | None:
    """Return what keeps the shapes apart, or None if that is too much to search."""
    rows = [
        (*part, buffer, is_outline)
        for buffer, shape in enumerate(shapes)
        for is_outline, parts in enumerate((shape.parts, shape.outline))
        for part in parts
        if part.start < part.end
    ]
    lower, upper, start, end, owner, is_outline = np.array(sorted(rows), np.int64).T
    # Pair each part with those that are born after it and before its death.
    later = np.searchsorted(lower, upper) - np.arange(len(rows)) - 1
    if later.sum() > _MAX_PAIRS:
        return None
    elder = np.repeat(np.arange(len(rows)), later)
    younger = elder + 1 + np.arange(len(elder)) - np.repeat(np.cumsum(later) - later, later)

    is_scratch = np.array([shape.is_scratch for shape in shapes])[owner]
    are_parts = (is_outline[elder] | is_outline[younger]) == 0
    collide = (owner[elder] != owner[younger]) & (
        are_parts | is_scratch[elder] | is_scratch[younger]
    )
    elder, younger = elder[collide], younger[collide]
    low, high = start[elder] - end[younger], end[elder] - start[younger]

    source, distance = np.full((2, len(shapes)), -1)
    for lead in leads:
        source[lead.output] = lead.input
        distance[lead.output] = lead.distance
    may_slide = (source[owner[younger]] == owner[elder]) & (upper[elder] == lower[younger] + 1)
    low = np.where(may_slide, np.maximum(low, -distance[owner[younger]]), low)

    buffer = np.concatenate((owner[younger], owner[elder]))
    other = np.concatenate((owner[elder], owner[younger]))
    order = np.argsort(buffer, kind="stable")
    first = np.searchsorted(buffer[order], np.arange(len(shapes) + 1))
    lows, highs = np.concatenate((low, -high)), np.concatenate((high, -low))
    return _Bars(first, other[order], lows[order], highs[order])


@kernel
def _search(bars: _Bars, layout: _Arrangement, capacity: int, effort: int) -> bool:
    """Change the layout until every buffer has an offset within the capacity, or give up."""
    placed = 0
    chance = 1
    while placed < len(layout.order):
        buffer = layout.order[placed]
        neighbours = bars.first[buffer + 1] - bars.first[buffer]
        effort -= neighbours + 1
        layout.offset[buffer] = _room_for(bars, layout, buffer, capacity)
        if layout.offset[buffer] != _NO_ROOM:
            placed += 1
        elif effort < 0 or placed == 0:
            return False
        else:
            chance = chance * 48271 % 2147483647  # Lehmer's generator: the same on every machine
            placed = _shake(bars, layout, buffer, chance)
    return True


@step
def _room_for(bars: _Bars, layout: _Arrangement, buffer: int, capacity: int) -> int:
    """Return the free offset that is nearest to a buffer's side."""
    highest = capacity - layout.size[buffer]
    goes_high = layout.goes_high[buffer]
    offset = highest if goes_high else 0
    has_moved = True
    while has_moved and 0 <= offset <= highest:
        has_moved = False
        for bar in range(bars.first[buffer], bars.first[buffer + 1]):
            other = bars.other[bar]
            if layout.rank[other] < layout.rank[buffer]:
                low = layout.offset[other] + bars.low[bar]
                high = layout.offset[other] + bars.high[bar]
                if low < offset < high:
                    offset = low if goes_high else high
                    has_moved = True
    return offset if 0 <= offset <= highest else _NO_ROOM


@step
def _shake(bars: _Bars, layout: _Arrangement, buffer: int, chance: int) -> int:
    """Change something around a buffer that has no room. Return the first place that changed."""
    first, count = bars.first[buffer], bars.first[buffer + 1] - bars.first[buffer]
    move = chance % 4
    choice = chance // 4
    rival = buffer
    for k in range(count):  # Find a neighbour that is already placed.
        rival = bars.other[first + (choice + k) % count]
        if layout.rank[rival] < layout.rank[buffer]:
            break
    place = layout.rank[rival]
    if move == 0:
        layout.goes_high[rival] = not layout.goes_high[rival]
        return place
    if move == 1:
        layout.goes_high[buffer] = not layout.goes_high[buffer]
    for later in range(layout.rank[buffer], place, -1):
        layout.order[later] = layout.order[later - 1]
        layout.rank[layout.order[later]] = later
    layout.order[place] = buffer
    layout.rank[buffer] = place
    return place
