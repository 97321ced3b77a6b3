import numpy as np
import pytest
from hypothesis import given

import onert_backend as ob
from onert_backend.planning.packers import regions, skyline
from onert_backend.planning.sections import timeline_of
from tests.planning import families
from tests.support import assert_safe, problem_of, problems


def pack(problem, seed=0):
    """Pack the skyline once, in a random order."""
    timeline = timeline_of(problem)
    region = regions.whole(timeline)
    order = np.random.default_rng(seed).permutation(len(region.members))
    packer = skyline.SkylinePacker(region.buffers, region.ground)
    return timeline.expand(packer.try_to_pack(order, lambda work: True))


@given(problems().filter(lambda problem: problem.size.any()))
def test_skyline_keeps_clear_of_pins(problem):
    assert_safe(problem, pack(problem))


@pytest.mark.parametrize("seed", range(4))
def test_skyline_fills_the_room_under_a_pin_in_any_order(seed):
    problem = problem_of((0, 2, 8), (0, 2, 16), (0, 2, 17), (1, 3, 30), fixed={0: 16})
    assert pack(problem, seed)[1] == 0


@pytest.mark.parametrize("lifetimes", ["nested", "random", "stair"])
def test_greedy_comes_close_to_the_plan_that_the_pins_were_taken_from(lifetimes):
    known = ob.plan(families.plain(lifetimes, 1_000), planner="greedy")
    assert ob.plan(families.pins_from(known), planner="greedy").size <= 1.04 * known.size


def test_reranking_fits_a_capacity_that_greedy_misses():
    problem = families.flipped("stair", 1_000)
    plan = ob.plan(problem, planner="greedy")
    capacity = int(1.02 * plan.lower_bound)
    assert ob.plan(problem, capacity=capacity).size <= capacity < plan.size
