"""Models and dimensions that are refused, each with its cause."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onert_backend as ob
from onert_backend.formats.onnx import shapes
from onert_backend.formats.weights import save_weights
from tests.formats.onnx.text import parse

RELU = "g (float[n] x) => (y) { y = Relu(x) }"


def loop(step):
    body = f"b (int64 i, bool c, v) => (bool c, w) {{ w = {step} }}"
    return f'y = Loop(turns, "", x) <body = {body}>'


def graph(inputs, nodes):
    constants = "int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] five = {5}"
    return f"g ({inputs}) => (y) <{constants}> {{ {nodes} }}"


@pytest.mark.parametrize(
    ("inputs", "nodes", "cause"),
    [
        ("float[2, 3] x", "y = MatMul(x, x)", "Incompatible dimensions"),
        ("float[2, 3] x", "y = com.microsoft.FusedMatMul(x, x)", "Incompatible dimensions"),
        ("float[4] x", "y = Reshape(x, five)", r"\[4\] cannot be reshaped to \[5\]"),
        ("", "y = Range(one, one, zero)", "its step is 0|must not be zero"),
        ("float[4] x, int64[1] s", "y = Expand(x, five)", "Incompatible|broadcast"),
        ("int64[4] x", "s = Unique(x)  y = ConstantOfShape(s)", "has no fixed length"),
        ("float[4] x, int64 turns", loop("Unsqueeze(v, first)"), "gains an axis in every turn"),
        ("int64 turns", loop("Relu(v)").replace("x)", '"")'), "input 2 is missing"),
    ],
)
def test_inputs_that_do_not_fit_together_are_refused(load, inputs, nodes, cause):
    with pytest.raises(ob.InvalidInputError, match=f'"y".*do not fit together.*({cause})'):
        load(graph(inputs, nodes))


def test_size_that_the_data_decides_does_not_hide_axes_that_cannot_broadcast(load):
    nodes = "k = Cast<to = 7>(c)  s = Concat<axis = 0>(k, five)  y = Expand(x, s)"
    with pytest.raises(ob.InvalidInputError, match="4 and 5 do not broadcast"):
        load(graph("float[4] x, bool[1] c", nodes))


def test_stored_shape_excuses_a_mismatch_only_in_a_model_as_it_was_exported(load):
    text = "g (float[N] x) => (float[5] y) <int64[1] five = {5}> { y = Reshape(x, five) }"
    assert "assumed" in load(text.replace("N", "4")).notes[0]
    with pytest.raises(ob.InvalidInputError, match="cannot be reshaped"):
        load(text, batch=4)


def test_missing_dimension_is_asked_for_before_a_mismatch_is_reported(load):
    nodes = "t = Range(one, one, zero)  y = Abs(t)"
    with pytest.raises(ob.InvalidInputError, match=r"Give --dim n=N, or dims= in Python\.$"):
        load(graph("float[n] x", nodes))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g (float[] x) => (y) { y = Relu(x) }", '"x", an input, has no shape'),
        ("g (float[4] x) => (y) { y = Relu(x)  y = Exp(x) }", '"y" is defined twice'),
        ("g (float[4] x) => (y) { y = other.Relu(x) }", 'domain "other", which the model does not'),
        ("g (float[4] x) => (y) { y = Relu<alpha = 1>(x) }", "Unrecognized attribute"),
        (f"g (float[{2**62}, 4] x) => (y) {{ y = Relu(x) }}", '"x", an input, has no valid shape'),
        ("g () => (y) <float[3] w = {1, 2}> { y = Relu(w) }", "corrupted"),
        ("g () => (y) <float[2000] w = {}> { y = Relu(w) }", "corrupted"),
        ('g () => (y) { y = Constant<value_strings = ["a"]>() }', "is a tensor of strings"),
    ],
)
def test_invalid_model_is_refused_with_its_cause(load, text, cause):
    with pytest.raises(ob.InvalidInputError, match=cause):
        load(text)


def test_name_that_is_not_text_is_refused(load):
    data = parse(RELU.replace("y", "result")).SerializeToString()
    with pytest.raises(ob.InvalidInputError, match="is not UTF-8"):
        load(data.replace(b"result", b"resul\xff"), batch=1)


def test_size_past_64_bits_is_refused(load):
    with pytest.raises(ob.InvalidInputError, match='"n" does not fit'):
        load(RELU, dims={"n": 2**63})
    with pytest.raises(ob.InvalidInputError, match="batch does not fit in 64 bits"):
        load(RELU, batch=1).batch.read_at(2**63)


def test_loop_that_changes_shape_for_too_long_is_refused(load, monkeypatch):
    monkeypatch.setattr(shapes, "_MAX_REVISITS", 10)
    nodes = "turns = Constant<value_int = 20>()  " + loop("Concat<axis = 0>(v, x)")
    with pytest.raises(ob.InvalidInputError, match="too many turns"):
        load(graph("float[4] x", nodes))


def test_external_data_that_is_shorter_than_its_tensor_is_refused(load, write):
    model = parse("g () => (y) { y = Relu(w) }")
    weight = numpy_helper.from_array(np.ones(2000, np.float32), "w")
    write(weight.raw_data, "w.bin")
    onnx.external_data_helper.set_external_data(weight, "w.bin", length=4000)
    weight.ClearField("raw_data")
    model.graph.initializer.append(weight)
    with pytest.raises(ob.InvalidInputError, match="does not hold 8,000 bytes"):
        load(model).operands[0].read()


def test_input_cannot_be_saved_as_a_weight(load, tmp_path):
    with pytest.raises(ob.InvalidInputError, match='no place for "x"'):
        save_weights(load(RELU, batch=1), {0: bytes(4)}, tmp_path / "copy.onnx")
