"""An ONNX file with other weights."""

import itertools
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import onnx

from onert_backend._files import replacing
from onert_backend.errors import InvalidInputError
from onert_backend.formats.onnx.file import graphs_in, inlined, tensors_in
from onert_backend.formats.onnx.weights import (
    constant_of,
    external_entries,
    read_external,
    size_in_bytes,
)
from onert_backend.formats.stored import StoredFile, check_apart
from onert_backend.ir.data_type import DataType
from onert_backend.ir.graph import Graph, Operand
from onert_backend.ir.operand import Resizing

_PAGE = 4096  # ONNX asks that external data can be mapped.
_ALIGNMENT = 16
_FIRST_WITH_PLAIN_INITIALIZERS = 4  # Before this IR version, each had to be an input too.
_VALUE_FIELDS = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data", "raw_data")


def save_onnx(
    original: bytes,
    source: Path,
    graph: Graph,
    weights: Mapping[int, bytes],
    resized: Resizing,
    target: Path,
) -> None:
    """Write a model with new bytes for some constants. What was external goes in a new file."""
    # The graph's positions count in the model as the reader saw it.
    model = inlined(onnx.ModelProto.FromString(original))
    names = {external_entries(t).get("location", "") for t in tensors_in(model) if _is_external(t)}
    check_apart(target, [source.parent / name for name in names])

    graphs = list(graphs_in(model.graph))
    makers = {i: op.origin for sub in graph.subgraphs for op in sub.operations for i in op.outputs}
    for index, content in weights.items():
        operand = graph.operands[index]
        maker = makers.get(index)
        if origin := operand.origin:
            tensor = graphs[origin.subgraph].initializer[origin.position]
        elif maker:
            tensor = _stored_result(graphs[maker.subgraph], operand, model.ir_version)
        else:
            raise InvalidInputError(f'The model\'s file has no place for "{operand.name}".')
        for field in _VALUE_FIELDS:
            tensor.ClearField(field)
        tensor.raw_data = content
        for axis, size in resized.get(index, {}).items():
            tensor.dims[axis] = size
    _restate(model.graph, {graph.operands[index].name: sizes for index, sizes in resized.items()})

    external = [tensor for tensor in tensors_in(model) if _is_external(tensor)]
    # The data takes a name that is free, so an earlier copy is whole until the model replaces it.
    with ExitStack() as on_failure:
        if external:
            data_path = _free_name(target)
            with replacing(data_path) as draft, draft.open("wb") as file:
                for tensor in external:
                    _move(tensor, StoredFile(source), file, data_path.name)
            on_failure.callback(data_path.unlink)
        with replacing(target) as draft:
            draft.write_bytes(model.SerializeToString())
        on_failure.pop_all()


def _restate(graph: onnx.GraphProto, resized: Mapping[str, Mapping[int, int]]) -> None:
    """Change the shapes that a graph declares for some tensors, by their names."""
    for declared in (*graph.input, *graph.value_info, *graph.output):
        for axis, size in resized.get(declared.name, {}).items():
            for dimension in declared.type.tensor_type.shape.dim[axis : axis + 1]:
                dimension.dim_value = size


def _stored_result(graph: onnx.GraphProto, operand: Operand, ir_version: int) -> onnx.TensorProto:
    """Return a tensor that holds what a node gave, in place of computing it."""
    position, node = next((k, n) for k, n in enumerate(graph.node) if operand.name in n.output)
    if constant_of(node) is not None and node.attribute[0].name == "value":
        return node.attribute[0].t
    if len(node.output) == 1:
        del graph.node[position]
    else:
        node.output[list(node.output).index(operand.name)] = f"{operand.name} before training"
    data_type = onnx.helper.np_dtype_to_tensor_dtype(DataType(operand.data_type).numpy)
    if ir_version < _FIRST_WITH_PLAIN_INITIALIZERS:
        graph.input.append(
            onnx.helper.make_tensor_value_info(operand.name, data_type, operand.shape)
        )
    # As a Constant node it would be taken for a literal, and not train again.
    return graph.initializer.add(name=operand.name, dims=operand.shape, data_type=data_type)


def _move(tensor: onnx.TensorProto, source: StoredFile, file: BinaryIO, name: str) -> None:
    """Append an external tensor's bytes, new or old, to a file, and point the tensor there."""
    if tensor.HasField("raw_data"):
        content = tensor.raw_data
    else:
        size = size_in_bytes(tensor.data_type, tensor.dims)
        content = read_external(source, tensor, size)
    if len(content) >= _PAGE:
        file.write(bytes(-file.tell() % _PAGE))
    entries = {"location": name, "offset": file.tell(), "length": len(content)}
    file.write(content + bytes(-len(content) % _ALIGNMENT))
    tensor.ClearField("raw_data")
    del tensor.external_data[:]
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))


def _free_name(target: Path) -> Path:
    suffixes = itertools.chain([".data"], (f".{number}.data" for number in itertools.count(1)))
    paths = (target.with_name(target.name + suffix) for suffix in suffixes)
    return next(path for path in paths if not os.path.lexists(path))


def _is_external(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == onnx.TensorProto.EXTERNAL
