"""The output of planning for several memories."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from onert_backend._values import Int64Array, Integers, frozen_integers, whole_number
from onert_backend.errors import InvalidInputError, PlanError
from onert_backend.planning.plan import BarePlan, Plan
from onert_backend.planning.problem import Problem, subproblem
from onert_backend.planning.sections import timeline_of
from onert_backend.planning.verify import check_placement


def check_capacities(capacities: Sequence[int | None]) -> tuple[int | None, ...]:
    """Return capacities as a tuple. There must be one, and only the last may be None."""
    listed = list(capacities) if np.iterable(capacities) else []
    if not listed or None in listed[:-1]:
        raise InvalidInputError("Give a capacity for each pool. Only the last may have no limit.")
    return tuple(None if size is None else whole_number(size, "A capacity") for size in listed)


class PooledPlan(BarePlan):
    """A problem with a pool and an offset for each buffer. Immutable, and verified when it is made.

    Raises:
        PlanError: If a pool's offsets are not safe, or pass its capacity.
    """

    is_pooled = True

    def __init__(
        self,
        problem: Problem,
        pools: Integers,
        offsets: Integers,
        *,
        capacities: Sequence[int | None],
        planner: str = "unknown",
    ) -> None:
        self._problem, self._planner = problem, planner
        self._capacities = check_capacities(capacities)
        self._offsets = check_placement(problem, offsets)
        self._pools = frozen_integers(pools, "pools")
        count = len(self._capacities)
        if len(self._pools) != len(problem) or ((self._pools < 0) | (self._pools >= count)).any():
            raise PlanError(f"Every buffer needs a pool, from 0 to {count - 1}.")
        if self._pools[list(problem.fixed)].any():
            raise PlanError("A pinned buffer belongs in the first pool.")
        members = (np.flatnonzero(self._pools == pool) for pool in range(count))
        self._plans = tuple(
            Plan(subproblem(problem, inside), self._offsets[inside], planner=planner)
            for inside in members
        )
        for pool, (size, capacity) in enumerate(zip(self.sizes, self._capacities, strict=True)):
            if capacity is not None and size > capacity:
                raise PlanError(f"Pool {pool} needs {size:,} bytes, and has only {capacity:,}.")

    @property
    def problem(self) -> Problem:
        """The problem that this plan is for."""
        return self._problem

    @property
    def planner(self) -> str:
        """The name of the planner that made it."""
        return self._planner

    @property
    def capacities(self) -> tuple[int | None, ...]:
        """The bytes that each pool may take."""
        return self._capacities

    @property
    def pools(self) -> Int64Array:
        """The pool of each buffer."""
        return self._pools

    @property
    def offsets(self) -> Int64Array:
        """Where each buffer starts in its pool."""
        return self._offsets

    @property
    def plans(self) -> tuple[Plan, ...]:
        """Each pool's own plan, with the ids of the whole problem."""
        return self._plans

    @property
    def sizes(self) -> tuple[int, ...]:
        """The bytes that each pool needs. One that is not used needs 0."""
        return tuple(plan.size for plan in self._plans)

    @property
    def size(self) -> int:
        """The bytes in all the pools."""
        return sum(self.sizes)

    @cached_property
    def lower_bound(self) -> int:
        """The most bytes live at one time."""
        return timeline_of(self._problem).buffers.peak()

    @property
    def optimal(self) -> bool:
        """Whether the pools together meet the lower bound."""
        return self.size == self.lower_bound

    def __repr__(self) -> str:
        return f"<PooledPlan of {len(self.problem):,} buffers in {self.sizes} bytes>"
