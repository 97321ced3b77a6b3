import pytest

import onert_backend as ob


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("over_4gib", 9_663_676_416),
        ("zero_size", 64),
        ("alignment", 81),
        ("order_trap", 112),
        ("exact_gap", 272),
        ("pinned", 112),
    ],
)
def test_case_gets_its_right_size(shared, name, size):
    assert ob.plan(ob.read_trace(shared / f"cases/{name}.csv")).size == size


@pytest.mark.parametrize(
    ("name", "cause"),
    [("overflow", "overflow"), ("empty_lifetime", "row 3"), ("pins_collide", '"p" and "q"')],
)
def test_impossible_case_gets_a_clear_error(shared, name, cause):
    with pytest.raises(ob.InvalidInputError, match=cause):
        ob.plan(ob.read_trace(shared / f"cases/{name}.csv"))


def test_order_trap_fools_wic_and_cannot_fit_below_its_bound(shared):
    problem = ob.read_trace(shared / "cases/order_trap.csv")
    assert ob.plan(problem, planner="wic").size == 160
    with pytest.raises(ob.CapacityError) as failure:
        ob.plan(problem, capacity=111)
    assert failure.value.proven


@pytest.mark.parametrize(
    ("name", "omnimalloc_size"),
    [
        ("G_1", 3_030_937_746),
        ("resnet50", 1_520_750_252),
        ("pangu_2.6B", 5_572_042_815),
        ("S_1", 1_519_462_900),
        ("Y_1", 499_031_546_849),
    ],
)
def test_greedy_is_no_larger_than_omnimalloc(shared, name, omnimalloc_size):
    problem = ob.read_trace(shared / f"traces/large/{name}.csv")
    assert ob.plan(problem, planner="greedy").size <= omnimalloc_size
