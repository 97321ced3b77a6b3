"""Writing a Graph back. TFLite Micro and LiteRT judge the result."""

import io
import struct
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro.python.tflite_micro import runtime

import onert_backend as ob
from onert_backend.formats.tflite import parse_flatbuffer, write_flatbuffer
from onert_backend.ir.compaction import compacted
from onert_backend.ir.graph import Operand, Operation
from onert_backend.ir.operand import StoredQuantization
from tests.tflite_builder import ModelBuilder, dense_model, make, pack, unpack

RNG = np.random.default_rng(0)
IMAGE = RNG.integers(-128, 128, (1, 6, 6, 4), np.int8)
FILTER = RNG.integers(-9, 10, (16, 3, 3, 4), np.int8)


def graph_of(data):
    return parse_flatbuffer(data, "tflite")


def convolution():
    """An unused tensor and a SAME convolution, with a signature and metadata."""
    builder = ModelBuilder()
    builder.tensor((100,))
    inputs = [
        builder.input(IMAGE.shape, "int8", 0.5),
        builder.constant(FILTER, 0.25),
        builder.constant(np.arange(16, dtype=np.int32), 0.125),
    ]
    output = builder.tensor((1, 6, 6, 16), "int8", 4.0)
    builder.op("CONV_2D", inputs, output, "Conv2DOptions", strideH=1, strideW=1)
    ends = {"inputs": ("image", inputs[0]), "outputs": ("features", output)}
    maps = {end: [make("TensorMap", name=n, tensorIndex=i)] for end, (n, i) in ends.items()}
    builder.model.signatureDefs = [make("SignatureDef", signatureKey="serve", **maps)]
    builder.model.buffers.append(make("Buffer", data=list(b"theirs")))
    builder.model.metadata = [make("Metadata", name="other", buffer=3)]
    return builder.finish(output)


def in_two_strips(graph):
    """Pad the image, convolve its halves, and join them."""
    operands, main = list(graph.operands), graph.subgraphs[0]
    (conv,) = main.operations
    image, result = operands[conv.inputs[0]], operands[conv.outputs[0]]

    def add(operand):
        operands.append(operand)
        return len(operands) - 1

    def integers(values):
        return add(Operand.constant(f"c{len(operands)}", np.int32(values)))

    padded = add(image.resized((1, 8, 8, 4), name="padded"))
    pads = integers([[0, 0], [1, 1], [1, 1], [0, 0]])
    operations, halves = (
        [Operation(type="PAD", inputs=(conv.inputs[0], pads), outputs=(padded,))],
        [],
    )
    for row in (0, 3):
        fields = {"shape": (1, 5, 8, 4), "data_type": "int8", "size": 160}
        strip = add(Operand(name=f"strip {row}", quantization=StoredQuantization(0.5), **fields))
        window = integers([0, row, 0, 0]), integers([1, 5, 8, 4])
        halves.append(add(result.resized((1, 3, 6, 16), name=f"half {row}")))
        inputs = strip, add(operands[conv.inputs[1]]), conv.inputs[2]
        options = {**conv.options, "padding": "VALID"}
        operations += [
            Operation(type="SLICE", inputs=(padded, *window), outputs=(strip,)),
            replace(conv, inputs=inputs, outputs=(halves[-1],), options=options),
        ]
    options = {"axis": 1, "activation": "NONE"}
    operations.append(
        Operation(type="CONCATENATION", inputs=tuple(halves), outputs=conv.outputs, options=options)
    )
    main = replace(main, operations=tuple(operations))
    return replace(graph, operands=tuple(operands), subgraphs=(main,))


def tiled(data, metadata=None):
    return write_flatbuffer(data, compacted(in_two_strips(graph_of(data))), metadata)


def in_micro(data):
    interpreter = runtime.Interpreter.from_bytes(data, arena_size=1 << 16)
    interpreter.set_input(IMAGE, 0)
    interpreter.invoke()
    return interpreter.get_output(0)


def in_litert(data):
    kernels = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=kernels)
    return interpreter.get_signature_runner("serve")(image=IMAGE)["features"]


@pytest.mark.parametrize("run", [in_micro, in_litert])
def test_rewritten_model_gives_the_same_bits(run):
    expected = run(convolution())
    assert len(np.unique(expected)) > 50
    assert np.array_equal(run(tiled(convolution())), expected)


def test_reading_the_result_gives_the_graph_that_was_written():
    graph = compacted(in_two_strips(graph_of(convolution())))
    read = graph_of(write_flatbuffer(convolution(), graph, {"ours": b"12"}))
    assert read == graph
    assert "t0" not in [operand.name for operand in read.operands]
    assert [o.content and o.read() for o in read.operands] == [
        o.content and o.read() for o in graph.operands
    ]
    assert read.metadata == {"other": b"theirs", "ours": b"12"}


def test_copies_share_their_weights_and_every_buffer_is_aligned():
    data = tiled(convolution())
    assert data.count(FILTER.tobytes()) == 1
    assert {o.data_offset % 16 for o in graph_of(data).operands if o.content} == {0}


def test_writing_twice_equals_writing_once():
    once = tiled(convolution(), {"ours": b"12"})
    assert write_flatbuffer(once, graph_of(once)) == once
    changed = write_flatbuffer(once, graph_of(once), {"ours": bytes(1000)})
    assert len(write_flatbuffer(changed, graph_of(changed), {"ours": b"12"})) < len(once) + 64


