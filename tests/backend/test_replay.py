import pytest
from hypothesis import given
from hypothesis import strategies as st

import onert_backend as ob
from tests.support import collisions, problem_of, problems


@given(problems(constrained=False), st.integers(0, 100), st.integers(0, 100))
def test_replay_fails_exactly_when_buffers_collide(problem, moved, offset):
    offsets = ob.plan(problem, planner="wic").offsets.tolist()
    if offsets:
        offsets[moved % len(offsets)] = offset
    if collisions(problem, offsets):
        with pytest.raises(ob.PlanError, match=r"replay on cpu-numba.*collide"):
            ob.replay(problem, offsets)
    else:
        ob.replay(problem, offsets)


def test_replay_catches_neighbours_with_the_same_stamp():
    with pytest.raises(ob.PlanError, match='"0" and "255"'):
        ob.replay(problem_of(*[(0, 1, 1)] * 256), [*range(255), 0])


def test_replay_blames_a_backend_that_loses_bytes():
    class Forgetful(ob.HostArena):
        def _write(self, offset, data):
            super()._write(offset, data[:-1])

    class Faulty(ob.Backend):
        name = "faulty"

        def _allocate(self, size):
            return Forgetful(bytearray(size))

    with pytest.raises(ob.PlanError, match="device is at fault"):
        ob.replay(problem_of((0, 1, 8)), [0], backend=Faulty())
