import numpy as np
import pytest

import onert_backend as ob
from onert_backend.planning import planners
from onert_backend.planning.packers.bump import bump
from onert_backend.planning.search import attempts, driver
from tests.planning.brute_force import optimum, small_problem
from tests.support import random_problem, run_python


def tiling(count, seed):
    """Cut a rectangle 2**20 bytes high into pieces, so that the optimum is known."""
    rng, pieces = np.random.default_rng(seed), [(0, 2**20, 2**20)]
    while len(pieces) < count:
        pieces.sort(key=lambda piece: (piece[1] - piece[0]) * piece[2])
        lower, upper, size = pieces.pop()
        time, cut = rng.integers(lower + 1, upper), rng.integers(1, size)
        across = [(lower, time, size), (time, upper, size)]
        pieces += (
            across if rng.random() < 0.5 else [(lower, upper, cut), (lower, upper, size - cut)]
        )
    return ob.Problem(*zip(*pieces, strict=True))


def stack(timeline, *_):
    return bump(timeline.buffers, np.arange(len(timeline.positions)))


def hard_problem():
    """Mixed alignments put the bound out of reach, and a proof too."""
    return random_problem(120, longest=60, alignment=[1, 7, 64] * 40)


@pytest.mark.parametrize("start", ["greedy", "no reuse"])
def test_auto_equals_brute_force_and_proves_it(monkeypatch, start):
    if start == "no reuse":  # Greedy is so often right that the search would find little to do.
        monkeypatch.setattr(planners, "pack_greedily", stack)
    for seed in range(2000):
        problem = small_problem(seed)
        plan, best = ob.plan(problem), optimum(problem)
        assert (plan.size, plan.optimal) == (best, True), seed
        assert ob.plan(problem, capacity=best).size == best, seed
        if best:
            with pytest.raises(ob.CapacityError) as failure:
                ob.plan(problem, capacity=best - 1)
            assert failure.value.proven, seed


def test_region_that_was_cut_from_a_larger_part_proves_nothing(monkeypatch):
    monkeypatch.setattr(planners, "pack_greedily", stack)
    for module in (attempts, driver):
        monkeypatch.setattr(module, "MAX_BUFFERS", 4)
    monkeypatch.setattr(driver, "_RERANK_UP_TO", 0)
    for seed in range(100):
        plan = ob.plan(problem := small_problem(seed))
        assert not plan.optimal or plan.size == optimum(problem), seed


@pytest.mark.parametrize("seed", range(10))
def test_perfect_tiling_is_found_and_never_called_impossible(seed):
    assert ob.plan(tiling(200, seed)).size == 2**20
    assert ob.plan(tiling(200, seed), capacity=2**20).size == 2**20


def test_search_lowers_a_problem_too_large_to_take_whole():
    problem = random_problem(30_000, longest=200)
    assert ob.plan(problem).size < ob.plan(problem, planner="greedy").size


def test_running_out_of_time_proves_nothing():
    problem = hard_problem()
    with pytest.raises(ob.CapacityError) as failure:
        ob.plan(problem, capacity=ob.plan(problem, planner="greedy").size - 1, time_limit=0)
    assert not failure.value.proven
    assert not failure.value.best.optimal


def test_progress_only_improves_and_can_stop_the_search():
    seen, problem = [], hard_problem()
    plan = ob.plan(problem, progress=lambda progress: seen.append(progress) or len(seen) == 100)
    sizes = [progress.size for progress in seen]
    assert len(seen) == 100
    assert sizes == sorted(sizes, reverse=True)
    assert plan.size <= sizes[-1] < sizes[0] == ob.plan(problem, planner="greedy").size


def test_plan_does_not_depend_on_the_cores_or_the_run():
    code = """
import os, onert_backend as ob
from tests.planning.test_search import hard_problem
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(ob.plan(hard_problem()).offsets.tolist())
"""
    assert run_python(code) == str(ob.plan(hard_problem()).offsets.tolist())


def test_input_that_greedy_solves_never_loads_the_search():
    code = """
import sys, onert_backend as ob
print(ob.plan(ob.Problem([0, 1, 2], [2, 3, 4], [8, 4, 8])).optimal)
print("onert_backend.planning.search.backtracking" in sys.modules)
"""
    assert run_python(code).split() == ["True", "False"]


@pytest.mark.parametrize("name", "ABCEFGHIK")
def test_challenging_trace_reaches_its_bound(shared, name):
    plan = ob.plan(ob.read_trace(shared / f"traces/challenging/{name}.csv"))
    assert (plan.size, plan.optimal) == (1_039_360 if name == "C" else 1_048_576, True)


@pytest.mark.parametrize("name", "DJ")
def test_loose_challenging_trace_fits_1_024_000(shared, name):
    problem = ob.read_trace(shared / f"traces/challenging/{name}.csv")
    assert ob.plan(problem, capacity=1_024_000).size <= 1_024_000
