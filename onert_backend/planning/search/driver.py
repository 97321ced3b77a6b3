"""Lowering greedy's plan by search, with no capacity to guess.

The search always works on the highest independent part. It makes many short attempts, since an
early mistake is cheaper to restart from than to undo. It spreads them over several capacities,
because a tight one is often solved sooner than a loose one: running out of steps proves nothing.
"""

import heapq
import time
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.planning.budget import Budget, Progress
from onert_backend.planning.packers import regions
from onert_backend.planning.packers.regions import Region
from onert_backend.planning.search.attempts import MAX_BUFFERS, Attempts, is_searchable, set_up_work
from onert_backend.planning.search.backtracking import EXHAUSTED, SOLVED
from onert_backend.planning.search.reranking import repackings
from onert_backend.planning.sections import Timeline

# The default budget, in units of work. A small problem that takes long is rarely worth it.
_MAX_WORK = 800_000_000
_MAX_WORK_PER_BUFFER = 4_000_000
_WORK_PER_SECOND = 200_000_000  # only to judge whether setting up would pass a time limit
_SPLITTING_WORK_PER_BUFFER = 300
_SPLITTING_WORK_PER_PART = 15_000
_SPLITTING_UNTIL = 0.7  # of the budget

# Where to aim, from the lowest capacity still possible (0) to the highest of any use (1).
_RUNGS = tuple(map(Fraction, ("0", "1/2", "3/4", "7/8", "15/16", "1")))

# How the rungs share the work. Most problems reach their bound, and soon if at all.
_EARLY_WORK = 80_000_000
_EARLY_SHARES = (24, 2, 1, 1, 1, 1)
_LATER_SHARES = (1, 2, 2, 2, 2, 1)
_FITTING_SHARES = (2, 1, 1, 1, 1, 6)
_FITTING_UNTIL = 0.9  # of the budget. The rest lowers the plan that the user gets instead.

_CONE_MARGIN = 16

# Reranking packs all the buffers each time, so it is of no use if only a few packings are paid for.
_RERANK_PINS_FROM = 200  # buffers. Backtracking alone does well on fewer.
_RERANK_UP_TO = 50_000
_RERANK_SHARE = 0.5  # of the budget
_MAX_PACKINGS = 1_000
_CLOSE_ENOUGH = 1 / 500  # over the floor. To gain less is not worth a second that nobody offered.


def search(
    timeline: Timeline, offsets: Int64Array, floor: int, budget: Budget, spent: int
) -> tuple[Int64Array, int]:
    """Return offsets no higher than these, and a size that no plan is proven to go below.

    Args:
        spent: The work that these offsets took, which comes out of the default budget.
    """
    max_work = min(_MAX_WORK - spent, _MAX_WORK_PER_BUFFER * len(offsets))
    if max_work <= 0 and budget.time_limit is None:
        return offsets, floor
    run = _Search(timeline, offsets.copy(), floor, budget, max_work)
    run.lower()
    return run.offsets, run.floor


@dataclass
class _Rung:
    """One place on a part's ladder, and what has been spent there."""

    place: Fraction  # one of _RUNGS
    attempts: int = 0
    work: float = 0  # divided by its share


class _Ladder(NamedTuple):
    """The capacities worth aiming at, and how the rungs share the work."""

    low: int
    high: int
    shares: tuple[int, ...]

    def capacity(self, rung: _Rung, grain: int) -> int:
        """Return the multiple of `grain` that a rung aims at."""
        low, high = self.low // grain, self.high // grain
        return (low + int(rung.place * (high - low))) * grain


class _Part:
    """A region that can be packed by itself.

    An exact one is an independent part of the problem, so what cannot be done for it is a proof.
    """

    def __init__(self, height: int, region: Region, *, exact: bool) -> None:
        self.height, self.region, self.exact = height, region, exact
        self.attempts: Attempts | None = None
        self.floor = 0
        self.rungs = [_Rung(place) for place in _RUNGS]

    def __lt__(self, other: "_Part") -> bool:
        return self.height > other.height  # The heap then gives the highest.


