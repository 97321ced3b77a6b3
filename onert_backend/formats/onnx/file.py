"""Parsing an ONNX file into one model, with its functions inlined and its weights dropped."""

import graphlib
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import MAX_OPERATIONS

MAX_SHAPE_VALUES = 1024  # A constant with more values is a weight, and decides no shape.
_MAX_CALL_DEPTH = 64


def parse_model(path: Path) -> onnx.ModelProto:
    """Return a file's model. Each weight in it is marked as external, and has no data."""
    if path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
        raise InvalidInputError(
            "The file is over 2 GiB, which no ONNX file can be. Save the model with external data."
        )
    try:
        model = onnx.ModelProto.FromString(path.read_bytes())
    except DecodeError:
        raise InvalidInputError(
            "The file is truncated or corrupted, or is not ONNX: it does not parse as a model."
        ) from None
    if not (model.graph.output and model.opset_import):
        raise InvalidInputError(
            "The file is truncated, or is not ONNX: it lacks a graph's outputs or an operator set."
        )
    for tensor in tensors_in(model):
        _drop_if_weight(tensor)
    # Protobuf frees a message's memory only as a whole, so the weights go only with this copy.
    model = onnx.ModelProto.FromString(model.SerializeToString())
    return inlined(model)


def inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a model with each call of a local function replaced by the function's nodes."""
    if not model.functions:
        return model
    _check_expansion(model)
    # The inliner forgets the operator sets that only a function imports.
    versions = {opset.domain: opset.version for opset in model.opset_import}
    for opset in (opset for function in model.functions for opset in function.opset_import):
        if opset.domain not in versions:
            versions[opset.domain] = opset.version
            model.opset_import.append(opset)
        # ONNX demands that a function's operators are the same in both versions. The inliner does
        # not count on that, and would leave the call in place.
        opset.version = versions[opset.domain]
    return onnx.inliner.inline_local_functions(model)


def bodies_of(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    """Yield the graphs that a node runs."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Yield a graph, and its bodies at every depth."""
    yield graph
    for node in graph.node:
        for body in bodies_of(node):
            yield from graphs_in(body)


def _nodes_in(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for body in bodies_of(node):
            yield from _nodes_in(body.node)


def tensors_in(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Yield the initializers and the attributes' tensors, at every depth."""
    yield from model.graph.initializer
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        for node in _nodes_in(nodes):
            yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
            for body in bodies_of(node):
                yield from body.initializer


def _drop_if_weight(tensor: onnx.TensorProto) -> None:
    """Keep a weight's description only, so that no library copies its data or looks for it."""
    is_external = tensor.data_location == onnx.TensorProto.EXTERNAL
    if not is_external:
        onnx.checker.check_tensor(tensor)
        if math.prod(tensor.dims) <= MAX_SHAPE_VALUES:
            return
    description = onnx.TensorProto(
        name=tensor.name,
        dims=tensor.dims,
        data_type=tensor.data_type,
        data_location=onnx.TensorProto.EXTERNAL,
        external_data=tensor.external_data if is_external else (),
    )
    tensor.CopyFrom(description)


def _check_expansion(model: onnx.ModelProto) -> None:
    """Refuse functions that would inline without end. A few lines can stand for billions."""
    sources = {(f.domain, f.name, f.overload): f.node for f in model.functions}
    main = ("", "", "the main graph")
    calls = {
        caller: [(node.domain, node.op_type, node.overload) for node in _nodes_in(nodes)]
        for caller, nodes in {**sources, main: model.graph.node}.items()
    }
    try:
        callees_first = list(graphlib.TopologicalSorter(calls).static_order())
    except graphlib.CycleError as error:
        raise InvalidInputError(
            f'The function "{error.args[1][0][1]}" calls itself. Recursion cannot be planned.'
        ) from None
    count = dict.fromkeys(callees_first, 1)
    depth = dict.fromkeys(callees_first, 0)
    for caller in filter(calls.__contains__, callees_first):
        count[caller] = sum(count[callee] for callee in calls[caller]) or 1
        depth[caller] = 1 + max((depth[callee] for callee in calls[caller]), default=0)
        if count[caller] > MAX_OPERATIONS or depth[caller] > _MAX_CALL_DEPTH:
            raise InvalidInputError(
                f"The model's functions expand past the limits, of {MAX_OPERATIONS:,} operators "
                f"and of calls {_MAX_CALL_DEPTH} deep."
            )
