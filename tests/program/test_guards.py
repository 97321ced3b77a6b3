"""What the passes must not do, and what the verifier must not accept, on programs made by hand."""

from dataclasses import replace

import pytest

import onert_backend as ob
from onert_backend.ir.kinds import TensorKind
from onert_backend.program.passes.alias import alias
from onert_backend.program.program import Access, Instruction, Phase, Program, Value
from onert_backend.program.rules import Reuse
from onert_backend.program.verifier import verify_program
from tests.program.graphs import graph_of, life

IN_PLACE = Access(Reuse.IN_PLACE)
READ, RANDOM = "READ_VARIABLE x s", "RANDOM_UNIFORM x"


def value(name, size=64):
    return Value(name=name, operand=0, shape=(size // 4,), data_type="float32", size=size)


def step(outputs, inputs=(), **fields):
    return Instruction(phase=Phase.FORWARD, label="op", inputs=inputs, outputs=outputs, **fields)


def program(*steps):
    return Program(instructions=steps)


X, Y, HALF = value("x"), value("y"), value("half", 32)
HALVES = replace(Y, shape=(32,), data_type="float16")  # as many bytes as X, and twice the values


def view(start):
    return step((HALF,), (X,), access=Access(Reuse.VIEW, view_start=start))


def shared(*steps, **options):
    return [found.value for found in alias(program(step((X,)), *steps), **options).aliases]


class TestAlias:
    def test_result_takes_the_place_of_a_like_input_only(self):
        for result in (Y, HALVES, replace(Y, kind=TensorKind.TRAINABLE)):
            expected = [Y] if result is Y else []
            assert shared(step((result,), (X,), access=IN_PLACE)) == expected

    def test_result_that_was_written_before_keeps_its_place(self):
        assert shared(step((Y,)), step((Y,), (X,), access=IN_PLACE)) == []

    @pytest.mark.parametrize(("start", "expected"), [(16, [HALF]), (4, [])])
    def test_slice_is_a_view_only_if_it_is_aligned(self, start, expected):
        assert shared(view(start), alignment=16) == expected

    def test_input_is_not_overwritten_while_a_part_of_it_is_read(self):
        assert shared(view(0), step((Y,), (X, HALF), access=IN_PLACE)) == [HALF]


@pytest.mark.parametrize(
    ("steps", "addresses", "cause"),
    [
        ([step((HALF,), (Y,))], {Y: 64, HALF: 128}, "which nothing has written"),
        ([view(48)], {HALF: 48}, "reads past the end"),
        ([step((HALVES,), (X,), access=IN_PLACE)], {HALVES: 0}, "does not allow"),
        ([step((), derivatives=(X,)), step((), (X,))], {}, "is still needed"),
    ],
)
def test_verifier_refuses(steps, addresses, cause):
    with pytest.raises(ob.PlanError, match=cause):
        verify_program(program(step((X,)), *steps), {X: 0} | addresses)


@pytest.mark.parametrize(
    ("first", "second"),
    [(READ, READ), (READ, RANDOM), (RANDOM, READ), (RANDOM, RANDOM)],
)
def test_reordering_keeps_effects_in_order_though_the_other_order_is_smaller(first, second):
    def order(first, second):
        operations = f"a = {first}", f"b = {second}", "c = MEAN b", "y = ADD_N a c"
        graph = graph_of("x", "y", *operations, a=400, b=400, state="s")
        return ob.plan_model(graph, reorder=True).order

    assert order("TILE x", "TILE x") == (1, 2, 0, 3)
    assert order(first, second)[0] == 0


def test_operator_that_uses_state_is_never_run_again():
    layers = [(f"c{k} = CONV_2D a{k} w", f"a{k + 1} = MUL c{k} s") for k in range(8)]
    graph = graph_of("a0", "a8", *sum(layers, ()), constants="w", state="s")
    plan = ob.plan_model(graph, optimizer=ob.SGD(), recompute=True)
    assert "MUL" not in {each.label for each in plan.steps if each.phase == "recompute"}


def test_indices_are_kept_for_the_backward_pass():
    graph = graph_of("x at", "y", "a = CONV_2D x w", "y = GATHER a at", constants="w")
    assert life(ob.plan_model(graph, optimizer=ob.SGD()), "at")[-1] == "GATHER backward"
