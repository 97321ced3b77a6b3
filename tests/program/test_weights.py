"""Which constants train, in models whose files do not say."""

import json

import numpy as np
import onnx
import pytest

import onert_backend as ob
from tests.tflite_builder import ModelBuilder


@pytest.fixture
def model(tmp_path):
    """Save a model from x to y. Its stored constants are ones, of these shapes."""

    def save(text, x="2,6", **shapes):
        header = '<ir_version: 9, opset_import: ["" : 18]>'
        parsed = onnx.parser.parse_model(f"{header} g (float[{x}] x) => (y) {{ {text} }}")
        for name, shape in shapes.items():
            values = np.ones(shape, np.float32)
            parsed.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
        onnx.save(parsed, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


def told(path, **options):
    """Return what trains, and what does not. A guess ends in a question mark."""
    plan = ob.plan_model(ob.load_model(path), optimizer=ob.SGD(), **options)
    assert [tensor.operand for tensor in plan.weights] == [
        constant.operand for constant in plan.constants if constant.trains
    ]
    return tuple(
        " ".join(c.name + "?" * (not c.is_sure) for c in plan.constants if c.trains == trains)
        for trains in (True, False)
    )


DENSE = {"w": (6, 4), "b": 4}
MASK = "mask = Constant<value = float[4] {0, 0, -1e9, -1e9}>()"
CASES = {
    "mean and scale of the input": (
        "a = Sub(x, mean) c = Div(a, std) y = Gemm(c, w, b)",
        {"mean": 6, "std": 6, **DENSE},
        ("w b", "mean std"),
    ),
    "the same as a product and a sum": (
        "a = Mul(x, scale) c = Add(a, shift) y = Gemm(c, w, b)",
        {"scale": 6, "shift": 6, **DENSE},
        ("w b", "scale shift"),
    ),
    "scale and mean of the output": (
        "a = Gemm(x, w, b) c = Mul(a, std) y = Add(c, mean)",
        {"mean": 4, "std": 4, **DENSE},
        ("w b", "std? mean?"),
    ),
    "bias of one value": ("a = MatMul(x, w) y = Add(b, a)", {"w": (6, 1), "b": 1}, ("w b", "")),
    "one value for four channels": (
        "a = MatMul(x, w) y = Add(a, one)",
        {"w": (6, 4), "one": 1},
        ("w", "one"),
    ),
    "slope of one value": ("a = Gemm(x, w, b) y = PRelu(a, s)", {"s": 1, **DENSE}, ("w b s", "")),
    "bounds": (
        "a = Gemm(x, w, b) y = Clip(a, low, high)",
        {"low": (), "high": (), **DENSE},
        ("w b", "low high"),
    ),
    "bias before a softmax": ("a = MatMul(x, w) c = Add(a, b) y = Softmax(c)", DENSE, ("w b", "")),
    "mask after a bias": (
        f"{MASK} a = Gemm(x, w, b) c = Add(a, mask) y = Softmax(c)",
        DENSE,
        ("w b", "mask"),
    ),
    "mask in place of a bias": (
        f"{MASK} a = MatMul(x, w) c = Add(a, mask) y = Softmax(c)",
        {"w": (6, 4)},
        ("w", "mask?"),
    ),
    "stored mask on scores": (
        "q = MatMul(x, w) k = Transpose(q) s = MatMul(q, k) m = Add(s, mask) y = Softmax(m)",
        {"w": (6, 4), "mask": (2, 2)},
        ("w", "mask"),
    ),
    "layer norm in parts": (
        "a = Gemm(x, w, b) n = Sqrt(a) d = Div(a, n) s = Mul(d, gamma) y = Add(s, beta)",
        {"gamma": 4, "beta": 4, **DENSE},
        ("w b gamma? beta", ""),
    ),
    "running statistics": (
        "a = Gemm(x, w, b) y = BatchNormalization(a, s, o, mean, var)",
        {"s": 4, "o": 4, "mean": 4, "var": 4, **DENSE},
        ("w b s o", "mean var"),
    ),
    "running statistics in training mode": (
        "y, m, v = BatchNormalization<training_mode = 1>(x, s, o, mean, var)",
        {"s": 6, "o": 6, "mean": 6, "var": 6},
        ("s o", "mean var"),
    ),
    "scale that is also the variance": (
        "y = BatchNormalization(x, ones, o, mean, ones)",
        {"ones": 6, "o": 6, "mean": 6},
        ("o", "ones? mean"),
    ),
    "bias that is also a bound": (
        "a = Gemm(x, w, zero) y = Pow(a, zero)",
        {"w": (6, 1), "zero": 1},
        ("w", "zero?"),
    ),
    "weight of two layers": ("a = MatMul(x, w) y = MatMul(a, w)", {"w": (6, 6)}, ("w?", "")),
    "weight and its transpose": (
        "t = Transpose(w) a = MatMul(x, w) y = MatMul(a, t)",
        {"w": (6, 4)},
        ("w", ""),
    ),
    "scaled weight": (
        "v = Mul(w, gain) y = MatMul(x, v)",
        {"w": (6, 4), "gain": ()},
        ("w", "gain"),
    ),
    "pruned weight": (
        "v = Mul(w, kept) y = MatMul(x, v)",
        {"w": (6, 4), "kept": (6, 4)},
        ("w? kept?", ""),
    ),
    "weight that no derivative reaches": (
        "a = MatMul(x, other) r = Round(a) d = Gemm(x, w, b) y = Add(r, d)",
        {"other": (6, 4), **DENSE},
        ("w b", "other"),
    ),
}


@pytest.mark.parametrize(("text", "shapes", "expected"), CASES.values(), ids=CASES)
def test_constant_trains_by_its_role(model, text, shapes, expected):
    assert told(model(text, **shapes)) == expected


def test_tflite_model_trains_its_bias_of_one_value_and_not_its_input_scale(write):
    builder = ModelBuilder()
    scale, weight, bias = (builder.constant(np.ones(s, np.float32)) for s in (6, (1, 6), 1))
    x = builder.op("MUL", [builder.input((2, 6)), scale], builder.tensor((2, 6)))
    x = builder.op("FULLY_CONNECTED", [x, weight, -1], builder.tensor((2, 1)))
    y = builder.op("ADD", [x, bias], builder.tensor((2, 1)))
    assert told(write(builder.finish(y), "model.tflite")) == ("t1 t2", "t0")


TWO_LAYERS = "a = MatMul(x, w) c = Add(a, b) r = Relu(c) d = MatMul(r, head) y = Add(d, offset)"
SHAPES = {**DENSE, "head": (4, 3), "offset": 3}


@pytest.mark.parametrize(
    ("count", "expected"), [(1, ("head offset", "w b")), (2, ("w b head offset", ""))]
)
def test_product_and_its_bias_are_one_layer(model, count, expected):
    assert told(model(TWO_LAYERS, **SHAPES), train_last=count) == expected


def test_weight_that_is_only_transposed_trains_with_no_transpose_in_a_step(model):
    graph = ob.load_model(model("t = Transpose(w) y = MatMul(x, t)", w=(4, 6)))
    plan = ob.plan_model(graph, optimizer=ob.SGD())
    assert [step.label for step in plan.steps if step.phase == "forward"] == ["MatMul"]
    assert [(c.name, graph.operands[c.operand].name) for c in plan.constants] == [("w", "t")]


def test_model_with_constants_and_no_weight_is_refused(model):
    with pytest.raises(ob.InvalidInputError, match='"mask" is a mask'):
        told(model("a = Add(x, mask) y = Softmax(a)", mask=(2, 6)))


def test_summary_json_and_stored_plan_list_what_trains(model, cli, tmp_path):
    path = model("z = Sub(x, mean) " + TWO_LAYERS.replace("(x,", "(z,"), mean=6, **SHAPES)
    summary = cli("plan", path, "--train", "--train-last", 1, "-o", tmp_path / "plan.json").out
    assert 'Trains       "head", "offset"' in summary
    assert 'Frozen       "w", "b": in an earlier layer' in summary
    assert '"mean": a scale or a mean of the input' in summary
    printed = json.loads(cli("plan", path, "--train", "--train-last", 1, "--json").out)["constants"]
    assert [each["name"] for each in printed if not each["trains"]] == ["w", "b", "mean"]
    assert [vars(each) for each in ob.load_plan(tmp_path / "plan.json").constants] == printed


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("normalised_input.onnx", {}, "hidden_w hidden_b head_w head_b"),
        ("normalised_input.tflite", {}, "hidden_w hidden_b head_w head_b"),
        ("one_output.onnx", {}, "hidden_w hidden_b head_w head_b"),
        ("one_output.tflite", {}, "hidden_w hidden_b head_w head_b"),
        ("matmul_add_head.onnx", {"train_last": 1}, "head_w head_b"),
        ("batchnorm_training.onnx", {}, "w bn_gamma bn_beta"),
    ],
)
def test_reference_cases(shared, name, options, expected):
    graph = ob.load_model(shared / "cases" / name, batch=2)
    plan = ob.plan_model(graph, optimizer=ob.SGD(), **options)
    assert " ".join(weight.name for weight in plan.weights) == expected
