"""Attempts to pack one region within a capacity: the Python side of `backtracking`."""

from collections.abc import Callable

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.planning.packers import rankings
from onert_backend.planning.packers.regions import Region
from onert_backend.planning.search import backtracking
from onert_backend.planning.search.backtracking import FLOOR, LOW, LOWEST, PLACED, REMAINING
from onert_backend.planning.sections import FREE

# Each step scans every section, and the index lists each buffer in each of its sections.
MAX_BUFFERS = 4_000
_MAX_INDEX = 1_500_000

_RANKINGS = (
    rankings.by_area,
    rankings.by_size_and_pressure,
    rankings.by_size_and_sections,
    rankings.by_lifetime,
)
_NOISE = 0.8  # A priority is scaled by up to this much more.
_FAILURES_KEPT = 0.5  # from one attempt to the next
_STEPS_PER_BUFFER = 4
_MIN_STEPS = 1_000
_TRAIL_LENGTH = 4_000_000

# Work is counted in about the time of one array access in the kernel.
_SLICE_WORK = 2_000_000
_ATTEMPT_WORK = 20_000
_SET_UP_WORK = 100_000
_SET_UP_WORK_PER_ENTRY = 15


def is_searchable(region: Region) -> bool:
    """Return whether a region is small enough to search."""
    buffers = region.buffers
    return len(buffers.size) <= MAX_BUFFERS and (buffers.end - buffers.start).sum() <= _MAX_INDEX


def set_up_work(region: Region) -> int:
    """Return the work that it takes to make a region's Attempts."""
    return _SET_UP_WORK + _SET_UP_WORK_PER_ENTRY * int(
        (region.buffers.end - region.buffers.start).sum()
    )


class Attempts:
    """Searches one region again and again, each time in another order.

    Args:
        spend: Takes the work just done, and returns whether to go on.

    Attributes:
        floor: No packing of the region is lower than this.
        grain: The height of every packing searched is a multiple of this.
    """

    def __init__(self, region: Region, spend: Callable[[int], bool]) -> None:
        self._buffers = buffers = region.buffers
        self._spend = spend
        self._index = index = _index(region)
        self._start = _first_cells(region, index)
        self._scores = [ranking(buffers, region.lifetimes) for ranking in _RANKINGS]
        self._failures = np.ones(buffers.sections)
        self._noise = np.random.PCG64(0)  # Its raw bits are promised never to change.
        self._count = 0

        sections = self._start[:, : buffers.sections]
        self.floor = int((sections[FLOOR] + sections[REMAINING] - index.overhang).max())
        grain = np.gcd.reduce(np.append(buffers.size, self._start[LOW, : len(buffers.size)]))
        if (grain % buffers.alignment).any():
            grain = np.gcd.reduce(buffers.alignment[buffers.alignment > 1], initial=grain)
        self.grain = int(grain)

    def attempt(self, capacity: int, length: int) -> tuple[int, Int64Array, int]:
        """Search for `length` units of steps, within a capacity of at least `floor`.

        Return the outcome, the offsets if that is SOLVED, and the work that it took.
        """
        count = len(self._buffers.size)
        max_steps = length * max(_STEPS_PER_BUFFER * count, _MIN_STEPS)
        state = backtracking.State(
            cells=self._start.copy(),
            trail=np.empty((min(_TRAIL_LENGTH, 64 * self._start.size * count), 3), np.int64),
            decisions=np.empty(min(max_steps, 256 * count), backtracking.DECISION),
            counters=np.zeros(1, backtracking.COUNTERS),
            candidates=np.zeros(self._buffers.sections + 1, np.int64),
            offsets=np.empty(count, np.int64),
        )
        noise = 1 + _NOISE * (self._noise.random_raw(count) / 2**64)
        self._failures = 1 + (self._failures - 1) * _FAILURES_KEPT
        priority = self._scores[self._count % len(self._scores)] * noise
        guide = backtracking.Guide(capacity, priority, self._failures)
        self._count += 1

        outcome, work, going = backtracking.PAUSED, 0, self._spend(_ATTEMPT_WORK)
        while outcome == backtracking.PAUSED and going:
            outcome = backtracking.advance(
                self._buffers, self._index, state, guide, max_steps, work + _SLICE_WORK
            )
            before, work = work, int(state.counters["work"][0])
            going = self._spend(work - before)
        return outcome, state.offsets, work + _ATTEMPT_WORK


def _index(region: Region) -> backtracking.Index:
    buffers = region.buffers
    lengths, edges = buffers.end - buffers.start, np.arange(buffers.sections + 1)
    # Short buffers come first: they are the likeliest to lie on a floor, which ends a scan.
    short_first = np.argsort(lengths, kind="stable")
    lengths = lengths[short_first]
    shift = buffers.start[short_first] - (np.cumsum(lengths) - lengths)
    section = np.arange(lengths.sum()) + np.repeat(shift, lengths)
    by_section = np.argsort(
        section.astype(np.uint32 if edges[-1] >> 16 else np.uint16), kind="stable"
    )
    live = np.repeat(short_first, lengths)[by_section]
    first = np.searchsorted(section[by_section], edges)

    padding = -buffers.size % np.gcd.reduce(buffers.alignment)
    overhang = np.maximum.reduceat(padding[live], first[:-1])
    born = np.searchsorted(buffers.start, edges)
    return backtracking.Index(born, first, live, buffers.size + padding, overhang)


def _first_cells(region: Region, index: backtracking.Index) -> Int64Array:
    """Return the state with nothing placed: each buffer rests on the ground, or on its pin."""
    buffers = region.buffers
    spans = np.column_stack((buffers.start, buffers.end)).ravel()
    ground = np.maximum.reduceat(np.append(region.ground, 0), spans)[::2]
    low = np.where(buffers.pin == FREE, ground + -ground % buffers.alignment, buffers.pin)
    from_floor = np.argsort(low, kind="stable")
    lowest = from_floor[np.minimum.reduceat(np.argsort(from_floor)[index.live], index.first[:-1])]

    cells = np.zeros((5, max(len(low), buffers.sections + 1)), np.int64)
    cells[LOW, : len(low)] = low
    cells[FLOOR, : buffers.sections + 1] = np.append(low[lowest], PLACED)
    cells[REMAINING, : buffers.sections] = buffers.load(index.padded)
    cells[LOWEST, : buffers.sections] = lowest
    return cells
