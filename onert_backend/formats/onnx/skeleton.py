"""The copy of an ONNX model that shape inference works on, and is free to rewrite."""

import onnx
import onnx_ir as ir

from onert_backend.formats.onnx.file import graphs_in
from onert_backend.formats.onnx.structure import Structure

_IR_VERSION_WITH_PLAIN_INITIALIZERS = 4  # Before it, an initializer had to be an input as well.


def skeleton_of(model: onnx.ModelProto, structure: Structure) -> ir.Model:
    """Return the model with its weights as inputs, and without the shapes that can be inferred.

    A file's own shapes go stale when its inputs are resized, and would make a plan too small.
    """
    weights = []
    for graph in list(graphs_in(model.graph)):
        weights += _take_weights(graph, structure)
        _restate_interface(graph, structure)
    model.graph.input.extend(weights)
    model.ir_version = max(model.ir_version, _IR_VERSION_WITH_PLAIN_INITIALIZERS)
    del model.functions[:]
    return ir.serde.deserialize_model(model)


def _take_weights(graph: onnx.GraphProto, structure: Structure) -> list[onnx.ValueInfoProto]:
    """Remove the constants whose values we lack, and return their descriptions."""
    names = [sparse.values.name for sparse in graph.sparse_initializer]
    del graph.sparse_initializer[:]
    names += [tensor.name for tensor in graph.initializer if _is_absent(tensor)]
    for position in reversed(range(len(graph.initializer))):
        if _is_absent(graph.initializer[position]):
            del graph.initializer[position]
    weights = [_declaration(int(name), structure) for name in names]
    for position in reversed(range(len(graph.node))):
        if weight := _constant_weight(graph.node[position]):
            weights.append(weight)
            del graph.node[position]
    return weights


def _constant_weight(node: onnx.NodeProto) -> onnx.ValueInfoProto | None:
    describe = onnx.helper.make_tensor_value_info
    for attribute in node.attribute if (node.domain, node.op_type) == ("", "Constant") else ():
        if attribute.HasField("sparse_tensor"):
            sparse = attribute.sparse_tensor
            return describe(node.output[0], sparse.values.data_type, sparse.dims)
        if _is_absent(attribute.t):
            return describe(node.output[0], attribute.t.data_type, attribute.t.dims)
    return None


def _restate_interface(graph: onnx.GraphProto, structure: Structure) -> None:
    subgraph = structure.subgraphs[int(graph.name)]
    stated = [
        _declaration(output, structure)
        for operation in subgraph.operations
        for output in operation.outputs
        if not structure.definitions[output].inferable
    ]
    inputs = [_declaration(position, structure) for position in subgraph.inputs]
    del graph.input[:], graph.output[:], graph.value_info[:], graph.quantization_annotation[:]
    graph.input.extend(inputs)
    graph.value_info.extend(stated)
    # The libraries expect a graph's own nodes to make its outputs, which ONNX does not ask.
    for slot, output in enumerate(subgraph.outputs):
        result = graph.output.add(name=f"output {slot} of {graph.name}")
        graph.node.add(op_type="Identity", input=[str(output)], output=[result.name])


def _declaration(position: int, structure: Structure) -> onnx.ValueInfoProto:
    return onnx.ValueInfoProto(name=str(position), type=structure.definitions[position].declared)


def _is_absent(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == onnx.TensorProto.EXTERNAL
