"""The bytes of an ONNX model's constants, fetched when they are asked for."""

from functools import cached_property

import onnx
import onnx.inliner
import onnx_ir as ir

from onert_backend.errors import InvalidInputError
from onert_backend.formats.onnx.file import graphs_in
from onert_backend.formats.stored import StoredFile, read_beside
from onert_backend.ir.graph import Storage

_LITERAL_TYPES = {
    **dict.fromkeys(("value_float", "value_floats"), onnx.TensorProto.FLOAT),
    **dict.fromkeys(("value_int", "value_ints"), onnx.TensorProto.INT64),
}


class Weights:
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
            model = onnx.ModelProto.FromString(file.read())
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        tensors = {}
        for index, graph in enumerate(graphs_in(model.graph)):
            tensors.update({(index, tensor.name): tensor for tensor in graph.initializer})
            for node in graph.node:
                if (value := constant_of(node)) is not None:
                    tensors[index, node.output[0]] = value
        return tensors


def external_entries(tensor: onnx.TensorProto) -> dict[str, str]:
    """Return what a tensor says of its external data, such as "location"."""
    return {entry.key: entry.value for entry in tensor.external_data}


def read_external(model: StoredFile, tensor: onnx.TensorProto, size: int) -> bytes:
    """Return the bytes of a tensor that lies in a file beside its model."""
    entries = external_entries(tensor)
    start, length = entries.get("offset") or "0", entries.get("length") or str(size)
    if not (start.isdecimal() and length.isdecimal() and int(length) >= size):
        raise InvalidInputError(
            f'{model.path}: the external data of "{tensor.name}" does not hold {size:,} bytes.'
        )
    return read_beside(model, entries.get("location", ""), int(start), size)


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
