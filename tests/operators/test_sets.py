"""What holds of a set as a whole: its scratch, its losses, and what it says it lacks."""

import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import threadpoolctl
import torch
from onnx.helper import make_node
from torch.nn import functional

import onert_backend as ob
from onert_backend.ir.graph import Provenance
from onert_backend.operators import UnsupportedError
from onert_backend_cpu_numba.threads import in_parallel
from onert_backend_torch.operators import TorchOperators
from tests.binding.models import onnx_classifier, onnx_model, residual
from tests.operators import cases, networks
from tests.operators.case import Case, graph_of

SETS = ["cpu-numba", "torch"]


def loaded(write, model, **options):
    return ob.load_model(write(model.SerializeToString(), "m.onnx"), **options)


def test_step_allocates_no_tensor_and_its_scratch_is_in_the_plan(tmp_path):
    network, operators = networks.built("mobilenet_v3", 96), ob.get_operators(threads=2)
    path = networks.export(network, torch.randn(1, 3, 96, 96), tmp_path / "m.onnx")
    graph = ob.load_model(path, batch=8)
    plan = ob.plan_model(graph, optimizer=ob.SGD(), operators=operators)
    assert {step.phase for step in plan.steps if step.scratch} == {"forward", "backward"}
    with ob.bind(plan, graph) as model:
        allocate, sizes = model.backend.allocate, []
        model.backend.allocate = lambda size: sizes.append(size) or allocate(size)
        model.run(operators, loss="cross-entropy")
        tracemalloc.start()
        model.run(operators, loss="cross-entropy")
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert sum(sizes) == 0
    assert peak < 200_000


def test_stored_plan_keeps_its_scratch_and_runs_with_more_threads(write, tmp_path):
    graph = ob.ending_in_logits(loaded(write, onnx_classifier(), batch=3))
    options = {"optimizer": ob.SGD(), "recompute": True, "operators": ob.get_operators(threads=1)}
    plan = ob.plan_model(graph, **options)
    ob.save_plan(plan, tmp_path / "plan.json")
    assert ob.load_plan(tmp_path / "plan.json").steps == plan.steps
    with ob.bind(ob.load_plan(tmp_path / "plan.json"), graph) as model:
        model.labels[0].fill(0.25)
        model.inputs[0].fill(0)
        assert model.run(ob.get_operators(threads=4), loss="cross-entropy") == pytest.approx(
            np.log(4)
        )


def test_clip_keeps_only_its_output_for_a_set(write):
    nodes = [make_node("MatMul", ["x", "w"], ["a"]), make_node("Clip", ["a", "low"], ["y"])]
    constants = {"w": np.ones((4, 4), np.float32), "low": np.float32(0)}
    graph = loaded(write, onnx_model(nodes, {"x": [999, 4]}, {"y": [999, 4]}, constants))
    options = {"optimizer": ob.SGD(), "in_place": True}
    lean = ob.plan_model(graph, operators=ob.get_operators(), **options)
    assert lean.size < ob.plan_model(graph, **options).size - 15_000


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(
    ("kind", "reference"),
    [
        ("cross-entropy", functional.cross_entropy),
        ("binary-cross-entropy", functional.binary_cross_entropy_with_logits),
        ("mse", functional.mse_loss),
    ],
)
def test_loss_and_its_derivative_are_pytorchs(write, name, kind, reference):
    rng = np.random.default_rng(0)
    logits, labels = 60 * cases.floats(rng, 4, 3, 2, 2), rng.random((4, 3, 2, 2), np.float32)
    nodes, shape = [make_node("Add", ["x", "w"], ["y"])], logits.shape
    graph = loaded(write, onnx_model(nodes, {"x": shape}, {"y": shape}, {"w": logits}))
    leaf = torch.tensor(logits, dtype=torch.float64, requires_grad=True)
    expected = 2 * reference(leaf[:3], torch.tensor(labels[:3]).double())
    expected.backward()
    with ob.bind(
        ob.plan_model(graph, optimizer=ob.SGD(), accumulate=2), graph, debug=True
    ) as model:
        model.inputs[0].fill(0)
        model.labels[0].write(labels)
        found = model.run(ob.get_operators(name), loss=ob.Loss(kind, samples=3, weight=2))
        (gradient,) = model.registry.gradient_tensors.values()
        np.testing.assert_allclose(gradient.read(), leaf.grad, rtol=1e-5, atol=1e-7)
    assert found == pytest.approx(expected.item(), rel=1e-5)


