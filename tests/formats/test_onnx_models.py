"""Real architectures, against the tensors that onnxruntime produces for them."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import onert_backend as ob
from onert_backend.ir.graph import Role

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


@pytest.fixture(scope="module")
def transformer():
    try:
        return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except Exception as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"all-MiniLM-L6-v2 cannot be downloaded: {error}")


def assert_agrees_with_onnxruntime(path, graph):
    model, main = onnx.load(path), graph.subgraphs[0]
    assert [op.type for op in main.operations] == [node.op_type for node in model.graph.node]
    made = (graph.operands[i] for operation in main.operations for i in operation.outputs)
    activations = [operand for operand in made if operand.role is Role.ACTIVATION]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=operand.name) for operand in activations)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    inputs = (graph.operands[i] for i in main.inputs)
    arrays = session.run(None, {i.name: np.ones(i.shape, i.data_type) for i in inputs})
    assert [(a.shape, a.data_type, a.size) for a in activations] == [
        (array.shape, array.dtype.name, array.nbytes) for array in arrays
    ]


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


def test_transformer_has_onnxruntimes_sizes_and_plans(transformer):
    graph = ob.load_model(transformer, dims={"batch_size": 2, "sequence_length": 24})
    assert_agrees_with_onnxruntime(transformer, graph)
    assert_plans(graph)


def test_transformer_asks_for_all_its_dimensions_at_once(transformer):
    with pytest.raises(ob.InvalidInputError, match="--dim batch_size=N --dim sequence_length=N"):
        ob.load_model(transformer)
