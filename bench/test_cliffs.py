"""`auto` beside onert's planners as problems grow, and at the limit on buffers."""

import pytest

import onert_backend as ob
from bench.support import child, generated, run_ours, run_warm
from onert_backend.planning.problem import MAX_BUFFERS
from tests.planning import families

COUNTS = (1_000, 10_000, 100_000)

# A search that spends its whole budget takes the same time at any size, so it is the yardstick.
MAX_SEARCHES = 5


@pytest.fixture(scope="module")
def whole_search():
    """Return the CPU seconds of the default budget, once every kernel is loaded."""
    run_ours(families.flipped("random", 300))
    return min(run_ours(families.aligned("random", 1_000)).cpu_seconds for _ in range(3))


@pytest.mark.parametrize("constraint", families.CONSTRAINTS)
@pytest.mark.parametrize("lifetimes", families.LIFETIMES)
def test_no_cliff(record, whole_search, lifetimes, constraint):
    row, misses = {"lifetimes": lifetimes, "constraint": constraint}, []
    for count in COUNTS:
        problem = families.CONSTRAINTS[constraint](lifetimes, count)
        bound = ob.plan(problem, planner="bump").lower_bound
        auto, *onerts = (run_ours(problem, name) for name in ("auto", "first_fit", "wic"))
        excesses = " / ".join(f"{run.size / bound - 1:.1%}" for run in (auto, *onerts))
        row[f"{count:,} buffers"] = f"{excesses}, {auto.cpu_seconds:.1f} s"
        # To be sure of matching onert's planners, `auto` may have to run them both.
        allowed = max(MAX_SEARCHES * whole_search, sum(run.cpu_seconds for run in onerts))
        if auto.size > min(onerts).size or auto.cpu_seconds > allowed:
            misses.append(count)
    record("Over the bound, auto / first_fit / wic, and auto's CPU time", row)
    assert not misses


def plan_the_most():
    problem = generated("short", MAX_BUFFERS)
    return run_warm(run_ours, problem), ob.plan(problem, planner="bump").lower_bound


def test_the_most_buffers_allowed(record):
    with child() as process:
        run, bound = process.submit(plan_the_most).result()
    row = {
        "buffers": MAX_BUFFERS,
        "over the bound": f"{run.size / bound - 1:.2%}",
        "seconds": f"{run.seconds:.0f}",
        "CPU seconds": f"{run.cpu_seconds:.0f}",
        "peak MB": run.peak_bytes // 10**6,
    }
    record("auto on short lifetimes, verification included", row)
    assert run.size <= 1.05 * bound
    assert run.peak_bytes <= 400 * MAX_BUFFERS
