"""The bytes of ONNX constants, in each of the ways that a file can store them."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import onert_backend as ob
from onert_backend.ir.graph import Storage

LARGE = np.arange(2000, dtype=np.float32)


def model_of(nodes=(), initializers=()):
    names = [node.output[0] for node in nodes] + [tensor.name for tensor in initializers]
    outputs = [onnx.ValueInfoProto(name=name) for name in names]
    graph = helper.make_graph(nodes, "g", [], outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


@pytest.mark.parametrize(
    ("tensor", "expected"),
    [
        (numpy_helper.from_array(LARGE, "w"), LARGE.tobytes()),
        (helper.make_tensor("w", TensorProto.FLOAT, [2000], LARGE.tolist()), LARGE.tobytes()),
        (helper.make_tensor("w", TensorProto.INT8, [2], [-1, 2]), b"\xff\x02"),
        (helper.make_tensor("w", TensorProto.FLOAT16, [1], [1.5]), np.float16(1.5).tobytes()),
        (helper.make_tensor("w", TensorProto.INT4, [3], [1, -1, 2]), b"\xf1\x02"),
    ],
    ids=["raw", "floats", "int8", "float16", "int4"],
)
def test_initializer_and_constant_give_their_bytes(write, tensor, expected):
    model = model_of([helper.make_node("Constant", [], ["c"], value=tensor)], [tensor])
    graph = ob.load_model(write(model.SerializeToString(), "m.onnx"))
    assert [(o.read(), o.storage) for o in graph.operands] == [(expected, Storage.INLINE)] * 2
    assert graph.format == "onnx"


def test_literal_has_bytes_and_what_is_computed_from_it_has_none(write):
    literal = helper.make_node("Constant", [], ["c"], value_ints=[3, 4])
    model = model_of([literal, helper.make_node("Neg", ["c"], ["n"])])
    constant, negated = ob.load_model(write(model.SerializeToString(), "m.onnx")).operands
    assert constant.array().tolist() == [3, 4]
    with pytest.raises(ob.InvalidInputError, match='no values for "n"'):
        negated.read()


def test_branches_that_use_one_name_each_have_their_own_weights(write):
    branches = {
        name: model_of([], [numpy_helper.from_array(np.float32([value]), "w")]).graph
        for name, value in (("else_branch", 1), ("then_branch", 2))
    }
    model = model_of([helper.make_node("If", ["c"], ["y"], **branches)])
    model.graph.input.append(helper.make_tensor_value_info("c", TensorProto.BOOL, []))
    graph = ob.load_model(write(model.SerializeToString(), "m.onnx"))
    assert [o.array().item() for o in graph.operands if o.name == "w"] == [1, 2]


def test_external_data_is_needed_only_when_it_is_read(tmp_path):
    weights = [numpy_helper.from_array(LARGE * k, f"w{k}") for k in (1, 2)]
    path = tmp_path / "m.onnx"
    onnx.save(model_of([], weights), path, save_as_external_data=True, location="w.bin")
    second = ob.load_model(path).operands[1]
    assert second.storage is Storage.EXTERNAL
    assert np.array_equal(second.array(), LARGE * 2)
    (tmp_path / "w.bin").unlink()
    with pytest.raises(ob.InvalidInputError, match="missing"):
        ob.load_model(path).operands[1].read()


def test_constant_in_a_function_of_another_operator_set_has_its_bytes(write):
    text = """<ir_version: 10, opset_import: ["": 21, "own": 1]> g () => (y) { y = own.Two() }
        <domain: "own", opset_import: ["": 18]> Two () => (b) { b = Constant<value_int = 2>() }"""
    graph = ob.load_model(write(onnx.parser.parse_model(text).SerializeToString(), "m.onnx"))
    assert graph.operands[0].array() == 2


def test_sparse_constant_has_its_dense_size(write):
    values, indices = numpy_helper.from_array(LARGE[:1]), numpy_helper.from_array(np.array([7]))
    sparse = helper.make_sparse_tensor(values, indices, [2000])
    model = model_of([helper.make_node("Constant", [], ["c"], sparse_value=sparse)])
    assert ob.load_model(write(model.SerializeToString(), "m.onnx")).operands[0].size == 8000
