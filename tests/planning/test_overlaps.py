import itertools

import pytest

import onert_backend as ob
from onert_backend.planning.overlaps import Overlap, verify_overlapping
from tests.support import collisions, problem_of


def test_verifier_allows_exactly_the_overlaps_that_keep_their_distance():
    problem = problem_of((0, 2, 4), (1, 3, 5), (2, 4, 3), (1, 3, 1))
    distances = {(0, 1): 2, (1, 2): 1}  # by (input, output)
    overlaps = [Overlap(output, source, d) for (source, output), d in distances.items()]
    for offsets in itertools.product(range(6), range(6), range(6), (0, 4, 9)):
        safe = all(
            pair in distances and offsets[pair[1]] + distances[pair] <= offsets[pair[0]]
            for pair in collisions(problem, offsets)
        )
        if safe:
            assert verify_overlapping(problem, offsets, overlaps).size == max(
                offsets + problem.size
            )
        else:
            with pytest.raises(ob.PlanError):
                verify_overlapping(problem, offsets, overlaps)


def test_input_that_is_still_needed_cannot_be_overlapped():
    with pytest.raises(ob.InvalidInputError, match="handover"):
        verify_overlapping(problem_of((0, 3, 4), (1, 3, 4)), [2, 0], [Overlap(1, 0, 2)])
