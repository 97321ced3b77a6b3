import pickle

import numpy as np
import pytest

import onert_backend as ob


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"upper": [1, 2]}, 'buffer "1" ends at 2 and starts at 2'),
        ({"size": [4, -1]}, "negative size"),
        ({"size": [4, 1.5]}, "whole numbers"),
        ({"size": [4, 2**63]}, "64 bits"),
        ({"size": [4, 2**70]}, "64 bits"),
        ({"size": [2**62, 2**62]}, "overflow"),
        ({"size": [[4], [8]]}, "flat"),
        ({"size": 4}, "flat"),
        ({"size": [4]}, "one of each"),
        ({"ids": ["a", "a"]}, "duplicate id"),
        ({"ids": ["a", ""]}, "empty id"),
        ({"alignment": 0}, "at least 1"),
        ({"alignment": [1, 0]}, "has alignment 0"),
        ({"alignment": 2**62}, "overflow"),
        ({"fixed": {2: 0}}, "position 2"),
        ({"fixed": {0: -4}}, "cannot be negative"),
        ({"fixed": {0: 2**62}}, "overflow"),
        ({"fixed": [0, 4]}, "must map"),
        ({"fixed": {0: 3}, "alignment": 2}, "breaks its alignment"),
    ],
)
def test_malformed_problem_is_refused_with_its_cause(changes, cause):
    with pytest.raises(ob.InvalidInputError, match=cause):
        ob.Problem(**{"lower": [0, 2], "upper": [1, 3], "size": [4, 8]} | changes)


def test_more_buffers_than_the_limit_are_refused():
    ones = np.broadcast_to(1, 10_000_001)
    with pytest.raises(ob.InvalidInputError, match="limit of 10,000,000"):
        ob.Problem(ones, ones, ones)


def test_problem_does_not_follow_the_arrays_it_was_made_from():
    size = np.array([4])
    problem = ob.Problem([0], [1], size)
    size[0] = 9
    assert problem.size.tolist() == [4]


def test_plan_stays_read_only_through_pickling():
    plan = ob.plan(ob.Problem([0, 0], [1, 1], [4, 8], ids="ab", alignment=4, fixed={1: 8}))
    copy = pickle.loads(pickle.dumps(plan))
    assert copy == plan
    for array in (copy.offsets, copy.problem.size, copy.problem.alignment):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_times_may_span_all_of_int64():
    problem = ob.Problem([-(2**63), 0, -5], [2**63 - 1, 1, 0], [8, 4, 4])
    assert ob.plan(problem).size == 12
