"""What a Graph holds of a TFLite file. LiteRT judges the shapes."""

import pickle

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers

import onert_backend as ob
from onert_backend.formats.tflite import parse_flatbuffer, schema_of
from onert_backend.ir.data_type import PACKINGS
from onert_backend.ir.graph import Role, Storage
from tests.tflite_builder import ModelBuilder, dense_model, make, pack, unpack

WEIGHTS = np.arange(32, dtype=np.float32).reshape(4, 8)


def graph_of(data):
    return parse_flatbuffer(data, "tflite")


def with_weights(storage, location="w.bin"):
    model, tail = unpack(dense_model()), b""
    model.buffers[1].data = list(WEIGHTS.tobytes()) if storage == "inline" else None
    if storage == "appended":
        model.buffers[1].offset, model.buffers[1].size, tail = 4096, 128, WEIGHTS.tobytes()
    if storage == "external":
        model.externalBufferGroups = [make("ExternalBufferGroup", name=location)]
        model.externalBuffers = [make("ExternalBuffer", id=7, offset=3, length=128)]
        model.subgraphs[0].tensors[1].externalBuffer = 7
    return pack(model).ljust(4096, b"\0") + tail


@pytest.mark.parametrize("storage", ["inline", "appended", "external"])
def test_weights_are_constants_and_are_read_on_demand(write, storage):
    graph = ob.load_model(write(with_weights(storage), "m.tflite"))
    assert ob.plan_model(graph).size == 48
    write(b"abc" + WEIGHTS.tobytes(), "w.bin")
    weights = pickle.loads(pickle.dumps(graph)).operands[1]
    assert (weights.role, weights.storage) == (Role.CONSTANT, Storage(storage))
    assert np.array_equal(weights.array(), WEIGHTS)


@pytest.mark.parametrize(
    ("location", "cause"),
    [("absent.bin", "missing"), ("short.bin", "truncated"), ("../w.bin", "outside its folder")],
)
def test_external_weights_that_cannot_be_read_say_why(write, location, cause):
    write(bytes(130), "short.bin")
    graph = ob.load_model(write(with_weights("external", location), "m.tflite"))
    with pytest.raises(ob.InvalidInputError, match=cause):
        graph.operands[1].read()


def test_weights_are_not_read_from_a_file_that_has_changed(write):
    graph = ob.load_model(write(with_weights("inline"), "m.tflite"))
    write(with_weights("appended"), "m.tflite")
    with pytest.raises(ob.InvalidInputError, match="has changed"):
        graph.operands[1].read()


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [(0, 9, "FULLY_CONNECTED"), (9, 0, "FULLY_CONNECTED"), (127, 150, "GELU")],
)
def test_operator_code_is_the_larger_of_its_two_fields(old, new, name):
    model = unpack(dense_model())
    model.operatorCodes[0].deprecatedBuiltinCode, model.operatorCodes[0].builtinCode = old, new
    assert graph_of(pack(model)).subgraphs[0].operations[0].type == name


def test_every_type_of_the_schema_with_a_fixed_size_has_it_in_the_table():
    names = {name.lower() for name in schema_of("tflite").names("TensorType").values()}
    assert names - set(PACKINGS) == {"string", "variant"}


def test_odd_quantization_is_read_as_it_is():
    builder = ModelBuilder()
    odd = make("QuantizationParameters", scale=[0.0, 0.5], zeroPoint=[3], quantizedDimension=5)
    only_a_range = make("QuantizationParameters", min=[0.0], max=[1.0])
    inputs = [builder.input((3,), "int8", quantization=each) for each in (odd, only_a_range)]
    first, second = (operand.quantization for operand in graph_of(builder.finish(*inputs)).operands)
    assert (first.scales, first.zero_points, first.axis, second) == ((0, 0.5), (3,), 5, None)


def test_subgraphs_list_their_tensors_used_or_not():
    builder = ModelBuilder()
    source, inner = builder.input((2, 1)), builder.tensor(())
    builder.tensor((4,), isVariable=True)
    output = builder.op(
        "SQUEEZE", [source], builder.tensor((2,)), "SqueezeOptions", squeezeDims=[1]
    )
    builder.graph.operators[0].intermediates = [inner]
    builder.finish(output)
    builder.begin_subgraph()
    graph = graph_of(builder.finish(builder.input((1,))))
    assert [subgraph.operands for subgraph in graph.subgraphs] == [(0, 1, 2, 3), (4,)]
    assert [operand.is_variable for operand in graph.operands] == [0, 0, 1, 0, 0]
    (squeeze,) = graph.subgraphs[0].operations
    assert (squeeze.intermediates, squeeze.options) == ((1,), {"squeeze_dims": (1,)})
    assert (graph.format, graph.operands[4].origin) == ("tflite", (1, 0))


