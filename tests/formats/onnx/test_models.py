"""Real architectures, against the tensors that onnxruntime produces for them."""

import re
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

import onert_backend as ob
from tests.formats.onnx import oracle
from tests.formats.onnx.text import parse
from tests.hub import download

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
ARCHITECTURES = [
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
]
MINILM = {"batch_size": 2, "sequence_length": 24}


def optimize(source, target):
    """Save a model as onnxruntime runs it on this processor, in its own operators."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(target), 4
    onnxruntime.InferenceSession(source, options)
    return target


def foreign_operators(path):
    return {node.op_type for node in onnx.load(path).graph.node if node.domain}


def assert_agrees_with_onnxruntime(path, graph):
    model = onnx.load(path)
    assert [op.type for op in graph.subgraphs[0].operations] == [
        n.op_type for n in model.graph.node
    ]
    made = oracle.run(model, oracle.ones(graph))
    assert oracle.different(graph, made) == {}
    assert not any("assumed" in note for note in graph.notes)
    print(f"\n{len(made):,} tensors are equal")


def assert_plans(graph):
    plain = ob.plan_model(graph, planner="greedy")
    levers = ob.plan_model(graph, planner="greedy", in_place=True, reorder=True)
    training = ob.plan_model(graph, planner="greedy", optimizer=ob.Adam())
    assert 0 < levers.lower_bound <= plain.lower_bound < training.lower_bound


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_architecture_has_onnxruntimes_sizes_and_plans(name):
    path = LIGHT / f"light_{name}.onnx"
    graph = ob.load_model(path)
    assert len(graph.subgraphs[0].inputs) == 1
    assert_agrees_with_onnxruntime(path, graph)
    assert_plans(graph)


@pytest.mark.parametrize("is_optimized", [False, True], ids=["as it is", "optimized"])
@pytest.mark.parametrize("name", ["model", "model_quantized"])
def test_transformer_has_onnxruntimes_sizes_and_plans(tmp_path, name, is_optimized):
    path = download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")
    if is_optimized:
        path = optimize(path, tmp_path / "optimized.onnx")
        assert foreign_operators(path)
    graph = ob.load_model(path, dims=MINILM)
    assert_agrees_with_onnxruntime(path, graph)
    if name == "model":
        assert_plans(graph)
    else:
        assert ob.plan_model(graph, planner="greedy").size > 0


def test_transformer_asks_for_all_its_dimensions_at_once():
    with pytest.raises(ob.InvalidInputError, match="--dim batch_size=N --dim sequence_length=N,"):
        ob.load_model(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


@pytest.mark.parametrize("form", [None, "QOperator", "QDQ"])
def test_block_has_onnxruntimes_sizes_as_quantized_and_optimized(save, tmp_path, form):
    model = parse("""g (float[n, 16, 8, 8] x) => (float[n, 16] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w)
        s = Sigmoid(c)
        m = Mul(c, s)
        a = Add(m, x)
        p = GlobalAveragePool(a)
        f = Flatten(p)
        l = Gemm(f, v, b)
        y = Relu(l)
    }""")
    rng = np.random.default_rng(0)
    for name, shape in {"w": (16, 16, 3, 3), "v": (16, 16), "b": (16,)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(rng.random(shape, "f4"), name))
    path = save(model)
    if form:
        samples = iter([{"x": rng.random((1, 16, 8, 8), "f4")}])
        reader = SimpleNamespace(get_next=lambda: next(samples, None))
        options = {
            "quant_format": quantization.QuantFormat[form],
            "activation_type": quantization.QuantType.QUInt8,
        }
        quantization.quantize_static(path, path, reader, **options)
    optimized = optimize(path, tmp_path / "optimized.onnx")
    assert foreign_operators(optimized)
    for each in (path, optimized):
        graph = ob.load_model(each, dims={"n": 3})
        assert_agrees_with_onnxruntime(each, graph)
        assert ob.plan_model(graph).size > 0


class Voice(NamedTuple):
    """A model whose speech is as long as it decides, in the frames of one Range."""

    repository: str
    name: str
    dims: dict
    feeds: dict
    frames: str


VOICES = {
    "piper": Voice(
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        {"batch_size": 2, "phonemes": 5},
        {
            "input": np.arange(20, 30).reshape(2, 5),
            "input_lengths": np.array([5, 3]),
            "scales": np.array([0, 1, 0], "f4"),
        },
        "/Range_output_0",
    ),
    "kokoro": Voice(
        "onnx-community/Kokoro-82M-v1.0-ONNX",
        "onnx/model_quantized.onnx",
        {"sequence_length": 4},
        {
            "input_ids": np.array([[0, 50, 83, 0]]),
            "style": np.zeros((1, 256), "f4"),
            "speed": np.array([4], "f4"),
        },
        "/encoder/Range_output_0",
    ),
}


@pytest.mark.parametrize("voice", VOICES.values(), ids=VOICES)
def test_voice_plans_after_one_message_with_room_for_a_real_run(voice):
    path = download(voice.repository, voice.name)
    with pytest.raises(ob.InvalidInputError, match="an output of Range") as refusal:
        ob.load_model(path)
    *inputs, length = re.findall(r"--dim (\S+)=N", str(refusal.value))
    assert inputs == list(voice.dims)

    made = oracle.run(onnx.load(path), voice.feeds)
    graph = ob.load_model(path, dims={**voice.dims, length: made[voice.frames].shape[0]})
    assert oracle.smaller(graph, made) == {}
    planned = sum(tensor.size for tensor in oracle.planned(graph).values())
    assert planned < 1.01 * sum(tensor.size for tensor in made.values())
    assert ob.plan_model(graph, planner="greedy").size > 0
