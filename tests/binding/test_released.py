"""What the release cdfce55 stored, when it took any constant of several values for a weight.

For each model, `samples` has that release's plan for `ADAM`, and its checkpoint after `RUNS` runs.
"""

from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx.helper import make_node

import onert_backend as ob
from tests.binding.models import onnx_model, weights_of
from tests.binding.onnx_host import Operators, fit

SAMPLES = Path(__file__).parent / "samples"
ADAM = ob.Adam(learning_rate=0.01)
RUNS = 3
X, LABELS = weights_of((2, 3), (2, 3), seed=1)
MODELS = {
    # Its mean was trained.
    "normalised": ["c = Sub x mean", "t = Transpose w", "y = Gemm c t b"],
    # Its slope was not.
    "sloped": ["c = Gemm x w b", "y = PRelu c slope"],
    # Its weight and the transpose were trained apart.
    "tied": ["t = Transpose w", "c = MatMul x w", "y = MatMul c t"],
}


def graph_of(name, folder):
    lines = [line.split() for line in MODELS[name]]
    nodes = [make_node(kind, inputs, [output]) for output, _, kind, *inputs in lines]
    values = zip(("w", "b", "mean", "slope"), weights_of((3, 3), 3, 3, 1), strict=True)
    used = {key: array for key, array in values if any(key in line for line in lines)}
    onnx.save(onnx_model(nodes, {"x": [2, 3]}, {"y": [2, 3]}, used), folder / "model.onnx")
    return ob.load_model(folder / "model.onnx")


def resumed(name, folder, *, plan=None):
    graph = graph_of(name, folder)
    model = ob.bind(plan or ob.plan_model(graph, optimizer=ADAM), graph, debug=True)
    assert ob.load_checkpoint(model.registry, SAMPLES / f"{name}_v2.safetensors") == RUNS
    return model


def stored_plan(name):
    return ob.load_plan(SAMPLES / f"{name}_v2.json")


def assert_has_the_weights(model, name):
    for key, values in safetensors.numpy.load_file(SAMPLES / f"{name}_v2.safetensors").items():
        kind, index, *_ = key.split("/")
        if kind == "weight":
            assert np.array_equal(model.registry.get_tensor(int(index)).read(), values)


@pytest.mark.parametrize("name", MODELS)
def test_stored_plan_binds_and_takes_its_checkpoint(tmp_path, name):
    assert_has_the_weights(resumed(name, tmp_path, plan=stored_plan(name)), name)


def test_stored_plan_leaves_what_is_no_weight_alone_and_gives_its_outputs(tmp_path):
    stored = resumed("normalised", tmp_path, plan=stored_plan("normalised"))
    fresh = resumed("normalised", tmp_path)
    mean = stored.registry.get_tensor(2).read()
    losses = fit(stored, X, LABELS, 3)
    assert losses == fit(fresh, X, LABELS, 3)
    assert np.array_equal(stored.registry.get_tensor(2).read(), mean)
    assert np.square(stored.outputs[0].read() - LABELS).mean() == losses[-1]


@pytest.mark.parametrize(
    ("name", "fault"), [("sloped", 'does not train "slope"'), ("tied", 'parts "t" from')]
)
def test_stored_plan_with_no_room_for_the_right_weights_does_not_run(tmp_path, name, fault):
    with pytest.raises(ob.InvalidInputError, match=f"{fault}.* Plan the model again"):
        fit(resumed(name, tmp_path, plan=stored_plan(name)), X, LABELS, 1)


def test_weight_that_did_not_train_then_starts_afresh(tmp_path):
    model = resumed("sloped", tmp_path)
    assert_has_the_weights(model, "sloped")
    tensors = model.registry.trainable_tensors
    slope = tensors[2].read()
    fit(model, X, LABELS, 1)
    assert [tensors[index].step_count for index in range(3)] == [RUNS + 1, RUNS + 1, 1]
    assert abs(tensors[2].read() - slope) == pytest.approx(0.01, rel=1e-3)


def test_weights_that_trained_apart_come_back_by_way_of_inference(tmp_path):
    with pytest.raises(ob.InvalidInputError, match="Bind a plan for inference"):
        resumed("tied", tmp_path)
    graph = graph_of("tied", tmp_path)
    with ob.bind(ob.plan_model(graph), graph) as model:
        ob.load_checkpoint(model.registry, SAMPLES / "tied_v2.safetensors", weights_only=True)
        model.fold(Operators(), arrays=True)
        model.save(tmp_path / "copy.onnx")
    saved = {t.name: t for t in onnx.load(tmp_path / "copy.onnx").graph.initializer}
    trained = safetensors.numpy.load_file(SAMPLES / "tied_v2.safetensors")
    for name, key in (("w", "weight/0"), ("t", "weight/2")):
        assert np.array_equal(onnx.numpy_helper.to_array(saved[name]), trained[key])


def test_checkpoint_that_holds_nan_for_a_weight_yet_to_be_computed_gives_the_first_run(tmp_path):
    graph = graph_of("normalised", tmp_path)
    model = ob.bind(ob.plan_model(graph, optimizer=ADAM), graph)
    first = fit(model, X, LABELS, 2)
    ob.load_checkpoint(model.registry, SAMPLES / "unrun_v2.safetensors")
    assert fit(model, X, LABELS, 2) == first
