"""Lowering greedy's plan by search, with no capacity to guess.

The search makes many short attempts, since an early mistake is cheaper to restart from than to
undo. It spreads them over several capacities, because a tight one is often solved sooner than a
loose one.

1. The offsets are a safe plan at all times, and never get higher. So the search can stop anywhere.
2. The floor is proven. Only an independent part of the problem can raise it: a region that was cut
   out of a larger part might go lower if the rest moved. Running out of steps proves nothing.
3. Lowering a part below the goal gains nothing, since the plan is that high elsewhere, or is then
   good enough. So the search always works on the highest part.
4. With no time limit, every choice follows from counted work, and none from the clock.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import islice

from onert_backend._values import Int64Array
from onert_backend.planning.budget import Budget, Deadline, Progress
from onert_backend.planning.packers import regions
from onert_backend.planning.packers.regions import PlanRegion
from onert_backend.planning.search.attempts import MAX_BUFFERS, Attempts, is_searchable, set_up_work
from onert_backend.planning.search.backtracking import EXHAUSTED, SOLVED
from onert_backend.planning.search.reranking import repackings
from onert_backend.planning.sections import ProblemTimeline

# The default budget, in units of work. A small problem that takes long is rarely worth it.
_MAX_WORK = 800_000_000
_MAX_WORK_PER_BUFFER = 4_000_000
_WORK_PER_SECOND = 200_000_000  # only to judge whether setting up would pass a time limit
_SPLITTING_WORK_PER_BUFFER = 300
_SPLITTING_WORK_PER_PART = 15_000
_SPLITTING_UNTIL = 0.7  # of the budget

# Where to aim, from the lowest capacity still possible (0) to the highest of any use (1).
_LEVELS = tuple(map(Fraction, ("0", "1/2", "3/4", "7/8", "15/16", "1")))

# How the levels share the work. Most problems reach their bound, and soon if at all.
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
    timeline: ProblemTimeline, offsets: Int64Array, floor: int, budget: Budget, spent: int
) -> tuple[Int64Array, int]:
    """Return offsets no higher than these, and a size that no plan is proven to go below.

    Args:
        spent: The work that these offsets took, which comes out of the default budget.
    """
    max_work = min(_MAX_WORK - spent, _MAX_WORK_PER_BUFFER * len(offsets))
    if max_work <= 0 and budget.time_limit is None:
        return offsets, floor
    run = _PlanSearch(timeline, offsets.copy(), floor, budget, max_work)
    run.lower()
    return run.offsets, run.floor


@dataclass
class _SearchRegion:
    """A region that backtracking packs by itself, and what has been spent on it at each level."""

    height: int
    region: PlanRegion
    is_independent: bool
    attempts: Attempts | None = None
    floor: int = 0
    restarts: list[int] = field(default_factory=lambda: [0] * len(_LEVELS))
    work: list[float] = field(default_factory=lambda: [0] * len(_LEVELS))  # over the level's share

    def __lt__(self, other: "_SearchRegion") -> bool:
        return self.height > other.height  # The heap then gives the highest (3).


class _PlanSearch:
    def __init__(
        self,
        timeline: ProblemTimeline,
        offsets: Int64Array,
        floor: int,
        budget: Budget,
        max_work: int,
    ) -> None:
        self.offsets = offsets
        self.floor = floor
        self._whole = regions.whole(timeline)
        self._budget = budget
        self._deadline = Deadline(budget.time_limit, budget.progress)
        self._size = timeline.buffers.height(offsets)
        self._goal = max(floor, budget.capacity or 0)
        self._work = 0
        self._max_work = max_work
        self._stopped = False

    def lower(self) -> None:
        """Lower the plan until it is low enough or cannot be, or the budget is spent."""
        if self._whole.buffers.has_pins() and len(self.offsets) >= _RERANK_PINS_FROM:
            self._rerank()
            self._backtrack()
        else:
            self._backtrack()
            if not is_searchable(self._whole):
                self._rerank()

    def _rerank(self) -> None:
        """Pack all the buffers in other orders, with a share of the budget."""
        buffers = self._whole.buffers
        self._size = buffers.height(self.offsets)
        if not self._is_worth_reranking():
            return
        target = max(self.floor, self._budget.capacity or 0)
        until = self._used() + _RERANK_SHARE

        def spend(work: int) -> bool:
            return self._spend(work) and self._used() < until

        part = buffers.parts()
        packings = repackings(self._whole, self.floor, spend)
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
        heap = list(self._split(self._whole, is_independent=True))
        heapq.heapify(heap)
        while heap and heap[0].height > self._goal and not self._stopped:
            part = heapq.heappop(heap)
            self._size = part.height
            if not self._work_on(part):
                return
            heapq.heappush(heap, part)

    def _split(self, region: PlanRegion, *, is_independent: bool) -> Iterator[_SearchRegion]:
        """Yield searchable regions.

        Of a part that is too large, take the cone of what is too high, or else just its top.
        """
        for height, part in regions.parts(region, self.offsets):
            if height <= self._goal:
                return
            if not self._spend(_SPLITTING_WORK_PER_PART) or self._used() > _SPLITTING_UNTIL:
                self._goal = height  # The parts from here down stay as they are (3).
                return
            if is_searchable(part):
                yield _SearchRegion(height, part, is_independent)
                continue
            if is_independent:
                inner = regions.cone(part, self.offsets, self._goal, _CONE_MARGIN)
            else:
                count = min(MAX_BUFFERS, len(part.members)) // 2
                inner, staying = regions.topmost(part, self.offsets, count)
                self._goal = max(self._goal, staying)
            yield from self._split(inner, is_independent=False)

    def _work_on(self, part: _SearchRegion) -> bool:
        """Make one attempt on a part. Return False if there is nothing more to gain."""
        if part.attempts is None:
            if not self._prepay(set_up_work(part.region)):
                return False
            part.attempts = Attempts(part.region, self._spend)
            return self._raise_floor(part, part.attempts.floor)

        low, high, shares = self._capacities(part)
        level = part.work.index(min(part.work))
        unit = part.attempts.granularity
        aim = unit * (low // unit + int(_LEVELS[level] * (high // unit - low // unit)))

        part.restarts[level] += 1
        outcome, offsets, work = part.attempts.attempt(aim, _luby(part.restarts[level]))
        part.work[level] += work / shares[level]
        if outcome == SOLVED:  # (1)
            self.offsets[part.region.members] = offsets
            part.height = part.region.buffers.height(offsets)
        floor = aim + unit if outcome == EXHAUSTED else part.floor  # (2)
        return self._raise_floor(part, floor)

    def _capacities(self, part: _SearchRegion) -> tuple[int, int, tuple[int, ...]]:
        """Return the lowest and the highest capacity to aim at, and the levels' shares.

        Aim within the user's capacity while there is hope, and else below the part's height.
        """
        capacity = self._budget.capacity
        may_fit = capacity is not None and part.floor <= capacity
        if may_fit and self._used() < _FITTING_UNTIL:
            return max(self.floor, part.floor), self._goal, _FITTING_SHARES
        shares = _EARLY_SHARES if self._work < _EARLY_WORK else _LATER_SHARES
        return max(self._goal, part.floor), part.height - 1, shares

    def _raise_floor(self, part: _SearchRegion, floor: int) -> bool:
        """Note how low a part cannot go. Return False if that proves the capacity too small."""
        part.floor = floor
        self._goal = max(self._goal, floor)
        if part.is_independent:  # (2)
            self.floor = max(self.floor, floor)
        return self._budget.capacity is None or self.floor <= self._budget.capacity

    def _used(self) -> float:
        """Return the share of the budget that is spent."""
        limit = self._budget.time_limit
        if limit is None:  # (4)
            return self._work / self._max_work
        return self._deadline.elapsed / limit if limit else 1

    def _prepay(self, work: int) -> bool:
        """Spend work that cannot be paused, unless it would pass the budget."""
        limit = self._budget.time_limit
        whole = self._max_work if limit is None else limit * _WORK_PER_SECOND
        affordable = work < whole and self._used() + work / whole < 1
        return affordable and self._spend(work)

    def _spend(self, work: int) -> bool:
        """Count work, tell the user, and return whether to go on."""
        if not self._stopped:
            self._work += work
            progress = Progress(size=self._size, floor=self.floor, used=min(self._used(), 1))
            self._stopped = self._deadline.is_over(progress) or progress.used == 1
        return not self._stopped


def _luby(term: int) -> int:
    """Return a term, from 1, of the sequence 1 1 2 1 1 2 4 1 1 2 1 1 2 4 8."""
    # Term 2**k - 1 is 2**(k - 1), and after it the sequence starts again.
    while (term + 1).bit_count() > 1:
        last_peak = (1 << (term.bit_length() - 1)) - 1
        term -= last_peak
    return (term + 1) // 2
