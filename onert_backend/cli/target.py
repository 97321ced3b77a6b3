"""The memory that a plan must fit, and the outcome of planning for it."""

import time
from dataclasses import dataclass
from typing import Any

from onert_backend import api
from onert_backend._values import format_bytes
from onert_backend.cli.progress import SearchWatcher
from onert_backend.errors import CapacityError, InvalidInputError
from onert_backend.planning.plan import Plan
from onert_backend.planning.pooled import PooledPlan
from onert_backend.planning.problem import Problem


@dataclass(frozen=True)
class Outcome:
    """The best plan found, whether or not it fits."""

    plan: Plan | PooledPlan
    fits: bool
    proven: bool  # whether `fits` is certain
    seconds: float


@dataclass(frozen=True)
class Target:
    """The options `--capacity`, `--pool` and `--reserve`."""

    capacity: int | None
    pools: tuple[int | None, ...]
    reserve: int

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
        """The capacity, less the reserve."""
        return None if self.capacity is None else self.capacity - self.reserve

    def plan(self, problem: Problem, **options: Any) -> Outcome:
        """Plan a problem with the options of `api.plan`, showing progress."""
        started, fits, proven = time.perf_counter(), True, True
        plan: Plan | PooledPlan
        with SearchWatcher() as watcher:
            try:
                if self.pools:
                    first, *others = self.pools
                    rooms = first and first - self.reserve, *others
                    plan = api.plan_pools(problem, rooms, progress=watcher, **options)
                else:
                    plan = api.plan(problem, capacity=self.room, progress=watcher, **options)
            except CapacityError as error:
                plan, fits, proven = error.best, False, error.proven
        return Outcome(plan, fits, proven, time.perf_counter() - started)

    def facts(self, outcome: Outcome) -> dict[str, object]:
        """Return what `--json` says of the fit."""
        if not self.pools and self.capacity is None:
            return {}
        verdict = {"reserve": self.reserve, "fits": outcome.fits, "proven": outcome.proven}
        if isinstance(outcome.plan, PooledPlan):
            return {"capacities": self.pools, "sizes": outcome.plan.sizes, **verdict}
        return {"capacity": self.capacity, **verdict}

    def fields(self, outcome: Outcome) -> list[tuple[str, str]]:
        """Return what the summary says of the fit."""
        fields = [("Reserved", format_bytes(self.reserve))] if self.reserve else []
        if not self.pools and self.capacity is None:
            return fields
        verdict = "yes" if outcome.fits else "no"
        if self.capacity is not None:
            margin = format_bytes(abs(self.capacity - self.reserve - outcome.plan.size))
            relation = "to spare in" if outcome.fits else "over"
            verdict += f": {margin} {relation} {format_bytes(self.capacity)}"
        if not outcome.fits:
            verdict += "; no plan can fit" if outcome.proven else "; a smaller plan may exist"
        return [*fields, ("Fits", verdict)]