def test_last_metadata_entry_of_a_name_counts():
    model = unpack(dense_model())
    model.buffers += [make("Buffer", data=list(b"first")), make("Buffer", data=list(b"last"))]
    model.metadata = [make("Metadata", name="note", buffer=buffer) for buffer in (2, 3)]
    assert graph_of(pack(model)).metadata == {"note": b"last"}


POOL = {"filterHeight": 3, "filterWidth": 2, "strideH": 2, "strideW": 3}
RECOMPUTED = [
    ("GATHER", [(5, 6, 7), [2, 3]], "GatherOptions", {"axis": -2}),
    ("GATHER", [(2, 6, 7), [2, 3]], "GatherOptions", {"axis": 2, "batchDims": 1}),
    ("GATHER", [(2, 6, 7), [2, 3]], "GatherOptions", {"axis": 1, "batchDims": -1}),
    ("GATHER_ND", [(5, 6, 7), [4, 2]], None, {}),
    ("EMBEDDING_LOOKUP", [[9], (5, 6)], None, {}),
    ("DEPTH_TO_SPACE", [(1, 3, 5, 8)], "DepthToSpaceOptions", {"blockSize": 2}),
    ("SPACE_TO_DEPTH", [(1, 4, 6, 3)], "SpaceToDepthOptions", {"blockSize": 2}),
    ("L2_POOL_2D", [(1, 8, 10, 3)], "Pool2DOptions", POOL),
    ("L2_POOL_2D", [(1, 8, 10, 3)], "Pool2DOptions", {**POOL, "padding": 1}),
    ("BATCH_MATMUL", [(2, 1, 3, 4), (5, 4, 6)], "BatchMatMulOptions", {}),
    ("BATCH_MATMUL", [(4, 3), (5, 6, 4)], "BatchMatMulOptions", {"adjX": True, "adjY": True}),
]


@pytest.mark.parametrize(("name", "shapes", "options", "fields"), RECOMPUTED)
def test_stale_output_gets_the_shape_that_the_runtime_computes(name, shapes, options, fields):
    builder = ModelBuilder()  # A list is the shape of indices.
    inputs = [builder.input(s, "int32" if isinstance(s, list) else "float32") for s in shapes]
    data = builder.finish(builder.op(name, inputs, builder.tensor((1,)), options, **fields))
    interpreter = Interpreter(model_content=data)
    interpreter.allocate_tensors()
    shape = tuple(interpreter.get_output_details()[0]["shape"])
    graph = graph_of(data)
    output = graph.operands[-1]
    assert (output.shape, output.size, output.stale_shape) == (shape, 4 * np.prod(shape), (1,))


def detector(options):
    builder = ModelBuilder()
    inputs = [builder.input((1, 20, 4)), builder.input((1, 20, 3)), builder.input((20, 4))]
    outputs = builder.op("CUSTOM", inputs, [builder.tensor(()) for _ in range(4)])
    builder.model.operatorCodes[0].customCode = "TFLite_Detection_PostProcess"
    builder.graph.operators[0].customOptions = list(options)
    return builder.finish(*outputs)


def test_detection_outputs_are_sized_from_the_options():
    options = flexbuffers.Dumps({"max_detections": 50, "max_classes_per_detection": 2})
    graph = graph_of(detector(options))
    assert [operand.size for operand in graph.operands[3:]] == [1600, 400, 400, 4]
    assert graph.subgraphs[0].operations[0].custom_options == options
    with pytest.raises(ob.InvalidInputError, match="lack max_detections"):
        graph_of(detector(options[:-2]))


def open_length(last, shape, *constants, options=None, **fields):
    builder = ModelBuilder()
    source = builder.input((1, 1, 8), shapeSignature=[1, -1, 8])
    inputs = [builder.op("RELU", [source], builder.tensor((1, 1, 8)))]
    inputs += [
        builder.input((2,), "int32") if c is None else builder.constant(c) for c in constants
    ]
    return builder.finish(builder.op(last, inputs, builder.tensor(shape), options, **fields))


def test_shapes_follow_an_open_dimension(write):
    dense = open_length("FULLY_CONNECTED", (1, 4), WEIGHTS, options="FullyConnectedOptions")
    graph = ob.load_model(write(dense, "m.tflite"), dims={"t0:1": 1000})
    assert [o.shape for o in graph.operands] == [(1, 1000, 8), (1, 1000, 8), (4, 8), (1000, 4)]
    assert (ob.plan_model(graph).size, graph.notes) == (64_000, ())


@pytest.mark.parametrize(
    ("target", "key", "cause"),
    [
        (np.int32([2, 4]), "t0:1", "cannot follow.*LiteRT does not set"),
        (None, "t0:1", 'cannot follow.*"t3" is known only when it runs'),
        (None, "t0:2", 'no open dimension "t0:2". It has t0:1'),
    ],
)
def test_dimension_that_shapes_cannot_follow_is_refused(write, target, key, cause):
    path = write(open_length("RESHAPE", (2, 4), target), "m.tflite")
    with pytest.raises(ob.InvalidInputError, match=cause):
        ob.load_model(path, dims={key: 1000})
