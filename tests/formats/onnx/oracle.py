"""What onnxruntime makes of a model, tensor by tensor."""

from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir
import onnxruntime
from onnxruntime import OrtValue
from onnxruntime.capi import onnxruntime_pybind11_state as state

REFUSALS = (
    RuntimeError,
    ValueError,
    state.Fail,
    state.InvalidArgument,
    state.InvalidGraph,
    state.NotImplemented,
    state.RuntimeException,
)


class Made(NamedTuple):
    shape: tuple[int, ...]
    data_type: str
    size: int


def run(model, feeds):
    """Run a model as it stands. Return each tensor that a node of its main graph makes, by name."""
    tapped = onnx.ModelProto()
    tapped.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output if name]
    types = {info.name: info.type.tensor_type.elem_type for info in model.graph.value_info}
    del tapped.graph.output[:], tapped.graph.value_info[:]
    for name in names:
        output = tapped.graph.output.add(name=name)
        if types.get(name):
            output.type.tensor_type.elem_type = types[name]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(tapped.SerializeToString(), options)
    values = session.run_with_ort_values(names, {k: _value(array) for k, array in feeds.items()})
    return {name: _made(v) for name, v in zip(names, values, strict=True) if v.is_tensor()}


def made_of(array):
    """Describe an array as `run` would."""
    return Made(array.shape, array.dtype.name, onnx_ir.tensor(array).nbytes)


def ones(graph):
    """Return inputs for a Graph."""
    inputs = (graph.operands[i] for i in graph.subgraphs[0].inputs)
    return {operand.name: np.ones(operand.shape, operand.data_type) for operand in inputs}


def planned(graph):
    """Return each tensor that an operation of a Graph's main subgraph makes, by name."""
    made = (graph.operands[i] for op in graph.subgraphs[0].operations for i in op.outputs)
    return {operand.name: Made(operand.shape, operand.data_type, operand.size) for operand in made}


def smaller(graph, made):
    """Return the tensors that have less room in a Graph than they took in a run."""
    ours = planned(graph)
    return {name: (ours[name], real) for name, real in made.items() if ours[name].size < real.size}


def different(graph, made):
    """Return the tensors that have another shape, type or size in a Graph than in a run."""
    ours = planned(graph)
    return {name: (ours[name], real) for name, real in made.items() if ours[name] != real}


def departs_from_onnx(model):
    """Whether it has a dilated pool with SAME padding, which onnxruntime makes too small."""
    for node in model.graph.node:
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if node.op_type.endswith("Pool") and {"auto_pad", "dilations"} <= attributes.keys():
            return b"SAME" in attributes["auto_pad"].s and max(attributes["dilations"].ints) > 1
    return False


def _value(array):
    element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    if array.dtype.isbuiltin == 1:
        return OrtValue.ortvalue_from_numpy(array.copy())
    return OrtValue.ortvalue_from_numpy_with_onnx_type(array.copy(), element)


def _made(value):
    data_type = onnx_ir.DataType(value.element_type()).numpy().name
    return Made(tuple(value.shape()), data_type, value.tensor_size_in_bytes())
