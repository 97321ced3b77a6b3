"""A step's plan: making it in a child process, saving it and loading it."""

import json
from dataclasses import dataclass

import numpy as np

from onert_backend._files import StrPath, read_bytes
from onert_backend._values import Int64Array, frozen_integers
from onert_backend.errors import InvalidInputError
from onert_backend.formats.plan_json import parse_plan_json, write_plan_json
from onert_backend.hosts.torch.child import call_in_child
from onert_backend.hosts.torch.lifetimes import NOWHERE, counterparts, steady_problem
from onert_backend.hosts.torch.session import AllocationLog
from onert_backend.planning.plan import Plan

_FIELD = "torch_step"
_TABLES = ("first", "steady")


@dataclass(frozen=True)
class StepPlan:
    """A plan, and a (size, offset) row for each allocation of a run's first and later steps."""

    plan: Plan
    first: Int64Array
    steady: Int64Array

    def save(self, path: StrPath) -> None:
        """Write an ordinary plan JSON, with the tables in one more field."""
        tables = {name: getattr(self, name).ravel().tolist() for name in _TABLES}
        write_plan_json(self.plan, path, extra={_FIELD: tables})


def load_step_plan(path: StrPath) -> StepPlan:
    """Read and verify a saved plan. The tables need no check, since the allocator trusts none."""
    data = read_bytes(path)
    plan = parse_plan_json(data, path)
    try:
        stored = json.loads(data)[_FIELD]
        first, steady = (frozen_integers(stored[name], name).reshape(-1, 2) for name in _TABLES)
    except (KeyError, TypeError, ValueError):
        raise InvalidInputError(f"{path} is not the plan of a PyTorch step.") from None
    return StepPlan(plan, first, steady)


def plan_step(first: AllocationLog, before: AllocationLog, last: AllocationLog) -> StepPlan:
    """Plan the last step, in a child process so that Numba's memory never counts against ours."""
    problem = steady_problem(before, last)
    plan = call_in_child("onert_backend.api:plan", problem)
    offsets = np.full(len(last.sizes) + 1, NOWHERE, np.int64)  # NOWHERE indexes the extra one.
    offsets[list(map(int, problem.ids))] = plan.offsets
    return StepPlan(
        plan,
        first=np.column_stack((first.sizes, offsets[counterparts(first, last.sizes)])),
        steady=np.column_stack((last.sizes, offsets[:-1])),
    )