def test_loss_of_logits_is_refused_after_a_softmax(write):
    graph = loaded(write, onnx_classifier(), batch=2)
    model = ob.bind(ob.plan_model(graph, optimizer=ob.SGD()), graph)
    with model, pytest.raises(ob.InvalidInputError, match=r"ends in a softmax.*ending_in_logits"):
        model.run(ob.get_operators(), loss="cross-entropy")


def test_evaluating_changes_no_weight(write):
    graph = ob.ending_in_logits(ob.load_model(write(residual(), "m.tflite")))
    operators, found = ob.get_operators(), []
    with ob.bind(ob.plan_model(graph, optimizer=ob.Adam()), graph, debug=True) as model:
        for verb in (model.evaluate, model.evaluate, model.run, model.evaluate):
            model.inputs[0].fill(1)
            model.labels[0].fill(0.25)
            found.append((verb(operators, loss="cross-entropy"), model.step))
    assert [step for _, step in found] == [0, 0, 1, 1]
    assert found[0][0] == found[1][0] == found[2][0] > found[3][0]


def _lacking(write, *nodes):
    nodes = [make_node("Mul", ["x", "w"], ["a"]), *nodes]
    constants = {"w": np.ones(4, np.float32), "pads": np.int64([0, 0, 0, 0])}
    graph = loaded(write, onnx_model(nodes, {"x": [2, 4]}, {"y": [2, 4]}, constants))
    with ob.bind(ob.plan_model(graph), graph) as model:
        model.inputs[0].fill(3)
        with pytest.raises(ob.InvalidInputError) as refusal:
            model.run(ob.get_operators())
        assert (model.inputs[0].read() == 3).all()
    return str(refusal.value)


def test_every_missing_operator_is_named_with_its_reason(write):
    pad = make_node("Pad", ["a", "pads"], ["b"], mode="reflect")
    message = _lacking(write, pad, make_node("Sin", ["b"], ["y"]))
    assert (
        '"cpu-numba" lack Pad (it pads with other than zeros or a constant input), Sin.' in message
    )
    assert "--operators torch" not in message


def test_set_that_has_the_missing_operator_is_offered(write):
    message = _lacking(write, make_node("LayerNormalization", ["a", "w"], ["y"]))
    assert "lack LayerNormalization" in message
    assert "--operators torch" in message


def test_integers_that_another_function_reads_are_never_left_unwritten():
    def operand(name, data_type):
        return ob.Operand(name=name, shape=(2,), data_type=data_type, size=8)

    add = ob.Operation(type="ADD", inputs=(0, 0), outputs=(1,))
    lookup = ob.Operation(type="EMBEDDING_LOOKUP", inputs=(1, 2), outputs=(3,))
    operands = *(operand(name, "int32") for name in "ab"), *(operand(n, "float32") for n in "cd")
    main = ob.Subgraph(operations=(add, lookup), inputs=(0, 2), outputs=(3,))
    with pytest.raises(UnsupportedError, match="int32"):
        ob.get_operators().kernel_for(ob.Graph(operands=operands, subgraphs=(main,)), add)


@pytest.mark.parametrize("kind", cases.KINDS, ids=lambda kind: kind.__name__)
def test_shapes_that_do_not_fit_together_never_reach_a_kernel(kind):
    for seed in range(8):
        case = kind(np.random.default_rng(seed))
        shapes = [y.shape for y in case.expected([])[0]]
        graph = graph_of(case, [], [(*[1] * (not shape), *shape) for shape in shapes])
        operation = graph.subgraphs[0].operations[-1]
        operands = list(graph.operands)
        output = operands[operation.outputs[0]]
        operands[operation.outputs[0]] = output.resized((output.shape[0] + 2, *output.shape[1:]))
        if case.type not in ("BROADCAST_TO", "Expand"):  # These may fill any number of rows.
            with pytest.raises(UnsupportedError):
                ob.get_operators().kernel_for(replace(graph, operands=tuple(operands)), operation)


@pytest.mark.parametrize("name", SETS)
def test_backend_whose_memory_a_set_cannot_reach_is_refused(write, name):
    graph = loaded(write, onnx_classifier(), batch=2)
    model = ob.bind(ob.plan_model(graph), graph, backend="gpu_cl")
    with model, pytest.raises(ob.InvalidInputError, match="cpu-numba"):
        model.run(ob.get_operators(name))


