"""Spreading buffers over several memories.

Each pool in turn takes all that is left, if that fits, or else the buffers that leave the least
for the next. If the last pool overflows, the pools are laid end to end as one arena with pinned
walls between them, where the search can find any fit or prove that there is none. Where no
arena could keep every pool aligned, the buffers are given their pools one by one instead.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from onert_backend._values import Int64Array, format_bytes
from onert_backend.errors import CapacityError
from onert_backend.planning.budget import Budget, Planner, Progress
from onert_backend.planning.packers import rankings
from onert_backend.planning.plan import Plan, check_capacities
from onert_backend.planning.problem import MAX_BYTES, Problem, subproblem
from onert_backend.planning.sections import FREE, timeline_of
from onert_backend.planning.solve import no_plan_fits, solve
from onert_backend.planning.watch import Watch

_RANKINGS = (rankings.by_size, rankings.by_size_and_pressure, rankings.by_area)
_WORK_PER_BUFFER = 5_400
_MAX_CHOICES = 2_000


def solve_pools(
    problem: Problem,
    capacities: Sequence[int | None],
    budget: Budget,
    name: str,
    outside: Planner | None = None,
) -> Plan:
    """Return a verified plan within the capacities, or raise CapacityError."""
    limits = check_capacities(capacities)
    pinned_end = max((pin + int(problem.size[i]) for i, pin in problem.fixed.items()), default=0)
    filler = _Filler(budget, name, outside)
    if limits[0] is not None and pinned_end > limits[0]:
        best = filler.fill(problem, (None,))
        raise CapacityError(
            f"A pinned buffer ends at {pinned_end}, past the first pool.", best=best
        )

    best = filler.fill(problem, limits)
    if limits[-1] is None or best.sizes[-1] <= limits[-1]:
        return best
    rooms = [limit or 0 for limit in limits]
    proven = filler.proven if len(rooms) == 1 else best.lower_bound > sum(rooms)
    proven |= bool(problem.size.max() > max(rooms))
    if not proven and len(rooms) > 1 and name == "auto" and outside is None:
        try:
            return filler.search_all(problem, rooms)
        except CapacityError as error:
            proven = error.proven
    raise CapacityError(
        f"{no_plan_fits('the pools', proven)} The last would need {format_bytes(best.sizes[-1])}.",
        best=best,
        proven=proven,
    )


def split_at(problem: Problem, cap: int, name: str, outside: Planner | None) -> tuple[Plan, ...]:
    """Return plans for as many arenas of at most `cap` bytes as it takes. There are no pins."""
    for i in np.flatnonzero(problem.size > cap)[:1]:
        raise CapacityError(
            f"{problem.ids[i]} takes {format_bytes(int(problem.size[i]))}, and the device caps "
            f"one allocation at {format_bytes(cap)}. Split that tensor."
        )
    rounds = _Filler(Budget(), name, outside).rounds(problem, itertools.repeat(cap))
    return tuple(
        Plan(subproblem(problem, taken), offsets, planner=name) for taken, offsets in rounds
    )


class _Filler:
    """Plans pool after pool, under one time limit."""

    def __init__(self, budget: Budget, name: str, outside: Planner | None) -> None:
        self._name = name
        self._outside = outside
        self._watch = Watch(budget)
        self.proven = False  # that the last buffers planned cannot fit their pool

    def fill(self, problem: Problem, limits: tuple[int | None, ...]) -> Plan:
        """Return a plan in which only the last pool may overflow. Its capacity is then None."""
        pools, offsets = np.zeros((2, len(problem)), np.int64)
        for pool, (taken, placed) in enumerate(self.rounds(problem, limits[:-1], limits[-1])):
            pools[taken] = pool
            offsets[taken] = placed
        last_size = (offsets + problem.size)[pools == len(limits) - 1].max(initial=0)
        if limits[-1] is not None and last_size > limits[-1]:
            limits = (*limits[:-1], None)
        return Plan(problem, offsets, pools=pools, capacities=limits, planner=self._name)

    def rounds(
        self, problem: Problem, limits: Iterable[int | None], last: int | None = None
    ) -> Iterator[tuple[Int64Array, Int64Array]]:
        """Yield each pool's buffers and offsets. The pool after `limits` takes all that is left."""
        left = np.arange(len(problem))
        for limit in limits:
            if not len(left):
                return
            offsets = self._choose(self._plan(subproblem(problem, left), limit), limit or 0)
            yield left[offsets != FREE], offsets[offsets != FREE]
            left = left[offsets == FREE]
        yield left, self._plan(subproblem(problem, left), last).offsets

    def search_all(self, problem: Problem, rooms: list[int]) -> Plan:
        """Plan the pools together, or raise CapacityError."""
        if self._watch.is_stopped:
            raise CapacityError("There is no time left to search.", proven=False)
        period = math.lcm(*np.unique(problem.alignment[problem.size > 0]).tolist())
        walls = sum(rooms) + period * len(rooms)
        if timeline_of(problem).buffers.stacked_height() + walls > MAX_BYTES // 2:
            return self._assign(problem, rooms)
        return self._join(problem, rooms, period)

    def _join(self, problem: Problem, rooms: list[int], period: int) -> Plan:
        """Plan one arena, in which each pool starts at a multiple of `period`."""
        solid = np.flatnonzero(
            (problem.size > 0) | np.isin(np.arange(len(problem)), list(problem.fixed))
        )
        inner = subproblem(problem, solid)
        strides = [room + period - room % period for room in rooms[:-1]]
        bases = [0, *itertools.accumulate(strides)]
        walls = {len(inner) + k: bases[k] + rooms[k] for k in range(len(strides))}
        joined = Problem(
            np.append(inner.lower, [problem.lower.min()] * len(walls)),
            np.append(inner.upper, [problem.upper.max()] * len(walls)),
            np.append(
                inner.size, [stride - room for stride, room in zip(strides, rooms, strict=False)]
            ),
            alignment=np.append(inner.alignment, [1] * len(walls)),
            fixed={**inner.fixed, **walls},
        )
        placed = self._solve(joined, bases[-1] + rooms[-1]).offsets[: len(inner)]
        pools, offsets = np.zeros((2, len(problem)), np.int64)
        pools[solid] = np.searchsorted(bases, placed, side="right") - 1
        offsets[solid] = placed - np.array(bases)[pools[solid]]
        return Plan(problem, offsets, pools=pools, capacities=rooms, planner=self._name)

    def _assign(self, problem: Problem, rooms: list[int]) -> Plan:
        """Try each pool for each buffer in turn, and go back whenever a pool overflows."""
        is_pinned = np.isin(np.arange(len(problem)), list(problem.fixed))
        order = [i for i in rankings.best_first(problem.size).tolist() if not is_pinned[i]]
        pools = np.where(is_pinned, 0, FREE)
        depth = 0
        for _ in range(_MAX_CHOICES if len(order) < _MAX_CHOICES else 0):
            if depth == len(order):
                return self._assigned(problem, pools, rooms)
            progress = Progress(size=self._watch.size, floor=0, used=0)
            if depth < 0 or self._watch.deadline.is_over(progress):
                break
            buffer = order[depth]
            pools[buffer] += 1  # from FREE, to the first
            if pools[buffer] == len(rooms):
                pools[buffer] = FREE
                depth = depth - 1
                continue
            sharing = np.flatnonzero(pools == pools[buffer])
            try:
                self._solve(subproblem(problem, sharing), rooms[pools[buffer]])
                depth += 1
            except CapacityError as error:
                if not error.proven:
                    break  # That took a whole budget, and so might each of the others.
        raise CapacityError("No choice of pools fits.", proven=depth < 0)

    def _assigned(self, problem: Problem, pools: Int64Array, rooms: list[int]) -> Plan:
        offsets = np.zeros_like(pools)
        for pool, room in enumerate(rooms):
            inside = np.flatnonzero(pools == pool)
            offsets[inside] = self._solve(subproblem(problem, inside), room).offsets
        return Plan(problem, offsets, pools=pools, capacities=rooms, planner=self._name)

    def _solve(self, problem: Problem, capacity: int | None) -> Plan:
        budget = self._watch.deadline.budget(capacity)
        return solve(problem, budget, self._name, self._outside, watch=self._watch)

    def _plan(self, problem: Problem, capacity: int | None) -> Plan:
        """Return a plan that fits, or else the smallest found."""
        try:
            plan = self._solve(problem, capacity)
        except CapacityError as error:
            plan = error.best
            self.proven = error.proven
        self._name = plan.planner  # `greedy` stands in for a planner that was stopped.
        return plan

    def _choose(self, plan: Plan, limit: int) -> Int64Array:
        """Return offsets within a pool for the buffers that it takes, and FREE for the others."""
        problem = plan.problem
        under = np.where(plan.offsets + problem.size <= limit, plan.offsets, FREE)
        # The other planners promise a way of placing, so their plans are only cut at the limit.
        if plan.size <= limit or self._outside or self._name not in ("auto", "greedy"):
            if not (under != FREE).any() and not problem.fixed and problem.size.min() <= limit:
                under[problem.size.argmin()] = 0
            return under

        from onert_backend.planning.packers.first_fit import first_fit

        timeline = timeline_of(problem)
        buffers = timeline.buffers
        candidates = [under[timeline.positions]]
        by_size = rankings.best_first(buffers.size)
        starts = [(buffers._replace(pin=candidates[0]), by_size)]
        starts += [
            (buffers, rankings.best_first(rank(buffers, timeline.lifetimes))) for rank in _RANKINGS
        ]
        for start, order in starts:
            if self._watch.is_stopped:
                break
            max_work = _WORK_PER_BUFFER * len(order)
            spend = self._watch.spend
            offsets = first_fit(start, order, max_work=max_work, ceiling=limit, spend=spend)
            if offsets is not None:
                candidates.append(offsets)

        def left_over(offsets: Int64Array) -> tuple[int, int]:
            size = np.where(offsets == FREE, buffers.size, 0)
            return int(buffers.load(size).max()), int(size.sum())

        return timeline.expand(min(candidates, key=left_over))
