import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onert_backend as ob
from tests.support import collisions, problem_of, problems, random_problem


def named_pair(problem, offsets):
    try:
        ob.verify(problem, offsets)
    except ob.PlanError as error:
        return tuple(map(int, re.findall(r'"(\d+)"', str(error))))
    return None


@settings(max_examples=600)
@given(problems(constrained=False), st.data())
def test_verifier_agrees_with_the_quadratic_checker(problem, data):
    offsets = ob.plan(problem, planner="first_fit").offsets.tolist()
    for _ in range(data.draw(st.integers(0, 2)) if offsets else 0):
        offsets[data.draw(st.integers(0, len(offsets) - 1))] = data.draw(st.integers(0, 150))
    assert named_pair(problem, offsets) in (collisions(problem, offsets) or [None])


def test_compiled_verifier_finds_exactly_the_moves_that_collide():
    problem, rng = random_problem(1500), np.random.default_rng(1)
    plan, verdicts = ob.plan(problem, planner="greedy"), set()
    for moved in rng.integers(0, len(problem), 300):
        offsets = plan.offsets.copy()
        offsets[moved] = max(0, offsets[moved] + rng.choice([-1, 1, 5000, 40_000]))
        ends = offsets + problem.size
        meets = (problem.lower < problem.upper[moved]) & (problem.lower[moved] < problem.upper)
        meets &= (offsets < ends[moved]) & (offsets[moved] < ends)
        pair = named_pair(problem, offsets)
        assert (pair is not None) == (meets.sum() > 1)
        assert pair is None or (moved in pair and meets[list(pair)].all())
        verdicts.add(pair is None)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("offsets", "cause"),
    [
        ([8], "1 offsets for 2 buffers"),
        ([8, -4], "outside any arena"),
        ([8, 2**63 - 4], "outside any arena"),
        ([8, 18], "alignment of 4"),
        ([12, 0], "pinned at 8"),
        ([8, 0.5], "whole numbers"),
    ],
)
def test_offset_that_is_wrong_by_itself_is_refused(offsets, cause):
    problem = problem_of((0, 1, 4), (0, 1, 8), alignment=4, fixed={0: 8})
    with pytest.raises(ob.PlanError, match=cause):
        ob.verify(problem, offsets)


def test_unsafe_plan_cannot_be_made():
    with pytest.raises(ob.PlanError, match=r'"a" and "b" collide.*time 1.*\[3, 4\)'):
        ob.Plan(problem_of((0, 2, 4), (1, 3, 8), ids="ab"), [0, 3])
