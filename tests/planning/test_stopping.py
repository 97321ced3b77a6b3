"""The one-pass packers under a time limit, or a request to stop."""

import pytest

import onert_backend as ob
from onert_backend.planning import watch
from onert_backend.planning.packers import first_fit
from tests.planning import families

STOPS = [{"time_limit": 0}, {"progress": lambda progress: True}]


@pytest.fixture
def no_grace(monkeypatch):
    """Make a problem of thousands of buffers as stoppable as one of millions."""
    monkeypatch.setattr(watch, "_GRACE", 0)
    monkeypatch.setattr(first_fit, "_SLICE", 10_000)


@pytest.mark.parametrize("stop", STOPS)
@pytest.mark.parametrize("planner", ["greedy", "wic", "first_fit"])
def test_problem_of_ordinary_size_gets_its_usual_plan_with_no_time_left(planner, stop):
    problem = families.aligned("random", 1_000)
    plan = ob.plan(problem, planner=planner, **stop)
    assert (plan, plan.planner) == (ob.plan(problem, planner=planner), planner)


@pytest.mark.parametrize("planner", ["auto", "greedy"])
@pytest.mark.parametrize("constraint", [families.aligned, families.pinned])
def test_packing_ends_at_the_first_request_with_the_best_so_far(no_grace, planner, constraint):
    seen, problem = [], constraint("stair", 2_000)
    plan = ob.plan(problem, planner=planner, progress=lambda now: seen.append(now) or True)
    assert [progress.size for progress in seen] == [plan.size]
    assert plan.size > ob.plan(problem, planner="greedy").size


@pytest.mark.parametrize("stop", STOPS)
@pytest.mark.parametrize("planner", ["wic", "first_fit"])
def test_plan_that_was_cut_short_does_not_claim_to_be_onerts(no_grace, planner, stop):
    problem = families.plain("random", 2_000)
    assert ob.plan(problem, planner=planner, **stop).planner == "greedy"
    assert ob.plan_pools(problem, [None], planner=planner, **stop).planner == "greedy"
