"""What the other planners make of the same problem."""

from typing import NamedTuple

from onert_backend.planning.budget import Deadline, Progress
from onert_backend.planning.solve import solve
from onert_backend.program.model_plan import AnyPlan

# Past this, planning again for a table could take longer than making the plan did.
MAX_COMPARED_BUFFERS = 100_000

_RIVALS = {
    "greedy": "no search",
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


def compare_planners(plan: AnyPlan, deadline: Deadline) -> Comparison:
    """Plan the problem again, in one arena, with each built-in planner that does not search."""
    comparison = Comparison([Rival(plan.planner, "this plan", plan.size)], [])
    progress = Progress(size=plan.size, floor=plan.lower_bound, used=1)
    for name, remark in _RIVALS.items():
        is_quick = len(plan.problem) <= MAX_COMPARED_BUFFERS or name in _FAST_AT_ANY_SIZE
        if is_quick and not deadline.is_over(progress):
            size = solve(plan.problem, deadline.budget(), name).size
            if not deadline.is_over(progress):  # A planner that was cut short is not itself.
                comparison.results.append(Rival(name, remark, size))
                continue
        comparison.left_out.append(name)
    return comparison
