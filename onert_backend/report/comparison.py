"""What onert's planners make of the same problem."""

from typing import NamedTuple

import numpy as np

from onert_backend.fitting.verdict import Fit
from onert_backend.planning.budget import Deadline, Progress
from onert_backend.planning.problem import Problem
from onert_backend.planning.solve import solve

# onert's planners look at each pair of buffers that are live together. Past either limit, planning
# again for a table could take longer than making the plan did.
MAX_COMPARED_BUFFERS = 100_000
MAX_COMPARED_PAIRS = 50_000_000

_RIVALS = {
    "wic": "onert's, largest first",
    "first_fit": "onert's, in order of birth",
    "bump": "onert's, no reuse",
}
_FAST_AT_ANY_SIZE = ("bump",)


class Rival(NamedTuple):
    """The arena that one planner needs."""

    planner: str
    remark: str
    size: int


class Comparison(NamedTuple):
    """The plan itself, and then its rivals."""

    results: list[Rival]
    left_out: list[str]


def compare_planners(fit: Fit, deadline: Deadline) -> Comparison | None:
    """Plan the problem again with each of onert's planners.

    Return None where onert would never be given this problem: it would get the credit for our
    sharing, order or recomputing, or the plan is for pools or for another runtime.
    """
    plan = fit.plan
    if fit.firmware or fit.recording or plan.is_pooled or not plan.is_plain:
        return None
    comparison = Comparison([Rival(plan.planner, "this plan", plan.size)], [])
    progress = Progress(size=plan.size, floor=plan.lower_bound, used=1)
    is_quick = _is_quick(plan.problem)
    for name, remark in _RIVALS.items():
        if (is_quick or name in _FAST_AT_ANY_SIZE) and not deadline.is_over(progress):
            rival = solve(plan.problem, deadline.budget(), name)
            if rival.planner == name:  # One that was cut short gives another planner's plan.
                comparison.results.append(Rival(name, remark, rival.size))
                continue
        comparison.left_out.append(name)
    return comparison


def _is_quick(problem: Problem) -> bool:
    count = len(problem)
    if count > MAX_COMPARED_BUFFERS:
        return False
    dead_at_each_birth = np.searchsorted(np.sort(problem.upper), problem.lower, side="right")
    pairs_live_together = count * (count - 1) // 2 - int(dead_at_each_birth.sum())
    return pairs_live_together <= MAX_COMPARED_PAIRS
