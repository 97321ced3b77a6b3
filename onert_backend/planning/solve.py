"""Running a planner, and holding its answer to the problem and the capacity."""

import numpy as np

from onert_backend._values import Integers, format_bytes
from onert_backend.errors import CapacityError, InvalidInputError
from onert_backend.planning.budget import Budget, Planner
from onert_backend.planning.plan import Bounds, Plan, bounded_plan
from onert_backend.planning.problem import Problem
from onert_backend.planning.sections import timeline_of
from onert_backend.planning.verify import describe_collision, find_collision
from onert_backend.planning.watch import Watch

# The keys of `planners.PLANNERS`, for those who must know them without loading Numba.
BUILT_IN_PLANNERS = ("auto", "greedy", "bump", "first_fit", "wic")


def solve(
    problem: Problem,
    budget: Budget,
    name: str,
    outside: Planner | None = None,
    *,
    watch: Watch | None = None,
) -> Plan:
    """Return a verified plan from the built-in planner `name`, or from an `outside` one.

    Several plans that make up one job share a `watch`.
    """
    watch = watch or Watch(budget)
    _check_pins(problem)
    timeline = timeline_of(problem)
    if outside is None:
        from onert_backend.planning.planners import PLANNERS

        watch.size = timeline.buffers.stacked_height()
        watch.floor = timeline.floor()
        offsets, floor, stand_in = PLANNERS[name](timeline, budget.capacity, watch)
        bounds = Bounds(timeline.buffers.peak(), floor)
        plan = bounded_plan(problem, timeline.expand(offsets), stand_in or name, bounds)
    else:
        plan = Plan(problem, outside(problem, budget), planner=name)
        floor = timeline.floor()
    if budget.capacity is not None and plan.size > budget.capacity:
        raise _does_not_fit(plan, budget.capacity, proven=floor > budget.capacity)
    return plan


def first_fit_offsets(problem: Problem, rank: Integers) -> list[int]:
    """Put each buffer in the lowest gap, the lowest rank first, as some runtimes' planners do.

    Nothing is verified, so pinned buffers may overlap each other.
    """
    from onert_backend.planning.packers.first_fit import first_fit

    timeline = timeline_of(problem)
    order = np.argsort(np.asarray(rank)[timeline.positions], kind="stable")
    offsets = first_fit(timeline.buffers, order) if len(order) else order
    assert offsets is not None  # It was given no limit.
    return timeline.expand(offsets).tolist()


def _check_pins(problem: Problem) -> None:
    """Refuse pins that no plan could keep."""
    if len(problem.fixed) < 2:
        return
    pinned = list(problem.fixed)
    pins, size = np.zeros((2, len(problem)), np.int64)
    pins[pinned] = list(problem.fixed.values())
    size[pinned] = problem.size[pinned]
    if pair := find_collision(problem.lower, problem.upper, pins, size):
        collision = describe_collision(problem, pins, *pair)
        raise InvalidInputError(f"{collision} Both are pinned: move one, or leave it free.")


def no_plan_fits(room: str, proven: bool) -> str:
    """Say that there is no plan, and how sure that is."""
    if proven:
        return f"No plan can fit {room}, with these sizes and lifetimes."
    return f"No plan was found that fits {room}."


def _does_not_fit(best: Plan, capacity: int, *, proven: bool) -> CapacityError:
    verdict = no_plan_fits(format_bytes(capacity), proven)
    return CapacityError(
        f"{verdict} The smallest found takes {format_bytes(best.size)}.", best=best, proven=proven
    )
