"""The memory that a plan must fit, and the outcome of planning for it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from onert_backend import api
from onert_backend._values import format_bytes
from onert_backend.cli.progress import SearchWatcher
from onert_backend.errors import CapacityError, InvalidInputError
from onert_backend.lifetimes.model_plan import AnyPlan, ModelPlan, arena_plan
from onert_backend.lifetimes.model_problem import Placer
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
        """What the reserve and the state leave of the capacity or the first pool, if anything."""
        first = self.pools[0] if self.pools else self.capacity
        return None if first is None else first - self.reserve - self.state

    def attempt(self, job: Callable[[Placer], AnyPlan], **options: Any) -> Outcome:
        """Run a job that plans for this memory with the options of `api.plan`, showing progress."""
        started, fits, proven = time.perf_counter(), True, True
        with SearchWatcher() as watcher:
            try:
                plan = job(partial(self._place, progress=watcher, **options))
            except CapacityError as error:
                plan, fits, proven = error.best, False, error.proven
        return Outcome(plan, fits, proven, time.perf_counter() - started)

    def _place(self, problem: Problem, **options: Any) -> Plan | PooledPlan:
        if self.room is not None and self.room < 0:
            raise CapacityError("The state alone does not fit.", best=api.plan(problem, **options))
        if self.pools:
            return api.plan_pools(problem, (self.room, *self.pools[1:]), **options)
        return api.plan(problem, capacity=self.room, **options)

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
