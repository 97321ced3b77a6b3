"""All that a user has asked for, apart from the input."""

import math
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

from onert_backend.backend.discovery import resolve_planner
from onert_backend.errors import CapacityError, InvalidInputError
from onert_backend.fitting.limits import Limits
from onert_backend.planning.budget import Deadline, Planner
from onert_backend.planning.plan import Plan
from onert_backend.planning.pooled import PooledPlan
from onert_backend.planning.pools import solve_pools
from onert_backend.planning.problem import Problem
from onert_backend.planning.solve import solve
from onert_backend.program.pipeline import ModelOptions
from onert_backend.targets.tflm import Target

DEFAULT_EXTRA_WORK = 0.1


@dataclass(frozen=True, kw_only=True)
class Job:
    """A request. Advice is found by trying it again with one thing changed."""

    limits: Limits = field(default_factory=Limits)
    options: ModelOptions = field(default_factory=ModelOptions)
    target: Target | None = None
    planner: str | Planner = "auto"
    deadline: Deadline = field(default_factory=Deadline)
    wants_advice: bool = False
    tile: bool = False
    max_extra_work: float = DEFAULT_EXTRA_WORK

    def __post_init__(self) -> None:
        share = self.max_extra_work
        if isinstance(share, bool) or not (isinstance(share, Real) and 0 <= share < math.inf):
            raise InvalidInputError(
                f"max_extra_work is a share of 0 or more, as in 0.1 for 10%, not {share!r}."
            )

    def with_options(self, **changes: Any) -> Self:
        """Return the job with some of its model options changed."""
        return replace(self, options=replace(self.options, **changes))

    def without_capacity(self) -> Self:
        """Return the job that asks for the smallest plan. Pools stay, as part of the problem."""
        return replace(self, limits=replace(self.limits, capacity=None))

    def place(self, problem: Problem, state: int = 0) -> Plan | PooledPlan:
        """Plan within the limits, beside so many bytes of state, or raise CapacityError."""
        rooms, planner = self.limits.rooms(state), resolve_planner(self.planner)
        plan: Plan | PooledPlan
        if self.limits.pools:
            plan = solve_pools(problem, rooms or [None], self.deadline.budget(), *planner)
        else:
            plan = solve(problem, self.deadline.budget(rooms[0] if rooms else None), *planner)
        if rooms is None:
            raise CapacityError("The state and the reserve alone do not fit.", best=plan)
        return plan
