"""Attempts to pack one region within a capacity: the Python side of `backtracking`."""

from collections.abc import Callable
from itertools import cycle
from typing import NamedTuple

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.planning.packers import rankings
from onert_backend.planning.packers.regions import PlanRegion
from onert_backend.planning.search.backtracking import PAUSED, advance
from onert_backend.planning.search.state import InitialState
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


def is_searchable(region: PlanRegion) -> bool:
    """Return whether a region is small enough to search."""
    return len(region.members) <= MAX_BUFFERS and _index_entries(region) <= _MAX_INDEX


def set_up_work(region: PlanRegion) -> int:
    """Return the work that it takes to make a region's Attempts."""
    return _SET_UP_WORK + _SET_UP_WORK_PER_ENTRY * _index_entries(region)


def _index_entries(region: PlanRegion) -> int:
    return int((region.buffers.end - region.buffers.start).sum())


class Attempts:
    """Searches one region again and again, each time in another order.

    Args:
        spend: Takes the work just done, and returns whether to go on.

    Attributes:
        floor: No packing of the region is lower than this.
        granularity: The height of every packing searched is a multiple of this.
    """

    def __init__(self, region: PlanRegion, spend: Callable[[int], bool]) -> None:
        buffers = region.buffers
        self._buffers = buffers
        self._spend = spend
        self._initial = InitialState(region)
        self._scores = cycle([ranking(buffers, region.lifetimes) for ranking in _RANKINGS])
        self._failures = np.ones(buffers.sections)
        self._noise = np.random.PCG64(0)

        sections = self._initial.sections[:-1]
        needed = sections["remaining"] - self._initial.index.overhang
        self.floor = int((sections["floor"] + needed).max())
        self.granularity = _granularity(buffers, self._initial.buffers["min_offset"])

    def attempt(self, capacity: int, length: int) -> Attempt:
        """Search for `length` units of steps, within a capacity of at least `floor`."""
        count = len(self._buffers.size)
        max_steps = length * max(_STEPS_PER_BUFFER * count, _MIN_STEPS)
        priority = next(self._scores) * (1 + _NOISE * rankings.fractions(self._noise, count))
        self._failures = 1 + (self._failures - 1) * _FAILURES_KEPT
        state = self._initial.start(capacity, priority, self._failures, max_steps)

        outcome = PAUSED
        work = 0
        may_go_on = self._spend(_ATTEMPT_WORK)
        while outcome == PAUSED and may_go_on:
            pause_at = work + _SLICE_WORK
            outcome = advance(self._buffers, self._initial.index, state, max_steps, pause_at)
            slice_work = int(state.counters["work"][0]) - work
            work += slice_work
            may_go_on = self._spend(slice_work)
        return Attempt(outcome, state.offsets, work + _ATTEMPT_WORK)


def _granularity(buffers: Buffers, starts: Int64Array) -> int:
    """Return a number that divides every offset and top that stacking from `starts` can give."""
    divisor = np.gcd.reduce(np.append(buffers.size, starts))
    needs_padding = (divisor % buffers.alignment).any()
    if needs_padding:
        divisor = np.gcd.reduce(buffers.alignment[buffers.alignment > 1], initial=divisor)
    return int(divisor)
