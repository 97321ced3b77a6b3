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


def test_aligned_case_aligns_every_offset(shared):
    assert not (ob.plan(ob.read_trace(shared / "cases/alignment.csv")).offsets % 16).any()


def test_pinned_case_keeps_its_pin(shared):
    plan = ob.plan(ob.read_trace(shared / "cases/pinned.csv"))
    assert plan.offsets[list(plan.problem.ids).index("p")] == 32


def test_nested_aligned_case_is_no_larger_than_first_fit(shared):
    problem = ob.read_trace(shared / "cases/nested_aligned.csv")
    assert ob.plan(problem, planner="first_fit").size == 20_899_162
    assert ob.plan(problem, planner="greedy").size <= 20_899_162


def test_stair_with_pins_reaches_its_bound(shared):
    assert ob.plan(ob.read_trace(shared / "cases/stair_pins.csv")).size == 17_284_323


def test_prime_alignments_get_a_verdict_on_two_pools(cli, shared):
    # Five buffers are live at once, and a pool has two offsets that are aligned for any of them.
    path = shared / "cases/prime_alignments.csv"
    status, out, _ = cli("plan", path, "--pool", 1100, "--pool", 1100)
    assert (status, "no plan can fit" in out) == (1, True)
    assert cli("plan", path, *["--pool", 1100] * 3).status == 0


def test_search_takes_pangu_to_its_bound(shared):
    assert ob.plan(ob.read_trace(shared / "traces/large/pangu_2.6B.csv")).size == 5_530_099_775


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
