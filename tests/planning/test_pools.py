import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onert_backend as ob
from onert_backend.planning.problem import subproblem
from tests.planning.brute_force import optimum, small_problem
from tests.support import collisions, problem_of, problems, random_problem


def can_fit(problem, capacities):
    for pools in map(np.array, itertools.product(range(len(capacities)), repeat=len(problem))):
        inside = (subproblem(problem, np.flatnonzero(pools == k)) for k in range(len(capacities)))
        if not pools[list(problem.fixed)].any() and all(
            optimum(pool) <= capacity for pool, capacity in zip(inside, capacities, strict=True)
        ):
            return True
    return False


def verdict(problem, capacities):
    """Return whether the pools are enough, or None if that is left open."""
    try:
        ob.plan_pools(problem, capacities)
    except ob.CapacityError as error:
        return False if error.proven else None
    return True


@pytest.mark.parametrize("planner", ["greedy", "wic", "bump"])
@given(problems(), st.lists(st.integers(0, 100), max_size=3))
def test_pools_are_safe_and_within_their_capacities(planner, problem, extra):
    capacities = [240, *extra, None]
    pooled = ob.plan_pools(problem, capacities, planner=planner)
    assert collisions(problem, pooled.offsets + 10**6 * pooled.pools) == []
    for pool, capacity in enumerate(capacities):
        ends = (pooled.offsets + problem.size)[pooled.pools == pool]
        assert (
            pooled.sizes[pool] == ends.max(initial=0) <= (10**6 if capacity is None else capacity)
        )


def test_auto_fits_the_pools_exactly_when_brute_force_does():
    verdicts = set()
    for seed in range(300):
        problem = small_problem(seed, most=6)
        whole = optimum(problem)
        capacities = [whole * 3 // 5, whole // 2]
        fits = verdict(problem, capacities)
        assert fits is can_fit(problem, capacities), seed
        verdicts.add(fits)
    assert verdicts == {True, False}


def test_auto_equals_brute_force_where_alignments_have_no_common_multiple_in_range():
    primes, verdicts = [100_003, 100_019, 100_043, 100_049, 100_057, 100_069], set()
    for seed in range(24):
        rng = np.random.default_rng(seed)
        lower, size = rng.integers(0, 4, 6), rng.integers(1, 150_000, 6)
        pins = {0: 0} if seed % 2 else {}
        problem = ob.Problem(lower, lower + 2, size, alignment=primes, fixed=pins)
        capacities = [230_000, 170_000]
        fits = verdict(problem, capacities)
        assert fits is can_fit(problem, capacities), seed
        verdicts.add(fits)
    assert verdicts == {True, False}


def test_fast_memory_is_filled_first_and_spares_the_slow_one():
    problem = random_problem(500)
    bound = ob.plan(problem, planner="greedy").lower_bound
    pooled = ob.plan_pools(problem, [bound // 2, None])
    assert pooled.sizes[0] >= 0.98 * (bound // 2)
    assert pooled.size <= 1.1 * bound


def test_pool_that_is_not_needed_stays_empty():
    assert ob.plan_pools(problem_of((0, 1, 8), (1, 2, 8)), [8, 8, None]).sizes == (8, 0, 0)


def test_capped_allocation_takes_three_pools(shared):
    problem = ob.read_trace(shared / "cases/allocation_cap.csv")
    assert ob.plan_pools(problem, [1024] * 3).sizes == (600, 600, 600)
    with pytest.raises(ob.CapacityError) as failure:
        ob.plan_pools(problem, [1024] * 2)
    assert (failure.value.proven, failure.value.best.sizes) == (True, (600, 1200))


@pytest.mark.parametrize("capacities", [[], [None, 8], [-1], 8])
def test_bad_capacities_are_refused(capacities):
    with pytest.raises(ob.InvalidInputError):
        ob.plan_pools(problem_of((0, 1, 8)), capacities)
