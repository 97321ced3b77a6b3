import json
from dataclasses import replace

import pytest

import onert_backend as ob
from tests.program.graphs import assert_runs_intact, graph_of, life, random_graph


def deep(middle="TANH"):
    layers = [(f"c{k} = CONV_2D a{k} w{k}", f"a{k + 1} = {middle} c{k}") for k in range(8)]
    sizes = {f"{name}{k}": 256 for name in "ac" for k in range(9)}
    weights = " ".join(f"w{k}" for k in range(8))
    return graph_of("a0", "a8", *sum(layers, ()), constants=weights, **sizes)


def replays(plan):
    return [step for step in plan.steps if step.phase == "recompute"]


def test_capacity_takes_only_the_work_that_it_needs():
    options = {"optimizer": ob.SGD(), "batch": 1}
    whole = ob.plan_model(deep(), **options)
    least = ob.plan_model(deep(), recompute=True, **options)
    between = ob.plan_model(deep(), recompute=True, capacity=whole.size - 1, **options)
    ample = ob.plan_model(deep(), recompute=True, capacity=whole.size, **options)
    assert least.size < between.size < whole.size == ample.size
    assert least.extra_work > between.extra_work > ample.extra_work == 0
    miss = ob.fit(deep(), recompute=True, capacity=least.size - 1, **options)
    assert (miss.fits, miss.proven, miss.size) == (False, False, least.size)
    advice = ob.fit(deep(), capacity=least.size, **options).advice
    assert ("--recompute", least.size) in [(each.option, each.size) for each in advice]


def test_recomputing_raises_the_largest_batch():
    fits = [ob.fit(deep(), optimizer=ob.SGD(), capacity=60_000, recompute=r) for r in (False, True)]
    assert fits[0].plan.batch < fits[1].plan.batch


def test_random_operator_is_never_run_again():
    plan = ob.plan_model(deep("RANDOM_UNIFORM"), optimizer=ob.SGD(), recompute=True)
    assert {step.label for step in replays(plan)} == {"CONV_2D"}


@pytest.mark.parametrize("accumulate", [None, 3])
def test_every_step_finds_its_operands_and_the_plan_is_stored_whole(tmp_path, accumulate):
    def operands(plan, phase):
        steps = (step for step in plan.steps if step.phase == phase)
        return {(s.operation, tuple(k and plan.tensors[k].operand for k in s.reads)) for s in steps}

    for seed in range(30):
        options = {"optimizer": ob.Adam(), "in_place": bool(seed % 2), "accumulate": accumulate}
        plain = ob.plan_model(random_graph(seed, 16), **options)
        plan = ob.plan_model(random_graph(seed, 16), recompute=True, **options)
        assert_runs_intact(plan)
        assert plan.lower_bound <= plain.lower_bound
        assert operands(plan, "backward") == operands(plain, "backward")
        assert operands(plan, "recompute") <= operands(plain, "forward")
    ob.save_plan(plan, tmp_path / "p.json")
    loaded = ob.load_plan(tmp_path / "p.json")
    assert (loaded, loaded.optimizer) == (plan, ob.Adam())


def test_replay_with_a_weight_that_has_changed_is_refused():
    plan = ob.plan_model(deep(), optimizer=ob.SGD(), recompute=True)
    updated = next(step.writes[0] for step in plan.steps if step.phase == "update")
    last = [step for step in replays(plan) if step.label == "CONV_2D"][-1]
    stale = replace(last, reads=(last.reads[0], updated))
    with pytest.raises(ob.PlanError, match="has changed"):
        replace(plan, steps=tuple(stale if step is last else step for step in plan.steps))


def test_accumulated_gradients_last_through_the_run_and_are_applied_at_its_end():
    plan = ob.plan_model(deep(), optimizer=ob.Adam(), accumulate=4)
    assert len(life(plan, "w0 [gradient]")) == len(plan.steps)
    assert [step.phase for step in plan.steps[-9:]] == ["update"] * 8 + ["end"]


@pytest.mark.parametrize(
    ("name", "capacity", "most_bytes", "most_work"),
    [
        ("vww", (), 20_600_000, 1),
        ("resnet", (), 12_000_000, 1),
        ("vww", (22_000_000,), 22_000_000, 0.08),
    ],
)
def test_real_model_meets_its_target(shared, cli, name, capacity, most_bytes, most_work):
    command = "plan", shared / f"models/mlperf_{name}_f32.tflite", "--train", "--batch", 32
    limit = ("--capacity", *capacity) if capacity else ()
    facts = json.loads(cli(*command, "--recompute", "--json", *limit).out)
    assert facts["size"] <= most_bytes
    assert 0 < facts["extra_work"] <= most_work


def test_optimizer_decides_the_variables_and_the_gradients_type():
    optimizer = ob.SGD(momentum=0.9, gradient_type="bfloat16")
    tensors = ob.plan_model(deep(), optimizer=optimizer, accumulate=1).tensors
    sizes = {tensor.name: tensor.size for tensor in tensors}
    assert [sizes[name] for name in ("w0", "w0 [momentum]", "w0 [gradient]")] == [64, 64, 32]