def test_metadata_is_replaced_and_removed():
    data = convolution()
    replaced = write_flatbuffer(data, graph_of(data), {"other": b"mine"})
    assert (len(unpack(replaced).metadata), graph_of(replaced).metadata) == (1, {"other": b"mine"})
    assert graph_of(write_flatbuffer(replaced, graph_of(replaced), {"other": None})).metadata == {}


def test_weights_past_the_flatbuffer_and_an_appended_zip_survive_two_writes():
    model = unpack(convolution())
    model.buffers[1] = make("Buffer", offset=4096, size=FILTER.nbytes)
    file = io.BytesIO(pack(model).ljust(4096, b"\0") + FILTER.tobytes())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat")
    once = tiled(file.getvalue())
    twice = write_flatbuffer(once, graph_of(once), {"ours": bytes(500)})
    for data in once, twice:
        assert np.array_equal(in_litert(data), in_litert(convolution()))
        assert zipfile.ZipFile(io.BytesIO(data)).read("labels.txt") == b"cat"
        # Python forgives offsets that do not count from the file's start. Other readers do not.
        (directory,) = struct.unpack_from("<I", data, data.rindex(b"PK\5\6") + 16)
        (member,) = struct.unpack_from("<I", data, directory + 42)
        assert (data[directory:][:4], data[member:][:4]) == (b"PK\1\2", b"PK\3\4")


@pytest.mark.parametrize(("appendix", "kept"), [(b"\0signed", b"\0signed"), (bytes(64), b"")])
def test_whatever_else_follows_the_model_is_kept_unless_it_is_padding(appendix, kept):
    assert tiled(convolution() + appendix) == tiled(convolution()) + kept


def test_signature_of_a_tensor_that_is_gone_is_dropped_and_names_no_other():
    model = unpack(convolution())
    model.signatureDefs[0].outputs += [make("TensorMap", name="x", tensorIndex=i) for i in (0, 9)]
    model.signatureDefs.append(make("SignatureDef", signatureKey="gone", subgraphIndex=3))
    assert tiled(pack(model)) == tiled(convolution())


def test_constant_can_be_given_other_bytes():
    graph = graph_of(convolution())
    operands = list(graph.operands)
    operands[2] = operands[2].holding((-FILTER).tobytes())
    model = unpack(convolution())
    model.buffers[1].data = np.frombuffer((-FILTER).tobytes(), np.uint8)
    written = write_flatbuffer(convolution(), replace(graph, operands=tuple(operands)))
    assert np.array_equal(in_micro(written), in_micro(pack(model)))


def test_stale_shape_is_written_as_corrected():
    builder = ModelBuilder()
    inputs = [builder.input((32, 8)), builder.constant(np.arange(32, dtype=np.int32))]
    data = builder.finish(builder.op("GATHER", inputs, builder.tensor((1, 8)), "GatherOptions"))
    written = unpack(write_flatbuffer(data, graph_of(data)))
    assert list(written.subgraphs[0].tensors[2].shape) == [32, 8]


def test_field_of_a_newer_schema_is_not_lost_silently(monkeypatch):
    def start_with_a_new_field(builder):
        builder.StartObject(31)
        builder.PrependInt32Slot(30, 77, 0)

    with monkeypatch.context() as patch:
        patch.setattr(schema, "TensorStart", start_with_a_new_field)
        data = convolution()
    with pytest.raises(ob.InvalidInputError, match="newer than ours"):
        tiled(data)


def test_offline_plan_is_never_left_on_a_graph_that_it_was_not_made_for():
    data = write_flatbuffer(
        convolution(), graph_of(convolution()), {"OfflineMemoryAllocation": b"1"}
    )
    with pytest.raises(ob.InvalidInputError, match="OfflineMemoryAllocation"):
        tiled(data)
    assert list(graph_of(tiled(data, {"OfflineMemoryAllocation": None})).metadata) == ["other"]


def test_graph_that_the_file_would_number_differently_is_refused():
    with pytest.raises(ob.InvalidInputError, match="compacted"):
        write_flatbuffer(convolution(), in_two_strips(graph_of(convolution())))


@pytest.mark.parametrize("name", ["dtln", "okay_nabu_v2", "mnist_lstm_int8", "keyword_svdf"])
def test_real_model_is_the_same_with_every_operator_written_anew(shared, name):
    data = (shared / f"models/{name}.tflite").read_bytes()
    graph = compacted(graph_of(data))
    subgraphs = tuple(
        replace(sub, operations=tuple(replace(op, origin=None) for op in sub.operations))
        for sub in graph.subgraphs
    )
    read = graph_of(write_flatbuffer(data, replace(graph, subgraphs=subgraphs)))
    assert read.operands == graph.operands
    for new, old in zip(read.subgraphs[0].operations, graph.subgraphs[0].operations, strict=True):
        assert replace(new, options={}) == replace(old, options={})
        assert new.options.items() >= old.options.items()


def test_mutated_file_is_written_or_refused_clearly():
    rng, refused, sound = np.random.default_rng(0), 0, (dense_model(), tiled(convolution()))
    for trial in range(400):
        data = np.frombuffer(sound[trial % 2], np.uint8).copy()
        data[rng.integers(8, len(data), 2)] = rng.choice([0, 1, 127, 255], 2)
        try:
            write_flatbuffer(data.tobytes(), compacted(graph_of(data.tobytes())), {"ours": b"1"})
        except ob.InvalidInputError:
            refused += 1
    assert 20 < refused < 380
