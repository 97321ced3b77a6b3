"""Attempts to pack one region within a capacity: the Python side of `backtracking`."""

from collections.abc import Callable
from itertools import cycle
from typing import NamedTuple

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.planning.packers import rankings
from onert_backend.planning.packers.regions import Region
from onert_backend.planning.search.backtracking import PAUSED, advance
from onert_backend.planning.search.state import Guide, index_sections, opening_of
from onert_backend.planning.sections import Buffers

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

# Work is counted in about the time of one array access in the kernel.
_SLICE_WORK = 2_000_000
_ATTEMPT_WORK = 20_000
_SET_UP_WORK = 100_000
_SET_UP_WORK_PER_ENTRY = 15


class Attempt(NamedTuple):
    """How one attempt ended."""

    outcome: int  # one of those in `backtracking`
    offsets: Int64Array  # valid only if that is SOLVED
    work: int


def is_searchable(region: Region) -> bool:
    """Return whether a region is small enough to search."""
    return len(region.members) <= MAX_BUFFERS and _index_entries(region) <= _MAX_INDEX


def set_up_work(region: Region) -> int:
    """Return the work that it takes to make a region's Attempts."""
    return _SET_UP_WORK + _SET_UP_WORK_PER_ENTRY * _index_entries(region)


def _index_entries(region: Region) -> int:
    return int((region.buffers.end - region.buffers.start).sum())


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
        self._index = index_sections(buffers)
        self._opening = opening_of(region, self._index)
        self._scores = cycle([ranking(buffers, region.lifetimes) for ranking in _RANKINGS])
        self._failures = np.ones(buffers.sections)
        self._noise = np.random.PCG64(0)

        sections = self._opening.sections[:-1]
        self.floor = int((sections["floor"] + sections["remaining"] - self._index.overhang).max())
        self.grain = _grain(buffers, self._opening.buffers["low"])

    def attempt(self, capacity: int, length: int) -> Attempt:
        """Search for `length` units of steps, within a capacity of at least `floor`."""
        max_steps = length * max(_STEPS_PER_BUFFER * len(self._buffers.size), _MIN_STEPS)
        state, guide = self._opening.new_state(max_steps), self._next_guide(capacity)

        outcome, work = PAUSED, 0
        may_go_on = self._spend(_ATTEMPT_WORK)
        while outcome == PAUSED and may_go_on:
            pause_at = work + _SLICE_WORK
            outcome = advance(self._buffers, self._index, state, guide, max_steps, pause_at)
            work_before, work = work, int(state.counters["work"][0])
            may_go_on = self._spend(work - work_before)
        return Attempt(outcome, state.offsets, work + _ATTEMPT_WORK)

    def _next_guide(self, capacity: int) -> Guide:
        """Shake the next ranking's scores, and let the earlier attempts' failures fade."""
        fractions = rankings.fractions(self._noise, len(self._buffers.size))
        priority = next(self._scores) * (1 + _NOISE * fractions)
        self._failures = 1 + (self._failures - 1) * _FAILURES_KEPT
        return Guide(capacity, priority, self._failures)


def _grain(buffers: Buffers, lows: Int64Array) -> int:
    """Return a number that divides every offset and top that stacking from `lows` can give."""
    grain = np.gcd.reduce(np.append(buffers.size, lows))
    needs_padding = (grain % buffers.alignment).any()
    if needs_padding:
        grain = np.gcd.reduce(buffers.alignment[buffers.alignment > 1], initial=grain)
    return int(grain)
