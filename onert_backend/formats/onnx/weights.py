"""The bytes of an ONNX model's constants, fetched when they are asked for."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import onnx
import onnx_ir as ir
from numpy.typing import NDArray

from onert_backend.errors import InvalidInputError
from onert_backend.formats.onnx.file import MAX_SHAPE_VALUES, graphs_in, inlined
from onert_backend.formats.stored import StoredFile, read_beside
from onert_backend.ir.graph import Storage

_LITERAL_TYPES = {
    **dict.fromkeys(("value_float", "value_floats"), onnx.TensorProto.FLOAT),
    **dict.fromkeys(("value_int", "value_ints"), onnx.TensorProto.INT64),
}


class ConstantReader:
    """The constants of a file that the reader has accepted.

    Protobuf cannot say where a field lies, so the first read parses the file again and keeps it.
    """

    def __init__(self, file: StoredFile) -> None:
        self._file = file

    def read(self, subgraph: int, name: str, size: int) -> bytes:
        """Return a constant's bytes, whichever of ONNX's ways it is stored in."""
        tensor = self._tensors[subgraph, name]
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            return ir.serde.deserialize_tensor(tensor).tobytes()
        return read_external(self._file, tensor, size)

    @cached_property
    def _tensors(self) -> dict[tuple[int, str], onnx.TensorProto]:
        with self._file.open() as file:
            model = inlined(onnx.ModelProto.FromString(file.read()))
        graphs = enumerate(graphs_in(model.graph))
        return {(k, name): tensor for k, graph in graphs for name, tensor in _constants_in(graph)}


def external_entries(tensor: onnx.TensorProto) -> dict[str, str]:
    """Return what a tensor says of its external data, such as "location"."""
    return {entry.key: entry.value for entry in tensor.external_data}


def read_external(model: StoredFile, tensor: onnx.TensorProto, size: int) -> bytes:
    """Return the bytes of a tensor that lies in a file beside its model."""
    entries = external_entries(tensor)
    start = entries.get("offset") or "0"
    length = entries.get("length") or str(size)
    if not (start.isdecimal() and length.isdecimal() and int(length) >= size):
        raise InvalidInputError(
            f'{model.path}: the external data of "{tensor.name}" does not hold {size:,} bytes.'
        )
    return read_beside(model, entries.get("location", ""), int(start), size)


class SmallConstants:
    """The constants that may decide a shape, in a model whose tensors a Structure has numbered.

    Attributes:
        values: By position. Those outside the model's file are read if they are there.
        missing: The files that could not be read.
    """

    def __init__(self, model: onnx.ModelProto, file: StoredFile) -> None:
        self.values: dict[int, NDArray[Any]] = {}
        self.missing: set[str] = set()
        for graph in graphs_in(model.graph):
            for name, tensor in _constants_in(graph):
                is_numeric = tensor.data_type != onnx.TensorProto.STRING
                if is_numeric and math.prod(tensor.dims) <= MAX_SHAPE_VALUES:
                    self._add(int(name), tensor, file)

    def _add(self, position: int, tensor: onnx.TensorProto, file: StoredFile) -> None:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            try:
                content = read_external(file, tensor, size_in_bytes(tensor.data_type, tensor.dims))
            except InvalidInputError:
                self.missing.add(external_entries(tensor).get("location", ""))
                return
            tensor = onnx.TensorProto(
                dims=tensor.dims, data_type=tensor.data_type, raw_data=content
            )
        self.values[position] = onnx.numpy_helper.to_array(tensor)


def size_in_bytes(element: int, shape: Sequence[int]) -> int:
    """Return a tensor's size. Values of less than a byte are packed."""
    return -(-math.prod(shape) * ir.DataType(element).bitwidth // 8)


def _constants_in(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        if (value := constant_of(node)) is not None:
            yield node.output[0], value


def constant_of(node: onnx.NodeProto) -> onnx.TensorProto | None:
    """Return the value of a Constant node, if it is dense and numeric."""
    if node.op_type != "Constant" or node.domain not in ("", "ai.onnx"):
        return None
    for attribute in node.attribute:
        if attribute.name == "value":
            return attribute.t
        if data_type := _LITERAL_TYPES.get(attribute.name):
            value = onnx.helper.get_attribute_value(attribute)
            dims, values = ([len(value)], value) if isinstance(value, list) else ([], [value])
            return onnx.helper.make_tensor("", data_type, dims, values)
    return None


def storage_of(tensor: onnx.TensorProto | None) -> Storage:
    """Return where a tensor of `parse_model`'s has its bytes. None stands for one with none."""
    if tensor is None:
        return Storage.NONE
    return Storage.EXTERNAL if tensor.external_data else Storage.INLINE