def test_gradients_of_another_type_are_refused(write):
    graph = ob.load_model(write(residual(), "m.tflite"))
    model = ob.bind(ob.plan_model(graph, optimizer=ob.SGD(gradient_type="bfloat16")), graph)
    with model, pytest.raises(ob.InvalidInputError, match="gradients of float32"):
        model.run(ob.get_operators(), loss="mse")


@pytest.mark.parametrize("kind", cases.DRAWS)
def test_torchs_kernels_bring_no_value_to_the_host(kind):
    """Tensors on the meta device have no values, and cannot be mixed with the host's."""
    case = cases.DRAWS[kind][0](np.random.default_rng(1))
    shapes = [y.shape for y in case.expected([])[0]]
    graph = graph_of(case, [], shapes)
    kernel = TorchOperators().kernel_for(graph, graph.subgraphs[0].operations[-1])
    inputs = [None if x is None else torch.empty(x.size, device="meta") for x in case.inputs]
    outputs = [torch.empty(np.prod(shape, dtype=int), device="meta") for shape in shapes]
    wanted = [torch.empty_like(x) if k in case.varying else None for k, x in enumerate(inputs)]
    kernel.forward(inputs, outputs, None)
    kernel.backward(inputs, outputs, outputs, wanted, None)
    assert all(tensor.is_meta for tensor in outputs)


@pytest.mark.parametrize("curve", ["RELU6", "HARD_SWISH", "LOGISTIC", "TANH", "ELU", "EXP", "GELU"])
def test_curve_holds_at_the_extremes_and_keeps_nan(curve):
    function = next(function for names, function, _ in cases.CURVES if curve in names.split())
    x = np.float32([np.nan, -1e30, -200, -88, -1e-20, 0, 1e-6, 0.3, 30, 88.5, 200, 1e30])
    graph = graph_of(Case(curve, [x], function), [], [x.shape])
    with ob.bind(ob.plan_model(graph), graph) as model:
        model.run(ob.get_operators())
        expected = function(torch.tensor(x))
        np.testing.assert_allclose(model.outputs[0].read(), expected, rtol=2e-6, atol=1e-37)


def test_blas_gets_its_threads_back_after_runs_that_overlap(cpu):
    def counts():
        return {
            each["num_threads"]
            for each in threadpoolctl.threadpool_info()
            if "blas" in each["user_api"]
        }

    operators, before = ob.get_operators(), counts()
    first, second = operators.running(cpu), operators.running(cpu)
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert counts() == {1}
    second.__exit__(None, None, None)
    assert counts() == before


def test_pool_runs_each_share_once_for_callers_on_many_threads():
    def call(_):
        done, lock = [], threading.Lock()

        def work(share):
            with lock:
                done.append(share)

        in_parallel(work, 5)
        return sorted(done)

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(call, range(200))) == [[0, 1, 2, 3, 4]] * 200


def test_error_in_any_share_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda share: 1 / (share - 1), 2)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("nothing", {}, "Use one of: cpu-numba, torch"),
        ("torch", {"threads": 1}, "unexpected keyword"),
        ("cpu-numba", {"threads": 0}, "positive"),
    ],
)
def test_bad_name_or_option_is_refused(name, options, message):
    with pytest.raises(ob.OnertBackendError, match=message):
        ob.get_operators(name, **options)


@pytest.mark.parametrize(("name", "settings"), [("Clip", []), ("Pad", [np.int64([0, 0])])])
def test_setting_that_trains_is_refused(name, settings):
    x, bound = np.ones(3, np.float32), np.array(2, np.float32)
    graph = graph_of(Case(name, [x, *settings, bound], None), [0], [(3,)])
    operands = [replace(each, provenance=Provenance.PARAMETER) for each in graph.operands]
    graph = replace(graph, operands=tuple(operands))
    source = ob.Operator(forward=lambda: None, backward=lambda: None)
    model = ob.bind(ob.plan_model(graph, optimizer=ob.SGD()), graph)
    with model, pytest.raises(ob.InvalidInputError, match=f"a setting of {name}"):
        model.run({**ob.get_operators(), "Source": source}, loss=lambda: None)


def test_elu_whose_output_hides_its_sign_is_refused():
    graph = graph_of(Case("Elu", [np.ones(3, np.float32)], None, {"alpha": -1.0}), [], [(3,)])
    with pytest.raises(UnsupportedError, match="negative"):
        ob.get_operators().kernel_for(graph, graph.subgraphs[0].operations[-1])
