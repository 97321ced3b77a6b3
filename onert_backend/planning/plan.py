"""The output of planning: offsets that are known to be safe."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from onert_backend._values import Int64Array, Integers, frozen_integers, whole_number
from onert_backend.errors import InvalidInputError, PlanError
from onert_backend.planning.problem import Problem, subproblem
from onert_backend.planning.sections import timeline_of
from onert_backend.planning.verify import check_placement, verify

_ONE_ARENA = (None,)


class Bounds(NamedTuple):
    """What is known of the smallest plan."""

    peak: int  # the most bytes live at one time
    floor: int  # no plan is smaller than this


def check_capacities(capacities: Sequence[int | None]) -> tuple[int | None, ...]:
    """Return capacities as a tuple. There must be one, and only the last may be None."""
    listed = list(capacities) if np.iterable(capacities) else []
    if not listed or None in listed[:-1]:
        raise InvalidInputError("Give a capacity for each pool. Only the last may have no limit.")
    return tuple(None if size is None else whole_number(size, "A capacity") for size in listed)


class Plan:
    """A problem with an offset for each buffer. Immutable, and verified when it is made.

    Args:
        pools, capacities: For several memories, each buffer's pool and the bytes that each pool
            may take. By default there is one, with no limit.

    Raises:
        PlanError: If the offsets are not safe, or pass a capacity.
    """

    def __init__(
        self,
        problem: Problem,
        offsets: Integers,
        *,
        pools: Integers | None = None,
        capacities: Sequence[int | None] = _ONE_ARENA,
        planner: str = "unknown",
    ) -> None:
        self._problem = problem
        self._offsets = check_placement(problem, offsets)
        self._capacities = check_capacities(capacities)
        self._pools = None if pools is None else frozen_integers(pools, "pools")
        self._planner = planner
        self._check_pools()
        self._parts = self._split() if self.is_pooled else ()
        if not self.is_pooled:
            verify(problem, self._offsets)

    @property
    def problem(self) -> Problem:
        """The problem that this plan is for."""
        return self._problem

    @property
    def offsets(self) -> Int64Array:
        """Where each buffer starts in its pool."""
        return self._offsets

    @property
    def planner(self) -> str:
        """The name of the planner that made it."""
        return self._planner

    @property
    def size(self) -> int:
        """The bytes that the arena needs, or all the pools together."""
        return sum(self.sizes)

    @property
    def lower_bound(self) -> int:
        """The most bytes live at one time. Alignment, pins or packing may put it out of reach."""
        return self._bounds.peak

    @property
    def optimal(self) -> bool:
        """Whether it is proven that no plan is smaller."""
        return self.size <= self._bounds.floor

    @property
    def is_pooled(self) -> bool:
        """Whether it was made for memories of given capacities."""
        return self._capacities != _ONE_ARENA

    @property
    def capacities(self) -> tuple[int | None, ...]:
        """The bytes that each pool may take."""
        return self._capacities

    @property
    def pools(self) -> Int64Array:
        """The pool of each buffer."""
        return np.zeros_like(self._offsets) if self._pools is None else self._pools

    @property
    def plans(self) -> tuple["Plan", ...]:
        """Each pool's own plan, with the ids of the whole problem."""
        return self._parts or (self,)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The bytes that each pool needs: the end of its highest buffer."""
        return tuple(int((plan.offsets + plan.problem.size).max(initial=0)) for plan in self.plans)

    @cached_property
    def _bounds(self) -> Bounds:
        timeline = timeline_of(self._problem)
        peak = timeline.buffers.peak()
        return Bounds(peak, peak if self.is_pooled else timeline.floor())

    def _check_pools(self) -> None:
        pools = self._pools
        if pools is None:
            return
        count = len(self._capacities)
        if len(pools) != len(self._problem) or ((pools < 0) | (pools >= count)).any():
            raise PlanError(f"Every buffer needs a pool, from 0 to {count - 1}.")
        if pools[list(self._problem.fixed)].any():
            raise PlanError("A pinned buffer belongs in the first pool.")

    def _split(self) -> tuple["Plan", ...]:
        """Verify each pool by itself."""
        parts = []
        for pool, capacity in enumerate(self._capacities):
            inside = np.flatnonzero(self.pools == pool)
            problem = subproblem(self._problem, inside)
            part = Plan(problem, self._offsets[inside], planner=self._planner)
            if capacity is not None and part.size > capacity:
                raise PlanError(
                    f"Pool {pool} needs {part.size:,} bytes, and has only {capacity:,}."
                )
            parts.append(part)
        return tuple(parts)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Plan)
            and np.array_equal(self.offsets, other.offsets)
            and np.array_equal(self.pools, other.pools)
            and self.problem == other.problem
        )

    def __hash__(self) -> int:
        return hash(self._offsets.tobytes())

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An array that was pickled comes back writable.
        vars(self).update(state, _offsets=frozen_integers(state["_offsets"], "offsets"))

    def __repr__(self) -> str:
        return f"<Plan of {len(self.problem):,} buffers in {self.size:,} bytes>"


def bounded_plan(problem: Problem, offsets: Integers, planner: str, bounds: Bounds) -> Plan:
    """Make a plan whose bounds are already known, or proven by a search."""
    plan = Plan(problem, offsets, planner=planner)
    plan._bounds = bounds
    return plan