class _Search:
    def __init__(
        self, timeline: Timeline, offsets: Int64Array, floor: int, budget: Budget, max_work: int
    ) -> None:
        self.offsets, self.floor = offsets, floor
        self._timeline, self._budget = timeline, budget
        self._size = timeline.buffers.height(offsets)
        self._goal = max(floor, budget.capacity or 0)  # Lowering a part below this gains nothing.
        self._started = time.perf_counter()
        self._work, self._max_work = 0, max_work
        self._stopped = False

    def lower(self) -> None:
        """Lower the plan until it is low enough or cannot be, or the budget is spent."""
        has_pins = self._timeline.buffers.has_pins()
        if has_pins and len(self.offsets) >= _RERANK_PINS_FROM:
            self._rerank()
            self._backtrack()
        else:
            self._backtrack()
            if not is_searchable(regions.whole(self._timeline)):
                self._rerank()

    def _rerank(self) -> None:
        """Pack all the buffers in other orders, with a share of the budget."""
        buffers = self._timeline.buffers
        self._size = buffers.height(self.offsets)
        if not self._is_worth_reranking():
            return
        target = max(self.floor, self._budget.capacity or 0)
        until = self._used() + _RERANK_SHARE

        def spend(work: int) -> bool:
            return self._spend(work) and self._used() < until

        part = buffers.parts()
        packings = repackings(regions.whole(self._timeline), self.floor, spend)
        for packing in islice(packings, _MAX_PACKINGS):
            self.offsets = regions.lower_of(buffers, part, self.offsets, packing)
            self._size = buffers.height(self.offsets)
            if self._size <= target:
                return

    def _is_worth_reranking(self) -> bool:
        capacity = self._budget.capacity
        if self._stopped or len(self.offsets) > _RERANK_UP_TO:
            return False
        if capacity is not None:
            return self.floor <= capacity < self._size
        tolerance = _CLOSE_ENOUGH if self._budget.time_limit is None else 0
        return self._size - self.floor > tolerance * self.floor

    def _backtrack(self) -> None:
        """Work on the highest part for as long as that can gain anything."""
        if self._size <= self._goal:
            return
        if not self._prepay(_SPLITTING_WORK_PER_BUFFER * len(self.offsets)):
            return
        heap = list(self._split(regions.whole(self._timeline), exact=True))
        heapq.heapify(heap)
        while heap and heap[0].height > self._goal and not self._stopped:
            part = heapq.heappop(heap)
            self._size = part.height
            if not self._work_on(part):
                return
            heapq.heappush(heap, part)

    def _split(self, region: Region, *, exact: bool) -> Iterator[_Part]:
        """Yield searchable parts, whose members are positions in the timeline.

        Of a part that is too large, take the cone of what is too high, or else just its summit.
        """
        for height, part in regions.parts(region, self.offsets[region.members]):
            if height <= self._goal:
                return
            if not self._spend(_SPLITTING_WORK_PER_PART) or self._used() > _SPLITTING_UNTIL:
                self._goal = height  # The parts from here down stay as they are.
                return
            part = part._replace(members=region.members[part.members])
            if is_searchable(part):
                yield _Part(height, part, exact=exact)
            else:
                yield from self._split(self._narrowed(part, cone=exact), exact=False)

    def _narrowed(self, part: Region, *, cone: bool) -> Region:
        offsets = self.offsets[part.members]
        if cone:
            inner = regions.cone(part, offsets, self._goal, _CONE_MARGIN)
        else:
            inner = regions.summit(part, offsets, min(MAX_BUFFERS, len(offsets)) // 2)
            staying_tops = np.delete(offsets + part.buffers.size, inner.members)
            self._goal = max(self._goal, int(staying_tops.max()))
        return inner._replace(members=part.members[inner.members])

    def _work_on(self, part: _Part) -> bool:
        """Make one attempt on a part. Return False if there is nothing more to gain."""
        if part.attempts is None:
            if not self._prepay(set_up_work(part.region)):
                return False
            part.attempts = Attempts(part.region, self._spend)
            return self._raise_floor(part, part.attempts.floor)

        ladder, grain = self._ladder(part), part.attempts.grain
        rung = min(part.rungs, key=lambda rung: rung.work)
        aim = ladder.capacity(rung, grain)

        rung.attempts += 1
        outcome, offsets, work = part.attempts.attempt(aim, _luby(rung.attempts))
        rung.work += work / ladder.shares[_RUNGS.index(rung.place)]
        if outcome == SOLVED:
            self.offsets[part.region.members] = offsets
            part.height = part.region.buffers.height(offsets)
        floor = aim + grain if outcome == EXHAUSTED else part.floor
        return self._raise_floor(part, floor)

    def _ladder(self, part: _Part) -> _Ladder:
        """Aim within the user's capacity while there is hope, and else below the part's height."""
        capacity = self._budget.capacity
        may_fit = capacity is not None and part.floor <= capacity
        if may_fit and self._used() < _FITTING_UNTIL:
            return _Ladder(max(self.floor, part.floor), self._goal, _FITTING_SHARES)
        shares = _EARLY_SHARES if self._work < _EARLY_WORK else _LATER_SHARES
        return _Ladder(max(self._goal, part.floor), part.height - 1, shares)

    def _raise_floor(self, part: _Part, floor: int) -> bool:
        """Note how low a part cannot go. Return False if that proves the capacity too small."""
        part.floor = floor
        self._goal = max(self._goal, floor)
        if part.exact:
            self.floor = max(self.floor, floor)
        return self._budget.capacity is None or self.floor <= self._budget.capacity

    def _used(self) -> float:
        """Return the share of the budget that is spent."""
        if self._budget.time_limit is None:
            return self._work / self._max_work
        elapsed = time.perf_counter() - self._started
        return elapsed / self._budget.time_limit if self._budget.time_limit else 1

    def _prepay(self, work: int) -> bool:
        """Spend work that cannot be paused, unless it would pass the budget."""
        limit = self._budget.time_limit
        whole = self._max_work if limit is None else limit * _WORK_PER_SECOND
        affordable = work < whole and self._used() + work / whole < 1
        return affordable and self._spend(work)

    def _spend(self, work: int) -> bool:
        """Count work, tell the user, and return whether to go on."""
        if self._stopped:
            return False
        self._work += work
        used, report = min(self._used(), 1), self._budget.progress
        asked_to_stop = report and report(Progress(size=self._size, floor=self.floor, used=used))
        if asked_to_stop or used == 1:
            self._stopped = True
        return not self._stopped


def _luby(term: int) -> int:
    """Return a term, from 1, of the sequence 1 1 2 1 1 2 4 1 1 2 1 1 2 4 8."""
    # Term 2**k - 1 is 2**(k - 1), and after it the sequence starts again.
    while (term + 1).bit_count() > 1:
        last_peak = (1 << (term.bit_length() - 1)) - 1
        term -= last_peak
    return (term + 1) // 2
