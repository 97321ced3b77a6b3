from dataclasses import replace

import numpy as np
import pytest

import onert_backend as ob
from tests.binding.models import bound, infer, residual, sample, train, weights
from tests.support import run_python
from tests.tflite_builder import ModelBuilder, make, unpack

ON_THE_SIMULATOR = """
import sys
from tests.binding.test_bind import *
backend, models = ob.get_backend("cuda-numba"), sys.argv[2:]
for model in models:
    check_weights(model, backend)
with bound(sys.argv[1], backend=backend, debug=False, optimizer=ob.SGD()) as model:
    print(train(model, [0, 0])[1])
"""


def check_weights(path, backend):
    graph = ob.load_model(path)
    with ob.bind(ob.plan_model(graph), graph, backend=backend) as model, open(path, "rb") as file:  # noqa: PTH123
        stored = unpack(file.read()) if graph.format == "tflite" else None
        for index, operand in enumerate(graph.operands):
            if operand.role == "constant" and operand.content:
                expected = operand.read()
                if stored:
                    tensor = stored.subgraphs[operand.origin[0]].tensors[operand.origin[1]]
                    expected = stored.buffers[tensor.buffer].data.tobytes()
                assert model.registry.get_tensor(index).read().tobytes() == expected, operand.name


def test_every_shared_model_binds_with_the_weights_of_its_file(shared, backend):
    for model in sorted((shared / "models").iterdir()):
        check_weights(model, backend)


def test_models_bind_and_train_in_the_cuda_simulator(shared, path):
    models = sorted((shared / "models").iterdir())
    loss = run_python(ON_THE_SIMULATOR, path, *models, NUMBA_ENABLE_CUDASIM="1")
    with bound(path, optimizer=ob.SGD()) as model:
        assert float(loss) == pytest.approx(train(model, [0, 0])[1], rel=1e-5)


@pytest.mark.tflm
def test_plan_of_every_shared_model_for_a_target_binds(shared):
    for path in sorted((shared / "models").glob("*.tflite")):
        graph = ob.load_model(path)
        plan = ob.fit(graph, target="cortex-m55").plan
        with ob.bind(plan, graph) as model:
            scratch = [tensor for tensor in plan.tensors if tensor.kind == "layer_scope"]
            assert len(model.registry.layer_scope_tensors) == len(scratch)


def test_registry_has_every_kind_of_tensor_at_its_planned_place(path):
    with bound(path, optimizer=ob.Adam(), train_last=2) as model:
        registry = model.registry
        for placed, tensor in zip(model.plan.tensors, model.tensors, strict=True):
            assert tensor.buffer == (model.arenas[0], placed.offset, placed.size)
            assert (tensor.shape, tensor.data_type) == (placed.shape, placed.data_type)
        frozen = {k: weight.is_frozen for k, weight in registry.trainable_tensors.items()}
        assert frozen == {0: True, 1: False, 2: False, 3: True, 4: False}
        assert set(registry.gradient_tensors) == {1, 2, 4}
        assert not any(v.read().any() for v in registry.get_trainable_tensor(1).opt_vars)
        assert model.inputs == [registry.get_tensor(5)]
        assert model.labels == [registry.get_tensor((10, "expected"))]
    with bound(path, optimizer=ob.SGD()) as model:
        assert list(model.registry.disposable_tensors) == [(1, 6)]
        assert model.registry.get_back_prop_tensor(6).shape == (2, 8)


def described(write, data_type, shape=(2, 3), **fields):
    builder = ModelBuilder()
    x, tested = builder.input((1,)), builder.tensor(shape, data_type, **fields)
    y = builder.op("ADD", [x, tested], builder.tensor((1,)))
    return bound(write(builder.finish(y), "model.tflite")), tested


