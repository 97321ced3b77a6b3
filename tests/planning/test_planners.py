import numpy as np
import pytest
from hypothesis import given, settings

import onert_backend as ob
from tests import support
from tests.planning import families
from tests.support import problem_of, problems, random_problem

PLANNERS = ("auto", "greedy", "bump", "first_fit", "wic")


def claim_order(problem):
    return sorted(range(len(problem)), key=lambda i: problem.lower[i])


def wic_order(problem):
    return sorted(claim_order(problem), key=lambda i: -problem.size[i])


def assert_no_larger_than_onerts(problem):
    onerts = [ob.plan(problem, planner=planner).size for planner in ("wic", "first_fit")]
    assert ob.plan(problem, planner="greedy").size <= min(onerts)


@pytest.mark.parametrize("planner", PLANNERS)
@settings(max_examples=200)
@given(problems())
def test_plan_is_safe_and_states_its_size_and_bound(planner, problem):
    plan = ob.plan(problem, planner=planner)
    support.assert_safe(problem, plan.offsets)
    assert plan.size == max(plan.offsets + problem.size, default=0)
    assert plan.lower_bound == support.peak_live_bytes(problem)


@settings(max_examples=200)
@given(problems())
def test_first_fit_and_wic_match_their_plain_definitions(problem):
    for planner, order in (("first_fit", claim_order), ("wic", wic_order)):
        expected = support.first_fit(problem, order(problem))
        assert ob.plan(problem, planner=planner).offsets.tolist() == expected


@pytest.mark.parametrize("longest", [5, 60, 600])
def test_wic_matches_its_plain_definition_on_a_deep_tree(longest):
    problem = random_problem(600, longest=longest, alignment=8)
    expected = support.first_fit(problem, wic_order(problem))
    assert ob.plan(problem, planner="wic").offsets.tolist() == expected


@pytest.mark.parametrize(("planner", "order"), [("first_fit", claim_order), ("wic", wic_order)])
@pytest.mark.parametrize(
    ("constraint", "lifetimes"), [("aligned", "nested"), ("aligned", "stair"), ("flipped", "stair")]
)
def test_onerts_planners_match_their_definitions_among_many_narrow_gaps(
    planner, order, constraint, lifetimes
):
    problem = families.CONSTRAINTS[constraint](lifetimes, 700)
    expected = support.first_fit(problem, order(problem))
    assert ob.plan(problem, planner=planner).offsets.tolist() == expected


def test_bump_stacks_in_claim_order():
    problem = problem_of((5, 6, 10), (0, 1, 3), (5, 9, 1), alignment=4)
    assert ob.plan(problem, planner="bump").offsets.tolist() == [4, 0, 16]


@given(problems())
def test_greedy_is_never_larger_than_wic_or_first_fit(problem):
    assert_no_larger_than_onerts(problem)


@pytest.mark.parametrize("constraint", families.CONSTRAINTS)
@pytest.mark.parametrize("lifetimes", ["nested", "random", "stair"])
def test_greedy_stays_no_larger_than_wic_or_first_fit_as_problems_grow(lifetimes, constraint):
    assert_no_larger_than_onerts(families.CONSTRAINTS[constraint](lifetimes, 8_000))


@pytest.mark.parametrize("longest", [4, 30, 200])
def test_greedy_comes_close_to_the_bound_on_short_lifetimes(longest):
    plan = ob.plan(random_problem(50_000, longest=longest), planner="greedy")
    assert plan.size <= 1.05 * plan.lower_bound


def test_greedy_uses_the_room_under_a_high_pin():
    plan = ob.plan(random_problem(2000, fixed={7: 10**6}), planner="greedy")
    assert plan.size == 10**6 + plan.problem.size[7]


@pytest.mark.parametrize("planner", ["auto", "first_fit", "wic"])
def test_long_chain_needs_room_for_two(planner):
    lower = np.arange(200_000)
    assert ob.plan(ob.Problem(lower, lower + 2, np.full(200_000, 64)), planner=planner).size == 128


@pytest.mark.parametrize(
    ("problem", "size"),
    [
        pytest.param(problem_of(*[(t, 9, 5 << 30) for t in range(3)]), 15 << 30, id="past 4 GiB"),
        pytest.param(problem_of((0, 9, 0), (0, 4, 32), (2, 4, 0), (4, 9, 32)), 32, id="empty"),
        pytest.param(problem_of((0, 1, 9), (0, 1, 7), alignment=8), 17, id="top unpadded"),
        pytest.param(problem_of((0, 1, 90), (0, 5, 10), (1, 5, 50), (2, 5, 40)), 100, id="gap"),
        pytest.param(problem_of((0, 4, 8), (0, 2, 16), (2, 4, 12), fixed={0: 16}), 24, id="pin"),
        pytest.param(problem_of((0, 1, 0), fixed={0: 40}), 40, id="empty pin"),
        pytest.param(ob.Problem([], [], []), 0, id="nothing"),
    ],
)
def test_known_trap_gets_its_optimum(problem, size):
    plan = ob.plan(problem, planner="greedy")
    assert (plan.size, plan.optimal) == (size, True)


def test_pins_that_collide_are_both_named():
    problem = problem_of((0, 5, 8), (0, 1, 8), (4, 6, 8), ids="xyz", fixed={0: 0, 2: 4})
    with pytest.raises(ob.InvalidInputError, match=r'"x" and "z".*pinned'):
        ob.plan(problem)


def test_capacity_error_tells_cannot_fit_from_not_found():
    problem = problem_of((0, 1, 10), (1, 2, 10))
    for capacity, proven in ((9, True), (10, False)):
        with pytest.raises(ob.CapacityError) as failure:
            ob.plan(problem, planner="bump", capacity=capacity)
        assert (failure.value.best.size, failure.value.proven) == (20, proven)


def test_planner_function_gets_the_budget_and_is_verified():
    problem = problem_of((0, 2, 4), (1, 3, 4))
    plan = ob.plan(problem, planner=lambda _, budget: [0, budget.capacity - 4], capacity=32)
    assert plan.offsets.tolist() == [0, 28]
    with pytest.raises(ob.PlanError, match="collide"):
        ob.plan(problem, planner=lambda *_: [0, 0])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"planner": "WIC"}, "auto, greedy, bump, first_fit, wic"),
        ({"capacity": -1}, "at least 0"),
        ({"capacity": 1.5}, "whole number"),
        ({"time_limit": float("nan")}, "seconds"),
    ],
)
def test_bad_option_is_refused(options, cause):
    with pytest.raises(ob.InvalidInputError, match=cause):
        ob.plan(problem_of((0, 1, 1)), **options)


def test_plan_is_the_same_under_any_hash_seed():
    code = (
        "import onert_backend as ob; from tests.support import random_problem;"
        "print(ob.plan(random_problem(60, ids=map(hex, range(60)))).offsets.tolist())"
    )
    assert len({support.run_python(code, PYTHONHASHSEED=seed) for seed in "12"}) == 1
