"""The memory that a plan must fit, and the outcome of planning for it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from onert_backend import api
from onert_backend._values import format_bytes
from onert_backend.cli.progress import SearchWatcher
from onert_backend.errors import CapacityError, InvalidInputError
from onert_backend.lifetimes.model_plan import AnyPlan, ModelPlan, arena_plan
from onert_backend.lifetimes.model_problem import Placer
from onert_backend.planning.budget import Deadline
from onert_backend.planning.plan import Plan
from onert_backend.planning.pooled import PooledPlan
from onert_backend.planning.problem import Problem


@dataclass(frozen=True)
class Outcome:
    """The best plan found, whether or not it fits."""

    plan: AnyPlan
    fits: bool
    proven: bool  # whether `fits` is certain
    seconds: float


@dataclass(frozen=True)
class Target:
    """The options `--capacity`, `--pool` and `--reserve`."""

    capacity: int | None
    pools: tuple[int | None, ...]
    reserve: int
    state: int = 0  # A model's state is outside the arena, but takes the same memory.

    def __post_init__(self) -> None:
        if self.pools and self.capacity is not None:
            raise InvalidInputError("Give --capacity or --pool, not both.")
        first = self.pools[0] if self.pools else self.capacity
        if self.reserve > (first or 0):
            raise InvalidInputError(
                "--reserve is a part of --capacity, or of the first --pool: give one as large."
            )

    @property
    def room(self) -> int | None:
        """What the reserve and the state leave of the capacity. It may be less than nothing."""
        return None if self.capacity is None else self.capacity - self.reserve - self.state

    def attempt(
        self, job: Callable[[Placer], AnyPlan], planner: str, time_limit: float | None
    ) -> Outcome:
        """Run a job that plans for this memory, showing progress."""
        started, deadline, fits, proven = time.perf_counter(), Deadline(time_limit), True, True
        with SearchWatcher() as watcher:
            options = {"planner": planner, "progress": watcher}
            try:
                plan = job(
                    lambda problem: self._place(problem, time_limit=deadline.left(), **options)
                )
            except CapacityError as error:
                plan, fits = error.best, False
                # With pools, the state could also have gone elsewhere.
                proven = error.proven and not (self.pools and self.state)
        return Outcome(plan, fits, proven, time.perf_counter() - started)

    def _place(self, problem: Problem, **options: Any) -> Plan | PooledPlan:
        rooms = self._rooms()
        if rooms is None:
            unlimited = (
                api.plan_pools(problem, [None], **options)
                if self.pools
                else api.plan(problem, **options)
            )
            raise CapacityError("The state alone does not fit.", best=unlimited)
        if self.pools:
            return api.plan_pools(problem, rooms, **options)
        return api.plan(problem, capacity=rooms[0], **options)

    def _rooms(self) -> list[int | None] | None:
        """Take the reserve from the first memory, and the state from the first that holds it."""
        first, *others = self.pools or (self.capacity,)
        rooms = [first and first - self.reserve, *others]
        for k, room in enumerate(rooms):
            if room is None or room >= self.state:
                rooms[k] = room and room - self.state
                return rooms
        return None

    @property
    def is_set(self) -> bool:
        """Whether there is anything to fit."""
        return bool(self.pools) or self.capacity is not None

    def facts(self, outcome: Outcome) -> dict[str, object]:
        """Return what `--json` says of the fit."""
        if not self.is_set:
            return {}
        verdict = {"reserve": self.reserve, "fits": outcome.fits, "proven": outcome.proven}
        if isinstance(pooled := arena_plan(outcome.plan), PooledPlan):
            return {"capacities": self.pools, "sizes": pooled.sizes, **verdict}
        return {"capacity": self.capacity, **verdict}

    def fields(self, outcome: Outcome) -> list[tuple[str, str]]:
        """Return what the summary says of the fit."""
        fields = [("Reserved", format_bytes(self.reserve))] if self.reserve else []
        if not self.is_set:
            return fields
        verdict = "yes" if outcome.fits else "no"
        if self.capacity is not None:
            margin = format_bytes(abs((self.room or 0) - outcome.plan.size))
            relation = "to spare in" if outcome.fits else "over"
            verdict += f": {margin} {relation} {format_bytes(self.capacity)}"
        if outcome.fits and isinstance(outcome.plan, ModelPlan):
            verdict += ", with the state" if self.state else ""
            verdict += ", but without constants or the runtime's own needs"
        if not outcome.fits:
            verdict += "; no plan can fit" if outcome.proven else "; a smaller plan may exist"
        return [*fields, ("Fits", verdict)]