@pytest.mark.parametrize(("data_type", "size"), [("uint64", 48), ("complex64", 48), ("uint4", 3)])
def test_type_that_tensors_lack_is_bound_as_bytes(write, data_type, size):
    model, index = described(write, data_type)
    assert model.registry.get_tensor(index).info == ob.OperandInfo(size, "uint8")


@pytest.mark.parametrize(
    ("shape", "scales", "axis", "expected"),
    [
        ((2, 3), [1, 2, 4], 1, ob.Quantization([1, 2, 4], axis=1)),
        ((3,), [1, 2, 4], 3, ob.Quantization([1, 2, 4])),
        ((3,), [0], 0, None),
    ],
)
def test_tensor_has_the_quantization_of_the_file(write, shape, scales, axis, expected):
    stored = make("QuantizationParameters", scale=scales, quantizedDimension=axis)
    model, index = described(write, "int32", shape, quantization=stored)
    assert model.registry.get_tensor(index).quantization == expected


def test_state_starts_at_its_zero_point_and_can_be_reset(write):
    stored = make("QuantizationParameters", scale=[0.5], zeroPoint=[-7])
    model, index = described(write, "int8", isVariable=True, quantization=stored)

    def count(state):
        state[0][...] += 1

    for _ in range(2):
        model.run({"ADD": count}, arrays=True)
    assert (model.registry.get_tensor(index).read() == -5).all()
    model.reset_state()
    assert (model.registry.get_tensor(index).read() == -7).all()


def test_pools_are_separate_arenas_and_may_be_the_memory_of_the_host(path):
    graph = ob.load_model(path)
    plan = ob.fit(graph, pools=[512, None], optimizer=ob.Adam()).plan
    fast = np.full(512, 0x7F, np.uint8)
    with ob.bind(plan, graph, memory=[fast, None], debug=False) as model:
        assert all(plan.sizes)
        in_fast = [np.shares_memory(tensor.numpy(), fast) for tensor in model.tensors]
        assert in_fast == [plan.pools[tensor.buffer] == 0 for tensor in plan.tensors]
        assert train(model, range(3)) == train(bound(path, optimizer=ob.Adam()), range(3))
    with pytest.raises(ob.CapacityError, match="Pool 0 needs"):
        ob.bind(plan, graph, memory=[fast[:16], None])
    with pytest.raises(ob.InvalidInputError, match="one entry for each pool"):
        ob.bind(plan, graph, memory=[fast])


def test_memory_may_be_an_arena_which_outlives_the_model(path, backend):
    graph = ob.load_model(path)
    plan = ob.plan_model(graph, optimizer=ob.Adam())
    expected = train(bound(path, optimizer=ob.Adam()), range(3))
    with backend.allocate(plan.size) as arena:
        for memory in (arena, [arena]):
            with ob.bind(plan, graph, backend=backend, memory=memory) as model:
                assert model.inputs[0].buffer.arena is arena
                with pytest.raises(ob.StateError, match="Close that model first"):
                    ob.bind(plan, graph, backend=backend, memory=memory)
                assert train(model, range(3)) == pytest.approx(expected, rel=1e-5)
            with pytest.raises(ob.StateError, match="closed"):
                model.inputs[0].read()
    with pytest.raises(ob.StateError, match="closed"):
        ob.bind(plan, graph, backend=backend, memory=arena)


def test_arena_of_another_backend_is_refused(path, cpu, open_backend):
    graph = ob.load_model(path)
    plan = ob.plan_model(graph)
    device = open_backend()
    for backend, owner in ((cpu, device), (device, cpu)):
        with pytest.raises(ob.InvalidInputError, match="the very object that allocated it"):
            ob.bind(plan, graph, backend=backend, memory=owner.allocate(plan.size))


def test_pools_train_alike_on_each_backend(path, backend):
    graph = ob.load_model(path)
    plan = ob.fit(graph, pools=[512, 700, None], optimizer=ob.Adam(), accumulate=1).plan
    with ob.bind(plan, graph, backend=backend, debug=True) as model:
        expected = train(bound(path, optimizer=ob.Adam()), range(3))
        assert train(model, range(3)) == pytest.approx(expected, rel=1e-5)


