"""The verifier of programs, judged by a run of the plan on labelled bytes."""

import itertools
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import onert_backend as ob
from onert_backend.program.inference import Runtime, inference
from onert_backend.program.lowering import plan_at
from onert_backend.program.passes.scratch import scratch
from onert_backend.program.program import Access
from onert_backend.program.rules import Reuse
from tests.program.graphs import Builder, assert_runs_intact, graph_of, random_graph


def merged(plan, kept, dropped):
    """Return a plan's fields with two buffers made one, which is safe as far as buffers go."""
    lower, upper, size = (
        c.copy() for c in (plan.problem.lower, plan.problem.upper, plan.problem.size)
    )
    lower[kept], upper[kept] = min(lower[[kept, dropped]]), max(upper[[kept, dropped]])
    size[kept], size[dropped] = max(size[[kept, dropped]]), 0
    arena = ob.plan(ob.Problem(lower, upper, size), planner="bump")
    buffers = [kept if tensor.buffer == dropped else tensor.buffer for tensor in plan.tensors]
    tensors = tuple(
        replace(tensor, buffer=buffer, offset=int(arena.offsets[buffer]))
        for tensor, buffer in zip(plan.tensors, buffers, strict=True)
    )
    return {"plan": arena, "tensors": tensors}


def runs_intact(plan, fields):
    try:
        assert_runs_intact(
            SimpleNamespace(size=fields["plan"].size, tensors=fields["tensors"], steps=plan.steps)
        )
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("optimizer", [None, ob.Adam()])
def test_merged_buffers_are_refused_exactly_when_the_run_would_go_wrong(optimizer):
    verdicts = []
    for seed in range(40):
        plan = ob.plan_model(random_graph(seed), optimizer=optimizer, in_place=bool(seed % 2))
        pairs = list(itertools.combinations(range(len(plan.problem)), 2))
        for pair in np.random.default_rng(seed).permutation(pairs)[:25].tolist():
            fields = merged(plan, *pair)
            try:
                accepted = bool(replace(plan, **fields))
            except ob.PlanError:
                accepted = False
            assert accepted == runs_intact(plan, fields), (seed, pair)
            verdicts.append(accepted)
    assert min(verdicts.count(True), verdicts.count(False)) > 100


def test_stored_plan_whose_tensors_all_share_a_buffer_fails_its_check(cli, tmp_path):
    graph = graph_of("x", "c", "a = CONV_2D x w", "b = RELU a", "c = ADD b x", constants="w")
    ob.save_plan(ob.plan_model(graph), tmp_path / "p.json")
    document = json.loads((tmp_path / "p.json").read_text())
    one = {"ids": ["all"], "lower": [0], "upper": [5], "size": [64], "alignment": [16], "fixed": []}
    document |= {"problem": one, "offsets": [0], "size": 64}
    for tensor in document["model"]["tensors"]:
        tensor |= {"buffer": 0, "offset": 0}
    (tmp_path / "p.json").write_text(json.dumps(document))
    status, _, err = cli("check", tmp_path / "p.json")
    assert (status, '"x" is overwritten by "a"' in err) == (1, True)


def test_false_aliases_of_a_resnet_are_refused(cli, shared):
    path = shared / "cases/false_aliases.json"
    status, _, err = cli("check", path)
    assert (status, '"input_1_int8" is overwritten' in err) == (1, True)
    with pytest.raises(ob.PlanError, match='"input_1_int8" is overwritten'):
        ob.load_plan(path)


def test_what_a_loop_carries_must_outlast_its_bodies():
    builder = Builder()
    graph = builder.graph(
        builder.subgraph("x", "b", builder.op("b = WHILE x", bodies=(1,))),
        builder.subgraph("p", "r", "q = MEAN p", "s = MEAN q", "r = MEAN s"),
    )
    plan = ob.plan_model(graph)
    buffers = {tensor.name: tensor.buffer for tensor in plan.tensors}
    for carried in "xbpr":
        with pytest.raises(ob.PlanError, match=f'"{carried}" is overwritten'):
            replace(plan, **merged(plan, buffers[carried], buffers["s"]))


def placed(graph, accesses, **offsets):
    runtime = Runtime(
        access=lambda _, op: accesses.get(graph.operands[op.outputs[0]].name, Access())
    )
    program = scratch(inference(graph, runtime))
    addresses = {value: offsets[value.name.split()[0]] for value in program.uses}
    return plan_at(program, addresses, alignment=16, planner="hand")


@pytest.mark.parametrize(
    ("x", "a", "safe"),
    [(32, 0, True), (48, 0, True), (0, 64, True), (16, 0, False), (0, 0, False), (0, 48, False)],
)
def test_output_overlaps_its_input_only_from_its_lead_below(x, a, safe):
    arguments = graph_of("x", "a", "a = CONV_2D x"), {"a": Access(lead=32)}
    if safe:
        assert placed(*arguments, x=x, a=a).size == max(x, a) + 64
    else:
        with pytest.raises(ob.PlanError, match="32 bytes below"):
            placed(*arguments, x=x, a=a)


def test_overlap_is_refused_for_an_input_that_is_needed_later_or_twice():
    for outputs, operation in (("a x", "a = CONV_2D x"), ("a", "a = CONV_2D x x")):
        with pytest.raises(ob.PlanError, match='"x" is overwritten'):
            placed(graph_of("x", outputs, operation), {"a": Access(lead=32)}, x=32, a=0)


def test_scratch_may_not_lie_on_what_its_operator_reads_or_writes():
    arguments = graph_of("x", "a", "a = CONV_2D x"), {"a": Access(scratch=(16,))}
    assert placed(*arguments, x=0, a=64, scratch=128).size == 144
    for scratch_at in (48, 64):
        with pytest.raises(ob.PlanError, match="scratch"):
            placed(*arguments, x=0, a=64, scratch=scratch_at)


STRIPS = graph_of(
    "x", "p q", "top = SLICE x", "p = MEAN top", "low = SLICE x", "q = MEAN low",
    top=12, low=12, p=4, q=4,
)  # fmt: skip
VIEWS = {"top": Access(Reuse.VIEW, view_start=0), "low": Access(Reuse.VIEW, view_start=16)}


def test_source_of_views_is_free_only_where_no_later_view_reads_it(tmp_path):
    plan = placed(STRIPS, VIEWS, x=0, top=0, low=16, p=64, q=0)
    assert plan.size == 80
    ob.save_plan(plan, tmp_path / "p.json")
    assert ob.load_plan(tmp_path / "p.json") == plan
    for wrong in ({"p": 48}, {"low": 0}, {"q": 16}):
        with pytest.raises(ob.PlanError, match="overwritten"):
            placed(STRIPS, VIEWS, **{"x": 0, "top": 0, "low": 16, "p": 64, "q": 0} | wrong)
