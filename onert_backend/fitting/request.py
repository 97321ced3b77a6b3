"""All that a user has asked for, apart from the input."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from onert_backend.discovery import resolve_planner
from onert_backend.errors import CapacityError
from onert_backend.fitting.limits import Limits
from onert_backend.planning.budget import Deadline, Planner
from onert_backend.planning.plan import Plan
from onert_backend.planning.pools import solve_pools
from onert_backend.planning.problem import Problem
from onert_backend.planning.solve import solve
from onert_backend.program.pipeline import ModelOptions


@dataclass(frozen=True, kw_only=True)
class Request:
    """The memory to fit, and how to try. Advice is found by asking again with one thing changed."""

    limits: Limits = field(default_factory=Limits)
    options: ModelOptions = field(default_factory=ModelOptions)
    planner: str | Planner = "auto"
    deadline: Deadline = field(default_factory=Deadline)
    wants_advice: bool = False

    def with_options(self, **changes: Any) -> Self:
        """Return the request with some of its model options changed."""
        return replace(self, options=replace(self.options, **changes))

    def without_capacity(self) -> Self:
        """Return the request for the smallest plan. Pools stay, as part of the problem."""
        return replace(self, limits=replace(self.limits, capacity=None))

    def place(self, problem: Problem, beside: int = 0) -> Plan:
        """Plan within the limits, beside so many other bytes, or raise CapacityError."""
        rooms = self.limits.rooms(beside)
        planner = resolve_planner(self.planner)
        if self.limits.pools:
            plan = solve_pools(problem, rooms or [None], self.deadline.budget(), *planner)
        else:
            plan = solve(problem, self.deadline.budget(rooms[0] if rooms else None), *planner)
        if rooms is None:
            raise CapacityError("The state and the reserve alone do not fit.", best=plan)
        return plan
