"""What the other planners make of the same problem."""

from typing import NamedTuple

from onert_backend import api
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


def compare_planners(plan: AnyPlan) -> Comparison:
    """Plan the problem again, in one arena, with each built-in planner that does not search."""
    comparison = Comparison([Rival(plan.planner, "this plan", plan.size)], [])
    for name, remark in _RIVALS.items():
        if len(plan.problem) <= MAX_COMPARED_BUFFERS or name in _FAST_AT_ANY_SIZE:
            size = api.plan(plan.problem, planner=name).size
            comparison.results.append(Rival(name, remark, size))
        else:
            comparison.left_out.append(name)
    return comparison
