import itertools
from dataclasses import replace

import pytest

import onert_backend as ob
from tests.program.graphs import (
    Builder,
    assert_runs_intact,
    graph_of,
    life,
    random_graph,
    sharing,
)

CHAIN = "x", "c", "a = RELU x", "b = TANH a", "c = EXP b"


def test_output_that_nobody_reads_is_live_during_its_operator():
    plan = ob.plan_model(graph_of("x", "a", "a unread = SPLIT x"))
    assert (life(plan, "unread"), plan.size) == (["SPLIT"], 192)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({}, 128),
        ({"keep_inputs": True}, 192),
        ({"in_place": True}, 64),
        ({"in_place": True, "keep_inputs": True}, 128),
    ],
)
def test_input_is_reused_unless_it_is_kept(options, size):
    assert ob.plan_model(graph_of(*CHAIN), **options).size == size


def test_external_inputs_and_outputs_are_neither_planned_nor_overwritten():
    plan = ob.plan_model(graph_of(*CHAIN), external_io=True, in_place=True)
    assert ([tensor.name for tensor in plan.tensors], sharing(plan)) == (["a", "b"], ["a b"])


def test_output_that_is_made_early_and_read_later_lives_to_the_end():
    plan = ob.plan_model(graph_of("x", "a c", *CHAIN[2:]), in_place=True)
    assert life(plan, "a")[-1] == "outputs"
    assert sharing(plan) == ["x a", "b c"]


def test_block_is_overwritten_only_when_all_its_views_are_dead():
    graph = graph_of("x", "c", "view = RESHAPE x", "b = RELU x", "c = ADD view b")
    assert sharing(ob.plan_model(graph, in_place=True)) == ["x view c"]
    assert sharing(ob.plan_model(graph)) == []


def test_broadcast_input_is_never_overwritten():
    assert sharing(ob.plan_model(graph_of("x y", "c y", "c = ADD x y", x=1), in_place=True)) == []


def test_tensor_read_twice_is_released_once():
    plan = ob.plan_model(graph_of("x", "b", "a = MUL x x", "b = RELU a"))
    assert (life(plan, "x"), plan.size) == (["inputs", "MUL"], 128)


def test_state_is_counted_apart_and_never_reused():
    plan = ob.plan_model(graph_of("x", "a", "a = ADD cache x", state="cache"), in_place=True)
    assert (plan.state_size, plan.size, sharing(plan)) == (64, 64, ["x a"])


def test_optional_input_is_skipped_and_scratch_is_declared_uncounted():
    plan = ob.plan_model(graph_of("x", "a", "a = CONV_2D x w -", constants="w"))
    assert (plan.size, plan.constant_size) == (128, 64)
    assert "scratch are not counted. CONV_2D may need scratch" in plan.notes[-1]


def test_what_depends_only_on_constants_is_a_constant_unless_it_is_random():
    operations = "w2 = DEQUANTIZE w", "noise = RANDOM_UNIFORM w", "a = ADD_N x w2 noise"
    plan = ob.plan_model(graph_of("x", "a", *operations, constants="w"))
    assert [tensor.name for tensor in plan.tensors] == ["x", "noise", "a"]


def test_unknown_operator_keeps_its_input_and_output_apart():
    builder = Builder()
    graph = builder.graph(
        builder.subgraph("x", "b", "a = MYSTERY x", builder.op("b = RELU a", custom=True))
    )
    assert sharing(ob.plan_model(graph, in_place=True)) == []


@pytest.mark.parametrize(("kind", "size"), [("IF", 3 * 64 + 2 * 400), ("WHILE", 3 * 64 + 4 * 400)])
def test_bodies_avoid_all_that_is_live_at_the_call_and_only_branches_share(kind, size):
    builder = Builder(p=100, q=100, r=100, s=100)
    call = builder.op(f"b = {kind} a", bodies=(1, 2))
    graph = builder.graph(
        builder.subgraph("x", "c", "a = RELU x", call, "c = ADD b x"),
        builder.subgraph("p", "q", "q = TANH p"),
        builder.subgraph("r", "s", "s = EXP r"),
    )
    assert ob.plan_model(graph, in_place=True).size == size


def test_recursion_and_impossible_orders_are_refused():
    builder = Builder()
    with pytest.raises(ob.InvalidInputError, match="Recursion"):
        ob.plan_model(
            builder.graph(builder.subgraph("x", "a", builder.op("a = IF x", bodies=(0,))))
        )
    with pytest.raises(ob.InvalidInputError, match="order in which they can run"):
        graph_of("x", "b", "b = RELU a", "a = RELU x")


def test_reordering_finishes_one_branch_first_unless_effects_forbid_it():
    def graph(first, second):
        operations = f"a = {first}", f"b = {second}", "c = MEAN a", "d = MEAN b", "e = ADD c d"
        return graph_of("x", "e", *operations, a=400, b=400, state="s")

    plan = ob.plan_model(graph("TILE x", "TILE x"), reorder=True)
    assert (plan.size, ob.plan_model(graph("TILE x", "TILE x")).size) == (1600 + 128, 3200 + 64)
    for pair in (("LSTM x s", "LSTM x s"), ("RANDOM_UNIFORM x", "RANDOM_UNIFORM x")):
        order = ob.plan_model(graph(*pair), reorder=True).order
        assert order.index(0) < order.index(1)


@pytest.mark.parametrize("in_place", [False, True])
def test_reordering_equals_brute_force(in_place):
    for seed in range(25):
        graph, bounds = random_graph(seed, 5), []
        for operations in itertools.permutations(graph.subgraphs[0].operations):
            try:
                moved = replace(
                    graph, subgraphs=(replace(graph.subgraphs[0], operations=operations),)
                )
            except ob.InvalidInputError:
                continue
            bounds.append(ob.plan_model(moved, in_place=in_place, planner="bump").lower_bound)
        assert ob.plan_model(graph, in_place=in_place, reorder=True).lower_bound == min(bounds), (
            seed
        )


@pytest.mark.parametrize("optimizer", [None, ob.Adam()])
def test_no_value_is_overwritten_before_its_last_read(optimizer):
    for seed in range(300):
        levers = {
            "in_place": bool(seed & 1),
            "reorder": bool(seed & 2),
            "keep_inputs": bool(seed & 4),
        }
        assert_runs_intact(
            ob.plan_model(random_graph(seed), optimizer=optimizer, planner="greedy", **levers)
        )


def test_reordering_a_wide_graph_finishes_each_branch_even_when_stopped_at_once():
    branches = range(500)
    operations = [f"a{k} = TILE x" for k in branches] + [f"b{k} = MEAN a{k}" for k in branches]
    sizes = {f"a{k}": 400 for k in branches}
    graph = graph_of("x", " ".join(f"b{k}" for k in branches), *operations, **sizes)
    assert ob.fit(graph, reorder=True, progress=lambda _: True).size == 1600 + 500 * 64