def test_external_inputs_and_outputs_take_the_memory_of_the_caller(path):
    with bound(path, external_io=True, batch=5) as model:
        x, y = sample(model, 0)[0], np.zeros((5, 4), np.float32)
        model.outputs[0].set_buffer(y)
        infer(model, x)
    assert np.array_equal(y, infer(bound(path, batch=5), x))


@pytest.mark.parametrize("options", [{}, {"optimizer": ob.Adam(), "batch": 4}])
@pytest.mark.parametrize(
    ("other", "difference"),
    [
        (residual(width=12), "float32.* there, and"),
        (residual(skip=False), "ADD, operator 2, reads or writes other tensors"),
    ],
    ids=["shapes", "wiring"],
)
def test_plan_for_another_graph_is_refused(path, write, tmp_path, options, other, difference):
    ob.save_plan(ob.plan_model(ob.load_model(path), **options), tmp_path / "plan.json")
    plan, optimizer = ob.load_plan(tmp_path / "plan.json"), options.get("optimizer")
    ob.bind(plan, ob.load_model(path), optimizer=optimizer).close()
    with pytest.raises(ob.InvalidInputError, match=f"for another graph: .*{difference}"):
        ob.bind(plan, ob.load_model(write(other, "other.tflite")), optimizer=optimizer)


def test_plan_is_refused_after_any_small_change_to_its_graph(path):
    graph = ob.load_model(path)
    plan, main, operands = ob.plan_model(graph), graph.subgraphs[0], graph.operands
    *most, last = main.operations
    changed = [
        replace(main, operations=(*most, replace(last, type="LOGISTIC"))),
        replace(main, operations=tuple(most), outputs=(9,)),
        replace(main, outputs=(9,)),
    ]
    graphs = [replace(graph, subgraphs=(each,)) for each in changed]
    graphs += [
        replace(graph, operands=(operands[0].resized((8, 7)), *operands[1:])),
        replace(graph, operands=(*operands[:-1], replace(operands[-1], data_type="int32"))),
    ]
    for other in graphs:
        with pytest.raises(ob.InvalidInputError, match="for another graph"):
            ob.bind(plan, other)


def test_training_plan_that_drops_what_a_fused_activation_needs_is_refused(path, write):
    linear = ob.load_model(write(residual(activation="NONE"), "linear.tflite"))
    with pytest.raises(ob.InvalidInputError, match="operator 0 has no fused activation"):
        ob.bind(ob.plan_model(linear, optimizer=ob.SGD()), ob.load_model(path))


def test_optimizer_must_suit_the_plan(path):
    graph = ob.load_model(path)
    plan = ob.plan_model(graph, optimizer=ob.SGD())
    unnamed = replace(plan, optimizer=None)  # as version 1 stored it
    assert weights(ob.bind(unnamed, graph, optimizer=ob.SGD())) == weights(ob.bind(plan, graph))
    for arguments, optimizer, message in [
        ((unnamed, graph), None, "Give optimizer="),
        ((plan, graph), ob.Adam(), "room for 0 optimizer variables"),
        ((plan, graph), ob.SGD(gradient_type="float16"), "Plan with that optimizer"),
        ((ob.plan_model(graph), graph), ob.SGD(), "is for inference"),
        ((plan.plan, graph), None, "Expected a ModelPlan"),
        ((plan, path), None, "use load_model"),
    ]:
        with pytest.raises(ob.InvalidInputError, match=message):
            ob.bind(*arguments, optimizer=optimizer)


def test_closed_model_cannot_be_used(path):
    with bound(path) as model:
        pass
    for use in (lambda: model.run({}), model.inputs[0].read, model.registry.get_tensor(0).read):
        with pytest.raises(ob.StateError, match="closed"):
            use()
