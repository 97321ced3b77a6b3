"""The output of planning: offsets that are known to be safe."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from onert_backend._values import Int64Array, Integers
from onert_backend.planning.problem import Problem
from onert_backend.planning.sections import timeline_of
from onert_backend.planning.verify import check_placement, verify


class Bounds(NamedTuple):
    """What is known of the smallest plan."""

    peak: int  # the most bytes live at one time
    floor: int  # no plan is smaller than this


class BarePlan:
    """What a plan answers when it is not for a model, so that a caller need not ask if it is."""

    tensors: tuple[Any, ...] = ()
    steps: tuple[Any, ...] = ()
    constants: tuple[Any, ...] = ()
    notes: tuple[str, ...] = ()
    batch: int | None = None
    state_size = 0
    constant_size = 0
    extra_work = 0.0
    is_plain = True


class Plan(BarePlan):
    """A problem with an offset for each buffer. Immutable, and verified when it is made.

    Raises:
        PlanError: If the offsets are not safe.
    """

    # It also answers as a PooledPlan would, with one pool that has no limit.
    is_pooled = False
    capacities: tuple[int | None, ...] = (None,)

    def __init__(self, problem: Problem, offsets: Integers, *, planner: str = "unknown") -> None:
        self._problem = problem
        self._offsets = check_placement(problem, offsets)
        self._planner = planner
        verify(problem, self._offsets)

    @property
    def problem(self) -> Problem:
        """The problem that this plan is for."""
        return self._problem

    @property
    def offsets(self) -> Int64Array:
        """Where each buffer starts in the arena."""
        return self._offsets

    @property
    def planner(self) -> str:
        """The name of the planner that made it."""
        return self._planner

    @property
    def size(self) -> int:
        """The bytes that the arena needs: the end of the highest buffer."""
        return int((self._offsets + self._problem.size).max(initial=0))

    @property
    def lower_bound(self) -> int:
        """The most bytes live at one time. Alignment, pins or packing may put it out of reach."""
        return self._bounds.peak

    @property
    def optimal(self) -> bool:
        """Whether it is proven that no plan is smaller."""
        return self.size <= self._bounds.floor

    @property
    def pools(self) -> Int64Array:
        """The pool of each buffer, which is 0."""
        return np.zeros_like(self._offsets)

    @property
    def plans(self) -> tuple["Plan", ...]:
        """Each pool's own plan."""
        return (self,)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The bytes that each pool needs."""
        return (self.size,)

    @cached_property
    def _bounds(self) -> Bounds:
        timeline = timeline_of(self._problem)
        return Bounds(timeline.buffers.peak(), timeline.floor())

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Plan)
            and np.array_equal(self.offsets, other.offsets)
            and self.problem == other.problem
        )

    def __hash__(self) -> int:
        return hash(self._offsets.tobytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return bounded_plan, (self.problem, self.offsets, self.planner, self._bounds)

    def __repr__(self) -> str:
        return f"<Plan of {len(self.problem):,} buffers in {self.size:,} bytes>"


def bounded_plan(problem: Problem, offsets: Integers, planner: str, bounds: Bounds) -> Plan:
    """Make a plan whose bounds are already known, or proven by a search."""
    plan = Plan(problem, offsets, planner=planner)
    plan._bounds = bounds
    return plan
